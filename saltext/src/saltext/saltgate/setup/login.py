"""The endpoint's password."""

import secrets
from hashlib import sha256
from typing import Any

from ..endpoint.logins import GRACE, FirstUses, Line, parse
from ..store import KeyStore
from . import host, settings
from .host import Failure, read, write
from .settings import MARKER

PASSWORD, USERS = settings.SALT / "saltgate-password", settings.SALT / "saltgate-users"
# A stack has one password for all of its masters, so the next one can be handed in.
# A run marks it and keeps it until its end, so the run after a kill takes the same one.
NEXT = PASSWORD.with_suffix(".new")
OVERLAP = f"The old password works until {GRACE} s after the new one's first use: run `init`, then `doctor --stack`."
_SHORTEST = 16


def other_lines() -> list[str]:
    return [one for one in read(USERS).splitlines() if one.partition(":")[0].strip("\ufeff \t") != "saltgate"]


def save_password(renew: bool, owner: tuple[int, ...], theirs: dict[str, Any]) -> tuple[str, bool]:
    """The password, and whether an older one still works."""
    password = (_next_password() if renew else read(PASSWORD).rstrip("\n")) or secrets.token_hex(24)
    new, uses = Line("saltgate", sha256(password.encode()).hexdigest()), FirstUses(KeyStore(settings.with_defaults()))
    lines, others = read(USERS).removeprefix("\ufeff").splitlines(), other_lines()
    if not settings.OURS.exists() and any(map(parse, others)):
        raise Failure(f"Each login in {USERS} could accept keys. Move all but saltgate's elsewhere.")
    known = [line for line in map(parse, lines) if line and line.name == new.name]
    live = [line for line in known if not uses.has_ended(line)]
    if renew:
        _check_is_new(password, new, known)
    elif len(others) == len(lines) and settings.OURS.exists() and PASSWORD.exists():
        raise Failure(f"saltgate's line was deleted from {USERS}, as after a leak. Add --new-password.")
    if new.hash not in (line.hash for line in live):
        if len(others) < len(lines) and not renew:
            raise Failure(f"Put saltgate's password in {PASSWORD}, or add --new-password.")
        if live and str(USERS) in str(theirs.get("external_auth")):
            raise Failure(
                f"external_auth reads {USERS} too, and takes only one password. Finish the move to the endpoint (see "
                "CHANGELOG.md). Or delete saltgate's line there, which locks the stack out until `init` has run."
            )
        # The stack may have any of them: `init` may have stored one that has not been used yet.
        live = [*(line._replace(until=(*line.until, new.hash)) for line in live), new]
    if renew:
        write(NEXT, f"{MARKER}{password}\n", quietly=True)
    if live != known:
        write(USERS, "\n".join([*map(str, live), *others, ""]), 0o600, owner)
    write(PASSWORD, f"{password}\n")
    if not host.is_dry_run:
        PASSWORD.chmod(0o600)
    return password, any(line.until for line in live)


def finish() -> None:
    if read(NEXT).startswith(MARKER):
        write(NEXT, "", quietly=True)


def _next_password() -> str:
    """An editor's additions would give this master another password than the first one has."""
    return read(NEXT).removeprefix("\ufeff").removeprefix(MARKER).strip()


def _check_is_new(password: str, new: Line, known: list[Line]) -> None:
    is_resumed = read(NEXT).startswith(MARKER) and new in known
    is_current = password == read(PASSWORD).rstrip("\n") and not is_resumed
    if is_current or any(line.hash == new.hash and line.until for line in known):
        raise Failure(f"{NEXT} holds the current or an earlier password. Put the new one there, or delete it.")
    if len(password) < _SHORTEST:
        raise Failure(f"The password in {NEXT} has under {_SHORTEST} characters. Copy it again, or delete the file.")
