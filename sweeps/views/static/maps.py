"""Figures of stability maps."""

import textwrap
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from numpy.typing import NDArray

from sweeps.views.geometry import Scale
from sweeps.views.map_data import BOUNDARY_LABEL, build_map_data, locate_marks
from sweeps.views.palette import HIGHLIGHT_COLOR, MARK_COLORS
from sweeps.views.static import style

MAX_VECTOR_CELLS = 10_000
"""A map with more cells is rasterized, even in a vector format."""

_MAX_CELLS_WITH_OWN_TICKS = 5
_MARK_STYLES: list[dict[str, Any]] = [
    {"marker": "x", "markeredgecolor": MARK_COLORS[0]},
    {"marker": "o", "markeredgecolor": MARK_COLORS[1], "markerfacecolor": "none"},
]


@style.apply_style
def plot_map(stability_map: xr.Dataset) -> Figure:
    """Draw a map, with the predicted mean-square boundary and marks on the cells that need a caveat.

    Args:
        stability_map: A result of `sweeps.stability_map`.

    Returns:
        A Matplotlib figure, with a panel for each label of the map's third axis, if it has one.

    Raises:
        InputError: `stability_map` is some other Dataset.

    Example:
        >>> stability_map = sweeps.stability_map("results/stability", "fast_mu", "mix_mu")
        >>> sweeps.plot_map(stability_map).savefig("map.pdf")
    """
    data = build_map_data(stability_map)
    panel_count = data.sizes["panel"]
    figure, all_axes = style.create_figure(panel_count, data.attrs["title"], 1.6 if panel_count == 1 else 0.9)
    rasterized = data["value"].size > MAX_VECTOR_CELLS
    marker_size = min(6.0, (190 if panel_count == 1 else 130) / max(data.sizes["row"], data.sizes["column"]))

    special_colors = data.attrs["color_scale"].find_special_colors(data["value"])
    legend_entries: dict[str, Artist] = {label: make_swatch(color) for label, color in special_colors.items()}
    for index, axes in enumerate(all_axes):
        legend_entries |= _draw_panel(axes, data.isel(panel=index), marker_size, rasterized)
    _add_color_bar(figure, all_axes, data)

    character_count = int(17 * figure.get_figwidth())
    notes = [data.attrs["criterion"], data.attrs["settings"]]
    footer = "\n".join(textwrap.fill(note, character_count) for note in notes if note)
    figure.legend(
        legend_entries.values(), legend_entries, loc="outside lower center", ncols=2, title=footer, title_fontsize=7
    )
    return figure


def make_swatch(color: str) -> Patch:
    """Make the legend handle of a cell color.

    Args:
        color: The color.

    Returns:
        An outlined patch, so that white is visible too.
    """
    return Patch(facecolor=color, edgecolor="0.6", linewidth=0.5)


def draw_cells(axes: Axes, image: NDArray[np.uint8], x_scale: Scale, y_scale: Scale, *, rasterized: bool) -> None:
    """Draw a map's cells, and set the scales, limits and ticks of its axes.

    Args:
        axes: The panel to draw on.
        image: uint8 [row, column, 4]: the color of each cell.
        x_scale: The positions of the columns.
        y_scale: The positions of the rows.
        rasterized: Whether to draw a bitmap even in a vector format.
    """
    axes.pcolormesh(x_scale.edges, y_scale.edges, image, rasterized=rasterized)
    axes.set(xscale=x_scale.axis_type, yscale=y_scale.axis_type)
    for axis, scale in ((axes.xaxis, x_scale), (axes.yaxis, y_scale)):
        style.set_scale_ticks(axis, scale)
        if not scale.is_categorical and len(scale.labels) <= _MAX_CELLS_WITH_OWN_TICKS:
            axis.set_ticks(scale.centers, scale.tick_labels)
            axis.set_ticks([], minor=True)
    axes.set(xlim=x_scale.limits, ylim=y_scale.limits)


def _draw_panel(axes: Axes, data: xr.Dataset, marker_size: float, rasterized: bool) -> dict[str, Artist]:
    """Draw one panel of `build_map_data`, and return the legend handles of its lines and marks, by label."""
    draw_cells(axes, data["color"].values, data.attrs["x_scale"], data.attrs["y_scale"], rasterized=rasterized)
    axes.set(title=data["panel"].item(), xlabel=data.attrs["x"], ylabel=data.attrs["y"])
    legend_entries: dict[str, Artist] = {}
    boundary = data["boundary"].values
    if np.isfinite(boundary).any():
        halo = withStroke(linewidth=3.2, foreground="white")
        (line,) = axes.plot(*boundary.T, color=HIGHLIGHT_COLOR, linewidth=1.8, path_effects=[halo], zorder=4)
        legend_entries[BOUNDARY_LABEL] = line
    for index, label, centers in locate_marks(data):
        axes.plot(
            *centers,
            linestyle="",
            markersize=marker_size,
            markeredgewidth=marker_size / 6,
            rasterized=rasterized,
            **_MARK_STYLES[index],
        )
        legend_entries[label] = Line2D([], [], linestyle="", markersize=5, **_MARK_STYLES[index])
    return legend_entries


def _add_color_bar(figure: Figure, all_axes: list[Axes], data: xr.Dataset) -> None:
    color_scale = data.attrs["color_scale"]
    values = data["value"].values
    mappable = ScalarMappable(color_scale.norm, color_scale.colormap)
    color_bar = figure.colorbar(mappable, ax=all_axes, aspect=30, extend=color_scale.find_overflow(values))
    color_bar.set_label(textwrap.fill(color_scale.label, 60))
    if values.dtype == bool:
        style.set_category_ticks(color_bar.ax.yaxis, ["no", "yes"])
    else:
        style.set_log_ticks(color_bar.ax.yaxis, color_bar.ax.get_ylim())
    if not np.isfinite(values).any():
        color_bar.set_ticks([])
