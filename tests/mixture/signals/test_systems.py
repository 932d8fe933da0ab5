"""Changing, drifting and undermodeled systems, against their streams and against closed forms."""

import numpy as np
import pytest
from scipy.linalg import toeplitz

import sweeps
from mixture.signals.random import DRIFT_STREAM
from mixture.signals.spec import Change, Signal
from mixture.simd.lanes import LANE_COUNT
from sweeps.views.text.summary import format_summary
from tests.mixture.signals.studies import NOISE_VARIANCE, make_lms, make_study, to_decibels
from tests.support.reference import SYSTEM
from tests.support.signals import generate_normals, run_generator


@pytest.mark.parametrize("is_complex", [False, True])
def test_random_walk_across_changes_accumulates_its_stream(is_complex):
    """A gain scales the drift so far, and a new system discards it."""
    changes = (Change(20, None, -2.0, 0.1), Change(41, (0.5, 0.25), 3.0, 0.1))
    signal = Signal((1.0, 0.5, -1.0), 0.1, is_complex=is_complex, drift=0.01, changes=changes, steps=60)
    normals = generate_normals(0, LANE_COUNT, 60, 3, DRIFT_STREAM)
    if is_complex:
        normals = (normals[..., ::2] + 1j * normals[..., 1::2]) / np.sqrt(2)
    weights = np.tile(signal.system, (LANE_COUNT, 1))
    expected = []
    for step in range(60):
        if step == 20:
            weights = -2 * weights
        if step == 41:
            weights = np.tile([1.5, 0.75, 0], (LANE_COUNT, 1))
        expected.append(weights)
        weights = weights + 0.1 * normals[step, :, :3]
    generated = run_generator(signal)
    np.testing.assert_allclose(generated.reference_weights, expected, atol=1e-12)
    np.testing.assert_allclose(generated.targets, (generated.regressors * expected).sum(axis=-1), atol=1e-12)


@pytest.mark.parametrize("regressor", ["independent", "delay_line"])
def test_lms_under_drift_matches_the_tracking_formula(run_study, regressor):
    mu = np.array([0.001, 0.003])
    drift = 1e-7
    cube = run_study(
        make_study({"drift": drift, "regressor": regressor}, {"one": make_lms(mu)}, 500, 12_000, window=100)
    )
    expected = (mu * NOISE_VARIANCE * 7 + 7 * drift / mu) / 2
    np.testing.assert_allclose(cube["filters/one"].emse_final, expected, rtol=0.05)


@pytest.mark.parametrize("correlation", [0, 0.8])
def test_short_filter_error_floor_matches_the_wiener_solution(run_study, correlation):
    study = make_study({"correlation": correlation}, {"short": make_lms(0.001, taps=4)}, 300, 20_000, window=200)
    cube = run_study(study)
    covariance = toeplitz(correlation ** np.arange(7))
    cross_correlation = (covariance @ SYSTEM)[:4]
    floor = SYSTEM @ covariance @ SYSTEM - cross_correlation @ np.linalg.solve(covariance[:4, :4], cross_correlation)
    assert cube["filters/short"].emse_floor == pytest.approx(floor)
    assert cube["filters/short"].emse_final == pytest.approx(floor, rel=0.02)
    assert f"error floor of {to_decibels(floor):.2f} dB" in format_summary(cube)


@pytest.mark.parametrize("correlation", [0, 0.6])
def test_short_filter_error_floor_under_drift_matches_the_simulation(run_study, correlation):
    signal = {"system": [1, 0.1, 0, 0], "drift": 1e-5, "correlation": correlation, "change": {"at": 2000, "gain": 2}}
    group = run_study(make_study(signal, {"one": make_lms(0.01, taps=1)}, 4000, 5000))["filters/one"]
    assert group.emse_floor == pytest.approx(group.emse[-1].item(), rel=0.05)


def test_change_on_an_axis_sets_the_gain_and_the_noise_floor(run_study):
    change = {"at": [100, 210], "noise_variance": 1.0, "gain": 2}
    group = run_study(make_study({"change": change, "snr_db": 10}, {"one": make_lms(0)}, 20_000))["filters/one"]
    np.testing.assert_allclose((group.mse - group.emse).sel(change_at=210), [0.05] * 11 + [1] * 10)
    np.testing.assert_allclose(group.emse.sel(change_at=100), [0.5] * 5 + [2] * 16, rtol=0.02)
    np.testing.assert_allclose(group.mse_final - group.emse_final, 1)


def test_steps_to_converge_after_a_sign_change_follows_the_decay_rate(run_study):
    """After the change, the excess error decays from four times the signal's power."""
    cube = run_study(make_study({"change": {"at": 2000, "gain": -1}}, {"one": make_lms(0.01)}, 2000, 4000, window=5))
    decay_rate = -np.log(1 - 0.02 + 9e-4)
    before = sweeps.query(cube, show="steps_to_converge", over=(0, 2000)).steps_to_converge
    after = sweeps.query(cube, show="steps_to_converge", over=(2000, None)).steps_to_converge
    initial_ratio = np.dot(SYSTEM, SYSTEM) / cube["filters/one"].emse_final.item()
    assert before == pytest.approx(np.log(initial_ratio) / decay_rate, abs=10)
    assert after - before == pytest.approx(np.log(4) / decay_rate, abs=10)
