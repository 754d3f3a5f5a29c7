"""From process start to the first reply, with the master's time left out."""

import json
import ssl
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from statistics import median

from rig.bench.cloud import running
from rig.bench.cold import ColdRun, invoke_cold
from rig.bench.master import BOTO3_VENV
from rig.bench.result import Result, times_less
from rig.bench.stage import Stage
from rig.keys import public_key
from rig.loopback import Reply, Request, Server
from rig.paths import ROOT, saltgate_binary
from rig.proxy import wheel_reply

SAMPLES = 11
FOLDERS = ("minions", "minions_pre", "minions_rejected", "minions_denied")


class InstantMaster:
    """A salt-api with one pending key, which takes no time to answer."""

    def __init__(self, minion_id: str) -> None:
        self.folder = "minions_pre"
        self._id, self.pem = minion_id, public_key()

    def answer(self, request: Request) -> Reply:
        if request.path == "/login":
            login = {"token": "bench", "expire": time.time() + 3600, "perms": [{"@wheel": ["key.*"]}]}
            return Reply(200, json.dumps({"return": [login]}).encode(), {"Content-Type": "application/json"})
        [call] = json.loads(request.body)
        if call["fun"] == "key.print":
            return wheel_reply({self.folder: {self._id: self.pem}})
        if call["fun"] == "key.accept":
            self.folder = "minions"
        return wheel_reply({folder: [self._id] if folder == self.folder else [] for folder in FOLDERS})


def measure(stage: Stage) -> Iterator[Result]:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*stage.master.identity.write(stage.master.root))
    stage.reset()
    commands = [[str(saltgate_binary())]]
    if stage.has_baselines:
        commands.append([str(BOTO3_VENV / "bin/python"), "-m", "rig.bench.baselines.handler"])
    # Taking turns spreads any noise over both. The first round fills the page cache, and compiles Python's bytecode.
    rounds = [[_admit(stage, tls, command) for command in commands] for _ in range(stage.scaled(SAMPLES) + 1)]
    sides = list(zip(*rounds[1:], strict=True))
    seconds = [median(run.seconds for run in side) for side in sides]
    mib = [median(run.mib for run in side) for side in sides]
    if not stage.has_baselines:
        yield Result("median time", f"{seconds[0]:.3g} s")
        yield Result("median peak RSS", f"{mib[0]:.3g} MiB")
        return
    yield times_less("median time", seconds[0], seconds[1], "s", baseline="(b)", factor=5)
    yield times_less("median peak RSS", mib[0], mib[1], "MiB", baseline="(b)", factor=4)


def _admit(stage: Stage, tls: ssl.SSLContext, command: Sequence[str | Path]) -> ColdRun:
    stage.cloud.reset()
    instance_id = stage.cloud.launch()
    master = InstantMaster(instance_id)
    stage.cloud.prove(instance_id, master.pem)
    with closing(Server(master.answer, tls)) as server:
        env = {**stage.saltgate(SaltApiUrls=server.url).env, "PYTHONPATH": str(ROOT)}
        run = invoke_cold(command, env, running(instance_id))
    if master.folder != "minions":
        raise RuntimeError(f"{command[-1]} did not accept the key, and replied {run.reply}")
    return run
