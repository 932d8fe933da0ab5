"""Read the selected cells of a query's quantities into one Dataset."""

import math

import numpy as np
import xarray as xr

from mixture.types import Booleans, Indices
from sweeps.analysis.measures import Measures
from sweeps.common.errors import InputError
from sweeps.schema.variables import TIME_COORDINATES

_MAX_RESULT_BYTES = 2**31


def gather_cells(measures: Measures, quantities: dict[str, xr.DataArray], mask: Booleans | None) -> xr.Dataset:
    """Read quantities into memory, for all cells or for some.

    Args:
        measures: The cells.
        quantities: Quantities of `measures`, by name. They may still be unread.
        mask: bool over the cell axes; the cells to read. None is all.

    Returns:
        The quantities over the cell axes, or with a mask over `cell`; then over their extra dimensions.

    Raises:
        InputError: If the result would exceed 2 GB.
    """
    axes = measures.axes
    variables = {name: quantity.variable for name, quantity in quantities.items() if name not in axes}
    coordinates = {axis: measures.group[axis].variable for axis in axes}
    if mask is not None and axes:
        cell_indices = dict(zip(axes, np.nonzero(mask), strict=True))
        for axis, indices in cell_indices.items():
            coordinates[axis] = coordinates[axis].to_base_variable().isel({axis: xr.Variable("cell", indices)})
        variables = {name: _read_cells(variable, cell_indices) for name, variable in variables.items()}
    elif mask is not None:
        cell_count = 1 if mask else 0
        for name, variable in variables.items():
            variables[name] = variable.set_dims(["cell", *variable.dims])[:cell_count]
    byte_count = sum(variable.nbytes for variable in variables.values())
    if byte_count > _MAX_RESULT_BYTES:
        raise InputError(f"The result would take {byte_count / 1e9:.1f} GB. Fix some axes, or show fewer variables.")

    extra_coordinates = {}
    for quantity in quantities.values():
        for dimension in quantity.dims:
            if dimension not in axes:
                extra_coordinates[str(dimension)] = quantity[dimension].variable
    if "t" in extra_coordinates:
        for name in TIME_COORDINATES:
            if name in measures.group.coords:
                coordinates[name] = measures.group[name].sel(t=extra_coordinates["t"].values).variable
    loaded_variables = {name: variable.compute() for name, variable in variables.items()}
    dataset = xr.Dataset(loaded_variables, coordinates | extra_coordinates)
    cell_dimensions = list(axes) if mask is None else ["cell"]
    return dataset.transpose(*cell_dimensions, *extra_coordinates, missing_dims="ignore")


def _read_cells(variable: xr.Variable, cell_indices: dict[str, Indices]) -> xr.Variable:
    """Read scattered cells of a variable, one stored chunk at a time. `cell_indices` has a [cell] array per axis."""
    indices_by_axis = {axis: indices for axis, indices in cell_indices.items() if axis in variable.dims}
    if not indices_by_axis:
        return variable
    extra_sizes = {dimension: size for dimension, size in variable.sizes.items() if dimension not in indices_by_axis}
    cell_count = len(next(iter(indices_by_axis.values())))
    if 8 * cell_count * math.prod(extra_sizes.values()) > _MAX_RESULT_BYTES:
        raise InputError(f"{cell_count:,} cells match, which is too many to show curves for. Narrow the query.")
    values = np.empty((cell_count, *extra_sizes.values()), variable.dtype)
    for cells in _group_cells_by_chunk(variable, indices_by_axis):
        bounds = {}
        offsets = []
        for axis, indices in indices_by_axis.items():
            bounds[axis] = slice(indices[cells].min(), indices[cells].max() + 1)
            offsets.append(indices[cells] - bounds[axis].start)
        bounding_box = variable.isel(bounds).compute().transpose(*indices_by_axis, ...).values
        values[cells] = bounding_box[tuple(offsets)]
    return xr.Variable(("cell", *extra_sizes), values, variable.attrs)


def _group_cells_by_chunk(variable: xr.Variable, indices_by_axis: dict[str, Indices]) -> list[Indices]:
    """List, for each stored chunk that holds any of the cells, their positions along `cell`."""
    chunk_sizes = {**variable.sizes, **variable.encoding.get("preferred_chunks", {})}
    chunk_indices = np.stack([indices // chunk_sizes[axis] for axis, indices in indices_by_axis.items()])
    if not chunk_indices.size:
        return []
    chunk_ids = np.ravel_multi_index(tuple(chunk_indices), chunk_indices.max(axis=1) + 1)
    order = np.argsort(chunk_ids, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(chunk_ids[order])) + 1)
