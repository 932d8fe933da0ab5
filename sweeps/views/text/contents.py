"""The description of a cube that `sweeps info` prints."""

import math

import xarray as xr
from rich.filesize import decimal

from sweeps.analysis.selection import Groups, get_cell_axes, select_groups
from sweeps.common.formats import format_count, format_table
from sweeps.common.signal_keys import is_signal_parameter, list_signal_parameters
from sweeps.schema.cube_info import CubeInfo
from sweeps.schema.labels import format_cell_labels, format_label
from sweeps.schema.variables import WINDOW_STEPS
from sweeps.views.captions import format_headline

_MAX_LISTED_LABELS = 8


def format_contents(cube: xr.DataTree) -> str:
    """Describe what a cube holds.

    Args:
        cube: A whole cube.

    Returns:
        Its size and its signal, then tables of its axes, groups and variables.
    """
    groups = select_groups(cube)
    sections = [
        _format_header(cube, groups),
        _format_axis_table(cube, groups),
        _format_group_table(cube, groups),
        _format_variable_table(groups),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _format_header(cube: xr.DataTree, groups: Groups) -> list[str]:
    """Return a line with the cube's size, and one with the signal parameters that no axis varies."""
    first_group = next(iter(groups.values()))
    windows = format_count(first_group.sizes["t"], "window")
    window_length = f"{cube.attrs['window']:,}"
    if any(WINDOW_STEPS in group.coords for group in groups.values()):
        window_length = f"up to {window_length}"
    lines = [f"{format_headline(cube)}, stored as {windows} of {window_length} ({decimal(cube.nbytes)})"]

    scalar_names = sorted(str(name) for name, variable in first_group.variables.items() if variable.ndim == 0)
    # The declared parameters come in their own order, and those of the signal's changes follow.
    ordered_names = dict.fromkeys([*list_signal_parameters(), *filter(is_signal_parameter, scalar_names)])
    signal_parameters = [name for name in ordered_names if name in scalar_names]
    if signal_parameters:
        lines.append(f"signal: {format_cell_labels(first_group, signal_parameters)}")
    return lines


def _format_axis_table(cube: xr.DataTree, groups: Groups) -> list[str]:
    rows = []
    for axis in cube.attrs["axes"]:
        group = next((group for group in groups.values() if axis in group.dims), None)
        if group is not None:
            rows.append([axis, f"{group.sizes[axis]:,}", _format_labels(group[axis].values.tolist())])
    return format_table([["axis", "size", "values"], *rows]) if rows else []


def _format_group_table(cube: xr.DataTree, groups: Groups) -> list[str]:
    info = CubeInfo(cube)
    rows = [["group", "cells", "axes", "fixed"]]
    for name, group in groups.items():
        keys = info.get_stage_coordinates(name)
        fixed_parameters = []
        for coordinate_name, coordinate in group.coords.items():
            if coordinate_name in keys and coordinate.ndim == 0:
                fixed_parameters.append(f"{keys[str(coordinate_name)]}={format_label(coordinate.item())}")
        if CubeInfo.is_mixture(group):
            fixed_parameters.append(f"of {_format_labels(group['member'].values.tolist())}")
        axes = get_cell_axes(group)
        cell_count = math.prod(axes.values())
        rows.append([group.attrs["path"], f"{cell_count:,}", ", ".join(axes), ", ".join(fixed_parameters)])
    return format_table(rows)


def _format_variable_table(groups: Groups) -> list[str]:
    group_kinds: dict[str, set[str]] = {}
    descriptions: dict[str, list[str]] = {}
    for group in groups.values():
        cell_axes = get_cell_axes(group)
        for name, variable in group.data_vars.items():
            group_kinds.setdefault(str(name), set()).add("mixtures" if CubeInfo.is_mixture(group) else "filters")
            extra_dimensions = ", ".join(str(axis) for axis in variable.dims if axis not in cell_axes)
            descriptions.setdefault(str(name), [extra_dimensions, variable.attrs["long_name"]])
    rows = [["variable", "in", "over", "meaning"]]
    for name, kinds in sorted(group_kinds.items()):
        rows.append([name, "both" if len(kinds) > 1 else next(iter(kinds)), *descriptions[name]])
    return format_table(rows)


def _format_labels(labels: list[object]) -> str:
    """Join labels with commas, leaving out the middle of a long list."""
    if len(labels) > _MAX_LISTED_LABELS:
        labels = [*labels[:3], "…", labels[-1]]
    return ", ".join(format_label(label) for label in labels)
