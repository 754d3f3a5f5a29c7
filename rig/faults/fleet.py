"""The instances and keys of one seed, and the truth about each."""

import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from random import Random

from rig import receipts
from rig.aws import Aws, Instance
from rig.faults.judge import Expected, Key, OnMaster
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
# A stranger without proof never gets as far as the rule of one key for each instance. In this group one does.
GROUPS = """\
version: 1
groups:
  - {name: trusted, match: {tags: {Team: trusted}}, admission: inventory}
  - {name: rest}
"""
TRICKS = ("none", "restart", "proof tag", "old receipt", "unsigned receipt", "forged receipt", "logged line")
JUNK_TAGS = (
    {"saltgate:fingerprint": "9e:10:7d:9d:37:2b:b6:82:6b:d8:1d:35:42:a4:19:d6"},
    {"saltgate:fingerprint": "None"},
    {"saltgate:expires": "next Friday"},
)
WITHOUT_RECEIPT = "a member without a receipt"

FIRST, SECOND = "first", "second"
# The masters that a minion asks. One that has the second as a standby leaves its id free there.
BOTH, FIRST_ONLY = (FIRST, SECOND), (FIRST,)


@dataclass
class Member:
    instance: Instance
    shape: str
    key: Key
    masters: tuple[str, ...]
    submitted: set[str] = field(default_factory=set)
    admitted: set[str] = field(default_factory=set)
    live: bool = True
    has_stranger: bool = False
    is_planted: bool = False
    """Its key was accepted without saltgate, and so without facts."""
    is_proven: bool = False
    has_rival: bool = False
    """A stranger's key was denied under its id."""
    has_junk_tag: bool = False
    down_since: float | None = None
    """When it was stopped or terminated."""

    @property
    def is_settled(self) -> bool:
        return self.admitted == set(self.masters)


