"""Writers follow no link out of an output directory, and replace or delete only the files that they wrote."""

import shutil

import numpy as np
import pytest
from matplotlib.figure import Figure

import sweeps
from sweeps.output.directory import OutputDirectory
from sweeps.output.status import request_cancellation
from sweeps.views.overview import save_overview
from tests.support.cubes import assert_same_cube
from tests.support.output_directories import describe_tree, make_location, on_disk_and_s3, read_files
from tests.support.stored_releases import extract_output_directory, extract_release_0_1
from tests.support.studies import make_small_study

INPUT, DESIRED = np.random.default_rng(0).standard_normal((2, 400))
USER_FILES = [
    "cubes/for_paper.zarr/zarr.json",
    "cubes/drafts/notes.txt",
    "cubes/notes.txt",
    "recordings/my_call.wav",
    "recordings/my_call.npy",
    "sums/notes.npy",
    "sums/.unfinished-thoughts",
    ".unfinished-thoughts",
    "error-notes.txt",
    "error-analysis.wav",
    "error-one.wav",
    "README.txt",
    "figure.png",
]

# These filters only need to write a file.
pytestmark = pytest.mark.filterwarnings("ignore:.* makes the signal worse")


def make_single_filter_study(name):
    return {"filters": {name: {"rule": "nlms", "mu": 0.5, "taps": 4}}}


def make_recorded_study(samples):
    return sweeps.Study.load(make_small_study(), {"signal.input": samples})


def run_with_figure(study, location):
    cube = sweeps.run(study, location)
    save_overview(cube, OutputDirectory(location))
    return cube


@on_disk_and_s3
def test_user_files_survive_run_apply_and_prune(request, storage):
    location = make_location(request, storage)
    output_directory = OutputDirectory(location)
    sweeps.run(make_recorded_study(INPUT), location)
    first_cube = output_directory.get_current_cube()
    user_files = {path: path.encode() for path in [*USER_FILES, f"cubes/{first_cube.name}/notes.txt"]}
    output_directory.root.write_many(user_files)
    for name in ("one", "two"):
        sweeps.apply(make_single_filter_study(name), INPUT, DESIRED, location)
    run_with_figure(make_small_study("keep=[]"), location)
    run_with_figure(make_small_study("seed=1"), location)
    estimate = sweeps.prune(location, dry_run=True)
    assert sweeps.prune(location) == pytest.approx(estimate, rel=0.02)
    files = read_files(location)
    assert {path: files.get(path) for path in user_files} == user_files
    assert list(first_cube.list_file_sizes()) == ["notes.txt"]
    assert sorted(output_directory.recordings_directory.list_entries()) == ["my_call.npy", "my_call.wav"]
    assert [path for path in files if path.startswith("error-") and path not in user_files] == ["error-two.npy"]


def test_apply_does_not_replace_an_edited_signal(tmp_path):
    study = make_single_filter_study("one")
    sweeps.apply(study, INPUT, DESIRED, tmp_path)
    signal_file = tmp_path / "error-one.npy"
    expected = np.load(signal_file)
    np.save(signal_file, 2 * expected)
    with pytest.raises(sweeps.InputError, match=r"error-one.npy.*Rename it"):
        sweeps.apply(study, INPUT, DESIRED, tmp_path)
    signal_file.rename(tmp_path / "error-louder.npy")
    sweeps.apply(study, INPUT, DESIRED, tmp_path)
    np.testing.assert_array_equal(np.load(signal_file), expected)
    np.testing.assert_array_equal(np.load(tmp_path / "error-louder.npy"), 2 * expected)


def test_apply_replaces_the_signals_of_release_0_2(tmp_path):
    output_directory = extract_output_directory("applied", tmp_path)
    metadata = output_directory / "cube.zarr/zarr.json"
    metadata.write_text(metadata.read_text().replace('"axes": ["fast_mu"]', '"axes": []'))
    for name in ("error-fast.wav", "error-slow.wav", "error-other.wav"):
        (output_directory / name).write_text("old")
    sweeps.apply(make_single_filter_study("fast"), INPUT, DESIRED, output_directory, rate=8000)
    assert sorted(path.name for path in output_directory.glob("error-*")) == ["error-fast.wav", "error-other.wav"]
    assert (output_directory / "error-fast.wav").read_bytes().startswith(b"RIFF")


def test_edited_study_file_is_saved_before_it_is_replaced(tmp_path):
    sweeps.run(make_small_study(), tmp_path)
    sweeps.run(make_small_study("seed=1"), tmp_path)
    edited_text = f"# My notes\n{make_small_study('seed=2').to_toml()}"
    (tmp_path / "study.toml").write_text(edited_text)
    sweeps.run(tmp_path / "study.toml", tmp_path)
    assert [path.read_text() for path in tmp_path.glob("study-edited-*.toml")] == [edited_text]


def test_figure_and_cube_of_release_0_1_are_replaced(tmp_path):
    extract_release_0_1(tmp_path)
    old_cube = (tmp_path / "cube.zarr").resolve()
    Figure().savefig(tmp_path / "figure.png")
    run_with_figure(tmp_path / "study.toml", tmp_path)
    assert OutputDirectory(tmp_path).get_current_cube().name.encode() in (tmp_path / "figure.png").read_bytes()
    sweeps.prune(tmp_path)
    assert not old_cube.exists()


