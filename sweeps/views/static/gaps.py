"""Figures of the gap between simulation and theory, over time and over two axes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sweeps.analysis.comparison import COMPARISON_VARIABLES, select_theories
from sweeps.analysis.selection import Groups, Selection, find_default_groups, require_variables, select_groups
from sweeps.views.captions import format_figure_title
from sweeps.views.color_scales import ColorScale
from sweeps.views.gap_data import build_gap_data, build_gap_map_panels
from sweeps.views.geometry import Scale
from sweeps.views.palette import DIVERGENCE_COLOR, MISSING_COLOR, get_series_colors
from sweeps.views.panels import split_into_cell_panels
from sweeps.views.static import style
from sweeps.views.static.maps import MAX_VECTOR_CELLS, draw_cells, make_swatch
from sweeps.views.static.subplot_grid import Subplot, SubplotGrid

_THEORY_COLORS = {"paper": "black", "trace": "#777777", "lag": "#0072B2", "model": "#882255"}
_DIVERGED_MARK_STYLE: dict[str, Any] = {"marker": "o", "linestyle": "", "color": "white", "markeredgecolor": "black"}
_TOLERANCE_COLOR = "0.88"
_TERM_ALPHA = 0.55


@style.apply_style
def plot_gap_curves(
    cube: xr.DataTree,
    at: Selection | None,
    *,
    group: str | Iterable[str] | None,
    theory: str | Iterable[str] | None,
    on: str,
    tolerance: float,
) -> Figure:
    """Draw simulation minus each theory over time; see `sweeps.plot_gap_over_time`.

    Args:
        cube: A whole cube.
        at: The labels to keep on each axis.
        group: The filters and mixtures to draw. None means the mixtures, or else the filters.
        theory: The theories to draw. None means all.
        on: The variable to compare, "emse" or "mse".
        tolerance: The largest gap that counts as agreement, in dB.

    Returns:
        A figure with a panel for each cell.

    Raises:
        InputError: The selection is invalid, lacks a variable, or needs too many panels.
    """
    groups = select_groups(cube, at, group or find_default_groups(select_groups(cube)))
    for cells in groups.values():
        require_variables(cells, COMPARISON_VARIABLES, "Comparing with theory")
    grid = SubplotGrid(cube, groups, split_into_cell_panels(groups))
    theories = select_theories(theory, list(_THEORY_COLORS))
    for subplot in grid.subplots:
        _draw_gap_curves(subplot, build_gap_data(subplot.panel.curves[0].cell, theories, on, tolerance), tolerance)
    return grid.finalize(f"simulation − theory, {on.upper()} (dB)")


@style.apply_style
def plot_gap_panels(comparison: xr.DataTree, x: str, y: str) -> Figure:
    """Draw the RMS gap over two axes; see `sweeps.plot_gap_map`.

    Args:
        comparison: A result of `sweeps.compare`.
        x: The horizontal axis.
        y: The vertical axis.

    Returns:
        A figure with a panel for each group that has both axes, and each theory that applies to it.

    Raises:
        InputError: `x` or `y` is not a free axis, they are the same, or there is no panel to draw.
    """
    groups = {path.split("/")[1]: comparison[path].to_dataset() for path in comparison.attrs["groups"]}
    panels = build_gap_map_panels(groups, x, y)
    drawn_groups = {panel.attrs["group"]: groups[panel.attrs["group"]] for panel in panels}
    color_scale = _choose_gap_color_scale(drawn_groups, comparison.attrs["on"])
    figure, all_axes = style.create_figure(len(panels), format_figure_title(comparison, drawn_groups))
    rasterized = sum(panel["rms_db"].size for panel in panels) > MAX_VECTOR_CELLS
    for axes, panel in zip(all_axes, panels, strict=True):
        _draw_gap_panel(axes, panel, color_scale, rasterized)

    mappable = ScalarMappable(color_scale.norm, color_scale.colormap)
    color_bar = figure.colorbar(mappable, ax=all_axes, label=color_scale.label, aspect=35)
    style.set_log_ticks(color_bar.ax.yaxis, color_bar.ax.get_ylim())
    legend_entries = _list_legend_entries(panels)
    if legend_entries:
        figure.legend(legend_entries.values(), legend_entries, loc="outside lower center", ncols=3)
    return figure


def _draw_gap_curves(subplot: Subplot, data: xr.Dataset, tolerance: float) -> None:
    """Draw a result of `build_gap_data`."""
    t = data["t"].values
    if "gap_terms" in data:
        terms = data["gap_terms"].values
        colors = get_series_colors(data.sizes["term"])
        for signed_terms in (np.maximum(terms, 0), np.minimum(terms, 0)):
            heights = np.where(np.isfinite(signed_terms), signed_terms, 0)
            subplot.axes.stackplot(t, heights.T, colors=colors, alpha=_TERM_ALPHA, linewidth=0)
        for term, color in zip(data["term"].values, colors, strict=True):
            subplot.legend.add_band_style(f"paper's gap from {term}", color, _TERM_ALPHA)

    half_width = data["half_width"].values
    subplot.axes.fill_between(t, -half_width, half_width, color=_TOLERANCE_COLOR, linewidth=0, zorder=0.6)
    band_label = f"± {tolerance:g} dB and the 95% band"
    if data.attrs["band_note"]:
        band_label += f" ({data.attrs['band_note']})"
    subplot.legend.add_band_style(band_label, _TOLERANCE_COLOR)

    for index, theory in enumerate(data["theory"].values.tolist()):
        gap = data["gap"].values[..., index]
        if np.isnan(gap).all():
            continue
        line_style = style.THEORY_LINE_STYLES[theory]
        subplot.axes.plot(t, gap, color=_THEORY_COLORS[theory], linestyle=line_style, linewidth=1.3)
        label = f"{theory}, which diverges" if np.isinf(gap).any() else theory
        subplot.legend.add_line_style(label, line_style, _THEORY_COLORS[theory])


def _choose_gap_color_scale(groups: Groups, on: str) -> ColorScale:
    """Return a logarithmic scale that spans every cell's gap and at least 0.1 to 1 dB, but nothing below 0.01 dB."""
    gaps = np.concatenate([group["rms_db"].values.ravel() for group in groups.values()])
    gaps = gaps[np.isfinite(gaps) & (gaps > 0)]
    norm = LogNorm(max(gaps.min(initial=0.1), 0.01), gaps.max(initial=1.0))
    return ColorScale(f"RMS gap in {on.upper()} (dB)", colormaps["viridis"], norm)


