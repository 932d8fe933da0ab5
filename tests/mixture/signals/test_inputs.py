"""Delay lines, filtered inputs and recordings, against NumPy and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import butter, lfilter

from mixture.signals.inputs import InputFilter
from mixture.signals.random import HISTORY_STREAM
from tests.mixture.signals.studies import NOISE_VARIANCE, make_lms, make_study, to_decibels
from tests.support.cubes import assert_same_group
from tests.support.reference import SYSTEM, average_windows, simulate_mixture, simulate_stage
from tests.support.signals import ARMA, generate_normals
from tests.support.studies import make_small_study


def reconstruct_delay_line(trials, steps, taps, is_complex):
    """Return a white delay line's regressors as [step, trial, tap], and its unit noise as [step, trial]."""
    samples = generate_normals(0, trials, steps, 2)
    history = generate_normals(0, trials, taps, 1, HISTORY_STREAM)
    if is_complex:
        samples = (samples[..., ::2] + 1j * samples[..., 1::2]) / np.sqrt(2)
        history = (history[..., ::2] + 1j * history[..., 1::2]) / np.sqrt(2)
    oldest_first = history.transpose(0, 2, 1).reshape(-1, trials)[: taps - 1][::-1]
    inputs = np.concatenate([oldest_first, samples[..., 1]])
    return sliding_window_view(inputs, taps, axis=0)[..., ::-1].copy(), samples[..., 0]


