"""Configuration that masters and minions share when they run inside the rig."""

import getpass
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

Config = Mapping[str, Any]


def confined_to(root: Path) -> Config:
    """Keeps a Salt daemon's files under `root`, and keeps it from probing the network or the hardware."""
    return {
        "root_dir": str(root),
        "pki_dir": str(root / "pki"),
        "sock_dir": str(root / "sock"),
        "user": getpass.getuser(),
        "metadata_server_grains": False,
        "enable_fqdns_grains": False,
        "enable_gpu_grains": False,
        "enable_lspci": False,
    }


def write_config(path: Path, *layers: Config) -> None:
    """Later layers win. Mappings are merged, and anything else is replaced."""
    config: Config = {}
    for layer in layers:
        config = _merged(config, layer)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(config))


def _merged(base: Config, layer: Config) -> Config:
    result = dict(base)
    for name, value in layer.items():
        both_mappings = isinstance(value, Mapping) and isinstance(base.get(name), Mapping)
        result[name] = _merged(base[name], value) if both_mappings else value
    return result
