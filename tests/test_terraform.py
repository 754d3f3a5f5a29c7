"""The Terraform module deploys what template.yaml does, as OpenTofu plans it and applies it to moto."""

import copy
import json
import re
import shlex
import time

import pytest

from rig import certs
from rig.aws import ACCOUNT, REGION
from rig.aws.deployment import Deployment
from rig.dist import assemble
from rig.paths import ROOT
from rig.shell import Shell
from rig.template import DEFAULTS, MEMBER, TEMPLATE
from tests.support import HOP, IRELAND, SHOP
from tests.terraform import as_parameter, as_variable, of_plan, of_template, snake
from tests.test_deployment import CHOSEN, REQUIRED
from tests.test_template import MISTAKES, USUAL, listed

MODULE, MEMBER_MODULE, EXAMPLE = "deploy/terraform", "deploy/terraform/member", "deploy/terraform/examples/fleet"
FEATURES = {"GroupsParameter": "groups", "LifecycleHooks": "salt-launch,salt-drain", "SpotDrain": "true"}
# Between them, these make each of the template's conditions both true and false.
STACKS = {
    "defaults": REQUIRED,
    "every feature": CHOSEN | FEATURES | {"Receipts": "true", "MaxConcurrency": "5", "HopRoleArn": ""},
    "the rest": USUAL
    | {
        "AllowPlainHttp": "true",
        "Receipts": "false",
        "MaxConcurrency": "0",
        "GroupsParameter": "",
        "LifecycleHooks": "",
        "SpotDrain": "false",
    },
    "spot in one account": REQUIRED | {"SaltExtension": "true", "SpotDrain": "true"},
}
PLACED = {"MainAccount": SHOP, "MainRegion": IRELAND, "MainEventBus": "blue-members", "TrustedRoleArn": HOP}
MEMBERS = {
    "defaults": PLACED | {"RoleRegion": REGION},
    "every feature": PLACED | FEATURES | {"RoleRegion": REGION, "Admission": "preseed", "ExternalId": "fleet-7"},
    "the stack's own account": PLACED | FEATURES | {"RoleRegion": REGION, "MainAccount": ACCOUNT},
}
PASSWORD = "correct-horse-battery"


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    """In a release, around a stand-in for the binary."""
    folder = tmp_path_factory.mktemp("release")
    (folder / "bootstrap").write_text("#!/bin/sh\n")
    assemble(folder / "bootstrap", folder / "dist")
    with Deployment(folder / "dist") as cloud:
        for module in (MODULE, MEMBER_MODULE):
            cloud.tofu(module, "init")
        yield cloud


@pytest.fixture(scope="module")
def translated(cloud):
    cloud.translate()
    return json.loads((cloud.root / "translated.json").read_text())


def plan(cloud, module, parameters, **variables):
    variables |= {snake(name): as_variable(snake(name), text, module) for name, text in parameters.items()}
    if module == MODULE:
        variables = {"name": "blue", "function_zip": "../../function.zip", **variables}
    (cloud.root / "given.tfvars.json").write_text(json.dumps(variables))
    cloud.tofu(module, "plan", f"-var-file={cloud.root}/given.tfvars.json", "-out=plan")
    return json.loads(cloud.tofu(module, "show", "-json", "plan"))


def given_to_the_stack(planned, parameters):
    """Only those that were set, so that each side uses its own defaults."""
    return {name: as_parameter(planned["variables"][snake(name)]["value"]) for name in parameters}


def physical_names():
    """What the module calls the stack's resources."""
    arn = f"arn:aws:%s:{REGION}:{ACCOUNT}:%s"
    names = {"AWS::StackName": "blue", "LogGroup": "/saltgate/blue", "FailureQueue.QueueName": "blue-failures"}
    names |= {
        "LogGroup.Arn": arn % ("logs", "log-group:/saltgate/blue:*"),
        "FailureQueue.Arn": arn % ("sqs", "blue-failures"),
    }
    names |= {"MemberBus.Name": "blue-members", "MemberBus.Arn": arn % ("events", "event-bus/blue-members")}
    for function in ("Gate", "Revoke", "Sweep", "Spot"):
        name = names[f"{function}Function"] = f"blue-{function.lower()}"
        names[f"{function}Function.Arn"] = arn % ("lambda", f"function:{name}")
    rules = {
        "GateFunctionStateChange": "start",
        "RevokeFunctionStateChange": "end",
        "HookRule": "hooks",
        "SweepFunctionSchedule": "sweep",
        "SpotFunctionWarning": "spot",
    }
    names |= {f"{rule}.Arn": arn % ("events", f"rule/blue-{key}") for rule, key in rules.items()}
    rules = {"MemberRule": "start", "MemberRevokeRule": "end", "MemberHookRule": "hooks", "MemberSpotRule": "spot"}
    names |= {f"{rule}.Arn": arn % ("events", f"rule/blue-members/blue-member-{key}") for rule, key in rules.items()}
    for alarm in (name for name in TEMPLATE["Resources"] if name.endswith("Alarm")):
        names |= {alarm: f"blue-{alarm}", f"{alarm}.Arn": arn % ("cloudwatch", f"alarm:blue-{alarm}")}
    return names


