"""The kinds of TLS certificate that masters and their clients have."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from rig.net import LOOPBACK

_IS_CA = x509.BasicConstraints(ca=True, path_length=None)


@dataclass(frozen=True)
class Identity:
    """A certificate with its private key."""

    certificate: x509.Certificate
    key: rsa.RSAPrivateKey
    issuer: "Identity | None" = None

    @property
    def certificate_pem(self) -> str:
        return self.certificate.public_bytes(Encoding.PEM).decode()

    @property
    def key_pem(self) -> str:
        return self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()

    @property
    def trust_pem(self) -> str:
        """What a peer must trust: the CA's certificate, or this one if it is self-signed."""
        return (self.issuer or self).certificate_pem

    def write(self, directory: Path, name: str = "server") -> tuple[Path, Path]:
        """Returns the paths of the certificate and the key."""
        certificate, key = directory / f"{name}.crt", directory / f"{name}.key"
        certificate.write_text(self.certificate_pem)
        key.touch(mode=0o600)
        key.write_text(self.key_pem)
        return certificate, key


def private_ca(name: str = "saltgate rig CA") -> Identity:
    return _issue(name, [_IS_CA])


def server(ca: Identity, host: str = LOOPBACK, *, expired: bool = False) -> Identity:
    usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
    return _issue(host, [_alternative_name(host), usage], ca, expired=expired)


def client(ca: Identity, name: str = "saltgate") -> Identity:
    return _issue(name, [x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])], ca)


def self_signed_ca_true(host: str = LOOPBACK) -> Identity:
    """As `openssl req -x509` makes it: a server's certificate that claims to be a CA."""
    return _issue(host, [_IS_CA, _alternative_name(host)])


def self_signed_without_san() -> Identity:
    """As Salt's `tls.create_self_signed_cert` makes it: a common name and nothing more."""
    return _issue("localhost", [])


def _alternative_name(host: str) -> x509.SubjectAlternativeName:
    try:
        return x509.SubjectAlternativeName([x509.IPAddress(ip_address(host))])
    except ValueError:
        return x509.SubjectAlternativeName([x509.DNSName(host)])


def _issue(
    name: str, extensions: list[x509.ExtensionType], issuer: Identity | None = None, *, expired: bool = False
) -> Identity:
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer_name=issuer.certificate.subject if issuer else subject,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=2),
        not_valid_after=now + timedelta(days=-1 if expired else 30),
    )
    for extension in extensions:
        builder = builder.add_extension(extension, critical=extension is _IS_CA)
    return Identity(builder.sign(issuer.key if issuer else key, hashes.SHA256()), key, issuer)
