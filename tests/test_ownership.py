"""Invariants 3 and 4: only our keys are changed, and by their exact names."""

from rig.proxy import SaltCall
from tests.support import states

ANY_PREFIX = {"MinionIdTemplates": "{instance_id}, *-{instance_id}"}


def test_keys_that_fit_no_template_are_never_changed(aws, keys, gate, salt):
    web, dead = aws.launch(), aws.launch(state="terminated")
    keys.plant("packer-1", "pending")
    keys.plant(f"backup-of-{dead.id}", "accepted")
    assert gate.send(web.id, "running").verdicts == {web.id: "hold/no_key"}
    gate.send(dead.id, "terminated")
    assert salt.writes == []


def test_protected_keys_are_neither_accepted_nor_revoked(aws, keys, gate, salt):
    new, dead = aws.launch(), aws.launch(state="terminated")
    keys.plant(f"vault-{new.id}", "pending")
    keys.plant(f"vault-{dead.id}", "accepted")
    run = gate.send(new.id, "running", ProtectedMinions="syndic, vault-*", **ANY_PREFIX)
    assert run.verdicts == {f"vault-{new.id}": "ignore/protected"}
    assert salt.writes == []


def test_a_rejected_key_bans_its_instance_under_every_spelling(aws, keys, gate, salt):
    web = aws.launch()
    keys.plant(web.id, "rejected")
    keys.plant(f"again-{web.id}", "pending")
    run = gate.send(web.id, "running", **ANY_PREFIX)
    assert run.verdicts == {web.id: "ignore/rejected", f"again-{web.id}": "ignore/rejected"}
    assert salt.writes == []


def test_a_rejected_key_outlives_its_instance(aws, keys, gate, salt):
    dead = aws.launch(state="terminated")
    keys.plant(dead.id, "rejected")
    assert gate.send(dead.id, "terminated").verdicts == {dead.id: "ignore/rejected"}
    assert salt.writes == []


def test_ids_that_salt_would_read_as_patterns_are_held_and_never_sent_back(aws, keys, gate, salt):
    web = aws.launch()
    unsafe = ["*", "a,b", "[x]", "two words", f"*-{web.id}", f"a,b-{web.id}"]
    for name in [*unsafe, "a", web.id]:
        keys.plant(name, "pending")
    run = gate.send(web.id, "running", **ANY_PREFIX)
    assert run.verdicts == {web.id: "accept/inventory", **dict.fromkeys(unsafe, "hold/unsafe_id")}
    assert states(keys) == {web.id: "accepted", **dict.fromkeys([*unsafe, "a"], "pending")}
    assert all(call.match in (None, [web.id]) for call in salt.calls)


def test_a_delete_spares_keys_whose_names_resemble_the_dead_one(aws, keys, gate, salt):
    dead = aws.launch(state="terminated")
    lookalikes = ["*", f"*-{dead.id}", f"{dead.id}.example.com", dead.id[:-1]]
    for name in [*lookalikes, dead.id]:
        keys.plant(name, "accepted")
    gate.send(dead.id, "terminated", **ANY_PREFIX)
    assert states(keys) == dict.fromkeys(lookalikes, "accepted")
    assert salt.writes == [SaltCall("key.delete_dict", {"minions": [dead.id]})]


def test_an_accepted_protected_key_is_the_instances_one_key(aws, keys, gate, salt):
    web = aws.launch()
    for name, state in [("db-a", "accepted"), ("db-b", "pending"), ("web", "pending")]:
        keys.plant(f"{name}-{web.id}", state)
    run = gate.send(web.id, "running", MinionIdTemplates="*-{instance_id}", ProtectedMinions="db-*")
    assert run.verdicts[f"web-{web.id}"] == "hold/conflict"
    assert salt.writes == []
