"""template.yaml agrees with the binary."""

import json
import re

import yaml

from rig.paths import ROOT
from tests.support import variable

# The base loader reads `!Ref Name` as plain `Name`.
TEMPLATE = yaml.load((ROOT / "template.yaml").read_text(), yaml.BaseLoader)
FUNCTION = TEMPLATE["Resources"]["GateFunction"]["Properties"]
VARIABLES = FUNCTION["Environment"]["Variables"]


def test_the_template_sets_exactly_the_variables_that_the_binary_reads(gate):
    assert set(VARIABLES) == set(re.findall(r"SALTGATE_[A-Z_]+", gate.run("invoke", "--help").stdout))


def test_each_variable_comes_from_the_parameter_of_the_same_name():
    assert {variable(name): name for name in TEMPLATE["Parameters"]} == VARIABLES


def test_the_templates_defaults_admit_a_minion(gate, web):
    defaults = {name: spec["Default"] for name, spec in TEMPLATE["Parameters"].items() if "Default" in spec}
    assert gate.send(web.id, "running", **defaults).verdicts == {web.id: "accept/inventory"}


def test_the_role_grants_exactly_the_calls_that_are_made(aws, gate, web):
    gate.send(web.id, "running")
    aws.terminate(web.id)
    gate.send(web.id, "terminated")
    [policy] = TEMPLATE["Resources"]["GateRole"]["Properties"]["Policies"]
    granted = {action for statement in policy["PolicyDocument"]["Statement"] for action in statement["Action"]}
    called = {call.name for call in aws.calls} - {"sts:GetCallerIdentity"}
    assert granted == called | {"logs:CreateLogStream", "logs:PutLogEvents"}


def test_the_rule_takes_the_samples_of_a_start_and_an_end_and_no_others():
    pattern = FUNCTION["Events"]["StateChange"]["Properties"]["Pattern"]

    def matches(pattern, value):
        if isinstance(pattern, dict):
            return all(matches(part, value[name]) for name, part in pattern.items())
        return value in pattern

    taken = {path.stem for path in (ROOT / "events").glob("*.json") if matches(pattern, json.loads(path.read_text()))}
    assert taken == {"running", "shutting-down", "terminated"}
