"""An output directory presents only the results of its latest study, and a copy of it can be continued."""

import shutil
import subprocess

import numpy as np
import pytest
import xarray as xr
from typer.testing import CliRunner

import sweeps
from sweeps.cli import app
from sweeps.cube.recorded import RecordingSums
from sweeps.engine.run_hashes import compute_run_hash
from sweeps.output.accumulators import AccumulatorStore
from sweeps.output.directory import OutputDirectory
from sweeps.views.overview import save_overview
from tests.support.cubes import assert_same_cube
from tests.support.output_directories import (
    RULE_SOURCE,
    make_location,
    on_disk_and_s3,
    raise_keyboard_interrupt,
    read_files,
    run_until_analysis,
    update_status,
)
from tests.support.studies import make_small_study


@pytest.fixture
def driver_commands(monkeypatch):
    """Replace SLURM by a queue that starts no job, and return the list of the commands that were submitted."""
    commands = []

    def submit_driver(command, log_file):
        commands.append(command)
        return "1"

    monkeypatch.setattr("sweeps.execution.slurm.check_usable", lambda: None)
    monkeypatch.setattr("sweeps.execution.slurm.submit_driver", submit_driver)
    monkeypatch.setattr("sweeps.execution.slurm.has_ended", lambda job_id: False)
    return commands


def assert_nothing_is_computed(cube, study):
    assert cube.attrs["study"] == study.to_toml()
    assert not cube.attrs["finished"]
    assert cube["mixtures/mix"].emse.isnull().all()


@on_disk_and_s3
def test_queued_study_hides_the_previous_results_and_keeps_their_cube(request, driver_commands, storage):
    location = make_location(request, storage)
    output_directory = OutputDirectory(location)
    previous_results = sweeps.run(make_small_study(), location)
    save_overview(previous_results, output_directory)
    previous_cube = output_directory.get_current_cube()
    sweeps.submit(make_small_study("seed=1"), location, "slurm")
    assert_nothing_is_computed(sweeps.open(location), make_small_study("seed=1"))
    assert not {"current", "cube.zarr", "figure.png"} & set(output_directory.root.list_entries())
    sweeps.prune(location)
    with pytest.raises(sweeps.InputError, match=f"no results.*{previous_cube.name}"):
        sweeps.open(location)
    sweeps.run(make_small_study("seed=1"), location)
    assert_same_cube(previous_results, sweeps.open(str(previous_cube)))


def test_starting_study_hides_the_previous_results(tmp_path, monkeypatch):
    sweeps.run(make_small_study(), tmp_path)
    cubes = []
    initialize_store = AccumulatorStore.__init__

    def open_and_interrupt_writer(store, directory, plan, purpose="write"):
        if purpose == "write":
            cubes.append(sweeps.open(tmp_path))
            raise KeyboardInterrupt
        initialize_store(store, directory, plan, purpose)

    monkeypatch.setattr(AccumulatorStore, "__init__", open_and_interrupt_writer)
    with pytest.raises(KeyboardInterrupt):
        sweeps.run(make_small_study("seed=1"), tmp_path)
    for cube in (*cubes, sweeps.open(tmp_path)):
        assert_nothing_is_computed(cube, make_small_study("seed=1"))


def test_interrupted_apply_hides_the_previous_results(tmp_path, monkeypatch):
    sweeps.run(make_small_study(), tmp_path)
    previous_cube = OutputDirectory(tmp_path).get_current_cube()
    monkeypatch.setattr(RecordingSums, "__init__", raise_keyboard_interrupt)
    with pytest.raises(KeyboardInterrupt):
        sweeps.apply(make_small_study(), np.ones(100), np.ones(100), tmp_path)
    with pytest.raises(sweeps.InputError, match=f"no results.*{previous_cube.name}"):
        sweeps.open(tmp_path)


def test_queued_top_up_shows_the_stored_trials_as_unfinished(tmp_path, driver_commands):
    previous_results = sweeps.run(make_small_study(), tmp_path)
    sweeps.submit(make_small_study("trials=250"), tmp_path, "slurm")
    cube = sweeps.open(tmp_path)
    assert (cube.attrs["trials"], cube.attrs["finished"], cube["mixtures/mix"].trials) == (250, False, 100)
    np.testing.assert_array_equal(cube["mixtures/mix"].emse, previous_results["mixtures/mix"].emse)
    assert_same_cube(previous_results, xr.open_datatree(tmp_path / "cube.zarr", engine="zarr"))


