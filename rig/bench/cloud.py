"""EC2, Auto Scaling, and the little of SSM and STS that saltgate needs. moto is too slow for a large fleet."""

import base64
import fnmatch
import itertools
import json
import re
import secrets
import threading
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from rig import receipts
from rig.aws.auto_scaling import AutoScaling
from rig.bench import console
from rig.bench.server import KeepAliveServer
from rig.keys import fingerprint
from rig.loopback import Reply, Request
from rig.paths import ROOT

ACCOUNT, REGION = "123456789012", "us-east-1"
RECORD = Path(__file__).with_name("instance.xml").read_text()
SWEEP = json.loads((ROOT / "events/sweep.json").read_text())
STATE_CODES = {"running": 16, "shutting-down": 32}
# The access key of an assumed role is this, and then its account.
ROLE_KEY = "ASIA"
TOKEN_LENGTH = 1000
# In each scope: a burst, and then so many each second.
RATE_LIMITS = {"DescribeInstances": (100, 20), "GetConsoleOutput": (100, 20), "CreateTags": (100, 10)}


class Scope(NamedTuple):
    account: str
    region: str


HOME = Scope(ACCOUNT, REGION)


@dataclass
class Instance:
    id: str
    scope: Scope
    ip: str
    launched: str
    state: str = "running"
    tags: dict[str, str] = field(default_factory=dict)
    proof: str | None = None
    """The fingerprint on its console."""
    is_spot: bool = False

    def xml(self) -> str:
        tags = "".join(f"<item><key>{key}</key><value>{value}</value></item>" for key, value in self.tags.items())
        dns = f"ip-{self.ip.replace('.', '-')}.ec2.internal"
        state = {"state": self.state, "code": STATE_CODES[self.state]}
        state["lifecycle"] = "<instanceLifecycle>spot</instanceLifecycle>" if self.is_spot else ""
        return RECORD.format(hex=self.id[2:], ip=self.ip, dns=dns, launched=self.launched, tags=tags, **state)

    def filtered_by(self, name: str) -> str | None:
        match name:
            case "instance-id":
                return self.id
            case "instance-state-name":
                return self.state
            case "launch-time":
                return self.launched
            case _ if name.startswith("tag:"):
                return self.tags.get(name[4:])
        raise ValueError(f"The stand-in for EC2 has no filter {name}.")


class Bucket:
    def __init__(self, burst: int, rate: int) -> None:
        self._burst, self._rate = burst, rate
        self._tokens, self._filled = float(burst), time.monotonic()

    def take(self) -> bool:
        now = time.monotonic()
        self._tokens, self._filled = min(self._burst, self._tokens + (now - self._filled) * self._rate), now
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True


