"""`sweeps.submit`, on a Dask cluster of real processes."""

import math
import os
import shutil
import signal
import subprocess

import pytest
from distributed import Client

import sweeps
from tests.support.cubes import assert_same_cube
from tests.support.processes import DaskProcesses, wait_until
from tests.support.studies import make_small_study


@pytest.fixture
def dask(tmp_path):
    with DaskProcesses(tmp_path) as processes:
        yield processes


def wait_for_running_driver_to_store_a_shard(out):
    previous_shards = set(out.glob("sums/*.npy"))
    wait_until(lambda: set(out.glob("sums/*.npy")) - previous_shards and sweeps.status(out).state == "running")


def wait_for_completed_fraction(out, minimum, timeout=120):
    wait_until(lambda: sweeps.status(out).completed_fraction > minimum, timeout=timeout)


@pytest.mark.parametrize("kill_count", [1, pytest.param(6, marks=pytest.mark.thorough)])
def test_driver_killed_with_its_worker_resumes(tmp_path, dask, run_command, run_study, kill_count):
    """Dask alone would fail the task at the fourth kill."""
    study = make_small_study(f"trials={150001 * kill_count}", "steps=3000", "signal.snr_db=[0,10]")
    out = tmp_path / "out"
    (tmp_path / "mine.toml").write_text(study.to_toml())
    dask.start_worker()
    result = run_command("submit", "mine.toml", "--cluster", dask.scheduler_file, "-o", "out")
    assert result.returncode == 0, result.stderr
    with pytest.raises(sweeps.InputError, match="another run"):
        sweeps.submit(study, out, dask.address)
    for kill_index in range(kill_count):
        wait_for_running_driver_to_store_a_shard(out)
        os.kill(sweeps.status(out).process_id, signal.SIGTERM if kill_index == 2 else signal.SIGKILL)
        dask.start_worker()
    wait_until((out / "figure.png").exists)
    status = sweeps.status(out)
    assert (status.state, status.restart_count) == ("finished", kill_count)
    assert_same_cube(sweeps.open(out), run_study(study), rtol=1e-7)


# A task is about 8e-6 of a study. One that publishes a cube yields several turns, so that case needs about 30 tasks.
@pytest.mark.parametrize(
    ("publishes_cubes", "measured_fraction"), [(False, 7e-5), pytest.param(True, 2.5e-4, marks=pytest.mark.thorough)]
)
def test_two_studies_share_a_cluster_fairly_and_can_be_cancelled(
    tmp_path, dask, bucket, publishes_cubes, measured_fraction
):
    def disable_unfinished_cubes():
        from sweeps.engine import runner

        runner.FIRST_CUBE_SECONDS = math.inf

    def has_task_with_lower_priority(key, dask_scheduler):
        return max(task.priority for task in dask_scheduler.tasks.values()) > dask_scheduler.tasks[key].priority

    dask.start_worker()
    locations = [tmp_path / "first", bucket]
    with Client(dask.address, set_as_default=False) as client:
        if not publishes_cubes:
            client.wait_for_workers(1)
            client.run(disable_unfinished_cubes)
        for out in locations:
            sweeps.submit(make_small_study("trials=1e10", "steps=1000"), out, dask.address)
            wait_for_completed_fraction(out, 0)
        # The drivers' later tasks must queue behind the task of another client.
        unrelated_task = client.submit(abs, -1)
        unrelated_task.result()
        wait_until(lambda: client.run_on_scheduler(has_task_with_lower_priority, unrelated_task.key), timeout=60)
    first_start, second_start = (sweeps.status(out).completed_fraction for out in locations)
    wait_for_completed_fraction(locations[1], second_start + measured_fraction, timeout=300)
    first_end, second_end = (sweeps.status(out).completed_fraction for out in locations)
    assert 0.5 < (first_end - first_start) / (second_end - second_start) < 2
    for out in locations:
        assert sweeps.cancel(out).state == "cancelled"
        assert sweeps.open(out)["mixtures/mix"].trials > 0


def test_output_directory_that_workers_cannot_access_is_rejected(tmp_path, dask):
    if not shutil.which("unshare") or subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("hiding a directory from a worker needs root")
    (tmp_path / "laptop").mkdir()
    dask.start_worker(
        command_prefix=["unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs laptop && exec "$@"', "sh"]
    )
    with pytest.raises(sweeps.InputError, match="cannot write where this machine reads"):
        sweeps.submit(make_small_study(), tmp_path / "laptop/out", dask.address)
    assert sweeps.run(make_small_study(), tmp_path / "laptop/out", dask.address).attrs["finished"]
