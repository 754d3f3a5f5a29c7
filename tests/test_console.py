"""The default admission: which line of a console is the proof, what it outranks, and when a console is read."""

import json

import pytest

from rig import receipts
from rig.keys import fingerprint, public_key
from rig.saltgate import CREDENTIALS_PARAMETER
from tests.support import DEFAULT, NOBODY, OLD, RECEIPT, has_receipt, publish, receipt, receipt_v1, states

READ = "ec2:GetConsoleOutput"
PROOF = "saltgate-fingerprint {id} {own}"
CONSOLES = {
    "a time stamp and CRLF": (f"boot\r\n[   12.500000] {PROOF}\r\nlogin: ", "accept/console"),
    "a daemon's line that ends in it": (f"[   12.500000] sshd[812]: Invalid user {PROOF}\n", "hold/no_proof"),
    "an older line first": (f"saltgate-fingerprint {{id}} {{other}}\n{PROOF}\n", "accept/console"),
    "a newer line after": (f"{PROOF}\nsaltgate-fingerprint {{id}} {{other}}\n", "hold/wrong_proof"),
    "another instance's line after": (f"{PROOF}\nsaltgate-fingerprint {NOBODY} {{other}}\n", "accept/console"),
    "only another instance's line": (f"saltgate-fingerprint {NOBODY} {{own}}\n", "hold/no_proof"),
    "words that a daemon quotes": (f"sshd: Invalid user {PROOF} from 10.0.0.9\n", "hold/no_proof"),
    "after a long boot": ("é" * 40_000 + f"\n{PROOF}\n", "accept/console"),
    "scrolled away": (f"{PROOF}\n" + "noise\n" * 11_000, "hold/no_proof"),
}


@pytest.fixture(autouse=True)
def mode(gate):
    gate.configure(**DEFAULT)


def reads(aws):
    return [(call.params["InstanceId"], call.params.get("Latest")) for call in aws.calls if call.name == READ]


def healthy(aws, keys):
    instance = aws.launch(age=OLD)
    aws.tag(instance.id, receipt(instance.id, keys.plant(instance.id, "accepted")))
    return instance


@pytest.mark.parametrize(("text", "verdict"), CONSOLES.values(), ids=CONSOLES)
def test_the_last_whole_line_for_the_instance_counts(aws, keys, gate, salt, web, text, verdict):
    own, other = fingerprint(keys.pem(web.id, "pending")), fingerprint(public_key())
    aws.print_console(web.id, text.format(id=web.id, own=own, other=other))
    assert gate.send(web.id, "running").verdicts == {web.id: verdict}
    assert bool(salt.writes) == verdict.startswith("accept")


def test_one_instance_cannot_print_a_proof_for_another(aws, keys, gate, salt, web):
    aws.print_console(aws.launch().id, PROOF.format(id=web.id, own=fingerprint(keys.pem(web.id, "pending"))))
    assert gate.command("sweep").verdicts[web.id] == "hold/no_proof"
    assert salt.writes == []


def test_an_instance_without_the_latest_output_is_asked_for_what_it_has(aws, keys, gate, web):
    aws.predate_nitro(web.id)
    publish(aws, "console", web.id, keys.pem(web.id, "pending"))
    assert gate.send(web.id, "running").verdicts == {web.id: "accept/console"}
    assert reads(aws) == [(web.id, "true"), (web.id, None)]


def test_a_xen_instances_missing_proof_is_said_to_come_late(aws, gate, web):
    aws.predate_nitro(web.id)
    assert "minutes late" in gate.send(web.id, "running").decision["detail"]


def test_a_stranger_cannot_claim_a_restarted_server_that_is_no_minion(aws, keys, gate, salt):
    server = aws.launch(age=OLD, state="stopped")
    aws.set_state(server.id, "running")
    keys.plant(server.id, "pending")
    assert (gate.send(server.id, "running").verdicts, salt.writes) == ({server.id: "hold/no_proof"}, [])


FORGERIES = {
    "version 1": receipt_v1,
    "unsigned": lambda web, key: {RECEIPT: receipts.write(web, fingerprint(key), key=None)},
    "another secret": lambda web, key: {RECEIPT: receipts.write(web, fingerprint(key), key="00" * 32)},
    "another instance's": lambda web, key: {RECEIPT: receipt(NOBODY, key, web)[RECEIPT].replace(NOBODY, web)},
    "a fingerprint tag": lambda web, key: {"saltgate:fingerprint": fingerprint(key)},
}


