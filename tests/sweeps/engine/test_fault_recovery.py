"""After any fault, the final cube equals that of an uninterrupted run. `pytest -m thorough` runs the long versions."""

import os
import random
import signal
import subprocess
import time
from functools import partial

import pytest

import sweeps
from sweeps.output.directory import OutputDirectory
from tests.support.cubes import assert_same_cube
from tests.support.processes import DaskProcesses, kill_process_tree, start_driver, wait_until
from tests.support.studies import make_small_study

LONG_STUDY = make_small_study("trials=150001", "steps=2000", "filters.fast.mu=[0.1,0.12]")
RUN_ARGUMENTS = ("run", "long.toml", "-o", "out")
FREQUENT_WRITES_SETUP = """
from sweeps.engine import runner, simulation
from sweeps.planning import tiles
from sweeps.storage import lease

simulation.CHECKPOINT_SECONDS = 0
runner.FIRST_CUBE_SECONDS = 0.05
runner.PUBLICATION_INTERVAL_RATIO = 0.5
lease.LEASE_TTL_SECONDS = 1.5
lease.RENEWAL_INTERVAL_SECONDS = 0.2
tiles.MAX_TILE_BYTES = 400_000
"""


@pytest.fixture(scope="module")
def reference_cube(tmp_path_factory):
    return sweeps.run(LONG_STUDY, tmp_path_factory.mktemp("reference"))


@pytest.fixture(autouse=True)
def study_file(tmp_path):
    path = tmp_path / "long.toml"
    path.write_text(LONG_STUDY.to_toml())
    return path


def list_shard_files(parent_directory):
    return set(parent_directory.glob("out/sums/*.npy"))


def wait_for_new_shard(parent_directory, process, previous_shards=frozenset()):
    """Return the new shard files, or an empty set if `process` exits first."""
    return wait_until(lambda: list_shard_files(parent_directory) - previous_shards, process)


def wait_for_change(read_state, previous_state, process):
    wait_until(lambda: read_state() != previous_state, process)


def assert_clean_exit(process, stderr, exit_code, message):
    assert process.returncode == exit_code, stderr
    assert message in stderr
    assert "Traceback" not in stderr


def test_killed_driver_loses_no_trial_and_counts_none_twice(tmp_path, reference_cube, count_simulated_trials):
    rng = random.Random(0)
    for _ in range(3):
        previous_shards = list_shard_files(tmp_path)
        with start_driver(tmp_path, *RUN_ARGUMENTS, "--workers", "1") as process:
            wait_for_new_shard(tmp_path, process, previous_shards)
            time.sleep(rng.uniform(0, 0.2))
    assert sweeps.status(tmp_path / "out").state == "interrupted"
    assert_same_cube(sweeps.run(LONG_STUDY, tmp_path / "out"), reference_cube, rtol=1e-7)
    assert count_simulated_trials() < 7 * 150001
    assert len(list((tmp_path / "out/sums").iterdir())) == 1


@pytest.mark.thorough
@pytest.mark.parametrize("storage", ["disk", "s3"])
@pytest.mark.parametrize("overrides", [(), ("precision_db=0.006",)])
def test_thirty_kills_at_random_times_do_not_change_the_cube(
    tmp_path, study_file, run_study, request, storage, overrides
):
    """With small tiles and continual publication, the kills interrupt every kind of write."""
    out = request.getfixturevalue("bucket") if storage == "s3" else str(tmp_path / "out")
    study = make_small_study("trials=200001", "steps=1000", "filters.fast.mu={log=[0.02,0.28],num=24}", *overrides)
    study_file.write_text(study.to_toml())
    rng = random.Random(1)
    output_directory = OutputDirectory(out)
    arguments = ("run", "long.toml", "-o", out, "--workers", "1")
    for kill_index in range(30):
        # A third of the kills come as the driver starts, and the others once it is storing shards.
        if kill_index == 20:  # On a slow server, no cube would be published within the random delay.
            read_state = output_directory.get_current_cube
        elif kill_index % 3 == 0:
            read_state = partial(output_directory.root.read, "status.json")
        else:
            read_state = output_directory.shards_directory.list_file_sizes
        previous_state = read_state()
        with start_driver(tmp_path, *arguments, setup_code=FREQUENT_WRITES_SETUP) as process:
            wait_for_change(read_state, previous_state, process)
            time.sleep(rng.uniform(0, 0.6))
            assert process.poll() is None
        if output_directory.get_current_cube():
            assert sweeps.open(str(output_directory.get_current_cube())).load().attrs["finished"] is False
    assert output_directory.get_current_cube()
    assert sweeps.status(out).completed_fraction > 0
    assert_same_cube(sweeps.run(study, out), run_study(study), rtol=1e-7)
    assert len(output_directory.cubes_directory.list_entries()) <= 2


