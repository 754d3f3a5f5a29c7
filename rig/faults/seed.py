"""One seed: a few rounds under faults, then one undisturbed sweep, with the judge after each."""

import signal
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from rig.aws import Aws
from rig.faults.fleet import SETTINGS, Fleet
from rig.faults.invocation import Invocation, Stage
from rig.faults.judge import complaints
from rig.faults.outage import Outage
from rig.faults.post import Post
from rig.master import Master
from rig.saltgate import Json, Saltgate

ROUNDS = 3
SWEEP = {"action": "sweep"}


@dataclass
class Outcome:
    fired: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    invocations: int = 0
    left_to_sweep: int = 0
    """How many keys were out of place before the last sweep."""


def play(seed: int, aws: Aws, master: Master, master_ca: Path) -> Outcome:
    aws.reset()
    master.keys.wipe()
    outcome, pki = Outcome(), master.root / "pki"
    # Each part has its own dice, so that one part's timing does not change another's throws.
    fleet = Fleet(aws, master.keys, Random(f"{seed} fleet"))
    post = Post(Random(f"{seed} post"), outcome.fired)
    saltgate = Saltgate.installed(aws, master, **SETTINGS, WatchEvents=str(seed % 2 == 0))
    stage = Stage(saltgate, master.url, master_ca, _outage(seed, master, outcome.fired), outcome.fired)

    for number in range(1, ROUNDS + 1):
        # A scheduled sweep meets the faults too, but not in the last round, which must leave work undone.
        payloads = post.deliver(fleet.change()) + ([SWEEP] if number < ROUNDS else [])
        outcome.invocations += len(payloads)
        problems = _invoke_at_once(stage, payloads, f"{seed} round {number}")
        fleet.note_admissions()
        problems += complaints(pki, fleet.expected_meanwhile())
        outcome.problems += [f"round {number}: {problem}" for problem in problems]

    fleet.submit_keys()
    outcome.left_to_sweep = len(list(complaints(pki, fleet.expected_at_last())))
    sweep = saltgate.invoke(SWEEP)
    if sweep.exit_code != 0:
        outcome.problems.append(f"the last sweep exited with {sweep.exit_code}: {sweep.stderr}")
    outcome.problems += [f"after the last sweep: {problem}" for problem in complaints(pki, fleet.expected_at_last())]
    return outcome


def _outage(seed: int, master: Master, fired: list[str]) -> Outage:
    """Restarts are slow, so only two seeds in five have one. Seeds 1 and 2 cover both kinds."""
    outage = Outage(fired)
    restarts = {1: ("salt-api restarted", master.restart_api), 2: ("master restarted", master.restart)}
    if seed % 5 in restarts:
        outage.plan(*restarts[seed % 5], after_calls=Random(f"{seed} outage").randrange(3, 25))
    return outage


def _invoke_at_once(stage: Stage, payloads: list[Json], label: str) -> list[str]:
    """An invocation may fail or be killed, but it may not crash."""
    with ExitStack() as running:
        started = [Invocation(stage, one, Random(f"{label} {n}"), running) for n, one in enumerate(payloads)]
        results = [invocation.finish() for invocation in started]
    crashed = [result for result in results if result.exit_code not in (0, 1, -signal.SIGKILL)]
    return [f"saltgate exited with {result.exit_code}: {result.stderr}" for result in crashed]
