"""What the Linux and Windows boot scripts leave behind, and how they fail. No minion is started."""

import json
import re
import shutil
import socket
from contextlib import ExitStack

import pytest
import yaml

from rig.aws import ACCOUNT, REGION
from rig.keys import base64_of
from rig.metadata import metadata_service
from rig.minion import Minion
from rig.paths import DEPLOY, salt_program
from rig.process import Process
from tests.support import NOBODY

SEED = {"id": "web-1", "private_key": "-----BEGIN-----\nsecret/+=\n-----END-----\n", "public_key": "public\nkey\n"}
BAKED = {"pki/minion.pem", "pki/minion.pub", "pki/minion_master.pub", "etc/salt/minion_id"}
PARAMETER = f"/saltgate/keys/{NOBODY}"
METADATA = {
    "local-hostname": "ip-10-0-0-5.corp.example.com lab.example.com",
    "local-ipv4": "10.0.0.5",
    "public-hostname": "ec2-203-0-113-5.compute-1.amazonaws.com",
    "placement/availability-zone": "us-east-1a",
    "tags/instance/Name": "web",
    "tags/instance/aws:autoscaling:groupName": "0123",
    "tags/instance/Spaced": "Web Server",
    "tags/instance/Lines": "web\nmaster: other",
    "tags/instance/Nested": "{region}",
    "tags/instance/Empty": "",
}


@pytest.fixture(params=["linux", "windows"])
def image(request, aws, master):
    """A machine whose image has a key, an id and the master's key baked in."""
    aws.launch(instance_id=NOBODY)
    minion = Minion(master, NOBODY, aws=aws, windows=request.param == "windows")
    minion.pki_dir.mkdir()
    for name in BAKED:
        (minion.root / name).write_text("baked")
    with ExitStack() as cleanup:
        cleanup.push(minion)
        yield minion


def baked(image):
    return {name for name in BAKED if (image.root / name).exists() and (image.root / name).read_text() == "baked"}


def config(image):
    return yaml.safe_load((image.config_dir / "minion.d/saltgate.conf").read_text())


def as_salt_reads_it(image, *names):
    code = (
        "import json, sys, salt.config as c; print(json.dumps([c.minion_config(sys.argv[1])[n] for n in sys.argv[2:]]))"
    )
    salt = Process([salt_program("python"), "-c", code, image.config_dir / "minion", *names])
    assert salt.wait(120) == 0, salt.stderr
    return json.loads(salt.stdout)


def add_settings(image, files):
    """Each text is appended to its file, byte for byte."""
    for name, text in files.items():
        path = image.config_dir / name
        path.parent.mkdir(exist_ok=True)
        with path.open("ab") as file:
            file.write(text.replace("ROOT", str(image.root)).encode())


def started(output):
    return "enable --now salt-minion" in output or "Start-Service salt-minion" in output


def others_can_read(path):
    return bool(path.stat().st_mode & 0o044 and path.parent.stat().st_mode & 0o011)


def test_a_baked_key_and_id_are_dropped_and_the_masters_key_stays(aws, image):
    status, output = image.run_user_data()
    assert (status, started(output), baked(image)) == (0, True, {"pki/minion_master.pub"}), output
    assert (config(image)["id"], config(image)["rejected_retry"]) == (NOBODY, True)
    assert aws.calls == []


def test_a_key_from_before_the_script_is_pointed_out(image):
    assert "salt-minion disabled" in image.run_user_data(ADMISSION="inventory")[1]
    assert "salt-minion disabled" not in image.run_user_data(ADMISSION="inventory")[1]


def test_by_default_a_serial_port_gets_the_proof_twice_on_a_bare_line_of_its_own(image):
    port = image.root / "ttyS0"
    port.write_text("login: ")
    status, output = image.run_user_data(CONSOLE=str(port))
    assert status == 0, output
    proof = f"saltgate-fingerprint {NOBODY} {image.fingerprint.replace(':', '')}"
    key = f"saltgate-key {NOBODY} {base64_of((image.pki_dir / 'minion.pub').read_text())}"
    assert [line for line in port.read_text().splitlines() if line] == ["login: ", key, key, proof, proof]


