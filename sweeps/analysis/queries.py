"""Select cells of a group, filter them by a condition, and rank them."""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from mixture.types import Booleans
from sweeps.analysis.gathering import gather_cells
from sweeps.analysis.measures import Measures
from sweeps.analysis.ranking import find_best_cells
from sweeps.analysis.reductions import describe_span
from sweeps.analysis.selection import Selection, find_default_groups, get_single_name, select_groups
from sweeps.analysis.stability import UNPROVEN_BOUND_NOTE, has_unproven_bounds
from sweeps.analysis.windows import Span
from sweeps.common.errors import InputError, format_suggestion
from sweeps.common.formats import format_trials
from sweeps.study.expressions import Condition

ALL_VARIABLES = "all"
"""The value of `show` that asks for every stored variable."""

_FRONT_OBJECTIVES = ("steps_to_converge", "emse_final")
_STABILITY_QUANTITIES = ("mu_ratio", "mu_bound", "mu_bound_independent")


def query_cube(
    cube: xr.DataTree,
    at: Selection | None = None,
    *,
    group: str | None = None,
    show: str | Iterable[str] | None = None,
    where: str | None = None,
    over: Span | None = None,
    minimize: str | None = None,
    maximize: str | None = None,
    front: bool = False,
    by: str | Iterable[str] | None = None,
) -> xr.Dataset:
    """Read, filter and rank the cells of one group. This is `sweeps.query` for an open cube.

    Args:
        cube: The root of a cube.
        at: The labels to select, by axis.
        group: The filter or mixture; by default, the only one that `infer_query_groups` finds.
        show: The quantities to return, or `ALL_VARIABLES`.
        where: A condition that cells must satisfy.
        over: The span over which to average whatever varies in time.
        minimize: A quantity whose minimum to find.
        maximize: A quantity whose maximum to find.
        front: Whether to find the Pareto front of `steps_to_converge` and `emse_final`.
        by: The axes whose labels partition the cells for ranking; by default, the signal's.

    Returns:
        The quantities over the group's axes, or after a filter or a ranking over `cell`. The attributes are `group`,
        `note`, `steps` and `study`.

    Raises:
        InputError: If an argument is invalid, the group is ambiguous, or the result is too large.
    """
    shown_names = _split_names(show)
    partition_axes = None if by is None else _split_names(by)
    inferred_groups = infer_query_groups(cube, at, where, [minimize, maximize, *shown_names, *(partition_axes or [])])
    group = get_single_name(group) or None
    if group is None and len(inferred_groups) == 1:
        group = inferred_groups[0]
    measures = Measures(cube, at, group, over)
    objectives = _list_objectives(minimize, maximize, front)
    if by is not None and not objectives:
        raise InputError("by: it needs a ranking. Also give a quantity to minimize or to maximize, or `front`.")
    names = _list_result_names(measures, shown_names, objectives, is_finished=cube.attrs["finished"])
    quantities = {name: measures.compute_per_cell(name) for name in objectives}
    quantities |= {name: measures.get_quantity(name) for name in names if name not in objectives}

    notes = []
    if not (cube.attrs["finished"] and measures.info.has_trials):
        notes.append(f"({format_trials(cube.attrs)})")
    mask = None if where is None else _evaluate_condition(measures, where)
    if mask is not None and not mask.any():
        notes.append("no cell matches.")
    elif objectives:
        ranking = find_best_cells(measures, objectives, maximize=bool(maximize), candidates=mask, by=partition_axes)
        mask = ranking.mask
        notes.append(ranking.note)
    dataset = gather_cells(measures, quantities, mask)
    notes += _list_caveats(measures, dataset, where)
    return dataset.assign_attrs(
        group=measures.name, note=" ".join(notes), steps=cube.attrs["steps"], study=cube.attrs["study"]
    )


def infer_query_groups(
    cube: xr.DataTree, at: Selection | None, where: str | None, names: Iterable[str | None]
) -> list[str]:
    """Find the groups that a query applies to if it names none.

    Args:
        cube: The root of a cube.
        at: The query's selection.
        where: The query's condition.
        names: The quantities and axes in its other arguments. An entry may be None, or a comma-separated list.

    Returns:
        The default groups among those that have every variable and coordinate that the query mentions; or among all
        groups, if none has.
    """
    groups = select_groups(cube)
    mentioned_names = {*(at or {}), *_split_names(filter(None, names)), *_list_condition_names(where)}
    known_names = {name for name in mentioned_names if any(name in group.variables for group in groups.values())}
    matching_groups = {name: group for name, group in groups.items() if known_names <= group.variables.keys()}
    return find_default_groups(matching_groups or groups)


