"""One master and one AWS account serve every scenario, and are wiped before each."""

import pytest

from rig.aws import Aws
from rig.grants import Audited, ungranted
from rig.master import Master
from rig.proxy import Proxy

pytest.register_assert_rewrite("tests.support")

from tests.support import Gate  # noqa: E402 (the rewrite must come first)

OTHER_USERS = {"no-acl": [], "reader": ["key.list_all$", "key.print$"]}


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

    Any scenario fails if saltgate prints a secret, or makes an AWS call that the stack's role would refuse.
    """
    gate = Gate(aws, Audited.installed(aws, master, SaltApiUrls=salt.url, KeyWait="0s"))
    yield gate
    for secret in [master.credentials()["password"], "PRIVATE KEY-----", *salt.tokens]:
        assert secret not in gate.output
    assert ungranted(aws.calls) == set()


@pytest.fixture
def web(aws, keys):
    """An instance whose key would be accepted, were all well."""
    instance = aws.launch()
    keys.plant(instance.id, "pending")
    return instance
