"""A real nginx in front of a master, configured by deploy/nginx.conf."""

from rig.master import Master
from rig.net import LOOPBACK, free_port, is_listening
from rig.paths import DEPLOY, nginx_program
from rig.process import Process
from rig.service import Service


class Nginx(Service):
    def __init__(self, master: Master) -> None:
        super().__init__()
        self.port = free_port()
        self.url = f"https://{LOOPBACK}:{self.port}"
        self._daemon: Process | None = None
        master.identity.write(self.root)
        server = (DEPLOY / "nginx.conf").read_text()
        for shipped, local in [
            ("listen 8443", f"listen {LOOPBACK}:{self.port}"),
            ("127.0.0.1:8000", f"{LOOPBACK}:{master.api_port}"),
            ("/etc/salt/pki/api", str(self.root)),
        ]:
            if shipped not in server:
                raise RuntimeError(f"deploy/nginx.conf no longer has `{shipped}`, which the rig must replace.")
            server = server.replace(shipped, local)
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        scratch = "".join(f"{kind}_temp_path {self.root / kind};\n" for kind in kinds)
        (self.root / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {self.root / 'pid'};\n"
            f"events {{}}\nhttp {{\naccess_log off;\n{scratch}{server}}}\n"
        )

    def start(self) -> None:
        self._daemon = Process([nginx_program(), "-e", "stderr", "-c", self.root / "nginx.conf"])
        self._daemon.wait_until(lambda: is_listening(self.port), "nginx to listen")

    def stop(self) -> None:
        if self._daemon:
            self._daemon.stop()
