"""Single runs of each rule, against other libraries and against least squares."""

import numpy as np
import padasip
import pydaptivefiltering
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sweeps
from tests.support import reference

KEYS = {
    "lms": {"mu": 0.03},
    "nlms": {"mu": 0.6, "eps": 1e-3},
    "lmf": {"mu": 0.004},
    "rls": {"forgetting": 0.97, "delta": 0.1},
}


def run_filter(rule, u, desired, **keys):
    """Run one filter on the regressors `u` [step, tap], and return the result with its weight history."""
    return sweeps.Filter(rule, u.shape[1], **keys).process(u, desired, history=True)


def make_signals(taps, is_complex, step_count=400, seed=0):
    """Return a white input, its delay-line regressors, and the noisy output of a random system."""
    rng = np.random.default_rng(seed)
    x = reference.draw_gaussian(rng, step_count, is_complex)
    u = np.lib.stride_tricks.sliding_window_view(np.r_[np.zeros(taps - 1), x], taps)[:, ::-1]
    system = reference.draw_gaussian(rng, taps, is_complex) / (2 * taps**0.5)
    return x, u, u @ system + 0.1 * reference.draw_gaussian(rng, step_count, is_complex)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("taps", [1, 2, 7, 20])
@pytest.mark.parametrize("rule", KEYS)
def test_rule_on_real_data_matches_padasip(rule, taps):
    _, u, desired = make_signals(taps, False)
    peer = {
        "lms": lambda: padasip.filters.FilterLMS(taps, mu=0.03, w="zeros"),
        "nlms": lambda: padasip.filters.FilterNLMS(taps, mu=0.6, eps=1e-3, w="zeros"),
        "lmf": lambda: padasip.filters.FilterLMF(taps, mu=0.004, w="zeros"),
        "rls": lambda: padasip.filters.FilterRLS(taps, mu=0.97, eps=0.1, w="zeros"),
    }[rule]()
    _, expected_errors, expected_weights = peer.run(desired, u)
    result = run_filter(rule, u, desired, **KEYS[rule])
    assert_close(result.error, expected_errors)
    assert_close(result.weights, expected_weights)


@pytest.mark.parametrize("taps", [1, 2, 7])
@pytest.mark.parametrize("rule", ["lms", "nlms", "rls"])
def test_rule_on_complex_data_matches_pydaptivefiltering(rule, taps):
    x, u, desired = make_signals(taps, True)
    peer = {
        "lms": lambda: pydaptivefiltering.LMS(taps - 1, step_size=0.03),
        "nlms": lambda: pydaptivefiltering.NLMS(taps - 1, step_size=0.6, gamma=1e-3),
        "rls": lambda: pydaptivefiltering.RLS(taps - 1, delta=0.1, forgetting_factor=0.97),
    }[rule]()
    expected = peer.optimize(x, desired)
    result = run_filter(rule, u, desired, **KEYS[rule])
    assert_close(result.error, expected.errors)
    assert_close(result.weights, np.conj(expected.coefficients[: len(desired)]))


@given(st.integers(1, 9), st.booleans(), st.floats(0.8, 1), st.floats(1e-3, 10), st.integers(0, 99))
def test_rls_solves_weighted_least_squares(taps, is_complex, forgetting, delta, seed):
    _, u, desired = make_signals(taps, is_complex, 60, seed)
    weighted = u[:-1].conj().T * forgetting ** np.arange(58, -1, -1)
    expected = np.linalg.solve(weighted @ u[:-1] + forgetting**59 * delta * np.eye(taps), weighted @ desired[:-1])
    result = run_filter("rls", u, desired, forgetting=forgetting, delta=delta)
    np.testing.assert_allclose(result.weights[-1], expected, atol=1e-9)


@pytest.mark.parametrize("is_complex", [False, True])
def test_rls_after_long_silence_converges(is_complex):
    _, u, desired = make_signals(4, is_complex, 21_000)
    u = u.copy()
    u[500:20_500] = 0
    desired[500:20_500] = 0
    errors = run_filter("rls", u, desired, forgetting=0.9).error
    assert np.mean(abs(errors[-400:]) ** 2) < 0.015


def test_rls_on_a_tone_between_silence_and_noise_stays_bounded():
    rng = np.random.default_rng(0)
    x = np.r_[np.zeros(50_000), np.sin(0.3 * np.arange(100_000)), rng.standard_normal(2000)]
    u = np.lib.stride_tricks.sliding_window_view(x, 16)
    desired = u @ rng.standard_normal(16) / 4 + 0.01 * rng.standard_normal(len(u))
    errors = run_filter("rls", u, desired, forgetting=0.99).error
    assert abs(errors).max() < 100
    assert np.mean(errors[-500:] ** 2) < 1.5e-4


