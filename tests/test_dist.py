"""The release that `make dist` assembles, around a stand-in for the binary."""

import base64
import copy
import os
import stat
import sys
import zipfile

import pytest

from rig.aws.deployment import Deployment
from rig.dist import DistError, assemble, release_script, release_template
from rig.extension import wheel
from rig.paths import DEPLOY, ROOT, cfn_lint
from rig.process import Process
from rig.template import PATH, TEMPLATE, functions, load

ELF_MACHINES = {"x86_64": 62, "arm64": 183}


def stand_in(folder, architecture="x86_64", code=b"first"):
    """An ELF header as far as the processor's number."""
    path = folder / "bootstrap"
    path.write_bytes(b"\x7fELF".ljust(18, b"\0") + ELF_MACHINES[architecture].to_bytes(2, "little") + code)
    return path


def run(folder, *command):
    process = Process(["sh", "-c", 'cd "$0" && exec "$@"', folder, *command], {"AWS_EC2_METADATA_DISABLED": "true"})
    return process.wait(240), process.stdout + process.stderr


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    """Made by the Makefile's command. `-S` hides every installed package from it."""
    made = {}
    for architecture in ELF_MACHINES:
        folder = tmp_path_factory.mktemp(architecture)
        made[architecture] = folder / "dist"
        arguments = [stand_in(folder, architecture), folder / "dist", "--architecture", architecture]
        status, output = run(ROOT, sys.executable, "-S", "-m", "rig.dist", *arguments)
        assert status == 0, output
    return made


@pytest.fixture(params=ELF_MACHINES)
def architecture(request):
    return request.param


@pytest.fixture
def dist(releases):
    return releases["x86_64"]


def test_a_release_holds_these_and_no_samconfig(dist):
    expected = {"saltgate", "function.zip", "template.yaml", "deploy", "events", "LICENSE", "SHA256SUMS"}
    expected |= {"README.md", "CHANGELOG.md", "docs"}
    assert {path.name for path in dist.iterdir()} == {*expected, wheel()[0]}
    assert contents(dist / "deploy") | {"setup-master.sh": b""} == contents(DEPLOY) | {"setup-master.sh": b""}
    for folder in ("docs", "events"):
        assert contents(dist / folder) == contents(ROOT / folder)
    assert os.access(dist / "deploy/minion-user-data.sh", os.X_OK)


def test_the_set_up_script_differs_only_by_the_wheel_in_it(dist):
    name, script = wheel()[0], dist / "deploy/setup-master.sh"
    before, rest = script.read_text().split(f"""base64 -d >"$1/{name}" <<'WHEEL'\n""")
    encoded, after = rest.split("\nWHEEL")
    assert base64.b64decode(encoded) == (dist / name).read_bytes() == wheel()[1]
    assert f'{before}: "$1"{after}' == (DEPLOY / "setup-master.sh").read_text()
    assert os.access(script, os.X_OK)


def test_the_checksums_verify_and_cover_every_file(dist):
    status, output = run(dist, "sha256sum", "-c", "SHA256SUMS")
    assert status == 0
    assert set(output.splitlines()) == {f"{name}: OK" for name in contents(dist) if name != "SHA256SUMS"}


def test_the_program_and_the_function_are_one_executable(dist):
    with zipfile.ZipFile(dist / "function.zip") as archive:
        [entry] = archive.infolist()
        assert archive.read(entry) == (dist / "saltgate").read_bytes() == (dist.parent / "bootstrap").read_bytes()
    assert (entry.filename, stat.filemode(entry.external_attr >> 16)) == ("bootstrap", "-rwxr-xr-x")
    assert os.access(dist / "saltgate", os.X_OK)


def test_the_terraform_module_defaults_to_the_releases_processor(releases, architecture):
    variable = (releases[architecture] / "deploy/terraform/variables.tf").read_text().partition('"architecture"')[2]
    assert f'default     = "{architecture}"' in variable


