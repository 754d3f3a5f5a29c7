"""Compares the hooks that were completed with what the minions truly ran. It reads no report, and no job record."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class StateRun:
    instance_id: str
    jid: str
    transition: str
    received: float
    ends: float
    succeeds: bool


@dataclass(frozen=True)
class Wait:
    """One instance on one hook. An instance here launches once at most, and terminates once at most."""

    instance_id: str
    transition: str
    continued: float | None
    """When Auto Scaling took saltgate's CONTINUE."""
    has_key: bool
    """The instance's own key has been accepted on some master."""
    down_since: float | None
    is_due: bool
    """Nothing that is wrong with this instance itself keeps an undisturbed sweep from completing the hook."""
    mishap: str | None

    def __str__(self) -> str:
        return f"the {self.transition} hook of {self.instance_id} ({self.mishap or 'no mishap of its own'})"


def complaints_of_drains(runs: Sequence[StateRun], leaving: Mapping[str, float]) -> Iterator[str]:
    """`leaving` has when each instance first waited on a terminate hook, which comes with any true Spot warning."""
    for run in runs:
        if run.transition == "terminate" and run.received < leaving.get(run.instance_id, float("inf")):
            yield f"{run.instance_id} was drained while it was in service"


def complaints_of_completions(waits: Sequence[Wait], runs: Sequence[StateRun], *, has_states: bool) -> Iterator[str]:
    """No minion here is silent for a minute before its states start, so only its instance's end excuses a drain."""
    for wait in waits:
        if wait.continued is None:
            continue
        own = [run for run in runs if (run.instance_id, run.transition) == (wait.instance_id, wait.transition)]
        ended = [run for run in own if run.ends <= wait.continued]
        is_down = wait.down_since is not None and wait.down_since <= wait.continued
        if wait.transition == "launch" and not wait.has_key:
            yield f"{wait} was completed, and its key was never accepted"
        elif wait.transition == "launch" and has_states and not any(run.succeeds for run in ended):
            yield f"{wait} was completed, and its states had {'failed' if ended else 'not ended'}"
        elif wait.transition == "terminate" and has_states and not ended and not is_down:
            yield f"{wait} was completed, and its drain {'was still running' if own else 'had not started'}"


def complaints_of_delays(waits: Sequence[Wait]) -> Iterator[str]:
    """For after an undisturbed sweep: what is wrong with other instances must have held up none of these."""
    yield from (f"{wait} is still open" for wait in waits if wait.is_due and wait.continued is None)
