"""What the stack or the Terraform module lets through, the binary can read and Lambda can hold."""

import json
import re
from functools import cache

import pytest

from rig.paths import ROOT, tofu
from rig.process import Process
from rig.saltgate import Saltgate
from rig.template import DEFAULTS, PARAMETERS, TEMPLATE, allows, resolve
from tests.support import variable
from tests.terraform import as_parameter, as_variable, snake

VARIABLES = TEMPLATE["Globals"]["Function"]["Environment"]["Variables"]
SETTINGS = [name for name in PARAMETERS if variable(name) in VARIABLES]
# Under these, no value is refused on account of another setting.
OTHERS = {"SaltApiUrls": "https://salt.example.com:8443", "AllowPlainHttp": "true", "SaltExtension": "true"}

DURATIONS = ["0s", "90s", "1h 30m", "1h30m5s", "5 minutes", "2hrs", "1.5h", "PT1H30M", "87600h"]
GOOD = {
    "SaltApiUrls": ["https://salt:8443/api", "HTTPS://10.0.0.255:65535", "http://[fd00::1],https://3-a.example.com."],
    "MinionIdTemplates": [
        *("web-{instance_id}", "*.{instance_hex}", "{tag:Cost Centre}.{az}.{region}", "EC2AMAZ-*", "*.{account}"),
        *("{private_dns},{private_host}", "{private_ip}@111122223333", "{private_ip_dashed}, {public_dns}"),
    ],
    "AdmissionWindow": DURATIONS,
    "KeyWait": DURATIONS,
    "RequiredTags": ["Salt=yes,Team", "Team = Web Ops", "Name=web,a=YQ==", "Owner=O'Brien,Own=x", "a:b=c;d"],
    "AllowedVpcs": ["vpc-0aB"],
    "AllowedImages": ["ami-0aB"],
    "AllowedProfiles": ["web+1", "arn:aws:iam::123456789012:instance-profile/a/b"],
    "ProtectedMinions": ["salt-*,db?", "db[2-5]", "[!a-f0-9].*", "db[^xy-]"],
    "PreseedPath": ["/a/b.c"],
    "Accounts": ["organization", "111122223333"],
    "ExcludedAccounts": ["111122223333"],
    "Regions": ["us-gov-west-1"],
    "MemberRoleName": ["ops/a+b"],
    "HopRoleArn": ["arn:aws:iam::111122223333:role/a"],
    "ExternalId": ["a:7", "x" * 1224],
    "LifecycleHooks": ["a/b-c", "x" * 255],
}
BAD_DURATIONS = [
    "5 months",
    "2hz",
    "1.2.3s",
    ".s",
    "30s 5m",
    "5m5m",
    "1.5h 30m",
    "999999h",
    "PT",
    "PT5",
    "PTM",
    "PT5S1H",
]
BAD = {
    "SaltApiUrls": [
        *("https://salt:port", "https://salt:65536", "https://:8443", "https://<master>", "https://10.0.0.256"),
        *("https://[fd00::1", "https://[1::2::3]", "https://salt%", "https://salt.1", "https://a:1:2"),
    ],
    "MinionIdTemplates": [
        *("web-{instance-id}", "{InstanceId}", "{hostname}", "{Tag:Name}", "{tag:}", "{tag:a,b}", "web {instance_id}"),
        *("web", "web-{region}", "{az}{account}", "*", "*{tag:Name}", "{instance_id},db", "{instance_id}@prod"),
        *("{instance_id}@1111", "a@{instance_id}", "@111122223333", "a" * 400 + "{instance_id}"),
    ],
    "AdmissionWindow": BAD_DURATIONS,
    "KeyWait": BAD_DURATIONS,
    "RequiredTags": [
        *('Salt="yes"', "'Salt'=yes", "Salt=[a]", "Team,{Salt}", "tag:Salt=yes", "Salt!=no", "!Salt", "Salt==yes"),
        *("Env=a|b", "Salt=yes;Env=prod", "Salt=yes Env=prod", "Env=a,Team,Env=b", "value=yes,key=Salt", "a\n=b"),
    ],
    "AllowedProfiles": ["arn:aws:iam::123456789012:instance-profile/a\nb c"],
    "ProtectedMinions": ["db[", "db[]", "db[!]", "db[9-0]", "db[a-Z]", "{db,web}-*", "db{", "a\n.*"],
    "ExternalId": ["x" * 1225],
    "LifecycleHooks": ["x" * 256],
}


def good(name):
    return GOOD.get(name) or PARAMETERS[name].get("AllowedValues") or [DEFAULTS[name]]


def near_misses(name):
    """Marks by themselves, and each good value with one character missing or doubled."""
    values = {",", "*", "-1", "1.5", "9" * 30, "TRUE"}
    for text in good(name):
        places = range(len(text)) if len(text) < 100 else []
        values |= {text[:at] + text[at] * times + text[at + 1 :] for at in places for times in (0, 2)}
    return sorted(values - {""})


