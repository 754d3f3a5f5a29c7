"""The same binary as a Lambda function, under AWS's runtime emulator."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from rig.paths import ROOT
from rig.saltgate import CREDENTIALS_PARAMETER
from tests.support import NOBODY, metrics, records, states, verdicts


def test_a_warm_function_logs_in_once(aws, gate, salt, web):
    with gate.as_lambda() as function:
        assert verdicts(function.invoke(aws.event(web.id, "running"))) == {web.id: "accept/inventory"}
        aws.terminate(web.id)
        assert verdicts(function.invoke(aws.event(web.id, "terminated"))) == {web.id: "revoke/terminated"}
    assert salt.count("login") == 1


def test_a_restart_of_salt_api_costs_one_new_login_and_no_failure(aws, master, gate, salt, web):
    with gate.as_lambda() as function:
        function.invoke(aws.event(web.id, "running"))
        master.restart_api()
        assert verdicts(function.invoke(aws.event(web.id, "running"))) == {web.id: "keep/healthy"}
    assert salt.count("login") == 2


def test_the_held_back_events_of_a_burst_need_no_listing_each(aws, keys, gate, salt):
    fleet = [aws.launch().id for _ in range(10)]
    for instance_id in fleet:
        keys.plant(instance_id, "pending")
    sent = (datetime.now(UTC) - timedelta(seconds=30)).isoformat()
    first, *held_back = [aws.event(instance_id, "running") | {"time": sent} for instance_id in fleet]
    with gate.as_lambda() as function:
        assert function.invoke(first)["counts"]["accept"] == 10
        for instance_id, event in zip(fleet[1:], held_back, strict=True):
            assert verdicts(function.invoke(event)) == {instance_id: "keep/healthy"}
    # A slow machine may outlast a listing now and then.
    assert salt.count("key.list_all") < 6


def test_a_corrected_password_is_picked_up_by_a_warm_function(aws, master, gate, web):
    aws.put_parameter(CREDENTIALS_PARAMETER, json.dumps(master.credentials() | {"password": "stale"}))
    with gate.as_lambda() as function:
        assert function.invoke(aws.event(web.id, "running"))["errorType"] == "SaltLogin"
        aws.put_parameter(CREDENTIALS_PARAMETER, json.dumps(master.credentials()))
        assert verdicts(function.invoke(aws.event(web.id, "running"))) == {web.id: "accept/inventory"}


def test_a_bad_payload_is_a_typed_error_and_the_function_lives_on(aws, gate, salt, web):
    with gate.as_lambda() as function:
        assert function.invoke({"hello": "world"})["errorType"] == "BadPayload"
        assert salt.calls == []
        assert verdicts(function.invoke(aws.event(web.id, "running"))) == {web.id: "accept/inventory"}


def test_a_master_that_hangs_is_reported_before_lambda_cuts_the_function_off(aws, master, keys, gate, web):
    with gate.as_lambda(timeout=12, SaltApiUrls=master.url) as function, master.frozen():
        assert function.invoke(aws.event(web.id, "running"))["errorType"] == "SaltUnreachable"
    assert states(keys) == {web.id: "pending"}


def test_a_write_that_hangs_is_neither_repeated_nor_reported_as_done(aws, gate, salt, web):
    salt.hang("key.accept")
    with gate.as_lambda(timeout=12) as function:
        assert function.invoke(aws.event(web.id, "running"))["errorType"] == "SaltUnreachable"
    assert len(salt.writes) == 1
    assert metrics(function)["Accepted"] == [0]


def test_a_waiter_leaves_before_its_time_limit(aws, gate):
    web = aws.launch()
    with gate.as_lambda(timeout=8, KeyWait="5m") as function:
        assert verdicts(function.invoke(aws.event(web.id, "running"))) == {web.id: "hold/no_key"}


def test_each_decision_is_one_log_line_with_the_events_id(aws, keys, gate, web):
    keys.plant("a,b", "pending")
    event = aws.event(web.id, "running")
    with gate.as_lambda() as function:
        function.invoke(event)
    logged = [(one["minion_id"], one["action"], one["event_id"]) for one in records(function) if "action" in one]
    assert sorted(logged) == [("a,b", "hold", event["id"]), (web.id, "accept", event["id"])]


def test_the_counts_are_cloudwatch_metrics(aws, keys, gate, web):
    keys.plant("a,b", "pending")
    keys.plant(aws.launch(state="terminated").id, "accepted")
    with gate.as_lambda() as function:
        function.invoke(aws.event(web.id, "running"))
    expected = {"Accepted": [1], "Revoked": [1], "Held": [1], "Held/unsafe_id": [1], "Errors": [0]}
    assert {name: metrics(function).get(name) for name in expected} == expected


def test_each_series_is_counted_only_under_the_stacks_name(keys, gate, web):
    keys.plant("a,b", "pending")
    with gate.as_lambda(StackName="blue") as function:
        assert function.invoke({"action": "sweep"})["warnings"] == []
    counted = metrics(function)
    assert all(name.split("/")[1:2] == ["blue"] for name in counted)
    assert [counted[name] for name in ["Accepted/blue", "Held/blue/unsafe_id"]] == [[1], [1]]


def test_a_failure_is_typed_logged_and_counted(aws, gate, web):
    aws.refuse("ec2:DescribeInstances", "UnauthorizedOperation")
    with gate.as_lambda() as function:
        assert function.invoke(aws.event(web.id, "running"))["errorType"] == "AwsDenied"
    assert "UnauthorizedOperation" in json.dumps(records(function))
    assert metrics(function)["Errors"] == [1]


def test_a_scheduled_event_is_a_sweep_and_counts_only_when_it_succeeds(aws, gate, web):
    scheduled = json.loads((ROOT / "events/sweep.json").read_text())
    with gate.as_lambda() as function:
        assert verdicts(function.invoke(scheduled)) == {web.id: "accept/inventory"}
        aws.refuse("ec2:DescribeInstances", "UnauthorizedOperation")
        assert function.invoke(scheduled)["errorType"] == "AwsDenied"
    assert metrics(function)["Sweeps"] == [1, 0]


def test_a_braked_prune_gives_the_metric_that_its_alarm_watches(keys, gate):
    keys.plant(NOBODY, "accepted")
    with gate.as_lambda(PruneOrphans="true") as function:
        function.invoke({"action": "sweep"})
    assert metrics(function)["Held/prune_limit"] == [1]


@pytest.mark.parametrize(
    "payload", [{"action": "plan"}, {"action": "status"}, {"action": "list"}, {"action": "explain", "id": NOBODY}]
)
def test_an_operators_question_sets_off_no_alarm(keys, gate, payload):
    keys.plant(NOBODY, "accepted")
    with gate.as_lambda() as function:
        assert verdicts(function.invoke(payload)) == {NOBODY: "hold/orphan"}
    assert metrics(function) == {}
