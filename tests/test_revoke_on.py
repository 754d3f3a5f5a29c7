"""RevokeOn=sweep trades a prompt revocation for fewer deletes."""

from tests.support import BY_NAME, NOBODY, member, states

LATER = {"RevokeOn": "sweep"}


def test_events_leave_their_keys_to_the_sweep_which_sends_one_delete(aws, keys, gate, salt):
    dead = [aws.launch(state="terminated").id for _ in range(2)]
    for name in dead:
        keys.plant(name, "accepted")
        assert gate.send(name, "terminated", **LATER).verdicts[name] == "hold/deferred"
    assert gate.command("sweep", **LATER).verdicts == dict.fromkeys(dead, "revoke/terminated")
    assert (states(keys), len(salt.writes)) == ({}, 1)


def test_a_key_that_blocks_a_successor_goes_at_once(aws, keys, gate):
    old = member(aws, keys, "web1")
    aws.set_state(old.id, "shutting-down")
    aws.launch({"Name": "web1"})
    assert gate.send(old.id, "shutting-down", **LATER, **BY_NAME).verdicts == {"web1": "hold/deferred"}
    keys.plant("web1", "denied")
    assert gate.send(old.id, "shutting-down", **LATER, **BY_NAME).verdicts == {"web1": "revoke/terminated"}


def test_a_key_that_the_sweep_would_take_for_an_orphan_goes_at_once(keys, gate):
    keys.plant(NOBODY, "accepted")
    assert gate.send(NOBODY, "terminated", **LATER).verdicts == {NOBODY: "revoke/terminated"}
