"""With the Salt extension: a burst, one key, a waiter and a sweep, on masters of up to 10,000 keys."""

from collections.abc import Iterator

from rig.bench.cloud import SWEEP
from rig.bench.cold import invoke_cold
from rig.bench.result import Result
from rig.bench.rows import burst, idle, single
from rig.bench.stage import Stage
from rig.paths import saltgate_binary

EXTENSION = {"SaltExtension": "true"}


def measure(stage: Stage) -> Iterator[Result]:
    fleet = stage.scaled(10_000)
    yield from _burst(stage)
    yield from _one_key(stage, fleet)
    at_rest = idle.load_at_rest(stage, fleet)
    load, calls = idle.load_of_waiter(stage, fleet, **EXTENSION)
    what, figure = "idle: share of a master core", f"{load:.1%} ({calls} calls)"
    yield Result(what, figure, f"at rest {at_rest:.1%}", "under 10%", load < 0.1)
    yield from _sweeps(stage, fleet)


def _burst(stage: Stage) -> Iterator[Result]:
    tuned = {name: measured for name, measured in burst.reactions(stage).items() if name == "tuned (a)"}
    stage.curves["with the extension"], cpu = burst.with_every_event(stage, **EXTENSION)
    yield from burst.compared("100 keys and events", stage.curves["with the extension"][-1], cpu, tuned)


def _one_key(stage: Stage, fleet: int) -> Iterator[Result]:
    small_reactors, large_reactors = single.reactions(stage, single.FLEET), single.reactions(stage, fleet, ["tuned"])
    small, large = (single.median_delay(stage, keys, **EXTENSION) for keys in (single.FLEET, fleet))
    what, figure = "one key of 10", f"{small:.3f} s"
    if theirs := small_reactors.get("plain (a)"):
        yield Result(what, figure, f"plain (a) {theirs:.3f} s", "no slower", small <= theirs)
    else:
        yield Result(what, figure)
    what, figure = f"one key of {fleet:,}", f"{large:.3f} s"
    yield Result(what, figure, f"of 10 {small:.3f} s", "at most 1.5 times", large <= small * 1.5)
    for name, theirs in large_reactors.items():
        yield Result(what, figure, f"{name} {theirs:.3f} s", "faster", large < theirs)


def _sweeps(stage: Stage, fleet: int) -> Iterator[Result]:
    stage.reset(fleet)
    for what, facts in [("a sweep that stores all facts", fleet), ("a quiet sweep", 0)]:
        cpu = stage.master.cpu
        run = invoke_cold([saltgate_binary()], stage.saltgate(**EXTENSION).env, SWEEP)
        if run.reply["facts"] != facts:
            raise RuntimeError(f"Expected {what}, but it stored the facts of {run.reply['facts']} keys.")
        stage.master.settle()
        yield Result(f"{what}: time, master CPU", f"{run.seconds:.1f} s, {stage.master.cpu - cpu:.1f} s")
        yield Result(f"{what}: peak RSS", f"{run.mib:.1f} MiB", "", "under 128 MiB", run.mib < 128)