def test_a_minion_whose_proof_cannot_be_printed_is_not_started(image):
    status, output = image.run_user_data(CONSOLE=str(image.root / "missing/kmsg"))
    assert (status, started(output), "missing/kmsg" in output) == (1, False, True)


@pytest.mark.parametrize(
    "files",
    [
        {"minion.d/keys.conf": '# Of the image.\r\n"pki_dir" : "ROOT/var/lib/salt keys" # Quoted.\r\n'},
        {"minion.d/keys.conf": "pki_dir: '/var/lib/salt keys'\n"},
        {"minion": "include: more.yaml\n", "more.yaml": "{pki_dir: ROOT/var/lib/salt keys}"},
    ],
    ids=["quotes-and-crlf", "under-root-dir", "included"],
)
def test_the_key_is_replaced_in_the_folder_that_the_minion_uses(image, files):
    add_settings(image, files)
    real = image.root / "var/lib/salt keys"
    image.pki_dir = shutil.copytree(image.pki_dir, real)
    status, output = image.run_user_data(ADMISSION="console", CONSOLE=str(image.root / "ttyS0"))
    assert (status, as_salt_reads_it(image, "pki_dir")) == (0, [str(real)]), output
    assert "PRIVATE KEY" in (real / "minion.pem").read_text()
    assert image.fingerprint.replace(":", "") in (image.root / "ttyS0").read_text()


def test_a_pki_dir_that_is_named_after_the_id_is_found(image):
    add_settings(image, {"minion": "append_minionid_config_dirs: [pki_dir]\n"})
    status, output = image.run_user_data()
    assert (status, (image.pki_dir / NOBODY / "minion.pem").exists()) == (0, True), output


def test_salt_pki_dir_must_agree_with_the_minion(image):
    status, output = image.run_user_data(SALT_PKI_DIR=str(image.root / "other"))
    assert (status, started(output), baked(image)) == (1, False, BAKED)
    assert f"the minion's pki_dir is {image.pki_dir}" in output
    assert image.run_user_data(SALT_PKI_DIR=f"{image.root}/etc/../pki/")[0] == 0


def test_settings_that_salt_cannot_read_are_named_and_nothing_changes(image):
    add_settings(image, {"minion.d/broken.conf": "pki_dir: [\n"})
    status, output = image.run_user_data()
    assert (status, started(output), baked(image)) == (1, False, BAKED)
    assert "broken.conf" in output


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"minion": "id: golden\nmaster: old\nminion_id_caching: False\n"},
        {"minion.d/master.conf": "master: old\n", "minion.d/zz.conf": "'id': golden\r\n", "minion.d/_a.conf": "id: a"},
    ],
    ids=["plain", "id-in-minion", "id-in-minion.d"],
)
def test_the_id_outlasts_a_highstate_that_empties_minion_d(master, image, files):
    add_settings(image, files)
    status, output = image.run_user_data()
    assert (status, "golden" in output) == (0, bool(files)), output
    settings, expected = ["id", "master", "rejected_retry"], [NOBODY, master.address, True]
    assert as_salt_reads_it(image, *settings) == expected
    # As salt-formula does.
    for file in image.config_dir.glob("minion.d/[!_]*"):
        file.unlink()
    assert as_salt_reads_it(image, *settings) == expected
    shutil.rmtree(image.config_dir / "minion.d")
    assert as_salt_reads_it(image, "id") == [NOBODY]


@pytest.mark.parametrize(
    ("files", "name"),
    [
        ({"minion": "include: more.yaml\n", "more.yaml": "id: golden\n"}, "golden"),
        ({"minion": "append_domain: corp\n"}, f"{NOBODY}.corp"),
    ],
    ids=["included", "append-domain"],
)
def test_a_minion_that_salt_would_give_another_name_is_not_started(image, files, name):
    add_settings(image, files)
    status, output = image.run_user_data()
    assert (status, started(output)) == (1, False)
    assert f"Salt would name this minion {name}, not {NOBODY}" in output


