"""One key, while 1,000 job results cross the master's bus in 10 s."""

import time
from collections.abc import Callable, Iterator

from rig.bench.cloud import running
from rig.bench.cold import succeeded
from rig.bench.result import Result
from rig.bench.stage import LEAD, WAYS_TO_WAIT, Stage

RESULTS, SECONDS = 1000, 10
RESULT = "x" * 4000


def measure(stage: Stage) -> Iterator[Result]:
    stage.reset()
    unwatched = stage.once("flood", lambda: f"no waiter {_flood(stage, lambda: None):.1f} s")
    for way, watch in WAYS_TO_WAIT.items():
        delay, cpu = _wait_in_flood(stage, watch)
        yield Result(f"{way}: pending to accepted", f"{delay:.2f} s", "", "under 1.5 s", delay < 1.5)
        yield Result(f"{way}: master CPU", f"{cpu:.1f} s", unwatched)


def _wait_in_flood(stage: Stage, watch: str) -> tuple[float, float]:
    with stage.warm_functions(1, WatchEvents=watch) as [function]:
        stage.reset()
        instance_id = stage.cloud.launch()
        reply = function.send(running(instance_id))
        time.sleep(max(LEAD.values()))
        pending = []
        cpu = _flood(stage, lambda: pending.append(stage.submit(instance_id)))
        succeeded(reply.result())
    return stage.master.accepted_at(instance_id) - pending[0], cpu


def _flood(stage: Stage, near_the_end: Callable[[], object]) -> float:
    """Returns the master's CPU time, until it has worked the flood off."""
    results, cpu, began = stage.scaled(RESULTS), stage.master.cpu, time.monotonic()
    for number in range(results):
        time.sleep(max(0, began + number * SECONDS / RESULTS - time.monotonic()))
        stage.master.publisher.job_result(RESULT)
        if number == results * 4 // 5:
            near_the_end()
    stage.master.settle()
    return stage.master.cpu - cpu
