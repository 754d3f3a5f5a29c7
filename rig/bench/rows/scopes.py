"""1,000 scopes with 10 instances each, at 50 ms for each AWS reply: one launch, and a quiet sweep."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from statistics import median

from rig.bench.cloud import SWEEP, Scope, running
from rig.bench.cold import ColdRun, invoke_cold, succeeded
from rig.bench.result import Result, in_proportion
from rig.bench.stage import Stage
from rig.emulator import Lambda
from rig.paths import saltgate_binary

INSTANCES = 10
REPLY_SECONDS = 0.05
# Lambda's limit.
DESCRIPTORS = 1024
SAMPLES = 7
# "As fast", given how much one launch differs from the next.
NOISE = 1.2
# Two to find the instance, one for its console, one to see that no other has its key, and one for the receipt.
CALLS = 5
# Those that a new account has switched on.
REGIONS = [
    *("us-east-1", "us-east-2", "us-west-1", "us-west-2", "ca-central-1", "sa-east-1"),
    *("eu-central-1", "eu-north-1", "eu-west-1", "eu-west-2", "eu-west-3"),
    *("ap-northeast-1", "ap-northeast-2", "ap-northeast-3", "ap-south-1", "ap-southeast-1", "ap-southeast-2"),
]


@dataclass(frozen=True)
class Watched:
    """None of the accounts is saltgate's own, so each takes an assumed role."""

    accounts: int
    regions: int

    @property
    def scopes(self) -> list[Scope]:
        return list(itertools.starmap(Scope, itertools.product(self._account_ids, REGIONS[: self.regions])))

    @property
    def settings(self) -> dict[str, str]:
        return {"Accounts": ",".join(self._account_ids), "Regions": ",".join(REGIONS[: self.regions])}

    @property
    def _account_ids(self) -> list[str]:
        return [str(200_000_000_000 + number) for number in range(self.accounts)]


def measure(stage: Stage) -> Iterator[Result]:
    thousand = Watched(stage.scaled(100), 10)
    yield from _launches(stage, thousand)
    small, large = _sweep(stage, Watched(stage.scaled(10), 10)), _sweep(stage, thousand)
    yield Result("sweep: time", f"{large.seconds:.1f} s", "", "under 60 s", large.seconds < 60)
    yield from _limits("sweep", large)
    yield Result("sweep: calls to STS, and to EC2", f"{stage.cloud.sts_calls}, {stage.cloud.calls.total()}")
    yield in_proportion("sweep: own CPU, beside a tenth of the scopes", large.cpu, small.cpu, "s")
    yield from _limits("60 accounts in 17 regions", _sweep(stage, Watched(stage.scaled(60), len(REGIONS))))


def _limits(name: str, run: ColdRun) -> Iterator[Result]:
    yield Result(f"{name}: peak RSS", f"{run.mib:.1f} MiB", "", "under 128 MiB", run.mib < 128)
    is_within = run.descriptors < DESCRIPTORS
    yield Result(f"{name}: most descriptors", str(run.descriptors), "", f"under {DESCRIPTORS:,}", is_within)


def _sweep(stage: Stage, watched: Watched) -> ColdRun:
    stage.reset(INSTANCES, scopes=watched.scopes)
    stage.cloud.reply_seconds = REPLY_SECONDS
    run = invoke_cold([saltgate_binary()], stage.saltgate(**watched.settings).env, SWEEP, DESCRIPTORS)
    if run.reply["counts"]["keep"] != len(stage.cloud.instances):
        raise RuntimeError(f"A sweep of {len(stage.cloud.instances)} settled keys counted {run.reply['counts']}.")
    return run


def _launches(stage: Stage, watched: Watched) -> Iterator[Result]:
    """The master has only the first scope's keys. With all of them, its own time would hide any difference."""
    first, *others = watched.scopes
    stage.reset(INSTANCES, scopes=[first])
    for scope in others * INSTANCES:
        stage.cloud.launch(timedelta(days=1), scope)
    stage.cloud.reply_seconds = REPLY_SECONDS
    with Lambda(stage.saltgate(**watched.settings)) as many, Lambda(stage.saltgate(**Watched(1, 1).settings)) as one:
        # Taking turns spreads any noise over both. The first round logs in, and assumes the role.
        rounds = [
            [_launch(stage, function, first) for function in (many, one)] for _ in range(stage.scaled(SAMPLES) + 1)
        ]
        unseen, _ = _launch(stage, many, others[-1])
    ours, base = (median(runs[side][0] for runs in rounds[1:]) for side in (0, 1))
    calls = max(runs[0][1] for runs in rounds[1:])
    yield Result("launch: EC2 calls", str(calls), "", f"at most {CALLS}", calls <= CALLS)
    target = f"at most {NOISE} times"
    yield Result("launch: median time", f"{ours:.3f} s", f"one scope {base:.3f} s", target, ours <= base * NOISE)
    yield Result("launch: time in an account not seen before", f"{unseen:.3f} s")


def _launch(stage: Stage, function: Lambda, scope: Scope) -> tuple[float, int]:
    """The seconds from the event to the reply, and the calls to EC2."""
    master, cloud = stage.master, stage.cloud
    instance_id = cloud.launch(scope=scope)
    stage.submit(instance_id)
    master.settle()
    calls, began = cloud.calls.total(), time.monotonic()
    succeeded(function.invoke(running(instance_id, scope)))
    seconds = time.monotonic() - began
    if not master.has_accepted([instance_id]):
        raise RuntimeError(f"The key of {instance_id} was not accepted.")
    stage.remove(instance_id)
    return seconds, cloud.calls.total() - calls
