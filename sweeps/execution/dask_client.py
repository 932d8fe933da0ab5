"""Connect to an existing Dask scheduler, and diagnose a failed connection."""

import json
import os
import ssl
from pathlib import Path
from typing import Any

import dask
from distributed import Client, Security
from distributed.comm.core import FatalCommClosedError
from tornado.iostream import StreamClosedError

from sweeps.common.errors import InputError

_CONNECT_TIMEOUT_SECONDS = 10


def connect_client(address_or_file: str, tls_directory: str | os.PathLike[str] | None) -> Any:
    """Connect to a scheduler.

    Args:
        address_or_file: The scheduler's address, or the path of its scheduler file.
        tls_directory: The directory of `ca.pem` and `client.pem`. If None, Dask's configuration applies.

    Returns:
        A `distributed.Client` that is not Dask's default client. The caller must close it.

    Raises:
        InputError: If the arguments are invalid or contradict each other, or the connection fails.
    """
    address = _resolve_address(address_or_file, has_certificates=tls_directory is not None)
    security = _load_security(tls_directory) if tls_directory else None
    try:
        return Client(address, security=security, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        diagnosis = _diagnose_connection_error(error, uses_tls=address.startswith("tls://"))
        raise InputError(f"{address}: {diagnosis}") from None


def _resolve_address(address_or_file: str, has_certificates: bool) -> str:
    """Return the scheduler's address, which starts with tls:// if `has_certificates`."""
    address = address_or_file
    if Path(address_or_file).is_file():
        address = _read_scheduler_file(address_or_file)
    if ":" not in address:
        raise InputError(
            f"{address_or_file}: a cluster is local, slurm, an address such as tls://HOST:8786, or a scheduler file."
        )
    if address.startswith("tls://"):
        if not has_certificates and not dask.config.get("distributed.comm.tls.client.cert", None):
            raise InputError(f"{address}: this cluster requires a certificate. Give its directory with --tls.")
        return address
    if not has_certificates:
        return address
    if "://" in address:
        raise InputError(f"{address}: certificates were given, so the address must start with tls://.")
    return f"tls://{address}"


def _read_scheduler_file(path: str) -> str:
    """Return the address in the scheduler file at `path`."""
    try:
        return str(json.loads(Path(path).read_bytes())["address"])
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{path}: this is not a scheduler file, as `dask scheduler --scheduler-file` writes."
        ) from None


def _load_security(tls_directory: str | os.PathLike[str]) -> Any:
    directory = Path(tls_directory).expanduser()
    authority_path = directory / "ca.pem"
    client_path = directory / "client.pem"
    if not (authority_path.is_file() and client_path.is_file()):
        raise InputError(
            f"{tls_directory}: expected ca.pem and client.pem in this directory, as `sweeps certificates` writes them."
        )
    return Security(
        tls_ca_file=str(authority_path), tls_client_cert=str(client_path), tls_client_key=None, require_encryption=True
    )


def _diagnose_connection_error(error: BaseException, uses_tls: bool) -> str:
    """Return the probable cause of `error`, and the advice for it."""
    causes = _list_causes(error)
    for cause in causes:
        if isinstance(cause, ssl.SSLError):
            return f"TLS failed ({cause.reason or cause}). The scheduler needs certificates from the same authority."
    was_closed = any(
        isinstance(cause, StreamClosedError | FatalCommClosedError | ConnectionResetError) for cause in causes
    )
    was_refused = any(isinstance(cause, ConnectionRefusedError) for cause in causes)
    if was_closed and not was_refused:
        hint = "it may not accept this certificate" if uses_tls else "if it uses TLS, write tls:// and give --tls"
        return f"the scheduler closed the connection; {hint}."
    return f"cannot reach a Dask scheduler at this address: {error}"


def _list_causes(error: BaseException) -> list[BaseException]:
    """Return `error` and its chain of causes."""
    causes: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in causes:
        causes.append(cause)
        cause = cause.__cause__ or cause.__context__
    return causes