@pytest.mark.parametrize("field", ["real", "complex"])
@pytest.mark.parametrize(("length", "window"), [(6, 7), (45, 1), (45, 40)])
def test_delay_line_on_the_same_samples_matches_numpy(run_study, field, length, window):
    """Covers a change of system, filters shorter and longer than the system, and both kinds of filter kernel."""
    trials = 37
    steps = 420
    change_step = 203
    first_system, second_system = np.random.default_rng(0).standard_normal((2, length)) / length**0.5
    filters = {
        "short": make_lms(0.2 / length, taps=length // 2),
        "same": {"rule": "nlms", "mu": 0.7},
        "long": make_lms(0.3 / length, taps=length + 3),
    }
    change = {"at": change_step, "system": second_system}
    signal = {"system": first_system, "regressor": "delay_line", "field": field, "change": change}
    cube = run_study(make_study(signal, filters, trials, steps, {"mix": make_lms(0.05)}, window))

    def assert_matches(actual, per_trial):
        np.testing.assert_allclose(actual, average_windows(per_trial.mean(axis=1), window, [change_step]), rtol=1e-8)

    u, unit_noise = reconstruct_delay_line(trials, steps, length + 3, field == "complex")
    noise = NOISE_VARIANCE**0.5 * unit_noise
    system = np.where(np.arange(steps)[:, None] < change_step, first_system, second_system)
    system = np.pad(system, [(0, 0), (0, 3)])[:, None]
    z = [(u * system).sum(axis=-1)]
    for name, table in filters.items():
        taps = table.get("taps", length)
        excess_error, weights = simulate_stage(table, u[..., :taps].copy(), z[0], noise)
        padded_weights = np.pad(weights, [(0, 0), (0, 0), (0, length + 3 - taps)])
        assert_matches(cube[f"filters/{name}"].emse, abs(excess_error) ** 2)
        assert_matches(cube[f"filters/{name}"].msd, (abs(system - padded_weights) ** 2).sum(axis=-1))
        z.append(excess_error)
    mixture_error = simulate_mixture(make_lms(0.05), np.stack(z, axis=-1), noise)[0]
    assert_matches(cube["mixtures/mix"].emse, abs(mixture_error) ** 2)


@given(st.lists(st.floats(-0.9, 0.9), max_size=4), st.lists(st.floats(0.1, 2), min_size=1, max_size=5))
def test_input_filter_autocorrelation_equals_that_of_its_impulse_response(poles, b):
    a = np.atleast_1d(np.poly(poles))
    response = lfilter(b, 3 * a, np.eye(1, 600)[0])
    expected = np.correlate(response, response, "full")[599:608]
    actual = InputFilter(tuple(b), tuple(3 * a)).compute_autocorrelation(9)
    np.testing.assert_allclose(actual, expected, atol=1e-7 * expected[0])


@pytest.mark.parametrize("input_filter", [ARMA, {"b": [2, -1]}, dict(zip("ba", butter(8, 0.2), strict=True))])
def test_filtered_delay_line_from_the_first_step_matches_lfilter(run_study, input_filter):
    trials = 4000
    steps = 200
    rng = np.random.default_rng(1)
    table = {"rule": "nlms", "mu": 0.2, "eps": 0.1}
    signal = {"regressor": "delay_line", "input_filter": input_filter, "input_variance": 2}
    group = run_study(make_study(signal, {"one": table}, trials, steps, window=1))["filters/one"]
    white = 2**0.5 * rng.standard_normal((400 + steps + 6, trials))
    x = lfilter(input_filter["b"], input_filter.get("a", [1]), white, axis=0)
    u = sliding_window_view(x[400:], 7, axis=0)[..., ::-1].copy()
    noise = NOISE_VARIANCE**0.5 * rng.standard_normal((steps, trials))
    excess_error = simulate_stage(table, u, u @ SYSTEM, noise)[0]
    assert abs((group.emse - (excess_error**2).mean(axis=1)) / group.emse_se).max() < 4.5 * 2**0.5


@pytest.mark.parametrize("regressor", ["independent", "delay_line"])
def test_samples_with_a_longer_filter_or_a_drift_are_unchanged(run_study, regressor):
    signal = {"regressor": regressor, "input_filter": ARMA, "noise": "binary"}
    filters = {"one": make_lms(0.02)}
    expected = run_study(make_study(signal, filters, 50))["filters/one"]
    extended_study = make_study(signal | {"drift": [0, 1e-26]}, filters | {"long": make_lms(0.001, taps=50)}, 50)
    actual = run_study(extended_study)["filters/one"]
    for drift in (0, 1e-26):
        assert_same_group(expected, actual.sel(drift=drift), rtol=1e-7)


@pytest.mark.parametrize("taps", [5, 24])
def test_recordings_from_random_offsets_match_numpy(run_study, taps):
    trials = 20_000
    steps = 120
    rng = np.random.default_rng(3)
    recorded_input = 0.1 * rng.standard_normal(150)
    recorded_input[40:90] = 0
    recorded_noise = rng.standard_normal(120)
    system = rng.standard_normal(taps)
    signal = {"input": recorded_input, "noise": recorded_noise, "noise_variance": None, "snr_db": 20, "system": system}
    table = {"rule": "nlms", "mu": 0.5, "eps": 1e-3}
    cube = run_study(make_study(signal, {"one": table, "unregularized": table | {"eps": 0}}, trials, steps))

    input_indices = (rng.integers(150, size=trials) + np.arange(steps)[:, None]) % 150
    u = recorded_input[input_indices[..., None] - np.arange(taps)]
    power = np.mean((recorded_input[np.arange(150)[:, None] - np.arange(taps)] @ system) ** 2)
    noise_indices = (rng.integers(120, size=trials) + np.arange(steps)[:, None]) % 120
    noise = recorded_noise[noise_indices] * (power / 100 / np.mean(recorded_noise**2)) ** 0.5
    expected = average_windows((simulate_stage(table, u, u @ system, noise)[0] ** 2).mean(1), 20)
    group = cube["filters/one"]
    assert group.noise_variance == pytest.approx(power / 100)
    assert abs((group.emse - expected) / group.emse_se).max() < 4.5 * 2**0.5
    assert cube["filters/unregularized"].p_diverged < 0.05


@pytest.mark.parametrize("field", ["real", "complex"])
@pytest.mark.parametrize("attenuation", [0, 1e-9, 2**-23, 1e-3])
def test_long_filter_after_the_input_level_drops_is_exact(run_study, attenuation, field):
    """Affine projection of order 1 is NLMS without its sliding sums."""
    rng = np.random.default_rng(0)
    recording = 2**23 * rng.standard_normal(400) * np.where(np.arange(400) % 200 < 30, 1, attenuation)
    signal = {"system": rng.standard_normal(24) / 5, "input": recording, "noise_variance": 1e-3, "field": field}
    shared_keys = {"mu": 0.5, "taps": [21, 24]}
    filters = {"nlms": {"rule": "nlms", **shared_keys}, "apa": {"rule": "apa", "order": 1, **shared_keys}}
    cube = run_study(make_small_study(trials=20, steps=400, signal=signal, filters=filters, mixtures={}))
    for name in ("emse", "msd"):
        np.testing.assert_allclose(cube["filters/nlms"][name], cube["filters/apa"][name], rtol=1e-6)


def test_delay_line_with_2048_taps_converges_near_the_model(run_study):
    signal = {"system": None, "taps": 2048, "regressor": "delay_line"}
    group = run_study(make_study(signal, {"one": {"rule": "nlms", "mu": 1}}, 32, 6000, window=500))["filters/one"]
    assert abs(to_decibels(group.emse / group.emse_theory.sel(theory="model"))).max() < 3
    assert group.emse[-1] < 0.2 * group.emse[0]
