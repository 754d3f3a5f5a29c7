"""The fleet as one Auto Scaling group: who waits on which hook, and what is to go wrong for it."""

import itertools
import time
from dataclasses import dataclass
from random import Random

from rig.aws import Aws
from rig.aws.auto_scaling import DRAIN_HOOK, LAUNCH_HOOK
from rig.faults.damage import Damage
from rig.faults.fleet import Fleet, Member
from rig.faults.judge_hooks import Wait
from rig.faults.minions import BUSY, MISHAPS, RESULT_ZEROED, STATES_FAIL, Minions
from rig.saltgate import Json

HOOKS = f"{LAUNCH_HOOK}, {DRAIN_HOOK}"
UNWRITABLE = "job record unwritable"
# saltgate does not wait for Auto Scaling to catch up with an event this old.
LONG_AGO = {"time": "2026-01-01T00:00:00Z"}


@dataclass
class _Stay:
    member: Member
    transition: str
    mishap: str | None
    continued: float | None = None
    is_abandoned: bool = False

    @property
    def is_open(self) -> bool:
        return self.continued is None and not self.is_abandoned


class Lifecycle:
    """It changes only between rounds. Without `has_states`, the minions have no mishaps, since they get no jobs."""

    def __init__(
        self, aws: Aws, fleet: Fleet, minions: Minions, dice: Random, fired: list[str], *, has_states: bool
    ) -> None:
        self.leaving: dict[str, float] = {}
        """From when each instance may be drained."""
        self._aws, self._fleet, self._minions, self._dice = aws, fleet, minions, dice
        self._fired, self._has_states = fired, has_states
        self._group = aws.auto_scaling_group()
        self._stays: list[_Stay] = []
        # A deck, so that each seed meets nearly all of them.
        deck = [*MISHAPS, None] if has_states else [None]
        self._mishaps = itertools.cycle(dice.sample(deck, len(deck)))
        for member in fleet.members:
            self._group.set_state(member.instance.id, "InService")
        self._spot = {one.instance.id for one in dice.sample(fleet.members, 4 if has_states else 0)}
        for instance_id in self._spot:
            aws.make_spot(instance_id)

    def change(self) -> list[Json]:
        """Follows the fleet's launches and deaths, scales in, and makes up an event. Returns the events."""
        events = []
        for stay in self._stays:
            if stay.is_open and stay.transition == "launch" and stay.member.down_since:
                stay.is_abandoned = True
                self._group.set_state(stay.member.instance.id, "Terminating:Proceed")
        for member in self._fleet.members:
            if member.instance.id not in self._group.members and not member.is_planted:
                events.append(self._begin(member, "launch", next(self._mishaps)))
        if down := [one for one in self._in_service() if one.down_since]:
            events.append(self._begin(self._dice.choice(down), "terminate", None))
        if running := self._running():
            leaver = self._dice.choice(running)
            if self._dice.random() < 0.5:
                self._fleet.add_junk_tag(leaver)
            if leaver.instance.id in self._spot:
                events.append(self._aws.spot_warning(leaver.instance.id))
                self._fired.append("Spot warning")
            events.append(self._begin(leaver, "terminate", next(self._mishaps)))
        if running := self._running():
            events.append(self._mislead(self._dice.choice(running).instance.id))
        return events

    def _mislead(self, instance_id: str) -> Json:
        """An event that must not drain this instance, which is in service."""
        if not self._has_states or self._dice.random() < 0.4:
            return self._group.event(instance_id, DRAIN_HOOK) | LONG_AGO
        self._fired.append("false Spot warning")
        return self._aws.spot_warning(instance_id) | (LONG_AGO if instance_id in self._spot else {})

    def begin_a_long_drain(self) -> Json:
        """Of the one member that is sure to go on running."""
        return self._begin(self._fleet.members[0], "terminate", BUSY)

    def block_a_record(self, damage: Damage) -> Member:
        """Has a member wait whose job record cannot be written."""
        member = self._fleet.add_veteran()
        damage.block_job_record(member)
        self._begin(member, "terminate", UNWRITABLE)
        return member

    def note_completions(self) -> None:
        for stay in (one for one in self._stays if one.is_open):
            stay.continued = self._group.left_at.pop(stay.member.instance.id, None)

    def waits(self) -> list[Wait]:
        return [
            Wait(
                one.member.instance.id,
                one.transition,
                one.continued,
                has_key=bool(one.member.admitted),
                down_since=one.member.down_since,
                is_due=self._is_due(one),
                mishap=one.mishap,
            )
            for one in self._stays
        ]

    def _is_due(self, stay: _Stay) -> bool:
        member = stay.member
        if stay.transition == "terminate":
            runs = (run for run in self._minions.runs if run.instance_id == member.instance.id)
            is_busy = stay.mishap == BUSY and any(run.ends > time.time() - 5 for run in runs)
            return stay.mishap != UNWRITABLE and not is_busy
        has_failed = stay.mishap in (STATES_FAIL, RESULT_ZEROED)
        is_contested = member.has_rival and not member.is_proven
        return bool(member.submitted) and not (stay.is_abandoned or has_failed or is_contested)

    def _in_service(self) -> list[Member]:
        states = {instance_id: member.state for instance_id, member in self._group.members.items()}
        return [one for one in self._fleet.members if states.get(one.instance.id) == "InService"]

    def _running(self) -> list[Member]:
        return [one for one in self._in_service() if one.down_since is None]

    def _begin(self, member: Member, transition: str, mishap: str | None) -> Json:
        self._minions.script(member, self._dice.uniform(0, 4), mishap)
        self._stays.append(_Stay(member, transition, mishap))
        if transition == "launch":
            return self._group.launch(member.instance.id)
        self.leaving.setdefault(member.instance.id, time.time())
        return self._group.scale_in(member.instance.id)
