"""One key, from pending to accepted, with 10 keys on the master."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import median

from rig.bench.cloud import running
from rig.bench.cold import succeeded
from rig.bench.master import REACTOR_STYLES, MeteredMaster
from rig.bench.result import Result
from rig.bench.stage import LEAD, Stage
from rig.emulator import Lambda

FLEET = 10
SAMPLES = 9


def measure(stage: Stage) -> Iterator[Result]:
    for name, theirs in reactions(stage, FLEET).items():
        yield Result(f"median, {name}", f"{theirs:.3f} s")
    ours = median_delay(stage, FLEET)
    yield Result("median", f"{ours:.3f} s", "", "under 1.5 s", ours < 1.5)


def reactions(stage: Stage, fleet: int, styles: Sequence[str] = REACTOR_STYLES) -> dict[str, float]:
    return stage.on_each_reactor(f"single {fleet}", partial(_median_reaction, stage, fleet), styles)


def _median_reaction(stage: Stage, fleet: int, master: MeteredMaster) -> float:
    stage.reset(fleet, master)
    delays = []
    for _ in range(stage.scaled(SAMPLES)):
        instance_id = stage.cloud.launch()
        delays.append(_delay(stage, master, instance_id))
        master.settle()
        master.keys.remove(instance_id, "accepted")
    return median(delays)


def median_delay(stage: Stage, fleet: int, **settings: str) -> float:
    samples = stage.scaled(SAMPLES)
    with stage.warm_functions(1, **settings) as [function]:
        stage.reset(fleet)
        # Spread evenly over the second between two polls.
        return median(waited_for(stage, function, LEAD + sample / samples) for sample in range(samples))


def waited_for(stage: Stage, function: Lambda, lead: float) -> float:
    """The delay of a key that comes `lead` seconds after its instance's event."""
    instance_id = stage.cloud.launch()
    reply = function.send(running(instance_id))
    time.sleep(lead)
    delay = _delay(stage, stage.master, instance_id)
    succeeded(reply.result())
    stage.remove(instance_id)
    return delay


def _delay(stage: Stage, master: MeteredMaster, minion_id: str) -> float:
    began = stage.submit(minion_id, master=master)
    master.wait_for([minion_id])
    return master.accepted_at(minion_id) - began