def candidates(name):
    return [*good(name), *BAD.get(name, []), *near_misses(name)]


@cache
def binary_takes(name, value):
    # Settings are read first, so a complaint about the payload means that they passed.
    [error] = Saltgate({}).invoke(b"{}", **OTHERS | {name: value}).report["errors"]
    return error["message"].startswith("standard input")


def module_passes(folder, name, values):
    """Those of the values that OpenTofu takes for the module's variable. Each is given in a file of its own."""
    text = (ROOT / "deploy/terraform/variables.tf").read_text()
    blocks = {found[1]: found[0] for found in re.finditer(r'(?ms)^variable "(\w+)" \{$.*?^}\n', text)}
    others = set(re.findall(r"var\.(\w+)", blocks[snake(name)])) - {snake(name)}
    (folder / "module").mkdir()
    (folder / "module/main.tf").write_text("".join(blocks[one] for one in [snake(name), *others]))
    for number, value in enumerate(values):
        call = {"source": "./module", snake(name): value, **dict.fromkeys(others, True)}
        (folder / f"{number}.tf.json").write_text(json.dumps({"module": {f"m{number}": call}}))
    env = {"HOME": str(folder)}
    assert Process([tofu(), "get"], env, folder=folder).wait(240) == 0
    validation = Process([tofu(), "validate", "-json"], env, folder=folder)
    validation.wait(240)
    files = {one["range"]["filename"] for one in json.loads(validation.stdout)["diagnostics"]}
    refused = {int(file.removesuffix(".tf.json")) for file in files}
    return [value for number, value in enumerate(values) if number not in refused]


@pytest.mark.parametrize("name", SETTINGS)
def test_the_binary_takes_what_the_stack_passes(name):
    assert [value for value in candidates(name) if allows(name, value) and not binary_takes(name, value)] == []
    assert [value for value in good(name) if not allows(name, value)] == []


# Terraform's own types see to the switches.
@pytest.mark.parametrize("name", [name for name in SETTINGS if DEFAULTS[name] not in ("true", "false")])
def test_the_binary_takes_what_the_module_passes(tmp_path, name):
    # It also sees to it that a count is a number.
    texts = [text for text in candidates(name) if not DEFAULTS[name].isdigit() or re.fullmatch(r"[-.0-9]+", text)]
    values = [as_variable(snake(name), text) for text in texts]
    # The module joins a list with commas, so an item with a comma in it would be read as two.
    values += [[text] for text in texts if "," in text and isinstance(values[0], list)]
    passed = module_passes(tmp_path, name, values)
    assert [value for value in passed if not binary_takes(name, as_parameter(value))] == []
    assert [text for text in good(name) if as_variable(snake(name), text) not in passed] == []


@pytest.mark.parametrize("name", BAD)
def test_the_bad_values_are_ones_that_the_binary_refuses(name):
    assert [value for value in BAD[name] if binary_takes(name, value)] == []


def test_the_stack_passes_each_placeholder_that_the_binary_has_and_names_it_in_its_refusal():
    [error] = Saltgate({}).invoke(b"{}", **OTHERS, MinionIdTemplates="{x}").report["errors"]
    known = re.findall(r"\{[\w:]+}", error["message"].partition("expected")[2])
    assert "{instance_id}" in known and allows("MinionIdTemplates", "".join(known))
    assert [one for one in known if one not in PARAMETERS["MinionIdTemplates"]["ConstraintDescription"]] == []


@pytest.mark.parametrize(
    ("name", "item", "way_out"),
    [
        ("Accounts", "{:012}", "organization, and name those to leave out in ExcludedAccounts"),
        ("ExcludedAccounts", "{:012}", "in Accounts instead"),
        ("AllowedImages", "ami-{:08}", "GroupsParameter"),
        ("ProtectedMinions", "database-{:03}", "use globs"),
    ],
)
def test_the_stack_takes_200_items_and_refuses_300_with_the_way_out(name, item, way_out):
    items = [item.format(number) for number in range(300)]
    assert (allows(name, ", ".join(items[:200])), allows(name, ",".join(items))) == (True, False)
    assert way_out in PARAMETERS[name]["ConstraintDescription"]


@pytest.mark.parametrize("name", [name for name in SETTINGS if isinstance(as_variable(snake(name), ""), list)])
def test_the_longest_list_that_the_stack_passes_fits_in_lambdas_variables(name):
    usual = OTHERS | {"AWS::StackName": "saltgate-production", "CaParameter": "/saltgate/ca"}
    variables = resolve(VARIABLES, usual | {name: "x" * PARAMETERS[name]["MaxLength"]})
    assert len(json.dumps(variables, separators=(",", ":"))) <= 4096
