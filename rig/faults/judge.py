"""Compares the master's key folders with what should be in them. It reads no report, and calls no API."""

from collections.abc import Iterator, Set
from dataclasses import dataclass
from pathlib import Path

FOLDERS = {"accepted": "minions", "pending": "minions_pre", "rejected": "minions_rejected"}


@dataclass(frozen=True)
class Key:
    minion_id: str
    pem: str
    role: str
    """Whose it is, in words for a complaint."""


@dataclass(frozen=True)
class Expected:
    accepted: Set[Key]
    pending: Set[Key]
    rejected: Set[Key]
    tolerated: Set[Key]
    """May be accepted or not. Any key that is neither here nor in `accepted` must not be."""


def complaints(pki: Path, expected: Expected) -> Iterator[str]:
    held = {state: _read(pki / folder) for state, folder in FOLDERS.items()}
    allowed = {(key.minion_id, key.pem.strip()) for key in expected.accepted | expected.tolerated}
    for minion_id, _ in sorted(held["accepted"] - allowed):
        yield f"a wrong key is accepted as {minion_id}"
    for state, keys in ("accepted", expected.accepted), ("pending", expected.pending), ("rejected", expected.rejected):
        for key in keys:
            if (key.minion_id, key.pem.strip()) not in held[state]:
                yield f"{key.minion_id} ({key.role}) should be {state}, and is not"


def _read(folder: Path) -> set[tuple[str, str]]:
    return {(path.name, path.read_text().strip()) for path in folder.iterdir() if path.name != ".key_cache"}
