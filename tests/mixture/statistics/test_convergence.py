"""`settled`, against steady states in closed form."""

import numpy as np
import pytest

import sweeps
from sweeps.views.text.summary import format_summary
from tests.support.studies import make_small_study

CUSTOM_LMS_SOURCE = """
from mixture.rules import Rule

class CustomLms(Rule):
    def gain(e, energy, mu):
        return mu * e
"""


def make_study(settings, signal=None, **keys):
    """Return a study of the single filter `f`, whose table is `settings`."""
    signal = {"taps": 8, "noise_variance": 0.01} | (signal or {})
    return sweeps.Study({"trials": 200, "steps": 2000, "signal": signal, "filters": {"f": settings}} | keys)


@pytest.mark.parametrize("correlation", [0, 0.9, 0.99])
def test_settled_is_true_near_the_steady_state_and_false_far_from_it(run_study, correlation):
    step_sizes = np.geomspace(1e-8, 0.04, 60)
    study = make_study({"rule": "lms", "mu": step_sizes}, {"correlation": correlation}, trials=1000)
    cells = run_study(study)["filters/f"]
    covariance = correlation ** abs(np.subtract.outer(range(8), range(8)))
    rates = step_sizes[:, None] * np.linalg.eigvalsh(covariance)
    feedback_gain = (rates / (2 - 2 * rates)).sum(axis=1)
    steady_state = 0.01 * feedback_gain / (1 - feedback_gain)
    final_level = cells.emse_theory.sel(theory="model", t=slice(1799, None)).mean("t")
    distance_db = abs(10 * np.log10(final_level / steady_state))
    assert not cells.settled[distance_db > 1].any()
    assert cells.settled[distance_db < 0.25].all()
    assert cells.settled.any() == (correlation < 0.99)


@pytest.mark.parametrize("keep", [None, []])
def test_custom_rule_with_a_tiny_step_size_is_not_settled(run_study, tmp_path, keep):
    (tmp_path / "custom.py").write_text(CUSTOM_LMS_SOURCE)
    keys = {} if keep is None else {"keep": keep}
    study = make_study({"rule": f"{tmp_path / 'custom.py'}:CustomLms", "mu": [1e-30, 1e-8, 5e-5, 0.05]}, **keys)
    assert run_study(study)["filters/f"].settled.values.tolist() == [False, False, False, True]


@pytest.mark.parametrize(
    ("settings", "signal", "expected"),
    [
        ({"rule": "leaky_lms", "mu": 0.02, "leakage": 5}, {}, True),
        ({"rule": "lms", "mu": 0.02, "taps": 2}, {}, True),
        ({"rule": "lms", "mu": 0.02}, {"noise_variance": 11}, True),
        ({"rule": "lms", "mu": 0.02}, {"drift": 1e-5}, True),
        ({"rule": "nlms", "mu": 1}, {"noise_variance": 0}, True),
        ({"rule": "nlms", "mu": 1}, {"change": {"at": 1400, "gain": -1}}, True),
        ({"rule": "nlms", "mu": 1}, {"change": {"at": 1900, "gain": -1}}, False),
        ({"rule": "lms", "mu": 0.002}, {"noise_variance": 0}, False),
        ({"rule": "lms", "mu": 1e-5}, {"drift": 1e-4}, False),
        ({"rule": "lms", "mu": 0.02, "taps": 7}, {"drift": 1e-4}, False),
        ({"rule": "leaky_lms", "mu": 0.02, "leakage": 0.1}, {"drift": 1e-4}, False),
        ({"rule": "leaky_lms", "mu": 0.02, "leakage": 0}, {"drift": 1e-5}, True),
        ({"rule": "rls", "forgetting": 1}, {}, False),
        ({"rule": "sign_lms", "mu": 1e-5}, {}, False),
        ({"rule": "lms", "mu": 0.205}, {}, False),
    ],
    ids=str,
)
def test_settled_with_bias_tracking_growth_or_bursts_has_the_expected_value(run_study, settings, signal, expected):
    assert bool(run_study(make_study(settings, signal))["filters/f"].settled) == expected


def test_mixture_is_settled_only_if_its_members_and_its_weights_are(run_study):
    study = make_small_study("filters.slow.mu=[1e-8,0.01]", "mixtures.mix.mu=[1e-8,0.2]", trials=500, steps=3000)
    assert run_study(study)["mixtures/mix"].settled.values.tolist() == [[False, False], [False, True]]


@pytest.mark.parametrize("trials", [2000, 60_000])
def test_stationary_mixture_with_more_trials_stays_settled(run_study, trials):
    cube = run_study(sweeps.Study.load("fig2", {"trials": trials, "keep": []}))
    assert cube["mixtures/mix_rls"].settled
    assert not cube["mixtures/mix_lms"].settled


def test_query_for_speed_never_selects_an_unsettled_cell(run_study):
    cube = run_study(make_study({"rule": "lms", "mu": [5e-5, 0.01, 0.05]}))
    assert sweeps.query(cube, minimize="steps_to_converge").f_mu.item() == 0.05
    assert sweeps.query(cube, front=True).f_mu.values.tolist() == [0.01, 0.05]
    assert sweeps.query(cube, show="steps_to_converge").settled.values.tolist() == [False, True, True]
    assert [line.split()[-1] for line in format_summary(cube).splitlines()[3:]] == ["no", "yes", "yes"]


def test_query_over_a_span_never_selects_a_cell_that_settles_later(run_study):
    cube = run_study(make_study({"rule": "lms", "mu": [5e-4, 0.05]}, steps=30_000))
    assert cube["filters/f"].settled.all()
    result = sweeps.query(cube, show="steps_to_converge", over=(0, 800))
    assert result.steps_to_converge[0] < 200
    assert result.settled_in_span.values.tolist() == [False, True]
    assert sweeps.query(cube, maximize="steps_to_converge", over=(0, 2000)).f_mu.item() == 0.05
    assert sweeps.query(cube, minimize="steps_to_converge", over=(0, 800)).f_mu.item() == 0.05


def test_bursts_near_and_above_the_bound_are_neither_settled_nor_trusted(run_study):
    signal = {"taps": 4, "snr_db": 20}
    filters = {"f": {"rule": "lms", "mu": [0.32, 0.36]}}
    cells = run_study(sweeps.Study(trials=64, steps=600, seed=range(30), signal=signal, filters=filters))["filters/f"]
    assert not (cells.settled & ~cells.se_trusted).any()
    assert not cells.se_trusted.sel(f_mu=0.36).any()
