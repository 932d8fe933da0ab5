"""The number of trials of each cell under `precision_db`."""

import numpy as np
import pytest
import xarray as xr

import sweeps
from tests.support.cubes import assert_same_cube
from tests.support.studies import make_small_study
from tests.sweeps.engine.helpers import STEP_SIZE_AXES, count_shard_bytes

MAX_TRIALS = 3000


def test_each_cell_stops_at_the_first_precision_test_that_it_passes(tmp_path, run_study):
    cube = sweeps.run(make_small_study(*STEP_SIZE_AXES, f"trials={MAX_TRIALS}", "precision_db=0.2"), tmp_path / "out")
    fixed_cubes = {}
    for trials in (256, 512, 1024, 2048, MAX_TRIALS):
        fixed_cubes[trials] = run_study(make_small_study(*STEP_SIZE_AXES, f"trials={trials}"))
    for path in cube.attrs["groups"]:
        group = cube[path]
        capped_emse = fixed_cubes[MAX_TRIALS][path].emse.values
        expected_trials = np.full(group.trials.shape, MAX_TRIALS)
        expected_emse = capped_emse
        for trials, fixed_cube in reversed(fixed_cubes.items()):
            fixed_group = fixed_cube[path]
            passes = 1.96 * fixed_group.emse_final_se.values / fixed_group.emse_final.values <= 1 - 10**-0.02
            expected_trials = np.where(passes, trials, expected_trials)
            expected_emse = np.where(passes[..., None], fixed_group.emse, expected_emse)
        # Near its bound the fast filter has heavy tails, so the cells that depend on it may run to the cap.
        is_near_bound = (group.coords.get("fast_mu", xr.DataArray(0)) == 0.2).broadcast_like(group.trials)
        is_capped = is_near_bound.values & (group.trials.values == MAX_TRIALS)
        np.testing.assert_array_equal(group.trials, np.where(is_capped, MAX_TRIALS, expected_trials))
        np.testing.assert_allclose(group.emse, np.where(is_capped[..., None], capped_emse, expected_emse), rtol=1e-9)
        assert group.computed.all()
    assert len(np.unique(cube["mixtures/mix"].trials)) >= 3
    assert cube.attrs["finished"]
    assert count_shard_bytes(tmp_path / "out") < 1.05 * count_shard_bytes(tmp_path / "run0")


def test_tighter_precision_continues_from_a_looser_one(tmp_path, run_study, count_simulated_trials):
    tight_study = make_small_study(*STEP_SIZE_AXES, f"trials={MAX_TRIALS}", "precision_db=0.25")
    expected = run_study(tight_study)
    expected_trial_count = count_simulated_trials()
    sweeps.run(sweeps.Study.load(tight_study, {"precision_db": 0.4}), tmp_path / "out")
    assert_same_cube(sweeps.run(tight_study, tmp_path / "out"), expected)
    assert count_simulated_trials() == expected_trial_count


@pytest.mark.parametrize("override", ["precision_db=0", "precision_db=[0.1,0.2]"])
def test_invalid_precision_is_reported_with_its_key(override):
    with pytest.raises(sweeps.InputError, match="precision_db"):
        make_small_study(override)
