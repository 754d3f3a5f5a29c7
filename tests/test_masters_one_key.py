"""One instance has one key across two real masters, also while one of them hangs."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from rig.master import Master
from rig.proxy import Proxy, wheel_reply
from rig.wait import wait_until
from tests.support import SWEEP, has_receipt, publish, receipt, states


@pytest.fixture(scope="module")
def twin(master):
    with Master(twin_of=master, extension=master.extension) as twin:
        yield twin


@pytest.fixture
def standby(twin, master_ca, gate, salt):
    """The calls that reach the twin. It is listed first, so that the order never favours the real key."""
    twin.keys.wipe()
    with Proxy(twin.url, master_ca) as standby:
        gate.configure(SaltApiUrls=f"{standby.url},{salt.url}")
        yield standby


@pytest.fixture(params=["event", "sweep"])
def payload(request, aws, web):
    return aws.event(web.id, "running") if request.param == "event" else SWEEP


def outcomes(run):
    return {one["master"]: f"{one['action']}/{one['reason']}" for one in run.report["decisions"]}


def test_a_stranger_is_held_while_the_real_key_is_accepted_elsewhere_without_a_receipt(
    aws, keys, twin, gate, salt, standby, web, payload
):
    keys.move(web.id, "pending", "accepted")
    twin.keys.plant(web.id, "pending")
    run = gate.invoke(payload)
    assert (run.exit_code, outcomes(run)[standby.url]) == (0, "hold/conflict")
    assert (salt.writes, standby.writes) == ([], [])
    assert aws.tags(web.id) == {} or has_receipt(aws, web.id, keys.pem(web.id, "accepted"))


def test_the_real_key_joins_the_second_master_before_its_receipt_is_written(keys, twin, gate, salt, standby, web):
    twin.keys.plant(web.id, "pending", keys.pem(web.id, "pending"))
    keys.move(web.id, "pending", "accepted")
    assert outcomes(gate.send(web.id, "running")) == {standby.url: "accept/inventory", salt.url: "keep/healthy"}
    assert (twin.keys.snapshot(), salt.writes) == (keys.snapshot(), [])


@pytest.mark.parametrize("state", ["pending", "accepted"])
def test_admit_holds_the_stranger_on_the_other_master_and_the_receipt_stays(aws, keys, twin, gate, standby, state):
    web = aws.launch()
    real = keys.plant(web.id, state)
    aws.tag(web.id, receipt(web.id, real))
    twin.keys.plant(web.id, "pending")
    assert outcomes(gate.command_failing("admit", web.id))[standby.url] == "hold/conflict"
    assert keys.snapshot() == {"accepted": {web.id: real}}
    assert (standby.writes, aws.writes) == ([], [])


def test_two_different_pending_keys_are_both_held(aws, twin, gate, salt, standby, web, payload):
    twin.keys.plant(web.id, "pending")
    run = gate.invoke(payload)
    assert (run.exit_code, outcomes(run)) == (0, {standby.url: "hold/conflict", salt.url: "hold/conflict"})
    assert (salt.writes, standby.writes, aws.writes) == ([], [], [])


def test_admit_does_not_choose_between_two_pending_keys(aws, twin, gate, salt, standby, web):
    twin.keys.plant(web.id, "pending")
    assert outcomes(gate.command_failing("admit", web.id)) == {standby.url: "hold/conflict", salt.url: "hold/conflict"}
    assert (salt.writes, standby.writes, aws.writes) == ([], [], [])


def test_a_proof_chooses_between_two_pending_keys(aws, keys, twin, gate, salt, standby, web):
    twin.keys.plant(web.id, "pending")
    publish(aws, "tag", web.id, keys.pem(web.id, "pending"))
    assert outcomes(gate.send(web.id, "running", Admission="tag"))[salt.url] == "accept/tag"
    assert twin.keys.ids("accepted") == set()
    assert has_receipt(aws, web.id, keys.pem(web.id, "accepted"))


def test_a_failed_receipt_holds_up_neither_masters_accept_of_an_id_that_carries_the_instance_id(
    aws, keys, twin, gate, salt, standby, web
):
    twin.keys.plant(web.id, "pending", keys.pem(web.id, "pending"))
    aws.refuse("ec2:CreateTags", "UnauthorizedOperation")
    run = gate.send(web.id, "running")
    assert outcomes(run) == {standby.url: "accept/inventory", salt.url: "accept/inventory"}
    assert states(twin.keys) == states(keys) == {web.id: "accepted"}
    assert "ec2:CreateTags" in run.report["warnings"][0]["message"]
    assert aws.tags(web.id) == {}


@pytest.mark.parametrize(
    "call",
    ["key.list_all", pytest.param("key.print", marks=pytest.mark.stock_only("it is only the read-back")), "key.accept"],
)
def test_the_other_master_is_served_during_a_hung_call_and_the_hung_one_when_it_answers(
    keys, twin, gate, salt, standby, web, payload, call
):
    twin.keys.plant(web.id, "pending", keys.pem(web.id, "pending"))
    with ThreadPoolExecutor() as background, standby.holding(call):
        run = background.submit(gate.invoke, payload)
        wait_until(lambda: keys.ids("accepted") and standby.count(call), "the other master to be served")
        # The call has been neither given up on nor sent again.
        assert (standby.count(call), run.done(), states(twin.keys)) == (1, False, {web.id: "pending"})
    assert (run.result().exit_code, twin.keys.snapshot()) == (0, keys.snapshot())
    assert (len(salt.writes), len(standby.writes)) == (1, 1)


@pytest.mark.parametrize("receipts", ["true", "false"])
def test_a_stranger_on_a_hung_master_is_held_when_that_answers(keys, twin, gate, standby, web, payload, receipts):
    twin.keys.plant(web.id, "pending")
    with ThreadPoolExecutor() as background, standby.holding("key.list_all"):
        run = background.submit(gate.invoke, payload, Receipts=receipts)
        wait_until(lambda: keys.ids("accepted"), "the other master to be served")
    assert outcomes(run.result())[standby.url] == "hold/conflict"
    assert standby.writes == []


@pytest.mark.stock_only("the extension does not throw on one bad key")
def test_a_key_that_one_master_cannot_print_still_counts_against_another_on_the_other(twin, gate, salt, standby, web):
    twin.keys.plant("other", "pending")
    twin.keys.plant(web.id, "pending")
    thrown = wheel_reply("Exception occurred in wheel key.print: OSError", success=False)
    standby.on("key.print", lambda forward: thrown if web.id in standby.calls[-1].match else forward(), times=9)
    assert outcomes(gate.send(web.id, "running")) == {standby.url: "hold/bad_key", salt.url: "hold/conflict"}
    assert (salt.writes, standby.writes) == ([], [])
