"""`doctor` names what is wrong and its fix, fails only for what would stop a pass, and changes nothing."""

import json
import re
import ssl
import time
from dataclasses import replace
from datetime import timedelta

import pytest

from rig import certs
from rig.master import Master
from rig.net import LOOPBACK, free_port
from rig.nginx import Nginx
from rig.paths import salt_release
from rig.proxy import Proxy, error_page
from rig.saltgate import CA_PARAMETER, CREDENTIALS_PARAMETER, store_login
from tests.support import DEFAULT, NOBODY, publish

pytestmark = pytest.mark.stock_only("test_extension_setup.py has doctor's checks of the extension")

ORDER = ["settings", "setting", "identity", "inventory", "receipts", "parameters", "kms", "reach", "tls", "login"]
ORDER += ["wheel", "acl", "events", "speed", "templates", "auto_accept", "fingerprints", "names"]
# These depend on the admission, and test_console.py has them.
OF_THE_ADMISSION = {"receipt_key", "admission", "proofs"}


class Findings:
    def __init__(self, checks):
        self.checks = checks

    def names(self, outcome):
        return [one["check"] for one in self.checks if one["outcome"] == outcome]

    def said(self, name, outcome):
        found = [one for one in self.checks if (one["check"], one["outcome"]) == (name, outcome)]
        assert found, self.checks
        return "\n".join(f"{one['detail']} {one['fix']}" for one in found)


@pytest.fixture
def doctor(aws, gate, keys, salt):
    """Runs doctor, and checks what must hold of every run."""

    def doctor(**settings):
        before = keys.snapshot()
        run = gate.run("doctor", "--json", **settings)
        found = Findings(run.report["checks"])
        names = dict.fromkeys(one["check"] for one in found.checks)
        assert [name for name in names if name not in OF_THE_ADMISSION] == ORDER
        assert all(one["fix"] for one in found.checks if one["outcome"] in ("warn", "fail"))
        assert len(run.report["errors"]) == len(found.names("fail"))
        assert run.exit_code == (1 if found.names("fail") else 0)
        assert (salt.writes, keys.snapshot()) == ([], before)
        assert all(call.params.get("DryRun") == "true" for call in aws.calls if call.name == "ec2:CreateTags")
        return found

    return doctor


def log_in_with(aws, credentials):
    aws.put_parameter(CREDENTIALS_PARAMETER, json.dumps(credentials))


def test_the_shipped_configuration_warns_only_of_events_and_the_default_kms_key(aws, doctor, keys, master, web):
    publish(aws, "console", web.id, keys.pem(web.id, "pending"))
    found = doctor(SaltApiUrls=master.url, **DEFAULT)
    assert set(found.names("warn")) - {"speed"} == {"kms", "events"}
    assert (found.names("fail"), found.names("skip")) == ([], ["auto_accept"])
    assert "alias/aws/ssm" in found.said("kms", "warn")
    assert "deploy/nginx.conf" in found.said("events", "warn")
    # Of the pinned releases, only 3008 closes /events itself.
    assert ("/events is open" if salt_release() < 3008 else "/hook is probably open") in found.said("events", "warn")
    assert f"{master.identity.certificate.not_valid_after_utc:%Y-%m-%d}" in found.said("tls", "pass")


def test_the_shipped_nginx_closes_events(doctor, master):
    with Nginx(master) as nginx:
        assert "403" in doctor(SaltApiUrls=nginx.url).said("events", "pass")


def test_people_get_a_table_with_the_fixes(gate, salt):
    run = gate.run("doctor", "--all")
    assert run.exit_code == 0
    assert "the password and the token travel unencrypted" in run.stdout
    assert "Fix: give salt-api ssl_crt" in run.stdout
    assert re.search(r"KeyWait +setting +info +0s \(SALTGATE_KEY_WAIT\)", run.stdout)


@pytest.mark.parametrize(("settings", "unchecked"), [({}, set()), ({"Receipts": "false"}, {"receipts"})])
def test_only_what_was_checked_counts_as_passed(gate, web, settings, unchecked):
    table = gate.run("doctor", "--all", **settings).stdout
    passed = re.findall(r"(\w+) +pass  ", table)
    assert {"setting", "auto_accept", *unchecked}.isdisjoint(passed)
    assert f" {len(passed)} passed, 1 skipped" in table


