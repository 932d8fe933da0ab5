"""What the step-size bounds predict of a cell's stability."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from sweeps.analysis.selection import Groups
from sweeps.schema.cube_info import CubeInfo, get_coordinate_name

UNPROVEN_BOUND_NOTE = (
    "On a delay line, the stability of lms is not predicted: it can diverge far below mu_bound_independent."
)


def compute_mu_ratio(stage_name: str, group: xr.Dataset, groups: Groups) -> xr.Variable:
    """Compute the largest ratio of a step size to its bound, among a stage and its members.

    Rules without a bound are excluded.

    Args:
        stage_name: The filter or mixture.
        group: Cells of its group.
        groups: The same selection of every group, from which a mixture's members are read.

    Returns:
        The ratio, over the cell axes that it depends on. It is NaN where only the bound for independent regressors
        would make it less than 1 on a delay line.
    """
    ratio: Any = xr.Variable((), np.nan)
    is_unproven = CubeInfo.find_unproven_bounds(stage_name, group)
    for member_name, member, is_used in _iterate_members(stage_name, group, groups):
        ratio = np.fmax(ratio, _compute_stage_ratio(member_name, member).where(is_used))
        is_unproven = is_unproven | (CubeInfo.find_unproven_bounds(member_name, member) & is_used)
    # Past a member's bound, the mixture's own bound is computed from diverging errors, and is meaningless.
    ratio = np.fmax(ratio, _compute_stage_ratio(stage_name, group).where(~(ratio >= 1)))
    proven_ratio: xr.Variable = ratio.where((ratio >= 1) | ~is_unproven)
    return proven_ratio


def has_unproven_bounds(group: xr.Dataset) -> bool:
    """Check whether `UNPROVEN_BOUND_NOTE` applies.

    Args:
        group: Any cells of a group.

    Returns:
        Whether, in any cell, the bound of the stage or of a member takes a delay line's regressors as independent.
    """
    stage_names = CubeInfo.from_group(group).stage_names
    return any(CubeInfo.find_unproven_bounds(stage_name, group).any() for stage_name in stage_names)


def _iterate_members(
    stage_name: str, group: xr.Dataset, groups: Groups
) -> Iterator[tuple[str, xr.Dataset, xr.Variable]]:
    """Yield each member's stage name, its cells, and a mask of the cells in which the mixture uses it."""
    if not CubeInfo.is_mixture(group):
        return
    member_count = group[get_coordinate_name(stage_name, "m")].variable
    preceding_count = xr.Variable((), 0)
    for label in group["member"].values.tolist():
        # A member of a family is labeled `name[index]`.
        member_name, _, index = label.rstrip("]").partition("[")
        member = groups[member_name]
        is_present = xr.Variable((), True)
        if index:
            member = member.isel(member=int(index))
            is_present = member[get_coordinate_name(member_name, "count")].variable > int(index)
        yield member_name, member, is_present & (preceding_count < member_count)
        preceding_count = preceding_count + is_present


def _compute_stage_ratio(stage_name: str, group: xr.Dataset) -> xr.Variable:
    """Divide one stage's step size by its bound; NaN if it lacks either."""
    coordinate = get_coordinate_name(stage_name, "mu")
    step_size = group[coordinate].variable if coordinate in group.coords else np.nan
    bound = group["mu_bound_independent" if "mu_bound_independent" in group else "mu_bound"]
    ratio: xr.Variable = step_size / bound.variable
    return ratio
