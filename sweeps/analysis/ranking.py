"""Find the best cells of a query: a minimum, a maximum or a Pareto front, within each partition of the cells."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixture.types import Booleans, Indices
from sweeps.analysis.measures import Measures
from sweeps.common.errors import InputError, format_suggestion
from sweeps.common.signal_keys import is_signal_parameter
from sweeps.schema.labels import is_numeric

_NO_PARTITION = "none"


class Ranking(NamedTuple):
    """The outcome of `find_best_cells`.

    Attributes:
        mask: bool over the cell axes; true for the best cells.
        note: Sentences on what was ranked, and on the partitions that have no best cell.
    """

    mask: Booleans
    note: str


def find_best_cells(
    measures: Measures, objectives: list[str], *, maximize: bool, candidates: Booleans | None, by: list[str] | None
) -> Ranking:
    """Find the cells that no other cell of their partition dominates. Of equal cells, the first is the best.

    Args:
        measures: The cells.
        objectives: One quantity, or two for a Pareto front.
        maximize: Whether greater values are better.
        candidates: bool over the cell axes; the cells to rank. None is all.
        by: The axes whose labels partition the cells, or `["none"]`. None is the signal's axes.

    Returns:
        The best cells, and a note for the result.

    Raises:
        InputError: If an objective is not numeric, or `by` names something other than a free axis.
    """
    partition_axes = _find_partition_axes(measures, by)
    is_eligible = measures.compute_per_cell("computed").values
    if candidates is not None:
        is_eligible = is_eligible & candidates
    costs = []
    for name in objectives:
        values = measures.compute_per_cell(name).values
        if not is_numeric(values):
            raise InputError(f"{name} is not a number, so it has no best value.")
        costs.append(-values.ravel() if maximize else values.ravel())
        is_eligible = is_eligible & ~np.isnan(values)
        if name == "steps_to_converge":
            is_eligible = is_eligible & measures.find_converged_cells()
        if measures.excludes_diverged_trials(name):
            is_eligible = is_eligible & ~(measures.compute_per_cell("p_diverged").values > 0)

    partition_shape = [size if axis in partition_axes else 1 for axis, size in measures.axes.items()]
    partition_count = math.prod(partition_shape)
    partition_ids = np.broadcast_to(np.arange(partition_count).reshape(partition_shape), np.shape(is_eligible)).ravel()
    best_indices = _find_nondominated(costs, partition_ids, np.flatnonzero(is_eligible))
    mask = np.zeros(len(partition_ids), bool)
    mask[best_indices] = True

    note = _describe_ranking(measures, objectives, partition_axes)
    empty_count = partition_count - len(np.unique(partition_ids[best_indices]))
    if empty_count:
        note += " " + _describe_empty_partitions(measures, objectives, empty_count, partition_count)
    return Ranking(mask.reshape(np.shape(is_eligible)), note)


def _find_partition_axes(measures: Measures, by: list[str] | None) -> list[str]:
    axes: list[str] = []
    if by is None:
        for name, variable in measures.group.variables.items():
            if is_signal_parameter(str(name)):
                axes.extend(map(str, variable.dims))
    else:
        axes = [axis for axis in by if axis != _NO_PARTITION]
    for axis in axes:
        if axis not in measures.axes:
            suggestion = format_suggestion(axis, [*measures.axes, _NO_PARTITION])
            raise InputError(f"by: {axis!r} is not a free axis of {measures.name}. {suggestion}")
    return list(dict.fromkeys(axes))


def _find_nondominated(costs: list[NDArray[Any]], partition_ids: Indices, indices: Indices) -> Indices:
    """Reduce flat cell `indices` to those not dominated in their partition, given one or two costs, each [cell]."""
    sort_keys = [cost[indices] for cost in reversed(costs)]
    indices = indices[np.lexsort([*sort_keys, partition_ids[indices]])]
    # In that order, a cell is not dominated if its last cost is the lowest so far in its partition.
    _, ranks = np.unique(costs[-1][indices], return_inverse=True)
    # Each partition's ranks are shifted below all earlier ones, so that one running minimum serves them all.
    shifted_ranks = ranks - partition_ids[indices] * len(indices)
    is_new_minimum = np.diff(np.minimum.accumulate(shifted_ranks), prepend=len(indices)) < 0
    return indices[is_new_minimum]


def _describe_ranking(measures: Measures, objectives: list[str], partition_axes: list[str]) -> str:
    long_names = [measures.compute_per_cell(name).attrs.get("long_name", name) for name in objectives]
    text = f"the best by {' and '.join(long_names)}"
    if partition_axes:
        text += f", for each {' and '.join(partition_axes)}"
    return f"{text}."


def _describe_empty_partitions(measures: Measures, objectives: list[str], empty_count: int, total_count: int) -> str:
    causes = "diverges, has not settled" if "steps_to_converge" in objectives else "diverges"
    text = f"No best cell for {empty_count:,} of {total_count:,}: each cell {causes}, is excluded, unfinished or NaN."
    if not measures.compute_per_cell("trials").any():
        text += " Without trials, rank by emse_theory."
    return text
