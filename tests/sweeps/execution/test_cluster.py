"""Threads and a real `distributed` cluster of processes give the same cube."""

import inspect
import os
import re
import shutil
import socket
from pathlib import Path

import pytest
from distributed import Client

import mixture
import sweeps
from mixture.backends.base import Backend
from sweeps.engine import simulation
from tests.support.cubes import assert_same_cube
from tests.support.processes import DaskProcesses, start_driver, wait_until
from tests.support.studies import make_small_study

STUDY = make_small_study("trials=3000", "signal.field=[real,complex]", "filters.fast.mu=[0.1,0.27]")


@pytest.fixture(scope="module")
def reference_cube(tmp_path_factory):
    """The cube of `STUDY` on threads."""
    return sweeps.run(STUDY, tmp_path_factory.mktemp("reference") / "output")


def install_incompatible_build(directory, marker_path):
    """Copy both packages to `directory`, with numerics version -1 and a simulator that only creates `marker_path`."""
    for package in (mixture, sweeps):
        shutil.copytree(package.__path__[0], directory / package.__name__, ignore=shutil.ignore_patterns("__pycache__"))
    for path in (directory / "mixture").rglob("*.py"):
        path.write_bytes(re.sub(rb"(?m)^(NUMERICS_VERSION = )\d+", rb"\g<1>-1", path.read_bytes()))
    simulator_path = Path(inspect.getfile(Backend)).relative_to(Path(mixture.__path__[0]).parent)
    (directory / simulator_path).write_text(f"open({str(marker_path)!r}, 'w')")


def test_client_uses_every_worker_and_equals_threads(run_study, client, reference_cube):
    assert_same_cube(run_study(STUDY, client=client), reference_cube, rtol=1e-6)
    assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_address_on_the_command_line_equals_threads(tmp_path, run_command, client, reference_cube):
    (tmp_path / "mine.toml").write_text(STUDY.to_toml())
    result = run_command("run", "mine.toml", "--cluster", client.scheduler.address)
    assert result.returncode == 0, result.stderr
    assert_same_cube(sweeps.open(tmp_path / "results/mine"), reference_cube, rtol=1e-6)


def test_boundary_search_on_a_cluster_equals_threads(tmp_path, client):
    study = make_small_study("trials=400", "filters.fast.mu=[0.1,0.5]")
    on_cluster = sweeps.boundary(study, "fast_mu", out=tmp_path / "cluster", client=client)
    on_threads = sweeps.boundary(study, "fast_mu", out=tmp_path / "threads")
    assert on_cluster.boundary.item() == on_threads.boundary.item()


def test_local_cluster_has_a_loopback_dashboard_and_equals_threads(run_study, capsys, reference_cube):
    assert_same_cube(run_study(STUDY, client="local", workers=1), reference_cube, rtol=1e-6)
    assert "Dashboard: http://127.0.0.1:" in capsys.readouterr().err


def test_workers_of_another_build_are_reported_and_run_no_task(tmp_path, run_study):
    marker_path = tmp_path / "simulator-imported"
    install_incompatible_build(tmp_path / "other", marker_path)
    incompatible_environment = os.environ | {"PYTHONPATH": str(tmp_path / "other")}
    study = make_small_study("trials=150000", "steps=3000")
    (tmp_path / "long.toml").write_text(study.to_toml())
    with DaskProcesses(tmp_path) as dask:
        dask.start_worker(env=incompatible_environment)
        with Client(dask.address, set_as_default=False) as client:
            client.wait_for_workers(1)
            with pytest.raises(sweeps.InputError, match=r"tcp://127.0.0.1:\d+ has .* \(numerics -1"):
                run_study(study, client=client)
            dask.start_worker()
            client.wait_for_workers(2)
        with start_driver(tmp_path, "run", "long.toml", "-o", "out", "--cluster", dask.address) as process:
            assert "numerics -1" in process.stderr.readline()
            dask.start_worker(env=incompatible_environment)
            assert "numerics -1" in process.stderr.readline()
            assert process.wait(120) == 0
        sweeps.submit(make_small_study(), tmp_path / "submitted", dask.address)
        wait_until(lambda: sweeps.status(tmp_path / "submitted").state == "finished")
    assert not marker_path.exists()
    assert_same_cube(sweeps.open(tmp_path / "out"), run_study(study), rtol=1e-6)


def test_task_that_fails_on_a_worker_is_reported(run_study, client, monkeypatch):
    monkeypatch.setattr(simulation, "make_simulation_task", lambda *_: abs)
    with pytest.raises(sweeps.SweepsError, match=r"failed 3 times(.|\n)*TypeError.*1 cell of mix"):
        run_study(make_small_study(), client=client)


def test_threads_open_no_network_socket(run_study, monkeypatch):
    used_addresses = []
    for method in ("bind", "connect"):
        monkeypatch.setattr(socket.socket, method, lambda _, address: used_addresses.append(address))
    assert run_study(make_small_study())["mixtures/mix"].computed
    assert not used_addresses
