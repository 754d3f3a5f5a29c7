"""Roles and the organization. They are played here, since moto's credentials do not tell who asked for them."""

import json
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from rig.loopback import Reply

ACCOUNT = "123456789012"
"""Where saltgate runs."""
ACCOUNTS_PER_PAGE = 2


@dataclass(frozen=True)
class Caller:
    access_key: str
    """The key that saltgate was started with."""
    roles: tuple[str, ...] = ()
    """The ARNs that it has assumed since, in order."""

    @property
    def account(self) -> str:
        return self.roles[-1].split(":")[4] if self.roles else ACCOUNT


class Access:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.organization = {ACCOUNT: "ACTIVE"}
        self.lifetime = timedelta(hours=1)
        self._sessions: dict[str, Caller] = {}

    def caller(self, access_key: str) -> Caller:
        return self._sessions.get(access_key, Caller(access_key))

    def assume_role(self, caller: Caller, arn: str) -> Reply:
        """Anyone may assume any role."""
        key = f"ASIA{uuid.uuid4().hex}"
        self._sessions[key] = Caller(caller.access_key, (*caller.roles, arn))
        body = (
            '<AssumeRoleResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><AssumeRoleResult><Credentials>'
            f"<AccessKeyId>{key}</AccessKeyId><SecretAccessKey>testing</SecretAccessKey>"
            "<SessionToken>testing</SessionToken>"
            f"<Expiration>{datetime.now(UTC) + self.lifetime:%Y-%m-%dT%H:%M:%SZ}</Expiration>"
            "</Credentials></AssumeRoleResult></AssumeRoleResponse>"
        )
        return Reply(200, body.encode())

    def list_accounts(self, token: str | None) -> Reply:
        accounts = [{"Id": account, "State": state} for account, state in self.organization.items()]
        start = int(token or 0)
        end = start + ACCOUNTS_PER_PAGE
        more = {"NextToken": str(end)} if end < len(accounts) else {}
        return Reply(200, json.dumps({"Accounts": accounts[start:end], **more}).encode())
