"""The figure of the stability boundary that a search found."""

import itertools
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from sweeps.analysis.maps import DIVERGENCE_CRITERION
from sweeps.common.errors import InputError
from sweeps.schema.labels import format_cell_labels, is_numeric
from sweeps.views.geometry import Scale
from sweeps.views.palette import get_series_colors
from sweeps.views.static import style

_MAX_LEGEND_LINES = 12
_SKIPPED_COLORS = 3
"""The first series colors are too light for thin error bars."""


@style.apply_style
def plot_boundary(boundary: xr.Dataset) -> Figure:
    """Draw an observed stability boundary, with its 95% interval, beside the predicted bound.

    Args:
        boundary: A result of `sweeps.boundary`.

    Returns:
        A Matplotlib figure along the result's longest axis, with a line for each combination of its other axes.

    Raises:
        InputError: `boundary` is some other Dataset.

    Example:
        >>> boundary = sweeps.boundary("stability", "mix_mu")
        >>> sweeps.plot_boundary(boundary).savefig("boundary.pdf")
    """
    if "level" not in boundary.attrs:
        raise InputError("plot_boundary draws a result of `sweeps.boundary`; this Dataset has no attribute 'level'.")
    if not boundary["finding"].dims:
        boundary = boundary.expand_dims(group=[boundary.attrs["group"]])
    x_axis, *line_axes = sorted(map(str, boundary["finding"].dims), key=lambda axis: -boundary.sizes[axis])
    if is_numeric(boundary[x_axis]):
        boundary = boundary.sortby(x_axis)
    scale = Scale(boundary[x_axis].values)

    figure, (axes,) = style.create_figure(1, boundary.attrs["title"], 0.6)
    _draw_lines(axes, boundary, scale, line_axes)
    missing_count = int(boundary["boundary"].isel(crossing=0).isnull().sum())
    if missing_count:
        axes.set_title(f"No crossing in {missing_count} of {boundary['finding'].size} settings")
    axes.set(xlabel=x_axis, ylabel=boundary.attrs["axis"], xscale=scale.axis_type, yscale=boundary.attrs["scale"])
    style.set_scale_ticks(axes.xaxis, scale)
    style.set_log_ticks(axes.yaxis, axes.get_ylim())
    axes.grid(True)
    figure.legend(loc="outside lower center", ncols=2, title=DIVERGENCE_CRITERION, title_fontsize=7)
    return figure


def _draw_lines(axes: Axes, boundary: xr.Dataset, scale: Scale, line_axes: list[str]) -> None:
    """Draw the observed and the predicted boundary for each combination of `line_axes`."""
    predicted_style: dict[str, Any] = {"linestyle": "--", "marker": ""}
    if scale.is_categorical:
        predicted_style = {"linestyle": "", "marker": "_", "markersize": 14}
    combinations = list(itertools.product(*(range(boundary.sizes[axis]) for axis in line_axes)))
    colors = get_series_colors(len(combinations) + _SKIPPED_COLORS)[_SKIPPED_COLORS:]
    for line_index, (indices, color) in enumerate(zip(combinations, colors, strict=True)):
        line = boundary.isel(dict(zip(line_axes, indices, strict=True)))
        x = scale.centers
        if scale.is_categorical:  # The lines stand side by side within each category.
            x = x + 0.6 * ((line_index + 0.5) / len(combinations) - 0.5)
        label = None
        if len(combinations) <= _MAX_LEGEND_LINES:
            label = format_cell_labels(line, line_axes) or "observed, with its 95% interval"
        _draw_crossings(axes, x, line, label, color=color, linestyle="" if scale.is_categorical else "-")
        axes.plot(x, line["predicted"], color=color, **predicted_style)
    if boundary["predicted"].notnull().any():
        axes.plot([], [], color="0.2", label="predicted mean-square bound", **predicted_style)


def _draw_crossings(axes: Axes, x: NDArray[np.float64], line: xr.Dataset, label: str | None, **line_style: Any) -> None:
    """Draw each observed crossing of one line with error bars. Only the first gets `label`."""
    for crossing in range(line.sizes["crossing"]):
        values = line["boundary"].values[:, crossing]
        lower_errors = values - line["boundary_low"].values[:, crossing]
        upper_errors = line["boundary_high"].values[:, crossing] - values
        axes.errorbar(
            x,
            values,
            np.stack([lower_errors, upper_errors]),
            label=label if crossing == 0 else None,
            marker="o",
            markersize=3,
            capsize=2,
            **line_style,
        )
