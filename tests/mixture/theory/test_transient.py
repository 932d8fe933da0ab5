"""The mixture theories, against their equations in plain NumPy, against closed forms, and against simulation."""

import itertools

import numpy as np
import pytest

import sweeps
from mixture.graph import timeline
from tests.mixture.theory.cases import THREE_FILTERS
from tests.support import reference
from tests.support.signals import generate_white_signals
from tests.support.studies import make_small_study

CONSTRAINTS = ["affine", "unconstrained"]
SIXTEEN_FILTERS = {"bank": {"count": 16, "rule": "lms", "mu": "0.1 / 10 ** (i / 15)"}}


def assert_gap_matches_reference(group, settings, z, noise, paper_curve):
    covariance, correlation, target_power, optimal_weights, optimal_error = reference.solve_normal_equations(
        z, settings["constraint"] == "affine"
    )
    _, beta = reference.simulate_mixture(settings, z, noise)
    mean_offset = beta.mean(axis=1) - optimal_weights
    deviation = beta - beta.mean(axis=1, keepdims=True)
    fitting_bias = optimal_error - (target_power - (optimal_weights.conj() * correlation).sum(axis=1).real)
    lag = np.maximum(np.einsum("ti,tij,tj->t", mean_offset.conj(), covariance, mean_offset).real - fitting_bias, 0)
    variance_error = np.einsum("tni,tij,tnj->t", deviation.conj(), covariance, deviation).real / z.shape[1]
    variance = variance_error - (paper_curve - optimal_error)
    np.testing.assert_allclose(group.gap.sel(term=["lag", "variance"]), np.c_[lag, variance], atol=1e-5)
    np.testing.assert_allclose(group.gap.sum("term"), group.emse - paper_curve, atol=1e-5)


@pytest.mark.parametrize("field", ["real", "complex"])
def test_recursions_and_gap_match_their_equations(run_study, field):
    rules = [{"rule": "lms", "mu": 0.02}, {"rule": "rls", "forgetting": 0.95}]
    mixtures = {}
    for keys, constraint, member_count in itertools.product(rules, CONSTRAINTS, (2, 3)):
        mixtures[f"{keys['rule']}_{constraint}_{member_count}"] = keys | {"constraint": constraint, "m": member_count}
    study = make_small_study(f"signal.field={field}", trials=200, window=1, filters=THREE_FILTERS, mixtures=mixtures)
    cube = run_study(study)
    u, noise = generate_white_signals(200, 200, 7, field == "complex", 0.3)
    all_members = reference.simulate_members(THREE_FILTERS.values(), reference.make_scaled_system(0.3, 10), u, noise)
    for name, settings in mixtures.items():
        group = cube["mixtures"][name]
        z = all_members[..., : settings["m"] + 1]
        expected_curves = reference.predict_curves(settings, z, 0.3)
        for theory, expected in expected_curves.items():
            actual = group.emse_theory.sel(theory=theory)
            if theory == "trace" and settings["rule"] == "rls":
                assert actual.isnull().all()
            else:
                np.testing.assert_allclose(actual, expected, rtol=1e-5, err_msg=f"{name} {theory}")
        assert_gap_matches_reference(group, settings, z, noise, expected_curves["paper"])


def test_theory_with_longer_windows_is_the_window_mean(run_study):
    per_step = run_study(make_small_study(window=1))["mixtures/mix"].emse_theory
    per_window = run_study(make_small_study(window=30))["mixtures/mix"].emse_theory
    np.testing.assert_allclose(per_window, reference.average_windows(per_step.values, 30), rtol=1e-9)


