"""Runs in Salt's venv: answers a master's jobs for more minions than one machine can run.

It hears each job on the master's bus, and writes the minions' results straight into the job cache. For each
minion that is sent states, it prints the id and the time.
"""

import sys
import time
from typing import Any

import salt.config
import salt.loader
import salt.utils.event

SUCCESS = {"test_|-web_|-web_|-nop": {"result": True}}


def serve(config: str, seconds: str) -> None:
    """`seconds` is how long the states take."""
    options = salt.config.master_config(config)
    store = salt.loader.returners(options, {})["local_cache.returner"]
    # Each minion that is running states, with that job and its end.
    running: dict[str, tuple[dict[str, Any], float]] = {}

    def answer(minion_id: str, job: dict[str, Any], returned: object) -> None:
        store({"id": minion_id, "jid": job["jid"], "fun": job["fun"], "return": returned, "retcode": 0})

    with salt.utils.event.get_master_event(options, options["sock_dir"], listen=True) as bus:
        print("ready", flush=True)
        while True:
            event = bus.get_event(wait=0.2, tag="salt/job/*/new", match_type="fnmatch")
            for minion_id in event["minions"] if event else []:
                if event["fun"].startswith("state."):
                    print(minion_id, time.time(), flush=True)
                    running.setdefault(minion_id, (event, time.time() + float(seconds)))
                else:
                    answer(minion_id, event, [{"fun": "state.highstate"}] if minion_id in running else [])
            for minion_id in [name for name, (_, end) in running.items() if end <= time.time()]:
                answer(minion_id, running.pop(minion_id)[0], SUCCESS)


if __name__ == "__main__":
    serve(*sys.argv[1:])
