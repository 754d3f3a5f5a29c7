"""setup-master.sh changes the password and the certificate under a stack that is at work."""

import json
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from rig import certs
from rig.emulator import Lambda
from rig.master import any_certificate
from rig.net import post_json
from rig.paths import ROOT
from rig.saltgate import CA_PARAMETER, Saltgate
from rig.stock_master import StockMaster
from rig.wait import wait_until
from tests.test_setup_master import changes, refusal, run, set_up, state


@pytest.fixture(scope="module")
def stock():
    with StockMaster("debian") as master:
        set_up(master)
        yield master


def init(shell, result):
    shutil.copy(ROOT / "template.yaml", shell.folder)
    (shell.folder / "setup.json").write_text(json.dumps(result | {"instance_id": None, "region": None}))
    done = shell.run("init", "setup.json", "--yes")
    assert done.exit_code == 0, done


@pytest.fixture
def stack(aws, stock):
    settings = {"CaParameter": CA_PARAMETER, "SaltExtension": "true", "Admission": "inventory", "KeyWait": "0s"}
    stock.keys.wipe()
    return Saltgate(aws.env, SaltApiUrls=f"https://{stock.address}:{stock.endpoint_port}", **settings)


def faults(stack):
    """Those of a function that has just started."""
    return [error["type"] for error in stack.run("status", "--json").report["errors"]]


def is_taken(master, result):
    login = {"username": "saltgate", "password": result["password"], "trial": True}
    return post_json(master.endpoint_port, "/login", login, timeout=60, tls=any_certificate())[0] == 200


def show(master, pair):
    """Has the endpoint show this certificate, with this key."""
    for name, text in zip(("server.crt", "server.key"), pair, strict=True):
        (master.config_dir / "pki/api" / name).write_text(text)
    return set_up(master)[0]


def shown(master):
    return [(master.config_dir / "pki/api" / name).read_text() for name in ("server.crt", "server.key")]


@contextmanager
def launches(aws, master, invoke):
    """One after another, each of which must get in at once. Gives a function that waits for two more."""
    ended, launched = threading.Event(), []

    def stream():
        while not ended.wait(0.2):
            instance = aws.launch().id
            master.keys.plant(instance, "pending")
            report = invoke(aws.event(instance, "running"))
            assert (report.get("errors"), master.keys.states(instance)) == ([], {"accepted"}), report
            launched.append(instance)

    def go_on():
        count = len(launched) + 2
        wait_until(lambda: len(launched) >= count or running.done(), "more launches")

    with ThreadPoolExecutor() as pool:
        running = pool.submit(stream)
        try:
            go_on()
            yield go_on
        finally:
            ended.set()
            running.result()


@pytest.mark.parametrize("is_warm", [True, False], ids=["warm", "cold"])
def test_every_launch_gets_in_while_the_password_and_then_the_certificate_change(aws, shell, stock, stack, is_warm):
    old, old_pair = set_up(stock)[0], shown(stock)
    init(shell, old)
    with Lambda(stack) as function:
        invoke = function.invoke if is_warm else lambda event: stack.invoke(event).report
        with launches(aws, stock, invoke) as go_on:
            for option in ("--new-password", "--new-certificate"):
                new, _ = set_up(stock, option)
                assert changes(stock) == []
                go_on()
                init(shell, new)
                go_on()
            # Nothing but the stream uses the new password, and nothing in /etc/salt notes that.
            before = state(stock)[0]
            wait_until(lambda: not is_taken(stock, old), "the old password to end")
            go_on()
    assert state(stock)[0] == before
    assert aws.parameter(CA_PARAMETER) == new["certificate"] != old["certificate"]

    stock.restart_service("salt-api")
    assert show(stock, old_pair)["password"] == new["password"]
    assert (is_taken(stock, old), faults(stack)) == (False, ["SaltTls"])


def test_a_stack_keeps_working_whichever_of_several_passwords_it_has(shell, stock, stack):
    results = [set_up(stock)[0], set_up(stock, "--new-password")[0]]
    # As for a stack's second master, and pasted into an editor on Windows.
    (stock.config_dir / "saltgate-password.new").write_text("\ufefffrom the first master \r\n")
    results.append(set_up(stock, "--new-password")[0])
    assert (results[-1]["password"], list(stock.config_dir.glob("*.new"))) == ("from the first master", [])
    for result in results:
        init(shell, result)
        assert faults(stack) == []


