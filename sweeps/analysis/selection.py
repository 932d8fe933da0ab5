"""Select groups of a cube by name, and cells by their labels."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from sweeps.common.errors import InputError, format_suggestion
from sweeps.schema.cube_info import CubeInfo, get_stage_name
from sweeps.schema.labels import find_label_indices
from sweeps.schema.variables import FILTER_VARIABLES, MIXTURE_VARIABLES, OPTIONAL_VARIABLES, VariableSpec

Selection = Mapping[str, Any]
"""For each axis, a label, a list of labels, or an inclusive range of labels as a slice or as `"low:high"`."""

Groups = dict[str, xr.Dataset]
"""Groups of a cube, by the name of their filter or mixture."""


def select_groups(cube: xr.DataTree, at: Selection | None = None, names: str | Iterable[str] | None = None) -> Groups:
    """Select groups and cells of a cube, without reading their values.

    Args:
        cube: The root of a cube.
        at: The labels to select, by axis. An axis with a single label becomes a scalar coordinate.
        names: The groups to return; by default, all.

    Returns:
        The groups, as `CubeInfo.get_group` returns them, restricted to `at`.

    Raises:
        InputError: If a name, an axis or a label is not in the cube.
    """
    info = CubeInfo(cube)
    groups = {name: info.get_group(name) for name in info.stage_names}
    for axis, selector in (at or {}).items():
        names_with_axis = [name for name, group in groups.items() if _can_select(group, axis)]
        if not names_with_axis:
            raise InputError(f"{axis!r} is not an axis of this cube. {format_suggestion(axis, _list_axes(groups))}")
        for name in names_with_axis:
            indices = find_label_indices(axis, np.atleast_1d(groups[name][axis].values), selector)
            groups[name] = groups[name].isel({axis: indices}, missing_dims="ignore")
    if isinstance(names, str):
        names = [names]
    selected_names = [resolve_group_name(groups, name) for name in names or groups]
    return {name: groups[name] for name in selected_names}


def _can_select(group: xr.Dataset, axis: str) -> bool:
    """Accept a cell axis, or a fixed parameter, which may be selected at its own value."""
    return axis in get_cell_axes(group) or (axis in group.coords and not group[axis].ndim)


def _list_axes(groups: Groups) -> list[str]:
    axes: dict[str, int] = {}
    for group in groups.values():
        axes |= get_cell_axes(group)
    return list(axes)


def find_default_groups(groups: Groups, axes: Iterable[str] = ()) -> list[str]:
    """Find the groups that a command applies to when none is named.

    Args:
        groups: The candidates.
        axes: Cell axes that a group must have.

    Returns:
        The names of the mixtures with those axes; if there are none, of the filters with them.
    """
    names = [name for name, group in groups.items() if set(axes) <= get_cell_axes(group).keys()]
    mixture_names = [name for name in names if CubeInfo.is_mixture(groups[name])]
    return mixture_names or names


def get_single_name(group: Any) -> str | None:
    """Validate a `group` argument that takes one name.

    Args:
        group: A name, an iterable of one name, or None.

    Returns:
        The name, or None.

    Raises:
        InputError: If `group` is anything else.
    """
    names = list(group) if isinstance(group, Iterable) and not isinstance(group, str) else [group]
    if len(names) != 1 or not isinstance(names[0], str | None):
        raise InputError(f"group: this result is for one filter or mixture, not {group!r}. Call it once for each name.")
    name: str | None = names[0]
    return name


def resolve_group_name(groups: Groups, name: str | None, axes: Iterable[str] = ()) -> str:
    """Determine the one group that a command applies to.

    Args:
        groups: The candidates.
        name: A group's name or path, or None for the default group.
        axes: Cell axes that the group must have.

    Returns:
        A key of `groups`.

    Raises:
        InputError: If no group matches, or several do.
    """
    name = get_single_name(name)
    if name is not None:
        name = get_stage_name(name)
        if name not in groups:
            raise InputError(f"There is no filter or mixture {name!r}. {format_suggestion(name, groups)}")
        groups = {name: groups[name]}
    available_axes = _list_axes(groups)
    for axis in axes:
        if axis not in available_axes:
            suggestion = format_suggestion(axis, available_axes)
            raise InputError(f"{axis!r} is not a free axis of {name or 'this cube'}. {suggestion}")
    names = find_default_groups(groups, axes)
    if not names:
        raise InputError(f"No filter or mixture has all of the axes {', '.join(axes)}.")
    if len(names) > 1:
        raise InputError(f"Choose a group: {', '.join(names)}.")
    return names[0]


def get_cell_axes(group: xr.Dataset) -> dict[str, int]:
    """Get the axes along which a group's cells lie.

    Args:
        group: Any cells of a group.

    Returns:
        The size of each axis, in order. A family's `member` is one, but a mixture's is not.
    """
    return {str(axis): size for axis, size in group["computed"].sizes.items()}


def get_variable_specs(group: xr.Dataset) -> dict[str, VariableSpec]:
    """Get the variables that a simulated group of this kind can hold.

    Args:
        group: Any cells of a group.

    Returns:
        `MIXTURE_VARIABLES` or `FILTER_VARIABLES`.
    """
    return MIXTURE_VARIABLES if CubeInfo.is_mixture(group) else FILTER_VARIABLES


def get_noise_power(group: xr.Dataset) -> xr.Variable:
    """Get the power of the noise, which is the floor of `mse`.

    Args:
        group: Any cells of a simulated group.

    Returns:
        `noise_power`, over the signal's axes and `t`, if the cube has it; otherwise `noise_variance`.
    """
    return group["noise_power" if "noise_power" in group else "noise_variance"].variable


def require_variables(group: xr.Dataset, names: Iterable[str], purpose: str) -> None:
    """Check that a group holds some variables.

    Args:
        group: Any cells of a group.
        names: The variables.
        purpose: What needs them, as the subject of the error message.

    Raises:
        InputError: If any is missing.
    """
    missing_names = [name for name in names if name not in group]
    if not missing_names:
        return
    if CubeInfo.from_group(group).is_recording:
        advice = "A recording has no true system, and no theory."
    else:
        advice = "Add to its study's `keep`."
    raise InputError(f"{purpose} needs {', '.join(missing_names)}, which this cube lacks. {advice}")


def fill_missing_variables(group: xr.Dataset) -> xr.Dataset:
    """Add the curves that the study's `keep` excluded, for views that can do without their values.

    Args:
        group: Any cells of a group.

    Returns:
        The group with each missing curve as NaN. A recording's group is unchanged.
    """
    if CubeInfo.from_group(group).is_recording:
        return group.copy()
    filled_variables = {}
    for name, spec in get_variable_specs(group).items():
        if name in group.data_vars or name in OPTIONAL_VARIABLES or "t" not in spec.extra_dimensions:
            continue
        sizes = get_cell_axes(group) | {axis: group.sizes[axis] for axis in spec.extra_dimensions}
        filled_variables[name] = xr.Variable(tuple(sizes), np.broadcast_to(np.nan, tuple(sizes.values())))
    return group.assign(filled_variables)


def to_decibels(power: Any) -> Any:
    """Convert powers to dB, without a warning for zero or negative values.

    Args:
        power: A number, or a NumPy or xarray array.

    Returns:
        10 log₁₀ `power`, of the same type and shape.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        return 10 * np.log10(power)
