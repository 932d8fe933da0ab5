"""Matplotlib figures draw the cube's numbers, and state what they exclude."""

import numpy as np
import pytest
from matplotlib import colormaps
from matplotlib.colors import LogNorm

import sweeps
from sweeps.views.static import style
from tests.support.studies import make_small_study


def get_legend_labels(axes):
    legend = axes.get_legend() or axes.figure.legends[0]
    return [text.get_text() for text in legend.get_texts()]


def has_line(axes, expected):
    return any(np.allclose(line.get_ydata(), expected) for line in axes.get_lines())


@pytest.fixture(scope="module")
def markup_figure(tmp_path_factory):
    study = make_small_study("signal.snr_db={along='kind',values=[0,5]}", axes={"kind": [r"$\frac{$", "<b>"]})
    return sweeps.plot(sweeps.run(study, tmp_path_factory.mktemp("markup")))


@pytest.mark.parametrize(("show", "noise_power"), [("emse", 0), ("mse", 0.3)])
def test_curves_are_in_db_with_bands_and_theory(small_cube, show, noise_power):
    mixture = small_cube["mixtures/mix"]
    (axes,) = sweeps.plot(small_cube, show=show).axes
    assert has_line(axes, 10 * np.log10(mixture[show]))
    assert has_line(axes, 10 * np.log10(mixture.emse_theory.sel(theory="paper") + noise_power))
    assert len(axes.collections) == 3
    assert "dB" in axes.get_ylabel()
    assert get_legend_labels(axes)[:3] == ["fast: LMS μ=0.1", "slow: LMS μ=0.01", "mix: LMS μ=0.02"]


def test_weights_are_drawn_with_their_optimum(small_cube):
    (axes,) = sweeps.plot(small_cube, show="weight").axes
    for name in ("weight", "weight_optimal"):
        assert has_line(axes, small_cube["mixtures/mix"][name].sel(member="fast"))


def test_legend_with_diverged_trials_reports_their_fraction(grid_cube):
    panels = sweeps.plot(grid_cube, {"snr_db": 10, "mix_mu": 0.02}).axes
    assert ["diverged" in get_legend_labels(axes)[0] for axes in panels] == [False, True, True]
    assert "100% diverged" in get_legend_labels(panels[2])[2]


def test_cube_without_trials_draws_its_theory(theory_cube):
    mixture = theory_cube["mixtures/mix"]
    stable_axes, unstable_axes = sweeps.plot(theory_cube).axes
    assert has_line(stable_axes, 10 * np.log10(mixture.emse_theory.sel(theory="model", fast_mu=0.1)))
    assert "model diverges by step 0" in get_legend_labels(unstable_axes)[0]
    assert mixture.emse.isnull().all()
    with pytest.raises(sweeps.InputError, match="no simulation"):
        sweeps.compare(theory_cube)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"show": "emes"}, "no figure of 'emes'"),
        ({"show": "erle"}, "needs the cube of `sweeps apply`"),
        ({"show": "weight", "group": "fast"}, "needs a mixture"),
        ({"show": "msd", "group": "mix"}, "needs a simulated filter"),
    ],
)
def test_plot_of_an_unavailable_variable_is_rejected(small_cube, options, message):
    with pytest.raises(sweeps.InputError, match=message):
        sweeps.plot(small_cube, **options)


def test_legend_distinguishes_close_values_and_families(run_study):
    filters = {
        "near": {"rule": "rls", "forgetting": [0.9999, 0.99995, 1]},
        "bank": {"count": 3, "rule": "lms", "mu": "0.1 / 2**i"},
    }
    (axes,) = sweeps.plot(run_study(make_small_study(filters=filters, mixtures={}))).axes
    assert get_legend_labels(axes)[:4] == [
        "near: RLS λ=0.9999",
        "near: RLS λ=0.99995",
        "near: RLS λ=1",
        "bank: LMS μ=0.1 to 0.025",
    ]


def test_label_typed_as_printed_selects_its_cell(run_study):
    cube = run_study(make_small_study("filters.fast.mu={log=[0.02,0.1],num=3}"))
    assert "fast_mu=0.04472" in sweeps.plot(cube, {"fast_mu": "0.04472"}).get_suptitle()
    with pytest.raises(sweeps.InputError, match="Nearest"):
        sweeps.plot(cube, {"fast_mu": "0.0447"})


def test_gap_map_colors_cells_by_rms_gap(grid_cube):
    comparison = sweeps.compare(grid_cube, {"fast_mu": 0.1}, theory="paper")
    axes, *_, color_bar = sweeps.plot_gap_map(comparison, "mix_mu", "snr_db").axes
    rms_db = comparison["mixtures/mix"].rms_db.sortby("snr_db").values[..., 0]
    expected = colormaps["viridis"](LogNorm(*color_bar.get_ylim())(rms_db), bytes=True)
    np.testing.assert_array_equal(axes.collections[0].get_array(), expected)


def test_gap_over_time_is_simulation_minus_theory(grid_cube):
    at = {"snr_db": 0, "fast_mu": 0.1, "mix_mu": 0.02}
    cell = grid_cube["mixtures/mix"].dataset.sel(at)
    (axes,) = sweeps.plot_gap_over_time(grid_cube, at).axes
    assert has_line(axes, 10 * np.log10(cell.emse / cell.emse_theory.sel(theory="lag")))


def test_map_axis_with_zero_among_decades_has_equal_cells(run_study):
    cube = run_study(make_small_study("signal.snr_db=[0,10]", "mixtures.mix.mu=[0,0.0001,0.001,0.1]"))
    for figure in (
        sweeps.plot_gap_map(sweeps.compare(cube), "mix_mu", "snr_db"),
        sweeps.plot_map(sweeps.stability_map(cube, "mix_mu", "snr_db")),
    ):
        axes = figure.axes[0]
        np.testing.assert_allclose(np.diff(axes.collections[0].get_coordinates()[0, :, 0]), 1)
        assert [label.get_text() for label in axes.get_xticklabels()] == ["0", "0.0001", "0.001", "0.1"]


@pytest.mark.parametrize(("suffix", "signature"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")])
def test_figure_with_markup_in_labels_saves_in_every_format(tmp_path, markup_figure, suffix, signature):
    style.save_figure(markup_figure, tmp_path / f"figure.{suffix}")
    assert (tmp_path / f"figure.{suffix}").read_bytes().startswith(signature)
