"""The job records: one file for each minion whose instance waits on a lifecycle hook, tied to one key.

A record that is closed stays for a while as an empty file, so that a slow caller cannot open it again.
"""

import json
import logging
import os
import re
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from saltext.saltgate import arguments, own_files
from saltext.saltgate.arguments import Wait
from saltext.saltgate.store import KeyStore

FORMAT = 1
# In seconds. A call that rests on an older listing changes nothing.
REMEMBERED = 3600
# In seconds. Tidying looks at every file, which is too much for each of many calls.
_TIDY_EVERY = 60
# In seconds, for a clock that was set back. A time that is further ahead is wrong, and would stall its minion.
_MOST_AHEAD = 60
_JID = re.compile(r"[0-9]{20}")

log = logging.getLogger(__name__)


@dataclass
class Record:
    """Its times are the master's own, in seconds."""

    fingerprint: str
    wait: Wait
    opened: float
    # The job id and the time of the last probe that was answered, if any, and of those since.
    probes: list[tuple[str, float]] = field(default_factory=list)
    # Of the states, with when they were last published.
    jid: str | None = None
    sent: float = 0
    # How often they were published again.
    resends: int = 0
    # Its result has let the instance go on, and must not do so for a later wait.
    continued: bool = False
    # The silence that the probes which were dropped after the second would add. An older record lacks it.
    pruned_silence: float = 0


def read_all(store: KeyStore, instances: Collection[str] | None) -> dict[str, Record]:
    """The records that `read` would give, for those instances or for all."""
    records = {}
    for path in _folder(store).glob("*.json"):
        name = path.stem
        # The file of a key that has gone is never replaced, so it would be reported as damaged again and again.
        if not arguments.is_id(name) or not os.path.lexists(f"{store.folders['accepted']}/{name}"):
            continue
        if record := read(store, name, instances):
            records[name] = record
    return records


def read(store: KeyStore, minion_id: str, instances: Collection[str] | None = None) -> Record | None:
    """The record, if it was opened for the key that is accepted now. A damaged one counts as none."""
    record = own_files.read(store, _name(minion_id), FORMAT, partial(_parsed, minion_id))
    if record is None or (instances is not None and record.wait["instance_id"] not in instances):
        return None
    return record if store.holds("accepted", minion_id, record.fingerprint) else None


def write(store: KeyStore, minion_id: str, record: Record) -> None:
    own_files.write(store, _name(minion_id), json.dumps({"version": FORMAT, **asdict(record)}))


def close(store: KeyStore, minion_id: str) -> None:
    """Removes the record, even a damaged one."""
    path, closed, now = store.own_folder / _name(minion_id), _closed_path(store, minion_id), time.time()
    if os.path.lexists(path):
        closed.touch()
        # The file system's own clock is coarser, and runs a little behind.
        os.utime(closed, (now, now))
        path.unlink()


def closed_at(store: KeyStore, minion_id: str) -> float:
    return _changed_at(_closed_path(store, minion_id))


def tidy(store: KeyStore) -> None:
    """Now and then, removes the old files of closed records, and of keys that have gone. It never fails."""
    tidied = _folder(store) / "tidied"
    if _changed_at(tidied) > time.time() - _TIDY_EVERY:
        return
    with suppress(OSError):
        tidied.touch()
    with store.locked():
        for path in _folder(store).glob("*"):
            try:
                is_old = path.lstat().st_mtime < time.time() - REMEMBERED
                if is_old and (path.suffix == ".closed" or read(store, path.stem) is None):
                    path.unlink()
            except OSError as error:
                log.warning("saltgate could not remove %s: %s", path, error)


def _parsed(minion_id: str, stored: Any) -> Record:
    if not isinstance(stored["continued"], bool) or not isinstance(stored["resends"], int) or stored["resends"] < 0:
        raise ValueError("continued is not true or false, or resends is not a count")
    return Record(
        arguments.fingerprint(minion_id, stored["fingerprint"]),
        arguments.wait(minion_id, stored["wait"]),
        _seconds(stored["opened"]),
        [(_jid(jid), _seconds(sent)) for jid, sent in stored["probes"]],
        None if stored["jid"] is None else _jid(stored["jid"]),
        _seconds(stored["sent"]),
        stored["resends"],
        stored["continued"],
        _seconds(stored.get("pruned_silence", 0)),
    )


def _jid(value: str) -> str:
    if not _JID.fullmatch(value):
        raise ValueError(f"{value!r} is not a job id")
    return value


def _seconds(value: float) -> float:
    if not 0 <= value <= time.time() + _MOST_AHEAD:
        raise ValueError(f"{value!r} is not a time that has passed")
    return value


def _changed_at(path: Path) -> float:
    """A file that is missing, or whose time is wrong, counts as too old to be remembered."""
    try:
        return _seconds(path.stat().st_mtime)
    except (OSError, ValueError):
        return time.time() - REMEMBERED


def _folder(store: KeyStore) -> Path:
    return store.own_folder / "jobs"


def _name(minion_id: str) -> str:
    return f"jobs/{minion_id}.json"


def _closed_path(store: KeyStore, minion_id: str) -> Path:
    return _folder(store) / f"{minion_id}.closed"
