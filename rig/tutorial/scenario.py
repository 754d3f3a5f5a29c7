"""Types each of the tutorial's commands, and checks what it prints and what it brings about."""

import json
import re
import stat
import textwrap
import tomllib
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rig.demo import confirm_the_impostor_lost
from rig.narration import confirm, say
from rig.saltgate import Json
from rig.tutorial import terminal
from rig.tutorial.page import PAGE, Step, steps
from rig.tutorial.world import World, start_world
from rig.wait import wait_until

MAX_COMMANDS = MAX_QUESTIONS = 5
_COMPILERS = "cargo rustc rustup cargo-lambda cc gcc clang zig"
# The page's examples, which the reader replaces.
_IMAGE, _SUBNET, _MINION_GROUP = "ami-0123456789abcdef0", "subnet-0123456789abcdef0", "sg-0123456789abcdef0"
_MASTER_GROUP, _INSTANCE = "sg-0d41c7e92b6a58f03", "i-0f3c9a1e7b2d45680"


def scenario(running: ExitStack, release: Path) -> None:
    page = steps(PAGE.read_text())
    numbered = [step for step in page if step.is_numbered]
    commands = [program for step in numbered for program in step.programs]
    say("Reading docs/tutorial.md")
    confirm(0 < len(commands) <= MAX_COMMANDS, f"it takes at most {MAX_COMMANDS} commands: {', '.join(commands)}")
    first = page.index(numbered[0])
    confirm([step.script for step in page[:first]] == ["make dist\ncd dist\n"], "only the build comes before them")

    reader = Reader(start_world(running, release, sweeps=False))
    found = reader.run(f"for name in {_COMPILERS}; do command -v $name || true; done").screen
    confirm(not found, f"the PATH has none of {_COMPILERS}")
    questions = sum(reader.follow(step) for step in numbered)
    confirm(reader.has_pinged, "the last of those commands got a real minion's answer")
    confirm(questions <= MAX_QUESTIONS, f"they asked at most {MAX_QUESTIONS} questions: {questions}")
    reader.launch_behind_an_impostor(next(step for step in numbered if "run-instances" in step.script))
    for step in page[first + len(numbered) :]:
        reader.follow(step)
    reader.finish()


