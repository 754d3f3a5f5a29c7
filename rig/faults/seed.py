"""One seed: a few rounds under faults, then one undisturbed sweep, with the judge after each."""

import signal
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from random import Random

from rig.aws import Aws
from rig.faults.damage import Damage
from rig.faults.fleet import FIRST, GROUPS, SECOND, SETTINGS, Fleet
from rig.faults.invocation import HANG, Invocation, Stage
from rig.faults.judge import Expected, complaints, complaints_of_damage, complaints_of_facts, complaints_of_receipts
from rig.faults.judge_hooks import complaints_of_completions, complaints_of_delays, complaints_of_drains
from rig.faults.lifecycle import HOOKS, Lifecycle
from rig.faults.minions import Minions
from rig.faults.outage import Outage
from rig.faults.post import Post
from rig.master import Master
from rig.saltgate import Json, Result, Saltgate
from rig.wait import wait_until

ROUNDS = 3
GROUPS_PARAMETER = "/saltgate/groups"
SWEEP = {"action": "sweep"}
# In seconds. Less than the AWS SDK waits for one reply, and several times what a revocation takes on a busy machine.
REVOKED_WITHIN = 20


@dataclass
class Outcome:
    fired: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    invocations: int = 0
    left_to_sweep: int = 0
    """How many keys were out of place before the last sweep."""
    hooks: int = 0
    hooks_completed: int = 0
    last_sweep: list[str] = field(default_factory=list)
    """What it reported, in lines for whoever looks into a dirty seed."""


def play(seed: int, aws: Aws, masters: Mapping[str, Master], master_ca: Path) -> Outcome:
    aws.reset()
    for master in masters.values():
        master.keys.wipe()
        master.wipe_facts()
    with ExitStack() as running:
        game = _Seed(seed, aws, masters, master_ca, running)
        for number in range(1, ROUNDS + 1):
            game.play_round(number)
        game.sweep_undisturbed()
        game.revoke_while_auto_scaling_hangs()
    return game.outcome


