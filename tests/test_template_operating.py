"""What the stack gives an operator: the alarms' texts, the saved queries and the dashboard's tables.

Nothing here can run a query or evaluate an alarm, so these check that the parts fit each other and the binary.
"""

import json
import re

import pytest

from rig.saltgate import Saltgate
from rig.template import TEMPLATE, resolve

BLUE = {"AWS::StackName": "blue"}


def of_type(kind, parameters=BLUE):
    resources = TEMPLATE["Resources"].items()
    return {name: resolve(one["Properties"], parameters) for name, one in resources if one["Type"] == kind}


ALARMS = of_type("AWS::CloudWatch::Alarm")
QUERIES = of_type("AWS::Logs::QueryDefinition")
DASHBOARD = json.loads(of_type("AWS::CloudWatch::Dashboard")["Dashboard"]["DashboardBody"])


def commands(alarm):
    return re.findall(r"`(.*?)`", ALARMS[alarm]["AlarmDescription"])


def on_one_line(query):
    return " ".join(line for line in QUERIES[query]["QueryString"].splitlines() if not line.startswith("#"))


@pytest.mark.parametrize("alarm", ALARMS)
def test_an_alarm_gives_commands_for_its_own_stack(alarm):
    assert {tuple(command.split()[:3]) for command in commands(alarm)} == {("saltgate", "--stack", "blue")}


@pytest.mark.parametrize("command", sorted({command for alarm in ALARMS for command in commands(alarm)}))
def test_the_binary_knows_each_command_that_an_alarm_gives(command):
    # Arguments are read from the left, so one that is wrong fails before --help is reached.
    assert "Usage: saltgate " + command.split()[3] in Saltgate({}).run(*command.split()[1:], "--help").stdout


@pytest.mark.parametrize("alarm", ["ConflictAlarm", "WrongProofAlarm", "PruneLimitAlarm", "RoleLimitAlarm"])
def test_an_alarm_on_one_reason_lists_the_keys_with_that_reason(alarm):
    assert commands(alarm)[0].endswith(f" list --reason {ALARMS[alarm]['Dimensions'][1]['Value']}")


@pytest.mark.parametrize(
    ("parameters", "absent"),
    [
        ({}, {"RoleLimitAlarm", "FailedStatesAlarm", "SpotErrorsAlarm"}),
        ({"SaltExtension": "true", "SpotDrain": "true"}, {"FailedStatesAlarm"}),
        ({"SaltExtension": "true", "LifecycleHooks": "salt-launch"}, {"SpotErrorsAlarm"}),
    ],
)
def test_a_features_alarm_is_made_and_shown_only_with_its_setting(parameters, absent):
    conditions = {name: TEMPLATE["Resources"][name].get("Condition") for name in ALARMS}
    made = {
        name for name, condition in conditions.items() if not condition or resolve({"Condition": condition}, parameters)
    }
    board = json.loads(of_type("AWS::CloudWatch::Dashboard", parameters)["Dashboard"]["DashboardBody"])
    assert made == ALARMS.keys() - absent
    assert sorted(board["widgets"][0]["properties"]["alarms"]) == sorted(f"{name}.Arn" for name in made)


def test_the_longest_names_fit_cloudwatchs_limits():
    longest = {"AWS::StackName": "s" * 128, "LogGroup": "g" * 160, "FailureQueue.QueueName": "q" * 80}
    assert max(len(one["AlarmDescription"]) for one in of_type("AWS::CloudWatch::Alarm", longest).values()) <= 1024
    assert max(len(one["Name"]) for one in of_type("AWS::Logs::QueryDefinition", longest).values()) <= 255


def test_every_alarm_notifies_the_topic():
    alarms = of_type("AWS::CloudWatch::Alarm", {"AlarmTopicArn": "topic"})
    assert [one["AlarmActions"] for one in alarms.values()] == [["topic"]] * len(ALARMS)


@pytest.mark.parametrize("query", QUERIES)
def test_the_dashboard_shows_a_saved_query_as_a_table(query):
    tables = [one["properties"]["query"] for one in DASHBOARD["widgets"] if one["properties"].get("view") == "table"]
    assert f"SOURCE 'LogGroup' | {on_one_line(query)}" in tables


def test_the_dashboards_variable_changes_the_history_and_nothing_else():
    [variable] = DASHBOARD["variables"]
    [changed] = [one for one in DASHBOARD["widgets"] if re.search(variable["pattern"], json.dumps(one))]
    query = re.sub(variable["pattern"], "web1", changed["properties"]["query"])
    assert (variable["type"], variable["inputType"]) == ("pattern", "input")
    assert "(minion_id = 'web1' or instance_id = 'web1')" in query
