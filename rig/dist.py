"""The last step of `make dist`: assembles a release around a binary that is already built.

It uses only the standard library, and uv for the extension's wheel, so that a release needs none of the test tools.
"""

import argparse
import base64
import hashlib
import platform
import re
import stat
import sys
import zipfile
from io import BytesIO
from pathlib import Path

from rig.extension import wheel
from rig.paths import ROOT

# Lambda's name for each processor, by the number in an ELF header.
_ARCHITECTURES = {62: "x86_64", 183: "arm64"}
_COPIED = "LICENSE", "README.md", "CHANGELOG.md", "deploy", "docs", "events"
_SUMS = "SHA256SUMS"
# `sam deploy --guided` saves a member account's answers in this one.
_KEPT = "deploy/samconfig.toml"
_SETUP = "deploy/setup-master.sh"
_VARIABLES = "deploy/terraform/variables.tf"


class DistError(Exception):
    pass


def assemble(binary: Path, folder: Path, architecture: str = "x86_64") -> None:
    """Replaces the release in `folder`. The user's own files there, such as samconfig.toml, stay."""
    program = binary.read_bytes()
    _check_processor(binary, program, architecture)
    sources = [path for name in _COPIED for path in (ROOT / name, *(ROOT / name).rglob("*"))]
    copied = {path.relative_to(ROOT).as_posix(): path for path in sources if path.is_file() and not _is_local(path)}
    executable = {"saltgate"} | {name for name, path in copied.items() if path.stat().st_mode & stat.S_IXUSR}
    wheel_name, wheel_content = wheel()
    files = {name: path.read_bytes() for name, path in copied.items()} | {
        "saltgate": program,
        "function.zip": _function_zip(program),
        "template.yaml": release_template((ROOT / "template.yaml").read_text(), architecture).encode(),
        _VARIABLES: copied[_VARIABLES].read_bytes().replace(b'= "x86_64"', f'= "{architecture}"'.encode()),
        wheel_name: wheel_content,
        _SETUP: release_script(copied[_SETUP].read_text()).encode(),
    }
    if (folder / _KEPT).exists():
        files[_KEPT] = (folder / _KEPT).read_bytes()
    sums = "".join(f"{hashlib.sha256(files[name]).hexdigest()}  {name}\n" for name in sorted(files))
    files[_SUMS] = sums.encode()

    for path in _released_before(folder):
        if path.relative_to(folder).as_posix() not in files:
            path.unlink()
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        # A program that is running can be replaced, but not written to.
        path.unlink(missing_ok=True)
        path.write_bytes(content)
        path.chmod(0o755 if name in executable else 0o644)


def release_template(text: str, architecture: str) -> str:
    """The checkout's template, with nothing left to build. It is edited as text, to keep its comments and layout."""
    parameter = (
        "  Architecture:\n"
        "    Type: String\n"
        f"    Default: {architecture}\n"
        f"    AllowedValues: [{architecture}]\n"
        f"    ConstraintDescription: must be {architecture}, which this release was built for\n"
        f"    Description: The functions' processor. This release runs only on {architecture}.\n"
    )
    edits = [
        (r"^    CodeUri: \.\n", "    CodeUri: function.zip\n"),
        (r"^  Architecture:\n(    .*\n)+", parameter),
        (r"^(    #.*\n)*    Metadata:\n      BuildMethod: .*\n", ""),
        (r"^  # It comes first, since SAM names the folder of the shared build .*\n", ""),
    ]
    for pattern, replacement in edits:
        text, count = re.subn(pattern, replacement, text, flags=re.MULTILINE)
        if not count:
            raise DistError(f"nothing in template.yaml matches {pattern}: bring rig/dist.py in line with it")
    return text


def release_script(text: str) -> str:
    """The checkout's setup-master.sh with the extension's wheel in it, since it reaches the master alone, on a pipe."""
    empty = 'unpack_wheel() {\n    : "$1"\n}\n'
    if empty not in text:
        raise DistError(f"{_SETUP} has no empty unpack_wheel: bring rig/dist.py in line with it")
    name, content = wheel()
    encoded = base64.encodebytes(content).decode()
    return text.replace(empty, f"unpack_wheel() {{\n    base64 -d >\"$1/{name}\" <<'WHEEL'\n{encoded}WHEEL\n}}\n")


def _is_local(path: Path) -> bool:
    """What Terraform leaves in a checkout that it was run in."""
    return any(part.startswith(".terraform") or ".tfstate" in part for part in path.relative_to(ROOT).parts)


def _check_processor(binary: Path, program: bytes, architecture: str) -> None:
    # A script, which the tests use as a stand-in, runs on either.
    if program.startswith(b"#!"):
        return
    built = _ARCHITECTURES.get(int.from_bytes(program[18:20], "little")) if program.startswith(b"\x7fELF") else None
    if built != architecture:
        raise DistError(f"{binary} is not a Linux program for {architecture}: run `make dist ARCH={architecture}`")


def _function_zip(program: bytes) -> bytes:
    # The date is fixed, so the same binary gives the same zip, and a second deploy finds nothing to change.
    entry = zipfile.ZipInfo("bootstrap", date_time=(1980, 1, 1, 0, 0, 0))
    entry.external_attr = (stat.S_IFREG | 0o755) << 16
    content = BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(entry, program, zipfile.ZIP_DEFLATED)
    return content.getvalue()


def _released_before(folder: Path) -> list[Path]:
    """The files in `folder` that its last release put there."""
    if not (folder / _SUMS).exists():
        return []
    names = {line.partition("  ")[2] for line in (folder / _SUMS).read_text().splitlines()}
    return [path for path in folder.rglob("*") if path.is_file() and path.relative_to(folder).as_posix() in names]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m rig.dist", description="Assembles a release around a binary.")
    parser.add_argument("binary", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--architecture", choices=list(_ARCHITECTURES.values()), default="x86_64")
    given = parser.parse_args()
    try:
        assemble(given.binary, given.folder, given.architecture)
    except (DistError, OSError) as error:
        sys.exit(f"The release was not made: {error}.")
    print(f"The release for {given.architecture} is in {given.folder}/.")
    if (platform.system(), platform.machine().replace("aarch64", "arm64")) != ("Linux", given.architecture):
        print(f"It deploys from here, but {given.folder}/saltgate runs only on Linux on {given.architecture}.")


if __name__ == "__main__":
    main()