@pytest.mark.parametrize("forge", FORGERIES.values(), ids=FORGERIES)
def test_the_right_to_tag_lets_no_key_in_and_keeps_no_proven_key_out(aws, keys, gate, salt, web, forge):
    aws.tag(web.id, forge(web.id, keys.pem(web.id, "pending")))
    assert (gate.command("sweep").verdicts, salt.writes) == ({web.id: "hold/no_proof"}, [])
    aws.set_age(web.id, OLD)
    publish(aws, "console", web.id, own := keys.plant(web.id, "pending"))
    assert gate.command("sweep").verdicts == {web.id: "accept/console"}
    assert has_receipt(aws, web.id, own)


@pytest.mark.parametrize("prefix", ["", "sshd[812]: Invalid user "], ids=["a whole line", "a daemon's"])
def test_a_day_after_an_instance_joined_no_line_replaces_its_key(aws, keys, gate, salt, prefix):
    web = healthy(aws, keys)
    aws.print_console(web.id, prefix + PROOF.format(id=web.id, own=fingerprint(keys.plant(web.id, "denied"))) + "\n")
    assert gate.command("sweep").verdicts == {web.id: "hold/conflict"}
    assert salt.writes == aws.writes == []


def test_an_instance_with_a_new_root_volume_gets_back_in_with_its_new_key(aws, keys, gate):
    web = healthy(aws, keys)
    aws.replace_root_volume(web.id)
    publish(aws, "console", web.id, new := keys.plant(web.id, "denied"))
    assert gate.command("sweep").verdicts == {web.id: "revoke/squatter"}
    keys.plant(web.id, "pending", new)
    assert gate.command("sweep").verdicts == {web.id: "accept/console"}
    assert has_receipt(aws, web.id, new)


@pytest.mark.parametrize("write", [receipt, receipt_v1])
def test_a_key_that_an_older_instance_joined_with_lets_no_copy_of_its_image_in(aws, keys, gate, write):
    first, copy = aws.launch(age=OLD), aws.launch()
    aws.tag(first.id, write(first.id, key := keys.plant(first.id, "accepted")))
    publish(aws, "console", copy.id, keys.plant(copy.id, "pending", key))
    run = gate.send(copy.id, "running")
    assert run.verdicts == {copy.id: "hold/shared_key"}
    assert "left in the image" in run.decision["fix"]
    aws.terminate(first.id)
    gate.send(copy.id, "running")
    assert states(keys) == {copy.id: "accepted"}


def test_a_protected_minions_key_lets_no_copy_in_either(aws, keys, gate):
    first, copy = aws.launch(age=OLD), aws.launch()
    publish(aws, "console", copy.id, keys.plant(copy.id, "pending", keys.plant(first.id, "accepted")))
    assert gate.command("sweep", ProtectedMinions=first.id).verdicts[copy.id] == "hold/shared_key"


def test_an_operator_can_confirm_an_accepted_key_against_a_stale_line(aws, keys, gate):
    web = aws.launch(age=OLD)
    publish(aws, "console", web.id, public_key())
    aws.tag(web.id, receipt_v1(web.id, key := keys.plant(web.id, "accepted")))
    assert gate.command("admit", web.id, "--fingerprint", fingerprint(key)).verdicts == {web.id: "accept/operator"}
    aws.set_state(web.id, "stopped")
    aws.set_state(web.id, "running")
    gate.command("sweep")
    assert states(keys) == {web.id: "accepted"}


def test_a_line_that_contradicts_a_key_after_its_adoption_is_reported(aws, keys, gate):
    web = aws.launch()
    key = keys.plant(web.id, "accepted")
    gate.command("sweep")
    assert has_receipt(aws, web.id, key)
    publish(aws, "console", web.id, public_key())
    assert gate.command("sweep").verdicts == {web.id: "hold/wrong_proof"}


@pytest.mark.parametrize("tag", ["receipt", "fingerprint"])
def test_a_tag_alone_has_no_receipt_signed_for_a_name_that_aws_does_not_know(aws, keys, gate, tag):
    gate.configure(MinionIdTemplates="{instance_id}, build-*")
    key, other = keys.plant("build-x", "accepted"), aws.launch()
    forged = {
        "receipt": receipt_v1(other.id, key, "build-x"),
        "fingerprint": {"saltgate:fingerprint": fingerprint(key)},
    }
    aws.tag(other.id, forged[tag])
    gate.command("sweep")
    assert aws.writes == []
    publish(aws, "console", other.id, key)
    gate.command("sweep")
    assert has_receipt(aws, other.id, key, "build-x")