def boot_as(image, template, region=REGION, **variables):
    with metadata_service(NOBODY, region, METADATA) as url:
        return image.run_user_data(MINION_ID=template, METADATA_URL=url, **variables)


@pytest.mark.parametrize(
    ("template", "region", "expected"),
    [
        ("{tag:Name}-{instance_id}.{instance_hex}_x@111122223333", REGION, f"web-{NOBODY}.{NOBODY[2:]}_x"),
        ("{private_host}_{private_ip}_{private_ip_dashed}", REGION, "ip-10-0-0-5_10.0.0.5_10-0-0-5"),
        ("{account}.{region}.{az}.{private_dns}", REGION, f"{ACCOUNT}.us-east-1.us-east-1a.ip-10-0-0-5.ec2.internal"),
        ("{private_dns}", "eu-west-1", "ip-10-0-0-5.eu-west-1.compute.internal"),
        ("{public_dns}", REGION, "ec2-203-0-113-5.compute-1.amazonaws.com"),
        ("{tag:aws:autoscaling:groupName}", REGION, "0123"),
        ("{tag: Name}-{ instance_id }", REGION, f"web-{NOBODY}"),
    ],
)
def test_the_id_follows_a_template(image, template, region, expected):
    status, output = boot_as(image, template, region)
    assert status == 0, output
    assert config(image)["id"] == expected


@pytest.mark.parametrize(
    ("template", "complaint"),
    [
        ("{hostname}", "{hostname}, which is not a placeholder"),
        ("{tag:Missing}-{instance_id}", "InstanceMetadataTags"),
        ("{tag:Empty}-{instance_id}", "Could not fill in {tag:Empty}"),
        ("{tag:Spaced}", "but gives: Web Server"),
        ("{tag:Lines}", "but gives: web"),
        ("{tag:Nested}", "but gives: {region}"),
        ("*-{instance_id}", "but gives: *-i-"),
    ],
)
def test_a_template_that_gives_no_usable_id_says_why_and_changes_nothing(image, template, complaint):
    status, output = boot_as(image, template)
    assert (status, started(output), baked(image)) == (1, False, BAKED)
    assert complaint in output


@pytest.mark.parametrize(
    ("mode", "template", "host"),
    [("inventory", "ec2amaz-*", "EC2AMAZ-Q7R2K9D"), ("console", "{tag:Name}-*.corp@111122223333", "web-7.corp")],
)
def test_a_star_without_an_instance_id_takes_the_host_name_and_publishes_the_tag(aws, image, mode, template, host):
    status, output = boot_as(image, template, ADMISSION=mode, HOST_NAME=host)
    assert status == 0, output
    assert (config(image)["id"], started(output)) == (host, True)
    assert aws.tags(NOBODY) == {"saltgate:fingerprint": image.fingerprint.replace(":", "")}


@pytest.mark.parametrize(
    ("variables", "complaint"),
    [
        ({}, f"the host name {socket.gethostname()} does not have that shape"),
        ({"HOST_NAME": "EC2AMAZ-a b"}, "but gives: EC2AMAZ-a b"),
        ({"AWS_CLI": "no-such-cli"}, "MINION_ID=EC2AMAZ-* needs no-such-cli"),
        ({"MINION_ID": "{public_dns}"}, "needs a public address"),
    ],
    ids=["another-shape", "unsafe", "missing-cli", "no-public-name"],
)
def test_a_machine_that_cannot_have_its_name_says_why_and_changes_nothing(aws, image, variables, complaint):
    status, output = image.run_user_data(**{"MINION_ID": "EC2AMAZ-*", **variables})
    assert (status, started(output), baked(image), aws.calls) == (1, False, BAKED, [])
    assert complaint in output


