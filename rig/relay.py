"""Lets a container reach a service that listens only on loopback."""

import select
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from rig.net import LOOPBACK

_IDLE_SECONDS = 600


@contextmanager
def relayed(url: str, address: str) -> Iterator[str]:
    """Gives the service's URL on `address`. Bytes pass unchanged, so TLS still ends at the service."""
    service = urlsplit(url)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with suppress(ConnectionError), socket.create_connection((LOOPBACK, service.port)) as upstream:
                _copy_both_ways(self.request, upstream)

    with socketserver.ThreadingTCPServer((address, 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"{service.scheme}://{address}:{server.server_address[1]}"
        finally:
            server.shutdown()


def _copy_both_ways(one: socket.socket, other: socket.socket) -> None:
    peer = {one: other, other: one}
    while readable := select.select(list(peer), [], [], _IDLE_SECONDS)[0]:
        for source in readable:
            data = source.recv(65536)
            if not data:
                return
            peer[source].sendall(data)
