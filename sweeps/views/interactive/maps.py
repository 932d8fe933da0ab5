"""Maps as Bokeh charts, which can be zoomed and clicked."""

from typing import Any

import numpy as np
import xarray as xr
from bokeh import models
from bokeh.layouts import column, gridplot
from bokeh.plotting import figure
from matplotlib.colors import LogNorm, to_hex

from sweeps.schema.labels import format_short_label
from sweeps.views.color_scales import ColorScale
from sweeps.views.geometry import Scale, compute_log_ticks
from sweeps.views.interactive import style
from sweeps.views.interactive.pages import embed_layouts, render_page
from sweeps.views.map_data import BOUNDARY_LABEL, build_map_data, locate_marks
from sweeps.views.palette import HIGHLIGHT_COLOR, MARK_COLORS

_MARKERS = ("x", "circle")
_MAX_CELLS_WITH_TOOLTIPS = 40_000


def build_map_chart(data: xr.Dataset) -> Any:
    """Draw one panel of a map.

    Args:
        data: One panel of `build_map_data`.

    Returns:
        A Bokeh figure named "map".
    """
    x_scale = data.attrs["x_scale"]
    y_scale = data.attrs["y_scale"]
    chart: Any = figure(
        name="map",
        width=style.CHART_WIDTH,
        height=style.CHART_HEIGHT,
        tools=",".join(style.TOOLS),
        x_axis_label=data.attrs["x"],
        y_axis_label=data.attrs["y"],
        x_axis_type=x_scale.axis_type,
        y_axis_type=y_scale.axis_type,
        x_range=x_scale.limits,
        y_range=y_scale.limits,
    )
    chart.grid.visible = False
    _set_ticks(chart.xaxis, x_scale)
    _set_ticks(chart.yaxis, y_scale)
    _draw_cells(chart, data)
    for label, color in data.attrs["color_scale"].find_special_colors(data["value"]).items():
        chart.scatter([np.nan], [np.nan], marker="square", fill_color=color, line_color="gray", legend_label=label)
    marker_size = min(9.0, 260 / max(data["value"].shape))
    for index, label, centers in locate_marks(data):
        chart.scatter(
            *centers,
            marker=_MARKERS[index],
            size=marker_size,
            line_color=MARK_COLORS[index],
            fill_color=None,
            legend_label=label,
        )
    boundary = data["boundary"].values
    if np.isfinite(boundary).any():
        chart.line(*boundary.T, color=HIGHLIGHT_COLOR, line_width=2.5, legend_label=BOUNDARY_LABEL)
    chart.add_layout(_make_color_bar(data.attrs["color_scale"]), "right")
    style.apply_style(chart, data["panel"].item())
    return chart


def format_map_notes(data: xr.Dataset) -> str:
    """Format the text that accompanies a map.

    Args:
        data: A result of `build_map_data`.

    Returns:
        Three lines: the title, the fixed parameters and the divergence criterion.
    """
    return "\n".join([data.attrs["title"], data.attrs["settings"], data.attrs["criterion"]])


def build_map_layout(stability_map: xr.Dataset) -> Any:
    """Draw a whole map.

    Args:
        stability_map: A result of `sweeps.stability_map`.

    Returns:
        A Bokeh layout of the map's notes above its panels.
    """
    data = build_map_data(stability_map)
    charts = [build_map_chart(data.isel(panel=index)) for index in range(data.sizes["panel"])]
    notes = models.Div(
        text=format_map_notes(data), render_as_text=True, disable_math=True, styles={"white-space": "pre-line"}
    )
    return column(notes, gridplot(charts, ncols=2, merge_tools=False))


def render_map_page(stability_map: xr.Dataset) -> str:
    """Render a map as a page that works offline.

    Args:
        stability_map: A result of `sweeps.stability_map`.

    Returns:
        An HTML document.
    """
    return render_page(stability_map.attrs["title"], embed_layouts([build_map_layout(stability_map)]))


def _draw_cells(chart: Any, data: xr.Dataset) -> None:
    """Draw a rectangle for each cell, with a tooltip unless the cells are too many."""
    x_edges = data.attrs["x_scale"].edges
    y_edges = data.attrs["y_scale"].edges
    rows, columns = np.indices(data["value"].shape).reshape(2, -1)
    channels = data["color"].values.reshape(-1, 4).astype(np.uint32)
    packed_colors = (channels << np.array([24, 16, 8, 0], np.uint32)).sum(axis=1, dtype=np.uint32)  # 0xRRGGBBAA
    source = models.ColumnDataSource(
        {
            "left": x_edges[columns],
            "right": x_edges[columns + 1],
            "bottom": y_edges[rows],
            "top": y_edges[rows + 1],
            "color": packed_colors,
        }
    )
    renderer = chart.quad("left", "right", "top", "bottom", fill_color="color", line_color="color", source=source)
    if len(rows) > _MAX_CELLS_WITH_TOOLTIPS:
        return
    tooltip_values = {
        data.attrs["x"]: data["column"].values[columns],
        data.attrs["y"]: data["row"].values[rows],
        data.attrs["show"]: data["value"].values.ravel(),
        "p_diverged": data["p_diverged"].values.ravel(),
        "trials": data["trials"].values.ravel(),
    }
    tooltips = []
    for index, (name, values) in enumerate(tooltip_values.items()):
        source.data[f"tooltip{index}"] = [format_short_label(value) for value in values.tolist()]
        tooltips.append((name, f"@tooltip{index}"))
    chart.add_tools(models.HoverTool(renderers=[renderer], tooltips=tooltips))


def _set_ticks(axis: Any, scale: Scale) -> None:
    if scale.is_log:
        axis.update(**_make_log_tick_options(*scale.limits))
    elif scale.is_categorical:
        labels = {index: models.PlainText(text=label) for index, label in enumerate(scale.tick_labels)}
        axis.update(ticker=list(labels), major_label_overrides=labels)


def _make_color_bar(color_scale: ColorScale) -> Any:
    palette = [to_hex(color) for color in color_scale.colormap(np.linspace(0, 1, 256))]
    low: Any = color_scale.norm.vmin
    high: Any = color_scale.norm.vmax
    color_bar = models.ColorBar(title=color_scale.label, width=14)
    if isinstance(color_scale.norm, LogNorm):
        color_bar.color_mapper = models.LogColorMapper(palette=palette, low=low, high=high)
        color_bar.update(**_make_log_tick_options(low, high))
    else:
        color_bar.color_mapper = models.LinearColorMapper(palette=palette, low=low, high=high)
    return color_bar


def _make_log_tick_options(minimum: float, maximum: float) -> dict[str, Any]:
    """Return the properties that label a logarithmic axis with decimal numbers in place of powers of ten."""
    return {
        "ticker": models.FixedTicker(ticks=compute_log_ticks(minimum, maximum)),
        "formatter": models.PrintfTickFormatter(format="%.6g"),
    }
