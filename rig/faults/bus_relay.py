"""Runs in Salt's venv, for rig.faults.minions: hands over each job on a master's bus, and stores the returns."""

import json
import sys

import salt.config
import salt.loader
import salt.utils.event

from rig.net import post_json


def relay(config: str, port: str, master: str) -> None:
    options = salt.config.master_config(config)
    store = salt.loader.returners(options, {})["local_cache.returner"]
    with salt.utils.event.get_master_event(options, options["sock_dir"], listen=True) as bus:
        print("ready", flush=True)
        while True:
            event = bus.get_event(wait=0.2, tag="salt/job/*/new", match_type="fnmatch")
            job = event and {name: event[name] for name in ("jid", "fun", "minions")}
            _, returns = post_json(int(port), f"/{master}", job, timeout=60)
            for returned in json.loads(returns):
                store(returned)


if __name__ == "__main__":
    relay(*sys.argv[1:])