class Reader:
    def __init__(self, world: World) -> None:
        self.has_pinged = False
        self._world = world
        vpc = world.vpc
        self._own = {_IMAGE: vpc.image, _SUBNET: vpc.subnet, _MINION_GROUP: vpc.minion_group}
        self._own |= {_MASTER_GROUP: vpc.master_group, "--port 8443": f"--port {world.master.proxy_port}"}
        # What must follow from a command, by some words of it.
        self._sequels: dict[str, Callable[[str], None]] = {
            "setup-master.sh": self._set_up,
            "sam deploy": self._deployed,
            "run-instances": self._launched,
            "test.ping": self._pinged,
            "terminate-instances": self._terminated,
            "delete-security-group": self._removed_from_aws,
            "systemctl restart salt-master": self._removed_from_master,
        }

    def run(self, script: str) -> terminal.Transcript:
        return terminal.run(script, self._world.workstation.folder, self._world.workstation.env)

    def follow(self, step: Step) -> int:
        """Returns how many questions it asked."""
        script = self._typed(step)
        say(step.heading)
        print(textwrap.indent(script, "    "), end="", flush=True)
        transcript = self.run(script)
        screen = transcript.screen.replace(str(self._world.master.root), "")
        missing = step.not_printed(screen)
        if step.shown is not None and missing is None and "\n...\n" in f"\n{step.shown}":
            print(f"      ({screen.count(chr(10))} lines)", flush=True)
        else:
            print(textwrap.indent(screen, "      "), end="", flush=True)
        if transcript.status != 0:
            raise RuntimeError(f"The command exited with {transcript.status}.")
        if missing is not None:
            raise RuntimeError(f"The tutorial shows this, which is not what was printed:\n{missing}")
        for words in [words for words in self._sequels if words in script]:
            self._sequels.pop(words)(screen)
        return transcript.questions

    def launch_behind_an_impostor(self, launch: Step) -> None:
        """A second instance, which is gone again before the page goes on."""
        fleet, keys = self._world.fleet, self._world.master.keys
        say("The same launch again, but this time an impostor asks first")
        fleet.with_impostors = True
        instance = self.run(self._typed(launch)).screen.strip()
        self._wait_until(lambda: instance in fleet.minions, f"{instance} to boot")
        minion = fleet.minions[instance]
        minion.wait_for_key("denied")
        confirm("accepted" not in keys.states(instance), "the impostor is held, and Salt denies the real minion")

        def admitted_by_a_sweep() -> bool:
            wait(fleet.sweep())
            return "accepted" in keys.states(instance)

        say("Sweeps run, here without the minutes between them, while both minions keep asking")
        self._wait_until(admitted_by_a_sweep, f"a sweep to admit {instance}")
        self._wait_for("accept", instance)
        confirm_the_impostor_lost(self._decisions, minion)
        minion.wait_for_ping()
        say(f"  {instance} answers test.ping")
        fleet.impostors[instance].stop()
        self._world.cloud.client("ec2").terminate_instances(InstanceIds=[instance])
        self._wait_until(lambda: not keys.states(instance), f"the keys of {instance} to go")

    def finish(self) -> None:
        if left := [*(f"The tutorial never runs `{words}`." for words in self._sequels), *self._world.fleet.failures]:
            raise RuntimeError(" ".join(left))

    def _typed(self, step: Step) -> str:
        script = step.script
        for example, own in self._own.items():
            script = script.replace(example, own)
        return script

    def _set_up(self, _: str) -> None:
        mode = stat.S_IMODE((self._world.workstation.folder / "setup.json").stat().st_mode)
        confirm(mode == 0o600, "only its owner can read setup.json")

    def _deployed(self, _: str) -> None:
        config = tomllib.loads((self._world.workstation.folder / "samconfig.toml").read_text())
        written = set(config["default"]["deploy"]["parameters"]["parameter_overrides"])
        deployed = {f'{name}="{value}"' for name, value in self._world.cloud.parameters("saltgate").items()}
        confirm(written <= deployed, f"the stack has the {len(written)} parameters that init wrote")
        confirm(not any(one.startswith("Admission=") for one in written), "Admission is not among them")

    def _launched(self, screen: str) -> None:
        instance = self._own[_INSTANCE] = screen.strip()
        self._wait_for("accept", instance)
        reasons = [one["reason"] for one in self._decisions if one["action"] == "accept"]
        confirm(reasons == ["console"], "the evidence was the proof on its console")
        minion = self._world.fleet.minions[instance]
        accepted = self._world.master.keys.pem(instance, "accepted")
        confirm(accepted.strip() == minion.public_key.strip(), "the master has accepted the instance's own key")
        facts = json.loads((self._world.master.config_dir / f"pki/master/saltgate/facts/{instance}.json").read_text())
        confirm(facts["facts"]["instance_id"] == instance, "the extension has stored the instance's facts")
        minion.wait_for_ping()

    def _pinged(self, screen: str) -> None:
        self.has_pinged = bool(re.fullmatch(rf"{self._own.get(_INSTANCE)}:\s+True\s*", screen))

    def _terminated(self, _: str) -> None:
        self._wait_for("revoke", self._own[_INSTANCE])
        confirm(not self._world.master.keys.states(self._own[_INSTANCE]), "its key is gone from the master")

    def _removed_from_aws(self, _: str) -> None:
        client = self._world.cloud.client
        keys = [
            client("kms").describe_key(KeyId=key["KeyId"])["KeyMetadata"] for key in client("kms").list_keys()["Keys"]
        ]
        left = [
            *client("lambda").list_functions()["Functions"],
            *client("ssm").describe_parameters()["Parameters"],
            *(key for key in keys if key["Description"].startswith("saltgate") and key["Enabled"]),
            *(
                one
                for one in client("ec2").describe_security_groups()["SecurityGroups"]
                if one["GroupName"] == "saltgate"
            ),
        ]
        confirm(not left, f"no function, parameter, key or security group of saltgate's is left{_such_as(left)}")

    def _removed_from_master(self, _: str) -> None:
        master = self._world.master
        folders = master.root / "etc", master.site_packages
        left = [path.name for folder in folders for path in folder.rglob("*saltgate*")]
        confirm(not left, f"no file of saltgate's is left on the master{_such_as(left)}")
        confirm("salt-master" in master.active and "salt-api" not in master.active, "it runs on without salt-api")

    @property
    def _decisions(self) -> list[Json]:
        return [one for report in self._world.fleet.reports for one in report["decisions"]]

    def _wait_for(self, action: str, instance: str) -> None:
        self._wait_until(
            lambda: any((one["action"], one["minion_id"]) == (action, instance) for one in self._decisions),
            f"the function to {action} {instance}",
        )

    def _wait_until(self, condition: Callable[[], bool], what: str) -> None:
        failures = self._world.fleet.failures
        wait_until(lambda: failures or condition(), what, 300)
        if failures:
            raise RuntimeError(failures[0])


def _such_as(left: list[Any]) -> str:
    return f", such as {left[0]}" if left else ""
