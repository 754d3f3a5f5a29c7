"""`make arm64-check`: the demo again, with the function from a release for arm64, under qemu."""

import argparse
import shlex
import sys
import tempfile
import zipfile
from contextlib import ExitStack
from pathlib import Path

from rig.demo import demo
from rig.narration import narrate, say
from rig.paths import choose_binary


def arm64_check(running: ExitStack, release: Path, tools: Path) -> None:
    scratch = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="saltgate-")))
    with zipfile.ZipFile(release / "function.zip") as function:
        bootstrap = Path(function.extract("bootstrap", scratch))
    # A script, since registering qemu with the kernel would change the whole machine.
    qemu = [tools / "usr/bin/qemu-aarch64", "-L", tools / "usr/aarch64-linux-gnu", bootstrap]
    launcher = scratch / "launcher"
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, qemu))} "$@"\n')
    for program in (bootstrap, launcher):
        program.chmod(0o755)
    choose_binary(launcher)
    say(f"Below, saltgate is the bootstrap in {release}/function.zip, which qemu-aarch64 runs")
    demo(running)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m rig.arm64_check", description="Runs the demo under qemu.")
    parser.add_argument("release", type=Path, help="what `make dist ARCH=arm64` has built")
    parser.add_argument("tools", type=Path, help="where qemu-user and libc6-arm64-cross are unpacked")
    given = parser.parse_args()
    return narrate("The arm64 check", lambda running: arm64_check(running, given.release, given.tools.resolve()))


if __name__ == "__main__":
    sys.exit(main())
