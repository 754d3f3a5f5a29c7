"""Stand-ins for the members' minions. They hear each master's jobs, and their returns go into its job cache."""

import hashlib
import json
import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from rig.faults.damage import Damage
from rig.faults.fleet import Fleet, Member
from rig.faults.judge_hooks import StateRun
from rig.loopback import Reply, Request, Server
from rig.master import Master
from rig.paths import ROOT, salt_program
from rig.process import Process
from rig.saltgate import Json

MASTER_SETTINGS = {"saltgate": {"launch": "highstate", "drain": ["drain"]}}
TRANSITIONS = {"state.highstate": "launch", "state.sls": "terminate"}

# What can go wrong with a minion while its instance waits.
PROBES_MISSED, PROBE_LATE, STATES_MISSED = "probes missed", "probe answered late", "states missed"
STATES_FAIL, RESULT_ZEROED, RECORD_DAMAGED = "states failed", "return.p zeroed", "job record damaged"
MISHAPS = (PROBES_MISSED, PROBE_LATE, STATES_MISSED, STATES_FAIL, RESULT_ZEROED, RECORD_DAMAGED)
BUSY = "minion too busy for probes"
"""As with `process_count_max: 1`, it answers no probe until its states have ended."""

# In seconds. A late answer comes after the extension has counted its probe as missed. A busy minion is silent for
# longer than saltgate waits for one that has not started.
LATE, BUSY_FOR = 7, 90


@dataclass
class _Script:
    takes: float = 0
    mishap: str | None = None
    times: int = 0
    """How often the mishap is still to happen."""


@dataclass(frozen=True)
class _Return:
    at: float
    load: Json
    path: Path
    is_zeroed: bool


class Minions:
    """Only masters with the extension send jobs, so only they are listened to."""

    def __init__(self, masters: Mapping[str, Master], fleet: Fleet, damage: Damage, fired: list[str]) -> None:
        self.runs: list[StateRun] = []
        self._masters, self._fleet, self._damage, self._fired = masters, fleet, damage, fired
        self._scripts: dict[str, _Script] = defaultdict(_Script)
        self._returns: dict[str, list[_Return]] = defaultdict(list)
        self._relays: dict[str, Process] = {}
        self._lock = threading.Lock()
        self._server = Server(self._exchange)

    def __enter__(self) -> Self:
        for name in self._masters:
            self.connect(name)
        return self

    def __exit__(self, *_: object) -> None:
        for relay in self._relays.values():
            relay.stop()
        self._server.close()

    def connect(self, name: str) -> None:
        """Again after a restart of that master. The jobs that it sent meanwhile are lost."""
        if not self._masters[name].extension:
            return
        if name in self._relays:
            self._relays[name].stop()
        arguments = [str(self._masters[name].config_dir / "master"), str(urlsplit(self._server.url).port), name]
        relay = Process([salt_program("python"), "-m", "rig.faults.bus_relay", *arguments], {"PYTHONPATH": str(ROOT)})
        self._relays[name] = relay
        relay.wait_until(lambda: "ready" in relay.stdout, "a connection to the event bus")

    def script(self, member: Member, seconds: float, mishap: str | None) -> None:
        """How long its next states take, and what goes wrong on the way."""
        takes, times = BUSY_FOR if mishap == BUSY else seconds, 2 if mishap == PROBES_MISSED else 1
        with self._lock:
            self._scripts[member.instance.id] = _Script(takes, mishap, times)

    def _exchange(self, request: Request) -> Reply:
        master, job = request.path.removeprefix("/"), json.loads(request.body)
        with self._lock:
            for member in self._fleet.members if job else []:
                if member.key.minion_id in job["minions"] and self._is_connected(member, master):
                    (self._run_states if job["fun"] in TRANSITIONS else self._answer_probe)(member, master, job)
            return Reply(200, json.dumps(self._due(master)).encode())

    def _is_connected(self, member: Member, master: str) -> bool:
        try:
            accepted = self._masters[master].keys.pem(member.key.minion_id, "accepted")
        except FileNotFoundError:
            return False
        return member.down_since is None and accepted.strip() == member.key.pem.strip()

    def _run_states(self, member: Member, master: str, job: Json) -> None:
        """A minion drops a job id that it has seen, and queues states behind those that it is running."""
        own, script = self._runs_of(member), self._scripts[member.instance.id]
        if any(run.jid == job["jid"] for run in own) or self._strikes(script, STATES_MISSED):
            return
        if self._strikes(script, RECORD_DAMAGED):
            self._damage.job_record(master, member)
        # These states fail each time that they run.
        succeeds = script.mishap != STATES_FAIL
        self._strikes(script, STATES_FAIL)
        now = time.time()
        ends = max([now, *(run.ends for run in own)]) + script.takes
        self.runs.append(StateRun(member.instance.id, job["jid"], TRANSITIONS[job["fun"]], now, ends, succeeds))
        result = {"return": {"test_|-web_|-web_|-nop": {"result": succeeds}}, "retcode": 0 if succeeds else 2}
        self._send(member, master, job, result, ends, is_zeroed=self._strikes(script, RESULT_ZEROED))

    def _answer_probe(self, member: Member, master: str, job: Json) -> None:
        script, now = self._scripts[member.instance.id], time.time()
        if job["fun"] != "saltutil.running" or self._strikes(script, PROBES_MISSED):
            return
        busy_until = max([now, *(run.ends for run in self._runs_of(member))])
        if script.mishap == BUSY and busy_until > now:
            self._strikes(script, BUSY)
            self._send(member, master, job, {"return": [], "retcode": 0}, busy_until)
        else:
            running = {"return": [{"fun": "state.sls"}] if busy_until > now else [], "retcode": 0}
            self._send(member, master, job, running, now + LATE if self._strikes(script, PROBE_LATE) else now)

    def _runs_of(self, member: Member) -> list[StateRun]:
        return [run for run in self.runs if run.instance_id == member.instance.id]

    def _strikes(self, script: _Script, mishap: str) -> bool:
        if script.mishap != mishap or script.times == 0:
            return False
        script.times -= 1
        self._fired.append(mishap)
        return True

    def _send(self, member: Member, master: str, job: Json, result: Json, at: float, is_zeroed: bool = False) -> None:
        load = {"id": member.key.minion_id, "jid": job["jid"], "fun": job["fun"], **result}
        digest = hashlib.sha256(job["jid"].encode()).hexdigest()
        path = self._masters[master].cache_dir / "jobs" / digest[:2] / digest[2:] / load["id"] / "return.p"
        self._returns[master].append(_Return(at, load, path, is_zeroed))

    def _due(self, master: str) -> list[Json]:
        """A return is offered until it is on disk, since a relay may be stopped at any point."""
        self._returns[master] = [one for one in self._returns[master] if not one.path.exists()]
        due = sorted((one for one in self._returns[master] if one.at <= time.time()), key=lambda one: one.at)
        for one in (one for one in due if one.is_zeroed):
            one.path.parent.mkdir(parents=True, exist_ok=True)
            one.path.write_bytes(bytes(120))
        return [one.load for one in due if not one.is_zeroed]