def test_each_setting_is_shown_with_its_source_but_the_external_id_is_hidden(gate):
    run = gate.run("doctor", "--json", "--admission", "tag", ExternalId="open-sesame", MaxPrune="7")
    shown = {one["subject"]: one["detail"] for one in run.report["checks"] if one["check"] == "setting"}
    assert shown["Admission"] == "tag (--admission)"
    assert shown["MaxPrune"] == "7 (SALTGATE_MAX_PRUNE)"
    assert shown["HopRoleArn"] == "not set (default)"
    assert shown["ExternalId"] == "(hidden) (SALTGATE_EXTERNAL_ID)"
    assert "open-sesame" not in gate.output


def test_salt_events_without_the_runner_is_only_a_warning(doctor):
    found = doctor(SaltEvents="true")
    assert found.names("fail") == []
    assert "add event.send$ under '@runner'" in found.said("acl", "warn")


def test_without_an_aws_identity_the_rest_is_skipped(aws, doctor, salt):
    aws.refuse("sts:GetCallerIdentity", "ExpiredToken")
    assert doctor().names("skip") == ORDER[3:-1]
    assert salt.calls == []


def test_without_the_inventory_the_master_is_still_examined(aws, doctor):
    aws.refuse("ec2:DescribeInstances", "UnauthorizedOperation")
    found = doctor()
    assert found.names("fail") == ["inventory"]
    assert found.names("skip") == ["receipts", "templates", "auto_accept"]


def test_a_refused_receipt_fails_only_where_a_name_needs_it(aws, doctor, web):
    aws.refuse("ec2:CreateTags", "UnauthorizedOperation")
    assert "ec2:CreateTags" in doctor().said("receipts", "warn")
    assert doctor(MinionIdTemplates="{private_dns}").names("fail") == ["receipts"]
    assert "not needed" in doctor(Receipts="false").said("receipts", "info")


def test_a_kms_key_that_cannot_be_looked_up_is_only_a_warning(aws, doctor):
    aws.refuse("ssm:DescribeParameters", "AccessDeniedException", 400)
    assert "ssm:DescribeParameters" in doctor().said("kms", "warn")


def test_a_missing_parameter_is_named(doctor):
    assert "/nowhere does not exist" in doctor(CredentialsParameter="/nowhere").said("parameters", "fail")


def test_a_master_that_is_down_does_not_hide_the_other(gate, master):
    down = f"https://{LOOPBACK}:{free_port()}"
    report = gate.run("doctor", "--json", SaltApiUrls=f"{down},{master.url}").report
    logins = {one["master"]: one["outcome"] for one in report["checks"] if one["check"] == "login"}
    assert logins == {down: "skip", master.url: "pass"}
    assert [(one["master"], one["type"]) for one in report["errors"]] == [(down, "SaltUnreachable")]


def test_an_untrusted_certificate_fails(doctor, master):
    assert "CaParameter" in doctor(SaltApiUrls=master.url, CaParameter="").said("tls", "fail")


def test_an_expired_certificate_that_is_pinned_is_only_a_warning(aws, doctor, master, master_ca, tmp_path):
    identity, tls = certs.server(certs.private_ca(), expired=True), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*identity.write(tmp_path))
    with Proxy(master.url, master_ca, tls=tls) as server:
        aws.put_parameter(CA_PARAMETER, identity.certificate_pem)
        assert "expired on" in doctor(SaltApiUrls=server.url).said("tls", "warn")
        aws.put_parameter(CA_PARAMETER, identity.trust_pem)
        assert "renew" in doctor(SaltApiUrls=server.url).said("tls", "fail")


def test_a_refused_pam_login_names_root(aws, doctor, master):
    log_in_with(aws, master.credentials() | {"eauth": "pam"})
    assert "runs as root" in doctor().said("login", "fail")


def test_tornados_refusal_names_cherrypy(doctor, salt):
    salt.replace("key.list_all", error_page(400, "Bad Request"))
    assert "rest_cherrypy" in doctor().said("wheel", "fail")


def test_a_master_without_the_wheel_client_and_with_a_wide_acl_hears_of_both(aws, doctor):
    with Master(config={"netapi_enable_clients": []}, users={"wide": ["key.*"]}) as master:
        store_login(aws, master)
        log_in_with(aws, master.credentials("wide"))
        found = doctor(SaltApiUrls=master.url)
    assert "add wheel to netapi_enable_clients" in found.said("wheel", "fail")
    assert "key.accept_dict" in found.said("acl", "warn")


@pytest.mark.parametrize(("user", "missing"), [("reader", "add key.accept$"), ("no-acl", "add key.list_all$")])
def test_a_narrow_acl_is_found_without_trying_a_write(aws, doctor, master, web, user, missing):
    log_in_with(aws, master.credentials(user))
    found = doctor()
    assert found.names("fail") == ["acl"]
    assert missing in found.said("acl", "fail")


