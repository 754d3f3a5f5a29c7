"""`make demo`: an instance's life, an impostor's defeat, and a secret that only its role gets, on real Salt masters."""

import sys
from contextlib import ExitStack
from datetime import timedelta

from rig.aws import Aws
from rig.emulator import Lambda
from rig.keys import fingerprint
from rig.master import Master
from rig.minion import Minion
from rig.narration import confirm, expect, narrate, say, tell
from rig.saltgate import Json, Saltgate
from rig.sam import SamLocal
from rig.wait import wait_until

OLD_INSTANCE = "i-07e3a91c5d2b8f640"
GROUPS = """
version: 1
groups:
  - {name: web, match: {profiles: web-prod}, roles: [web]}
  - {name: ci, match: {profiles: ci-runner}, admission: inventory, roles: [ci]}
"""
SECRET = "correct-horse"
PILLAR = {
    "top.sls": "base: {'roles:web': [{match: saltgate}, secret], 'G@roles:web': [by_grain]}",
    "secret.sls": f"db_password: {SECRET}",
    "by_grain.sls": "guarded_by_a_grain: leaked",
}


def demo(running: ExitStack) -> None:
    say("Starting moto as EC2 and SSM")
    aws = running.enter_context(Aws())
    for part in (without_the_extension, with_the_extension):
        with ExitStack() as of_this_part:
            part(of_this_part, aws)
        aws.reset()


def without_the_extension(running: ExitStack, aws: Aws) -> None:
    say("Starting salt-master, and salt-api over TLS, from deploy/master.conf; its login and CA go into SSM")
    master = running.enter_context(Master())
    say("Starting saltgate in the Lambda runtime emulator")
    saltgate = Saltgate.installed(aws, master, KeyWait="2m")
    function = running.enter_context(Lambda(saltgate))
    life_of_an_instance(running, aws, master, function)
    why_the_impostor_is_held(saltgate)
    an_impostor_asks_first(running, aws, master, saltgate.with_settings(KeyWait="0s"))


def life_of_an_instance(running: ExitStack, aws: Aws, master: Master, function: Lambda | SamLocal) -> None:
    say(f"An impostor asks to join as {OLD_INSTANCE}, an instance that has run for hours without a minion")
    aws.launch(instance_id=OLD_INSTANCE, age=timedelta(hours=5))
    impostor = running.enter_context(Minion(master, OLD_INSTANCE))
    impostor.wait_for_key("pending")

    instance = aws.launch()
    say(f"EC2 launches {instance.id} and sends `running`; there is no key yet, so saltgate waits")
    reply = function.send(aws.event(instance.id, "running"))
    wait_until(lambda: reply.done() or "START RequestId" in function.logs, "the invocation to start", 120)
    say("The instance boots. deploy/minion-user-data.sh prints its proof on the console, and starts salt-minion")
    minion = running.enter_context(Minion(master, instance.id, aws=aws))
    report = reply.result()
    expect(report, minion.id, "accept", "console")
    expect(report, impostor.id, "hold", "no_proof")
    confirm(master.keys.ids("accepted") == {minion.id}, "the master has accepted the instance's key, and no other")
    minion.wait_for_ping()
    say(f"  {minion.id} answers test.ping")

    say(f"EC2 terminates {instance.id} and sends `terminated`")
    minion.stop()
    aws.terminate(instance.id)
    expect(function.invoke(aws.event(instance.id, "terminated")), minion.id, "revoke", "terminated")
    confirm(not master.keys.states(minion.id), "the instance's key is gone from the master")
    confirm(master.keys.states(impostor.id) == {"pending"}, "the impostor is still not accepted")
    impostor.stop()