def test_run_survives_replaced_workers_and_resumes_after_the_scheduler_dies(tmp_path, reference_cube):
    with (
        DaskProcesses(tmp_path) as dask,
        start_driver(tmp_path, *RUN_ARGUMENTS, "--cluster", dask.scheduler_file) as process,
    ):
        assert "no workers" in process.stderr.readline()
        first_worker = dask.start_worker()
        assert wait_for_new_shard(tmp_path, process, list_shard_files(tmp_path))
        kill_process_tree(first_worker)
        wait_until(lambda: sweeps.status(tmp_path / "out").wait_reason == "no workers", process)
        dask.start_worker()
        assert wait_for_new_shard(tmp_path, process, list_shard_files(tmp_path))
        kill_process_tree(dask.scheduler)
        _, stderr = process.communicate(timeout=60)
    assert_clean_exit(process, stderr, 1, "run again to continue")
    assert_same_cube(sweeps.run(LONG_STUDY, tmp_path / "out"), reference_cube, rtol=1e-7)


def test_task_that_runs_twice_is_counted_once(tmp_path, reference_cube, monkeypatch):
    """Its worker dies before the result is fetched, so Dask runs it again."""
    from distributed import Client

    with DaskProcesses(tmp_path) as dask, Client(dask.address, set_as_default=False) as client:
        first_worker = dask.start_worker()
        gather = client.gather
        lost_keys = []

        def gather_after_losing_the_first_result(futures, **options):
            if not lost_keys:
                lost_keys.append(futures[0].key)
                kill_process_tree(first_worker)
                dask.start_worker()
                dask.start_worker()
            return gather(futures, **options)

        def list_transitions(dask_scheduler):
            return [event[1:3] for event in dask_scheduler.story(*lost_keys)]

        monkeypatch.setattr(client, "gather", gather_after_losing_the_first_result)
        assert_same_cube(sweeps.run(LONG_STUDY, tmp_path / "out", client), reference_cube, rtol=1e-7)
        transitions = client.run_on_scheduler(list_transitions)
    assert transitions.count(("processing", "memory")) == 2


def test_run_on_a_full_disk_stops_and_resumes(tmp_path, study_file, run_study):
    disk = tmp_path / "disk"
    disk.mkdir()
    study = make_small_study("trials=60000", "steps=1000", "filters.fast.mu=[0.1,0.12]")
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        study_file.write_text(study.to_toml())
        with start_driver(tmp_path, "run", "long.toml", "-o", "disk/out", "--workers", "1") as process:
            wait_for_new_shard(disk, process)
            while process.poll() is None:
                subprocess.run("cat /dev/zero >> filler", shell=True, cwd=disk, capture_output=True)
            stderr = process.stderr.read()
        assert_clean_exit(process, stderr, 1, "disk is full")
        (disk / "filler").unlink()
        assert list_shard_files(disk)
        assert_same_cube(sweeps.run(study, disk / "out"), run_study(study), rtol=1e-7)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_running_study_rejects_a_second_writer_and_can_be_read_and_cancelled(tmp_path, run_command, reference_cube):
    out = tmp_path / "out"
    with start_driver(tmp_path, *RUN_ARGUMENTS, "--workers", "1", "--set", "trials=1e10") as process:
        wait_for_new_shard(tmp_path, process)
        with pytest.raises(sweeps.InputError, match="another run is writing"):
            sweeps.run(LONG_STUDY, out)
        assert sweeps.open(out)["mixtures/mix"].trials.min() > 0
        wait_until(lambda: sweeps.status(out).remaining_seconds, process)
        status_text = run_command("status", "out").stdout
        for expected in ("long: running", "cell-trials a second", "time left", "1 core"):
            assert expected in status_text
        assert "long: cancelled" in run_command("cancel", "out").stdout
        assert process.wait(30) == 1
    assert_same_cube(sweeps.run(LONG_STUDY, out), reference_cube, rtol=1e-7)


@pytest.mark.parametrize("cluster_options", [(), ("--cluster", "local")])
def test_completed_trials_after_ctrl_c_can_be_queried_and_mapped(tmp_path, study_file, run_study, cluster_options):
    study = make_small_study("trials=1e10", "filters.fast.mu=[0.1,0.12]", "mixtures.mix.mu=[0.01,0.02]")
    study_file.write_text(study.to_toml())
    with start_driver(tmp_path, *RUN_ARGUMENTS, "--workers", "2", *cluster_options) as process:
        wait_for_new_shard(tmp_path, process)
        os.killpg(process.pid, signal.SIGINT)
        _, stderr = process.communicate(timeout=60)
    assert_clean_exit(process, stderr, 130, "same command again")
    snapshot = sweeps.open(tmp_path / "out")
    trials = int(sweeps.query(snapshot).trials.max())
    assert sweeps.stability_map(tmp_path / "out", "fast_mu", "mix_mu").trials.min() == trials > 0
    assert not snapshot["mixtures/mix"].computed.any()
    assert not list(tmp_path.glob("out/cubes/*"))
    expected = run_study(sweeps.Study.load(study, {"trials": trials}))
    assert snapshot["mixtures/mix"].emse.values == pytest.approx(expected["mixtures/mix"].emse.values)
