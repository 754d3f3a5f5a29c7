"""Lifecycle hooks on a master that runs no states: when saltgate says CONTINUE, and when it says nothing."""

import json

import pytest

from rig.aws.auto_scaling import DRAIN_HOOK, LAUNCH_HOOK
from tests.support import EKS, EKS_NODE, HOOKS, IRELAND, LAB, OLD, SWEEP, metrics, records, states, unwrapped

LONG_AGO = {"time": "2026-01-01T00:00:00Z"}
"""saltgate does not wait for Auto Scaling to catch up with an event this old."""


@pytest.fixture
def group(aws, gate):
    gate.configure(LifecycleHooks=HOOKS)
    return aws.auto_scaling_group()


@pytest.mark.both_backends
def test_a_launch_continues_once_its_key_is_accepted(gate, group, keys, web):
    run = gate.deliver(group.launch(web.id))
    expected = {"instance_id": web.id, "minion_id": web.id, "hook": LAUNCH_HOOK, "transition": "launch", "jid": None}
    assert (expected | {"outcome": "continued"}).items() <= run.hook.items()
    assert (states(keys), group.completed) == ({web.id: "accepted"}, [(web.id, LAUNCH_HOOK, "CONTINUE")])


def test_a_launch_whose_key_is_held_waits_and_a_sweep_continues_it_after_admit(aws, gate, group, keys):
    late = aws.launch(age=OLD)
    keys.plant(late.id)
    hook = gate.deliver(group.launch(late.id)).hook
    assert (hook["outcome"], "too_old" in hook["detail"], group.completed) == ("waiting", True, [])
    assert hook["fix"] in gate.run("status").stdout
    assert gate.command("explain", late.id).hook["outcome"] == "waiting"
    gate.command("admit", late.id)
    assert (gate.command("sweep").hook["outcome"], group.state(late.id)) == ("continued", "InService")


def test_an_instance_that_is_no_minion_continues_at_once(aws, gate, group):
    gate.store_groups(EKS)
    node = aws.launch(EKS_NODE)
    assert gate.deliver(group.launch(node.id), KeyWait="5m").hook["outcome"] == "continued"


@pytest.mark.both_backends
def test_a_termination_continues_and_the_key_stays_until_the_instance_is_dead(aws, gate, group, keys, web):
    gate.send(web.id, "running")
    assert gate.deliver(group.scale_in(web.id)).hook["outcome"] == "continued"
    assert (group.state(web.id), states(keys)) == ("Terminating:Proceed", {web.id: "accepted"})


@pytest.mark.parametrize("hook", [LAUNCH_HOOK, DRAIN_HOOK])
def test_a_replayed_event_does_nothing_to_an_instance_in_service(aws, gate, group, salt, web, hook):
    group.set_state(web.id, "InService")
    run = gate.deliver(group.event(web.id, hook) | LONG_AGO)
    assert (run.verdicts, run.report["hooks"]) == ({web.id: "ignore/not_waiting"}, [])
    assert (aws.writes, salt.calls) == ([], [])


def test_only_listed_hooks_are_completed_and_a_second_try_is_neither_an_error_nor_continued(aws, gate, group, web):
    hooks = {"theirs": "launch", LAUNCH_HOOK: "launch", "Salt-Too": "launch"}
    group = aws.auto_scaling_group(hooks=hooks)
    gate.configure(LifecycleHooks=f"{LAUNCH_HOOK}, salt-too")
    assert gate.deliver(group.launch(web.id)).verdicts == {web.id: "ignore/unwatched"}
    for outcome in ["continued", "waiting"]:
        found = gate.deliver(group.event(web.id, LAUNCH_HOOK)).report["hooks"]
        assert {one["hook"]: one["outcome"] for one in found} == dict.fromkeys([LAUNCH_HOOK, "Salt-Too"], outcome)
    assert (len(group.completed), group.state(web.id)) == (2, "Pending:Wait")