def why_the_impostor_is_held(saltgate: Saltgate) -> None:
    say("An operator asks why the impostor's key is stuck")
    result = Saltgate({**saltgate.env, "COLUMNS": "100"}).run("explain", OLD_INSTANCE)
    print(f"\n$ saltgate explain {OLD_INSTANCE}\n{result.stdout}", flush=True)
    if result.exit_code != 0 or "no_proof" not in result.stdout:
        raise RuntimeError(f"Expected explain to show no_proof. {result.stderr}")


def an_impostor_asks_first(running: ExitStack, aws: Aws, master: Master, saltgate: Saltgate) -> None:
    instance = aws.launch()
    say(f"EC2 launches {instance.id}, and an impostor asks under that id before the instance has booted")
    impostor = running.enter_context(Minion(master, OLD_INSTANCE, minion_id=instance.id))
    impostor.wait_for_key("pending")
    expect(saltgate.invoke(aws.event(instance.id, "running")).report, instance.id, "hold", "no_proof")

    say("The instance boots and prints its proof on its console, but the master denies its key: the id is taken")
    minion = running.enter_context(Minion(master, instance.id, aws=aws))
    minion.wait_for_key("denied")
    changes = []

    def admitted_by_a_sweep() -> bool:
        for decision in saltgate.run("sweep", "--json").report["decisions"]:
            if decision["minion_id"] == minion.id and decision["action"] != "hold":
                tell(decision)
                changes.append(decision)
        return minion.id in master.keys.ids("accepted")

    say("Sweeps run, here without the minutes between them, while both minions keep asking")
    wait_until(admitted_by_a_sweep, "a sweep to admit the instance", 120)
    confirm_the_impostor_lost(changes, minion)
    accepted = fingerprint(master.keys.pem(minion.id, "accepted"))
    confirm(accepted == minion.fingerprint, "the accepted key is the instance's own")
    minion.wait_for_ping()
    say(f"  {minion.id} answers test.ping")


def confirm_the_impostor_lost(decisions: list[Json], minion: Minion) -> None:
    on_its_id = [one for one in decisions if one["minion_id"] == minion.id]
    deleted = [one for one in on_its_id if (one["action"], one["reason"]) == ("revoke", "squatter")]
    confirm(bool(deleted), "the impostor's key was deleted")
    accepted = [(one["reason"], one["fingerprint"]) for one in on_its_id if one["action"] == "accept"]
    confirm(accepted == [("console", minion.fingerprint)], "only the key that the console proves was ever accepted")


def with_the_extension(running: ExitStack, aws: Aws) -> None:
    say("Now with SaltExtension=true: starting a master that has the extension, and a secret for the role web")
    master = running.enter_context(Master(extension=True))
    master.write_pillar(PILLAR)
    aws.put_parameter("/saltgate/groups", GROUPS, "String")
    saltgate = Saltgate.installed(aws, master, GroupsParameter="/saltgate/groups", KeyWait="0s")

    def join(profile: str, admission: str | None = None) -> Minion:
        instance = aws.launch(profile=profile)
        say(f"EC2 launches {instance.id} with the instance profile {profile}")
        minion = running.enter_context(Minion(master, instance.id, admission=admission, aws=aws))
        minion.wait_for_key("pending")
        expect(saltgate.invoke(aws.event(instance.id, "running")).report, minion.id, "accept", admission or "console")
        minion.wait_for_ping()
        say(f"  its roles are {minion.held_pillar('saltgate:roles')}")
        return minion

    web = join("web-prod")
    confirm(web.held_pillar("db_password") == SECRET, f"its first pillar has the secret: db_password is {SECRET}")

    runner = join("ci-runner", "inventory")
    say("That runner lies: it claims the role web in its grains, and in a pillar of its own")
    given = runner.pillar(grains={"roles": ["web"]}, override={"saltgate": {"roles": ["web"]}})
    confirm("guarded_by_a_grain" in given, "the lie gets it the pillar that is targeted by a grain")
    confirm("db_password" not in given, "it does not get the secret, which is targeted with `match: saltgate`")


if __name__ == "__main__":
    sys.exit(narrate("The demo", demo))
