"""A grid of panels over time, and their legends."""

import math
import textwrap
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from matplotlib.typing import ColorType

from sweeps.analysis.selection import Groups
from sweeps.schema.cube_info import CubeInfo
from sweeps.views.captions import format_figure_title
from sweeps.views.panels import Panel
from sweeps.views.static import style

_CHARACTERS_PER_INCH = 12
_LEGEND_LINE_INCHES = 0.17
_MAX_TITLE_CHARACTERS = 64


@dataclass
class Legend:
    """The legend entries of one panel.

    Attributes:
        curves: The handle of each curve, by label.
        styles: The handle of each style of line or band, by what it means. These follow the curves.
    """

    curves: dict[str, Artist] = field(default_factory=dict)
    styles: dict[str, Artist] = field(default_factory=dict)

    def add_curve(self, label: str, color: ColorType, line_style: Any = "-") -> None:
        """Add the entry of a curve.

        Args:
            label: What the curve shows.
            color: Its color.
            line_style: Its Matplotlib line style.
        """
        self.curves[label] = Line2D([], [], color=color, linestyle=line_style, linewidth=2)

    def add_line_style(self, label: str, line_style: Any, color: ColorType = "0.15") -> None:
        """Add the entry of a style of line.

        Args:
            label: What such a line means.
            line_style: Its Matplotlib line style.
            color: The color of the sample.
        """
        self.styles[label] = Line2D([], [], color=color, linestyle=line_style, linewidth=1.2)

    def add_band_style(self, label: str, color: ColorType = "0.75", alpha: float = 1) -> None:
        """Add the entry of a style of band.

        Args:
            label: What such a band means.
            color: The color of the sample.
            alpha: Its opacity.
        """
        self.styles[label] = Patch(color=color, alpha=alpha, linewidth=0)


@dataclass(frozen=True)
class Subplot:
    """A panel, with the axes to draw it on and the legend to describe it in."""

    axes: Axes
    panel: Panel
    legend: Legend = field(default_factory=Legend)


class SubplotGrid:
    """A figure of panels over time. Draw on each of `subplots`, then call `finalize`.

    Args:
        cube: The cube that is drawn.
        groups: Its selected cells.
        panels: Those cells, distributed among panels.

    Attributes:
        subplots: One for each panel.
    """

    def __init__(self, cube: xr.DataTree, groups: Groups, panels: list[Panel]) -> None:
        self._step_count = cube.attrs["steps"]
        self._sample_rate = cube.attrs.get("rate")
        self._x_label = "sample" if CubeInfo(cube).is_recording else "step"
        self._figure, all_axes = style.create_figure(len(panels), format_figure_title(cube, groups))
        self.subplots = [Subplot(axes, panel) for axes, panel in zip(all_axes, panels, strict=True)]

    def finalize(self, y_label: str) -> Figure:
        """Add the titles, axis labels and legends.

        Args:
            y_label: The label of every panel's y axis.

        Returns:
            The figure, enlarged to make space for the legends.
        """
        for subplot in self.subplots:
            axes = subplot.axes
            title_lines = [textwrap.fill(line, _MAX_TITLE_CHARACTERS) for line in subplot.panel.title.splitlines()]
            axes.set_title("\n".join(title_lines))
            axes.set(xlabel=self._x_label, ylabel=y_label, xlim=(0, self._step_count), axisbelow=True)
            axes.grid(True)
            if self._sample_rate:
                _label_in_seconds(axes, self._step_count, self._sample_rate)
            if not any(np.isfinite(line.get_ydata()).any() for line in axes.get_lines()):
                _annotate_empty_panel(axes, subplot.panel)
        width, height = self._figure.get_size_inches()
        line_count = self._add_legends(width)
        self._figure.set_size_inches(width, height + _LEGEND_LINE_INCHES * line_count)
        return self._figure

    def _add_legends(self, width: float) -> int:
        """Add one legend if all panels have the same curves, or else one below each. Return their height in lines."""
        legends = [subplot.legend for subplot in self.subplots]
        if all(legend.curves.keys() == legends[0].curves.keys() for legend in legends):
            entries = dict(legends[0].curves)
            for legend in legends:
                entries |= legend.styles
            return _add_legend(self._figure, entries, width, loc="outside lower center")
        grid: Any = self.subplots[0].axes.get_gridspec()
        position: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.45, -0.17)}
        line_counts = []
        for subplot in self.subplots:
            entries = subplot.legend.curves | subplot.legend.styles
            line_counts.append(_add_legend(subplot.axes, entries, width / grid.ncols, **position))
        return int(grid.nrows) * max(line_counts)


def _label_in_seconds(axes: Axes, sample_count: int, sample_rate: float) -> None:
    """Put the ticks of the x axis, whose data are samples, at round numbers of seconds."""
    candidates = MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(0, sample_count / sample_rate)
    seconds = [tick for tick in candidates if tick * sample_rate <= sample_count]
    axes.set(xlabel="seconds", xticks=np.multiply(seconds, sample_rate), xticklabels=[f"{tick:g}" for tick in seconds])


def _annotate_empty_panel(axes: Axes, panel: Panel) -> None:
    """Write in a panel why it has no line."""
    has_results = any(curve.cell["computed"].any() or curve.cell["trials"].any() for curve in panel.curves)
    message = "no finite values to draw" if has_results else "the run has not reached this yet"
    axes.set_yticks([])
    axes.text(0.5, 0.5, message, ha="center", color="0.4", transform=axes.transAxes)


def _add_legend(parent: Figure | Axes, entries: dict[str, Artist], width: float, **position: Any) -> int:
    """Add a legend in as many columns as fit in `width` inches, and return its height in lines."""
    if not entries:
        return 0
    character_count = int(_CHARACTERS_PER_INCH * width)
    labels = [textwrap.fill(label, character_count - 8) for label in entries]
    column_count = int(np.clip(character_count // (max(map(len, entries)) + 5), 1, 4))
    parent.legend(entries.values(), labels, ncols=column_count, **position)
    return math.ceil(sum(label.count("\n") + 1 for label in labels) / column_count)
