"""Invariant 6: settled means quiet. Each delete makes the whole fleet authenticate again."""

from tests.support import states


def test_the_same_running_event_twice_sends_one_accept(aws, keys, gate, salt):
    web = aws.launch()
    keys.plant(web.id, "pending")
    assert gate.send(web.id, "running").verdicts == {web.id: "accept/inventory"}
    assert gate.send(web.id, "running").verdicts == {web.id: "keep/healthy"}
    assert len(salt.writes) == 1


def test_the_same_terminated_event_twice_sends_one_delete(aws, keys, gate, salt):
    dead = aws.launch(state="terminated")
    keys.plant(dead.id, "accepted")
    assert gate.send(dead.id, "terminated").report["counts"]["revoke"] == 1
    assert gate.send(dead.id, "terminated").report["counts"]["revoke"] == 0
    assert len(salt.writes) == 1


def test_a_revoked_minion_that_resubmits_at_once_causes_no_second_delete(aws, keys, gate, salt):
    dead = aws.launch(state="shutting-down")
    key = keys.plant(dead.id, "accepted")
    salt.after("key.delete_dict", lambda: keys.plant(dead.id, "pending", key))
    assert gate.send(dead.id, "shutting-down").verdicts == {dead.id: "revoke/terminated"}
    aws.terminate(dead.id)
    assert gate.send(dead.id, "terminated").verdicts == {dead.id: "hold/deferred"}
    assert len(salt.writes) == 1


def test_one_event_settles_a_whole_burst_in_one_accept_and_one_delete(aws, keys, gate, salt):
    new = [aws.launch().id for _ in range(5)]
    for name in new:
        keys.plant(name, "pending")
        keys.plant(aws.launch(state="terminated").id, "accepted")
    gate.send(new[0], "running")
    assert states(keys) == dict.fromkeys(new, "accepted")
    assert [call.name for call in salt.writes] == ["key.accept", "key.delete_dict"]
