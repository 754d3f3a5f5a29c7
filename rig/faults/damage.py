"""Damage to the files that the extension keeps on a master."""

import secrets
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from random import Random

from rig.faults.fleet import Member
from rig.master import Master


class Damage:
    def __init__(self, masters: Mapping[str, Master], dice: Random, fired: list[str]) -> None:
        self.contents: set[bytes] = set()
        """What was written, by which the judge knows a file that has not been replaced yet."""
        self._masters, self._dice, self._fired = masters, dice, fired

    def facts(self) -> None:
        """One file on each master that has any."""
        for master in self._masters.values():
            if sound := sorted(one for one in master.facts_dir.glob("*.json") if one.read_bytes() not in self.contents):
                self._spoil(self._dice.choice(sound))
                self._fired.append("facts damaged")

    def job_record(self, master: str, member: Member) -> None:
        # saltgate is running, and may have just closed the record.
        with suppress(FileNotFoundError):
            self._spoil(self._record(self._masters[master], member))

    def block_job_record(self, member: Member) -> None:
        """A folder in its place keeps it from being written, even by root."""
        for master in self._masters.values():
            self._record(master, member).unlink(missing_ok=True)
            (self._record(master, member) / "in the way").mkdir(parents=True)
        self._fired.append("job record unwritable")

    def _record(self, master: Master, member: Member) -> Path:
        return master.jobs_dir / f"{member.key.minion_id}.json"

    def _spoil(self, path: Path) -> None:
        sound = path.read_bytes()
        at = sound.find(b'"i-') + 6
        # The first is no instance id, and the second is another instance's.
        letters = [b"z", b"1" if sound[at : at + 1] == b"0" else b"0"]
        misspelt = [sound[:at] + letter + sound[at + 1 :] for letter in letters]
        content = self._dice.choice([*misspelt, bytes(len(sound)), sound[: len(sound) // 2]])
        self.contents.add(content)
        draft = path.parent.parent / f"draft-{secrets.token_hex(8)}"
        draft.write_bytes(content)
        draft.replace(path)