def test_theory_with_binned_moments_changes_by_under_a_hundredth_of_a_db(run_study, monkeypatch):
    overrides = ["trials=2000", "steps=20000", "window=100", "filters.slow.mu=0.0003"]
    mixtures = {"mix": {"rule": ["lms", "rls"], "mu": 0.02, "forgetting": 0.95}}
    binned = run_study(make_small_study(*overrides, mixtures=mixtures))["mixtures/mix"].emse_theory
    monkeypatch.setattr(timeline, "EXACT_STEPS", 10**9)
    monkeypatch.setattr(timeline.Timeline, "with_changes", lambda self, _: self)  # Bypass its cache of bins.
    exact = run_study(make_small_study(*overrides, mixtures=mixtures))["mixtures/mix"].emse_theory
    assert 0 < abs(10 * np.log10(binned / exact)).max() < 0.01


@pytest.mark.parametrize(("field", "moment_factor"), [("real", 3), ("complex", 2)])
def test_paper_in_a_long_run_approaches_the_steady_state(run_study, field, moment_factor):
    study = make_small_study(f"signal.field={field}", "trials=2000", "steps=3000", "mixtures.mix.mu=0.5")
    mixture = run_study(study)["mixtures/mix"].dataset
    final = mixture.isel(t=slice(-30, None)).mean("t")
    regressor_power = float(final.cross_emse[0, 0] - 2 * final.cross_emse[0, 1] + final.cross_emse[1, 1])
    optimal_error = float(final.emse_optimal)
    rate = 0.5 * regressor_power
    expected = [optimal_error + rate * (optimal_error + 0.3) / (2 - factor * rate) for factor in (moment_factor, 1)]
    np.testing.assert_allclose(mixture.emse_steady_state.sel(equation=[14, 15]), expected, rtol=1e-9)
    assert float(final.emse_theory.sel(theory="paper")) == pytest.approx(expected[0], rel=0.005)
    assert float(mixture.mu_bound_final) == pytest.approx(2 / (moment_factor * regressor_power))
    assert mixture.mu_bound < mixture.mu_bound_final


def test_theory_is_infinite_on_divergence_and_nan_where_it_does_not_apply(run_study):
    mixtures = {"mix": {"rule": ["lms", "nlms"], "mu": [0.02, 50]}}
    cube = run_study(make_small_study("filters.fast.mu=[0.1,1]", mixtures=mixtures))
    last = cube["mixtures/mix"].emse_theory.isel(t=-1)
    assert np.isposinf(cube["filters/fast"].emse_theory.sel(fast_mu=1)[-1]).all()
    assert np.isposinf(last.sel(fast_mu=0.1, mix_rule="lms", mix_mu=50)).all()
    assert np.isfinite(last.sel(fast_mu=0.1, mix_rule="lms", mix_mu=0.02)).all()
    assert last.sel(mix_rule="nlms").isnull().all()
    np.testing.assert_array_equal(last.sel(fast_mu=1, mix_rule="lms", mix_mu=0.02), [np.nan, np.nan, np.nan, np.inf])


def test_theory_with_sixteen_nearly_dependent_members_matches_simulation(run_study):
    mixtures = {"mix": {"rule": ["lms", "rls"], "mu": 0.005, "forgetting": 0.995, "constraint": CONSTRAINTS}}
    study = make_small_study("trials=500", "steps=1500", filters=SIXTEEN_FILTERS, mixtures=mixtures)
    mixture = run_study(study)["mixtures/mix"]
    gap_db = 10 * np.log10(mixture.emse_theory.sel(theory=["lag", "model"]) / mixture.emse)
    assert (mixture.p_diverged == 0).all()
    assert (mixture.emse_optimal <= mixture.emse_best_member * (1 + 1e-9)).all()
    assert (abs(gap_db)[:, :, -30:] < 1.5).all()


def test_rls_theory_with_sixteen_members_does_not_diverge_from_rounding(run_study):
    mixtures = {"mix": {"rule": "rls", "forgetting": 0.98, "constraint": CONSTRAINTS}}
    study = make_small_study("trials=300", "steps=1500", filters=SIXTEEN_FILTERS, mixtures=mixtures)
    comparison = sweeps.compare(run_study(study), start=200)
    assert (comparison["mixtures/mix"].rms_db.sel(theory=["paper", "lag", "model"]) < 1).all()
