"""Distribute the cells of a selection among the panels of a figure, so that none is silently dropped."""

import itertools
import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import xarray as xr

from sweeps.analysis.maps import MAX_PANELS
from sweeps.analysis.selection import Groups, get_cell_axes
from sweeps.common.errors import InputError
from sweeps.schema.cube_info import CubeInfo
from sweeps.schema.labels import format_at_options, format_cell_labels, get_typical_label
from sweeps.views.captions import append_divergence_note, format_stage

MAX_CURVES = 8
_MAX_CURVES_ALONG_ONE_AXIS = 20
"""Curves along a single axis are colored in order, so more of them are distinguishable."""


@dataclass(frozen=True)
class Curve:
    """One legend entry of a panel.

    Attributes:
        label: The group's name, its rule and parameters, and how many trials diverged.
        cell: One cell of the group; for a family of filters, with all members.
    """

    label: str
    cell: xr.Dataset


@dataclass(frozen=True)
class Panel:
    """One subplot of a figure.

    Attributes:
        title: The labels that distinguish it from the other panels.
        curves: What it shows.
    """

    title: str
    curves: list[Curve]


def split_into_panels(groups: Groups) -> list[Panel]:
    """Assign every cell to a panel. Axes that several groups share make panels, and the others curves, while they fit.

    Args:
        groups: The selected cells, from `select_groups`.

    Returns:
        The panels, in row-major order of their axes.

    Raises:
        InputError: More than `MAX_PANELS` panels would be needed.
    """
    panel_axes = _choose_panel_axes(groups, MAX_CURVES)
    _check_panel_count(groups, panel_axes, MAX_CURVES)
    panels = []
    for indexer in _list_indexers(panel_axes):
        subsets = {name: group.isel(indexer, missing_dims="ignore") for name, group in groups.items()}
        axis_labels = []
        for axis in panel_axes:
            subset = next(subset for subset in subsets.values() if axis in subset.coords)
            axis_labels.append(format_cell_labels(subset, [axis]))
        curves = []
        for name, subset in subsets.items():
            curves += _list_curves(name, subset)
        panels.append(Panel(", ".join(axis_labels), curves))
    return panels


def split_into_cell_panels(groups: Groups) -> list[Panel]:
    """Give every cell of every group a panel of its own.

    Args:
        groups: The selected cells, from `select_groups`.

    Returns:
        Panels of one curve each, group by group. A title ends with its curve's label.

    Raises:
        InputError: The free axes have more than `MAX_PANELS` combinations.
    """
    _check_panel_count(groups, _choose_panel_axes(groups, 1), 1)
    panels = {}
    for name, group in groups.items():
        panel_axes = _choose_panel_axes({name: group}, 1)
        title_axes = _exclude_stage_axes(name, group, panel_axes)
        for indexer in _list_indexers(panel_axes):
            (curve,) = _list_curves(name, group.isel(indexer))
            title = curve.label
            if title_axes:
                title = f"{format_cell_labels(curve.cell, title_axes)}\n{title}"
            # Cells that differ only in a key that their rule ignores have the same title, and share a panel.
            panels[title] = Panel(title, [curve])
    return list(panels.values())


def choose_fixed_labels(groups: Groups, max_panels: int, max_curves: int = MAX_CURVES) -> dict[str, Any]:
    """Fix the longest axes at typical labels until the rest of a selection fits in a figure.

    Args:
        groups: The selected cells, from `select_groups`.
        max_panels: The most panels that may remain.
        max_curves: The most curves in a panel.

    Returns:
        The label of each fixed axis, for use as `at`.
    """
    fixed_labels = {}
    groups = dict(groups)
    panel_axes = _choose_panel_axes(groups, max_curves)
    while math.prod(panel_axes.values()) > max_panels:
        axis = max(reversed(panel_axes), key=panel_axes.__getitem__)
        names = [name for name, group in groups.items() if axis in group.dims]
        fixed_labels[axis] = get_typical_label(groups[names[0]][axis])
        for name in names:
            groups[name] = groups[name].sel({axis: fixed_labels[axis]})
        panel_axes = _choose_panel_axes(groups, max_curves)
    return fixed_labels


def _get_free_axes(group: xr.Dataset) -> dict[str, int]:
    """Return the size of each cell axis except a family's `member`, whose lines share one legend entry."""
    return {axis: size for axis, size in get_cell_axes(group).items() if axis != "member"}


def _choose_panel_axes(groups: Groups, max_curves: int) -> dict[str, int]:
    """Return the size of each axis that makes panels: those that groups share, then the shortest of the others."""
    axes_by_group = [_get_free_axes(group) for group in groups.values()]
    sizes: dict[str, int] = {}
    group_counts = Counter[str]()
    for axes in axes_by_group:
        sizes.update(axes)
        group_counts.update(axes.keys())
    panel_axes = {axis for axis in sizes if group_counts[axis] > 1}
    for axis in sorted(sizes.keys() - panel_axes, key=lambda axis: (sizes[axis], axis)):
        curve_count = 0
        for axes in axes_by_group:
            curve_count += math.prod(axes[curve_axis] for curve_axis in axes.keys() - panel_axes)
        is_only_curve_axis = len(panel_axes) == len(sizes) - 1
        capacity = _MAX_CURVES_ALONG_ONE_AXIS if is_only_curve_axis and max_curves > 1 else max_curves
        if curve_count > capacity:
            panel_axes.add(axis)
    return {axis: size for axis, size in sizes.items() if axis in panel_axes}


def _check_panel_count(groups: Groups, panel_axes: dict[str, int], max_curves: int) -> None:
    """Raise InputError, with a selection that would fit, if `panel_axes` make too many panels."""
    panel_count = math.prod(panel_axes.values())
    if panel_count > MAX_PANELS:
        raise InputError(
            f"The axes {', '.join(panel_axes)} would make {panel_count:,} panels; at most {MAX_PANELS} fit. "
            f"Fix some, for example: {format_at_options(choose_fixed_labels(groups, MAX_PANELS, max_curves))}"
        )


def _list_indexers(sizes: dict[str, int]) -> list[dict[str, int]]:
    """Return an argument of `isel` for each combination of the axes' indices."""
    return [dict(zip(sizes, indices, strict=True)) for indices in itertools.product(*map(range, sizes.values()))]


def _exclude_stage_axes(name: str, group: xr.Dataset, axes: dict[str, int]) -> list[str]:
    """Return the axes that are not keys of the stage `name`, and so do not appear in `format_stage`."""
    stage_coordinates = CubeInfo.from_group(group).get_stage_coordinates(name)
    return [axis for axis in axes if axis not in stage_coordinates]


def _list_curves(name: str, group: xr.Dataset) -> list[Curve]:
    """Return a curve for each distinct cell of one group."""
    axes = _get_free_axes(group)
    label_axes = _exclude_stage_axes(name, group, axes)
    curves = {}
    for indexer in _list_indexers(axes):
        cell = group.isel(indexer)
        label = f"{name}: {format_stage(name, cell)}"
        if label_axes:
            label += f", {format_cell_labels(cell, label_axes)}"
        # Cells that differ only in a key that their rule ignores are one curve.
        curves[label, cell["mse_final"].values.tobytes()] = Curve(append_divergence_note(label, cell), cell)
    return list(curves.values())
