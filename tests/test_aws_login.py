"""A profile that `aws login` made: its session is used, renewed, or named as the thing to renew."""

import hashlib
import json
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from rig.aws import ACCOUNT
from rig.loopback import Reply, Server
from rig.saltgate import Saltgate
from tests.support import sole_error

SESSION = f"arn:aws:iam::{ACCOUNT}:user/ana"
SECRET = "secret-of-the-session"
REFRESH_TOKEN = "token-that-renews-the-session"


def credentials(key):
    return {"accessKeyId": key, "secretAccessKey": SECRET, "sessionToken": SECRET}


class Laptop:
    """A home folder as `aws login` leaves it, and AWS's sign-in service, which renews its session."""

    def __init__(self, home):
        self.home = home
        self.cache = home / f".aws/login/cache/{hashlib.sha256(SESSION.encode()).hexdigest()}.json"
        self.cache.parent.mkdir(parents=True)
        self.refusal, self.renewals, self.env = None, [], {}

    def log_in(self, left, profile="default"):
        section = profile if profile == "default" else f"profile {profile}"
        (self.home / ".aws/config").write_text(f"[{section}]\nlogin_session = {SESSION}\nregion = us-east-1\n")
        key = ec.generate_private_key(ec.SECP256R1())
        expires = f"{datetime.now(UTC) + left:%Y-%m-%dT%H:%M:%SZ}"
        session = {
            "accessToken": credentials("cached") | {"accountId": ACCOUNT, "expiresAt": expires},
            "tokenType": "aws_sigv4",
            "refreshToken": REFRESH_TOKEN,
            "clientId": "arn:aws:signin:::devtools/same-device",
            "dpopKey": key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()).decode(),
        }
        self.cache.write_text(json.dumps(session))

    def sign_in(self, request):
        self.renewals.append(json.loads(request.body)["refreshToken"])
        if self.refusal:
            body = {"error": self.refusal, "message": "refused"}
            return Reply(401, json.dumps(body).encode(), {"x-amzn-ErrorType": "AccessDeniedException"})
        body = {
            "accessToken": credentials("renewed"),
            "tokenType": "aws_sigv4",
            "expiresIn": 900,
            "refreshToken": "next",
        }
        return Reply(200, json.dumps(body).encode())

    def run(self, *words, **variables):
        run = Saltgate(self.env | variables).run(*words)
        assert not any(secret in run.stdout + run.stderr for secret in [SECRET, REFRESH_TOKEN])
        return run


@pytest.fixture
def laptop(aws, tmp_path):
    """It has no AWS keys and no region, but for those of the profile."""
    laptop = Laptop(tmp_path)
    with closing(Server(laptop.sign_in)) as sign_in:
        laptop.env = {
            "HOME": str(tmp_path),
            "AWS_ENDPOINT_URL": aws.env["AWS_ENDPOINT_URL"],
            "AWS_ENDPOINT_URL_SIGNIN": sign_in.url,
        }
        yield laptop


@pytest.fixture
def local(aws, master, keys):
    """saltgate with a master's settings. The fixture `gate` would hold an operator's calls to the stack's role."""
    return Saltgate.installed(aws, master, KeyWait="0s", Admission="inventory")


def keys_used(aws):
    return {call.caller.access_key for call in aws.calls}


@pytest.mark.parametrize("profile", ["default", "ops"])
def test_the_session_serves_a_local_run(aws, local, laptop, web, profile):
    laptop.log_in(timedelta(minutes=15), profile)
    settings = {name: value for name, value in local.env.items() if name.startswith("SALTGATE")}
    chosen = {} if profile == "default" else {"AWS_PROFILE": profile}
    assert laptop.run("sweep", "--json", **settings, **chosen).report["counts"]["accept"] == 1
    assert (keys_used(aws), laptop.renewals) == ({"cached"}, [])


def test_a_session_whose_keys_have_run_out_is_renewed_once_for_a_command_to_the_stack(aws, local, laptop):
    report = local.run("plan", "--json").stdout.encode()
    aws.announce_stack("blue", lambda _: (200, report))
    aws.calls.clear()
    laptop.log_in(timedelta(hours=-1))
    assert laptop.run("plan", "--stack", "blue").exit_code == 0
    assert (keys_used(aws), laptop.renewals) == ({"renewed"}, [REFRESH_TOKEN])


@pytest.mark.parametrize("refusal", ["TOKEN_EXPIRED", "USER_CREDENTIALS_CHANGED"])
def test_a_session_that_has_ended_is_told_to_run_aws_login(aws, laptop, refusal):
    laptop.log_in(timedelta(days=-1))
    laptop.refusal = refusal
    assert "expired; renew it with `aws login`" in sole_error(laptop.run("plan", "--stack", "blue"), 1)
    assert (aws.calls, laptop.renewals) == ([], [REFRESH_TOKEN])


def test_so_is_one_that_aws_logout_has_removed(aws, laptop):
    laptop.log_in(timedelta(minutes=15))
    laptop.cache.unlink()
    assert "renew it with `aws login`" in sole_error(laptop.run("plan", "--stack", "blue"), 1)


def test_without_any_login_the_ways_to_get_one_are_named(laptop):
    error = sole_error(laptop.run("plan", "--stack", "blue", AWS_REGION="us-east-1"), 1)
    assert "no AWS credentials; log in with `aws login`, or set AWS_PROFILE" in error
