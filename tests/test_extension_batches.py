"""The extension goes on after a key that it cannot write, and saltgate names each such key."""

import pytest

from tests.support import OLD, states
from tests.test_batches import named

pytestmark = pytest.mark.extension


@pytest.fixture
def block_facts(master):
    """Puts a folder where each minion's facts belong, so that the master can neither write nor remove them."""

    def block_facts(*names):
        for name in names:
            (master.facts_dir / f"{name}.json/inside").mkdir(parents=True)

    return block_facts


def test_each_accept_that_fails_has_its_own_error(aws, keys, gate, salt, block_facts):
    names = aws.launch_many(4)
    for name in names:
        keys.plant(name)
    block_facts(*names[:2])
    run = gate.command_failing("sweep")
    assert (keys.ids("accepted"), run.report["counts"]["accept"], len(salt.writes)) == (set(names[2:]), 2, 1)
    assert {one["instance_id"]: named([one], names) for one in run.report["errors"]} == {
        name: {name} for name in names[:2]
    }


def test_each_minion_whose_facts_fail_is_named(aws, master, keys, gate, block_facts):
    names = aws.launch_many(4, age=OLD)
    for name in names:
        keys.plant(name, "accepted")
    block_facts(*names[:2])
    run = gate.command_failing("sweep")
    assert (run.report["facts"], named(run.report["errors"], names)) == (2, set(names[:2]))
    assert all(master.facts(name) for name in names[2:])


def test_each_delete_that_leaves_something_behind_is_named(aws, keys, gate, salt):
    names = [aws.launch(state="terminated").id for _ in range(3)]
    for name in names:
        keys.plant(name, "accepted")
    folders = [keys.pki_dir / "minions_denied" / name for name in names[:2]]
    salt.before("key.delete_dict", lambda: [folder.mkdir() for folder in folders])
    run = gate.run("sweep", "--json")
    for folder in folders:
        folder.rmdir()
    assert run.exit_code == 1
    assert (run.verdicts, states(keys)) == (dict.fromkeys(names, "revoke/terminated"), {})
    assert named(run.report["errors"], names) == set(names[:2])
