"""An HTTP server on loopback that keeps connections open, as AWS does, so that a client's idle ones count."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from rig.loopback import Reply, Request
from rig.net import LOOPBACK


class _Listener(ThreadingHTTPServer):
    # With the default of 5, callers that connect at once would wait a second to try again.
    request_queue_size = socket.SOMAXCONN


class KeepAliveServer:
    def __init__(self, answer: Callable[[Request], Reply]) -> None:
        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle(self) -> None:
                # A process that is stopped resets its connections.
                with suppress(ConnectionError):
                    super().handle()

            def do_POST(self) -> None:
                headers = {name.lower(): value for name, value in self.headers.items()}
                reply = answer(Request(self.path, headers, self.rfile.read(int(headers.get("content-length", 0)))))
                self.send_response_only(reply.status)
                for name, value in {**reply.headers, "Content-Length": len(reply.body)}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(reply.body)

            def do_GET(self) -> None:
                self.do_POST()

        self._server = _Listener((LOOPBACK, 0), Handler)
        self.url = f"http://{LOOPBACK}:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
