"""Where the rig finds the repository's files and the programs that `make` installs."""

import os
import platform
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DEPLOY = ROOT / "deploy"
SALTEXT = ROOT / "saltext"
# A variable, so that the rig's own child processes follow it too.
_CHOSEN = "RIG_SALTGATE"


def cargo_target() -> Path:
    return ROOT / (os.environ.get("CARGO_TARGET_DIR") or Path.home() / ".cache/saltgate/target")


def saltgate_binary() -> Path:
    return Path(os.environ.get(_CHOSEN) or _made_by("make build", cargo_target() / "debug/saltgate"))


def choose_binary(binary: Path) -> None:
    """Makes it the saltgate that is started from now on, in place of the checkout's debug build."""
    os.environ[_CHOSEN] = str(binary)


def built_template() -> Path:
    return _made_by("make package", ROOT / ".aws-sam/build/template.yaml")


def sam_program() -> Path:
    return _made_by("make venvs", ROOT / ".venv/sam/bin/sam")


def salt_release() -> int:
    return int(os.environ.get("SALT") or 3008)


def salt_program(name: str) -> Path:
    release = salt_release()
    return _made_by(f"make venvs SALT={release}", ROOT / f".venv/salt-{release}/bin" / name)


def uv_program() -> Path:
    return _made_by("make venvs", ROOT / ".venv/uv/bin/uv")


def nginx_program() -> Path:
    return _made_by("make test", ROOT / ".venv/nginx/nginx")


def aws_cli() -> Path:
    return _made_by("make venvs", ROOT / ".venv/awscli/bin/aws")


def powershell() -> Path:
    return _made_by("make test", ROOT / ".venv/powershell/pwsh")


def tofu() -> Path:
    return _made_by("make test", ROOT / ".venv/opentofu/bin/tofu")


def cfn_lint() -> Path:
    return _made_by("make venvs", ROOT / ".venv/sam/bin/cfn-lint")


def lambda_emulator() -> Path:
    """AWS's runtime interface emulator, which ships inside the SAM CLI."""
    if platform.system() != "Linux":
        raise RuntimeError(f"The Lambda runtime emulator needs Linux, and this is {platform.system()}.")
    architecture = "arm64" if platform.machine() == "aarch64" else "x86_64"
    # Every venv is made from the same Python.
    python = "python{}.{}".format(*platform.python_version_tuple())
    rapid = ROOT / ".venv/sam/lib" / python / "site-packages/samcli/local/rapid"
    return _made_by("make venvs", rapid / f"aws-lambda-rie-{architecture}")


def _made_by(command: str, path: Path) -> Path:
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing: run `{command}`.")
    return path
