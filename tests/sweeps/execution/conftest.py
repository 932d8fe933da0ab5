"""Fixtures for the tests of executors."""

import pytest
from distributed import Client, LocalCluster

from tests.support.processes import LOOPBACK


@pytest.fixture(scope="module")
def client():
    """A client of two worker processes on loopback."""
    http_address = f"{LOOPBACK}:0"
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host=LOOPBACK,
        dashboard_address=http_address,
        worker_dashboard_address=http_address,
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client
