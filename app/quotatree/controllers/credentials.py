"""What our Secret holds: certificates and path keys, each as previous, current and next.

Every replica accepts all three keys and the API server trusts all three CAs. So when they move
on by one, whoever hears of it last still works with whoever heard first.
"""

import base64
import hashlib
import ipaddress
import secrets
from datetime import UTC, datetime

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from quotatree.cluster.errors import SetupError

FORMAT = 1
# A certificate is valid from this long ago, for API servers whose clock is slow.
_CLOCK_SKEW = 3600


class Certificate(msgspec.Struct, frozen=True):
    ca: str
    certificate: str
    key: str

    def expires_at(self) -> float:
        leaf = x509.load_pem_x509_certificate(self.certificate.encode())
        return leaf.not_valid_after_utc.timestamp()


class Credentials(msgspec.Struct, frozen=True, rename="camel"):
    format: int
    host: str
    certificates: tuple[Certificate, Certificate, Certificate]
    certificates_moved_at: float
    keys: tuple[str, str, str]
    keys_moved_at: float
    mounted_cas: tuple[str, ...] = ()  # The last two CAs that a mounted Secret had.


def renewed(
    old: Credentials | None, host: str, now: float, lifetime: float, key_period: float
) -> Credentials:
    """Return the credentials that should be stored now: `old` itself, if nothing is due."""
    if old is None or old.host != host or old.certificates[2].expires_at() < now:
        current = issue(host, now, lifetime)
        keys = (_new_key(), _new_key(), _new_key())
        return Credentials(
            FORMAT, host, (current, current, issue(host, now, lifetime)), now, keys, now
        )
    # A certificate serves for the middle third of its life, which may differ from today's setting.
    served = min(lifetime, old.certificates[2].expires_at() - old.certificates_moved_at) / 3
    if now > old.certificates_moved_at + served or old.certificates[1].expires_at() < now:
        certificates = (*old.certificates[1:], issue(host, now, lifetime))
        return msgspec.structs.replace(old, certificates=certificates, certificates_moved_at=now)
    if now > old.keys_moved_at + key_period:
        return msgspec.structs.replace(old, keys=(*old.keys[1:], _new_key()), keys_moved_at=now)
    return old


def to_secret(credentials: Credentials) -> dict[str, str]:
    document = msgspec.json.encode(credentials)
    fields = {"credentials.json": document, "sha256": hashlib.sha256(document).hexdigest().encode()}
    return {name: base64.b64encode(value).decode() for name, value in fields.items()}


def from_secret(data: dict[str, str]) -> Credentials | None:
    """Return None for a Secret that is empty or was edited."""
    document = base64.b64decode(data.get("credentials.json", ""))
    if base64.b64decode(data.get("sha256", "")) != hashlib.sha256(document).hexdigest().encode():
        return None
    try:
        if (stored := msgspec.json.decode(document)["format"]) > FORMAT:
            raise SetupError(f"our Secret has format {stored}, which only a newer release reads")
        return msgspec.json.decode(document, type=Credentials)
    except (msgspec.DecodeError, KeyError, TypeError):
        return None


def _new_key() -> str:
    return secrets.token_hex(24)  # A Service's webhook path must be lowercase DNS labels.


def issue(host: str, now: float, lifetime: float) -> Certificate:
    """Make a CA and one certificate. The CA's key is thrown away, so it can sign nothing else."""
    ca_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    ca_name = x509.Name(
        [x509.NameAttribute(NameOID.COMMON_NAME, f"quotatree-ca-{secrets.token_hex(4)}")]
    )
    try:
        name: x509.GeneralName = x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        name = x509.DNSName(host)

    def signed(
        subject: x509.Name, of: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType
    ) -> str:
        builder = x509.CertificateBuilder(
            issuer_name=ca_name,
            subject_name=subject,
            public_key=of.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=datetime.fromtimestamp(now - _CLOCK_SKEW, UTC),
            not_valid_after=datetime.fromtimestamp(now + lifetime, UTC),
        )
        for extension in extensions:
            critical = isinstance(extension, x509.BasicConstraints | x509.KeyUsage)
            builder = builder.add_extension(extension, critical)
        return (
            builder.sign(ca_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()
        )

    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, False, False, False)
    return Certificate(
        signed(
            ca_name,
            ca_key,
            x509.BasicConstraints(ca=True, path_length=0),
            signs_certificates,
            x509.SubjectKeyIdentifier.from_public_key(ca_key.public_key()),
        ),
        signed(
            x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "quotatree")]),
            key,
            x509.SubjectAlternativeName([name]),
            x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()),
        ),
        key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        ).decode(),
    )