def _draw_gap_panel(axes: Axes, panel: xr.Dataset, color_scale: ColorScale, rasterized: bool) -> None:
    """Draw one result of `build_gap_map_panels`."""
    y, x = panel["rms_db"].dims
    x_scale = Scale(panel[x].values)
    y_scale = Scale(panel[y].values)
    draw_cells(axes, color_scale.to_rgba(panel["rms_db"].values), x_scale, y_scale, rasterized=rasterized)
    rows, columns = np.nonzero(panel["p_diverged"].values > 0)
    marker_size = min(5, 120 / max(panel["rms_db"].shape))
    axes.plot(
        x_scale.centers[columns],
        y_scale.centers[rows],
        markeredgewidth=marker_size / 10,
        markersize=marker_size,
        rasterized=rasterized,
        **_DIVERGED_MARK_STYLE,
    )
    axes.set(xlabel=x, ylabel=y)
    axes.set_title(panel.attrs["title"], wrap=True)


def _list_legend_entries(panels: list[xr.Dataset]) -> dict[str, Artist]:
    """Return the handles of the marks and fixed colors that occur in some panel, by label."""
    entries: dict[str, Artist] = {}
    if any((panel["p_diverged"].values > 0).any() for panel in panels):
        entries["trials diverged"] = Line2D([], [], **_DIVERGED_MARK_STYLE)
    if any(np.isinf(panel["rms_db"].values).any() for panel in panels):
        entries["theory predicts divergence"] = make_swatch(DIVERGENCE_COLOR)
    if any(np.isnan(panel["rms_db"].values).any() for panel in panels):
        entries["no theory, or every trial diverged"] = make_swatch(MISSING_COLOR)
    return entries
