"""The positions of a map's panels, cells, ticks and predicted boundary."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from contourpy import contour_generator
from matplotlib.ticker import LogLocator
from numpy.typing import ArrayLike, NDArray

from sweeps.schema.labels import format_cell_labels, format_short_label, is_logarithmic, is_numeric

_MAX_CATEGORICAL_INTEGERS = 12
_MIN_RELATIVE_CELL_WIDTH = 0.1
"""Relative to the mean width. A narrower cell would be invisible."""

Polyline = tuple[NDArray[np.float64], NDArray[np.float64]]
"""The x and the y of each point of a line."""


@dataclass(frozen=True)
class Scale:
    """The positions of an axis's cells on a chart.

    A numeric scale puts each cell at its label. A categorical scale puts the cells at 0, 1, …; it is used for strings,
    a few integers, a single value, and very unevenly spaced values.

    Attributes:
        labels: [cell]. Numbers must be sorted.
    """

    labels: NDArray[Any]

    @cached_property
    def is_categorical(self) -> bool:
        """Whether the cells lie at 0, 1, … rather than at their labels."""
        max_categorical_count = _MAX_CATEGORICAL_INTEGERS if self.labels.dtype.kind == "i" else 1
        if not is_numeric(self.labels) or len(self.labels) <= max_categorical_count:
            return True
        widths = abs(np.diff(np.log(self.labels) if is_logarithmic(self.labels) else self.labels))
        return not widths.min() >= _MIN_RELATIVE_CELL_WIDTH * widths.mean()

    @cached_property
    def is_log(self) -> bool:
        """Whether the scale is numeric and logarithmic."""
        return not self.is_categorical and is_logarithmic(self.labels)

    @property
    def axis_type(self) -> str:
        """The name of the scale in Matplotlib and Bokeh: "log" or "linear"."""
        return "log" if self.is_log else "linear"

    @property
    def tick_labels(self) -> list[str]:
        """The text of each cell's label."""
        return [format_short_label(label) for label in self.labels.tolist()]

    @property
    def centers(self) -> NDArray[np.float64]:
        """[cell]: the position of each cell's center."""
        return self.to_positions(np.arange(len(self.labels)))

    @property
    def edges(self) -> NDArray[np.float64]:
        """[cell + 1]: the position of each cell's lower edge, then of the last cell's upper edge."""
        return self.to_positions(np.arange(len(self.labels) + 1) - 0.5)

    @property
    def limits(self) -> tuple[float, float]:
        """The positions of the two outermost edges."""
        edges = self.edges
        return float(edges[0]), float(edges[-1])

    def to_positions(self, indices: ArrayLike) -> NDArray[np.float64]:
        """Convert cell indices to positions.

        Args:
            indices: [...]. They may be fractional, and reach up to half a cell beyond each end.

        Returns:
            [...]: positions in data coordinates. On an axis of positive labels, none is negative.
        """
        indices = np.asarray(indices, float)
        if self.is_categorical:
            return indices
        values = np.log(self.labels) if self.is_log else self.labels
        extrapolated = np.r_[2 * values[0] - values[1], values, 2 * values[-1] - values[-2]]
        positions: NDArray[np.float64] = np.interp(indices, np.arange(-1, len(values) + 1), extrapolated)
        if self.is_log:
            return np.exp(positions)
        return positions.clip(0 if values.min() > 0 else -np.inf)

    def find_label(self, position: float) -> Any:
        """Find the cell at a position.

        Args:
            position: A position in data coordinates.

        Returns:
            The label of the cell that contains `position`, or of the nearest cell.
        """
        return self.labels.tolist()[np.searchsorted(self.edges[1:-1], position)]

    def find_center(self, label: Any) -> float:
        """Find the position of a cell.

        Args:
            label: One of `labels`.

        Returns:
            The position of that cell's center.
        """
        return float(self.centers[self.labels.tolist().index(label)])


def get_map_scales(stability_map: xr.Dataset) -> tuple[Scale, Scale]:
    """Return the scales of a map's axes.

    Args:
        stability_map: A result of `sweeps.stability_map`, or one panel of it.

    Returns:
        The scales of x and of y.
    """
    return Scale(stability_map[stability_map.attrs["x"]].values), Scale(stability_map[stability_map.attrs["y"]].values)


def split_map_panels(stability_map: xr.Dataset) -> list[tuple[str, xr.Dataset]]:
    """Split a map along its third axis, if it has one.

    Args:
        stability_map: A result of `sweeps.stability_map`.

    Returns:
        Each panel's title and its cells, [y, x]. The title is empty if there is no third axis.
    """
    panel_axes = stability_map["p_diverged"].dims[:-2]
    if not panel_axes:
        return [("", stability_map)]
    (axis,) = panel_axes
    panels = [stability_map.isel({axis: index}) for index in range(stability_map.sizes[axis])]
    return [(format_cell_labels(panel, [str(axis)]), panel) for panel in panels]


def compute_predicted_boundary(panel: xr.Dataset) -> list[Polyline]:
    """Trace the predicted mean-square boundary.

    Args:
        panel: One panel of `split_map_panels`.

    Returns:
        Each contour line on which `mu_ratio` is 1, in data coordinates.
    """
    x_scale, y_scale = get_map_scales(panel)
    columns, x_indices = _choose_contour_samples(x_scale)
    rows, y_indices = _choose_contour_samples(y_scale)
    log_ratio = np.log(np.clip(panel["mu_ratio"].values, 1e-9, 1e9))[np.ix_(rows, columns)]
    lines: Any = contour_generator(x_indices, y_indices, np.ma.masked_invalid(log_ratio)).lines(0)
    return [(x_scale.to_positions(line[:, 0]), y_scale.to_positions(line[:, 1])) for line in lines]


def compute_log_ticks(minimum: float, maximum: float) -> list[float]:
    """Choose round numbers for a logarithmic axis, however few decades it spans.

    Args:
        minimum: The lower limit of the axis.
        maximum: Its upper limit.

    Returns:
        The ticks within the limits, in ascending order.
    """
    mantissas: list[float]
    if maximum > 2000 * minimum:
        mantissas = [1]
    elif maximum > 10 * minimum:
        mantissas = [1, 2, 5]
    elif maximum > 2.5 * minimum:
        mantissas = [1, 1.5, 2, 3, 5, 7]
    else:
        mantissas = list(range(1, 10))
    ticks = LogLocator(subs=mantissas, numticks=12).tick_values(minimum, maximum)
    return [float(f"{tick:.6g}") for tick in ticks if minimum <= tick <= maximum]


def _choose_contour_samples(scale: Scale) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return cell indices, and the fractional index at which to sample each.

    The samples reach the frame. A categorical cell is sampled at both of its edges, so that nothing is interpolated.
    """
    indices = np.arange(len(scale.labels))
    if scale.is_categorical:
        return indices.repeat(2), (indices[:, None] + np.array([-0.499, 0.499])).ravel()
    return np.r_[0, indices, indices[-1]], np.r_[-0.5, indices, indices[-1] + 0.5]
