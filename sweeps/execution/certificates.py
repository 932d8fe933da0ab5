"""Certificates for mutual TLS, signed by an authority that exists for one cluster only."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from sweeps.common.errors import InputError

_KEY_USAGES_BY_ROLE = {
    "scheduler": [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH],
    "worker": [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH],
    "client": [ExtendedKeyUsageOID.CLIENT_AUTH],
}
_AUTHORITY_ROLE = "authority"
_LIFETIME = timedelta(days=730)
_MAX_CLOCK_SKEW = timedelta(days=1)


def write_certificates(directory: Path) -> None:
    """Write `ca.pem`, and each role's key and certificate as `<role>.pem`. The authority's key is discarded.

    Args:
        directory: The directory, which is created if necessary. Only their owner can read the files.

    Raises:
        InputError: If one of the files exists, or the directory is not writable.
    """
    authority_key = ec.generate_private_key(ec.SECP256R1())
    contents_by_path = {directory / "ca.pem": _issue_certificate(_AUTHORITY_ROLE, authority_key, authority_key)}
    for role in _KEY_USAGES_BY_ROLE:
        key = ec.generate_private_key(ec.SECP256R1())
        encoded_key = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        contents_by_path[directory / f"{role}.pem"] = encoded_key + _issue_certificate(role, key, authority_key)
    try:
        if existing_names := [path.name for path in contents_by_path if path.exists()]:
            raise InputError(
                f"{directory} already contains {', '.join(existing_names)}. "
                "Choose another directory, or delete them first."
            )
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path, contents in contents_by_path.items():
            with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(contents)
    except OSError as error:
        raise InputError(f"{directory}: cannot write certificates to this directory: {error.strerror}.") from None


def _issue_certificate(role: str, key: ec.EllipticCurvePrivateKey, authority_key: ec.EllipticCurvePrivateKey) -> bytes:
    """Return the PEM certificate of `key`. It names no host, since Dask trusts any peer that the authority signed."""
    now = datetime.now(UTC)
    is_authority = role == _AUTHORITY_ROLE
    # Python 3.13's strict verification requires the key usage and the key identifiers.
    usage = x509.KeyUsage(
        digital_signature=not is_authority,
        key_cert_sign=is_authority,
        crl_sign=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    builder = (
        x509.CertificateBuilder()
        .subject_name(_build_name(role))
        .issuer_name(_build_name(_AUTHORITY_ROLE))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _MAX_CLOCK_SKEW)
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.BasicConstraints(ca=is_authority, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()), critical=False)
    )
    if not is_authority:
        builder = builder.add_extension(x509.ExtendedKeyUsage(_KEY_USAGES_BY_ROLE[role]), critical=False)
    return builder.sign(authority_key, SHA256()).public_bytes(Encoding.PEM)


def _build_name(role: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"mixture-sweeps {role}")])
