"""What is too large is refused, and what is merely numerous keeps nobody out."""

import json
import re

import pytest

from rig.keys import public_key
from rig.loopback import Reply
from rig.proxy import wheel_reply
from tests.support import SWEEP

READ_BEFORE_A_WRITE = pytest.param("key.print", marks=pytest.mark.stock_only("it is only the read-back"))
REPLY_LIMIT = 32 << 20
FUNCTION_MIB = 128


def padded_to(size):
    """The master's true reply, so that only its size can be held against it."""

    def hook(forward):
        reply = forward()
        return Reply(reply.status, reply.body.ljust(size), reply.headers)

    return hook


@pytest.mark.parametrize("call", ["key.list_all", READ_BEFORE_A_WRITE])
def test_a_reply_over_32_mib_is_refused_without_a_retry_or_a_write(aws, gate, salt, web, call):
    salt.on(call, padded_to(REPLY_LIMIT + 1))
    error = gate.send_failing(web.id, "running").error
    assert error["type"] == "SaltFailed"
    assert "over the limit of 32 MiB" in error["message"]
    assert salt.count(call) == 1
    assert (salt.writes, aws.writes) == ([], [])


def test_a_reply_of_exactly_32_mib_is_read(gate, salt, web):
    salt.on("key.list_all", padded_to(REPLY_LIMIT))
    assert gate.send(web.id, "running").verdicts == {web.id: "accept/inventory"}


def test_5000_junk_pending_keys_do_not_keep_a_real_minion_out(keys, gate, salt, web):
    junk = {f"i-{n:017x}" for n in range(3000)} | {f"ip-10-9-{n // 250}-{n % 250}" for n in range(1000)}
    junk |= {f"junk-{n}" for n in range(500)} | {f"junk {n},*" for n in range(500)}
    key = public_key()
    for name in junk:
        keys.plant(name, "pending", key)
    run = gate.send(web.id, "running", MinionIdTemplates="{instance_id}, {private_host}")
    assert run.verdicts[web.id] == "accept/inventory"
    assert (keys.ids("accepted"), keys.ids("pending")) == ({web.id}, junk)
    assert [(call.name, call.match) for call in salt.writes] == [("key.accept", [web.id])]


def with_pending(names):
    """The master's true listing, and more pending keys than it could list in a test's time."""

    def hook(forward):
        listing = json.loads(forward().body)["return"][0]["data"]["return"]
        if "protocol" in listing:
            return wheel_reply(listing | {"pending": listing["pending"] | dict.fromkeys(names, "ab" * 32)})
        return wheel_reply(listing | {"minions_pre": listing["minions_pre"] + names})

    return hook


@pytest.mark.parametrize(
    ("count", "width", "limit"), [(100_000, 17, "50,?000"), (20_000, 250, "4 MiB")], ids=["many", "long"]
)
def test_a_listing_over_a_limit_fails_a_sweep_but_stops_no_revocation(aws, keys, gate, salt, count, width, limit):
    keys.plant(aws.launch(state="terminated").id, "accepted")
    salt.on("key.list_all", with_pending([f"i-{n:0{width}x}" for n in range(count)]))
    run, peak = gate.measure(SWEEP)
    assert (run.exit_code, run.error["type"]) == (1, "SaltFailed")
    assert re.search(limit, run.error["message"])
    assert peak < FUNCTION_MIB
    assert keys.ids("accepted") == set()


def test_a_launch_whose_key_a_flood_hides_fails_with_the_cause(gate, salt, web):
    salt.on("key.list_all", with_pending([f"junk-{n}" for n in range(50_000)]))
    assert "were not judged" in gate.send_failing(web.id, "running").error["message"]


@pytest.mark.parametrize("name", ["i-{:017x}", "junk-{:075}"], ids=["instance ids", "long names"])
def test_a_listing_just_under_the_limits_is_served_within_the_functions_memory(gate, salt, web, name):
    salt.on("key.list_all", with_pending([name.format(n) for n in range(49_990)]), times=float("inf"))
    run, peak = gate.measure(SWEEP)
    assert (run.exit_code, run.report["counts"]["accept"]) == (0, 1)
    assert peak < FUNCTION_MIB


@pytest.mark.parametrize("call", ["login", "key.list_all", READ_BEFORE_A_WRITE])
def test_30_mib_of_zeros_are_refused_within_the_functions_memory(aws, gate, salt, web, call):
    salt.replace(call, Reply(200, b"[" + b"0," * (15 << 20) + b"0]", {"Content-Type": "application/json"}))
    run, peak = gate.measure(SWEEP)
    assert peak < FUNCTION_MIB
    assert (run.exit_code, run.error["type"]) == (1, "SaltFailed")
    assert re.search("150,?000", run.error["message"])
    assert (salt.writes, aws.writes) == ([], [])
