"""`make install-check`: each way to `cargo install` saltgate gives a program that works without the checkout."""

import json
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from contextlib import ExitStack, chdir
from pathlib import Path

from rig.aws import Aws
from rig.master import Master
from rig.minion import Minion
from rig.narration import confirm, expect, narrate, say
from rig.paths import ROOT, cargo_target
from rig.saltgate import Run, Saltgate

MANIFEST = ROOT / "Cargo.toml"


def install_check(running: ExitStack) -> None:
    scratch = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="saltgate-")))
    running.enter_context(chdir(scratch))
    say(f"Installing the last commit from {ROOT.as_uri()}")
    from_git = install(scratch / "from-git", "--git", ROOT.as_uri())
    say("Installing the crate that `cargo package` makes")
    from_crate = install(scratch / "from-crate", "--path", unpacked_crate(scratch))

    say("Starting salt-master, salt-api and moto")
    master = running.enter_context(Master())
    aws = running.enter_context(Aws())
    env = Saltgate.installed(aws, master, KeyWait="2m").env
    for program in (from_git, from_crate):
        instance = aws.launch()
        say(f"{instance.id} boots, and {program} gets its `running`")
        with Minion(master, instance.id, aws=aws) as minion:
            event = json.dumps(aws.event(instance.id, "running")).encode()
            expect(Run([program, "invoke", "-", "--json"], env, event).result().report, minion.id, "accept", "console")
            confirm(master.keys.states(minion.id) == {"accepted"}, "the master has accepted its key")


def install(root: Path, *source: str | Path) -> Path:
    # Cargo would otherwise take the last build for this source's, and install it without compiling anything.
    cargo("clean", "--quiet", "--package", "saltgate", "--manifest-path", MANIFEST)
    # With the profile and the target folder of `make build`, only saltgate itself is compiled.
    cargo("install", "--debug", "--root", root, *source)
    return root / "bin/saltgate"


def unpacked_crate(directory: Path) -> Path:
    name = "{name}-{version}".format(**tomllib.loads(MANIFEST.read_text())["package"])
    cargo("package", "--no-verify", "--allow-dirty", "--manifest-path", MANIFEST)
    with tarfile.open(cargo_target() / f"package/{name}.crate") as crate:
        crate.extractall(directory, filter="data")
    return directory / name


def cargo(*arguments: str | Path) -> None:
    subprocess.run(["cargo", *map(str, arguments), "--locked", "--target-dir", str(cargo_target())], check=True)


if __name__ == "__main__":
    sys.exit(narrate("The install check", install_check))
