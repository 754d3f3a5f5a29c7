"""deploy/setup-master.sh, piped into a shell, on machines with a real salt-master, salt-api and nginx.

Each machine costs several starts of a master, so one scenario follows it through several runs.
"""

import hashlib
import json
import re
import signal
import socket
import ssl
import zipfile
from io import BytesIO

import pytest
import yaml

from rig import certs
from rig.aws import REGION
from rig.extension import FUNCTIONS, wheel
from rig.net import LOOPBACK, free_port, is_listening, post_json
from rig.paths import DEPLOY, salt_program
from rig.process import Process
from rig.salt_config import write_config
from rig.stock_master import INSTANCE_ID, PACKAGE_VERSION, SETUP_SCRIPT, StockMaster

FEATURES = "preseed,salt-events"
MINION = "i-0123456789abcdef0"


def run(master, *options, status=0, **how):
    master.calls.clear()
    script = master.set_up(*options, **how)
    assert script.wait(400) == status, script.stderr
    assert list((master.root / "tmp").iterdir()) == []
    return script


def set_up(master, *options, **how):
    """The set-up file, and what the script said."""
    script = run(master, "--output", "-", *options, **how)
    result = json.loads(script.stdout)
    assert result["password"] not in script.stderr
    return result, script.stderr


def refusal(master, *options, status=1, **how):
    """What the script said on giving up. It must have left the machine as it was."""
    before = state(master)
    script = run(master, "--output", "-", *options, status=status, **how)
    assert (script.stdout, len(re.findall("^Error:", script.stderr, re.M))) == ("", 1), script.stderr
    assert state(master) == before
    return script.stderr


def state(master):
    paths = [path for path in (master.root / "etc").rglob("*") if "pki/master" not in str(path)]
    files = {path: (path.stat().st_mode, path.stat().st_uid, path.is_file() and path.read_bytes()) for path in paths}
    return files, extension(master), master.keys.snapshot(), master.active, set(master.enabled)


def extension(master):
    """Its code as installed, and the folder in which pip records it."""
    paths = [*master.site_packages.glob("saltext/**/*.py"), *master.site_packages.glob("saltext_*")]
    return {path.relative_to(master.site_packages): path.is_file() and path.read_bytes() for path in paths}


def altered_wheel(folder, module, line):
    """A wheel of the same version, with one more line in a module."""
    name, content = wheel()
    with zipfile.ZipFile(BytesIO(content)) as original, zipfile.ZipFile(folder / name, "w") as altered:
        for entry in original.namelist():
            altered.writestr(entry, original.read(entry) + (line.encode() if entry.endswith(module) else b""))
    return str(folder / name)


def rights(master, result):
    """Which of the two ways to list keys the login may use."""
    call = saltgate(master, result)[1]
    return [function for function in ("key.list_all", "saltgate.list") if call("wheel", function) == 200]


def ext_pillar(master):
    """As Salt reads it from all of the master's files."""
    program = "import json, sys, salt.config; print(json.dumps(salt.config.master_config(sys.argv[1])['ext_pillar']))"
    python = Process([salt_program("python"), "-c", program, master.config_dir / "master"])
    assert python.wait(60) == 0, python.stderr
    return json.loads(python.stdout)


def changes(master):
    return [call for call in master.calls if not call.startswith("systemctl is-")]


def log_in(port, certificate, username, password, eauth="file"):
    """The reply's status, and a function that makes calls in that session and returns their status."""
    tls = ssl.create_default_context(cadata=certificate)
    credentials = {"username": username, "password": password, "eauth": eauth}
    status, body = post_json(port, "/login", credentials, timeout=60, tls=tls)

    def call(client, function, path="/", **arguments):
        token = {"X-Auth-Token": json.loads(body)["return"][0]["token"]}
        request = [{"client": client, "fun": function, **arguments}]
        return post_json(port, path, request, timeout=60, tls=tls, headers=token)[0]

    return status, call