def test_a_proven_key_gets_in_while_a_zone_is_disrupted_unless_it_is_a_copy(aws, keys, gate, web):
    publish(aws, "console", web.id, key := keys.pem(web.id, "pending"))
    aws.disrupt_zone()
    assert gate.invoke(aws.event(web.id, "running")).verdicts == {web.id: "accept/console"}
    copy = aws.launch()
    publish(aws, "console", copy.id, keys.plant(copy.id, "pending", key))
    assert gate.invoke(aws.event(copy.id, "running")).verdicts[copy.id] == "hold/shared_key"


def test_a_sweep_that_needs_many_consoles_keeps_to_a_share_of_ec2s_rate(aws, keys, gate):
    for instance_id in aws.launch_many(60):
        keys.plant(instance_id, "pending")
    aws.limit_rate(READ, burst=30, per_second=7)
    assert set(gate.command("sweep").verdicts.values()) == {"hold/no_proof"}
    assert len(reads(aws)) == 60


@pytest.mark.parametrize(("code", "status"), [("UnsupportedOperation", 400), ("InvalidInstanceID.NotFound", 400)])
def test_a_console_that_ec2_cannot_give_is_a_warning_that_names_its_instance(aws, keys, gate, code, status):
    web = aws.launch(age=OLD)
    keys.plant(web.id, "accepted")
    aws.refuse(READ, code, status)
    run = gate.command("sweep")
    assert (run.report["counts"]["keep"], run.warning["instance_id"]) == (1, web.id)
    assert web.id in run.warning["message"]


def test_a_role_that_may_not_read_consoles_fails_the_sweep(aws, gate, web):
    aws.refuse(READ, "UnauthorizedOperation")
    assert gate.command_failing("sweep").error["type"] == "AwsDenied"


def test_doctor_fails_while_keys_wait_and_no_instance_prints_a_proof(aws, keys, gate, web):
    def proofs(run):
        return next(check for check in run.report["checks"] if check["check"] == "proofs")

    failed = proofs(gate.command_failing("doctor"))
    assert web.id in failed["detail"]
    assert all(name in failed["fix"] for name in ["minion-user-data.sh", "cloud-config.yaml", "saltgate-proof.sls"])
    publish(aws, "console", aws.launch().id, public_key())
    assert proofs(gate.command("doctor"))["outcome"] == "warn"
    publish(aws, "console", web.id, keys.pem(web.id, "pending"))
    assert proofs(gate.command("doctor"))["outcome"] == "pass"


def test_doctor_says_what_inventory_leaves_open_and_that_receipts_are_unsigned(aws, master, gate):
    def warnings(**settings):
        return {one["check"] for one in gate.command("doctor", **settings).report["checks"] if one["outcome"] == "warn"}

    usual = warnings()
    aws.put_parameter(CREDENTIALS_PARAMETER, json.dumps(master.credentials() | {"receipt_key": None}))
    assert warnings(Admission="inventory") - usual == {"admission", "receipt_key"}


def test_explain_reads_only_the_console_that_it_is_about(aws, keys, gate, web):
    keys.plant(aws.launch().id, "pending")
    gate.command("explain", web.id)
    assert reads(aws) == [(web.id, "true")]


def test_only_the_console_of_a_key_in_question_is_read(aws, keys, gate, web):
    healthy(aws, keys)
    aws.launch()
    gate.command("sweep")
    assert reads(aws) == [(web.id, "true")]


def test_a_quiet_sweep_reads_no_console(aws, keys, gate, salt):
    healthy(aws, keys)
    gate.command("sweep")
    assert reads(aws) == salt.writes == aws.writes == []


def test_an_instance_that_the_policy_refuses_costs_no_read(aws, gate, web):
    assert gate.command("sweep", RequiredTags="salt").verdicts == {web.id: "hold/policy"}
    assert reads(aws) == []


def test_an_unreadable_console_is_an_error_and_the_receipt_does_not_decide(aws, keys, gate, salt, web):
    aws.tag(web.id, receipt(web.id, keys.pem(web.id, "pending")))
    aws.refuse(READ, "UnauthorizedOperation")
    run = gate.send_failing(web.id, "running")
    assert run.verdicts == {web.id: "hold/unknown"}
    assert READ in run.error["message"]
    assert salt.writes == []