def test_rls_with_a_memory_far_shorter_than_its_taps_solves_least_squares():
    rng = np.random.default_rng(0)
    u = rng.standard_normal((101, 32))
    desired = rng.standard_normal(101)
    row_weights = 0.3 ** (np.arange(100) / 2)
    orthogonal, triangular = np.linalg.qr(row_weights[:, None] * u[99::-1])
    expected = np.linalg.solve(triangular, orthogonal.T @ (row_weights * desired[99::-1]))
    np.testing.assert_allclose(run_filter("rls", u, desired, forgetting=0.3).weights[-1], expected, rtol=1e-6)


@pytest.mark.parametrize("keys", [{"mu": 0.1, "esp": 1}, {}], ids=["misspelled", "missing"])
def test_invalid_key_is_rejected(keys):
    with pytest.raises(sweeps.InputError, match=r"Did you mean 'eps'|nlms needs it"):
        run_filter("nlms", np.ones((3, 2)), np.ones(3), **keys)


@pytest.mark.parametrize(("taps", "order"), [(1, 1), (2, 3), (7, 2), (20, 5)])
def test_apa_matches_both_libraries(taps, order):
    keys = {"mu": 0.4, "order": order, "eps": 0.01}
    _, u, desired = make_signals(taps, False)
    real_peer = padasip.filters.FilterAP(taps, order=order, ifc=0.01, mu=0.4, w="zeros")
    _, expected_errors, expected_weights = real_peer.run(desired, u)
    result = run_filter("apa", u, desired, **keys)
    assert_close(result.error, expected_errors)
    assert_close(result.weights, expected_weights)
    x, u, desired = make_signals(taps, True)
    complex_peer = pydaptivefiltering.AffineProjection(taps - 1, step_size=0.4, gamma=0.01, L=order - 1)
    assert_close(run_filter("apa", u, desired, **keys).error, complex_peer.optimize(x, desired).errors)


def test_sign_lms_matches_pydaptivefiltering():
    x, u, desired = make_signals(7, False)
    expected = pydaptivefiltering.SignError(6, step_size=0.01).optimize(x, desired)
    assert_close(run_filter("sign_lms", u, desired, mu=0.01).error, expected.errors)


def test_ipnlms_with_alpha_minus_one_is_nlms():
    x, u, _ = make_signals(64, False)
    expected = run_filter("nlms", u, x, mu=0.5).error
    np.testing.assert_allclose(run_filter("ipnlms", u, x, mu=0.5, alpha=-1).error, expected, atol=1e-12)


def test_ipnlms_on_a_sparse_system_converges_faster_than_nlms():
    _, u, _ = make_signals(64, False)
    ipnlms_errors = run_filter("ipnlms", u, u[:, 20], mu=0.5).error[100:]
    nlms_errors = run_filter("nlms", u, u[:, 20], mu=0.5).error[100:]
    assert ipnlms_errors @ ipnlms_errors < 0.1 * nlms_errors @ nlms_errors


def test_leaky_lms_shrinks_the_weights_by_the_predicted_factor():
    _, u, _ = make_signals(3, False, 20_000)
    weights = run_filter("leaky_lms", u, u[:, 1], mu=0.01, leakage=0.25).weights
    np.testing.assert_allclose(weights[2000:].mean(axis=0), [0, 1 / 1.25, 0], atol=0.01)


@pytest.mark.parametrize(("taps", "order"), [(1, 2), (2, 4), (7, 16)])
@pytest.mark.parametrize(("scale", "eps"), [(3e3, 1e-6), (1e6, 1e-6), (1, 0)])
def test_apa_on_dependent_regressors_matches_least_squares(taps, order, scale, eps):
    rng = np.random.default_rng(0)
    u = scale * rng.standard_normal((2000, taps))
    output = u.sum(axis=1)
    noise = 0.03 * scale * rng.standard_normal(2000)
    desired = output + noise
    w = np.zeros(taps)
    expected = np.empty(2000)
    for t in range(2000):
        recent = slice(max(0, t + 1 - order), t + 1)
        expected[t] = output[t] - u[t] @ w
        w += 0.3 * np.linalg.lstsq(u[recent], desired[recent] - u[recent] @ w)[0]
    actual = sweeps.Filter("apa", taps, mu=0.3, order=order, eps=eps).process(u, desired).error - noise
    assert np.mean(actual[200:] ** 2) == pytest.approx(np.mean(expected[200:] ** 2), rel=0.02)
