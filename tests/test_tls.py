"""saltgate sends its password only to a server that CaParameter vouches for."""

import json
import ssl
from contextlib import ExitStack

import pytest
from cryptography.hazmat.primitives.hashes import SHA256

from rig import certs
from rig.proxy import Proxy
from rig.saltgate import CA_PARAMETER, CREDENTIALS_PARAMETER
from tests.support import sole_error

SELF_SIGNED = [certs.self_signed_ca_true, certs.self_signed_without_san]
each_version = pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=["1.2", "1.3"])
each_line_end = pytest.mark.parametrize("line_end", [" ", "\r\n"], ids=["spaces", "crlf"])


@pytest.fixture
def serve(aws, master, master_ca, tmp_path):
    """Puts the master behind a certificate, and has saltgate trust that certificate or its CA."""

    def serve(identity, *, client_ca=None, version=ssl.TLSVersion.TLSv1_3):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.maximum_version = version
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


@pytest.mark.parametrize("make", [*SELF_SIGNED, certs.version_1, lambda: certs.server(certs.private_ca())])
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


def named(identity):
    """The start of what `openssl x509 -fingerprint -sha256` prints."""
    return identity.certificate.fingerprint(SHA256())[:6].hex(":").upper()


def test_an_expired_certificate_is_named_with_its_last_day(gate, serve):
    identity = certs.server(certs.private_ca(), expired=True)
    error = sole_error(gate.run("status", SaltApiUrls=serve(identity).url), 1)
    assert named(identity) in error and f"expired on {identity.certificate.not_valid_after_utc:%Y-%m-%d}" in error


@pytest.mark.parametrize("host", ["other.example.com", "10.0.0.5", "fd00::5"])
def test_a_certificate_for_another_name_is_named_with_both_names(gate, serve, host):
    identity = certs.server(certs.private_ca(), host)
    error = sole_error(gate.run("status", SaltApiUrls=serve(identity).url), 1)
    assert named(identity) in error and f'is not for 127.0.0.1 (its names: "{host}")' in error


@pytest.mark.parametrize("make", SELF_SIGNED)
def test_a_certificate_that_is_not_the_pinned_one_is_named_beside_it(aws, gate, serve, make):
    shown, pinned = make(), make()
    server = serve(shown)
    aws.put_parameter(CA_PARAMETER, pinned.trust_pem)
    error = sole_error(gate.run("status", SaltApiUrls=server.url), 1)
    assert error.index(named(shown)) < error.index("is not what CaParameter holds") < error.index(named(pinned))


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


def store_client(aws, master, client, line_end="\n"):
    pems = {"client_certificate": client.certificate_pem, "client_key": client.key_pem}
    stored = master.credentials() | {name: pem.replace("\n", line_end) for name, pem in pems.items()}
    aws.put_parameter(CREDENTIALS_PARAMETER, json.dumps(stored))


@each_version
@pytest.mark.parametrize("is_self_signed", [True, False], ids=["self-signed", "from a ca"])
def test_a_pinned_version_1_certificate_is_trusted(aws, gate, serve, web, version, is_self_signed):
    identity = certs.version_1(None if is_self_signed else certs.private_ca())
    server = serve(identity, version=version)
    aws.put_parameter(CA_PARAMETER, identity.certificate_pem)
    assert gate.send(web.id, "running", SaltApiUrls=server.url).verdicts == {web.id: "accept/inventory"}


@each_version
def test_a_version_1_client_certificate_is_presented(aws, master, gate, serve, web, version):
    ca = certs.private_ca()
    server = serve(certs.server(ca), client_ca=ca, version=version)
    store_client(aws, master, certs.version_1(ca, "saltgate"))
    assert gate.send(web.id, "running", SaltApiUrls=server.url).verdicts == {web.id: "accept/inventory"}


@each_line_end
def test_a_ca_bundle_whose_line_ends_were_changed_is_read_to_its_end(aws, master, gate, web, line_end):
    bundle = certs.private_ca("another CA").certificate_pem + master.identity.trust_pem
    aws.put_parameter(CA_PARAMETER, bundle.replace("\n", line_end))
    assert gate.send(web.id, "running", SaltApiUrls=master.url).verdicts == {web.id: "accept/inventory"}


@each_line_end
def test_a_client_certificate_whose_line_ends_were_changed_is_presented(aws, master, gate, serve, web, line_end):
    ca = certs.private_ca()
    server = serve(certs.server(ca), client_ca=ca)
    store_client(aws, master, certs.client(ca), line_end)
    assert gate.send(web.id, "running", SaltApiUrls=server.url).verdicts == {web.id: "accept/inventory"}


def test_a_ca_with_escaped_line_ends_is_refused_by_the_one_message_that_lists_the_causes(aws, master, gate, web):
    errors = []
    for stored in [master.identity.trust_pem.replace("\n", r"\n"), "/etc/pki/ca.pem"]:
        aws.put_parameter(CA_PARAMETER, stored)
        errors.append(gate.send_failing(web.id, "running", SaltApiUrls=master.url).error)
    assert (errors[0]["type"], errors[0]) == ("BadParameter", errors[1])
    assert r"\n" in errors[0]["message"]


def test_an_accept_whose_reply_is_a_tls_error_is_read_back_and_not_sent_again(gate, serve, web):
    server = serve(certs.self_signed_ca_true())
    server.garble_reply("key.accept")
    assert gate.send(web.id, "running", SaltApiUrls=server.url).verdicts == {web.id: "accept/inventory"}
    assert len(server.writes) == 1


def test_a_delete_whose_reply_is_a_tls_error_is_read_back_and_not_sent_again(aws, keys, gate, serve):
    server, dead = serve(certs.self_signed_ca_true()), aws.launch(state="terminated")
    keys.plant(dead.id, "accepted")
    server.garble_reply("key.delete_dict")
    assert gate.send(dead.id, "terminated", SaltApiUrls=server.url).verdicts == {dead.id: "revoke/terminated"}
    assert len(server.writes) == 1
