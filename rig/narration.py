"""Runs a story for a person to watch: each step is printed, and each claim is checked."""

import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack

from rig.saltgate import Json, decision_on

STARTED = time.monotonic()


def narrate(name: str, story: Callable[[ExitStack], None]) -> int:
    """Returns an exit status, once all that the story put on the stack is stopped."""
    # Unwinding as for Ctrl-C also removes the scratch directories.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with ExitStack() as running:
            story(running)
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        return 130
    except (RuntimeError, OSError, subprocess.SubprocessError) as error:
        print(f"{name} failed. {error}", file=sys.stderr)
        return 1
    say("Done, and everything is stopped")
    return 0


def say(line: str) -> None:
    print(f"{time.monotonic() - STARTED:5.1f} s  {line}", flush=True)


def tell(decision: Json) -> None:
    say(f"  saltgate: {decision['action']} {decision['minion_id']} ({decision['reason']}): {decision['detail']}")


def expect(reply: Json, minion_id: str, action: str, reason: str) -> None:
    if "errorType" in reply:
        raise RuntimeError(f"The invocation failed with {reply['errorType']}: {reply['errorMessage']}")
    decision = decision_on(reply, minion_id)
    tell(decision)
    if (decision["action"], decision["reason"]) != (action, reason):
        raise RuntimeError(f"Expected {action} ({reason}) for {minion_id}.")


def confirm(holds: bool, claim: str) -> None:
    if not holds:
        raise RuntimeError(f"Expected that {claim}.")
    say(f"  {claim}")
