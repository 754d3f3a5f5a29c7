"""A real salt-minion, configured by running deploy/minion-user-data.sh."""

from rig.keys import State, fingerprint
from rig.master import Master
from rig.metadata import metadata_service
from rig.net import LOOPBACK
from rig.paths import DEPLOY, salt_program
from rig.process import Process
from rig.salt_config import confined_to, write_config
from rig.service import Service


class Minion(Service):
    """Boots as the instance `instance_id`. With `minion_id` it claims that name instead, as any impostor can."""

    def __init__(self, master: Master, instance_id: str, *, minion_id: str | None = None) -> None:
        super().__init__()
        self.id = minion_id or instance_id
        self.config_dir = self.root / "etc"
        self.pki_dir = self.root / "pki"
        self._master = master
        self._instance_id = instance_id
        self._daemon: Process | None = None
        ports = {"master_port": master.request_port, "publish_port": master.publish_port}
        write_config(self.config_dir / "minion", confined_to(self.root), ports)
        if minion_id:
            # Salt reads minion.d in order of name, so this overrides what the user data writes.
            write_config(self.config_dir / "minion.d/zz-claimed-id.conf", {"id": minion_id})

    def start(self) -> None:
        """A first boot. It returns before the key reaches the master: see `wait_for_key`."""
        self.run_user_data()
        command = [str(salt_program("salt-minion")), "--config-dir", str(self.config_dir), "--disable-keepalive"]
        self._daemon = Process(command, {"HOME": str(self.root)})

    def stop(self) -> None:
        if self._daemon:
            self._daemon.stop()

    def run_user_data(self) -> None:
        with metadata_service(self._instance_id) as url:
            env = {
                "METADATA_URL": url,
                "SALT_MASTER": LOOPBACK,
                "SALT_CONFIG_DIR": str(self.config_dir),
                "SALT_PKI_DIR": str(self.pki_dir),
                # The rig runs the daemon itself, and must not touch this machine's services.
                "SYSTEMCTL": "true",
            }
            script = Process([DEPLOY / "minion-user-data.sh"], env)
            if script.wait(timeout=60) != 0:
                raise RuntimeError(f"The user data failed: {script.stderr}")

    @property
    def public_key(self) -> str:
        return (self.pki_dir / "minion.pub").read_text()

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.public_key)

    def wait_for_key(self, state: State = "pending") -> None:
        """Until the master lists this minion's id in `state`."""
        self._started.wait_until(lambda: self.id in self._master.keys.ids(state), f"{self.id} to be {state}")

    def wait_for_ping(self) -> None:
        self._started.wait_until(lambda: self._master.ping(self.id), f"{self.id} to answer test.ping")

    @property
    def _started(self) -> Process:
        if self._daemon is None:
            raise RuntimeError(f"The minion {self.id} has not been started.")
        return self._daemon
