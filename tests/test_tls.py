"""saltgate sends its password only to a server that CaParameter vouches for."""

import json
import ssl
from contextlib import ExitStack

import pytest

from rig import certs
from rig.proxy import Proxy
from rig.saltgate import CA_PARAMETER, CREDENTIALS_PARAMETER

SELF_SIGNED = [certs.self_signed_ca_true, certs.self_signed_without_san]


@pytest.fixture
def serve(aws, master, master_ca, tmp_path):
    """Puts the master behind a certificate, and has saltgate trust that certificate or its CA."""

    def serve(identity, *, client_ca=None):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*identity.write(tmp_path))
        if client_ca:
            tls.verify_mode = ssl.CERT_REQUIRED
            tls.load_verify_locations(cadata=client_ca.certificate_pem)
        aws.put_parameter(CA_PARAMETER, identity.trust_pem)
        return proxies.enter_context(Proxy(master.url, master_ca, tls=tls))

    with ExitStack() as proxies:
        yield serve


def test_salt_api_with_a_private_ca_is_trusted(master, gate, web):
    assert gate.send(web.id, "running", SaltApiUrls=master.url).verdicts == {web.id: "accept/inventory"}


def test_a_private_ca_is_not_trusted_by_default(master, gate, web):
    error = gate.send_failing(web.id, "running", SaltApiUrls=master.url, CaParameter="").error
    assert error["type"] == "SaltTls"
    assert "CaParameter" in error["message"]


@pytest.mark.parametrize("make", SELF_SIGNED)
def test_a_pinned_self_signed_certificate_is_trusted(gate, serve, web, make):
    server = serve(make())
    assert gate.send(web.id, "running", SaltApiUrls=server.url).verdicts == {web.id: "accept/inventory"}


@pytest.mark.parametrize("make", [*SELF_SIGNED, lambda: certs.server(certs.private_ca())])
def test_a_lookalike_of_the_trusted_certificate_never_sees_the_password(aws, gate, serve, web, make):
    server = serve(make())
    aws.put_parameter(CA_PARAMETER, make().trust_pem)
    assert gate.send_failing(web.id, "running", SaltApiUrls=server.url).error["type"] == "SaltTls"
    assert server.calls == []


@pytest.mark.parametrize("flaw", [{"host": "other.example.com"}, {"expired": True}], ids=["other name", "expired"])
def test_a_flawed_certificate_from_the_trusted_ca_never_sees_the_password(gate, serve, web, flaw):
    server = serve(certs.server(certs.private_ca(), **flaw))
    assert gate.send_failing(web.id, "running", SaltApiUrls=server.url).error["type"] == "SaltTls"
    assert server.calls == []


def test_a_ca_parameter_without_a_certificate_is_named(aws, master, gate, web):
    aws.put_parameter(CA_PARAMETER, "/etc/pki/ca.pem")
    error = gate.send_failing(web.id, "running", SaltApiUrls=master.url).error
    assert error["type"] == "BadParameter"
    assert CA_PARAMETER in error["message"]


def test_a_server_that_asks_for_a_client_certificate_gets_the_stored_one(aws, master, gate, serve, web):
    ca = certs.private_ca()
    server, client = serve(certs.server(ca), client_ca=ca), certs.client(ca)
    gate.send_failing(web.id, "running", SaltApiUrls=server.url)
    assert server.calls == []

    stored = master.credentials() | {"client_certificate": client.certificate_pem, "client_key": client.key_pem}
    aws.put_parameter(CREDENTIALS_PARAMETER, json.dumps(stored))
    assert gate.send(web.id, "running", SaltApiUrls=server.url).verdicts == {web.id: "accept/inventory"}