@pytest.fixture(scope="module")
def plans(cloud):
    return {name: plan(cloud, MODULE, parameters) for name, parameters in STACKS.items()}


@pytest.mark.parametrize("stack", STACKS)
def test_the_module_deploys_what_the_stack_does(translated, plans, stack):
    parameters = given_to_the_stack(plans[stack], STACKS[stack]) | physical_names()
    assert of_plan(plans[stack]) == of_template(translated, parameters)


def test_a_right_that_only_one_of_them_has_is_noticed(translated, plans):
    changed = copy.deepcopy(translated)
    changed["Resources"]["GateRole"]["Properties"]["Policies"][0]["PolicyDocument"]["Statement"][0]["Action"] += [
        "ec2:X"
    ]
    ours, theirs = of_plan(plans["defaults"]), of_template(changed, REQUIRED | physical_names())
    assert [kind for kind in ours if ours[kind] != theirs[kind]] == ["IAM::Policy"]


def test_the_variables_and_the_outputs_are_the_stacks_with_its_defaults(plans):
    planned = plans["defaults"]
    values = {name: one["value"] for name, one in planned["variables"].items()}
    assert (values.pop("name"), values.pop("function_zip"), values.pop("tags")) == ("blue", "../../function.zip", {})
    expected = {snake(name): value for name, value in (DEFAULTS | REQUIRED).items()}
    assert {name: as_parameter(value) for name, value in values.items()} == expected
    assert planned["output_changes"].keys() == set(map(snake, TEMPLATE["Outputs"]))


@pytest.mark.parametrize("member", MEMBERS)
def test_the_member_module_deploys_what_member_yaml_does(cloud, member):
    planned = plan(cloud, MEMBER_MODULE, MEMBERS[member])
    assert planned["variables"].keys() == {*map(snake, MEMBER["Parameters"]), "name", "tags"}
    assert of_plan(planned) == of_template(MEMBER, MEMBERS[member])


def test_each_bad_variable_is_refused_at_plan_time_by_name(cloud):
    mistakes = MISTAKES | {"Admission": "auto", "LogRetentionDays": "100", "SubnetIds": "vpc-1"}
    with pytest.raises(RuntimeError) as refusal:
        plan(cloud, MODULE, mistakes, name="my stack", function_zip="missing.zip")
    # The organization's id is checked only once the accounts are right.
    names = [*map(snake, mistakes.keys() - {"OrganizationId"}), "name", "function_zip"]
    assert [name for name in names if f"var.{name}" not in str(refusal.value)] == []


def refusal_of(cloud, parameters):
    with pytest.raises(RuntimeError) as refusal:
        plan(cloud, MODULE, REQUIRED | parameters)
    return " ".join(str(refusal.value).split())


def test_spot_drain_without_the_extension_is_refused_at_plan_time(cloud):
    assert "spot_drain needs salt_extension = true" in refusal_of(cloud, {"SpotDrain": "true"})


@pytest.mark.parametrize(
    ("parameters", "way_out"),
    [
        ({"Accounts": listed("{:012}", 300)}, "accounts. Set it to organization, and name the accounts to leave out"),
        (
            {"Accounts": listed("{:012}", 100), "AllowedImages": listed("ami-{:017}", 100)},
            "allowed_images. Use required_tags or groups_parameter",
        ),
    ],
    ids=["300 accounts", "two lists that each fit"],
)
def test_settings_that_lambda_cannot_hold_are_refused_at_plan_time(cloud, parameters, way_out):
    assert f"variables hold 4096. The longest is {way_out}" in refusal_of(cloud, parameters)


