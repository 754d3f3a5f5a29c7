"""The words that the scenarios are written in."""

import json
import re
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from datetime import timedelta

from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_pem_public_key

from rig import receipts
from rig.aws import Aws, Instance
from rig.emulator import Lambda
from rig.keys import KeyStore, fingerprint
from rig.saltgate import Json, Payload, Result, Saltgate

NOBODY = "i-0123456789abcdef0"
"""An instance id that EC2 does not know."""
YOUNG, LATE, INSIDE, DEAD = (f"i-0{letter * 16}" for letter in "abcd")
FLEET = {YOUNG: "pending", LATE: "pending"} | dict.fromkeys([INSIDE, DEAD, NOBODY, "laptop"], "accepted")
"""The keys of the fixture `fleet`."""

OLD = timedelta(days=3)
"""An age far beyond AdmissionWindow."""
RECEIPT = receipts.TAG
DEFAULT = {"Admission": ""}
"""Leaves the admission unset, which the fixture `gate` does not."""
STALE = timedelta(minutes=3)
"""The age of a preseed claim that a sweep takes for abandoned."""
SWEEP = {"action": "sweep"}
SHOP, LAB = "111122223333", "444455556666"
"""Accounts other than saltgate's own."""
IRELAND = "eu-west-1"
HOP = "arn:aws:iam::777788889999:role/saltgate-hop"
BY_NAME = {"MinionIdTemplates": "{tag:Name}"}
HOOKS = "salt-launch,salt-drain"
"""The lifecycle hooks of the samples in events/."""
GROUPS = "/saltgate/groups"
"""The SSM parameter with the groups."""
EKS = 'name: eks, match: {tags: {"eks:cluster-name": "*"}}, admission: never'
WEB = 'name: web, match: {profiles: web-prod}, ids: "web-{instance_id}", admission: tag, roles: [web, prod]'
CI = 'name: ci, match: {auto_scaling_groups: "ci-*"}, ids: "ci-{instance_id}"'
WINDOWS = 'name: windows, match: {profiles: windows}, ids: "EC2AMAZ-*"'
"""Groups, as `document` takes them."""
EKS_NODE, RUNNER = {"eks:cluster-name": "shop"}, {"aws:autoscaling:groupName": "ci-linux"}
"""The tags of an instance in the group eks, and of one in ci."""


def receipt(instance_id: str, key: str, minion_id: str | None = None, evidence: str = "inventory") -> dict[str, str]:
    """The tag of an instance that joined with this key."""
    return {RECEIPT: receipts.write(instance_id, fingerprint(key), minion_id, evidence=evidence)}


def receipt_v1(instance_id: str, key: str, minion_id: str | None = None) -> dict[str, str]:
    """The same as the first release wrote it, and as anyone who may tag can."""
    return {RECEIPT: f"v1 {instance_id} {fingerprint(key).replace(':', '')} {minion_id or instance_id}"}


def has_receipt(aws: Aws, instance_id: str, key: str, minion_id: str | None = None) -> bool:
    """Whether the instance has a signed receipt for this key."""
    found = receipts.read(aws.tags(instance_id)[RECEIPT])
    about = (instance_id, minion_id or instance_id, fingerprint(key))
    return found.is_signed and (found.instance_id, found.minion_id, found.fingerprint) == about


def member(aws: Aws, keys: KeyStore, name: str) -> Instance:
    """An old instance that joined under its Name tag, and has its receipt."""
    instance = aws.launch({"Name": name}, age=OLD)
    aws.tag(instance.id, receipt(instance.id, keys.plant(name, "accepted"), name))
    return instance


def document(*groups: str) -> str:
    """A groups document. Each group is the inside of a YAML flow mapping, and the first is at line 3."""
    return "version: 1\ngroups:\n" + "".join(f"  - {{{group}}}\n" for group in groups)


def member_role(account: str) -> str:
    return f"arn:aws:iam::{account}:role/saltgate-member"


def publish(aws: Aws, mode: str, instance_id: str, key: str) -> None:
    """Gives the proof that the boot script would."""
    if mode == "tag":
        aws.tag(instance_id, {"saltgate:fingerprint": fingerprint(key)})
    else:
        aws.print_console(instance_id, f"saltgate-fingerprint {instance_id} {fingerprint(key)}\n")


def seed(instance_id: str) -> str:
    """The name of an instance's preseed parameter."""
    return f"/saltgate/keys/{instance_id}"


def abandon_claim(aws: Aws, instance_id: str, age: timedelta = STALE) -> None:
    aws.put_parameter(seed(instance_id), "pending")
    aws.set_parameter_age(seed(instance_id), age)


def assert_seeded(aws: Aws, keys: KeyStore, instance_id: str) -> None:
    """The parameter holds the private half of the key that the master accepted, and the receipt names that key."""
    assert aws.parameter(seed(instance_id)) not in (None, "pending")
    stored, accepted = json.loads(aws.parameter(seed(instance_id))), keys.pem(instance_id, "accepted")
    assert load_pem_private_key(stored["private_key"].encode(), None).public_key() == load_pem_public_key(
        accepted.encode()
    )
    assert (stored["id"], fingerprint(stored["public_key"])) == (instance_id, fingerprint(accepted))
    assert keys.states(instance_id) == {"accepted"}
    assert has_receipt(aws, instance_id, accepted)


def states(keys: KeyStore) -> dict[str, str]:
    """Each id on the master with its state, or with its states as in `pending+denied`."""
    held = keys.snapshot()
    return {name: "+".join(state for state in held if name in held[state]) for ids in held.values() for name in ids}


