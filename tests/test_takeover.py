"""saltgate takes over a master with 2,000 keys that were accepted by hand."""

from tests.support import OLD

PROTECTED = {"ProtectedMinions": "i-ffff*"}


def test_600_stale_keys_are_listed_and_only_the_named_ones_are_pruned(aws, keys, gate, salt):
    live = aws.launch_many(1360, age=OLD)
    stale = [f"i-{number:017x}" for number in range(600)]
    others = [name for number in range(20) for name in [f"laptop-{number}", f"i-ffff{number:013x}"]]
    before = {name: keys.plant(name, "accepted") for name in live + stale + others}

    sweep = gate.command("sweep", **PROTECTED).report
    assert sweep["counts"] == {"accept": 0, "revoke": 0, "hold": 600, "keep": 1360, "ignore": 40}
    assert (sweep["receipts"], len(aws.writes), salt.writes) == (200, 200, [])

    listed = gate.command("list", **PROTECTED).verdicts
    assert listed.keys() == before.keys()
    assert sorted(name for name, verdict in listed.items() if verdict == "hold/orphan") == stale

    named = stale[:250]
    assert gate.command("prune", *named, **PROTECTED).verdicts == dict.fromkeys(named, "revoke/orphan")
    assert keys.snapshot() == {"accepted": {name: key for name, key in before.items() if name not in named}}
    assert len(salt.writes) == 1
