"""A function without a concurrency limit, for which Lambda runs a new process for each event of a burst."""

import json
import queue
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing

from rig.bench.cold import FUNCTION, invocation
from rig.bench.server import KeepAliveServer
from rig.loopback import Reply, Request
from rig.paths import saltgate_binary
from rig.process import Process
from rig.saltgate import Json, Saltgate
from rig.service import Service
from rig.wait import wait_until


class Unlimited(Service):
    """Has `count` new processes wait for one event each.

    An emulator for each would take the cores from the master, so one stand-in plays Lambda's runtime API for all.
    """

    def __init__(self, saltgate: Saltgate, count: int) -> None:
        super().__init__()
        self.replies: list[Json] = []
        self._env, self._count = {**saltgate.env, **FUNCTION}, count
        self._events: queue.SimpleQueue[Json] = queue.SimpleQueue()
        self._ready: list[Request] = []
        self._stopped = threading.Event()
        self._running = ExitStack()

    def start(self) -> None:
        runtime = self._running.enter_context(closing(KeepAliveServer(self._answer)))
        env = {**self._env, "AWS_LAMBDA_RUNTIME_API": runtime.url.removeprefix("http://")}
        for _ in range(self._count):
            self._running.callback(Process([saltgate_binary()], env).stop)
        wait_until(lambda: len(self._ready) == self._count, "every process to ask for its event", 120)

    def stop(self) -> None:
        self._running.close()
        self._stopped.set()
        # That ends the threads that still wait for an event.
        self.send_all([{}] * self._count)

    def send_all(self, events: Sequence[Json]) -> None:
        for event in events:
            self._events.put(event)

    def _answer(self, request: Request) -> Reply:
        if request.path.endswith("/next"):
            self._ready.append(request)
            return invocation(self._events.get())
        self.replies.append(json.loads(request.body))
        # Left unanswered, the process asks for no second event.
        self._stopped.wait()
        return Reply(202)
