"""Puts on a real master's bus the events that more minions than one machine can run would cause."""

import json
import socket

from rig.master import Master
from rig.paths import ROOT, salt_program
from rig.process import Process
from rig.service import Service


class Publisher(Service):
    def __init__(self, master: Master) -> None:
        super().__init__()
        self._config = master.config_dir / "master"
        self._address = self.root / "inbox"
        self._server: Process | None = None

    def start(self) -> None:
        env = {"HOME": str(self.root), "PYTHONPATH": str(ROOT)}
        self._server = Process([salt_program("python"), "-m", "rig.publisher_server", self._config, self._address], env)
        self._server.wait_until(self._address.exists, "a connection to the event bus")

    def stop(self) -> None:
        if self._server:
            self._server.stop()

    def knock(self, minion_id: str, pem: str) -> None:
        """What the master fires when a key becomes pending."""
        event = ["salt/auth", {"result": True, "act": "pend", "id": minion_id, "pub": pem}]
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as outbox:
            outbox.settimeout(60)
            outbox.connect(str(self._address))
            outbox.send(json.dumps(event).encode())
