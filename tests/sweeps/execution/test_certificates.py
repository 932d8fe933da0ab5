"""The certificates that `sweeps certificates` writes."""

import ssl
from contextlib import suppress

import pytest

from sweeps.common.errors import InputError
from sweeps.execution.certificates import write_certificates


def create_strict_context(protocol, directory, role):
    context = ssl.SSLContext(protocol)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.load_verify_locations(directory / "ca.pem")
    context.load_cert_chain(directory / f"{role}.pem")
    return context


@pytest.mark.parametrize(
    ("server_role", "client_role"), [("scheduler", "client"), ("scheduler", "worker"), ("worker", "scheduler")]
)
def test_certificates_pass_strict_verification(tmp_path, server_role, client_role):
    write_certificates(tmp_path)
    to_server = ssl.MemoryBIO()
    to_client = ssl.MemoryBIO()
    client = create_strict_context(ssl.PROTOCOL_TLS_CLIENT, tmp_path, client_role).wrap_bio(to_client, to_server)
    server_context = create_strict_context(ssl.PROTOCOL_TLS_SERVER, tmp_path, server_role)
    server = server_context.wrap_bio(to_server, to_client, server_side=True)
    for peer in (client, server, client, server):
        with suppress(ssl.SSLWantReadError):
            peer.do_handshake()
    assert server_role in str(client.getpeercert()["subject"])
    assert client_role in str(server.getpeercert()["subject"])


def test_keys_are_private_and_never_overwritten(tmp_path):
    write_certificates(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"ca.pem", "scheduler.pem", "worker.pem", "client.pem"}
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}
    assert "PRIVATE KEY" not in (tmp_path / "ca.pem").read_text()
    (tmp_path / "ca.pem").unlink()
    original_contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match="already contains"):
        write_certificates(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == original_contents
    with pytest.raises(InputError, match="cannot write"):
        write_certificates(tmp_path / "client.pem/inside")
