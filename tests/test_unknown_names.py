"""Names that AWS does not know, such as Windows' own, and the public name that a stopped instance loses."""

import pytest

from rig.keys import fingerprint, public_key
from tests.support import NOBODY, OLD, WEB, WINDOWS, has_receipt, publish, receipt, states

NAME = "EC2AMAZ-Q7R2K9D"
PUBLIC = "ec2-203-0-113-5.compute-1.amazonaws.com"


@pytest.fixture(autouse=True)
def templates(gate):
    gate.configure(MinionIdTemplates="{instance_id}, EC2AMAZ-*, {public_dns}", PruneOrphans="true")


def end(aws, gate, instance):
    aws.set_state(instance.id, "shutting-down")
    return gate.send(instance.id, "shutting-down").verdicts


@pytest.mark.parametrize(("mode", "reason"), [("inventory", "accept/tag"), ("console", "accept/console")])
def test_such_a_name_needs_the_fingerprint_tag(aws, keys, gate, salt, mode, reason):
    gate.configure(Admission=mode)
    host, key = aws.launch(), keys.plant(NAME)
    publish(aws, "console", host.id, key)
    gate.send(host.id, "running")
    held = gate.command("sweep").decision
    assert (held["reason"], "--instance" in held["fix"], salt.writes) == ("no_proof", True, [])
    publish(aws, "tag", host.id, key)
    assert gate.send(host.id, "running").verdicts == {NAME: reason}
    assert has_receipt(aws, host.id, key, NAME)
    assert end(aws, gate, host) == {NAME: "revoke/terminated"}


def test_its_receipt_lets_it_into_a_rebuilt_master(aws, keys, gate):
    host = aws.launch(age=OLD)
    aws.tag(host.id, receipt(host.id, keys.plant(NAME), NAME))
    assert gate.command("sweep").verdicts == {NAME: "accept/receipt"}


def test_it_is_never_an_orphan(aws, keys, gate, salt):
    aws.launch(age=OLD)
    keys.plant(NAME, "accepted")
    gate.command("sweep")
    assert gate.command_failing("prune", NAME).verdicts == {NAME: "ignore/unmanaged"}
    assert salt.writes == aws.writes == []


def test_two_running_instances_with_its_fingerprint_are_ambiguous(aws, keys, gate, salt):
    key, first, second = keys.plant(NAME), aws.launch(), aws.launch()
    for one in (first, second):
        publish(aws, "tag", one.id, key)
    assert gate.send(first.id, "running").verdicts[NAME] == "hold/ambiguous"
    assert gate.command_failing("admit", NAME, "--instance", first.id).verdicts == {NAME: "hold/ambiguous"}
    assert salt.writes == aws.writes == []
    aws.terminate(second.id)
    assert gate.command("sweep").verdicts == {NAME: "accept/tag"}


@pytest.mark.parametrize("state", ["pending", "accepted"])
def test_an_operator_ties_it_to_an_instance_whose_end_then_revokes_it(aws, keys, gate, salt, state):
    host, key = aws.launch(age=OLD), keys.plant(NAME, state)
    words = ["admit", NAME, "--instance", host.id, "--fingerprint", fingerprint(key)]
    assert gate.command(*words, "--dry-run").report["receipts"] == 1
    assert salt.writes == aws.writes == []
    assert gate.command(*words).verdicts == {NAME: "accept/operator"}
    assert (has_receipt(aws, host.id, key, NAME), states(keys)) == (True, {NAME: "accepted"})
    assert len(salt.writes) == (state == "pending")
    assert gate.command(*words).verdicts == {NAME: "keep/healthy"}
    assert end(aws, gate, host) == {NAME: "revoke/terminated"}


@pytest.mark.parametrize("state", ["pending", "accepted"])
def test_an_operator_cannot_tie_it_to_an_instance_that_is_plainly_not_its_own(aws, keys, gate, salt, state):
    def refusal(instance_id):
        return gate.command_failing("admit", NAME, "--instance", instance_id).verdicts[NAME]

    key, other, taken, owner = keys.plant(NAME, state), aws.launch(), aws.launch(), aws.launch()
    publish(aws, "tag", other.id, public_key())
    keys.plant(taken.id, "accepted")
    assert [refusal(one) for one in (NOBODY, other.id, taken.id)] == [
        "hold/no_instance",
        "hold/wrong_proof",
        "hold/conflict",
    ]
    publish(aws, "tag", owner.id, key)
    assert refusal(aws.launch().id) == "hold/wrong_instance"
    assert salt.writes == aws.writes == []


def test_an_id_that_leads_to_another_instance_than_the_named_one_is_refused(aws, gate, salt, web):
    assert gate.command_failing("admit", web.id, "--instance", aws.launch().id).decision["reason"] == "wrong_instance"
    assert salt.writes == aws.writes == []


@pytest.mark.parametrize("state", ["pending", "accepted"])
def test_an_instance_of_another_group_cannot_have_it(aws, keys, gate, salt, state):
    gate.store_groups(WEB, WINDOWS)
    web = aws.launch(profile="web-prod")
    keys.plant(NAME, state)
    assert gate.command_failing("admit", NAME, "--instance", web.id).verdicts == {NAME: "hold/policy"}
    assert salt.writes == aws.writes == []


def test_a_public_name_joins_outlasts_a_stop_and_goes_with_its_instance(aws, keys, gate):
    host = aws.launch()
    aws.give_public_name(host.id, PUBLIC)
    keys.plant(PUBLIC)
    assert gate.send(host.id, "running").verdicts == {PUBLIC: "accept/inventory"}
    aws.set_state(host.id, "stopped")
    assert gate.command("list").verdicts == {PUBLIC: "keep/stopped"}
    assert end(aws, gate, host) == {PUBLIC: "revoke/terminated"}


def test_a_public_name_without_a_receipt_is_no_orphan(aws, keys, gate, salt):
    aws.launch(state="stopped", age=OLD)
    keys.plant(PUBLIC, "accepted")
    gate.command("sweep")
    assert (gate.command("list").verdicts, salt.writes) == ({PUBLIC: "ignore/unmanaged"}, [])
