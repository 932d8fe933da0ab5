"""Errors in the choice of a cluster."""

import socket

import pytest
from dask import config

import sweeps
from sweeps.execution import dask_client
from sweeps.execution.connection import Resources
from tests.support.processes import LOOPBACK, DaskProcesses
from tests.support.studies import make_small_study


@pytest.fixture
def closed_address(monkeypatch):
    """The host and port of a socket that refuses connections."""
    monkeypatch.setattr(dask_client, "_CONNECT_TIMEOUT_SECONDS", 1)
    with socket.socket() as closed_socket:
        closed_socket.bind((LOOPBACK, 0))
        yield f"{LOOPBACK}:{closed_socket.getsockname()[1]}"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "tpu"}, "device: expected cpu or gpu, not 'tpu'"),
        ({"worker_count": 5000}, "workers: .* 1 to 4,096, not 5000"),
        ({"client": "slurm", "worker_count": 0}, "workers: .* 1 to 100,000, not 0"),
        ({"client": "scheduler.json", "worker_count": 2}, "workers: an existing cluster"),
        ({"client": "local", "tls_directory": "tls"}, "tls: certificates apply only"),
        ({"tls_directory": "tls"}, "tls: certificates apply only"),
    ],
)
def test_invalid_resources_are_rejected(options, message):
    with pytest.raises(sweeps.InputError, match=message):
        Resources(**options)


def test_invalid_address_or_certificates_are_reported_before_connecting(tmp_path, closed_address):
    (tmp_path / "other.json").write_text("{}")
    for address, tls_directory, message in [
        ("locl", None, "a cluster is local, slurm"),
        (str(tmp_path / "other.json"), None, "not a scheduler file"),
        (f"tls://{closed_address}", None, "requires a certificate"),
        (f"tcp://{closed_address}", tmp_path, "must start with tls://"),
        (closed_address, tmp_path, "^[^:]*: expected ca.pem and client.pem"),
    ]:
        with pytest.raises(sweeps.InputError, match=message):
            dask_client.connect_client(address, tls_directory)


def test_unreachable_scheduler_creates_no_output(tmp_path, run_study, closed_address):
    with pytest.raises(sweeps.InputError, match="cannot reach"):
        run_study(make_small_study(), client=f"tcp://{closed_address}")
    assert not list(tmp_path.iterdir())


def test_cluster_without_workers_times_out(run_study, tmp_path):
    with (
        config.set({"sweeps.wait-for-workers": "0.5s"}),
        DaskProcesses(tmp_path) as dask,
        pytest.raises(sweeps.SweepsError, match="had no workers"),
    ):
        run_study(make_small_study(), client=dask.scheduler_file)
