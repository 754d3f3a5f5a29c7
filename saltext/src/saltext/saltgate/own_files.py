"""The extension's own JSON files: facts and job records. A damaged one counts as none, until a write replaces it."""

import json
import logging
import os
import stat
from collections.abc import Callable
from typing import Any, TypeVar

from saltext.saltgate.arguments import Refusal
from saltext.saltgate.store import KeyStore

# In bytes. It is several times the largest request that salt-api takes.
_LARGEST = 8 << 20

T = TypeVar("T")

log = logging.getLogger(__name__)


def read(store: KeyStore, name: str, version: int, parse: Callable[[Any], T]) -> T | None:
    """`name` is a path within the extension's folder. `parse` must check every member, and raise if one is wrong."""
    path = f"{store.own_folder}/{name}"
    try:
        stored = json.loads(_content(path))
        if stored["version"] != version:
            raise ValueError(f"its version is {stored['version']!r}, and this extension reads {version}")
        return parse(stored)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError, TypeError, RecursionError, Refusal) as error:
        log.warning("saltgate ignores %s until it is replaced: %s: %.300s", path, type(error).__name__, error)
        store.damaged.add(name)
        return None


def write(store: KeyStore, name: str, text: str) -> None:
    path = store.own_folder / name
    with store.draft(text) as draft:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        draft.replace(path)


def _content(path: str) -> bytes:
    # A pipe would hold the worker for ever.
    file = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        status = os.fstat(file)
        if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST:
            raise ValueError(f"it is not a file of at most {_LARGEST} bytes")
        return os.read(file, status.st_size)
    finally:
        os.close(file)
