"""What the console's proof costs one key, beside `inventory`, with 10 keys on the master."""

import time
from collections.abc import Callable, Iterator, Sequence
from statistics import mean, median

from rig.bench.cloud import running
from rig.bench.cold import succeeded
from rig.bench.result import Result
from rig.bench.rows import single
from rig.bench.stage import LEAD, Stage
from rig.emulator import Lambda

# Both sides' keys arrive at the same 30 points between two polls, so polling moves either figure by about 1/30 s.
SAMPLES = 30
ALLOWED = 1.2


def measure(stage: Stage) -> Iterator[Result]:
    samples = stage.scaled(SAMPLES)
    with stage.warm_functions(1) as [default], stage.warm_functions(1, Admission="inventory") as [trusting]:
        stage.reset(single.FLEET)

        def in_turns(count: int, sample: Callable[[Lambda, int], float]) -> Sequence[list[float]]:
            """Each side goes first half of the time, so that a busy spell falls on both."""
            sides: list[list[float]] = [[], []]
            for number in range(count):
                for side in (0, 1) if number % 2 else (1, 0):
                    sides[side].append(sample((default, trusting)[side], number))
            return sides

        waited = in_turns(samples, lambda one, n: single.waited_for(stage, one, LEAD + n / samples))
        at_once = in_turns(stage.scaled(single.SAMPLES), lambda one, _: _already_pending(stage, one))
    ours, theirs = map(median, waited)
    what = f"pending to accepted, median of {samples}"
    yield Result(what, *_beside(ours, theirs), f"at most {ALLOWED} times", ours <= theirs * ALLOWED)
    yield Result("pending to accepted, mean", *_beside(*map(mean, waited)))
    yield Result("with no poll to wait for: event to accepted", *_beside(*map(median, at_once)))


def _beside(ours: float, theirs: float) -> tuple[str, str]:
    return f"{ours:.3f} s ({ours / theirs:.2f} times)", f"inventory {theirs:.3f} s"


def _already_pending(stage: Stage, function: Lambda) -> float:
    instance_id = stage.cloud.launch()
    stage.submit(instance_id)
    stage.master.settle()
    began = time.time()
    succeeded(function.invoke(running(instance_id)))
    delay = stage.master.accepted_at(instance_id) - began
    stage.remove(instance_id)
    return delay
