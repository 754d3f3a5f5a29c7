"""Which states the master's own settings name for a launch and for a drain, and what a run of them came to."""

from dataclasses import dataclass
from typing import Any

from saltext.saltgate.arguments import Refusal
from saltext.saltgate.store import Options

SETTINGS = {"launch": "launch", "terminate": "drain"}
# What a highstate returns in place of states. Only its comment tells states that rendered to nothing from a top file
# that is missing, is broken or leaves the minion out.
_NO_STATES, _RENDERED_TO_NOTHING = "no_|-states_|-states_|-None", "No states found for this minion"
_PLAIN_NAMES = {_NO_STATES: "no entry of the top file matches this minion"}
_MOST_NAMES, _LONGEST_NAME = 20, 100


@dataclass(frozen=True)
class Result:
    succeeded: bool
    # In the order in which they ran. It is empty if none ran, as after an error in a state file.
    failed: list[str]


def configured(opts: Options) -> dict[str, list[str]]:
    """For each transition, the names of its states, or just `highstate`, or nothing."""
    settings = opts.get("saltgate") or {}
    if not isinstance(settings, dict) or not settings.keys() <= set(SETTINGS.values()):
        raise Refusal("the master's setting saltgate is not as expected; give it only the keys launch and drain")
    found = {transition: _names(name, settings.get(name) or []) for transition, name in SETTINGS.items()}
    if any(found.values()) and not (opts.get("job_cache") or opts.get("ext_job_cache")):
        raise Refusal("the master keeps no results, so nothing would show how the states went; set job_cache: True")
    return found


def _names(setting: str, value: object) -> list[str]:
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        raise Refusal(f"the master's saltgate:{setting} is not text; set it to highstate, or to a list of state names")
    names = [name for item in items for name in str(item).replace(",", " ").split()]
    if not any(name.lower() in ("highstate", "state.highstate", "state.apply") for name in names):
        return names
    if len(names) > 1:
        raise Refusal(f"the master's saltgate:{setting} mixes highstate with state names; choose one or the other")
    return ["highstate"]


def command(names: list[str]) -> tuple[str, list[str]]:
    """The function and its arguments. Without `queue`, a minion that is running states refuses more."""
    return (
        ("state.highstate", ["queue=True"])
        if names == ["highstate"]
        else ("state.sls", [",".join(names), "queue=True"])
    )


def result(returned: dict[str, Any]) -> Result:
    """`returned` is the minion's own word. Its comments and errors can quote secrets, so only names are passed on."""
    states = returned.get("return")
    if not isinstance(states, dict) or not all(isinstance(state, dict) for state in states.values()):
        return Result(False, [])
    if not states or (states.keys() == {_NO_STATES} and states[_NO_STATES].get("comment") == _RENDERED_TO_NOTHING):
        # Salt gives a run of no states the code of a failed one, 2. An error in a file comes as a list.
        return Result(returned.get("retcode") in (0, 2), [])
    ran = sorted(states.items(), key=lambda one: number if isinstance(number := one[1].get("__run_num__"), int) else 0)
    results = [state.get("result") for _, state in ran]
    # With the code 0, each failure was handled by a later state that has `onfail_stop: False`. A test run gives None.
    if returned.get("retcode") == 0 and results[-1] is True and all(isinstance(one, bool) for one in results):
        return Result(True, [])
    failed = [(key, state) for key, state in ran if state.get("result") is not True]
    names = [
        ascii(str(state.get("__id__", _PLAIN_NAMES.get(key, key))))[1:-1][:_LONGEST_NAME]
        for key, state in failed[:_MOST_NAMES]
    ]
    return Result(not failed and not returned.get("retcode"), names)