def test_a_password_that_is_not_new_or_has_leaked_is_not_taken(stock):
    password = set_up(stock)[0]["password"]
    for handed_in, cause in [(password, "the current or an earlier password"), ("x", "under 16 characters")]:
        (stock.config_dir / "saltgate-password.new").write_text(handed_in)
        assert cause in refusal(stock, "--new-password")
    (stock.config_dir / "saltgate-password.new").unlink()
    (stock.config_dir / "saltgate-users").write_text("")
    assert "--new-password" in refusal(stock)
    assert set_up(stock, "--new-password")[0]["password"] != password


@pytest.mark.parametrize("handed_in", ["", "handed in before the kill"])
def test_a_change_of_password_that_was_killed_is_finished_with_the_same_password(stock, monkeypatch, handed_in):
    old, next_one = set_up(stock)[0], stock.config_dir / "saltgate-password.new"
    if handed_in:
        next_one.write_text(handed_in)
    with monkeypatch.context() as patched:
        patched.setattr(stock, "on_call", lambda call: stock.signal_script(signal.SIGKILL))
        assert stock.set_up("--new-password", "--output", "-").wait(400) == 128 + signal.SIGKILL
    # No program can clean up after SIGKILL.
    [unpacked] = (stock.root / "tmp").iterdir()
    shutil.rmtree(unpacked)
    written = (stock.config_dir / "saltgate-password").read_text().strip()
    assert (written != old["password"], next_one.exists()) == (True, True)

    new, _ = set_up(stock, "--new-password")
    assert (new["password"], next_one.exists()) == (handed_in or written, False)
    assert (is_taken(stock, old), is_taken(stock, new)) == (True, True)
    assert set_up(stock, "--new-password")[0]["password"] != new["password"]


def test_the_masters_own_addresses_are_looked_up_only_where_they_are_needed(stock, tmp_path):
    hostname, noted = stock.root / "bin/hostname", tmp_path / "noted"
    hostname.rename(tmp_path / "hostname")
    try:
        assert "at: salt.example.com, 127.0.0.1" in set_up(stock, "--new-certificate", "--address=salt.example.com")[1]
        hostname.write_text(f"#!/bin/sh\n: >{noted}\n")
        hostname.chmod(0o755)
        stock.metadata_asked.clear()
        set_up(stock, "--address", stock.address)
    finally:
        (tmp_path / "hostname").replace(hostname)
    asked = [path.removeprefix("/latest/meta-data/") for path in stock.metadata_asked]
    assert (asked, noted.exists()) == (["instance-id", "placement/region"], False)


def test_a_stack_that_is_several_certificates_behind_keeps_working(shell, stock, stack):
    released = certs.self_signed_ca_true()
    init(shell, show(stock, (released.certificate_pem, released.key_pem)))
    for _ in range(7):
        result, _ = set_up(stock, "--new-certificate")
        assert faults(stack) == []
    init(shell, result)
    set_up(stock, "--new-certificate", "--address", "salt.example.com")
    assert faults(stack) == []
    set_up(stock, "--address", stock.address)


def test_a_run_that_was_killed_between_the_key_and_the_certificate_is_finished(shell, stock, stack):
    init(shell, set_up(stock)[0])
    old, folder = shown(stock), stock.config_dir / "pki/api"
    result, _ = set_up(stock, "--new-certificate")
    new = shown(stock)
    (folder / "server.new").write_text(new[1] + new[0])
    (folder / "server.crt").write_text(old[0])
    wait_until(lambda: "keeps its earlier certificate" in stock.log("salt-api"), "the endpoint to see the files")
    assert faults(stack) == []
    assert (set_up(stock, "--new-certificate")[0], shown(stock), len(list(folder.iterdir()))) == (result, new, 2)


@pytest.mark.parametrize(
    ("option", "file"), [("--new-password", "saltgate-users"), ("--new-certificate", "server.key")]
)
def test_a_dry_run_names_the_files_and_changes_nothing(stock, option, file):
    before, script = state(stock), run(stock, option, "--dry-run", "--output", "-")
    assert (f"/{file}\n" in script.stderr, "Would restart" in script.stderr, script.stdout) == (True, False, "")
    assert (state(stock), changes(stock)) == (before, [])