def test_the_template_differs_only_in_its_code_and_its_processor(releases, architecture):
    released, expected = load(releases[architecture] / "template.yaml"), copy.deepcopy(TEMPLATE)
    parameter = released["Parameters"].pop("Architecture")
    assert (parameter["Default"], parameter["AllowedValues"]) == (architecture, [architecture])
    del expected["Parameters"]["Architecture"]
    expected["Globals"]["Function"]["CodeUri"] = "function.zip"
    for name in functions():
        assert expected["Resources"][name].pop("Metadata").keys() == {"BuildMethod"}
    assert released == expected


def test_the_templates_pass_cfn_lint(releases):
    assert run(ROOT, cfn_lint(), *(folder / "template.yaml" for folder in releases.values())) == (0, "")


def test_sam_uploads_the_zip_as_it_is_and_deploys_each_function_from_it(releases):
    with Deployment(releases["arm64"]) as cloud:
        cloud.translate()
        outputs = cloud.deploy(
            "released", {"SaltApiUrls": "https://salt.example.com:8443", "SaltExtension": "true", "SpotDrain": "true"}
        )
        [stored] = cloud.client("s3").list_objects_v2(Bucket="code")["Contents"]
        code = cloud.client("s3").get_object(Bucket="code", Key=stored["Key"])["Body"].read()
        deployed = [cloud.client("lambda").get_function(FunctionName=outputs[name]) for name in functions()]
    assert code == (releases["arm64"] / "function.zip").read_bytes()
    assert [one["Configuration"]["CodeSize"] for one in deployed] == [len(code)] * 4


def test_the_same_binary_gives_the_same_release(dist, tmp_path):
    assemble(stand_in(tmp_path), tmp_path / "dist")
    assert contents(tmp_path / "dist") == contents(dist)


def test_a_second_release_replaces_the_first_and_leaves_the_users_files(tmp_path):
    dist = tmp_path / "dist"
    assemble(stand_in(tmp_path), dist)
    own = ["samconfig.toml", "user-data.sh", "setup.json", "events/failed.json", "deploy/samconfig.toml"]
    for name in own:
        (dist / name).write_text("the user's")
    assemble(stand_in(tmp_path, code=b"second"), dist)
    assert [(dist / name).read_text() for name in own] == ["the user's"] * len(own)
    assert (dist / "saltgate").read_bytes().endswith(b"second")
    assert "setup.json" not in (dist / "SHA256SUMS").read_text()
    assert run(dist, "sha256sum", "--quiet", "-c", "SHA256SUMS") == (0, "")


def test_a_file_that_is_no_longer_released_goes_but_none_outside_the_folder(tmp_path):
    dist = tmp_path / "dist"
    dist.mkdir()
    (dist / "old.conf").touch()
    (dist / "SHA256SUMS").write_text("00  old.conf\n00  ../bootstrap\n")
    assemble(stand_in(tmp_path), dist)
    assert ((dist / "old.conf").exists(), (tmp_path / "bootstrap").exists()) == (False, True)


def test_a_binary_for_the_other_processor_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(DistError, match="not a Linux program for arm64: run `make dist ARCH=arm64`"):
        assemble(stand_in(tmp_path, "x86_64"), tmp_path / "dist", "arm64")
    assert not (tmp_path / "dist").exists()


def test_a_template_that_the_edits_no_longer_fit_is_refused():
    with pytest.raises(DistError, match="CodeUri"):
        release_template(PATH.read_text().replace("CodeUri: .", "CodeUri: ./"), "x86_64")


def test_a_script_with_no_place_for_the_wheel_is_refused():
    with pytest.raises(DistError, match="unpack_wheel"):
        release_script("#!/bin/sh\n")


def test_make_builds_once_and_assembles_for_the_same_processor(architecture):
    status, output = run(ROOT, "make", "--dry-run", "dist", f"ARCH={architecture}")
    [build] = [line for line in output.splitlines() if "/sam build" in line]
    assert status == 0
    assert build.endswith(f"Architecture={architecture}")
    assert f"/bootstrap dist --architecture {architecture}\n" in output