def saltgate(master, result):
    return log_in(master.proxy_port, result["certificate"], result["username"], result["password"])


def shipped(master, name):
    """A file of deploy/, with this machine's paths and ports."""
    text = (DEPLOY / name).read_text().replace("/etc/salt", str(master.config_dir))
    return re.sub(
        r"listen 8443|\b8000\b",
        lambda found: str(master.api_port) if found[0] == "8000" else f"listen {LOOPBACK}:{master.proxy_port}",
        text,
    )


def directives(text):
    return [line.strip() for line in text.splitlines() if line.strip() and not line.strip().startswith("#")]


def assert_in_step_with_deploy(master, *, features, extension=True):
    settings, proxy = shipped(master, "master.conf"), shipped(master, "nginx.conf")
    if features:
        settings = settings.replace("# - '@", "- '@").replace("[wheel]", "[wheel, runner]")
        settings = settings.replace("key.delete_dict$]", "key.delete_dict$, key.gen_accept$]")
    if extension:
        settings = settings.replace("# ext_pillar:\n# ", "ext_pillar:\n")
        assert ", ".join(FUNCTIONS) in settings
        settings = settings.replace("key.list_all$, key.print$, key.accept$, key.delete_dict$", ", ".join(FUNCTIONS))
    expected = yaml.safe_load(settings)
    expected["rest_cherrypy"]["host"] = LOOPBACK
    assert yaml.safe_load((master.config_dir / "master.d/saltgate.conf").read_text()) == expected
    assert directives((master.nginx_dir / "conf.d/saltgate.conf").read_text()) == directives(proxy)


def sha256(password):
    return hashlib.sha256(password.encode()).hexdigest()


def test_a_debian_master_keeps_its_keys_and_minion_and_a_second_run_changes_nothing():
    with StockMaster("debian", config={"timeout": 7}) as master, master.minion(MINION) as minion:
        minion.wait_for_key()
        assert master.salt("salt-key", "--yes", "--accept", MINION)[0] == 0
        for name in ("pending", "rejected", "denied"):
            master.keys.plant(name, name)
        keys, settings = master.keys.snapshot(), (master.config_dir / "master").read_text()

        result, said = set_up(master)
        assert result == {
            "version": 1,
            "url": f"https://{LOOPBACK}:{master.proxy_port}",
            "address": LOOPBACK,
            "username": "saltgate",
            "password": result["password"],
            "eauth": "file",
            "certificate": (master.config_dir / "pki/api/server.crt").read_text(),
            "keys": 4,
            "extension": True,
            "instance_id": INSTANCE_ID,
            "region": REGION,
        }
        assert any(call.startswith("salt-pip install --no-index ") for call in master.calls)
        assert any(call.endswith(f" salt-api={PACKAGE_VERSION} nginx") for call in master.calls)
        assert master.active == master.enabled == {"salt-master", "salt-api", "nginx"}
        assert (master.keys.snapshot(), (master.config_dir / "master").read_text()) == (keys, settings)
        assert not is_listening(master.default_site_port)
        assert "Warning" not in said
        assert_in_step_with_deploy(master, features=False)
        for secret in ("saltgate-password", "saltgate-users", "pki/api/server.key"):
            assert (master.config_dir / secret).stat().st_mode & 0o077 == 0
        call = saltgate(master, result)[1]
        assert (rights(master, result), call("wheel", "key.gen_accept", id_="x")) == (["saltgate.list"], 401)
        assert call("wheel", "saltgate.list", path="/hook") == 403

        before = state(master)
        assert run(master).stdout == ""
        file = master.root / "saltgate-setup.json"
        assert (json.loads(file.read_text()), file.stat().st_mode & 0o777) == (result, 0o600)
        assert (changes(master), state(master)) == ([], before)

        # The trace has every command's arguments, and set_up looks for the password in it.
        renewed, _ = set_up(master, "--new-password", "--address", "salt.example.com", shell=["sh", "-x"])
        assert (renewed["certificate"], changes(master)) == (result["certificate"], ["systemctl restart salt-api"])
        assert (saltgate(master, result)[0], saltgate(master, renewed)[0]) == (401, 200)
        assert set_up(master)[0]["url"] == f"https://salt.example.com:{master.proxy_port}"

        minion.restart()
        minion.wait_for_ping()