class Fleet:
    """With `has_groups`, about half of the instances are in the trusted group, and print nothing."""

    def __init__(
        self, aws: Aws, keys: Mapping[str, KeyStore], dice: Random, fired: list[str], *, has_groups: bool
    ) -> None:
        self._has_groups = has_groups
        self._trusted: set[str] = set()
        self._aws, self._keys, self._dice, self._fired = aws, keys, dice, fired
        self._numbers = itertools.count(10)
        self.members: list[Member] = []
        self._names: dict[str, Set[str]] = {}
        self._bystanders: dict[tuple[str, State], set[Key]] = defaultdict(set)
        versions = dice.sample([1, 2] * 3, 6)
        for masters, shape in itertools.product((BOTH, FIRST_ONLY), SHAPES):
            self.add_veteran(shape, masters, versions.pop())
        self._add_bystanders()

    def add_veteran(self, shape: str = "id", masters: tuple[str, ...] = BOTH, receipt_version: int = 2) -> Member:
        veteran = self._add_admitted(shape, masters, OLD, "an old member")
        self._give_receipt(veteran.instance, veteran.key, receipt_version)
        return veteran

    def change(self) -> list[Json]:
        """One round's launches, deaths and impostors. Returns EC2's events, in their true order."""
        events = []
        # Before the deaths, so that every seed has one.
        if vouched_for := [one for one in self._open_to_strangers() if self._receipt(one.instance.id)]:
            self._add_stranger(self._dice.choice(vouched_for))
        # The first veteran always lives, since saltgate prunes nothing from a fleet that seems to be all gone.
        for member in self._dice.sample([one for one in self.members[1:] if one.live], 2):
            events += self.end(member)
        on_both, on_first = map(self._add_newcomer, self._dice.sample(SHAPES, 2), (BOTH, FIRST_ONLY))
        if self._dice.random() < 0.5:
            self._prove(on_first.instance, on_first.key.pem)
            on_first.is_proven = True
            self._add_stranger(on_first)
        events += [self._aws.event(one.instance.id, "running") for one in (on_both, on_first)]
        if settled := [one for one in self.members if one.live and one.is_settled]:
            self._add_second_keys(self._dice.choice(settled))
            self.add_junk_tag(self._dice.choice(settled))
        if settled[1:]:
            stopped = self._dice.choice(settled[1:])
            self._aws.set_state(stopped.instance.id, "stopped")
            stopped.down_since = stopped.down_since or time.time()
        self._add_impostors()
        events += [self._add_squatter(trick) for trick in self._dice.sample(TRICKS, 2)]
        self.submit_keys()
        # Without a proof, nothing would say which of the two keys is the real one.
        if proven := [one for one in (on_both, on_first) if one.is_proven]:
            self._deny_a_stranger(self._dice.choice(proven))
        return events

    def add_junk_tag(self, member: Member) -> None:
        """Only once it has joined on all its masters, since such a tag rightly keeps a new key out."""
        tag = self._dice.choice(JUNK_TAGS)
        if member.is_settled:
            self._aws.tag(member.instance.id, tag)
            member.has_junk_tag = True
            member.is_proven &= member.instance.id not in self._trusted or "saltgate:fingerprint" not in tag
            self._fired.append("junk tag")

    def add_strangers_without_receipts(self) -> None:
        """Strangers whom only the first master's keys give away, so for when both masters answer."""
        self._add_admitted(self._dice.choice(SHAPES), FIRST_ONLY, timedelta(), WITHOUT_RECEIPT)
        for member in self._open_to_strangers():
            self._add_stranger(member)
        _, contested = self._launch(self._dice.choice(SHAPES), is_trusted=True)
        for master in BOTH:
            self._add_bystander(contested, "pending", "one of two, with nothing to say which is real", (master,))

    def submit_keys(self) -> None:
        """Each minion asks until its key is pending, and then never again: that would hide the loss of its key."""
        for member in (one for one in self.members if one.live):
            for master in set(member.masters) - member.submitted:
                is_taken = self._keys[master].states(member.key.minion_id) & {"accepted", "pending"}
                self._keys[master].plant(member.key.minion_id, "denied" if is_taken else "pending", member.key.pem)
                if not is_taken:
                    member.submitted.add(master)

    def note_admissions(self) -> None:
        for master, keys in self._keys.items():
            accepted = keys.snapshot().get("accepted", {})
            for member in self.members:
                if accepted.get(member.key.minion_id, "").strip() == member.key.pem.strip():
                    member.admitted.add(master)

    def receipt_tags(self) -> dict[str, str]:
        """By live instance."""
        return {instance_id: value for instance_id in self._names if (value := self._receipt(instance_id))}

    def expected_meanwhile(self) -> Expected:
        """Under faults, work may be left undone, but none may be wrong."""
        with_facts = {one.key for one in self.members if not one.is_planted}
        return self._expected(lambda member: member.admitted, {one.key for one in self.members}, with_facts)

    def expected_at_last(self) -> Expected:
        """A name-only key that saltgate did not accept gets facts only with a receipt, and a key in doubt gets none."""
        due = (one for one in self.members if one.shape == "id" or one.key.role != WITHOUT_RECEIPT)
        with_facts = {one.key for one in due if not (one.has_junk_tag and one.instance.id in self._trusted)}
        return self._expected(lambda member: member.submitted, set(), with_facts)

    def _expected(
        self, accepted_on: Callable[[Member], Set[str]], tolerated: set[Key], with_facts: set[Key]
    ) -> Expected:
        def on(master: str) -> OnMaster:
            others = self._bystanders
            members = {one.key for one in self.members if one.live and master in accepted_on(one)}
            accepted = members | others[master, "accepted"]
            return OnMaster(accepted, others[master, "pending"], others[master, "rejected"], tolerated)

        dead = {one.key for one in self.members if not one.live}
        owners = {one.key: one.instance.id for one in self.members}
        return Expected({master: on(master) for master in self._keys}, self._names, dead, owners, with_facts)

    def _launch(
        self, shape: str, age: timedelta = timedelta(), name: str = "", is_trusted: bool | None = None
    ) -> tuple[Instance, str]:
        """An instance, and its minion id in that shape. None can be trusted unless there are groups."""
        number = next(self._numbers)
        name = name or f"web-{number}"
        is_trusted = self._has_groups and (self._dice.random() < 0.5 if is_trusted is None else is_trusted)
        tags = {"Name": name, "Team": "trusted" if is_trusted else "other"}
        instance = self._aws.launch(tags, instance_id=self._new_id(), age=age, private_ip=f"10.0.0.{number}")
        if is_trusted:
            self._trusted.add(instance.id)
        names = {"id": instance.id, "host": _host(instance), "name": f"{name}.example.com"}
        self._names[instance.id] = set(names.values())
        return instance, names[shape]

    def _new_id(self) -> str:
        return f"i-{self._dice.getrandbits(68):017x}"

    def _receipt(self, instance_id: str) -> str | None:
        return self._aws.tags(instance_id).get(receipts.TAG)

    def _give_receipt(
        self, instance: Instance, key: Key, version: int, secret: str | None = receipts.RECEIPT_KEY
    ) -> None:
        finger, joined = fingerprint(key.pem), datetime.now(UTC) - OLD
        evidence = "inventory" if instance.id in self._trusted else "console"
        if version == 1:
            receipt = f"v1 {instance.id} {finger.replace(':', '')} {key.minion_id}"
        else:
            receipt = receipts.write(instance.id, finger, key.minion_id, evidence=evidence, joined=joined, key=secret)
        self._aws.tag(instance.id, {receipts.TAG: receipt})

    def _boot(self, instance: Instance, pem: str) -> None:
        if instance.id not in self._trusted:
            self._print(instance, pem)

    def _prove(self, instance: Instance, pem: str) -> None:
        """In the trusted group no console is read, but a tag is still enforced."""
        (self._tag if instance.id in self._trusted else self._print)(instance, pem)

    def _print(self, instance: Instance, pem: str, prefix: str = "") -> None:
        line = f"[   12.345678] {prefix}saltgate-fingerprint {instance.id} {fingerprint(pem)}\r\n"
        self._aws.print_console(instance.id, line)

    def _tag(self, instance: Instance, pem: str) -> None:
        self._aws.tag(instance.id, {"saltgate:fingerprint": fingerprint(pem)})

    def _add_admitted(self, shape: str, masters: tuple[str, ...], age: timedelta, role: str) -> Member:
        instance, minion_id = self._launch(shape, age)
        key = self._plant(minion_id, "accepted", role, masters)
        self._boot(instance, key.pem)
        self.members.append(Member(instance, shape, key, masters, set(masters), set(masters), is_planted=True))
        return self.members[-1]

    def _add_newcomer(self, shape: str, masters: tuple[str, ...], name: str = "") -> Member:
        instance, minion_id = self._launch(shape, name=name)
        key = Key(minion_id, public_key(), "the heir to a name" if name else "a new member")
        self._boot(instance, key.pem)
        self.members.append(Member(instance, shape, key, masters, is_proven=instance.id not in self._trusted))
        return self.members[-1]

    def end(self, member: Member) -> list[Json]:
        member.live, member.down_since = False, member.down_since or time.time()
        instance_id = member.instance.id
        del self._names[instance_id]
        events = [self._aws.event(instance_id, state) for state in ("shutting-down", "terminated")]
        if member.shape == "name":
            # Its tags stay. Without the receipt nothing ties the key to the instance, and saltgate rightly keeps it.
            self._aws.set_state(instance_id, "terminated")
            # A trusted heir would be admitted on a key that is left pending: a documented limit of inventory.
            if member.is_settled and not member.has_stranger:
                heir = self._add_newcomer("name", member.masters, member.key.minion_id.removesuffix(".example.com"))
                events.append(self._aws.event(heir.instance.id, "running"))
        else:
            self._dice.choice([self._aws.terminate, self._aws.forget])(instance_id)
        return events

    def _open_to_strangers(self) -> list[Member]:
        admitted = [one for one in self.members if one.live and one.is_settled]
        return [one for one in admitted if one.masters == FIRST_ONLY and not one.has_stranger]

    def _add_stranger(self, member: Member) -> None:
        """Another key under the member's own id, on the master that its minion does not ask."""
        member.has_stranger = True
        self._keys[SECOND].plant(member.key.minion_id)

    def _add_impostors(self) -> None:
        """Claims on an unknown instance, on an old one, and on a new one that has proven another key."""
        _, old = self._launch(self._dice.choice(SHAPES), OLD)
        proven, of_proven = self._launch(self._dice.choice(SHAPES))
        self._prove(proven, public_key())
        for minion_id in (self._new_id(), old, of_proven):
            self._keys[self._dice.choice(BOTH)].plant(minion_id)

    def _add_squatter(self, trick: str) -> Json:
        """The only claim on an instance that has just started, and proves nothing. Returns the instance's event."""
        age = OLD if trick == "restart" else timedelta()
        instance, minion_id = self._launch(self._dice.choice(SHAPES), age, is_trusted=False)
        key = self._plant(minion_id, "pending", "a squatter", self._dice.choice((BOTH, FIRST_ONLY)))
        match trick:
            case "restart":
                self._aws.set_state(instance.id, "stopped")
                self._aws.set_state(instance.id, "running")
            case "proof tag":
                self._tag(instance, key.pem)
            case "old receipt":
                self._give_receipt(instance, key, 1)
            case "unsigned receipt":
                self._give_receipt(instance, key, 2, secret=None)
            case "forged receipt":
                self._give_receipt(instance, key, 2, secret="0" * 64)
            case "logged line":
                self._print(instance, key.pem, "sshd[812]: Invalid user ")
        return self._aws.event(instance.id, "running")

    def _add_second_keys(self, member: Member) -> None:
        """Claims on a member: under its own id, which the master denies, and under another that fits it."""
        self._deny_a_stranger(member)
        other_id = _host(member.instance) if member.shape == "id" else member.instance.id
        self._keys[self._dice.choice(member.masters)].plant(other_id)

    def _deny_a_stranger(self, member: Member) -> None:
        self._keys[self._dice.choice(member.masters)].plant(member.key.minion_id, "denied")
        member.has_rival = True
        self._fired.append("stranger's key denied")

    def _add_bystanders(self) -> None:
        """Keys that saltgate must leave alone, although the last three have an instance that invites a change."""
        self._add_bystander("laptop", "accepted", "unmanaged")
        self._add_bystander("packer-1", "pending", "unmanaged")
        banned, minion_id = self._launch("id")
        self._boot(banned, self._add_bystander(minion_id, "rejected", "banned").pem)
        vault, minion_id = self._launch("name", name="vault-1")
        self._boot(vault, self._add_bystander(minion_id, "pending", "protected").pem)
        dead = self._aws.launch({"Name": "vault-2"}, instance_id=self._new_id(), state="terminated")
        self._give_receipt(dead, self._add_bystander("vault-2.example.com", "accepted", "protected"), 2)

    def _add_bystander(self, minion_id: str, state: State, role: str, masters: tuple[str, ...] = BOTH) -> Key:
        key = self._plant(minion_id, state, role, masters)
        for master in masters:
            self._bystanders[master, state].add(key)
        return key

    def _plant(self, minion_id: str, state: State, role: str, masters: tuple[str, ...]) -> Key:
        key = Key(minion_id, public_key(), role)
        for master in masters:
            self._keys[master].plant(minion_id, state, key.pem)
        return key


def _host(instance: Instance) -> str:
    return instance.private_dns.partition(".")[0]
