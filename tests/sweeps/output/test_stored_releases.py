"""Output directories of releases 0.1.0 and 0.2.0, with every kind of signal and key, open and top up."""

import json
import shutil
import tarfile

import numpy as np
import pytest
import xarray as xr

import sweeps
from sweeps.planning.plan import build_plan
from tests.support.cubes import assert_same_as_released, assert_same_cube
from tests.support.stored_releases import RELEASE_0_2_ARCHIVE, extract_output_directory, extract_release_0_1

STUDIES_WITH_NEW_WINDOWS = {"change_inside_window", "default_window"}

with tarfile.open(RELEASE_0_2_ARCHIVE) as _archive:
    NODE_HASHES = json.load(_archive.extractfile("./node_hashes.json"))


def load_stored_study(output_directory, overrides=()):
    return sweeps.Study.load(output_directory / "study.toml", overrides, trust_rules=True)


@pytest.mark.parametrize("name", [*NODE_HASHES, "applied"])
def test_stored_cube_opens_with_the_values_that_xarray_reads(tmp_path, name):
    output_directory = extract_output_directory(name, tmp_path)
    expected = xr.open_datatree(output_directory / "cube.zarr", engine="zarr").load()
    cube = sweeps.open(output_directory).load()
    assert_same_cube(expected, cube, rtol=0)
    group = cube.attrs["groups"][0]
    queried = sweeps.query(cube, group=group.partition("/")[2], show="p_diverged")
    np.testing.assert_array_equal(queried.p_diverged, expected[group].p_diverged)


@pytest.mark.parametrize("name", NODE_HASHES)
def test_stored_node_hashes_are_unchanged(tmp_path, name):
    overrides = {"filters.slow.eps": 1e-6} if name == "recorded_input" else {}
    study = load_stored_study(extract_output_directory(name, tmp_path), overrides)
    node_hashes = sorted(f"{node_hash:016x}" for node_hash in build_plan(study.grid).node_hashes.tolist())
    if name in STUDIES_WITH_NEW_WINDOWS:
        assert set(node_hashes).isdisjoint(NODE_HASHES[name])
    else:
        assert node_hashes == NODE_HASHES[name]


@pytest.mark.parametrize("name", sorted(NODE_HASHES.keys() - {"theory_only"}))
def test_records_of_an_interrupted_run_open_with_their_stored_values(tmp_path, name):
    output_directory = extract_output_directory(name, tmp_path)
    released_cube = sweeps.open(output_directory).load()
    shutil.rmtree(output_directory / "cubes")
    (output_directory / "cube.zarr").unlink()
    (output_directory / "current").unlink()
    status = json.loads((output_directory / "status.json").read_text())
    (output_directory / "status.json").write_text(json.dumps(status | {"state": "interrupted"}))
    cube = sweeps.open(output_directory)
    for path in released_cube.attrs["groups"]:
        for variable in {"emse", "emse_final", "emse_final_se", "p_diverged", "trials"} & released_cube[path].keys():
            np.testing.assert_allclose(cube[path][variable], released_cube[path][variable], rtol=1e-9)


@pytest.mark.parametrize("name", ["noises", "correlation", "drift", "changes_on_window_edges", "custom_rule", "keep"])
def test_unchanged_variables_equal_those_of_the_release(tmp_path, run_study, name):
    output_directory = extract_output_directory(name, tmp_path)
    assert_same_as_released(sweeps.open(output_directory), run_study(load_stored_study(output_directory)))


@pytest.mark.parametrize(
    ("name", "recomputed_count"),
    [
        ("noises", 0),
        ("custom_rule", 0),
        ("changes_on_window_edges", 0),
        ("long_filters", 1),  # The filter of 32 taps.
        ("start_and_clip", 1),  # The affine combiner of three members with `clip`.
        ("divergence", 3),  # The LMF filter, its member set and its combiner.
        ("recorded_noise", 4),
        ("keep_nothing", 4),
    ],
)
def test_only_records_whose_meaning_changed_are_simulated_again(
    tmp_path, count_simulated_trials, name, recomputed_count
):
    output_directory = extract_output_directory(name, tmp_path)
    sweeps.run(load_stored_study(output_directory), output_directory)
    assert count_simulated_trials() == 64 * recomputed_count


@pytest.mark.parametrize("name", NODE_HASHES)
def test_topped_up_cube_equals_a_fresh_run(tmp_path, run_study, name):
    output_directory = extract_output_directory(name, tmp_path)
    study = load_stored_study(output_directory, {"trials": 4096 if name == "precision" else 96})
    assert_same_cube(sweeps.run(study, output_directory), run_study(study), rtol=1e-7)


def test_stored_cube_is_ranked_by_the_current_definition_of_settled(tmp_path):
    cube = sweeps.open(extract_output_directory("rules", tmp_path))
    result = sweeps.query(cube, group="f", show="steps_to_converge")
    assert (result.settled & ~result.settled_in_span).any()
    assert "Run its study again" in result.attrs["note"]


def test_output_directory_of_release_0_1_opens_and_tops_up(tmp_path, run_study, count_simulated_trials):
    output_directory = tmp_path / "old"
    extract_release_0_1(output_directory)
    study = sweeps.Study.load(output_directory / "study.toml")
    assert_same_as_released(sweeps.open(output_directory).load(), run_study(study))
    fresh_trial_count = count_simulated_trials()
    longer_study = sweeps.Study.load(study, {"trials": 150})
    topped_up_cube = sweeps.run(longer_study, output_directory)
    assert count_simulated_trials() == fresh_trial_count / 2
    assert_same_cube(topped_up_cube, run_study(longer_study), rtol=1e-7)