def test_an_rpm_master_with_salt_from_pip_gets_the_rights_that_were_asked_for_and_keeps_them():
    with StockMaster("rpm", config={"auto_accept": True}, packaged=False) as master:
        result, said = set_up(master, "--with", FEATURES)
        assert f"dnf install --assumeyes salt-api-{PACKAGE_VERSION} nginx" in master.calls
        assert master.active == master.enabled == {"salt-master", "salt-api", "nginx"}
        assert not is_listening(master.default_site_port)
        assert "Warning: The master has auto_accept on" in said
        assert_in_step_with_deploy(master, features=True)
        assert saltgate(master, result)[1]("runner", "event.send", tag="saltgate/test") == 200

        assert (set_up(master)[0], changes(master)) == (result, [])
        assert_in_step_with_deploy(master, features=True)

        # A right that the script remembers, but does not offer, goes as well.
        for file, old, new in [
            (master.config_dir / "saltgate-options", "salt-events", "salt-events watch-events"),
            (master.config_dir / "master.d/saltgate.conf", "      - '@runner'", "      - '@events'\n      - '@runner'"),
            (master.nginx_dir / "conf.d/saltgate.conf", "location / {", "location = /events {}\nlocation / {"),
        ]:
            file.write_text(file.read_text().replace(old, new))
        assert set_up(master, "--without", FEATURES)[0] == result
        assert "systemctl reload nginx" in master.calls
        assert_in_step_with_deploy(master, features=False)


def test_a_stack_on_the_stock_api_keeps_its_rights_until_it_has_moved_to_the_extension():
    theirs = [{"cmd_json": "echo {}"}, {"cmd_yaml": "echo {}"}]
    with StockMaster("debian", config={"ext_pillar": theirs[:1]}) as master:
        result, said = set_up(master, "--no-extension", script=SETUP_SCRIPT)
        assert (result["extension"], extension(master), rights(master, result)) == (False, {}, ["key.list_all"])
        assert "Warning" not in said
        assert_in_step_with_deploy(master, features=False, extension=False)
        assert (set_up(master)[0], changes(master)) == (result, [])
        assert "the login needs stock-api" in refusal(master, "--without", "stock-api")

        moved, said = set_up(master, "--extension")
        assert (moved, rights(master, moved)) == ({**result, "extension": True}, ["key.list_all", "saltgate.list"])
        assert ext_pillar(master) == [theirs[0], {"saltgate": {}}]
        assert "master.d replaces ext_pillar in" in said
        assert ("with --without stock-api" in set_up(master)[1], changes(master)) == (True, [])

        main = master.config_dir / "master"
        write_config(main, yaml.safe_load(main.read_text()), {"ext_pillar": theirs})
        assert rights(master, set_up(master, "--without", "stock-api")[0]) == ["saltgate.list"]
        assert ext_pillar(master) == [*theirs, {"saltgate": {}}]
        assert ("stock-api" in set_up(master)[1], changes(master)) == (False, [])

        back, said = set_up(master, "--no-extension")
        assert (back, rights(master, back), ext_pillar(master)) == (result, ["key.list_all"], theirs)
        assert "a deployed stack needs SaltExtension=false" in said


