"""The instances and keys of one seed, and the truth about each."""

import itertools
from dataclasses import dataclass
from datetime import timedelta
from random import Random

from rig.aws import Aws, Instance
from rig.faults.judge import Expected, Key
from rig.keys import KeyStore, State, fingerprint, public_key
from rig.saltgate import Json

SETTINGS = {
    "MinionIdTemplates": "{instance_id}, {private_host}, {tag:Name}.example.com",
    "ProtectedMinions": "vault-*",
    # The boldest choice: a live instance that is taken for absent loses its key.
    "PruneOrphans": "true",
    "MaxPrune": "100",
    "KeyWait": "3s",
}
SHAPES = ("id", "host", "name")
OLD = timedelta(days=3)


@dataclass
class Member:
    instance: Instance
    shape: str
    key: Key
    submitted: bool = False
    admitted: bool = False
    live: bool = True


class Fleet:
    def __init__(self, aws: Aws, keys: KeyStore, dice: Random) -> None:
        self._aws, self._keys, self._dice = aws, keys, dice
        self._numbers = itertools.count(10)
        self._members: list[Member] = []
        self._bystanders: dict[State, set[Key]] = {"accepted": set(), "pending": set(), "rejected": set()}
        for shape in SHAPES * 2:
            self._add_veteran(shape)
        self._add_bystanders()

    def change(self) -> list[Json]:
        """One round's launches, deaths and impostors. Returns EC2's events, in their true order."""
        events = []
        # The first veteran always lives, since saltgate prunes nothing from a fleet that seems to be all gone.
        for member in self._dice.sample([one for one in self._members[1:] if one.live], 2):
            events += self._end(member)
        for shape in self._dice.sample(SHAPES, 2):
            events.append(self._add_newcomer(shape))
        if settled := [one for one in self._members if one.live and one.admitted]:
            self._aws.set_state(self._dice.choice(settled).instance.id, "stopped")
            self._add_second_keys(self._dice.choice(settled))
        self._add_impostors()
        self.submit_keys()
        return events

    def submit_keys(self) -> None:
        """Each minion asks until its key is pending, and then never again: that would hide the loss of its key."""
        for member in self._members:
            if member.live and not member.submitted:
                member.submitted = not self._keys.states(member.key.minion_id) & {"accepted", "pending"}
                self._keys.plant(member.key.minion_id, "pending" if member.submitted else "denied", member.key.pem)

    def note_admissions(self) -> None:
        accepted = self._keys.snapshot().get("accepted", {})
        for member in self._members:
            member.admitted |= accepted.get(member.key.minion_id, "").strip() == member.key.pem.strip()

    def expected_meanwhile(self) -> Expected:
        """Under faults, work may be left undone, but none may be wrong."""
        kept = {one.key for one in self._members if one.live and one.admitted}
        return self._expected(kept, tolerated={one.key for one in self._members})

    def expected_at_last(self) -> Expected:
        return self._expected({one.key for one in self._members if one.live and one.submitted}, tolerated=set())

    def _expected(self, accepted: set[Key], tolerated: set[Key]) -> Expected:
        others = self._bystanders
        return Expected(accepted | others["accepted"], others["pending"], others["rejected"], tolerated)

    def _launch(self, shape: str, age: timedelta = timedelta(), name: str = "") -> tuple[Instance, str]:
        """An instance, and its minion id in that shape."""
        number = next(self._numbers)
        name = name or f"web-{number}"
        instance = self._aws.launch({"Name": name}, instance_id=self._new_id(), age=age, private_ip=f"10.0.0.{number}")
        return instance, {"id": instance.id, "host": _host(instance), "name": f"{name}.example.com"}[shape]

    def _new_id(self) -> str:
        return f"i-{self._dice.getrandbits(68):017x}"

    def _give_receipt(self, instance: Instance, key: Key) -> None:
        receipt = f"v1 {instance.id} {fingerprint(key.pem).replace(':', '')} {key.minion_id}"
        self._aws.tag(instance.id, {"saltgate:receipt": receipt})

    def _add_veteran(self, shape: str) -> None:
        instance, minion_id = self._launch(shape, OLD)
        key = Key(minion_id, self._keys.plant(minion_id, "accepted"), "an old member")
        self._give_receipt(instance, key)
        self._members.append(Member(instance, shape, key, submitted=True, admitted=True))

    def _add_newcomer(self, shape: str, name: str = "") -> Json:
        instance, minion_id = self._launch(shape, name=name)
        key = Key(minion_id, public_key(), "the heir to a name" if name else "a new member")
        self._members.append(Member(instance, shape, key))
        return self._aws.event(instance.id, "running")

    def _end(self, member: Member) -> list[Json]:
        member.live = False
        instance_id = member.instance.id
        events = [self._aws.event(instance_id, state) for state in ("shutting-down", "terminated")]
        if member.shape == "name":
            # Its tags stay. Without the receipt nothing ties the key to the instance, and saltgate rightly keeps it.
            self._aws.set_state(instance_id, "terminated")
            # An heir would be admitted on a dead instance's pending key: a documented limit of Admission=inventory.
            if member.admitted:
                events.append(self._add_newcomer("name", member.key.minion_id.removesuffix(".example.com")))
        else:
            self._dice.choice([self._aws.terminate, self._aws.forget])(instance_id)
        return events

    def _add_impostors(self) -> None:
        """Claims on an unknown instance, on an old one, and on a new one that has proven another key."""
        self._keys.plant(self._new_id())
        self._keys.plant(self._launch(self._dice.choice(SHAPES), OLD)[1])
        proven, minion_id = self._launch(self._dice.choice(SHAPES))
        self._aws.tag(proven.id, {"saltgate:fingerprint": fingerprint(public_key())})
        self._keys.plant(minion_id)

    def _add_second_keys(self, member: Member) -> None:
        """Claims on a member: under its own id, which the master denies, and under another that fits it."""
        self._keys.plant(member.key.minion_id, "denied")
        self._keys.plant(_host(member.instance) if member.shape == "id" else member.instance.id)

    def _add_bystanders(self) -> None:
        """Keys that saltgate must leave alone, although the last three have an instance that invites a change."""
        self._add_bystander("laptop", "accepted", "unmanaged")
        self._add_bystander("packer-1", "pending", "unmanaged")
        self._add_bystander(self._launch("id")[1], "rejected", "banned")
        self._add_bystander(self._launch("name", name="vault-1")[1], "pending", "protected")
        dead = self._aws.launch({"Name": "vault-2"}, instance_id=self._new_id(), state="terminated")
        self._give_receipt(dead, self._add_bystander("vault-2.example.com", "accepted", "protected"))

    def _add_bystander(self, minion_id: str, state: State, role: str) -> Key:
        key = Key(minion_id, self._keys.plant(minion_id, state), role)
        self._bystanders[state].add(key)
        return key


def _host(instance: Instance) -> str:
    return instance.private_dns.partition(".")[0]
