"""One run of saltgate, with dice thrown at each of its calls to each master and to AWS."""

import http.client
import signal
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random
from urllib.parse import parse_qsl, urlsplit

from rig.faults.outage import Outage
from rig.loopback import Reply, Request, Server
from rig.proxy import READS, RUN, SET_FACTS, Forward, Proxy
from rig.saltgate import Json, Result, Saltgate
from rig.wait import wait_until

WRITES = ("key.accept", "key.delete_dict", SET_FACTS, RUN)
THROTTLED = Reply(
    503,
    b"<Response><Errors><Error><Code>RequestLimitExceeded</Code>"
    b"<Message>Request limit exceeded.</Message></Error></Errors></Response>",
)

# Each fault's chance in one call. Writes are few and matter most, so they are hit harder.
ON_READ = {"killed": 0.015, "call hung": 0.03, "reply delayed": 0.05, "reply dropped": 0.04, "reply cut short": 0.04}
ON_WRITE = {
    "killed": 0.2,
    "call hung": 0.05,
    "write delayed": 0.15,
    "write dropped": 0.1,
    "reply dropped": 0.1,
    "reply cut short": 0.1,
}
# States take many steps, and at the chances of other writes few invocations would live to complete a hook.
ON_RUN = {fault: chance / 3 for fault, chance in ON_WRITE.items()}
ON_DESCRIBE = {"killed": 0.03, "call hung": 0.01, "reply delayed": 0.05, "EC2 throttled": 0.15}
ON_TAG = {"killed": 0.15, "reply dropped": 0.1, "EC2 throttled": 0.25}
ON_SCALING = {"killed": 0.01, "Auto Scaling hung": 0.08, "reply delayed": 0.05, "reply dropped": 0.04}
ON_COMPLETE = {"killed": 0.15, "Auto Scaling hung": 0.1, "write dropped": 0.1, "reply dropped": 0.1}
ON_AWS = {
    "DescribeInstances": ON_DESCRIBE,
    "GetConsoleOutput": ON_DESCRIBE,
    "CreateTags": ON_TAG,
    "DescribeAutoScalingInstances": ON_SCALING,
    "DescribeLifecycleHooks": ON_SCALING,
    "CompleteLifecycleAction": ON_COMPLETE,
}

# In seconds. Longer than saltgate lets one master keep another waiting, and far shorter than its time-outs.
HANG = 5
# In seconds. An event may stay for ten minutes while states run, so it is ended as Lambda's time-out would end it.
TIME_LIMIT = 20


@dataclass(frozen=True)
class Stage:
    """What the invocations of a seed share."""

    saltgate: Saltgate
    outages: Mapping[str, Outage]
    """By the URL of each master."""
    master_ca: Path
    fired: list[str]


class Invocation:
    """Starts at once, and leaves its clean-up on `running`. Each master and AWS have their own dice, from `label`."""

    def __init__(self, stage: Stage, payload: Json, label: str, running: ExitStack) -> None:
        self._stage = stage
        self._calls = 0
        self._over = False
        self._changed = threading.Condition()
        urls = []
        for number, (url, outage) in enumerate(stage.outages.items()):
            salt, dice = running.enter_context(Proxy(url, stage.master_ca)), Random(f"{label} master {number}")
            for name in READS + WRITES:
                salt.on(name, partial(self._salt_call, dice, outage, name), times=float("inf"))
            urls.append(salt.url)
        aws = Server(partial(self._aws_call, Random(f"{label} AWS")))
        running.callback(aws.close)
        saltgate = Saltgate({**stage.saltgate.env, "AWS_ENDPOINT_URL": aws.url}, SaltApiUrls=",".join(urls))
        # Held so that no call is answered before there is a process to kill.
        with self._changed:
            self._run = running.enter_context(saltgate.start(payload))
        self._deadline = time.monotonic() + TIME_LIMIT

    def finish(self) -> Result:
        """Also waits for the calls that outlive the process, so that the masters' disks are at rest for the judge."""
        with suppress(TimeoutError):
            wait_until(lambda: not self._run.running, "saltgate to end", self._deadline - time.monotonic())
        if self._run.running:
            self._stage.fired.append("timed out")
            self._run.signal_group(signal.SIGKILL)
        result = self._run.result()
        with self._changed:
            self._over = True
            if not self._changed.wait_for(lambda: self._calls == 0, timeout=300):
                raise TimeoutError("A call that saltgate left behind did not end in 300 s.")
        return result

    def _salt_call(self, dice: Random, outage: Outage, name: str, forward: Forward) -> Reply | None:
        def reach_master() -> Reply | None:
            outage.strike_if_due()
            with outage.writing() if name in WRITES else nullcontext():
                try:
                    return forward()
                except (OSError, http.client.HTTPException):
                    # salt-api is restarting.
                    return None

        return self._meddle(dice, ON_RUN if name == RUN else ON_WRITE if name in WRITES else ON_READ, reach_master)

    def _aws_call(self, dice: Random, request: Request) -> Reply | None:
        def reach_aws() -> Reply:
            connection = http.client.HTTPConnection(urlsplit(self._stage.saltgate.env["AWS_ENDPOINT_URL"]).netloc)
            try:
                connection.request("POST", request.path, request.body, dict(request.headers))
                reply = connection.getresponse()
                return Reply(reply.status, reply.read(), {"Content-Type": reply.getheader("Content-Type", "")})
            finally:
                connection.close()

        action = dict(parse_qsl(request.body.decode())).get("Action", "")
        return self._meddle(dice, ON_AWS.get(action, {}), reach_aws)

    def _meddle(self, dice: Random, chances: dict[str, float], forward: Callable[[], Reply | None]) -> Reply | None:
        with self._changed:
            if self._over:
                return None
            self._calls += 1
            fault = dice.choices([*chances, None], [*chances.values(), 1 - sum(chances.values())])[0]
            extent = dice.random()
        try:
            if fault is None or not self._run.running:
                return forward()
            self._stage.fired.append(fault)
            return self._inflict(fault, extent, forward)
        finally:
            with self._changed:
                self._calls -= 1
                self._changed.notify_all()

    def _inflict(self, fault: str, extent: float, forward: Callable[[], Reply | None]) -> Reply | None:
        """`extent` runs from 0 to 1: how long a delay is, where a reply is cut, or how late a kill comes."""
        match fault:
            case "killed":
                self._run.signal_group(signal.SIGKILL)
                # The call had not left yet, or it still takes effect, a moment after saltgate has died.
                if extent > 0.4:
                    time.sleep(1 - extent)
                    forward()
                return None
            case "call hung" | "Auto Scaling hung":
                time.sleep(HANG)
                return forward() if extent > 0.5 else None
            case "write delayed":
                time.sleep(2 * extent)
                return forward()
            case "reply delayed":
                reply = forward()
                time.sleep(2 * extent)
                return reply
            case "write dropped":
                return None
            case "reply dropped":
                forward()
                return None
            case "reply cut short":
                reply = forward()
                return reply and _cut_short(reply, extent)
            case "EC2 throttled":
                return THROTTLED
        raise ValueError(f"There is no fault called {fault}.")


def _cut_short(reply: Reply, extent: float) -> Reply:
    """Either the connection breaks within the body, or a proxy passes on a part as if it were the whole."""
    part = reply.body[: int(len(reply.body) * extent)]
    if len(part) % 2:
        return Reply(reply.status, part, reply.headers)
    return Reply(reply.status, b"%x\r\n%s" % (len(reply.body), part), {**reply.headers, "Transfer-Encoding": "chunked"})