def test_another_extension_replaces_the_one_that_is_installed_unless_it_does_not_work(tmp_path):
    with StockMaster("rpm", config={"ext_pillar": [{"saltgate": {}}]}) as master:
        result, said = set_up(master, "--wheel", altered_wheel(tmp_path, "pem.py", "# earlier"), script=SETUP_SCRIPT)
        assert "Warning" not in said
        assert "ext_pillar" not in (master.config_dir / "master.d/saltgate.conf").read_text()
        assert (set_up(master, script=SETUP_SCRIPT)[0], changes(master)) == (result, [])

        said = refusal(master, "--wheel", altered_wheel(tmp_path, "wheel/saltgate.py", "raise ImportError"))
        assert re.search("could not list the keys.*not loaded the extension.*service is as it was", said, re.S)
        assert b"# earlier" in (master.site_packages / "saltext/saltgate/pem.py").read_bytes()

        assert set_up(master)[0] == result
        assert b"# earlier" not in (master.site_packages / "saltext/saltgate/pem.py").read_bytes()
        assert changes(master)[1:] == ["systemctl restart salt-master"]


def test_a_salt_api_with_other_users_keeps_its_port_certificate_and_logins(tmp_path):
    port, identity = free_port(), certs.self_signed_ca_true()
    certificate, key = identity.write(tmp_path)
    users = tmp_path / "users"
    users.write_text("alice:wonderland\n")
    config = {
        "rest_cherrypy": {"host": LOOPBACK, "port": port, "ssl_crt": str(certificate), "ssl_key": str(key)},
        "netapi_enable_clients": ["runner"],
        "external_auth": {"file": {"^filename": str(users), "alice": ["@runner"]}},
    }
    with StockMaster("rpm", config=config) as master:
        master.install("salt-api")
        master.restart_service("salt-api")
        result, said = set_up(master, shell=["sh", "-x"])
        assert "master.d replaces external_auth, netapi_enable_clients in" in said
        assert log_in(port, identity.trust_pem, "alice", "wonderland")[1]("runner", "test.arg") == 200
        assert saltgate(master, result)[1]("runner", "test.arg") == 401
        assert not is_listening(master.api_port)
        assert (set_up(master)[0], changes(master)) == (result, [])


def test_a_master_that_was_set_up_by_hand_keeps_its_login():
    password, identity = 'a "quoted" \\ & password', certs.self_signed_ca_true()
    with StockMaster("debian") as master:
        master.install("salt-api")
        master.install("nginx")
        (master.config_dir / "pki/api").mkdir()
        identity.write(master.config_dir / "pki/api")
        (master.config_dir / "saltgate-users").write_text(f"saltgate:{sha256(password)}\n")
        settings = shipped(master, "master.conf").replace("  port:", f"  host: {LOOPBACK}\n  port:")
        (master.config_dir / "master.d/saltgate.conf").write_text(settings.replace("# - '@runner'", "- '@runner'"))
        proxy = master.nginx_dir / "conf.d/saltgate.conf"
        proxy.write_text(shipped(master, "nginx.conf"))
        master.restart_service("nginx")

        assert "--new-password" in refusal(master)
        (master.config_dir / "saltgate-password").write_text(f"{password}\n")

        result, _ = set_up(master)
        assert (result["password"], result["certificate"]) == (password, identity.certificate_pem)
        assert "\n      - '@runner'" in (master.config_dir / "master.d/saltgate-by-hand.conf").read_text()
        assert proxy.read_text() == shipped(master, "nginx.conf")
        assert is_listening(master.default_site_port)
        assert rights(master, result) == ["key.list_all", "saltgate.list"]
        assert (set_up(master)[0], changes(master)) == (result, [])


@pytest.fixture(scope="module")
def stock():
    """Has the packages, and a login of its own. Every run on it fails, and must leave it as it was."""
    with StockMaster("rpm", config={"external_auth": {"pam": {"alice": ["test.ping"]}}}) as master:
        master.install("salt-api")
        master.install("nginx")
        master.keys.plant("web", "accepted")
        yield master


def test_a_service_that_does_not_start_puts_everything_back(stock):
    with socket.create_server((LOOPBACK, stock.default_site_port)):
        said = refusal(stock)
    assert f"will now also serve its other sites, on: {LOOPBACK}:{stock.default_site_port}" in said
    assert re.search("nginx did not start.*Address already in use.*Every file and service is as it was", said, re.S)
    assert stock.calls.count("systemctl restart salt-master") == 2
    assert is_listening(stock.request_port)


