"""Figures of learning curves and mixture weights, with theory beside simulation."""

from collections.abc import Iterable

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from numpy.typing import NDArray

from mixture.rules import RULES
from sweeps.analysis.comparison import select_theories
from sweeps.analysis.selection import Groups, Selection, require_variables, select_groups
from sweeps.common.errors import InputError, format_suggestion
from sweeps.schema.cube_info import CubeInfo, get_coordinate_name
from sweeps.views.curve_data import AXIS_LABELS, build_curve_data, build_weight_data
from sweeps.views.palette import get_series_colors
from sweeps.views.panels import split_into_cell_panels, split_into_panels
from sweeps.views.static import style
from sweeps.views.static.subplot_grid import Subplot, SubplotGrid

_MAX_OPAQUE_OPTIMAL_WEIGHTS = 4
"""Among more members the optimal weights are ill-conditioned, and would hide the simulated ones."""


@style.apply_style
def plot_curves(
    cube: xr.DataTree,
    at: Selection | None = None,
    *,
    show: str | None = None,
    group: str | Iterable[str] | None = None,
    theory: str | Iterable[str] | None = None,
) -> Figure:
    """Draw learning curves or mixture weights; see `sweeps.plot`.

    Args:
        cube: A whole cube.
        at: The labels to keep on each axis.
        show: A key of `AXIS_LABELS`. The default depends on the kind of cube.
        group: The filters and mixtures to draw. The default is all that have `show`.
        theory: The theories to draw, or "none".

    Returns:
        The figure.

    Raises:
        InputError: The selection is invalid, lacks `show`, or needs too many panels.
    """
    info = CubeInfo(cube)
    show = show or ("erle" if info.is_recording else "emse")
    if show not in AXIS_LABELS:
        raise InputError(f"show: there is no figure of {show!r}. {format_suggestion(show, AXIS_LABELS)}")
    groups = _filter_drawable_groups(select_groups(cube, at, group), show, info)
    theories = _choose_theories(groups, show, theory, info)
    grid = SubplotGrid(cube, groups, split_into_cell_panels(groups) if show == "weight" else split_into_panels(groups))
    for subplot in grid.subplots:
        curves = subplot.panel.curves
        if show == "weight":
            _draw_weights(subplot, build_weight_data(curves[0].cell))
        elif info.is_recording:
            _draw_recorded_curves(subplot, [build_curve_data(curve.cell, show) for curve in curves])
        else:
            _draw_learning_curves(subplot, [build_curve_data(curve.cell, show, theories) for curve in curves])
    return grid.finalize(AXIS_LABELS[show])


def _filter_drawable_groups(groups: Groups, show: str, info: CubeInfo) -> Groups:
    """Return the groups of the kind that has `show`. Raise InputError if there are none, or one lacks the data."""
    if show == "erle" and not info.is_recording:
        raise InputError("show='erle' needs the cube of `sweeps apply`; this cube is a simulation.")
    if show == "weight":
        groups = {name: group for name, group in groups.items() if CubeInfo.is_mixture(group)}
        if not groups:
            raise InputError("show='weight' needs a mixture, but the selection has none.")
    if show == "msd":
        groups = {name: group for name, group in groups.items() if not CubeInfo.is_mixture(group)}
        if not groups or not info.has_trials:
            raise InputError("show='msd' needs a simulated filter, but the selection has none.")
    required_variable = show
    if not info.has_trials:
        required_variable = "weight_optimal" if show == "weight" else "emse_theory"
    for group in groups.values():
        require_variables(group, [required_variable], "This figure")
    return groups


def _choose_theories(groups: Groups, show: str, requested: str | Iterable[str] | None, info: CubeInfo) -> list[str]:
    """Validate the requested theories, or choose the default ones. Return none if `show` has no prediction."""
    available = ["model"]
    defaults = ["model"]
    if info.has_trials and any(CubeInfo.is_mixture(group) for group in groups.values()):
        available = list(style.THEORY_LINE_STYLES)
        if _has_paper_theory(groups):
            defaults = ["paper", "lag"]
    theories = select_theories(requested or defaults, [*available, "none"])
    if show == "msd" or not all("emse_theory" in group for group in groups.values()):
        return []
    return theories


def _has_paper_theory(groups: Groups) -> bool:
    """Return whether the paper's theory covers the rule of some mixture."""
    rule_names = set[str]()
    for name, group in groups.items():
        if CubeInfo.is_mixture(group):
            rule_names.update(group[get_coordinate_name(name, "rule")].values.flat)
    return any(rule_name in RULES and RULES[rule_name].mixture_gain for rule_name in rule_names)


def _draw_learning_curves(subplot: Subplot, datasets: list[xr.Dataset]) -> None:
    """Draw a result of `build_curve_data` for each curve of a simulated panel."""
    colors = get_series_colors(len(datasets))
    for curve, data, color in zip(subplot.panel.curves, datasets, colors, strict=True):
        _draw_simulation(subplot, data, color)
        _draw_predictions(subplot, data, color)
        subplot.legend.add_curve("; ".join([curve.label, *_list_notes(data)]), color)
    simulated = np.concatenate([data["simulated"].values.ravel() for data in datasets])
    _restrict_y_limits(subplot.axes, simulated, lower_margin=9, upper_margin=3)


