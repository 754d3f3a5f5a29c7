"""Runs in Salt's venv: fires `salt/auth` on a master's bus for each key that it is sent, as the master would."""

import json
import socket
import sys

import salt.config  # type: ignore[import-not-found]
import salt.utils.event  # type: ignore[import-not-found]


def serve(config: str, address: str) -> None:
    options = salt.config.master_config(config)
    bus = salt.utils.event.get_master_event(options, options["sock_dir"], listen=False)
    # The first event opens the connection, which no measurement should wait for.
    bus.fire_event({}, "bench/ready")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as inbox:
        inbox.bind(address)
        while True:
            bus.fire_event({"result": True, "act": "pend", **json.loads(inbox.recv(65536))}, "salt/auth")


if __name__ == "__main__":
    serve(*sys.argv[1:])
