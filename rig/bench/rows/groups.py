"""A quiet sweep of 10,000 keys under 50 groups, beside the same sweep without groups."""

from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from rig.bench.cloud import ACCOUNT, SWEEP
from rig.bench.cold import invoke_cold
from rig.bench.result import Result
from rig.bench.stage import Stage
from rig.paths import saltgate_binary

GROUPS = 50
PARAMETER = "/saltgate/groups"
RUNS = 3


class Cost(NamedTuple):
    cpu: float
    mib: float
    salt_calls: int
    ec2_calls: int


def measure(stage: Stage) -> Iterator[Result]:
    # The names differ only at their end, so that telling the groups apart takes as long as it can.
    names = [f"service{n:02}" for n in range(min(GROUPS, stage.scaled(10_000)))]
    _settle_fleet(stage, names)
    stage.cloud.parameters[PARAMETER] = "version: 1\ngroups:\n" + "".join(map(_group, names))
    # They take turns, so that a busy spell falls on both.
    pairs = [
        (_sweep(stage, MinionIdTemplates="*-{instance_id}"), _sweep(stage, GroupsParameter=PARAMETER))
        for _ in range(RUNS)
    ]
    plain, grouped = min(pair[0] for pair in pairs), min(pair[1] for pair in pairs)
    _check_spread(stage, names)

    figure = f"{grouped.cpu:.3g} s ({grouped.cpu / plain.cpu:.2f} times)"
    is_cheap = grouped.cpu <= plain.cpu * 1.5
    yield Result(f"own CPU, the least of {RUNS} runs", figure, f"{plain.cpu:.3g} s", "at most 1.5 times", is_cheap)
    for what, ours, theirs in [
        ("Salt calls, with the login", grouped.salt_calls, plain.salt_calls),
        ("EC2 calls", grouped.ec2_calls, plain.ec2_calls),
    ]:
        yield Result(what, str(ours), str(theirs), "the same", ours == theirs)
    peak = max(pair[1].mib for pair in pairs)
    yield Result(
        "peak RSS", f"{peak:.1f} MiB", f"{max(pair[0].mib for pair in pairs):.1f} MiB", "under 128 MiB", peak < 128
    )


def _group(name: str) -> str:
    """Every instance meets all entries but the last. Fifty of these fit SSM's limit of 8 KB."""
    match = f'{{accounts: {ACCOUNT}, profiles: "production-*", tags: {{Service: {name}}}}}'
    return f'- name: {name}\n  match: {match}\n  ids: "{name}-{{instance_id}}"\n  roles: prod\n'


def _settle_fleet(stage: Stage, names: list[str]) -> None:
    """Day-old instances, evenly spread over the groups, each with an accepted key and a signed receipt."""
    stage.reset()
    for n in range(stage.scaled(10_000)):
        name, instance_id = names[n % len(names)], stage.cloud.launch(timedelta(days=1))
        minion_id = f"{name}-{instance_id}"
        stage.cloud.record_join(instance_id, stage.master.keys.plant(minion_id, "accepted"), minion_id)
        stage.cloud.instances[instance_id].tags["Service"] = name
    stage.master.settle()


def _sweep(stage: Stage, **settings: str) -> Cost:
    salt_calls, ec2_calls = len(stage.master.calls()), stage.cloud.calls.total()
    run = invoke_cold([saltgate_binary()], stage.saltgate(**settings).env, SWEEP)
    if run.reply["counts"]["keep"] != len(stage.cloud.instances):
        raise RuntimeError(f"A sweep of {len(stage.cloud.instances)} settled keys counted {run.reply['counts']}.")
    return Cost(run.cpu, run.mib, len(stage.master.calls()) - salt_calls, stage.cloud.calls.total() - ec2_calls)


def _check_spread(stage: Stage, names: list[str]) -> None:
    """A key is kept even if its instance is in no group, so the sweep's own counts would not show a wrong match."""
    run = invoke_cold([saltgate_binary()], stage.saltgate(GroupsParameter=PARAMETER).env, {"action": "status"})
    counts = [group["accepted"] for group in run.reply["status"]["groups"]]
    if len(counts) != len(names) or sum(counts) != len(stage.cloud.instances) or max(counts) - min(counts) > 1:
        raise RuntimeError(f"The keys are not evenly spread over the groups: {counts}.")
