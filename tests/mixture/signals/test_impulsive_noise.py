"""Impulsive noise, against closed forms and against the `model` theory."""

import numpy as np
import pytest
from scipy import stats

import sweeps
from mixture.signals.builder import build_signal
from tests.mixture.signals.studies import NOISE_VARIANCE, make_lms, make_study
from tests.support.cubes import assert_same_group
from tests.support.reference import SYSTEM
from tests.support.signals import run_generator

PROBABILITY = 0.05
IMPULSE_VARIANCE = 4.0
IMPULSIVE = {"noise": "impulsive", "impulse_probability": PROBABILITY, "impulse_variance": IMPULSE_VARIANCE}
TOTAL_VARIANCE = NOISE_VARIANCE + PROBABILITY * IMPULSE_VARIANCE
GAUSSIAN_MOMENTS = {"real": (1, 3, 15), "complex": (1, 2, 6)}
FIELDS = pytest.mark.parametrize("field", ["real", "complex"])


def compute_moment(order, field, variance=NOISE_VARIANCE):
    """Return E|n|^order of the two-component Gaussian mixture."""
    power = order // 2
    mean_power = (1 - PROBABILITY) * variance**power + PROBABILITY * (variance + IMPULSE_VARIANCE) ** power
    return GAUSSIAN_MOMENTS[field][power - 1] * mean_power


def make_signal(**values):
    return build_signal({"system": (1.0,), "noise_variance": NOISE_VARIANCE} | IMPULSIVE | values, [], 4000)


@FIELDS
def test_declared_moments_equal_those_of_the_gaussian_mixture(field):
    signal = make_signal(field=field)
    (variance,) = signal.noise_variances
    ((fourth, sixth),) = signal.noise_cumulants
    _, gaussian_fourth, gaussian_sixth = GAUSSIAN_MOMENTS[field]
    fourth_weight = {"real": 15, "complex": 9}[field]
    assert variance == pytest.approx(compute_moment(2, field))
    assert (gaussian_fourth + fourth) * variance**2 == pytest.approx(compute_moment(4, field))
    assert (gaussian_sixth + fourth_weight * fourth + sixth) * variance**3 == pytest.approx(compute_moment(6, field))


@FIELDS
def test_sample_power_follows_the_gaussian_mixture(field):
    """For complex noise this holds only if one impulse affects both components."""
    signal = make_signal(field=field)

    def compute_cdf(power):
        degrees = signal.component_count
        background = stats.chi2.cdf(degrees * power / NOISE_VARIANCE, degrees)
        with_impulse = stats.chi2.cdf(degrees * power / (NOISE_VARIANCE + IMPULSE_VARIANCE), degrees)
        return (1 - PROBABILITY) * background + PROBABILITY * with_impulse

    assert stats.kstest(abs(run_generator(signal).noises.ravel()) ** 2, compute_cdf).pvalue > 1e-3


@pytest.mark.parametrize("probability", [0, 1])
def test_probability_at_a_bound_gives_no_impulse_or_only_impulses(probability):
    signal = make_signal(noise_variance=0.0, impulse_probability=probability)
    assert np.mean(run_generator(signal).noises != 0) == probability
    assert not signal.noise_cumulants.any()


@FIELDS
def test_lms_steady_state_follows_the_total_variance(run_study, field):
    mu = 0.02
    snr_db = 10 * np.log10(np.dot(SYSTEM, SYSTEM) / NOISE_VARIANCE)
    signal = IMPULSIVE | {"field": field, "noise_variance": None, "snr_db": snr_db}
    cube = run_study(make_study(signal, {"one": make_lms(mu)}, 4000, 1000))
    group = cube["filters/one"]
    expected = mu * 7 * TOTAL_VARIANCE / (2 - mu * (7 + {"real": 2, "complex": 1}[field]))
    assert group.noise_variance == pytest.approx(NOISE_VARIANCE)
    assert group.emse_final == pytest.approx(expected, rel=0.03)
    assert group.mse_final - group.emse_final == pytest.approx(TOTAL_VARIANCE)
    np.testing.assert_allclose(group.mse - group.emse, TOTAL_VARIANCE)
    np.testing.assert_allclose(group.noise_power, TOTAL_VARIANCE)
    model = group.emse_theory.sel(theory="model")
    assert model[-1] == pytest.approx(expected, rel=1e-6)
    assert abs((group.emse - model) / group.emse_se).max() < 4.5