class _Seed:
    def __init__(self, seed: int, aws: Aws, masters: Mapping[str, Master], master_ca: Path, running: ExitStack) -> None:
        self.outcome = Outcome()
        self._seed, self._aws, self._masters, self._extension = seed, aws, masters, masters[FIRST].extension
        self._pki = {name: master.root / "pki" for name, master in masters.items()}
        keys, fired = {name: master.keys for name, master in masters.items()}, self.outcome.fired
        has_groups = seed % 3 == 0
        # Each part has its own dice, so that one part's timing does not change another's throws.
        self._fleet = Fleet(aws, keys, Random(f"{seed} fleet"), fired, has_groups=has_groups)
        self._post = Post(Random(f"{seed} post"), fired)
        self._damage = Damage(masters, Random(f"{seed} damage"), fired)
        self._minions = running.enter_context(Minions(masters, self._fleet, self._damage, fired))
        dice = Random(f"{seed} hooks")
        self._hooks = Lifecycle(aws, self._fleet, self._minions, dice, fired, has_states=self._extension)
        outages = {master.url: _outage(seed, name, master, self._minions, fired) for name, master in masters.items()}
        settings = {**SETTINGS, "SaltApiUrls": ",".join(outages), "LifecycleHooks": HOOKS}
        if self._extension:
            settings["SpotDrain"] = "true"
        if has_groups:
            aws.put_parameter(GROUPS_PARAMETER, GROUPS)
            settings["GroupsParameter"] = GROUPS_PARAMETER
        self._saltgate = Saltgate.installed(aws, masters[FIRST], **settings)
        self._stage = Stage(self._saltgate, outages, master_ca, fired)

    def play_round(self, number: int) -> None:
        # A drain that outlasts the minute of silence is slow to play, so only seeds 2 and 18 of twenty have one.
        is_long = number == 1 and self._extension and self._seed % 16 == 2
        payloads = [self._hooks.begin_a_long_drain()] if is_long else []
        payloads += self._post.deliver(self._fleet.change() + self._hooks.change())
        # A scheduled sweep meets the faults too, but not in the last round, which must leave work undone.
        payloads += [SWEEP] if number < ROUNDS else []
        self.outcome.invocations += len(payloads)
        problems = _invoke_at_once(self._stage, payloads, f"{self._seed} round {number}")
        self._note(f"round {number}", [*problems, *self._judge(self._fleet.expected_meanwhile)])
        self._damage.facts()

    def sweep_undisturbed(self) -> None:
        """No call fails, but every damaged file, junk tag and stranger's key is still there."""
        self._fleet.submit_keys()
        self._fleet.add_strangers_without_receipts()
        blocked = self._hooks.block_a_record(self._damage) if self._extension and self._seed % 2 else None
        expected = self._fleet.expected_at_last()
        self.outcome.left_to_sweep = len(list(complaints(self._pki, expected)))
        sweep, problems = self._saltgate.invoke(SWEEP), []
        self.outcome.last_sweep = list(_in_lines(sweep, self._masters))
        # A write that was due and failed must fail the sweep, and be named.
        if sweep.exit_code != (1 if blocked else 0) or (blocked and blocked.key.minion_id not in sweep.stderr):
            problems.append(f"it exited with {sweep.exit_code}: {sweep.stderr}")
        problems += self._judge(lambda: expected)
        waits = self._hooks.waits()
        problems += [*complaints_of_damage(self._pki, expected, self._damage.contents), *complaints_of_delays(waits)]
        self._note("the last sweep", problems)
        self.outcome.hooks, self.outcome.hooks_completed = len(waits), sum(bool(one.continued) for one in waits)

    def revoke_while_auto_scaling_hangs(self) -> None:
        """By a sweep, or by the instance's event. It is stopped once the key has gone."""
        member = self._fleet.add_veteran()
        *_, terminated = self._fleet.end(member)
        payload = terminated if self._seed % 2 else SWEEP

        def is_revoked() -> bool:
            return not any(member.key.minion_id in master.keys.ids("accepted") for master in self._masters.values())

        with self._aws.auto_scaling_hanging(), self._saltgate.start(payload):
            try:
                wait_until(is_revoked, f"the key of {member.instance.id} to be revoked", REVOKED_WITHIN)
            except TimeoutError as error:
                self._note("while Auto Scaling hung", [str(error)])

    def _judge(self, expect: Callable[[], Expected]) -> Iterator[str]:
        self._fleet.note_admissions()
        self._hooks.note_completions()
        expected, runs = expect(), self._minions.runs
        yield from complaints(self._pki, expected)
        yield from complaints_of_facts(self._pki, expected, self._damage.contents) if self._extension else []
        yield from complaints_of_receipts(self._fleet.receipt_tags(), expected)
        yield from complaints_of_drains(runs, self._hooks.leaving)
        yield from complaints_of_completions(self._hooks.waits(), runs, has_states=self._extension)

    def _note(self, when: str, problems: list[str]) -> None:
        self.outcome.problems += [f"{when}: {problem}" for problem in problems]


def _in_lines(sweep: Result, masters: Mapping[str, Master]) -> Iterator[str]:
    urls = ", ".join(f"the {name} master is {master.url}" for name, master in masters.items())
    yield f"The last sweep exited with {sweep.exit_code}; {urls}."
    try:
        report = sweep.report
    except RuntimeError as error:
        yield str(error)
        return
    for one in report["decisions"]:
        subject = one["minion_id"] or one["instance_id"]
        yield f"{one['master']}: {one['action']} {subject} ({one['reason']}): {one['detail']}"
    for kind in ("warning", "error"):
        for one in report[f"{kind}s"]:
            yield f"{one['master'] or 'saltgate'}: {kind}: {one['message']}"


def _outage(seed: int, name: str, master: Master, minions: Minions, fired: list[str]) -> Outage:
    """Restarts are slow, so only four seeds in ten have one. Seeds 1 and 2 cover every kind of outage."""

    def restart_master() -> None:
        master.restart()
        minions.connect(name)

    outage, dice = Outage(fired), Random(f"{seed} outage of the {name}")
    api, whole = (f"{name} salt-api restarted", master.restart_api), (f"{name} master restarted", restart_master)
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
