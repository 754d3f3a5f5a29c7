"""A batch fails item by item: the other keys are done and reported, and the one that failed is named."""

import pytest

from rig.proxy import wheel_reply
from tests.support import BY_NAME, NOBODY, OLD, abandon_claim, seed, states

EXCEPTION = wheel_reply("Exception occurred: SaltCacheError: There was an error removing a key", success=False)


def give_up_on(salt, call, bad):
    """As Salt 3008 does when it cannot move a key, and these come first."""

    def hook(forward):
        return EXCEPTION if any(name in str(salt.calls[-1].match) for name in bad) else forward()

    salt.on(call, hook, times=float("inf"))


def named(failures, names):
    return {name for name in names if any(name in one["message"] for one in failures)}


@pytest.mark.parametrize("count", [1, 2])
def test_keys_that_abort_an_accept_keep_no_other_out(aws, keys, gate, salt, count):
    names = aws.launch_many(6)
    for name in names:
        keys.plant(name)
    bad = names[::5][:count]
    give_up_on(salt, "key.accept", bad)
    run = gate.command_failing("sweep")
    assert run.verdicts == dict.fromkeys(names, "accept/inventory") | dict.fromkeys(bad, "hold/unknown")
    assert (keys.ids("pending"), run.error["instance_id"] in bad) == (set(bad), True)


def test_a_key_that_aborts_a_delete_keeps_no_other_in(aws, keys, gate, salt):
    bad, *others = [aws.launch(state="terminated").id for _ in range(5)]
    for name in [bad, *others]:
        keys.plant(name, "accepted")
    give_up_on(salt, "key.delete_dict", [bad])
    run = gate.command_failing("sweep")
    assert run.verdicts == dict.fromkeys(others, "revoke/terminated") | {bad: "hold/unknown"}
    assert (states(keys), run.error["instance_id"]) == ({bad: "accepted"}, bad)


def test_a_master_that_aborts_every_write_is_not_asked_for_each_key(aws, keys, gate, salt):
    for name in aws.launch_many(30):
        keys.plant(name)
    salt.replace("key.accept", EXCEPTION)
    assert gate.command_failing("sweep").report["counts"]["hold"] == 30
    assert len(salt.writes) <= 21


def test_each_instance_whose_receipt_fails_after_its_accept_is_named(aws, keys, gate):
    names = aws.launch_many(3)
    for name in names:
        keys.plant(name)
    aws.refuse("ec2:CreateTags", "UnauthorizedOperation")
    run = gate.command("sweep")
    assert (keys.ids("accepted"), named([run.warning], names)) == (set(names), set(names))


def test_a_receipt_that_fails_before_its_accept_keeps_out_only_its_own_key(aws, keys, gate):
    full, *_ = [aws.launch({"Name": name}) for name in ["web1", "web2", "web3"]]
    for name in ["web1", "web2", "web3"]:
        keys.plant(name)
    aws.refuse("ec2:CreateTags", "TagLimitExceeded", 400, where=lambda call: full.id in call.params.values())
    run = gate.command_failing("sweep", **BY_NAME)
    assert run.verdicts == {"web1": "hold/unknown", "web2": "accept/inventory", "web3": "accept/inventory"}
    assert (keys.ids("pending"), run.error["instance_id"]) == ({"web1"}, full.id)


def test_each_parameter_that_cannot_be_deleted_is_named(aws, seeder):
    names = [NOBODY, "i-0fedcba9876543210"]
    for name in names:
        abandon_claim(aws, name, OLD)
    web = aws.launch()
    aws.refuse("ssm:DeleteParameter", "AccessDeniedException", 400)
    assert named(seeder.command_failing("sweep").report["errors"], names) == set(names)
    assert "private_key" in aws.parameter(seed(web.id))