def test_a_sweep_leaves_a_wait_for_the_warm_pool_to_its_event_once_there_is_a_key(gate, group, web):
    gate.send(web.id, "running")
    event = group.launch(web.id, into_warm_pool=True)
    assert {one["outcome"] for one in gate.command("sweep").report["hooks"]} == {"waiting"}
    assert (gate.deliver(event).hook["outcome"], group.state(web.id)) == ("continued", "Warmed:Running")


def test_a_sweep_finds_a_waiting_instance_on_a_later_page(aws, gate, group, web):
    for number in range(60):
        group.set_state(f"i-0{number:016x}", "InService")
    group.launch(web.id)
    assert gate.command("sweep").hook["outcome"] == "continued"


def test_a_hook_in_another_account_and_region_is_completed_there(gate, keys, lab):
    group, web = lab.auto_scaling_group(), lab.launch()
    keys.plant(web.id)
    hook = gate.deliver(group.launch(web.id), LifecycleHooks=HOOKS, Accounts=LAB, Regions=IRELAND).hook
    assert (hook["account"], hook["region"], group.state(web.id)) == (LAB, IRELAND, "InService")


def test_status_names_a_launch_whose_minion_never_asks_and_the_alarm_counts_it(aws, gate, group):
    mute = aws.launch(age=OLD)
    group.launch(mute.id)
    assert f"saltgate explain {mute.id}" in gate.run("status").stdout
    with gate.as_lambda() as function:
        function.invoke(SWEEP)
        assert metrics(function)["StuckKeys"] == [1]


@pytest.mark.both_backends
def test_a_dry_run_shows_the_completion_and_sends_none_and_doctor_fails_on_it(aws, gate, group, keys):
    web = aws.launch()
    keys.plant(web.id, "accepted")
    assert gate.deliver(group.launch(web.id), DryRun="true").hook["outcome"] == "continued"
    assert (gate.command("plan").hook["outcome"], aws.writes) == ("continued", [])
    assert "DryRun is on" in gate.command_failing("doctor", DryRun="true").error["message"]


def test_a_completion_that_is_refused_fails_the_invocation_after_the_accept(aws, gate, group, keys, web):
    aws.refuse("autoscaling:CompleteLifecycleAction", "AccessDenied")
    run = gate.invoke(group.launch(web.id))
    assert (run.exit_code, run.error["type"], run.hook["outcome"]) == (1, "AwsDenied", "waiting")
    assert states(keys) == {web.id: "accepted"}


def test_without_the_setting_a_lifecycle_event_is_refused_and_auto_scaling_is_never_asked(aws, gate, web):
    run = gate.invoke(aws.auto_scaling_group().launch(web.id))
    assert (run.exit_code, run.error["type"], "LifecycleHooks" in run.error["message"]) == (2, "BadPayload", True)
    assert gate.command("sweep").report["hooks"] == []
    assert [call for call in aws.calls if call.service == "autoscaling"] == []


def test_doctor_names_a_listed_hook_that_no_group_has(gate, group, web):
    group.set_state(web.id, "InService")
    checks = gate.command("doctor", LifecycleHooks=f"{LAUNCH_HOOK},salt-dain").report["checks"]
    said = {
        outcome: json.dumps([one for one in checks if (one["check"], one["outcome"]) == ("hooks", outcome)])
        for outcome in ("pass", "warn")
    }
    assert ("web" in said["pass"], "salt-dain" in said["warn"], LAUNCH_HOOK in said["warn"]) == (True, True, False)


def test_retry_says_why_there_is_nothing_to_run_again(gate, group, web):
    group.set_state(web.id, "InService")
    run = gate.run("retry", web.id)
    assert (run.exit_code, "does not wait on a launch hook" in unwrapped(run.stderr)) == (1, True)


def test_the_function_logs_and_counts_each_completion(gate, group, web):
    with gate.as_lambda() as function:
        function.invoke(group.launch(web.id))
        [line] = [one for one in records(function) if one.get("message") == "hook"]
        assert (line["instance_id"], line["outcome"]) == (web.id, "continued")
        assert (metrics(function)["HooksContinued"], metrics(function)["HooksFailed"]) == ([1], [0])
