"""The real `sam deploy --guided`, on the templates as they are shipped, gets through on Enter alone."""

import tomllib

import pytest

from rig.aws import REGION
from rig.aws.deployment import Deployment
from rig.template import DEFAULTS, MEMBER, TEMPLATE
from tests.support import HOP, SHOP


@pytest.fixture
def cloud():
    with Deployment() as cloud:
        yield cloud


def typing(template, given):
    """Enter for the stack's name and region, for each parameter that is not given, and for all that follows."""
    return "\n".join(["", "", *(given.get(name, "") for name in template["Parameters"]), *[""] * 10])


def deployed(cloud, name):
    [stack] = cloud.client("cloudformation").describe_stacks(StackName=name)["Stacks"]
    assert stack["StackStatus"] == "CREATE_COMPLETE"
    # moto shows an empty list as Python would.
    return {one["ParameterKey"]: one["ParameterValue"].replace("['']", "") for one in stack["Parameters"]}


def saved(cloud, folder):
    return tomllib.loads((cloud.root / folder / "samconfig.toml").read_text())["default"]["deploy"]["parameters"]


def test_the_stack_needs_only_the_masters_address(cloud):
    given = {"SaltApiUrls": "https://salt.example.com:8443"}
    cloud.sam("deploy", "--guided", typed=typing(TEMPLATE, given))
    assert deployed(cloud, "saltgate") == DEFAULTS | given
    assert given["SaltApiUrls"] in saved(cloud, ".")["parameter_overrides"]


def test_a_member_needs_only_the_parameters_without_a_default_and_leaves_the_main_stacks_answers(cloud):
    given = {"MainAccount": SHOP, "MainRegion": REGION, "TrustedRoleArn": HOP, "RoleRegion": REGION}
    given["MainEventBus"] = "saltgate-members"
    before = saved(cloud, ".")
    cloud.sam("deploy", "--guided", "--template-file", "deploy/member.yaml", typed=typing(MEMBER, given))
    defaults = {name: spec["Default"] for name, spec in MEMBER["Parameters"].items() if "Default" in spec}
    assert deployed(cloud, "saltgate-member") == defaults | given
    assert saved(cloud, "deploy")["capabilities"] == "CAPABILITY_NAMED_IAM"
    assert SHOP in saved(cloud, "deploy")["parameter_overrides"]
    assert saved(cloud, ".") == before