@pytest.mark.parametrize("state", ["queued", "running", "interrupted", "failed", "cancelled"])
def test_previous_cube_that_an_older_release_left_current_is_not_shown(tmp_path, state):
    sweeps.run(make_small_study(), tmp_path)
    study = make_small_study("seed=1")
    (tmp_path / "study.toml").write_text(study.to_toml())
    update_status(tmp_path, state=state, run_hash=compute_run_hash(study))
    assert_nothing_is_computed(sweeps.open(tmp_path), study)


def test_batch_driver_runs_only_the_submitted_rules(tmp_path, driver_commands, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sweeps.api.detached_driver.SLURM", None)  # The driver then uses threads.
    (tmp_path / "my_rules.py").write_text(RULE_SOURCE)
    study = make_small_study("filters.fast.rule=my_rules.py:Plain")
    for name in ("intact", "altered"):
        sweeps.submit(study, name, "slurm")
    (tmp_path / "my_rules.py").unlink()
    (tmp_path / "altered/study.toml").write_text(study.to_toml().replace("mu * e", "2 * mu * e"))
    for command in driver_commands:
        assert CliRunner().invoke(app, command[command.index("drive") :]).exit_code == 0
    assert sweeps.open("intact").attrs["finished"]
    assert sweeps.status("altered").state == "failed"
    assert "--trust-rules" in sweeps.status("altered").failures[0]


def test_linked_driver_log_is_rejected(tmp_path, driver_commands):
    sweeps.run(make_small_study(), tmp_path / "out")
    (tmp_path / "out/driver.log").symlink_to(tmp_path / "thesis.tex")
    with pytest.raises(sweeps.InputError, match=r"driver\.log: this is a symbolic link"):
        sweeps.submit(make_small_study("seed=1"), tmp_path / "out", "slurm")
    assert driver_commands == []


@pytest.mark.parametrize("cp_options", ["-r", "-rL"])
@pytest.mark.parametrize("run_first", [sweeps.run, run_until_analysis])
def test_copy_without_dot_files_is_readable_and_tops_up(
    tmp_path, run_study, count_simulated_trials, cp_options, run_first
):
    run_first(make_small_study(), tmp_path / "out")
    copy = tmp_path / "copy"
    copy.mkdir()
    subprocess.run(f"cp {cp_options} out/* copy/", shell=True, check=True, cwd=tmp_path)
    shutil.rmtree(tmp_path / "out")
    assert_same_cube(run_study(make_small_study()), sweeps.open(copy))
    assert sweeps.status(copy).name == "study"
    expected = run_study(make_small_study("trials=150"))
    count_simulated_trials()
    sweeps.run(make_small_study("trials=150"), copy)
    assert count_simulated_trials() == 4 * 50
    assert_same_cube(expected, xr.open_datatree(copy / "cube.zarr", engine="zarr"), rtol=1e-7)


def test_copy_in_a_bucket_is_readable_and_tops_up(tmp_path, bucket, run_study, count_simulated_trials):
    expected = sweeps.run(make_small_study(), tmp_path / "out")
    copy = shutil.copytree(tmp_path / "out", tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    output_directory = OutputDirectory(bucket)
    output_directory.root.write_many(read_files(copy))
    assert_same_cube(expected, sweeps.open(bucket))
    count_simulated_trials()
    sweeps.run(make_small_study("trials=150"), bucket)
    assert count_simulated_trials() == 4 * 50
    assert (output_directory.root / "cube.zarr").list_file_sizes() == {}


@pytest.mark.parametrize("name", ["README.txt", "status.json", "current"])
def test_directory_with_one_copied_file_is_not_an_output_directory(tmp_path, name):
    sweeps.run(make_small_study(), tmp_path / "out")
    (tmp_path / "paper").mkdir()
    shutil.copy(tmp_path / "out" / name, tmp_path / "paper")
    with pytest.raises(sweeps.InputError, match="contains other files"):
        sweeps.run(make_small_study(), tmp_path / "paper")
