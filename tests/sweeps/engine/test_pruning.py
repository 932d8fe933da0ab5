"""What `sweeps.prune` deletes and keeps."""

import pytest

import sweeps
from sweeps.output.directory import OutputDirectory
from tests.support.cubes import assert_same_cube
from tests.support.studies import make_small_study
from tests.sweeps.engine.helpers import STEP_SIZE_AXES, count_shard_bytes


def test_keep_reuses_longer_records_and_prune_trims_them(tmp_path, run_study, count_simulated_trials):
    out = tmp_path / "out"
    full_study = make_small_study(*STEP_SIZE_AXES)
    reduced_study = make_small_study(*STEP_SIZE_AXES, "keep=[emse]")
    sweeps.run(make_small_study("seed=1"), out)
    sweeps.run(make_small_study(*STEP_SIZE_AXES, "filters.slow.mu=[0.01,0.02]"), out)
    count_simulated_trials()
    cube = sweeps.run(reduced_study, out)
    assert count_simulated_trials() == 0

    assert sweeps.prune(out) > 0
    assert_same_cube(cube, run_study(reduced_study))
    assert count_shard_bytes(out) == count_shard_bytes(tmp_path / "run0")
    assert len(list((out / "cubes").iterdir())) == 1
    assert sweeps.prune(out) == 0

    count_simulated_trials()
    extended_cube = sweeps.run(sweeps.Study.load(reduced_study, {"trials": 150}), out)
    assert count_simulated_trials() == 13 * 50
    assert_same_cube(extended_cube, run_study(sweeps.Study.load(full_study, {"trials": 150})), rtol=1e-7)
    assert_same_cube(sweeps.run(full_study, out), run_study(full_study))


def test_dry_run_needs_no_write_lock(tmp_path):
    sweeps.run(make_small_study("seed=1"), tmp_path)
    sweeps.run(make_small_study(), tmp_path)
    with OutputDirectory(tmp_path).acquire_write_lock():
        estimated_bytes = sweeps.prune(tmp_path, dry_run=True)
    assert estimated_bytes == pytest.approx(sweeps.prune(tmp_path), rel=0.02)
