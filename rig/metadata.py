"""A loopback stand-in for EC2's instance metadata service, version 2 only."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer

from rig.net import LOOPBACK


@contextmanager
def metadata_service(instance_id: str, region: str) -> Iterator[str]:
    """Yields the service's URL."""
    token = secrets.token_urlsafe()

    class Handler(BaseHTTPRequestHandler):
        def do_PUT(self) -> None:
            if self.path == "/latest/api/token" and "X-aws-ec2-metadata-token-ttl-seconds" in self.headers:
                self.reply(token)
            else:
                self.send_error(HTTPStatus.BAD_REQUEST)

        def do_GET(self) -> None:
            if self.headers["X-aws-ec2-metadata-token"] != token:
                self.send_error(HTTPStatus.UNAUTHORIZED)
            elif self.path == "/latest/meta-data/instance-id":
                self.reply(instance_id)
            elif self.path == "/latest/meta-data/placement/region":
                self.reply(region)
            else:
                self.send_error(HTTPStatus.NOT_FOUND)

        def reply(self, text: str) -> None:
            self.send_response(HTTPStatus.OK)
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, format: str, *args: object) -> None:
            """Keeps the access log out of the demo's output."""

    with HTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_port}"
        finally:
            server.shutdown()
