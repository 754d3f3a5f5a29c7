"""What saltgate knows of each minion: one file for each, tied to one key."""

import hashlib
import json
import logging
from contextlib import suppress
from typing import Any

from saltext.saltgate import arguments, own_files
from saltext.saltgate.arguments import Facts, KeyFacts, Refusal
from saltext.saltgate.store import KeyStore, Options

FORMAT = 1

log = logging.getLogger(__name__)


def trusted(opts: Options, minion_id: str) -> Facts | None:
    """The minion's facts, if they were stored for the key that is accepted now."""
    if not arguments.is_id(minion_id):
        return None
    store = KeyStore(opts)
    try:
        store.check()
    except Refusal as refusal:
        # The files may be left from before the keys were moved elsewhere.
        log.error("saltgate gives out no facts: %s", refusal)
        return None
    key = store.read("accepted", minion_id)
    return read(store, minion_id, key.fingerprint) if key else None


def read(store: KeyStore, minion_id: str, fingerprint: str | None) -> Facts | None:
    """A damaged file counts as none, so the next sweep writes it again."""
    if fingerprint is None or not arguments.is_id(minion_id):
        return None

    def parse(stored: Any) -> Facts | None:
        known = arguments.facts(minion_id, stored["facts"])
        return known if arguments.fingerprint(minion_id, stored["fingerprint"]) == fingerprint else None

    return own_files.read(store, _name(minion_id), FORMAT, parse)


def write(store: KeyStore, key: KeyFacts) -> None:
    stored = {"version": FORMAT, "fingerprint": key.fingerprint, "facts": key.facts}
    own_files.write(store, _name(key.id), _canonical(stored))


def remove(store: KeyStore, minion_id: str) -> None:
    # A folder in the file's place holds no facts, and must not fail a revocation.
    with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
        (store.own_folder / _name(minion_id)).unlink()


def summary(facts: Facts) -> str:
    """Enough for saltgate to tell whether they are up to date, and which roles a change would take away."""
    digest = hashlib.sha256(_canonical(facts).encode()).hexdigest()
    return " ".join([digest, facts["instance_id"], facts["group"] or "", ",".join(facts["roles"])])


def _canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def _name(minion_id: str) -> str:
    return f"facts/{minion_id}.json"
