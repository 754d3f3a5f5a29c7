"""One seed: a few rounds under faults, then one undisturbed sweep, with the judge after each."""

import signal
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from random import Random

from rig.aws import Aws
from rig.faults.fleet import FIRST, GROUPS, SECOND, SETTINGS, Fleet
from rig.faults.invocation import HANG, Invocation, Stage
from rig.faults.judge import Expected, complaints, complaints_of_facts, complaints_of_receipts
from rig.faults.outage import Outage
from rig.faults.post import Post
from rig.master import Master
from rig.saltgate import Json, Saltgate

ROUNDS = 3
GROUPS_PARAMETER = "/saltgate/groups"
SWEEP = {"action": "sweep"}


@dataclass
class Outcome:
    fired: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    invocations: int = 0
    left_to_sweep: int = 0
    """How many keys were out of place before the last sweep."""


def play(seed: int, aws: Aws, masters: Mapping[str, Master], master_ca: Path) -> Outcome:
    aws.reset()
    for master in masters.values():
        master.keys.wipe()
        master.wipe_facts()
    outcome, pki = Outcome(), {name: master.root / "pki" for name, master in masters.items()}
    has_groups = seed % 3 == 0
    # Each part has its own dice, so that one part's timing does not change another's throws.
    fleet = Fleet(
        aws, {name: master.keys for name, master in masters.items()}, Random(f"{seed} fleet"), has_groups=has_groups
    )
    post = Post(Random(f"{seed} post"), outcome.fired)
    outages = {master.url: _outage(seed, name, master, outcome.fired) for name, master in masters.items()}
    settings = {**SETTINGS, "SaltApiUrls": ",".join(outages)}
    if has_groups:
        aws.put_parameter(GROUPS_PARAMETER, GROUPS)
        settings["GroupsParameter"] = GROUPS_PARAMETER
    saltgate = Saltgate.installed(aws, masters[FIRST], **settings)
    stage = Stage(saltgate, outages, master_ca, outcome.fired)

    def judge(expected: Expected) -> list[str]:
        of_facts = complaints_of_facts(pki, expected) if masters[FIRST].extension else []
        return [*complaints(pki, expected), *of_facts, *complaints_of_receipts(fleet.receipt_tags(), expected)]

    for number in range(1, ROUNDS + 1):
        # A scheduled sweep meets the faults too, but not in the last round, which must leave work undone.
        payloads = post.deliver(fleet.change()) + ([SWEEP] if number < ROUNDS else [])
        outcome.invocations += len(payloads)
        problems = _invoke_at_once(stage, payloads, f"{seed} round {number}")
        fleet.note_admissions()
        problems += judge(fleet.expected_meanwhile())
        outcome.problems += [f"round {number}: {problem}" for problem in problems]

    fleet.submit_keys()
    fleet.add_strangers_without_receipts()
    outcome.left_to_sweep = len(list(complaints(pki, fleet.expected_at_last())))
    sweep = saltgate.invoke(SWEEP)
    if sweep.exit_code != 0:
        outcome.problems.append(f"the last sweep exited with {sweep.exit_code}: {sweep.stderr}")
    outcome.problems += [f"after the last sweep: {problem}" for problem in judge(fleet.expected_at_last())]
    return outcome


def _outage(seed: int, name: str, master: Master, fired: list[str]) -> Outage:
    """Restarts are slow, so only four seeds in ten have one. Seeds 1 and 2 cover every kind of outage."""
    outage, dice = Outage(fired), Random(f"{seed} outage of the {name}")
    api, whole = (f"{name} salt-api restarted", master.restart_api), (f"{name} master restarted", master.restart)
    restarts = {(1, FIRST): api, (2, SECOND): whole, (6, SECOND): api, (7, FIRST): whole}
    after_calls = dice.randrange(3, 25)
    if restart := restarts.get((seed % 10, name)):
        outage.plan(*restart, after_calls)
    elif seed <= 2 or dice.random() < 0.5:
        outage.plan(f"{name} master frozen", partial(_freeze, master), after_calls)
    return outage


def _freeze(master: Master) -> None:
    with master.frozen():
        time.sleep(HANG)


def _invoke_at_once(stage: Stage, payloads: list[Json], label: str) -> list[str]:
    """An invocation may fail or be killed, but it may not crash."""
    with ExitStack() as running:
        started = [Invocation(stage, one, f"{label} {n}", running) for n, one in enumerate(payloads)]
        results = [invocation.finish() for invocation in started]
    crashed = [result for result in results if result.exit_code not in (0, 1, -signal.SIGKILL)]
    return [f"saltgate exited with {result.exit_code}: {result.stderr}" for result in crashed]
