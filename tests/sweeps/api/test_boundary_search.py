"""`sweeps.boundary`: the search for the edge of stability along an axis."""

import numpy as np
import pytest

import sweeps
from tests.support.studies import make_small_study

ONE_TAP_STUDY = {
    "trials": 4000,
    "steps": 2000,
    "signal": {"system": [1], "noise_variance": 0.01},
    "filters": {"one": {"rule": "lms", "mu": [0.5, 2]}},
}


def simulate_one_tap_p_diverged(step_sizes):
    """Simulate 20,000 trials of `ONE_TAP_STUDY` in NumPy, and return the diverged fraction for each step size."""
    rng = np.random.default_rng(0)
    step_sizes = np.array(step_sizes)[:, None]
    deviation = np.ones((len(step_sizes), 20_000))
    has_diverged = np.zeros(deviation.shape, bool)
    for _ in range(2000):
        u, noise = rng.standard_normal((2, 20_000))
        has_diverged |= (deviation * u) ** 2 >= 1.01e6
        deviation -= step_sizes * (deviation * u + 0.1 * noise) * u
    return has_diverged.mean(axis=1)


def test_boundary_of_one_tap_lms_matches_numpy(tmp_path):
    result = sweeps.boundary(ONE_TAP_STUDY, "one_mu", out=tmp_path).squeeze()
    assert result.finding == "1 crossing"
    assert float(result.predicted) == pytest.approx(2 / 3)
    assert result.boundary_low < result.boundary < result.boundary_high
    assert float(result.boundary) == pytest.approx(1.0, abs=0.05)
    p_below, p_above = simulate_one_tap_p_diverged([result.boundary_low - 0.02, result.boundary_high + 0.02])
    assert p_below < 0.01 < p_above


def test_boundary_matches_a_dense_grid_with_a_tenth_of_the_trials(tmp_path, run_study, count_simulated_trials):
    overrides = ["trials=1000", "signal.snr_db=[10,15]", "filters.fast.mu=[0.05,0.1]"]
    dense = run_study(make_small_study(*overrides, "mixtures.mix.mu={log=[0.01,3],num=257}"))["mixtures/mix"].dataset
    study = make_small_study(*overrides, "mixtures.mix.mu=[0.01,3]")
    count_simulated_trials()
    result = sweeps.boundary(study, "mix_mu", out=tmp_path / "boundary").isel(crossing=0)
    assert count_simulated_trials() == result.trials_spent.sum() < dense.trials.sum() / 10
    grid_spacing = np.log(300) / 256
    for name, p_diverged in (
        ("boundary", dense.p_diverged),
        ("boundary_low", dense.p_diverged_high),
        ("boundary_high", dense.p_diverged_low),
    ):
        expected = (p_diverged >= 0.01).idxmax("mix_mu")
        assert (abs(np.log(result[name] / expected)) < 1.01 * grid_spacing).all()
    np.testing.assert_allclose(result.predicted, dense.mu_bound, rtol=0.2)

    resumed = sweeps.boundary(study, "mix_mu", out=tmp_path / "boundary")
    assert count_simulated_trials() == 0
    assert resumed.isel(crossing=0).equals(result)
    (axes,) = sweeps.plot_boundary(resumed).axes
    assert len(axes.containers) == 2
    assert "0.5" in [label.get_text() for label in axes.get_yticklabels()]


def test_boundary_with_no_crossing_or_two_reports_each(tmp_path):
    overrides = ["trials=400", "signal.snr_db=20", "filters.fast.mu=[0.001,0.1]", "mixtures.mix.mu=[0.001,0.5]"]
    result = sweeps.boundary(make_small_study(*overrides), "fast_mu", group="mix", out=tmp_path)
    assert result.finding.values.tolist() == ["no crossing: always below the level", "2 crossings"]
    assert result.boundary[1, 0] < 0.01 < result.boundary[1, 1]
    assert result.boundary[0].isnull().all()
    assert 0.001 < result.predicted[1] < 0.01


@pytest.mark.parametrize(
    ("overrides", "axis", "message"),
    [
        ([], "fast_mu", "not an axis"),
        (["filters.fast.mu=[0.1,1]", "trials=100"], "fast_mu", "needs at least 381"),
        (["signal.field=[real,complex]"], "field", "cannot be searched"),
        (["seed=[0,32]"], "seed", "must be a whole number"),
        (["signal.snr_db=[0,9]", "filters.fast.mu={along='snr_db',values=[0.1,0.2]}"], "snr_db", "along"),
    ],
)
def test_boundary_with_invalid_input_raises_and_writes_nothing(tmp_path, overrides, axis, message):
    with pytest.raises(sweeps.InputError, match=message):
        sweeps.boundary(make_small_study("trials=400", *overrides), axis, out=tmp_path / "out")
    assert not list(tmp_path.iterdir())
