"""A cube's windows, which need not be of equal length."""

import math
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from sweeps.common.errors import InputError
from sweeps.schema.cube_info import CubeInfo
from sweeps.schema.variables import WINDOW_STEPS

Span = tuple[float | None, float | None]
"""From a step up to, but not including, another; None is the run's start or end."""

WHOLE_RUN: Span = (None, None)


def find_span_edges(group: xr.Dataset, span: Span) -> NDArray[np.int64]:
    """Find the windows that lie wholly within a span.

    A window that the span cuts is excluded, since its mean includes steps from outside the span.

    Args:
        group: Any cells of a group, with all of its windows.
        span: The steps.

    Returns:
        The first step of each window, then the end of the last, [window + 1].

    Raises:
        InputError: If the span is not within the run, or contains no whole window.
    """
    is_pair = isinstance(span, tuple | list | np.ndarray) and len(span) == 2
    if not is_pair or not all(end is None or isinstance(end, Real) for end in span):
        raise InputError(f"over: expected a pair of steps, such as (0, 300) or (1000, None), not {span!r}.")
    steps = group.attrs["steps"]
    first_step = 0 if span[0] is None else span[0]
    end_step = steps if span[1] is None else span[1]
    if not 0 <= first_step < end_step <= steps:
        raise InputError(f"over: {first_step:g}:{end_step:g} is not a span of this run's steps, 0:{steps}.")
    edges = np.append(group["t"].values, steps)
    inner_edges = edges[(edges >= first_step) & (edges <= end_step)]
    if len(inner_edges) < 2:
        enclosing_span = f"{edges[edges <= first_step][-1]}:{edges[edges >= end_step][0]}"
        raise InputError(
            f"over: {first_step:g}:{end_step:g} contains no whole window of this cube. "
            f"Widen it to {enclosing_span}, or run the study with a smaller `window`."
        )
    return inner_edges


def average_windows(variable: xr.Variable, edges: NDArray[Any], merged_edges: NDArray[Any]) -> xr.Variable:
    """Average a curve into longer windows, weighting each window by its length.

    Args:
        variable: The curve, with the dimension `t`.
        edges: The edges of its windows, [window + 1].
        merged_edges: A subset of `edges`, [merged window + 1].

    Returns:
        The means, with one entry along `t` for each merged window.
    """
    lengths = xr.Variable("t", np.diff(edges))
    indices = np.searchsorted(edges, merged_edges)
    weighted = (variable * lengths).isel(t=slice(indices[-1]))
    totals = np.add.reduceat(weighted.values, indices[:-1], axis=weighted.get_axis_num("t"))
    means: xr.Variable = xr.Variable(weighted.dims, totals) / xr.Variable("t", np.diff(merged_edges))
    return means


def find_convergence_edges(group: xr.Dataset, edges: NDArray[np.int64]) -> NDArray[np.int64]:
    """Find the windows on which convergence is measured: the cube's own, or at `window` = 1 the default ones.

    The noise of single steps would take a slowly falling curve across its level long before its mean is there.

    Args:
        group: Any cells of a group.
        edges: The edges of the windows in a span, [window + 1].

    Returns:
        A subset of `edges` that includes the first and the last.
    """
    if group.attrs["window"] > 1:
        return edges
    from mixture.graph.timeline import DEFAULT_WINDOW_COUNT, Timeline  # This imports Numba.

    steps = group.attrs["steps"]
    default_window = math.ceil(steps / DEFAULT_WINDOW_COUNT)
    timeline = Timeline(steps, default_window, splits=CubeInfo.list_change_steps(group), is_refined=True)
    return np.union1d(np.intersect1d(edges, timeline.window_edges), edges[[0, -1]])


def merge_short_windows(cells: xr.Dataset) -> xr.Dataset:
    """Merge the short windows that follow the start and each change into regular ones, but not across a change.

    Args:
        cells: Cells of a group, in memory.

    Returns:
        The cells with every curve averaged. A standard error becomes the mean of the standard errors, which is at
        least that of the mean.
    """
    if WINDOW_STEPS not in cells.coords:
        return cells
    starts = cells["t"].values
    edges = np.append(starts, starts[-1] + cells[WINDOW_STEPS].values[-1])
    is_merged_edge = edges % cells.attrs["window"] == 0
    is_merged_edge[[0, -1]] = True
    is_merged_edge |= np.isin(edges, CubeInfo.list_change_steps(cells))
    merged_edges = edges[is_merged_edge]
    curves = {
        name: average_windows(array.variable, edges, merged_edges)
        for name, array in cells.data_vars.items()
        if "t" in array.dims
    }
    merged_cells = cells.isel(t=is_merged_edge[:-1]).assign(curves)
    return merged_cells.assign_coords({WINDOW_STEPS: ("t", np.diff(merged_edges))})
