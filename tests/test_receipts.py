"""The tag saltgate:receipt records which key an instance joined with."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from rig import receipts
from rig.keys import fingerprint, public_key
from rig.master import Master
from rig.saltgate import CREDENTIALS_PARAMETER, store_login
from tests.support import BY_NAME, DEFAULT, OLD, RECEIPT, has_receipt, member, receipt, receipt_v1, states


def test_the_receipt_is_signed_and_says_when_the_key_joined_and_on_what(aws, keys, gate):
    web, before = aws.launch(private_ip="10.0.0.5"), datetime.now(UTC).replace(microsecond=0)
    key = keys.plant("ip-10-0-0-5", "pending")
    assert gate.send(web.id, "running", MinionIdTemplates="{private_host}").report["receipts"] == 1
    assert has_receipt(aws, web.id, key, "ip-10-0-0-5")
    [found] = map(receipts.read, aws.tags(web.id).values())
    assert found.evidence == "inventory" and before <= found.joined <= datetime.now(UTC)


def test_a_version_1_receipt_still_ties_lets_back_in_and_revokes(aws, keys, gate):
    web, key = aws.launch({"Name": "web1"}, age=OLD), keys.plant("web1", "pending")
    aws.tag(web.id, receipt_v1(web.id, key, "web1"))
    assert gate.send(web.id, "running", **BY_NAME).verdicts == {"web1": "accept/receipt"}
    aws.set_state(web.id, "shutting-down")
    assert gate.send(web.id, "shutting-down", **BY_NAME, **DEFAULT).verdicts == {"web1": "revoke/terminated"}


def test_a_sweep_signs_a_version_1_receipt_and_the_key_then_gets_back_in_by_default(aws, keys, gate):
    web = aws.launch(age=OLD)
    key = keys.plant(web.id, "accepted")
    aws.tag(web.id, receipt_v1(web.id, key))
    assert [gate.command("sweep", **DEFAULT).report["receipts"] for _ in range(2)] == [1, 0]
    assert has_receipt(aws, web.id, key) and receipts.read(aws.tags(web.id)[RECEIPT]).evidence == "adopted"
    keys.move(web.id, "accepted", "pending")
    assert gate.command("sweep", **DEFAULT).verdicts == {web.id: "accept/receipt"}


def test_without_a_receipt_key_a_receipt_is_unsigned_and_written_once(aws, master, keys, gate, web):
    aws.put_parameter(CREDENTIALS_PARAMETER, json.dumps(master.credentials() | {"receipt_key": None}))
    gate.send(web.id, "running")
    gate.command("sweep")
    found = receipts.read(aws.tags(web.id)[RECEIPT])
    assert (found.evidence, found.is_signed, len(aws.writes)) == ("inventory", False, 1)


def test_a_damaged_receipt_key_stops_the_run_and_is_not_shown(aws, master, gate, salt, web):
    aws.put_parameter(CREDENTIALS_PARAMETER, json.dumps(master.credentials() | {"receipt_key": "hunter2"}))
    assert "64 hex digits" in gate.command_failing("sweep").error["message"]
    assert "hunter2" not in gate.output and salt.writes == []


@pytest.mark.parametrize(("template", "state"), [("{tag:Name}", "pending"), ("{instance_id}", "accepted")])
def test_the_receipt_precedes_the_accept_of_a_bare_name_and_follows_that_of_an_id(aws, keys, gate, template, state):
    web = aws.launch({"Name": "web1"})
    name, seen = "web1" if template == "{tag:Name}" else web.id, []
    keys.plant(name, "pending")
    aws.before("ec2:CreateTags", lambda: seen.append(states(keys)))
    assert gate.send(web.id, "running", MinionIdTemplates=template).verdicts == {name: "accept/inventory"}
    assert seen == [{name: state}]


def test_a_bare_name_is_not_accepted_without_its_receipt(aws, keys, gate, salt):
    web = aws.launch({"Name": "web1"})
    keys.plant("web1", "pending")
    aws.refuse("ec2:CreateTags", "UnauthorizedOperation")
    run = gate.send_failing(web.id, "running", **BY_NAME)
    assert (run.error["type"], run.report["counts"]["accept"]) == ("AwsDenied", 0)
    assert salt.writes == []


def test_a_receipt_that_fails_after_the_accept_is_a_warning_and_the_sweep_repairs_it(aws, keys, gate, web):
    aws.refuse("ec2:CreateTags", "UnauthorizedOperation")
    run = gate.send(web.id, "running")
    assert run.verdicts == {web.id: "accept/inventory"}
    assert "ec2:CreateTags" in run.report["warnings"][0]["message"]
    aws.relent()
    gate.command("sweep")
    assert has_receipt(aws, web.id, keys.pem(web.id, "accepted"))


def test_an_instance_joins_once_however_young_it_is(aws, keys, gate, web):
    gate.send(web.id, "running")
    keys.remove(web.id, "accepted")
    keys.plant(web.id, "pending")
    assert gate.send(web.id, "running").verdicts == {web.id: "hold/conflict"}
    assert (states(keys), len(aws.writes)) == ({web.id: "pending"}, 1)


def test_a_three_day_old_minion_fails_over_to_a_second_master_on_its_receipt(aws, master, keys, gate, web):
    gate.send(web.id, "running")
    aws.set_age(web.id, timedelta(days=3))
    with Master(extension=master.extension) as second:
        second.keys.plant(web.id, "pending", keys.pem(web.id, "accepted"))
        store_login(aws, second)
        assert gate.command("sweep", SaltApiUrls=second.url).verdicts == {web.id: "accept/receipt"}
        assert states(second.keys) == {web.id: "accepted"}
    assert len(aws.writes) == 1


def test_a_receipt_does_not_waive_the_policy(aws, keys, gate, salt):
    member(aws, keys, "web1")
    keys.move("web1", "accepted", "pending")
    assert gate.command("sweep", RequiredTags="Salt", **BY_NAME).verdicts == {"web1": "hold/policy"}
    assert salt.writes == []


def test_a_proof_outranks_the_receipt(aws, keys, gate, web):
    key = keys.pem(web.id, "pending")
    aws.tag(web.id, {"saltgate:fingerprint": fingerprint(key), **receipt(web.id, public_key())})
    assert gate.send(web.id, "running").verdicts == {web.id: "accept/tag"}
    assert has_receipt(aws, web.id, key)


def test_a_cloned_receipt_lets_no_key_in(aws, keys, gate, salt):
    original = member(aws, keys, "web1")
    aws.launch(aws.tags(original.id), age=OLD)
    aws.forget(original.id)
    keys.move("web1", "accepted", "pending")
    assert gate.command("sweep", **BY_NAME).verdicts == {"web1": "hold/too_old"}
    assert (salt.writes, aws.writes) == ([], [])


def test_a_cloned_receipt_does_not_keep_the_clone_out(aws, keys, gate):
    clone = aws.launch(aws.tags(member(aws, keys, "web1").id) | {"Name": "web2"})
    key = keys.plant("web2", "pending")
    assert gate.send(clone.id, "running", **BY_NAME).verdicts["web2"] == "accept/inventory"
    assert has_receipt(aws, clone.id, key, "web2")


def test_the_death_of_a_clone_does_not_revoke_the_originals_key(aws, keys, gate, salt):
    aws.launch(aws.tags(member(aws, keys, "web1").id), state="shutting-down")
    assert gate.command("list", **BY_NAME).verdicts == {"web1": "keep/healthy"}
    gate.command("sweep", **BY_NAME)
    assert salt.writes == []


def test_with_receipts_off_none_is_written_or_read(aws, keys, gate, web):
    old = aws.launch(age=OLD)
    aws.tag(old.id, receipt(old.id, keys.plant(old.id, "pending")))
    assert gate.command("sweep", Receipts="false").verdicts == {web.id: "accept/inventory", old.id: "hold/too_old"}
    assert aws.writes == []


def test_a_name_only_template_needs_receipts(aws, gate, salt):
    run = gate.run("sweep", Receipts="false", **BY_NAME)
    assert run.exit_code == 2
    assert "{tag:Name}" in run.stderr and "Receipts" in run.stderr
    assert (aws.calls, salt.calls) == ([], [])


def test_a_sweep_adopts_keys_that_were_accepted_by_hand_once(aws, keys, gate, salt):
    young, named = aws.launch(), aws.launch({"Name": "web1"}, age=OLD)
    by_id, by_name = keys.plant(young.id, "accepted"), keys.plant("web1", "accepted")
    for expected in [2, 0]:
        assert gate.command("sweep", MinionIdTemplates="{instance_id}, {tag:Name}").report["receipts"] == expected
    assert has_receipt(aws, young.id, by_id)
    assert has_receipt(aws, named.id, by_name, "web1")
    assert (salt.writes, len(aws.writes)) == ([], 2)


DOUBTS = {
    "the instance is young": lambda aws, keys, web: aws.set_age(web.id, timedelta(minutes=5)),
    "two instances fit": lambda aws, keys, web: aws.launch({"Name": "web1"}, state="stopped", age=OLD),
    "a denied key has the id": lambda aws, keys, web: keys.plant("web1", "denied"),
    "the proof names another key": lambda aws, keys, web: aws.tag(web.id, {"saltgate:fingerprint": "ab" * 32}),
    "it has a receipt already": lambda aws, keys, web: aws.tag(web.id, receipt(web.id, public_key(), "web1")),
    "another instance holds the receipt": lambda aws, keys, web: aws.tag(member(aws, keys, "web1").id, {"Name": "db"}),
}


@pytest.mark.parametrize("doubt", DOUBTS.values(), ids=DOUBTS)
def test_a_bare_name_is_not_adopted_when(aws, keys, gate, salt, doubt):
    web = aws.launch({"Name": "web1"}, age=OLD)
    keys.plant("web1", "accepted")
    doubt(aws, keys, web)
    gate.command("sweep", **BY_NAME)
    assert (salt.writes, aws.writes) == ([], [])


def test_a_stripped_receipt_is_written_again(aws, keys, gate):
    web = member(aws, keys, "web1")
    aws.untag(web.id, RECEIPT)
    gate.command("sweep", **BY_NAME)
    assert has_receipt(aws, web.id, keys.pem("web1", "accepted"), "web1")