def _split_names(texts: str | Iterable[str] | None) -> list[str]:
    """Flatten one or several comma-separated lists of names."""
    if isinstance(texts, str):
        texts = [texts]
    names: list[str] = []
    for text in texts or []:
        names.extend(name.strip() for name in text.split(","))
    return names


def _list_condition_names(where: str | None) -> list[str]:
    return [] if where is None else list(Condition("where", where).names)


def _list_objectives(minimize: str | None, maximize: str | None, front: bool) -> list[str]:
    """List the quantities to rank by."""
    objectives = [name for name in (minimize, maximize) if name]
    if len(objectives) > 1 or (objectives and front):
        raise InputError("Ask for only one of the minimum, the maximum and the front.")
    return list(_FRONT_OBJECTIVES) if front else objectives


def _list_default_names(measures: Measures) -> list[str]:
    if measures.info.is_recording:
        return ["erle", "mse", "diverged_at"] if measures.over else ["erle_final", "mse_final", "diverged_at"]
    if not measures.info.has_trials:
        return ["mu_bound", "mu_ratio"]
    return ["emse"] if measures.over else ["emse_final", "emse_final_se", "settled"]


def _list_result_names(
    measures: Measures, shown_names: list[str], objectives: list[str], *, is_finished: bool
) -> list[str]:
    """List the quantities to show, each followed by the flags that say whether it is valid."""
    shown_names = shown_names or _list_default_names(measures)
    if shown_names == [ALL_VARIABLES]:
        shown_names = sorted(map(str, measures.group.data_vars))
    conditional_flags = ["se_conditional"] if "se_conditional" in measures.group else []
    flags = {
        "emse_final_se": ["se_trusted", *conditional_flags],
        "emse_se": ["emse_se_trusted" if "emse" in measures.group else "se_trusted", *conditional_flags],
        "steps_to_converge": ["settled", "settled_in_span"] if measures.needs_span_test() else ["settled"],
    }
    names = []
    for name in shown_names:
        names += [name, *flags.get(name, [])]
    for name in objectives:
        names += flags.get(name, [])
    # Every result says whether it excludes diverged trials, and whether it is unfinished.
    if measures.info.has_trials and not measures.info.is_recording:
        names.append("p_diverged")
    if not is_finished:
        names.append("trials")
    return names


def _evaluate_condition(measures: Measures, where: str) -> Booleans:
    """Mask the cells that satisfy a condition, over all of the cell axes."""
    condition = Condition("where", where)
    operands = {name: measures.compute_per_cell(name).values for name in condition.names}
    string_labels: set[str] = set()
    for values in operands.values():
        if values.dtype.kind in "OUT":
            string_labels.update(values.ravel().tolist())
    lowercase_labels = {label.lower() for label in string_labels}
    for literal in condition.string_literals:
        if string_labels and literal.lower() not in lowercase_labels:
            suggestion = format_suggestion(literal, sorted(string_labels))
            raise InputError(f"where: no cell has the label {literal!r}. {suggestion}")
    return np.broadcast_to(condition.evaluate_mask(operands), tuple(measures.axes.values()))


def _list_caveats(measures: Measures, dataset: xr.Dataset, where: str | None) -> list[str]:
    """List sentences on what the numbers of a result refer to."""
    group = measures.group
    caveats = []
    if measures.over is not None:
        edges = measures.find_span_edges()
        if measures.over[0] not in (None, edges[0]) or measures.over[1] not in (None, edges[-1]):
            caveats.append(f"The whole windows within the span cover {describe_span(group, measures.over)}.")
    if "p_diverged" in dataset and not measures.info.is_recording and (dataset["p_diverged"] > 0).any():
        caveats.append(f"p_diverged counts the trials that diverge within {group.attrs['steps']:,} steps.")
    if measures.over is not None and "emse_se" in dataset:
        caveats.append("emse_se is the mean of the windows' standard errors, which is at least that of the span.")
    if "settled" in dataset and "se_trusted" not in group:
        caveats.append("This cube is of 0.2.0 or earlier, whose settled meant only a flat curve. Run its study again.")
    mentioned_names = {*dataset.data_vars, *_list_condition_names(where)}
    is_about_stability = not measures.info.has_trials or not mentioned_names.isdisjoint(_STABILITY_QUANTITIES)
    if is_about_stability and has_unproven_bounds(group):
        caveats.append(UNPROVEN_BOUND_NOTE)
    return caveats