class Cloud:
    def __init__(self) -> None:
        self.parameters: dict[str, str] = {}
        self._lock = threading.Lock()
        self.reset()
        self._server = KeepAliveServer(self._answer)
        self.env = {
            "AWS_ENDPOINT_URL": self._server.url,
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_REGION": REGION,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def close(self) -> None:
        self._server.close()

    def reset(self) -> None:
        with self._lock:
            self.instances: dict[str, Instance] = {}
            self.calls: Counter[str] = Counter()
            """Calls to EC2 by action, the throttled ones included."""
            self.auto_scaling = AutoScaling()
            self.auto_scaling_calls: Counter[str] = Counter()
            self.throttled: Counter[str] = Counter()
            self.sts_calls = 0
            self.reply_seconds = 0.0
            self._by_scope: dict[Scope, dict[str, Instance]] = defaultdict(dict)
            self._addresses = itertools.count(int(IPv4Address("10.0.0.4")))
            self._buckets: dict[Scope, dict[str, Bucket]] = defaultdict(
                lambda: {action: Bucket(*limit) for action, limit in RATE_LIMITS.items()}
            )

    def launch(self, age: timedelta = timedelta(), scope: Scope = HOME) -> str:
        launched = (datetime.now(UTC) - age).strftime("%Y-%m-%dT%H:%M:%S.000Z")
        instance_id = f"i-0{secrets.token_hex(8)}"
        with self._lock:
            instance = Instance(instance_id, scope, str(IPv4Address(next(self._addresses))), launched)
            self.instances[instance_id] = self._by_scope[scope][instance_id] = instance
        return instance_id

    def prove(self, instance_id: str, pem: str, admission: str = "") -> None:
        """Does what the boot script would. The instance's own call to set a tag takes nothing from EC2's rate."""
        instance = self.instances[instance_id]
        with self._lock:
            if admission == "tag":
                instance.tags["saltgate:fingerprint"] = fingerprint(pem)
            else:
                instance.proof = fingerprint(pem)

    def record_join(self, instance_id: str, pem: str, minion_id: str | None = None) -> None:
        """Leaves the proof and the signed receipt of an instance that joined as it started."""
        self.prove(instance_id, pem)
        instance = self.instances[instance_id]
        joined = datetime.fromisoformat(instance.launched)
        instance.tags[receipts.TAG] = receipts.write(instance_id, fingerprint(pem), minion_id, joined=joined)

    def terminate(self, instance_id: str) -> dict[str, Any]:
        """Returns the first of its events."""
        instance = self.instances[instance_id]
        instance.state = "shutting-down"
        return _event(instance_id, instance.state, instance.scope)

    def forget(self, instance_id: str) -> None:
        with self._lock:
            del self._by_scope[self.instances.pop(instance_id).scope][instance_id]

    def _answer(self, request: Request) -> Reply:
        if self.reply_seconds:
            time.sleep(self.reply_seconds)
        if request.headers.get("x-amz-target") == "AmazonSSM.GetParameter":
            value = self.parameters[json.loads(request.body)["Name"]]
            return Reply(200, json.dumps({"Parameter": {"Value": value}}).encode())
        form = dict(parse_qsl(request.body.decode()))
        action = form["Action"]
        # The signature has Credential=KEY/DATE/REGION/SERVICE/aws4_request.
        key, _, region, service, *_ = request.headers["authorization"].partition("Credential=")[2].split("/")
        scope = Scope(key.removeprefix(ROLE_KEY) if key.startswith(ROLE_KEY) else ACCOUNT, region)
        with self._lock:
            if service == "sts":
                self.sts_calls += 1
                return _xml(200, f"{action}Response", f"<{action}Result>{_sts(form)}</{action}Result>")
            if service == "autoscaling":
                self.auto_scaling_calls[action] += 1
                return self.auto_scaling.answer(*scope, action, form)
            self.calls[action] += 1
            if not self._buckets[scope][action].take():
                self.throttled[action] += 1
                return _xml(503, "Response", "<Errors><Error><Code>RequestLimitExceeded</Code></Error></Errors>")
            serve = {"CreateTags": self._tag, "DescribeInstances": self._describe, "GetConsoleOutput": self._console}
            return _xml(200, f"{action}Response", serve[action](scope, form))

    def _console(self, scope: Scope, form: dict[str, str]) -> str:
        instance = self._by_scope[scope][form["InstanceId"]]
        output = base64.b64encode(console.text(instance.id, instance.proof).encode()).decode()
        return f"<instanceId>{instance.id}</instanceId><output>{output}</output>"

    def _tag(self, scope: Scope, form: dict[str, str]) -> str:
        self._by_scope[scope][form["ResourceId.1"]].tags[form["Tag.1.Key"]] = form["Tag.1.Value"]
        return "<return>true</return>"

    def _describe(self, scope: Scope, form: dict[str, str]) -> str:
        found = list(self._by_scope[scope].values())
        for prefix in (key.removesuffix("Name") for key in form if key.endswith(".Name")):
            values = {value for key, value in form.items() if key.startswith(f"{prefix}Value.")}
            name, fits = form[f"{prefix}Name"], _any_of(values)
            found = [one for one in found if (value := one.filtered_by(name)) is not None and fits(value)]
        start = int(form.get("NextToken", 0))
        end = start + int(form.get("MaxResults", len(found)))
        token = f"<nextToken>{end}</nextToken>" if end < len(found) else ""
        return f"<reservationSet>{''.join(instance.xml() for instance in found[start:end])}</reservationSet>{token}"


def _any_of(values: set[str]) -> Callable[[str], object]:
    """With EC2's wildcards, * and ?. Trying each value in turn would add the stand-in's own time to the figures."""
    if not any("*" in value or "?" in value for value in values):
        return values.__contains__
    return re.compile("|".join(map(fnmatch.translate, values))).match


def running(instance_id: str, scope: Scope = HOME) -> dict[str, Any]:
    return _event(instance_id, "running", scope)


def spot_warning(instance_id: str) -> dict[str, Any]:
    return _event(instance_id, "spot-warning", HOME)


def _event(instance_id: str, name: str, scope: Scope) -> dict[str, Any]:
    """The sample of that name, as EventBridge would send it now."""
    sample = (ROOT / f"events/{name}.json").read_text().replace(ACCOUNT, scope.account).replace(REGION, scope.region)
    event = json.loads(sample.replace(json.loads(sample)["detail"]["instance-id"], instance_id))
    return {**event, "id": str(uuid.uuid4()), "time": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")}


def _sts(form: dict[str, str]) -> str:
    if form["Action"] == "GetCallerIdentity":
        return f"<Account>{ACCOUNT}</Account><Arn>arn:aws:sts::{ACCOUNT}:assumed-role/saltgate/bench</Arn>"
    return (
        f"<Credentials><AccessKeyId>{ROLE_KEY}{form['RoleArn'].split(':')[4]}</AccessKeyId>"
        f"<SecretAccessKey>testing</SecretAccessKey><SessionToken>{'x' * TOKEN_LENGTH}</SessionToken>"
        f"<Expiration>{datetime.now(UTC) + timedelta(hours=1):%Y-%m-%dT%H:%M:%SZ}</Expiration></Credentials>"
    )


def _xml(status: int, element: str, content: str) -> Reply:
    return Reply(status, f"<{element}>{content}</{element}>".encode(), {"Content-Type": "text/xml"})
