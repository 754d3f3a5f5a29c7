"""Loopback ports, and plain requests to them."""

import http.client
import json
import socket
import ssl
from collections.abc import Mapping

LOOPBACK = "127.0.0.1"

_handed_out: set[int] = set()


def free_port() -> int:
    """A port that is free now, and that no earlier caller may be about to bind."""
    for _ in range(100):
        with socket.socket() as probe:
            probe.bind((LOOPBACK, 0))
            port: int = probe.getsockname()[1]
        if port not in _handed_out:
            _handed_out.add(port)
            return port
    raise RuntimeError("No free port was found in 100 tries.")


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((LOOPBACK, port)) == 0


def post_json(
    port: int,
    path: str,
    body: object,
    *,
    timeout: float,
    tls: ssl.SSLContext | None = None,
    headers: Mapping[str, str] | None = None,
) -> tuple[int, bytes]:
    """Returns the reply's status and body. Unlike urllib, http.client ignores the user's proxy settings."""
    connection = (
        http.client.HTTPSConnection(LOOPBACK, port, timeout=timeout, context=tls)
        if tls
        else http.client.HTTPConnection(LOOPBACK, port, timeout=timeout)
    )
    try:
        json_headers = {"Content-Type": "application/json", "Accept": "application/json"}
        connection.request("POST", path, json.dumps(body), {**json_headers, **(headers or {})})
        reply = connection.getresponse()
        return reply.status, reply.read()
    finally:
        connection.close()