def test_preseed_needs_a_function_that_the_shipped_acl_leaves_out(doctor, web):
    found = doctor(Admission="preseed")
    assert found.names("fail") == ["acl"]
    assert "add key.gen_accept$" in found.said("acl", "fail")


def test_the_making_of_keys_is_right_for_preseed_and_too_much_for_any_other_mode(aws, doctor, master, web):
    log_in_with(aws, master.credentials("seeder"))
    assert "acl" in doctor(Admission="preseed").names("pass")
    assert "key.gen_accept" in doctor(Admission="tag").said("acl", "warn")


def test_keys_are_counted_and_the_missing_template_is_suggested(aws, doctor, keys, web):
    for name in [aws.launch().private_dns, aws.launch().private_dns, NOBODY, "packer-1", "bastion"]:
        keys.plant(name, "accepted")
    found = doctor(ProtectedMinions="bastion")
    assert "{instance_id} covers 1; protected: 1" in found.said("templates", "pass")
    for words in ["{private_dns} (covers 2)", f"no instance: 1 ({NOBODY})", 'alone: 1 ("packer-1")', "not watched"]:
        assert words in found.said("templates", "warn")

    found = doctor(MinionIdTemplates="{instance_id},{private_dns}")
    assert "{private_dns} covers 2" in found.said("templates", "pass")
    assert "{private_dns} can be guessed" in found.said("names", "warn")

    found = doctor(MinionIdTemplates="{private_dns}", Admission="tag")
    assert "some names can be guessed, but under tag" in found.said("names", "pass")


def test_windows_host_names_get_a_template_and_then_the_way_to_tie_them(doctor, keys):
    for end in ["Q7R2K9D", "BHTLMNA", "0G1V5C3", "K2J8P0S", "U4D7F1E"]:
        keys.plant(f"EC2AMAZ-{end}", "accepted")
    before = doctor().said("templates", "warn")
    after = doctor(MinionIdTemplates="{instance_id},EC2AMAZ-*").said("templates", "warn")
    assert "EC2AMAZ-* (covers 5)" in before and "--instance" in after
    assert "delete" not in before + after


def test_a_key_baked_into_an_image_is_pointed_out(aws, doctor, keys):
    first, *others = [aws.launch().id for _ in range(3)]
    keys.plant(first, "accepted")
    for name in others:
        keys.plant(name, "pending", keys.pem(first, "accepted"))
    assert ", ".join(sorted([first, *others])) in doctor().said("fingerprints", "warn")


def test_a_new_instance_that_got_in_against_the_policy_points_to_auto_accept(aws, doctor, keys):
    old, new = aws.launch(age=timedelta(days=3)), aws.launch()
    keys.plant(old.id, "accepted")
    keys.plant(new.id, "accepted")
    said = doctor(RequiredTags="Salt").said("auto_accept", "warn")
    assert f"accepted {new.id} (its new instance fails the policy) unless" in said


def test_a_slow_listing_comes_with_a_warning_against_mmap_key(doctor, salt):
    salt.before("key.list_all", lambda: time.sleep(3))
    assert re.search(r"(?i)\b(not|never)\b.*mmap_key", doctor().said("speed", "warn"))


def test_an_event_stream_that_a_proxy_refuses_passes(doctor, salt):
    salt.replace("events", error_page(403, "Forbidden"))
    assert "events" in doctor().names("pass")


def test_the_events_entry_is_not_needed(doctor, salt):
    def with_events(forward):
        reply = forward()
        body = json.loads(reply.body)
        body["return"][0]["perms"].append("@events")
        return replace(reply, body=json.dumps(body).encode())

    salt.on("login", with_events, times=float("inf"))
    assert "@events" in doctor().said("acl", "warn")


def test_a_second_prefix_is_suggested_with_what_it_gives_away(aws, doctor, keys):
    for prefix in ["ci", "web"]:
        keys.plant(f"{prefix}-{aws.launch().id}", "accepted")
    said = doctor(MinionIdTemplates="ci-{instance_id}").said("templates", "warn")
    assert "web-{instance_id}" in said and "any instance" in said.lower()


def test_a_name_tag_is_suggested_with_what_it_gives_away(aws, doctor, keys):
    aws.launch({"Name": "web1"})
    keys.plant("web1", "accepted")
    said = doctor().said("templates", "warn")
    assert "{tag:Name}" in said and "any instance" in said.lower()
