"""One cell's curves as an hvPlot chart. This is the only module that imports hvPlot, which takes seconds."""

from typing import Any

import holoviews as hv  # type: ignore[import-untyped, unused-ignore]
import numpy as np
import pandas as pd
import xarray as xr
from bokeh import models
from hvplot import hvPlot  # type: ignore[import-untyped, unused-ignore]
from numpy.typing import NDArray

from sweeps.common.formats import format_count
from sweeps.schema.cube_info import CubeInfo
from sweeps.views.captions import append_divergence_note
from sweeps.views.curve_data import build_curve_data
from sweeps.views.interactive import style
from sweeps.views.palette import HIGHLIGHT_COLOR, get_series_colors

_THEORY_DASHES = {"paper": "dashed", "trace": "dashdot", "lag": "dotted", "model": "dotdash"}
_MAX_LABELED_MEMBERS = 6


def build_curve_chart(stage_name: str, cell: xr.Dataset, title: str) -> Any:
    """Draw a cell's learning curve against every theory, with a mixture's members behind it.

    Args:
        stage_name: The name of the filter or mixture.
        cell: One cell of its group; for a family, one member.
        title: The chart's title.

    Returns:
        A Bokeh figure named "curves", in which the renderer of the cell's own curve is named "simulated".
    """
    if CubeInfo.from_group(cell).is_recording:
        data = build_curve_data(cell, "erle")
        label = stage_name
    else:
        data = build_curve_data(cell, "emse", list(_THEORY_DASHES), include_members=True)
        label = f"{stage_name}, {format_count(data.attrs['trials'], 'trial')}"
    data = data.isel(series=0)

    elements = [*_plot_members(data), *_plot_simulation(data, append_divergence_note(label, cell))]
    elements += _plot_predictions(data)
    if len(elements) < 2:
        # HoloViews draws no axes without an element, and no legend for a single one, so add an invisible line.
        elements.append(_plot_line(data, np.full(data.sizes["t"], np.nan)))
    overlay = hv.Overlay(elements).opts(
        width=style.CHART_WIDTH,
        height=style.CHART_HEIGHT,
        xlabel=data.attrs["x_label"],
        ylabel=data.attrs["y_label"],
        show_grid=True,
        padding=0.05,
        default_tools=list(style.TOOLS),
        active_tools=["pan"],
        backend="bokeh",
    )
    chart = hv.render(overlay, backend="bokeh")
    chart.update(name="curves", output_backend="canvas")
    style.apply_style(chart, title)
    if data.attrs["band_note"]:
        _add_note(chart, f"The 95% band is {data.attrs['band_note']}.")
    if data.attrs["is_stability_unknown"]:
        _add_note(chart, "On a delay line, stability is not predicted.")
    return chart


def _plot_members(data: xr.Dataset) -> list[Any]:
    """Return a line for each member of a mixture that has results."""
    if "member_emse" not in data:
        return []
    member_count = data.sizes["member"]
    lines = []
    for index, color in enumerate(get_series_colors(member_count)):
        values = data["member_emse"].values[:, index]
        if np.isfinite(values).any():
            label = str(data["member"].values[index]) if member_count <= _MAX_LABELED_MEMBERS else "members"
            lines.append(_plot_line(data, values, label=label, color=color, line_width=1))
    return lines


def _plot_simulation(data: xr.Dataset, label: str) -> list[Any]:
    """Return the band and the line of the simulation, which share one legend entry."""
    if not data.attrs["trials"]:
        return []
    elements = []
    if "band_low" in data:
        band = _wrap_columns(data, low=data["band_low"].values, high=data["band_high"].values)
        elements.append(
            band.area("t", "low", "high", label=label, color=HIGHLIGHT_COLOR, alpha=0.25, line_width=0, hover=False)
        )
    width = 2 if data.attrs["is_recording"] else 3
    line = _plot_line(data, data["simulated"].values, label=label, color=HIGHLIGHT_COLOR, line_width=width)
    return [*elements, line.opts(hooks=[_name_simulated_renderer], backend="bokeh")]


def _plot_predictions(data: xr.Dataset) -> list[Any]:
    """Return a line for each theory that applies."""
    lines = []
    for index, theory in enumerate(data["theory"].values.tolist()):
        label = f"theory: {theory}"
        if not np.isnan(data["divergence_step"].values[index]):
            label += " (diverges)"
        elif not data["has_prediction"].values[index]:
            continue
        values = data["predicted"].values[index]
        dash = _THEORY_DASHES[theory]
        lines.append(_plot_line(data, values, label=label, color="black", line_dash=dash, line_width=1.5))
    return lines


def _plot_line(data: xr.Dataset, values: NDArray[np.float64], **options: Any) -> Any:
    return _wrap_columns(data, y=values).line("t", "y", hover=False, **options)


def _wrap_columns(data: xr.Dataset, **columns: NDArray[np.float64]) -> Any:
    """Return the hvPlot interface to arrays over `t`. Infinite values become NaN, which leaves a gap in a line."""
    finite_columns = {name: np.where(np.isfinite(values), values, np.nan) for name, values in columns.items()}
    return hvPlot(pd.DataFrame({"t": data["t"].values, **finite_columns}))


def _name_simulated_renderer(plot: Any, _element: Any) -> None:
    plot.handles["glyph_renderer"].name = "simulated"


def _add_note(chart: Any, text: str) -> None:
    chart.add_layout(models.Title(text=text, text_font_style="normal", text_font_size="11px"), "above")
