"""Signals beyond the paper's, against the `model` theory."""

import numpy as np
import pytest

import sweeps
from tests.mixture.signals.studies import CHANGES, OTHER_SYSTEM, make_lms, make_study, to_decibels
from tests.support.signals import ARMA

COMPLEX_SYSTEM = {"real": OTHER_SYSTEM, "imag": OTHER_SYSTEM[::-1]}


@pytest.mark.parametrize(
    ("signal", "lengths"),
    [
        ({"correlation": 0.8}, (7, 7)),
        ({"input_filter": ARMA, "field": "complex", "change": CHANGES, "drift": 1e-4}, (9, 9)),
        ({"correlation": -0.6, "drift": 1e-4, "change": CHANGES}, (4, 4)),
        ({"drift": 2e-4, "change": CHANGES, "input_variance": 0.5}, (3, 10)),
        ({"noise": "laplace", "field": "complex", "system": COMPLEX_SYSTEM, "change": CHANGES}, (2, 4)),
    ],
    ids=["correlation", "combined", "short", "unequal", "complex"],
)
def test_model_for_lms_on_independent_regressors_is_exact(run_study, signal, lengths):
    filters = {"fast": make_lms(0.04, taps=lengths[0]), "slow": make_lms(0.01, taps=lengths[1])}
    mixtures = {"mix": make_lms(0.02)}
    simulated = run_study(make_study(signal, filters, 20_000, mixtures=mixtures))
    predicted = run_study(make_study(signal, filters, 0, mixtures=mixtures))["mixtures/mix"]
    for name in filters:
        group = simulated[f"filters/{name}"]
        assert abs((group.emse - group.emse_theory.sel(theory="model")) / group.emse_se).max() < 4.5
    np.testing.assert_allclose(simulated["mixtures/mix"].cross_emse, predicted.cross_emse, rtol=0.03, atol=1e-3)
    np.testing.assert_allclose(simulated["mixtures/mix"].emse_optimal, predicted.emse_optimal, rtol=0.03)
    assert (sweeps.compare(simulated, theory="lag")["mixtures/mix"].rms_db < 0.3).all()


@pytest.mark.parametrize(
    "signal", [{"correlation": 0.7}, {"drift": 1e-4, "change": CHANGES}, {"noise": "uniform"}], ids=str
)
def test_model_for_other_rules_is_close(run_study, signal):
    filters = {
        "nlms": {"rule": "nlms", "mu": 0.3},
        "lmf": {"rule": "lmf", "mu": 0.002},
        "rls": {"rule": "rls", "forgetting": 0.98},
    }
    cube = run_study(make_study(signal, filters, mixtures={"mix": make_lms(0.02)}))
    comparison = sweeps.compare(cube, theory="model", start=20)
    for path in cube.attrs["groups"]:
        assert comparison[path].rms_db.item() < 0.7, path


def test_compare_on_a_delay_line_reports_the_independence_assumption(run_study):
    signal = {"regressor": ["independent", "delay_line"], "correlation": 0.5}
    cube = run_study(make_study(signal, {"one": make_lms([0.025, 0.06])}, 40_000))
    comparison = sweeps.compare(cube, tolerance=0.25)["filters/one"].sel(theory="model")
    assert comparison.verdict.values.tolist() == [["agrees", "agrees"], ["differs", "inconclusive"]]
    assert all("a delay line repeats" in reason for reason in comparison.reason.values[1])


def test_optimal_affine_mixture_of_nearly_equal_steps_gains_3_db(run_study):
    filters = {"one": make_lms(0.005), "other": make_lms(0.0049)}
    cube = run_study(make_study({}, filters, 3000, 4000, {"mix": make_lms(0.1)}, 100))
    last_window = cube["mixtures/mix"].isel(t=-1)
    assert to_decibels(last_window.emse_best_member / last_window.emse_optimal) == pytest.approx(3, abs=0.2)


def test_model_after_a_late_change_equals_that_after_an_early_one(run_study):
    def predict_after_change(step):
        filters = {"a": make_lms(0.1), "b": make_lms(0.02)}
        study = make_study({"change": {"at": step, "gain": -1}}, filters, 0, step + 100, {"mix": make_lms(0.5)})
        return run_study(study)["mixtures/mix"].emse_optimal[-5:].values

    np.testing.assert_allclose(predict_after_change(100_000), predict_after_change(2000), rtol=1e-6)
