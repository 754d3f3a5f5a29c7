"""What the rows share: a master, a cloud and the binary."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TypeVar

from rig.bench.cloud import RECEIPT, Cloud, running
from rig.bench.cold import succeeded
from rig.bench.master import REACTOR_STYLES, MeteredMaster
from rig.emulator import Lambda
from rig.keys import fingerprint
from rig.saltgate import CA_PARAMETER, CREDENTIALS_PARAMETER, Saltgate

T = TypeVar("T")

# By the words that the results use for them.
WAYS_TO_WAIT = {"polling": "false", "WatchEvents": "true"}


@dataclass
class Stage:
    master: MeteredMaster
    cloud: Cloud
    scale: float
    curves: dict[str, list[float]] = field(default_factory=dict)
    """For the plot: the seconds that each key of the burst was pending."""

    def __post_init__(self) -> None:
        self.cloud.parameters[CREDENTIALS_PARAMETER] = json.dumps(self.master.credentials())
        self.cloud.parameters[CA_PARAMETER] = self.master.identity.trust_pem

    def scaled(self, number: int) -> int:
        return max(2, round(number * self.scale))

    def saltgate(self, **settings: str) -> Saltgate:
        return Saltgate(self.cloud.env, **{"SaltApiUrls": self.master.url, "CaParameter": CA_PARAMETER, **settings})

    def reset(self, fleet: int = 0, master: MeteredMaster | None = None) -> None:
        """Leaves only a settled fleet: day-old instances, each with an accepted key and a receipt."""
        master = master or self.master
        master.keys.wipe()
        self.cloud.reset()
        for _ in range(fleet):
            instance_id = self.cloud.launch(timedelta(days=1))
            key = fingerprint(master.keys.plant(instance_id, "accepted")).replace(":", "")
            self.cloud.instances[instance_id].tags[RECEIPT] = f"v1 {instance_id} {key} {instance_id}"
        master.settle()

    @contextmanager
    def warm_functions(self, count: int, **settings: str) -> Iterator[list[Lambda]]:
        """Each has admitted one key, and so has logged in."""
        with ExitStack() as stack:
            functions = [stack.enter_context(Lambda(self.saltgate(**settings))) for _ in range(count)]
            self.reset()
            for function in functions:
                instance_id = self.cloud.launch()
                self.master.submit(instance_id)
                succeeded(function.invoke(running(instance_id)))
            yield functions

    def on_each_reactor(self, work: Callable[[MeteredMaster], T]) -> dict[str, T]:
        """On a master of their own, so that they never race saltgate. Each has admitted one key before."""
        results = {}
        with MeteredMaster(self.cloud.env) as master:
            for style in REACTOR_STYLES:
                master.react_with(style)
                master.settle()
                instance_id = self.cloud.launch()
                master.submit(instance_id)
                master.wait_for([instance_id])
                results[f"{style} (a)"] = work(master)
        return results
