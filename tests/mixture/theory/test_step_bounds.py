"""The mean-square step bounds of filters and mixtures."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sweeps
from mixture.rules.lms import Lms
from tests.mixture.theory.cases import RULES_WITH_THEORY, THREE_FILTERS
from tests.support.studies import make_small_study


@given(st.lists(st.floats(1e-6, 1e3), min_size=1, max_size=8), st.booleans())
def test_lms_bound_is_the_stability_limit_of_the_covariance_recursion(eigenvalues, is_complex):
    eigenvalues = np.array(eigenvalues)
    rates = Lms.step_bound(eigenvalues, is_complex) * eigenvalues
    moment_factor = 1 if is_complex else 2
    recursion = np.diag(1 - 2 * rates + moment_factor * rates**2) + np.outer(rates, rates)
    assert np.linalg.eigvalsh(recursion).max() == pytest.approx(1, abs=1e-9)
    assert rates.max() > 0.1 / len(eigenvalues)


def test_filter_bound_depends_on_the_rule_and_the_field(run_study):
    filters = {"f": {"rule": RULES_WITH_THEORY, "mu": [0.01, 0.02], "forgetting": 0.9}}
    overrides = ["signal.input_variance=2", "signal.field=[real,complex]"]
    bounds = run_study(make_small_study(*overrides, trials=0, filters=filters, mixtures={}))["filters/f"].mu_bound
    assert bounds.dims == ("field", "f_rule")
    np.testing.assert_allclose(bounds, [[1 / 9, 2, np.nan, np.nan], [1 / 8, 2, np.nan, np.nan]])


@pytest.mark.parametrize(("field", "moment_factor"), [("real", 3), ("complex", 2)])
def test_mixture_bound_ignores_rounding_error_in_a_zero_regressor(run_study, field, moment_factor):
    signal = {"taps": 5, "snr_db": 10, "field": field}
    filters = THREE_FILTERS | {"copy_of_a": THREE_FILTERS["a"]}
    mixtures = {
        "mix": {"rule": "lms", "mu": 0.01, "of": ["a", "c"]},
        "identical": {"rule": "lms", "mu": 0.01, "of": ["a", "copy_of_a"]},
    }
    study = sweeps.Study(trials=50, steps=20, seed=range(100), signal=signal, filters=filters, mixtures=mixtures)
    cube = run_study(study)
    mixture = cube["mixtures/mix"]
    regressor_power = np.einsum("...ij,i,j", mixture.cross_emse, [1, -1], [1, -1])
    cumulative_power = np.pad(regressor_power.cumsum(axis=1), [(0, 0), (1, 0)])
    # The bound must be that of some interval of steps, other than step 0 alone.
    first, end = np.triu_indices(21, 1)
    interval_power = (cumulative_power[:, end] - cumulative_power[:, first]) / (end - first)
    interval_bounds = 2 / (moment_factor * interval_power[:, 1:])
    assert abs(interval_bounds / mixture.mu_bound.values[:, None] - 1).min(axis=1).max() < 1e-9
    assert np.isposinf(cube["mixtures/identical"].mu_bound).all()
