"""One master for each back end and one stand-in for AWS serve every scenario, and are wiped before each.

A scenario runs through Salt's own key functions, unless a marker or `--backend=extension` says otherwise.
"""

import json

import pytest

from rig.aws import Aws
from rig.extension import FUNCTIONS
from rig.grants import Audited, ungranted
from rig.master import Master
from rig.proxy import Proxy
from rig.receipts import RECEIPT_KEY
from rig.saltgate import CREDENTIALS_PARAMETER
from rig.shell import OPERATOR, Shell

pytest.register_assert_rewrite("tests.support")

from tests.support import DEAD, FLEET, INSIDE, IRELAND, LAB, LATE, OLD, SHOP, YOUNG, Gate  # noqa: E402 (rewrite first)

READS = ["key.list_all$", "key.print$"]
STOCK = [*READS, "key.accept$", "key.delete_dict$"]


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        choices=["stock", "extension", "wheel"],
        default="stock",
        help="run only the scenarios that apply to the Salt extension, through its endpoint or its wheel functions",
    )


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_backends") and metafunc.config.option.backend == "stock":
        metafunc.parametrize("backend", ["stock", "extension"], indirect=True, scope="module")


def pytest_collection_modifyitems(config, items):
    def applies(item):
        is_scenario = "gate" in item.fixturenames or item.get_closest_marker("extension")
        needs_salt_api = config.option.backend == "extension" and item.get_closest_marker("not_on_endpoint")
        return is_scenario and not item.get_closest_marker("stock_only") and not needs_salt_api

    if config.option.backend != "stock":
        config.hook.pytest_deselected(items=[item for item in items if not applies(item)])
        items[:] = filter(applies, items)
    # These files take many minutes each. One that started late would run alone at the end.
    items.sort(key=lambda item: item.path.stem not in ("test_terraform", "test_setup_master", "test_boot_scripts"))


@pytest.fixture(scope="module")
def backend(request):
    usual = request.config.option.backend
    if (marker := request.node.get_closest_marker("extension")) and usual != "wheel":
        usual = "extension" if marker.kwargs.get("endpoint", True) else "wheel"
    return getattr(request, "param", usual)


@pytest.fixture(scope="session")
def master_without_extension():
    users = {"no-acl": [], "reader": READS, "seeder": [*STOCK, "key.gen_accept$"], "other-backend": FUNCTIONS}
    with Master(users=users) as master:
        yield master


@pytest.fixture(scope="session")
def master_with_extension():
    with Master(users={"seeder": []}, extension=True) as master:
        yield master


@pytest.fixture(scope="session")
def master_with_wheel():
    users = {"no-acl": [], "reader": FUNCTIONS[:1], "seeder": [*FUNCTIONS, "key.gen_accept$"], "other-backend": STOCK}
    with Master(users=users, extension=True, endpoint=False) as master:
        yield master


@pytest.fixture(scope="module")
def master(request, backend):
    return request.getfixturevalue("master_without_extension" if backend == "stock" else f"master_with_{backend}")


@pytest.fixture(scope="module")
def master_ca(master, tmp_path_factory):
    path = tmp_path_factory.mktemp("master") / "ca.pem"
    path.write_text(master.identity.trust_pem)
    return path


@pytest.fixture(scope="session")
def account():
    with Aws() as account:
        yield account


@pytest.fixture
def aws(account):
    account.reset()
    return account


@pytest.fixture
def shop(aws):
    """Another account."""
    return aws.at(SHOP)


@pytest.fixture
def lab(aws):
    """A third account, in another region."""
    return aws.at(LAB, IRELAND)


@pytest.fixture
def keys(master):
    master.keys.wipe()
    master.wipe_facts()
    return master.keys


@pytest.fixture
def salt(master, master_ca, keys):
    """The calls that reach salt-api."""
    with Proxy(master.url, master_ca) as proxy:
        yield proxy


@pytest.fixture
def gate(aws, master, salt):
    """Looks once unless a scenario sets KeyWait, and admits on the inventory unless it sets Admission.

    Any scenario fails if saltgate prints a secret, or makes an AWS call that its role would refuse.
    """
    gate = Gate(aws, Audited.installed(aws, master, SaltApiUrls=salt.url, KeyWait="0s", Admission="inventory"))
    yield gate
    # A key's last line can be short enough to turn up by chance.
    key_lines = [line for key in salt.private_keys for line in key.splitlines() if len(line) > 20]
    for secret in [master.credentials()["password"], RECEIPT_KEY, "PRIVATE KEY-----", *salt.tokens, *key_lines]:
        assert secret not in gate.output
    # An instance signs with the account's plain key, and each run of `gate` with one of its own.
    others = (OPERATOR, aws.env["AWS_ACCESS_KEY_ID"])
    assert ungranted(call for call in aws.history if call.caller.access_key not in others) == set()


@pytest.fixture
def shell(aws, tmp_path):
    """An operator's, with an AWS login and none of the stack's settings."""
    return Shell(aws.env, tmp_path)


@pytest.fixture
def fleet(aws, keys):
    """One key each to accept, to hold, to keep, to revoke, to prune and to ignore."""
    aws.launch(instance_id=YOUNG)
    aws.launch(instance_id=LATE, age=OLD)
    aws.launch(instance_id=INSIDE, age=OLD)
    aws.launch(instance_id=DEAD, state="terminated")
    for name, state in FLEET.items():
        keys.plant(name, state)


@pytest.fixture
def seeder(aws, master, gate):
    """`gate` in preseed mode, with a login that may have keys made."""
    aws.put_parameter(CREDENTIALS_PARAMETER, json.dumps(master.credentials("seeder")))
    gate.configure(Admission="preseed")
    return gate


@pytest.fixture
def web(aws, keys):
    """An instance whose key would be accepted, were all well."""
    instance = aws.launch()
    keys.plant(instance.id, "pending")
    return instance
