"""Reduce a group's curves over time, one stored block of cells at a time, since all of them may not fit in memory."""

from collections.abc import Callable

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from sweeps.analysis.selection import get_cell_axes, require_variables
from sweeps.analysis.windows import Span, find_span_edges
from sweeps.cube.chunks import iterate_stored_blocks


def reduce_blocks(
    group: xr.Dataset, names: list[str], edges: NDArray[np.int64], reduce: Callable[[xr.Dataset], xr.Variable]
) -> xr.DataArray:
    """Apply a reduction over `t` to each stored block of cells, and assemble the results.

    Args:
        group: Any cells of a group.
        names: The variables to read. The first decides the cell axes of the result, and the blocks.
        edges: The edges of the consecutive windows to read, [window + 1].
        reduce: Takes a block of those variables in memory, and returns a variable without `t`.

    Returns:
        float64, over those cell axes, then any other dimensions that `reduce` returns.
    """
    inputs = group[names].sel(t=slice(edges[0], edges[-2]))
    leading_variable = group[names[0]]
    sizes = {axis: size for axis, size in get_cell_axes(group).items() if axis in leading_variable.dims}
    values = None
    for block in iterate_stored_blocks(leading_variable, sizes):
        reduced = reduce(inputs.isel(block).compute()).transpose(*sizes, ...)
        if values is None:
            values = np.empty((*sizes.values(), *reduced.shape[len(sizes) :]))
        values[tuple(block.values())] = reduced.values
    coordinates = {name: labels for name, labels in group.coords.items() if set(labels.dims) <= set(reduced.dims)}
    return xr.DataArray(values, coordinates, reduced.dims)


def average_over_span(curves: xr.Variable, edges: NDArray[np.int64]) -> xr.Variable:
    """Average curves over all of their windows, weighting each by its length.

    Args:
        curves: In memory, with the dimension `t`.
        edges: The edges of their windows, [window + 1].

    Returns:
        The means, without `t`; NaN where any window is.
    """
    weights = xr.Variable("t", np.diff(edges) / (edges[-1] - edges[0]))
    mean: xr.Variable = (curves * weights).sum("t", skipna=False)
    return mean


def compute_span_mean(group: xr.Dataset, name: str, span: Span) -> xr.DataArray:
    """Average a stored curve over the whole windows within a span.

    Args:
        group: Any cells of a group.
        name: A variable with the dimension `t`.
        span: The steps.

    Returns:
        The mean, without `t`, with a `long_name` that states the steps.

    Raises:
        InputError: If the group lacks the variable, or the span is invalid.
    """
    require_variables(group, [name], "This measure")
    edges = find_span_edges(group, span)
    mean = reduce_blocks(group, [name], edges, lambda cells: average_over_span(cells[name].variable, edges))
    attributes = group[name].attrs
    long_name = f"{attributes['long_name']}, mean of {describe_span(group, span)}"
    return mean.assign_attrs(long_name=long_name, units=attributes["units"])


def describe_span(group: xr.Dataset, span: Span) -> str:
    """State which steps the whole windows within a span cover.

    Args:
        group: Any cells of a group.
        span: The requested steps.

    Returns:
        Text such as `steps 390 to 405`.
    """
    edges = find_span_edges(group, span)
    return f"steps {edges[0]:,} to {edges[-1]:,}"