def test_the_example_applies_is_then_settled_and_is_destroyed_but_for_its_log_which_a_new_apply_takes_up(cloud):
    functions, ssm = cloud.client("lambda"), cloud.client("ssm")
    given = {"salt_api_urls": [REQUIRED["SaltApiUrls"]], "kms_key_arn": CHOSEN["KmsKeyArn"]}
    (cloud.root / EXAMPLE / "terraform.tfvars.json").write_text(json.dumps(given))
    cloud.tofu(EXAMPLE, "init")
    cloud.tofu(EXAMPLE, "validate")
    cloud.tofu(EXAMPLE, "apply")
    announced = json.loads(ssm.get_parameter(Name="/saltgate/stacks/saltgate")["Parameter"]["Value"])
    assert functions.get_function(FunctionName=announced["function"])["Tags"] == {"Service": "saltgate"}
    assert len(cloud.client("events", IRELAND).list_rules()["Rules"]) == 2

    cloud.tofu(EXAMPLE, "plan", "-out=plan")
    changes = [one["change"] for one in json.loads(cloud.tofu(EXAMPLE, "show", "-json", "plan"))["resource_changes"]]
    assert {action for change in changes for action in change["actions"]} <= {"no-op", "update"}
    changed = {key for one in changes for key, value in one["after"].items() if one["before"][key] != value}
    assert changed == {"logging_config"}, "moto forgets only that"

    logs, stream = cloud.client("logs"), {"logGroupName": "/saltgate/saltgate", "logStreamName": "gate"}
    logs.create_log_stream(**stream)
    logs.put_log_events(**stream, logEvents=[{"timestamp": int(time.time()) * 1000, "message": "accept"}])
    cloud.tofu(EXAMPLE, "destroy")
    assert (functions.list_functions()["Functions"], cloud.client("iam").list_roles()["Roles"]) == ([], [])
    assert ssm.describe_parameters()["Parameters"] == []
    assert [group["retentionInDays"] for group in logs.describe_log_groups()["logGroups"]] == [400]

    # The rest of the stack would take minutes more.
    only_the_log = "-target=module.saltgate.aws_cloudwatch_log_group.this"
    with pytest.raises(RuntimeError, match="ResourceAlreadyExistsException"):
        cloud.tofu(EXAMPLE, "apply", only_the_log)
    [command] = re.findall(r"^tofu (import .*)", (ROOT / MODULE / "README.md").read_text(), re.MULTILINE)
    cloud.tofu(EXAMPLE, *command.split())
    cloud.tofu(EXAMPLE, "apply", only_the_log)
    assert [event["message"] for event in logs.get_log_events(**stream)["events"]] == ["accept"]
    # The next test deploys under the same name.
    logs.delete_log_group(logGroupName=stream["logGroupName"])


def test_the_how_tos_commands_deploy_what_init_was_told_and_keep_the_password_out_of_the_state(cloud):
    place = {"url": "https://salt.example.com:8443", "address": "salt.example.com", "instance_id": None, "region": None}
    login = {
        "username": "saltgate",
        "password": PASSWORD,
        "eauth": "file",
        "certificate": certs.server(certs.private_ca()).certificate_pem,
    }
    (cloud.root / "setup.json").write_text(json.dumps({"version": 1, "keys": 3, **place, **login}))
    init, *deploy = re.findall(r"^(?:\./saltgate init|tofu) .*", (ROOT / "docs/terraform.md").read_text(), re.MULTILINE)
    settings = ["--required-tags", "Salt=yes,Team", "--max-prune", "5", "--receipts=FALSE", "--key-wait", "2m"]
    shell = Shell(cloud.env, cloud.root)
    for arguments in ([*shlex.split(init)[1:], *settings], ["init", "setup.json"]):
        run = shell.run(*arguments, "--yes")
        assert run.exit_code == 0, run
    assert "Keep terraform.tfvars.json" in run.stdout
    written = json.loads((cloud.root / "terraform.tfvars.json").read_text())
    assert {
        "required_tags": ["Salt=yes", "Team"],
        "max_prune": 5,
        "receipts": False,
        "dry_run": True,
    }.items() <= written.items()

    for command in deploy:
        _, folder, *arguments = shlex.split(command)
        cloud.tofu(folder.removeprefix("-chdir="), *arguments)
    variables = cloud.client("lambda").get_function(FunctionName="saltgate-gate")["Configuration"]["Environment"][
        "Variables"
    ]
    assert (variables["SALTGATE_REQUIRED_TAGS"], variables["SALTGATE_KEY_WAIT"]) == ("Salt=yes,Team", "2m")
    state = (cloud.root / MODULE / "terraform.tfstate").read_text()
    assert (written["kms_key_arn"] in state, PASSWORD in state) == (True, False)