def test_export_named_like_the_link_is_not_deleted(tmp_path):
    cube = sweeps.run(make_small_study(), tmp_path)
    (tmp_path / "cube.zarr").unlink()
    cube.to_zarr(tmp_path / "cube.zarr", consolidated=False)
    expected_tree = describe_tree(tmp_path / "cube.zarr")
    with pytest.raises(sweeps.InputError, match=r"cube.zarr.*Rename it"):
        sweeps.run(make_small_study("trials=150"), tmp_path)
    assert describe_tree(tmp_path / "cube.zarr") == expected_tree


@pytest.mark.parametrize("name", ["cubes", "sums", "recordings", ".lock"])
def test_linked_entry_is_rejected_until_it_is_replaced_by_a_copy(tmp_path, run_study, name):
    output_directory = tmp_path / "out"
    sweeps.run(make_recorded_study(INPUT), output_directory)
    (tmp_path / "outside").mkdir()
    target = tmp_path / "outside" / name
    (output_directory / name).touch()
    (output_directory / name).rename(target)
    (output_directory / name).symlink_to(target)
    expected_tree = describe_tree(tmp_path / "outside")
    study = make_recorded_study(DESIRED)
    with pytest.raises(sweeps.InputError, match=f"{name}: this is a symbolic link"):
        sweeps.run(study, output_directory)
    assert describe_tree(tmp_path / "outside") == expected_tree
    (output_directory / name).unlink()
    shutil.move(target, output_directory)
    assert_same_cube(run_study(study), sweeps.run(study, output_directory))


def test_prune_deletes_nothing_through_links(tmp_path):
    output_directory = tmp_path / "out"
    sweeps.run(make_recorded_study(INPUT), output_directory)
    old_cube = (output_directory / "cube.zarr").resolve()
    sweeps.run(make_small_study(), output_directory)
    (tmp_path / "outside").mkdir()
    for path in (output_directory / "recordings", old_cube / "filters"):
        path.symlink_to(path.rename(tmp_path / "outside" / path.name))
    expected_tree = describe_tree(tmp_path / "outside")
    sweeps.prune(output_directory)
    assert not (old_cube / "zarr.json").exists()
    assert describe_tree(tmp_path / "outside") == expected_tree


@pytest.mark.parametrize("target_exists", [True, False])
def test_linked_files_leave_their_targets_unchanged(tmp_path, run_study, target_exists):
    output_directory = tmp_path / "out"
    outside = tmp_path / "outside"
    outside.mkdir()
    sweeps.run(make_small_study(), output_directory)
    for name in (".mixture-sweeps", "status.json", "current", "study.toml", "README.txt", "figure.png", "cancel"):
        if target_exists:
            (outside / name).write_text("mine")
        if target_exists or name not in ("status.json", "current"):
            (output_directory / name).unlink(missing_ok=True)
            (output_directory / name).symlink_to(outside / name)
    expected_tree = describe_tree(outside)
    assert_same_cube(
        run_study(make_small_study("seed=1")), run_with_figure(make_small_study("seed=1"), output_directory)
    )
    request_cancellation(OutputDirectory(output_directory), sweeps.status(output_directory))
    assert describe_tree(outside) == expected_tree


def test_output_directory_may_itself_be_a_link(tmp_path, run_study):
    (tmp_path / "scratch").mkdir()
    (tmp_path / "out").symlink_to("scratch")
    for seed in range(3):
        sweeps.run(make_small_study(f"seed={seed}"), tmp_path / "out")
    assert sweeps.prune(tmp_path / "out") > 0
    assert_same_cube(run_study(make_small_study("seed=2")), sweeps.open(tmp_path / "scratch"))


@pytest.mark.parametrize("prefix", ["../other/cubes", "cubes/../../other/cubes", "{tmp_path}/other/cubes"])
def test_pointer_out_of_the_directory_is_not_followed(tmp_path, prefix):
    sweeps.run(make_small_study("seed=1"), tmp_path / "other")
    expected = sweeps.run(make_small_study(), tmp_path / "out")
    other_cube = OutputDirectory(tmp_path / "other").get_current_cube()
    (tmp_path / "out/current").write_text(f"{prefix.format(tmp_path=tmp_path)}/{other_cube.name}\n")
    expected_tree = describe_tree(tmp_path / "other")
    with pytest.raises(sweeps.InputError, match="current: this file is damaged"):
        sweeps.open(tmp_path / "out")
    assert_same_cube(expected, sweeps.run(make_small_study(), tmp_path / "out"))
    assert describe_tree(tmp_path / "other") == expected_tree


def test_copy_path_out_of_the_directory_is_rejected(tmp_path):
    study = make_recorded_study(INPUT)
    sweeps.run(study, tmp_path / "out")
    np.save(tmp_path / "private.npy", DESIRED)
    (copy_path,) = study.assets.recordings
    (tmp_path / "out/study.toml").write_text(study.to_toml().replace(copy_path, "../private.npy"))
    with pytest.raises(sweeps.InputError, match=r"signal.input.copy: expected recordings/"):
        sweeps.run(tmp_path / "out/study.toml", tmp_path / "again")


def test_damaged_copy_is_reported_and_restored_by_the_original_study(tmp_path):
    study = make_recorded_study(INPUT)
    sweeps.run(study, tmp_path)
    (copy_path,) = study.assets.recordings
    np.save(tmp_path / copy_path, DESIRED)
    with pytest.raises(sweeps.InputError, match="edited or damaged"):
        sweeps.Study.load(tmp_path / "study.toml")
    sweeps.run(study, tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / copy_path), INPUT)
