"""`make demo`: an instance's life, from launch to termination, against a real Salt master."""

import signal
import sys
import time
from contextlib import ExitStack

from rig.aws import Aws
from rig.emulator import Lambda
from rig.master import Master
from rig.minion import Minion
from rig.saltgate import Json, Saltgate, decision_on
from rig.wait import wait_until

UNKNOWN_INSTANCE = "i-0badc0ffee0ddf00d"
STARTED = time.monotonic()


def demo(running: ExitStack) -> None:
    say("Starting salt-master, and salt-api over TLS, from deploy/master.conf")
    master = running.enter_context(Master())
    say("Starting moto as EC2 and SSM, with the master's credentials and CA as parameters")
    aws = running.enter_context(Aws())
    say("Starting saltgate in the Lambda runtime emulator")
    function = running.enter_context(Lambda(Saltgate.installed(aws, master, KeyWait="2m")))

    say(f"An impostor asks to join as {UNKNOWN_INSTANCE}, an instance that does not exist")
    impostor = running.enter_context(Minion(master, UNKNOWN_INSTANCE))
    impostor.wait_for_key("pending")

    instance = aws.launch()
    say(f"EC2 launches {instance.id} and sends `running`; there is no key yet, so saltgate waits")
    reply = function.send(aws.event(instance.id, "running"))
    wait_until(lambda: "START RequestId" in function.logs, "the invocation to start")
    say("The instance boots, runs deploy/minion-user-data.sh and starts salt-minion")
    minion = running.enter_context(Minion(master, instance.id))
    report = reply.result()
    expect(report, minion.id, "accept", "inventory")
    expect(report, impostor.id, "hold", "no_instance")
    confirm(master.keys.ids("accepted") == {minion.id}, "the master has accepted the instance's key, and no other")
    minion.wait_for_ping()
    say(f"  {minion.id} answers test.ping")

    say(f"EC2 terminates {instance.id} and sends `terminated`")
    minion.stop()
    aws.terminate(instance.id)
    expect(function.invoke(aws.event(instance.id, "terminated")), minion.id, "revoke", "terminated")
    confirm(not master.keys.states(minion.id), "the instance's key is gone from the master")
    confirm(master.keys.states(impostor.id) == {"pending"}, "the impostor is still not accepted")


def expect(reply: Json, minion_id: str, action: str, reason: str) -> None:
    if "errorType" in reply:
        raise RuntimeError(f"The invocation failed with {reply['errorType']}: {reply['errorMessage']}")
    decision = decision_on(reply, minion_id)
    say(f"  saltgate: {decision['action']} {minion_id} ({decision['reason']}): {decision['detail']}")
    if (decision["action"], decision["reason"]) != (action, reason):
        raise RuntimeError(f"Expected {action} ({reason}) for {minion_id}.")


def confirm(holds: bool, claim: str) -> None:
    if not holds:
        raise RuntimeError(f"Expected that {claim}.")
    say(f"  {claim}")


def say(line: str) -> None:
    print(f"{time.monotonic() - STARTED:5.1f} s  {line}", flush=True)


def main() -> int:
    # Unwinding as for Ctrl-C also removes the scratch directories.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with ExitStack() as running:
            demo(running)
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        return 130
    except (RuntimeError, OSError) as error:
        print(f"The demo failed. {error}", file=sys.stderr)
        return 1
    say("Done, and everything is stopped")
    return 0


if __name__ == "__main__":
    sys.exit(main())
