"""An output directory has one writer, publishes whole cubes, and can be moved."""

import shutil

import pytest

import sweeps
from sweeps.output.directory import OutputDirectory
from tests.support.cubes import assert_same_cube
from tests.support.studies import make_small_study


def test_long_run_publishes_an_unfinished_cube(tmp_path, run_study, monkeypatch):
    monkeypatch.setattr("sweeps.engine.runner.FIRST_CUBE_SECONDS", 0.01)
    monkeypatch.setattr("sweeps.engine.runner.PUBLICATION_INTERVAL_RATIO", 0.2)
    monkeypatch.setattr("sweeps.planning.tiles.MAX_TILE_BYTES", 30_000)
    study = make_small_study("trials=40000", "steps=1000", "signal.snr_db=[0,5,10]")
    published_cubes = []
    link_current_cube = OutputDirectory.link_current_cube

    def link_and_load_cube(output_directory):
        link_current_cube(output_directory)
        published_cubes.append(sweeps.open(str(output_directory)).load())

    monkeypatch.setattr(OutputDirectory, "link_current_cube", link_and_load_cube)
    final_cube = sweeps.run(study, tmp_path / "out", workers=1)
    first_cube = published_cubes[0]
    mixture = first_cube["mixtures/mix"]
    assert (first_cube.attrs["finished"], final_cube.attrs["finished"]) == (False, True)
    assert (mixture.computed == (mixture.trials == 40000)).all()
    assert (mixture.emse.isnull().all("t") == (mixture.trials == 0)).all()
    assert mixture.trials[-1] == 0
    assert "not reached" in sweeps.compare(first_cube)["mixtures/mix"].reason[-1, 0].item()
    assert "unfinished" in sweeps.plot(first_cube).get_suptitle()
    monkeypatch.undo()
    assert_same_cube(final_cube, run_study(study), rtol=1e-7)


def test_copied_directory_tops_up_without_its_original(tmp_path, run_study):
    sweeps.run(make_small_study(), tmp_path / "original")
    shutil.copytree(tmp_path / "original", tmp_path / "copy")
    shutil.rmtree(tmp_path / "original")
    study = make_small_study("trials=200")
    sweeps.run(study, tmp_path / "copy")
    assert_same_cube(sweeps.open(tmp_path / "copy/cube.zarr"), run_study(study))


def test_directory_with_other_files_is_rejected(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(sweeps.InputError, match="contains other files"):
        sweeps.run(make_small_study(), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_second_writer_is_rejected(tmp_path, run_command):
    with OutputDirectory(tmp_path / "out").acquire_write_lock():
        result = run_command("run", "fig2", "-o", "out")
    assert result.returncode == 2
    assert "another run is writing" in result.stderr
