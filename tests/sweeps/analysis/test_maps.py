"""Stability maps."""

import numpy as np
import pytest

import sweeps
from sweeps.views import geometry
from tests.support.studies import make_small_study


def test_predicted_boundary_of_a_filter_equals_its_closed_form(run_study):
    study = make_small_study(
        "filters.fast.mu={log=[0.01,1],num=12}",
        "signal.input_variance={log=[0.5,8],num=5}",
        "signal.field=[real,complex]",
    )
    stability = sweeps.stability_map(run_study(study), "input_variance", "fast_mu", group="fast")
    for (title, panel), fourth_moment_factor in zip(geometry.split_map_panels(stability), (9, 8), strict=True):
        ((variance, step_size),) = geometry.compute_predicted_boundary(panel)
        is_on_map = (variance >= 0.5) & (variance <= 8)
        expected = 2 / (fourth_moment_factor * variance[is_on_map])
        np.testing.assert_allclose(step_size[is_on_map], expected, rtol=1e-6, err_msg=title)
    figure = sweeps.plot_map(stability)
    assert [(axes.get_title(), axes.get_yscale()) for axes in figure.axes[:2]] == [
        ("field=real", "log"),
        ("field=complex", "log"),
    ]
    assert "100 trials, 200 steps" in figure.get_suptitle()


def test_map_of_a_mixture_uses_its_members_bounds_and_marks_disagreements(run_study):
    filters = {
        "fast": {"rule": "lms", "mu": [0.1, 0.2, 0.223, 1]},
        "slow": {"rule": "lms", "mu": 0.004},
        "unstable": {"rule": "lms", "mu": 5},
    }
    overrides = ["trials=1000", "signal.snr_db=20", "mixtures.mix.mu=[1e-9,0.012,1]", "mixtures.mix.m=[2,3]"]
    stability = sweeps.stability_map(run_study(make_small_study(*overrides, filters=filters)), "fast_mu", "mix_mu")
    two_members = stability.sel(mix_m=2)
    assert (stability.mu_ratio.sel(mix_m=3) > 1).all()
    np.testing.assert_allclose(two_members.mu_ratio.sel(mix_mu=1e-9), 4.5 * two_members.fast_mu)
    assert two_members.disagrees.sel(fast_mu=0.2, mix_mu=0.012)  # Trials diverge under the bound.
    assert two_members.disagrees.sel(fast_mu=0.223, mix_mu=1e-9)  # None diverges above it.
    assert not two_members.disagrees.sel(fast_mu=[0.1, 1], mix_mu=[1e-9, 1]).any()


def test_predicted_boundary_between_two_labels_is_at_the_members_bound(run_study):
    cube = run_study(make_small_study("filters.fast.mu=[0.05,0.1,0.26]", "mixtures.mix.mu=[1e-4,2e-4]"))
    ((step_size, _),) = geometry.compute_predicted_boundary(sweeps.stability_map(cube, "fast_mu", "mix_mu"))
    np.testing.assert_allclose(step_size, 2 / 9)


def test_map_over_string_labels_shows_other_quantities(run_study):
    cube = run_study(make_small_study("signal.field=[real,complex]", "signal.snr_db=[10,0,5]"))
    for show in ("gain_db", "gap_db", "emse_final", "emse", "settled", "steps_to_converge"):
        stability = sweeps.stability_map(cube, "field", "snr_db", show=show)
        assert np.isfinite(stability[show]).all()
        assert sweeps.plot_map(stability).axes[0].get_yscale() == "linear"
    assert "theory=paper" in sweeps.stability_map(cube, "field", "snr_db", show="gap_db").attrs["title"]


def test_map_without_trials_shows_mu_ratio(run_study):
    cube = run_study(make_small_study("signal.field=[real,complex]", "signal.snr_db=[10,0,5]", trials=0))
    stability = sweeps.stability_map(cube, "field", "snr_db")
    assert stability.attrs["show"] == "mu_ratio"
    assert not stability.disagrees.any()


def test_map_with_uncomputed_cells_draws_them_white(run_study):
    cube = run_study(make_small_study("seed=[0,1]", "signal.snr_db=[0,5]"))
    stability = sweeps.stability_map(cube, "seed", "snr_db")
    stability["p_diverged"] = stability.p_diverged.where(stability.seed == 0)
    figure = sweeps.plot_map(stability)
    assert figure.axes[0].collections[0].get_array()[0, :, :3].min(axis=-1).tolist() == [220, 255]
    assert "not computed, or no value" in [text.get_text() for text in figure.legends[0].get_texts()]


def test_map_with_two_more_free_axes_raises_input_error(run_study):
    overrides = ["seed=[0,1]", "signal.snr_db=[0,5]", "filters.fast.mu=[0.1,0.2]", "mixtures.mix.mu=[0.01,0.02]"]
    cube = run_study(make_small_study(*overrides))
    with pytest.raises(sweeps.InputError, match="fast_mu, mix_mu are free"):
        sweeps.stability_map(cube, "seed", "snr_db")
