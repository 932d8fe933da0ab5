"""Divergence at the end of a run, its rate, and what is predicted on a delay line."""

import numpy as np
import pytest
from scipy import stats

import sweeps
from sweeps.views.text.summary import format_summary
from tests.support import reference
from tests.support.signals import generate_white_signals
from tests.support.studies import make_small_study

DELAY_LINE = {"taps": 16, "noise_variance": 0.01, "regressor": "delay_line", "correlation": 0.9}


def test_a_trial_that_is_diverging_as_the_run_ends_counts_as_diverged(run_study):
    filters = {"f": {"rule": "lmf", "mu": 0.02}, "slow": {"rule": "lms", "mu": 0.01}}
    cube = run_study(
        make_small_study(trials=100, steps=20, window=1, seed=197, signal={"taps": 4, "snr_db": 10}, filters=filters)
    )
    assert (cube["filters/f"].p_diverged, cube["filters/slow"].p_diverged) == (0.01, 0)
    assert cube["mixtures/mix"].p_diverged == 0.01
    assert 10 * np.log10(cube["filters/f"].emse[-1].item()) == pytest.approx(-4.6, abs=0.05)


def test_steady_growth_counts_as_diverged_before_it_reaches_the_threshold(run_study):
    filters = {"f": {"rule": "lms", "mu": 0.1}}
    cube = run_study(sweeps.Study(trials=100, steps=100, signal={"taps": 32, "snr_db": 20}, filters=filters))
    assert cube["filters/f"].p_diverged > 0.95


def test_fig3_has_no_jump_in_its_last_window(run_study):
    cube = run_study(sweeps.Study.load("fig3", {"trials": 40_000, "signal.noise_variance": 0.3, "keep": ["emse"]}))
    for path in ("filters/fast", "mixtures/mix_lms"):
        emse = cube[path].emse
        assert 10 * np.log10(emse[-1] / emse[-20:-1].mean()) == pytest.approx(0, abs=0.3)


@pytest.mark.parametrize("mixture_mu", [[0.02], [0.02, 0.8]])
def test_divergence_rate_counts_the_steps_that_each_trial_ran(run_study, mixture_mu):
    filters = {"fast": {"rule": "lmf", "mu": 0.04}, "slow": {"rule": "lms", "mu": 0.01}}
    signal = {"system": reference.SYSTEM, "noise_variance": 0.2}
    cube = run_study(
        make_small_study(f"mixtures.mix.mu={mixture_mu}", trials=75, steps=150, signal=signal, filters=filters)
    )
    u, noise = generate_white_signals(75, 150, 7, False, 0.2)
    z = reference.simulate_members(filters.values(), reference.SYSTEM, u, noise)
    limit = np.sqrt(1e6 * (np.square(reference.SYSTEM).sum() + 0.2))
    mixture_errors = reference.simulate_mixture({"rule": "lms", "mu": mixture_mu[-1]}, z, noise)[0]
    fast_exceeds_limit = ~(abs(z[..., 1]) < limit)
    for cell, exceeds_limit in (
        (cube["filters/fast"].dataset, fast_exceeds_limit),
        (cube["mixtures/mix"].dataset.isel(mix_mu=-1), fast_exceeds_limit | ~(abs(mixture_errors) < limit)),
    ):
        count = round(75 * cell.p_diverged.item())
        steps_run = np.where(exceeds_limit.any(axis=0), exceeds_limit.argmax(axis=0) + 1, 150).sum()
        assert count >= exceeds_limit.any(axis=0).sum() > 0
        expected = [count, stats.chi2.ppf(0.025, 2 * count) / 2, stats.chi2.ppf(0.975, 2 * count + 2) / 2]
        rates = [cell[f"divergence_rate{end}"].item() for end in ("", "_low", "_high")]
        np.testing.assert_allclose(rates, np.divide(expected, steps_run), rtol=1e-12)


def test_divergence_rate_is_the_same_when_trials_diverge_only_after_the_end(run_study):
    filters = {"fast": {"rule": "nlms", "mu": 3}, "slow": {"rule": "lms", "mu": 0.01}}
    study = make_small_study(signal={"taps": 8, "snr_db": 20}, filters=filters)
    short = run_study(sweeps.Study.load(study, {"steps": 30}))
    long = run_study(sweeps.Study.load(study, {"steps": 300}))
    for path in ("filters/fast", "mixtures/mix"):
        assert short[path].divergence_rate.item() == pytest.approx(long[path].divergence_rate.item(), rel=0.03)


def test_every_view_of_p_diverged_names_the_length_of_the_run(run_study, tmp_path):
    study = make_small_study("filters.fast.mu=[0.1,0.3]", "mixtures.mix.mu=[0.01,0.02]", trials=400)
    cube = run_study(study)
    texts = [
        cube["mixtures/mix"].p_diverged.attrs["long_name"],
        format_summary(cube).splitlines()[-1],
        sweeps.query(cube).attrs["note"],
        " ".join(text.get_text() for axes in sweeps.plot(cube).axes for text in axes.get_legend().get_texts()),
    ]
    assert all("200 steps" in text.replace("\n", " ") for text in texts), texts
    boundary = sweeps.boundary(study, "fast_mu", resolution=16, out=tmp_path / "boundary")
    assert boundary["steps"].item() == 200


@pytest.mark.parametrize("trials", [0, 64])
def test_lms_on_a_delay_line_is_never_predicted_stable(run_study, trials):
    filters = {"f": {"rule": ["lms", "nlms"], "mu": [0.03, 0.07]}, "slow": {"rule": "nlms", "mu": 0.1}}
    mixtures = {"mix": {"rule": "nlms", "mu": 0.1}}
    cube = run_study(make_small_study(trials=trials, signal=DELAY_LINE, filters=filters, mixtures=mixtures))
    lms = cube["filters/f"].dataset.sel(f_rule="lms")
    assert np.isnan(lms.mu_bound)
    assert 0.03 < lms.mu_bound_independent < 0.07
    for group in ("f", "mix"):
        result = sweeps.query(cube, group=group, show="mu_ratio")
        assert np.isnan(result.mu_ratio.sel(f_rule="lms", f_mu=0.03))
        assert result.mu_ratio.sel(f_rule="lms", f_mu=0.07) > 1
        assert (result.mu_ratio.sel(f_rule="nlms") < 1).all()
        assert "not predicted" in result.attrs["note"]
    assert not sweeps.stability_map(cube, "f_mu", "f_rule", group="f").disagrees.sel(f_rule="lms", f_mu=0.03)
    assert trials or "not predicted" in format_summary(cube)
