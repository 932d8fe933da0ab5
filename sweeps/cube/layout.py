"""The variables and coordinates of one group of the cube, and the blocks in which it is computed and stored."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from xarray import Dataset, Variable

from mixture.results import FILTER_THEORIES, GAP_TERMS, MIXTURE_THEORIES, STEADY_STATE_EQUATIONS
from mixture.statistics.registry import list_optional_variables
from sweeps.cube.chunks import Block
from sweeps.schema.variables import (
    EXTRA_DIMENSIONS,
    FILTER_VARIABLES,
    MIXTURE_VARIABLES,
    POWER_UNITS,
    WINDOW_STEPS,
    AxisScope,
    VariableSpec,
)
from sweeps.study.axes import MEMBER
from sweeps.study.grid import Grid, Sizes
from sweeps.study.groups import FilterGroup, MixtureGroup

BLOCK_BYTES = 48 * 2**20
MAX_CONCURRENT_BLOCKS = 12
"""The records and results of every block pass through the driver, so more would only increase its memory use."""

NOISE_VARIANCE = "noise_variance"
"""A data variable of every simulated group, or its coordinate if the study sweeps it."""

_ELEMENT_BYTES = 8


class GroupLayout:
    """The shape of one filter group or mixture group in the cube.

    Args:
        grid: The study's grid.
        group: One of its groups.

    Attributes:
        grid: The study's grid.
        group: The group.
        sizes: The length of each axis of the group's cells.
        members: The possible members of a mixture group; empty for a filter group.
        variables: The variables that the cube stores for the group, by name.
    """

    def __init__(self, grid: Grid, group: FilterGroup | MixtureGroup) -> None:
        self.grid = grid
        self.group = group
        self.sizes = grid.get_cell_sizes(group)
        self.members = group.members if isinstance(group, MixtureGroup) else []
        self.variables = self._select_variables()
        self._labels_by_dimension = self._build_dimension_labels()
        if isinstance(group, MixtureGroup):
            parameters_by_scope = _get_mixture_scope_parameters(grid, group)
        else:
            parameters_by_scope = _get_filter_scope_parameters(grid, group)
        parameters_by_scope["signal"] = list(grid.signal.parameters.values())
        self._sizes_by_scope = {scope: grid.get_sizes(parameters) for scope, parameters in parameters_by_scope.items()}
        self._sizes_by_scope["cell"] = self.sizes

    def _select_variables(self) -> dict[str, VariableSpec]:
        """Return the variables that apply to the study. `keep` removes only those that have a time dimension."""
        signal = self.grid.signal
        requested = self.grid.requested_variables
        specs = MIXTURE_VARIABLES if self.members else FILTER_VARIABLES
        is_stored = {
            name: requested is None or name in requested or "t" not in spec.extra_dimensions
            for name, spec in specs.items()
        }
        for name in list_optional_variables():
            is_stored[name] = requested is not None and name in requested
        is_stored["noise_power"] = requested != frozenset() and signal.has_noise_variance_change()
        is_stored["emse_floor"] = "taps" in self.group.parameters
        is_stored["se_conditional"] = signal.has_recording()
        is_stored["mu_bound_independent"] = signal.has_delay_line()
        return {name: spec for name, spec in specs.items() if is_stored[name]}

    def _build_dimension_labels(self) -> dict[str, Sequence[Any]]:
        """Return the labels of each dimension that is neither an axis nor `t`."""
        if not self.members:
            return {"theory": FILTER_THEORIES}
        member_labels = [member.label for member in self.members]
        return {
            "theory": MIXTURE_THEORIES,
            "member": member_labels,
            "member_2": member_labels,
            "term": GAP_TERMS,
            "equation": STEADY_STATE_EQUATIONS,
        }

    def get_scope_sizes(self, axis_scope: AxisScope) -> Sizes:
        """Get the axes of a scope.

        Args:
            axis_scope: The scope.

        Returns:
            The length of each of its axes, in the order of `sizes`.
        """
        return self._sizes_by_scope[axis_scope]

    def get_axis_sizes(self, name: str) -> Sizes:
        """Get the leading dimensions of a variable: the axes that it depends on.

        Args:
            name: A key of `variables`.

        Returns:
            The length of each of those axes.
        """
        return self._sizes_by_scope[self.variables[name].axis_scope]

    def get_extra_sizes(self, name: str) -> Sizes:
        """Get the trailing dimensions of a variable, such as `t` and `member`.

        Args:
            name: A key of `variables`.

        Returns:
            The length of each of those dimensions.
        """
        extra_sizes = {}
        for dimension in self.variables[name].extra_dimensions:
            if dimension == "t":
                extra_sizes[dimension] = self.grid.timeline.window_count
            else:
                extra_sizes[dimension] = len(self._labels_by_dimension[dimension])
        return extra_sizes

    def list_block_variables(self, block: Block) -> list[str]:
        """List the variables that a block writes. One that lacks some axes is written by the first block along them.

        Args:
            block: A block of the group's cells.

        Returns:
            Keys of `variables`.
        """
        offset_axes = {axis for axis, axis_slice in block.items() if axis_slice.start}
        return [name for name in self.variables if offset_axes <= self.get_axis_sizes(name).keys()]

    def count_cube_bytes(self, sizes: Sizes | None = None) -> int:
        """Count the uncompressed size of the variables, at 8 bytes an element.

        Args:
            sizes: A block's length along each axis, or None for the whole group.

        Returns:
            The size in bytes.
        """
        element_count = 0
        for name, spec in self.variables.items():
            cell_count = self._count_cells(spec.axis_scope, sizes or self.sizes)
            element_count += cell_count * math.prod(self.get_extra_sizes(name).values())
        return _ELEMENT_BYTES * element_count

    def _count_cells(self, axis_scope: AxisScope, sizes: Sizes) -> int:
        return math.prod(sizes[axis] for axis in self.get_scope_sizes(axis_scope))

    def estimate_block_bytes(self, sizes: Sizes) -> int:
        """Estimate the memory that computing a block needs.

        Args:
            sizes: The block's length along each axis.

        Returns:
            The size in bytes of its results, plus an upper bound on that of the records that it reads.
        """
        member_count = len(self.members)
        component_count = 2 if self.grid.signal.has_complex_field() else 1
        entries_per_window = 3 + component_count * member_count * (member_count + 1) // 2
        stage_entries = self._count_cells("cell", sizes) * self.grid.timeline.window_count * entries_per_window
        member_set_entries = 0
        if member_count:
            entries_per_bin = component_count * (member_count + 1) * (member_count + 2) // 2
            member_set_entries = self._count_cells("member_set", sizes) * self.grid.max_bin_count * entries_per_bin
        # A theory-only block reads no records, but its member sets still determine its duration.
        record_entries = stage_entries + member_set_entries if self.grid.trials else member_set_entries // 8
        return self.count_cube_bytes(sizes) + _ELEMENT_BYTES * int(record_entries)

    @cached_property
    def block_sizes(self) -> Sizes:
        """The length along each axis of the blocks in which the group is computed, and of its chunks."""
        return self.choose_block_sizes(BLOCK_BYTES)

    def choose_block_sizes(self, max_bytes: int) -> Sizes:
        """Choose the shape of a block. Cells that share a member set stay in one block for as long as they fit.

        Args:
            max_bytes: The limit on `estimate_block_bytes`. A block has at least one cell regardless.

        Returns:
            The block's length along each axis.
        """
        block_sizes = dict(self.sizes)
        member_set_axes = self.get_scope_sizes("member_set") if self.members else {}
        for axis in sorted(block_sizes, key=lambda axis: axis not in member_set_axes):
            block_count = 1
            while block_sizes[axis] > 1 and (size_ratio := self.estimate_block_bytes(block_sizes) / max_bytes) > 1:
                block_count = max(block_count + 1, int(block_count * size_ratio))
                block_sizes[axis] = math.ceil(self.sizes[axis] / block_count)
        return block_sizes

    def build_coordinates(self, noise_variance: Variable) -> Dataset:
        """Build the labels of every dimension, and every parameter that the group depends on.

        Args:
            noise_variance: The plan's noise variance, over all the axes of the signal.

        Returns:
            A dataset of coordinates. The noise variance is its only data variable, unless it is an axis.
        """
        coordinates = self._build_parameter_coordinates() | self._build_dimension_coordinates()
        for name, attributes in self.grid.signal.get_coordinate_attributes().items():
            if name in coordinates:
                coordinates[name] = Variable(coordinates[name].dims, coordinates[name].values, attributes)
        if NOISE_VARIANCE in coordinates:
            return Dataset(coords=coordinates)
        return Dataset({NOISE_VARIANCE: self._reduce_noise_variance(noise_variance)}, coordinates)

    def _build_parameter_coordinates(self) -> dict[str, Variable]:
        """Return the parameters of the signal, the group and its members, with their axes in the grid's order."""
        parameters = self.grid.signal.get_coordinates() | self.group.get_coordinates()
        for member in self.members:
            for name, parameter in member.group.get_coordinates().items():
                if MEMBER not in parameter.dims:
                    parameters[name] = parameter
        parameters.pop(NOISE_VARIANCE, None)
        return {name: parameter.transpose(*self.grid.get_sizes([parameter])) for name, parameter in parameters.items()}

    def _build_dimension_coordinates(self) -> dict[str, Variable]:
        """Return the labels of the axes, of the windows and of the other extra dimensions."""
        timeline = self.grid.timeline
        coordinates = {}
        for axis, size in self.sizes.items():
            coordinates[axis] = Variable(axis, np.arange(size) if axis == MEMBER else self.grid.axes[axis])
        time_attributes = {"long_name": EXTRA_DIMENSIONS["t"], "units": "steps"}
        coordinates["t"] = Variable("t", np.array(timeline.window_edges[:-1]), time_attributes)
        for dimension, labels in self._labels_by_dimension.items():
            label_array = np.array(labels, object if isinstance(labels[0], str) else None)
            coordinates[dimension] = Variable(dimension, label_array, {"long_name": EXTRA_DIMENSIONS[dimension]})
        if len(timeline.extra_edges):
            window_attributes = {"long_name": "length of the window", "units": "steps"}
            coordinates[WINDOW_STEPS] = Variable("t", np.diff(timeline.window_edges), window_attributes)
        return coordinates

    def _reduce_noise_variance(self, noise_variance: Variable) -> Variable:
        """Return the noise variance over only the axes that it depends on."""
        signal = self.grid.signal
        reduced = signal.parameters.get(NOISE_VARIANCE)
        if reduced is None:
            dependent_axes = self.grid.get_sizes(signal.get_noise_variance_parameters())
            first_indices = {axis: 0 for axis in self.grid.get_signal_sizes() if axis not in dependent_axes}
            reduced = noise_variance.isel(first_indices, missing_dims="ignore")
        return Variable(reduced.dims, reduced.values, {"long_name": "noise variance", "units": POWER_UNITS})


def _get_filter_scope_parameters(grid: Grid, group: FilterGroup) -> dict[AxisScope, list[Variable]]:
    """Return the parameters whose axes make up each scope of a filter group."""
    length_parameters = [grid.get_filter_taps(group)]
    if group.member_mask is not None:
        length_parameters.append(group.member_mask)
    return {
        "bound": [*length_parameters, *grid.signal.get_input_parameters(), group.parameters["rule"]],
        "member_set": [*length_parameters, *grid.signal.parameters.values()],
    }


def _get_mixture_scope_parameters(grid: Grid, group: MixtureGroup) -> dict[AxisScope, list[Variable]]:
    """Return the parameters whose axes make up each scope of a mixture group."""
    member_set_parameters = grid.get_member_set_parameters(group)
    constraint = group.parameters["constraint"]
    rule = group.parameters["rule"]
    optimum_parameters = [*member_set_parameters, constraint]
    if group.is_convex(grid.rules).values.any():  # A convex rule overrides the constraint.
        optimum_parameters.append(rule)
    return {
        "member_set": member_set_parameters,
        "optimum": optimum_parameters,
        "bound": [*member_set_parameters, constraint, rule],
    }
