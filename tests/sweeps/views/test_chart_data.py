"""The Datasets of chart data hold the cube's numbers, and both renderers draw them."""

import subprocess
import sys

import numpy as np
import pytest
from bokeh.models import Legend

import sweeps
from sweeps.analysis.selection import select_groups
from sweeps.views.curve_data import build_curve_data, build_weight_data
from sweeps.views.interactive.curves import build_curve_chart
from sweeps.views.interactive.maps import build_map_chart
from sweeps.views.map_data import build_map_data


def get_legend_labels(chart):
    return [item.label.value for legend in chart.select(Legend) for item in legend.items]


def test_curve_data_holds_simulation_band_theory_and_members_in_db(small_cube):
    cell = select_groups(small_cube)["mix"]
    data = build_curve_data(cell, "emse", ["lag", "none"], include_members=True).squeeze("series")
    np.testing.assert_allclose(data.simulated, 10 * np.log10(cell.emse))
    np.testing.assert_allclose(data.band_low, 10 * np.log10(cell.emse - 1.96 * cell.emse_se))
    np.testing.assert_allclose(data.band_high, 10 * np.log10(cell.emse + 1.96 * cell.emse_se))
    assert data.theory.values.tolist() == ["lag"]
    np.testing.assert_allclose(data.predicted.sel(theory="lag"), 10 * np.log10(cell.emse_theory.sel(theory="lag")))
    np.testing.assert_allclose(data.member_emse.sel(member="slow"), 10 * np.log10(small_cube["filters/slow"].emse))


def test_curve_data_of_msd_has_no_band(small_cube):
    assert "band_low" not in build_curve_data(select_groups(small_cube)["fast"], "msd")


def test_weight_data_has_a_band_of_one_standard_deviation(small_cube):
    cell = select_groups(small_cube)["mix"]
    data = build_weight_data(cell).sel(member="fast")
    np.testing.assert_allclose((data.band_high - data.band_low) / 2, cell.weight_variance.sel(member="fast") ** 0.5)


def test_both_renderers_draw_the_same_curve(small_cube):
    cell = select_groups(small_cube)["mix"]
    expected = build_curve_data(cell, "emse").simulated.squeeze("series")
    static_line = sweeps.plot(small_cube, group="mix").axes[0].get_lines()[0]
    chart = build_curve_chart("mix", cell, "{title}")
    np.testing.assert_array_equal(static_line.get_ydata(), expected)
    np.testing.assert_array_equal(chart.select_one({"name": "simulated"}).data_source.data["y"], expected)
    theory_labels = [f"theory: {theory}" for theory in ("paper", "trace", "lag", "model")]
    assert get_legend_labels(chart) == ["fast", "slow", "mix, 100 trials", *theory_labels]


def test_curve_chart_of_many_members_gives_them_one_legend_entry(small_cube, monkeypatch):
    monkeypatch.setattr("sweeps.views.interactive.curves._MAX_LABELED_MEMBERS", 1)
    chart = build_curve_chart("mix", select_groups(small_cube)["mix"], "")
    assert get_legend_labels(chart)[:2] == ["members", "mix, 100 trials"]
    fast, slow = chart.legend.items[0].renderers
    np.testing.assert_allclose(slow.data_source.data["y"], 10 * np.log10(small_cube["filters/slow"].emse))
    assert fast.glyph.line_color != slow.glyph.line_color


def test_curve_chart_without_trials_reports_predicted_divergence(theory_cube):
    chart = build_curve_chart("fast", select_groups(theory_cube, {"fast_mu": 5})["fast"], "")
    assert get_legend_labels(chart) == ["theory: model (diverges)"]


def test_curve_chart_of_a_recording_reports_the_diverged_sample(recording_cube):
    cell = select_groups(recording_cube, {"fast_mu": 5})["fast"]
    chart = build_curve_chart("fast", cell, "")
    assert get_legend_labels(chart) == [f"fast (diverged at sample {cell.diverged_at.item():,.0f})"]
    assert chart.xaxis.axis_label == "sample"


def test_curve_chart_of_an_uncomputed_cell_is_empty(small_cube):
    cell = select_groups(small_cube)["fast"]
    missing = {name: cell[name] * np.nan for name in ("emse", "emse_se", "emse_theory", "p_diverged")}
    chart = build_curve_chart("fast", cell.assign(missing).assign(trials=0), "")
    assert get_legend_labels(chart) == []
    assert chart.xaxis.axis_label == "step"


def test_both_renderers_draw_the_same_map(grid_cube):
    stability_map = sweeps.stability_map(grid_cube, "fast_mu", "mix_mu", show="emse_final_db")
    data = build_map_data(stability_map)
    assert data.panel.values.tolist() == ["snr_db=10", "snr_db=0"]
    np.testing.assert_array_equal(data.is_marked.isel(mark=0), stability_map.p_diverged > 0)
    panel = data.isel(panel=1)
    assert np.isfinite(panel.boundary).any()

    axes = sweeps.plot_map(stability_map).axes[1]
    np.testing.assert_array_equal(axes.collections[0].get_array(), panel.color)
    np.testing.assert_array_equal(axes.get_lines()[0].get_xydata(), panel.boundary)
    cells, *_, boundary = (renderer.data_source.data for renderer in build_map_chart(panel).renderers)
    np.testing.assert_array_equal(cells["color"].astype(">u4").view(np.uint8), panel.color.values.ravel())
    np.testing.assert_array_equal(np.column_stack([boundary["x"], boundary["y"]]), panel.boundary)


def test_map_data_of_another_dataset_is_rejected(small_cube):
    with pytest.raises(sweeps.InputError, match="stability_map"):
        build_map_data(small_cube["filters/fast"].to_dataset())


def test_figures_and_reports_do_not_import_hvplot():
    script = "import sys, sweeps; sweeps.plot, sweeps.plot_map, sweeps.plot_gap_map, sweeps.report; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"hvplot", "holoviews", "panel"} & set(modules)