@FIELDS
def test_lmf_in_each_regime_follows_the_sixth_moment(run_study, field):
    """The change of σ² leaves the impulses as they are, so it changes the shape of the distribution."""
    mu = 2e-4
    slope = GAUSSIAN_MOMENTS[field][1]
    signal = IMPULSIVE | {"field": field, "system": [0.1, 0.1], "change": {"at": 40_000, "noise_variance": 1.0}}
    group = run_study(make_study(signal, {"one": {"rule": "lmf", "mu": mu}}, 256, 60_000, window=5000))["filters/one"]
    for last_window, variance in ((35_000, NOISE_VARIANCE), (55_000, 1.0)):
        expected = mu * 2 * compute_moment(6, field, variance) / (2 * slope * compute_moment(2, field, variance))
        window = group.sel(t=last_window)
        assert window.emse_theory.sel(theory="model") == pytest.approx(expected, rel=0.05)
        assert window.emse == pytest.approx(expected, rel=0.2)


def test_every_theory_equals_that_of_gaussian_noise_with_the_total_variance(run_study):
    """LMS depends on the noise only through its variance."""
    filters = {"fast": make_lms(0.04), "slow": make_lms(0.01)}
    mixtures = {"mix": make_lms(0.02)}
    actual = run_study(make_study(IMPULSIVE, filters, 0, mixtures=mixtures))["mixtures/mix"]
    expected = run_study(make_study({"noise_variance": TOTAL_VARIANCE}, filters, 0, mixtures=mixtures))["mixtures/mix"]
    np.testing.assert_allclose(actual.emse_theory, expected.emse_theory, rtol=1e-9)


def test_too_few_expected_impulses_clear_se_trusted_and_prevent_early_stopping(run_study):
    """At 10⁻⁷ the impulses are half of the noise power, but almost surely none occurs."""
    signal = {"taps": 4, "snr_db": 10, "noise_variance": 0.1, "noise": "impulsive"}
    signal["impulse_probability"] = [0, 1e-7, 0.1]
    signal["impulse_variance"] = {"along": "impulse_probability", "values": [1e6, 1e6, 1]}
    filters = {"fast": make_lms(0.05), "slow": make_lms(0.02)}
    cube = run_study(
        sweeps.Study(
            trials=1024, precision_db=0.5, steps=2000, signal=signal, filters=filters, mixtures={"mix": make_lms(0.02)}
        )
    )
    for path in ("filters/slow", "mixtures/mix"):
        assert cube[path].se_trusted.values.tolist() == [True, False, True]
        assert (cube[path].trials == 1024).values.tolist() == [False, True, False]
    assert cube["filters/slow"].settled.values.tolist() == [True, False, True]
    assert sweeps.compare(cube)["filters/slow"].verdict[1] == "inconclusive"


def test_noise_axis_with_impulse_keys_leaves_the_gaussian_cells_unchanged(run_study):
    filters = {"one": make_lms(0.02)}
    signal = IMPULSIVE | {"noise": ["gaussian", "impulsive"], "impulse_probability": [0, 0.1]}
    group = run_study(make_study(signal, filters, 50))["filters/one"]
    expected = run_study(make_study({}, filters, 50))["filters/one"]
    assert_same_group(expected, group.sel(noise="gaussian", impulse_probability=0.1), rtol=1e-9)
    assert_same_group(expected, group.sel(noise="impulsive", impulse_probability=0), rtol=1e-9)
    assert group.emse_final.sel(noise="impulsive", impulse_probability=0.1) > 3 * expected.emse_final


@pytest.mark.parametrize(
    ("signal", "message"),
    [
        (IMPULSIVE | {"impulse_probability": 1.5}, "signal.impulse_probability"),
        (IMPULSIVE | {"impulse_variance": -1}, "signal.impulse_variance"),
        (IMPULSIVE | {"impulse_variance": None}, 'impulse_variance: noise = "impulsive" requires this key'),
        (IMPULSIVE | {"noise": "laplace"}, 'only noise = "impulsive" uses this key'),
    ],
)
def test_study_with_invalid_impulse_keys_reports_the_key(signal, message):
    with pytest.raises(sweeps.InputError, match=message):
        make_study(signal, {"one": make_lms(0.02)})
