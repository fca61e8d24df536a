"""Small local certificate authorities, and certificates for loopback."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from controlplane.stack.home import LOOPBACK, Home

_LOOPBACK_NAMES = [x509.DNSName("localhost"), x509.IPAddress(ip_address(LOOPBACK))]


@dataclass(frozen=True)
class Issued:
    authority: Path
    certificate: Path
    key: Path


def private_key(home: Home, name: str) -> Path:
    """Made on first use."""
    if not home.read(f"secrets/{name}.key"):
        pem = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        home.write(f"secrets/{name}.key", pem.decode())
    return home.path / f"secrets/{name}.key"


def issue(home: Home, name: str) -> Issued:
    """A fresh certificate under the lasting authority of that name, which signs nothing else."""
    authority_name = f"{name}-ca"
    authority_key = _load(private_key(home, authority_name))
    if not home.read(f"secrets/{authority_name}.crt"):
        usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        builder = (
            _builder(authority_name, authority_name, authority_key, days=36500)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(usage, critical=True)
        )
        home.write(f"secrets/{authority_name}.crt", _signed(builder, authority_key))

    key = private_key(home, name)
    purposes = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    builder = (
        _builder(name, authority_name, _load(key), days=800)
        .add_extension(x509.SubjectAlternativeName(_LOOPBACK_NAMES), critical=False)
        .add_extension(x509.ExtendedKeyUsage(purposes), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()), False)
    )
    certificate = home.write(f"secrets/{name}.crt", _signed(builder, authority_key))
    return Issued(home.path / f"secrets/{authority_name}.crt", certificate, key)


def _load(path: Path) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    return key


def _builder(subject: str, issuer: str, key: ec.EllipticCurvePrivateKey, days: int) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"controlplane {subject}")]))
        .issuer_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"controlplane {issuer}")]))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _signed(builder: x509.CertificateBuilder, key: ec.EllipticCurvePrivateKey) -> str:
    return builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()