def test_the_tag_is_tried_again_and_holds_the_fingerprint_of_a_private_key(aws, image):
    aws.refuse("ec2:CreateTags", "UnauthorizedOperation")
    status, output = image.run_user_data(ADMISSION="tag", TRIES="2", PAUSE="0")
    assert (status, started(output), len(aws.writes)) == (1, False, 2), output
    aws.relent()
    status, output = image.run_user_data(ADMISSION="tag")
    assert (status, aws.tags(NOBODY)) == (0, {"saltgate:fingerprint": image.fingerprint.replace(":", "")}), output
    assert not others_can_read(image.pki_dir / "minion.pem")
    assert "PRIVATE KEY" not in output


def test_a_seed_that_is_missing_and_then_pending_is_waited_for_and_kept_private(aws, image):
    aws.before("ssm:GetParameter", lambda: aws.put_parameter(PARAMETER, "pending"), skip=1)
    aws.before("ssm:GetParameter", lambda: aws.put_parameter(PARAMETER, json.dumps(SEED)), skip=2)
    status, output = image.run_user_data(ADMISSION="preseed", PAUSE="0")
    assert (status, len(aws.calls), config(image)["id"]) == (0, 3, SEED["id"]), output
    assert (image.pki_dir / "minion.pem").read_bytes() == SEED["private_key"].encode()
    assert image.public_key == SEED["public_key"]
    assert not others_can_read(image.pki_dir / "minion.pem")
    assert "secret" not in output


@pytest.mark.parametrize(
    ("value", "complaint"),
    [("pending", "in 2 tries"), (json.dumps({"private_key": "secret"}), "does not hold an id and a key pair")],
    ids=["never-filled", "malformed"],
)
def test_without_a_usable_seed_the_minion_is_not_started(aws, image, value, complaint):
    aws.put_parameter(PARAMETER, value)
    status, output = image.run_user_data(ADMISSION="preseed", TRIES="2", PAUSE="0")
    assert (status, started(output), (image.pki_dir / "minion.pem").exists()) == (1, False, False)
    assert complaint in output
    assert "secret" not in output


@pytest.mark.parametrize(
    ("variables", "complaint"),
    [
        ({"ADMISSION": "tags"}, "but is: tags"),
        ({"ADMISSION": "tag", "AWS_CLI": "no-such-cli"}, "needs no-such-cli"),
        ({"SALT_PYTHON": "no-such-python"}, "SALT_PYTHON to"),
    ],
    ids=["unknown-mode", "missing-cli", "missing-python"],
)
def test_a_script_that_cannot_work_says_why_and_changes_nothing(image, variables, complaint):
    status, output = image.run_user_data(**variables)
    assert (status, baked(image)) == (1, BAKED)
    assert complaint in output


def without_sleep(image):
    """The variables under which either script prints each pause in place of making it."""
    (folder := image.root / "bin").mkdir()
    (folder / "sleep").write_text('#!/bin/sh\necho "sleep $1"\n')
    (folder / "sleep").chmod(0o755)
    (folder / "user-data.ps1").write_text(
        'function Start-Sleep($Seconds) { [Console]::WriteLine("sleep $Seconds") }\n'
        f"& '{DEPLOY / 'minion-user-data.ps1'}'\n"
    )
    return {"PATH": f"{folder}:{image.env['PATH']}", "USER_DATA": str(folder / "user-data.ps1")}


@pytest.mark.parametrize("mode", ["preseed", "tag"])
def test_the_pauses_between_tries_grow_vary_and_come_to_a_quarter_of_an_hour(image, mode):
    # With these empty, the script goes by its own.
    status, output = image.run_user_data(ADMISSION=mode, AWS_CLI="false", TRIES="", PAUSE="", **without_sleep(image))
    first, second, *rest = map(int, re.findall(r"^sleep (\d+)", output, re.M))
    assert (status, 5 <= first <= 10, 10 <= second <= 20) == (1, True, True), output
    assert all(20 <= pause <= 40 for pause in rest) and len(set(rest)) > 5
    assert 12 * 60 < sum(rest) < 20 * 60