def test_a_master_that_does_not_start_is_running_again_afterwards(stock, monkeypatch):
    def spoil(call):
        if call == "systemctl restart salt-master" and stock.calls.count(call) == 1:
            write_config(stock.config_dir / "master.d/saltgate.conf", {"user": "no-such-user"})

    monkeypatch.setattr(stock, "on_call", spoil)
    assert re.search("salt-master did not start.*no-such-user.*service is as it was", refusal(stock), re.S)
    assert is_listening(stock.request_port)


def test_an_interruption_puts_everything_back(stock, monkeypatch):
    def interrupt(call):
        # The second one comes while it is putting things back.
        if call in ("systemctl enable salt-api", "systemctl disable salt-api"):
            stock.signal_script(signal.SIGTERM)

    monkeypatch.setattr(stock, "on_call", interrupt)
    assert re.search("Interrupted.*Every file and service is as it was", refusal(stock), re.S)


def test_a_login_without_rights_puts_everything_back(stock):
    # Sorts last, and replaces the list of rights.
    override = stock.config_dir / "master.d/zz.conf"
    write_config(override, {"external_auth": {"file": {"saltgate": None}}})
    try:
        assert re.search("could not list the keys.*Every file and service is as it was", refusal(stock), re.S)
    finally:
        override.unlink()


def test_a_wheel_that_pip_refuses_leaves_the_master_running_as_it_was(stock, tmp_path):
    newer = tmp_path / wheel()[0].replace("py3", "py9")
    newer.write_bytes(wheel()[1])
    said = refusal(stock, "--wheel", str(newer))
    assert re.search("pip could not install.*not a supported wheel.*service is as it was", said, re.S)
    assert "systemctl restart salt-master" not in stock.calls


def test_a_checkouts_script_says_where_to_get_the_extension_before_any_change(stock):
    assert "--wheel FILE or --no-extension.\nNothing was changed." in refusal(stock, script=SETUP_SCRIPT)


def test_a_port_that_is_taken_is_refused_before_any_change(stock):
    for option in ("--port", "--api-port"):
        assert f"with {option}.\nNothing was changed." in refusal(stock, option, str(stock.request_port))


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ("external_auth: {file: {^filename: /x, ^filetype: htpasswd}}", "is not name:hash text"),
        ("keys.cache_driver: mmap_key", "the extension needs localfs_key. Add --no-extension"),
        ("timeout: [", "Error parsing configuration file"),
    ],
)
def test_settings_that_leave_no_room_for_the_login_are_refused_before_any_change(stock, settings, complaint):
    file = stock.config_dir / "master.d/theirs.conf"
    file.write_text(settings)
    try:
        assert complaint in refusal(stock)
    finally:
        file.unlink()
    assert changes(stock) == []


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--prot", "1"], "'--prot' is not an option. --help"),
        (["--port"], "--port needs a value"),
        (["--port=70000"], "from 1 to 65535"),
        (["--address", "https://salt.example.com"], "with no https://"),
        (["--address", "10.0.0.256"], "a host name or an IPv4 address"),
        (["--with", "preseed,events"], "takes preseed, salt-events and stock-api"),
        (["--extension", "--no-extension"], "Give one or the other"),
        (["--wheel", "etc/salt/master"], "named saltext_saltgate-*.whl"),
        (["--with", "preseed", "--without", "preseed"], "Name it in one"),
        (["--output", "missing/setup.json"], "that folder does not exist"),
        (["--output", "etc"], "not a plain file"),
    ],
)
def test_a_bad_option_gets_one_error_with_the_fix(stock, options, complaint):
    [line] = refusal(stock, *options, status=2).splitlines()
    assert complaint in line
    assert stock.calls == []
