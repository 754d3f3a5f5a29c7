"""Minion ids that carry no instance id. Such names get reused, so only a receipt says whose a key is."""

import pytest

from tests.support import BY_NAME, OLD, RECEIPT, has_receipt, member, states


@pytest.mark.parametrize(
    ("template", "name"),
    [
        ("{private_dns}", "ip-10-0-0-5.ec2.internal"),
        ("{private_dns}", "IP-10-0-0-5.EC2.INTERNAL"),
        ("{private_host}", "ip-10-0-0-5"),
        ("{private_ip}", "10.0.0.5"),
        ("node-{private_ip_dashed}", "node-10-0-0-5"),
        ("{tag:Name}.example.com", "web1.example.com"),
    ],
)
def test_a_name_joins_and_is_revoked_on_its_receipt(aws, keys, gate, template, name):
    web = aws.launch({"Name": "web1"}, private_ip="10.0.0.5")
    keys.plant(name, "pending")
    assert gate.send(web.id, "running", MinionIdTemplates=template).verdicts == {name: "accept/inventory"}
    aws.set_state(web.id, "terminated")
    assert gate.send(web.id, "terminated", MinionIdTemplates=template).verdicts == {name: "revoke/terminated"}
    assert states(keys) == {}


def test_a_name_that_fits_two_running_instances_is_ambiguous_unless_the_policy_leaves_one(aws, keys, gate, salt):
    web = aws.launch({"Name": "web1", "Salt": "yes"})
    aws.launch({"Name": "web1"})
    keys.plant("web1", "pending")
    assert gate.send(web.id, "running", **BY_NAME).verdicts == {"web1": "hold/ambiguous"}
    assert (salt.writes, aws.writes) == ([], [])
    assert gate.send(web.id, "running", RequiredTags="Salt", **BY_NAME).verdicts == {"web1": "accept/inventory"}


def test_a_new_web1_gets_in_once_the_old_web1_has_died(aws, keys, gate):
    old, new = member(aws, keys, "web1"), aws.launch({"Name": "web1"})
    key = keys.plant("web1", "denied")
    assert gate.send(new.id, "running", **BY_NAME).verdicts["web1"] == "hold/conflict"
    aws.set_state(old.id, "shutting-down")
    assert gate.send(old.id, "shutting-down", **BY_NAME).verdicts == {"web1": "revoke/terminated"}
    keys.plant("web1", "pending", key)
    assert gate.command("sweep", **BY_NAME).verdicts == {"web1": "accept/inventory"}
    assert has_receipt(aws, new.id, key, "web1")


def test_a_late_event_about_the_old_web1_spares_the_new_ones_key(aws, keys, gate, salt):
    old = member(aws, keys, "web1")
    aws.set_state(old.id, "terminated")
    member(aws, keys, "web1")
    gate.send(old.id, "terminated", **BY_NAME)
    gate.command("sweep", **BY_NAME)
    assert salt.writes == []


def test_a_dying_web1_does_not_get_back_in_on_the_strength_of_its_successor(aws, keys, gate, salt):
    old, new = member(aws, keys, "web1"), aws.launch({"Name": "web1"})
    aws.set_state(old.id, "shutting-down")
    keys.move("web1", "accepted", "pending")
    assert gate.send(new.id, "running", **BY_NAME).verdicts["web1"] == "hold/deferred"
    assert (salt.writes, aws.writes) == ([], [])


def test_when_the_dead_web1_lost_its_receipt_the_new_one_is_a_conflict_and_adopts_nothing(aws, keys, gate, salt):
    old = member(aws, keys, "web1")
    aws.untag(old.id, RECEIPT)
    aws.set_state(old.id, "terminated")
    aws.launch({"Name": "web1"}, age=OLD)
    keys.plant("web1", "denied")
    assert gate.command("sweep", PruneOrphans="true", **BY_NAME).verdicts == {"web1": "hold/conflict"}
    assert (salt.writes, aws.writes) == ([], [])


def test_renaming_an_instance_neither_orphans_its_key_nor_saves_it(aws, keys, gate):
    web = member(aws, keys, "web1")
    aws.tag(web.id, {"Name": "renamed"})
    assert gate.command("list", **BY_NAME).verdicts == {"web1": "keep/healthy"}
    aws.set_state(web.id, "terminated")
    assert gate.command("sweep", **BY_NAME).verdicts == {"web1": "revoke/terminated"}


def test_every_sweep_lists_the_pending_keys_that_fit_no_template(aws, keys, gate, salt):
    aws.launch(private_ip="10.0.0.5")
    knocking = ["packer-1", "ip-10-0-0-5.ec2.internal"]
    for name in knocking:
        keys.plant(name, "pending")
    keys.plant("laptop", "accepted")
    for _ in range(2):
        assert gate.command("sweep").verdicts == dict.fromkeys(knocking, "ignore/unmanaged")
    assert (salt.writes, aws.writes) == ([], [])