def _draw_simulation(subplot: Subplot, data: xr.Dataset, color: str) -> None:
    t = data["t"].values
    is_mixture = data.attrs["is_mixture"]
    # A family's members run from dark to light.
    for series, alpha in enumerate(np.linspace(1, 0.3, data.sizes["series"])):
        subplot.axes.plot(
            t,
            data["simulated"].values[:, series],
            color=color,
            alpha=alpha,
            linewidth=2.2 if is_mixture else 1.2,
            marker="o" if len(t) == 1 else "",
            zorder=2 if is_mixture else 2.5,  # A mixture often coincides with a member, and would hide it.
        )
        if "band_low" in data:
            band_low = data["band_low"].values[:, series]
            band_high = data["band_high"].values[:, series]
            subplot.axes.fill_between(t, band_low, band_high, color=color, alpha=0.3 * alpha, linewidth=0)
            subplot.legend.add_band_style("simulation, with its 95% band")


def _draw_predictions(subplot: Subplot, data: xr.Dataset, color: str) -> None:
    t = data["t"].values
    # Over a simulated curve, a darker shade keeps the prediction visible.
    line_color = 0.3 * np.array(to_rgb(color)) if data.attrs["trials"] else color
    for index in np.flatnonzero(data["has_prediction"].values):
        theory = data["theory"].values[index]
        line_style = style.THEORY_LINE_STYLES[theory]
        subplot.axes.plot(
            t,
            data["predicted"].values[index],
            color=line_color,
            linestyle=line_style,
            linewidth=1.2,
            marker="x" if len(t) == 1 else "",
            zorder=3,
        )
        subplot.legend.add_line_style(f"theory: {theory}", line_style)


def _list_notes(data: xr.Dataset) -> list[str]:
    """Return the caveats that follow a curve's label in the legend."""
    notes = []
    for theory, step in zip(data["theory"].values, data["divergence_step"].values, strict=True):
        if not np.isnan(step):
            notes.append(f"{theory} diverges by step {step:.0f}")
    if not notes and data.sizes["theory"] and not data["has_prediction"].values.any():
        notes.append("no theory")
    if data.attrs["band_note"]:
        notes.append(f"band {data.attrs['band_note']}")
    if data.attrs["is_stability_unknown"]:
        notes.append("stability not predicted")
    return notes


def _draw_recorded_curves(subplot: Subplot, datasets: list[xr.Dataset]) -> None:
    """Draw a result of `build_curve_data` for each curve of a recording's panel."""
    t = datasets[0]["t"].values
    if "desired_power" in datasets[0]:
        subplot.axes.plot(t, datasets[0]["desired_power"].values, color="0.7", linewidth=1)
        subplot.legend.add_line_style("desired signal", "-", "0.7")
    colors = get_series_colors(len(datasets))
    for curve, data, color in zip(subplot.panel.curves, datasets, colors, strict=True):
        width = 2.0 if data.attrs["is_mixture"] else 1.1
        subplot.axes.plot(t, data["simulated"].values, color=color, linewidth=width, zorder=5 - width)
        subplot.legend.add_curve(curve.label, color)


def _draw_weights(subplot: Subplot, data: xr.Dataset) -> None:
    """Draw a result of `build_weight_data`."""
    axes = subplot.axes
    t = data["t"].values
    optimal_style = style.THEORY_LINE_STYLES["paper"]
    has_trials = data.attrs["trials"] > 0
    is_optimum_faint = has_trials and data.sizes["member"] > _MAX_OPAQUE_OPTIMAL_WEIGHTS
    for index, color in enumerate(get_series_colors(data.sizes["member"])):
        member = data.isel(member=index)
        axes.plot(
            t,
            member["optimal"].values,
            color=color,
            linestyle=optimal_style,
            linewidth=0.6 if is_optimum_faint else 1.3,
            alpha=0.15 if is_optimum_faint else 1,
        )
        if has_trials:
            band_low = member["band_low"].values
            axes.fill_between(t, band_low, member["band_high"].values, color=color, alpha=0.2, linewidth=0)
            axes.plot(t, member["simulated"].values, color=color, linewidth=2)
            if np.isfinite(band_low).any():
                subplot.legend.add_band_style("mean ± one standard deviation")
        subplot.legend.add_curve(f"weight of {member['member'].item()}", color, "-" if has_trials else optimal_style)
    if data["optimal"].notnull().any():
        subplot.legend.add_line_style("optimal weight", optimal_style)
    _restrict_y_limits(axes, data["simulated"].values, lower_margin=0.6, upper_margin=0.6)


def _restrict_y_limits(axes: Axes, simulated: NDArray[np.float64], lower_margin: float, upper_margin: float) -> None:
    """Keep the y axis within a margin of the simulation, so that a distant prediction does not flatten the curves."""
    finite_values = simulated[np.isfinite(simulated)]
    if len(finite_values):
        bottom, top = axes.get_ylim()
        axes.set_ylim(max(bottom, finite_values.min() - lower_margin), min(top, finite_values.max() + upper_margin))
