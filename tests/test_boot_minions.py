"""Real minions in each admission mode, set up by the shipped boot scripts."""

import pytest

from rig.keys import fingerprint
from rig.minion import Minion
from rig.wait import wait_until

both_scripts = pytest.mark.parametrize("windows", [False, True], ids=["linux", "windows"])


@both_scripts
@pytest.mark.parametrize("mode", ["inventory", "tag", "console"])
def test_a_minion_with_the_evidence_that_its_mode_needs_answers_a_ping(aws, master, gate, mode, windows):
    web = aws.launch()
    with Minion(master, web.id, admission=mode, aws=aws, windows=windows) as minion:
        aws.calls.clear()  # The instance's calls are not made with the stack's role.
        minion.wait_for_key()
        assert gate.send(web.id, "running", Admission=mode).verdicts == {web.id: f"accept/{mode}"}
        minion.wait_for_ping()


@both_scripts
def test_a_preseeded_minion_answers_a_ping_with_no_further_event(aws, master, keys, seeder, windows):
    web = aws.launch(state="pending")
    assert seeder.send(web.id, "pending").verdicts == {web.id: "accept/preseed"}
    with Minion(master, web.id, admission="preseed", aws=aws, windows=windows) as minion:
        assert aws.calls.pop().name == "ssm:GetParameter"  # The instance's call is not made with the stack's role.
        minion.wait_for_ping()
        assert keys.states(web.id) == {"accepted"}


@pytest.mark.parametrize("mode", ["tag", "console"])
def test_a_squatter_that_claims_the_id_first_is_never_accepted_and_the_true_minion_gets_in(
    aws, master, keys, gate, mode
):
    web, decisions = aws.launch(), []

    def admitted_by_a_sweep():
        decisions.extend(gate.command("sweep", Admission=mode).report["decisions"])
        return "accepted" in keys.states(web.id)

    with Minion(master, aws.launch().id, minion_id=web.id, admission=mode, aws=aws) as squatter:
        squatter.wait_for_key()
        with Minion(master, web.id, admission=mode, aws=aws) as minion:
            aws.calls.clear()  # The instances' calls are not made with the stack's role.
            minion.wait_for_key("denied")
            decisions.extend(gate.send(web.id, "running", Admission=mode).report["decisions"])
            wait_until(admitted_by_a_sweep, "a sweep to admit the true minion", 180)
            assert ("revoke", "squatter") in {(one["action"], one["reason"]) for one in decisions}
            assert [one["fingerprint"] for one in decisions if one["action"] == "accept"] == [minion.fingerprint]
            assert fingerprint(keys.pem(web.id, "accepted")) == minion.fingerprint
            minion.wait_for_ping()
