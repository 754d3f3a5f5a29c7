"""Real minions, set up by deploy/minion-user-data.sh."""

from contextlib import ExitStack

from rig.minion import Minion
from rig.wait import wait_until
from tests.support import NOBODY, has_receipt, states


def test_a_minion_that_boots_after_the_event_joins_and_is_revoked_on_termination(aws, master, keys, gate, salt):
    web = aws.launch()
    with gate.as_lambda(KeyWait="5m") as function:
        reply = function.send(aws.event(web.id, "running"))
        wait_until(lambda: salt.count("key.list_all"), "the first look")
        with Minion(master, web.id) as minion:
            [decision] = reply.result()["decisions"]
            assert (decision["action"], decision["fingerprint"]) == ("accept", minion.fingerprint)
            minion.wait_for_ping()
        aws.terminate(web.id)
        function.invoke(aws.event(web.id, "terminated"))
    assert states(keys) == {}
    # Before 3008, the master prints each result unless it is told not to.
    assert "minions_pre" not in master.output


def test_an_impostor_that_gets_there_first_is_held_by_the_tag(aws, master, gate, salt):
    web = aws.launch({"saltgate:fingerprint": "ab" * 32})
    with Minion(master, aws.launch().id, minion_id=web.id) as impostor:
        impostor.wait_for_key()
        run = gate.send(web.id, "running")
        assert (run.verdicts, run.decision["fingerprint"]) == ({web.id: "hold/wrong_proof"}, impostor.fingerprint)
    assert salt.writes == []


def test_with_every_event_dropped_one_sweep_settles_the_fleet_and_a_second_sends_no_write(
    aws, master, keys, gate, salt
):
    named, dead = aws.launch(), aws.launch()
    templates = {"MinionIdTemplates": "{instance_id}, {private_dns}"}
    with ExitStack() as running:
        claims = [(named.id, named.private_dns), (dead.id, None), (NOBODY, None)]
        new, old, _ = minions = [running.enter_context(Minion(master, one, minion_id=name)) for one, name in claims]
        for minion in minions:
            minion.wait_for_key()
        keys.move(dead.id, "pending", "accepted")
        old.stop()
        aws.terminate(dead.id)

        run = gate.command("sweep", **templates)
        assert run.verdicts == {new.id: "accept/inventory", dead.id: "revoke/terminated", NOBODY: "hold/no_instance"}
        assert states(keys) == {new.id: "accepted", NOBODY: "pending"}
        assert has_receipt(aws, named.id, new.public_key, new.id)
        new.wait_for_ping()

        writes = (salt.writes, aws.writes)
        assert gate.command("sweep", **templates).verdicts == {NOBODY: "hold/no_instance"}
        assert (salt.writes, aws.writes) == writes
