"""Two real masters, each settled on its own."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from rig.master import Master
from rig.minion import Minion
from rig.wait import wait_until
from tests.support import has_receipt, states


@pytest.fixture(scope="module")
def twin(master):
    with Master(twin_of=master, extension=master.extension) as twin:
        yield twin


@pytest.fixture
def first(twin, gate, salt):
    """A master that is listed before the shared one, and that a scenario may stop."""
    if not twin.running:
        twin.start()
    twin.keys.wipe()
    gate.configure(SaltApiUrls=f"{twin.url},{salt.url}")
    return twin


def outcomes(run):
    return {one["master"]: f"{one['action']}/{one['reason']}" for one in run.report["decisions"]}


def test_a_master_that_hangs_does_not_keep_the_other_waiting(first, keys, gate, salt, web):
    first.keys.plant(web.id, "pending", keys.pem(web.id, "pending"))
    with ThreadPoolExecutor() as background, first.frozen():
        run = background.submit(gate.send, web.id, "running")
        wait_until(lambda: keys.ids("accepted"), "the second master to be served")
        assert states(first.keys) == {web.id: "pending"}
        assert not run.done()
    assert set(outcomes(run.result())) == {first.url, salt.url}
    assert states(first.keys) == states(keys) == {web.id: "accepted"}


def test_a_minion_fails_over_from_a_stopped_master_and_is_accepted_on_its_receipt(aws, first, master, keys, gate, salt):
    web = aws.launch(age=timedelta(minutes=2))
    with Minion(first, web.id, standby=master) as minion:
        minion.wait_for_key()
        assert outcomes(gate.command("sweep")) == {first.url: "accept/inventory"}
        assert has_receipt(aws, web.id, minion.public_key)
        minion.wait_for_ping()

        first.stop()
        wait_until(lambda: keys.ids("pending"), "the minion to fail over", timeout=120)
        # The window has closed, so only the receipt can let it in.
        run = gate.command_failing("sweep", AdmissionWindow="1m")
        assert outcomes(run) == {salt.url: "accept/receipt"}
        assert (run.error["master"], run.error["type"]) == (first.url, "SaltUnreachable")
        wait_until(lambda: master.ping(web.id), "the minion to answer the second master")


def test_with_one_master_stopped_a_new_instance_still_joins_the_other(twin, keys, gate, salt, web):
    twin.stop()
    run = gate.send_failing(web.id, "running", SaltApiUrls=f"{twin.url},{salt.url}")
    assert outcomes(run) == {twin.url: "hold/unknown", salt.url: "accept/inventory"}
    assert run.error["master"] == twin.url
    assert states(keys) == {web.id: "accepted"}
