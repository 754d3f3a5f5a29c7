"""Invariant 10: a damaged file on the master harms only its own minion, and the report names it."""

import json

import pytest

from rig.master import Master
from tests.support import HOOKS, states
from tests.test_saltext_jobs import DAMAGE, SUCCESS, order, record, returns, rewrite

pytestmark = pytest.mark.extension


@pytest.fixture(scope="module")
def master():
    with Master(config={"saltgate": {"launch": "highstate"}, "worker_threads": 2}, extension=True) as master:
        yield master


@pytest.fixture
def joined(gate, web):
    gate.send(web.id, "running")
    return web


@pytest.fixture
def group(aws, gate, joined):
    gate.configure(LifecycleHooks=HOOKS)
    return aws.auto_scaling_group()


@pytest.fixture
def sweep_with_work(aws, keys, gate):
    """A sweep, which must accept one key and revoke another."""

    def sweep():
        new, dead = aws.launch(), aws.launch(state="terminated")
        keys.plant(new.id)
        keys.plant(dead.id, "accepted")
        run = gate.command("sweep")
        assert (states(keys)[new.id], dead.id in states(keys)) == ("accepted", False)
        return run

    return sweep


def names(run, path):
    return any(str(path) in warning["message"] for warning in run.report["warnings"])


def with_wrong_letter(master, minion_id, fact):
    path = master.facts_dir / f"{minion_id}.json"
    stored = json.loads(path.read_text())
    stored["facts"][fact] = stored["facts"][fact][:-1] + "x"
    path.write_text(json.dumps(stored))


def send_states(aws, master, group, instance):
    """Leaves a launch whose states have been sent, and returns their job id."""
    group.launch(instance.id)
    wait = {"instance_id": instance.id, "account": aws.account, "region": aws.region}
    return order(master, "retry", name=instance.id, **wait)["jobs"][instance.id]["jid"]


@pytest.mark.parametrize("fact", ["instance_id", "account", "region"])
def test_a_facts_file_with_a_wrong_letter_is_named_and_replaced(gate, master, joined, sweep_with_work, fact):
    right = master.facts(joined.id)
    with_wrong_letter(master, joined.id, fact)
    run = sweep_with_work()
    assert (master.facts(joined.id), gate.command("sweep").report["warnings"]) == (right, [])
    assert names(run, f"facts/{joined.id}.json")


def test_a_wrong_letter_that_spells_another_instances_id_is_put_right_too(master, joined, sweep_with_work):
    right, path = master.facts(joined.id), master.facts_dir / f"{joined.id}.json"
    path.write_text(path.read_text().replace(joined.id, joined.id[:-1] + ("0" if joined.id[-1] != "0" else "1")))
    sweep_with_work()
    assert master.facts(joined.id) == right


@pytest.mark.parametrize("damage", ["a wrong letter", "a folder"])
def test_a_key_whose_facts_are_damaged_is_revoked(aws, gate, keys, master, joined, damage):
    if damage == "a folder":
        (master.facts_dir / f"{joined.id}.json").unlink()
        (master.facts_dir / f"{joined.id}.json").mkdir()
    else:
        with_wrong_letter(master, joined.id, "instance_id")
    aws.terminate(joined.id)
    assert (gate.send(joined.id, "terminated").verdicts, states(keys)) == ({joined.id: "revoke/terminated"}, {})


@pytest.mark.parametrize("member", ["instance_id", "state"])
def test_a_job_record_with_a_wrong_letter_is_named_and_replaced(aws, master, group, joined, sweep_with_work, member):
    send_states(aws, master, group, joined)
    right = record(master, joined.id)["wait"]
    rewrite(master, joined.id, wait=right | {member: right[member][:-1] + "x"})
    run = sweep_with_work()
    assert (record(master, joined.id)["wait"], group.state(joined.id)) == (right, "Pending:Wait")
    assert names(run, f"jobs/{joined.id}.json")


def test_a_key_whose_job_record_is_damaged_is_revoked(aws, gate, keys, master, group, joined):
    send_states(aws, master, group, joined)
    rewrite(master, joined.id, opened="x")
    aws.terminate(joined.id)
    assert (gate.send(joined.id, "terminated").verdicts, states(keys)) == ({joined.id: "revoke/terminated"}, {})


@pytest.mark.parametrize("damage", ["zeros", "cut short"])
def test_a_damaged_return_fails_only_its_own_launch(aws, gate, keys, master, group, joined, sweep_with_work, damage):
    other = aws.launch()
    keys.plant(other.id)
    gate.send(other.id, "running")
    path = returns(master, send_states(aws, master, group, joined), DAMAGE[damage], joined.id)
    returns(master, send_states(aws, master, group, other), SUCCESS, other.id)
    run = sweep_with_work()
    outcomes = {hook["instance_id"]: hook["outcome"] for hook in run.report["hooks"]}
    assert outcomes == {joined.id: "failed", other.id: "continued"}
    assert (group.state(joined.id), group.state(other.id)) == ("Pending:Wait", "InService")
    assert names(run, path)
