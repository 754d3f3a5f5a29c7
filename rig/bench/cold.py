"""One invocation of a new process. The emulator hides when its function starts, so this plays Lambda's runtime API."""

import json
import os
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rig.bench import usage
from rig.loopback import Reply, Request, Server
from rig.process import Process
from rig.saltgate import Json

TIMEOUT = 120
FUNCTION = {
    "AWS_LAMBDA_FUNCTION_NAME": "bench",
    "AWS_LAMBDA_FUNCTION_VERSION": "$LATEST",
    "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": "128",
}


@dataclass(frozen=True)
class ColdRun:
    reply: Json
    seconds: float
    cpu: float
    mib: float
    descriptors: int
    """The most that were seen open, in ten looks a second. Only counted under a limit."""


def invoke_cold(
    command: Sequence[str | Path], env: Mapping[str, str], event: Json, descriptor_limit: int | None = None
) -> ColdRun:
    if descriptor_limit:
        command = ["sh", "-c", f'ulimit -n {descriptor_limit} && exec "$@"', "sh", *command]
    descriptors = [0]
    replies: list[tuple[float, Json]] = []
    measured = threading.Event()

    def answer(request: Request) -> Reply | None:
        if request.path.endswith("/next"):
            return invocation(event)
        replies.append((time.monotonic(), json.loads(request.body)))
        # Left unanswered, the process stays as it is while its meters are read.
        measured.wait(TIMEOUT)
        return None

    @cache
    def pid() -> int:
        # The other new child is the guard, which leads the group.
        [found] = [child for child in usage.children() - others if os.getpgid(child) != child]
        return found

    def has_replied() -> bool:
        if descriptor_limit:
            descriptors.append(usage.descriptors(pid()))
        return bool(replies)

    with closing(Server(answer)) as runtime:
        others = usage.children()
        began = time.monotonic()
        process = Process(command, {**env, **FUNCTION, "AWS_LAMBDA_RUNTIME_API": runtime.url.removeprefix("http://")})
        try:
            process.wait_until(has_replied, "the function's reply", TIMEOUT)
            replied, reply = replies[0]
            return ColdRun(
                succeeded(reply), replied - began, usage.cpu_of(pid()), usage.peak_mib(pid()), max(descriptors)
            )
        finally:
            process.stop()
            measured.set()


def invocation(event: Json) -> Reply:
    """The runtime API's answer to a process that asks for its next event."""
    headers = {
        "Lambda-Runtime-Aws-Request-Id": "bench",
        "Lambda-Runtime-Deadline-Ms": str(int((time.time() + 600) * 1000)),
        "Lambda-Runtime-Invoked-Function-Arn": "arn:aws:lambda:us-east-1:123456789012:function:bench",
    }
    return Reply(200, json.dumps(event).encode(), headers)


def succeeded(reply: Json) -> Json:
    if "errorType" in reply:
        raise RuntimeError(f"An invocation failed with {reply['errorType']}: {reply['errorMessage']}")
    return reply
