"""One master and one stand-in for AWS serve every scenario, and are wiped before each."""

import json

import pytest

from rig.aws import Aws
from rig.grants import Audited, ungranted
from rig.master import Master
from rig.proxy import Proxy
from rig.saltgate import CREDENTIALS_PARAMETER

pytest.register_assert_rewrite("tests.support")

from tests.support import IRELAND, LAB, SHOP, Gate  # noqa: E402 (the rewrite must come first)

READS = ["key.list_all$", "key.print$"]
OTHER_USERS = {"no-acl": [], "reader": READS, "seeder": [*READS, "key.accept$", "key.delete_dict$", "key.gen_accept$"]}


@pytest.fixture(scope="session")
def master():
    with Master(users=OTHER_USERS) as master:
        yield master


@pytest.fixture(scope="session")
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
    return master.keys


@pytest.fixture
def salt(master, master_ca, keys):
    """The calls that reach salt-api."""
    with Proxy(master.url, master_ca) as proxy:
        yield proxy


@pytest.fixture
def gate(aws, master, salt):
    """Looks once unless a scenario sets KeyWait.

    Any scenario fails if saltgate prints a secret, or makes an AWS call that its role would refuse.
    """
    gate = Gate(aws, Audited.installed(aws, master, SaltApiUrls=salt.url, KeyWait="0s"))
    yield gate
    # A key's last line can be short enough to turn up by chance.
    key_lines = [line for key in salt.private_keys for line in key.splitlines() if len(line) > 20]
    for secret in [master.credentials()["password"], "PRIVATE KEY-----", *salt.tokens, *key_lines]:
        assert secret not in gate.output
    assert ungranted(aws.calls) == set()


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