def verdicts(report: Json) -> dict[str, str]:
    """`action/reason` for each key, and for each instance that has none."""
    found = {one["minion_id"] or one["instance_id"]: f"{one['action']}/{one['reason']}" for one in report["decisions"]}
    assert len(found) == len(report["decisions"]), f"a key has two decisions: {report}"
    return found


def records(function: Lambda) -> list[Json]:
    """The function's log lines. The emulator's own are not JSON."""
    return [json.loads(line) for line in function.logs.split("\n") if line.startswith("{")]


def metrics(function: Lambda) -> dict[str, list[int]]:
    """Each metric's values, from the records in CloudWatch's embedded metric format."""
    found = {}
    for record in filter(lambda record: "_aws" in record, records(function)):
        for group in record["_aws"]["CloudWatchMetrics"]:
            assert group["Namespace"] == "Saltgate"
            for dimensions in group["Dimensions"]:
                for metric in group["Metrics"]:
                    name = "/".join([metric["Name"], *(record[dimension] for dimension in dimensions)])
                    found.setdefault(name, []).append(record[metric["Name"]])
    return found


def unwrapped(text: str) -> str:
    return " ".join(text.split())


def sole_error(run: Result, exit_code: int) -> str:
    """The one line that a failed command prints on standard error."""
    assert (run.exit_code, run.stderr.count("\n")) == (exit_code, 1), run
    assert run.stderr.startswith("error: ")
    return run.stderr


def variable(setting: str) -> str:
    return "SALTGATE" + re.sub("[A-Z]", r"_\g<0>", setting).upper()


class Run(Result):
    @property
    def verdicts(self) -> dict[str, str]:
        return verdicts(self.report)

    @property
    def decision(self) -> Json:
        [only] = self.report["decisions"]
        return only

    @property
    def hook(self) -> Json:
        [only] = self.report["hooks"]
        return only

    @property
    def error(self) -> Json:
        [only] = self.report["errors"]
        return only

    @property
    def warning(self) -> Json:
        [only] = self.report["warnings"]
        return only


class Gate:
    """saltgate, installed. It keeps all that saltgate printed, so that it can be searched for secrets."""

    def __init__(self, aws: Aws, saltgate: Saltgate) -> None:
        self.output = ""
        self._aws = aws
        self._saltgate = saltgate

    def configure(self, **settings: str) -> None:
        """For every run from now on."""
        self._saltgate = self._saltgate.with_settings(**settings)

    def store_groups(self, *groups: str) -> None:
        """Stores them as `document` writes them, and goes by them from now on."""
        self.store_document(document(*groups))

    def store_document(self, text: str) -> None:
        self._aws.put_parameter(GROUPS, text, "String")
        self.configure(GroupsParameter=GROUPS)

    def send(self, instance_id: str, state: str, scope: Aws | None = None, **settings: str) -> Run:
        """An event that must succeed, from saltgate's own account and region unless `scope` is another."""
        return self.deliver((scope or self._aws).event(instance_id, state), **settings)

    def deliver(self, event: Payload, **settings: str) -> Run:
        """Any event, which must succeed."""
        run = self.invoke(event, **settings)
        assert run.exit_code == 0, run
        assert run.report["errors"] == []
        return run

    def send_failing(self, instance_id: str, state: str, **settings: str) -> Run:
        run = self.invoke(self._aws.event(instance_id, state), **settings)
        assert run.exit_code == 1, run
        return run

    def command(self, *words: str, **settings: str) -> Run:
        """A command such as `sweep`, which must succeed."""
        run = self.run(*words, "--json", **settings)
        assert run.exit_code == 0, run
        assert run.report["errors"] == []
        return run

    def command_failing(self, *words: str, **settings: str) -> Run:
        run = self.run(*words, "--json", **settings)
        assert run.exit_code == 1, run
        return run

    def invoke(self, payload: Payload, **settings: str) -> Run:
        return self._kept(self._saltgate.invoke(payload, **settings))

    def measure(self, payload: Json) -> tuple[Run, float]:
        """An invocation, and its peak memory in MiB."""
        result, peak = self._saltgate.measure(payload)
        return self._kept(result), peak

    def at_once(self, payloads: list[Payload]) -> list[Run]:
        with ExitStack() as stack:
            started = [stack.enter_context(self._saltgate.start(payload)) for payload in payloads]
            return [self._kept(run.result()) for run in started]

    def killed(self, payload: Payload, when: Callable[[Callable[[], None]], None]) -> None:
        """An invocation that dies. `when` is handed the kill, to hook it to some call."""
        victim = Future()
        when(lambda: victim.result(timeout=30).signal_group(signal.SIGKILL))
        with self._saltgate.start(payload) as run:
            victim.set_result(run)
            assert self._kept(run.result()).exit_code == -signal.SIGKILL

    def run(self, *arguments, stdin: bytes = b"", **settings: str) -> Run:
        return self._kept(self._saltgate.with_settings(**settings).run(*arguments, stdin=stdin))

    @contextmanager
    def as_lambda(self, timeout: int = 120, **settings: str) -> Iterator[Lambda]:
        with Lambda(self._saltgate.with_settings(**settings), timeout=timeout) as function:
            yield function
            self.output += function.logs

    @contextmanager
    def as_stack(self, name: str = "blue", timeout: int = 120, **settings: str) -> Iterator[Lambda]:
        """As a function that `--stack` finds."""
        with self.as_lambda(timeout, **settings) as function:
            self._aws.announce_stack(name, function.post)
            yield function

    @property
    def env(self) -> dict[str, str]:
        """For a shell in which saltgate runs locally."""
        return self._saltgate.env

    def _kept(self, result: Result) -> Run:
        self.output += result.stdout + result.stderr
        return Run(**vars(result))
