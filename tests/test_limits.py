"""What is too large is refused, and what is merely numerous keeps nobody out."""

import pytest

from rig.keys import public_key
from rig.loopback import Reply

REPLY_LIMIT = 32 << 20


def padded_to(size):
    """The master's true reply, so that only its size can be held against it."""

    def hook(forward):
        reply = forward()
        return Reply(reply.status, reply.body.ljust(size), reply.headers)

    return hook


@pytest.mark.parametrize("call", ["key.list_all", "key.print"])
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
