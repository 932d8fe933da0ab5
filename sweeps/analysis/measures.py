"""Any quantity of a group by name: a variable, a parameter, a power in dB, or a measure derived from them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mixture.graph.last_tenth import find_last_tenth
from mixture.types import Booleans
from sweeps.analysis import gaps, reliability, stability
from sweeps.analysis.reductions import average_over_span, compute_span_mean, describe_span, reduce_blocks
from sweeps.analysis.selection import (
    Groups,
    Selection,
    get_cell_axes,
    get_variable_specs,
    require_variables,
    resolve_group_name,
    select_groups,
    to_decibels,
)
from sweeps.analysis.windows import WHOLE_RUN, Span, average_windows, find_convergence_edges, find_span_edges
from sweeps.common.errors import InputError, format_suggestion
from sweeps.schema.cube_info import CubeInfo
from sweeps.schema.labels import find_label_indices
from sweeps.schema.variables import (
    EXTRA_DIMENSIONS,
    FILTER_VARIABLES,
    OPTIONAL_VARIABLES,
    TIME_COORDINATES,
    excludes_diverged_trials,
    is_power,
)

_DECIBEL_SUFFIX = "_db"
_CONVERGENCE_MARGIN_DB = 3
_MAX_LISTED_LABELS = 6
_VARIABLES_AFTER_0_2_0 = ("divergence_rate", "divergence_rate_low", "divergence_rate_high")


class Measures:
    """The quantities of some cells of one group. Each is computed once, when it is first asked for.

    Attributes:
        info: The description of the cube.
        name: The name of the filter or mixture.
        group: The selected cells of its group.
        groups: The same selection of every group.
        axes: The size of each cell axis of `group`.
        over: The span over which whatever varies in time is averaged, or None.
    """

    def __init__(
        self,
        cube: xr.DataTree,
        at: Selection | None,
        group: str | None,
        over: Span | slice | None,
        axes: Iterable[str] = (),
    ) -> None:
        """Select a group and its cells.

        Args:
            cube: The root of a cube.
            at: The labels to select, by cell axis or by one of `EXTRA_DIMENSIONS`.
            group: The filter or mixture; by default, the one that has `axes`.
            over: The span over which to average whatever varies in time.
            axes: Cell axes that must stay free.

        Raises:
            InputError: If the group is ambiguous, a name or a label is unknown, or both `over` and `t` are given.
        """
        all_groups = select_groups(cube)
        self.name = resolve_group_name(all_groups, group, axes)
        cell_selection = dict(at or {})
        self._extra_selection = {}
        for dimension in EXTRA_DIMENSIONS:
            if dimension in cell_selection and dimension not in get_cell_axes(all_groups[self.name]):
                self._extra_selection[dimension] = cell_selection.pop(dimension)
        self.groups = _select_cells(cube, self.name, cell_selection)
        # Resolving the name again checks that the selection has left `axes` free.
        self.group = self.groups[resolve_group_name(self.groups, self.name, axes)]
        self.info = CubeInfo.from_group(self.group)
        self.axes = get_cell_axes(self.group)
        self.over = (over.start, over.stop) if isinstance(over, slice) else over
        for dimension in self._extra_selection:
            if dimension not in self.group.dims:
                suggestion = format_suggestion(dimension, self.axes)
                raise InputError(f"{dimension!r} is not an axis of {self.name}. {suggestion}")
        if over is not None and "t" in self._extra_selection:
            raise InputError("Give either a step `t` in `at`, or a span in `over`, but not both.")
        self._cache: dict[tuple[str, Span | None], xr.DataArray] = {}

    def list_names(self) -> list[str]:
        """List the group's stored variables, derived measures, powers in dB and parameters, in that order."""
        variables = [str(name) for name in self.group.data_vars]
        derived_names = [
            name
            for name, measure in DERIVED_MEASURES.items()
            if measure.required_variables <= set(variables) and name not in self.group
        ]
        decibel_names = [name + _DECIBEL_SUFFIX for name in variables if is_power(name)]
        parameters = [
            str(name)
            for name in self.group.coords
            if name not in (*EXTRA_DIMENSIONS, *TIME_COORDINATES) or name in self.axes
        ]
        return [*sorted(variables), *derived_names, *decibel_names, *parameters]

    def excludes_diverged_trials(self, name: str) -> bool:
        """Check whether a quantity is biased in a cell with diverged trials.

        Args:
            name: One of `list_names()`.

        Returns:
            Whether it is computed from only the trials that did not diverge.
        """
        if name in self.group.coords:
            return False
        if name in DERIVED_MEASURES:
            return DERIVED_MEASURES[name].excludes_diverged_trials
        return excludes_diverged_trials(name.removesuffix(_DECIBEL_SUFFIX))

    def get_quantity(self, name: str, default_over: Span | None = None) -> xr.DataArray:
        """Get a quantity. A stored variable is not read until its values are used.

        Args:
            name: One of `list_names()`.
            default_over: The span to average over, if neither `over` nor a step `t` was selected.

        Returns:
            The quantity, over the cell axes that it depends on, and over its extra dimensions that are still free.

        Raises:
            InputError: If the group has no such quantity.
        """
        if name not in self.list_names():
            self._raise_unknown_quantity(name)
        span = self.over
        if not span and "t" not in self._extra_selection:
            span = default_over
        if (name, span) not in self._cache:
            quantity = self._compute_quantity(name, span)
            indices = {
                dimension: find_label_indices(dimension, quantity[dimension].values, selector)
                for dimension, selector in self._extra_selection.items()
                if dimension in quantity.dims
            }
            self._cache[name, span] = quantity.isel(indices).rename(name)
        return self._cache[name, span]

    def compute_per_cell(self, name: str) -> xr.DataArray:
        """Compute one value of a quantity for each cell. Without `over`, a curve is averaged over the whole run.

        Args:
            name: One of `list_names()`.

        Returns:
            The values in memory, over all of `axes`.

        Raises:
            InputError: If the group has no such quantity, or it has an extra dimension that is still free.
        """
        quantity = self.get_quantity(name, WHOLE_RUN)
        for dimension in quantity.dims:
            if dimension not in self.axes:
                labels = ", ".join(map(str, quantity[dimension].values[:_MAX_LISTED_LABELS].tolist()))
                raise InputError(
                    f"{name} also has the dimension {dimension}. Fix it with --at {dimension}=…, one of: {labels}."
                )
        values = np.asarray(quantity.variable.compute().set_dims(self.axes))
        coordinates = {axis: self.group[axis].variable for axis in self.axes}
        return xr.DataArray(values, coordinates, tuple(self.axes), name, quantity.attrs)

    def find_span_edges(self) -> NDArray[np.int64]:
        """Find the edges of the whole windows within `over`, or of the run if there is no span, [window + 1]."""
        return find_span_edges(self.group, self.over or WHOLE_RUN)

    def needs_span_test(self) -> bool:
        """Whether `settled` does not validate `steps_to_converge`: `over` ends early, or the cube is of 0.2.0."""
        return "se_trusted" not in self.group or bool(self.find_span_edges()[-1] < self.group.attrs["steps"])

    def find_converged_cells(self) -> Booleans:
        """Mask the cells that have settled by the end of the run and of `over`, as `steps_to_converge` assumes."""
        is_settled: Booleans = self.compute_per_cell("settled").values
        edges = self.find_span_edges()
        if not self.needs_span_test():
            return is_settled
        from sweeps.analysis.span_settling import find_settled_in_span  # This imports Numba.

        names = ["emse", "emse_final", "emse_final_se"]
        names += [name for name in ("msd", "weight") if name in self.group.data_vars]
        settled_in_span = reduce_blocks(self.group, names, edges, lambda cells: find_settled_in_span(cells, edges))
        return is_settled & (settled_in_span.values > 0)

    def _raise_unknown_quantity(self, name: str) -> NoReturn:
        """Explain why the group lacks a quantity: the cube's release, the study's `keep`, or a wrong name."""
        if name in _VARIABLES_AFTER_0_2_0 and "emse_final" in self.group:
            raise InputError(f"This cube is of 0.2.0 or earlier, which stored no {name}. Run its study again.")
        required_names = frozenset({name.removesuffix(_DECIBEL_SUFFIX)})
        if name in DERIVED_MEASURES:
            required_names = DERIVED_MEASURES[name].required_variables
        storable_names = get_variable_specs(self.group).keys() - OPTIONAL_VARIABLES
        require_variables(self.group, sorted(required_names & storable_names), name)
        raise InputError(f"{self.name} has no {name!r}. {format_suggestion(name, self.list_names())}")

    def _compute_quantity(self, name: str, span: Span | None) -> xr.DataArray:
        if name == "erle" and span:
            return _compute_span_erle(self.group, span)
        if name in self.group.variables:
            if span and "t" in self.group[name].dims:
                return compute_span_mean(self.group, name, span)
            return self.group[name]
        if name in DERIVED_MEASURES:
            measure = DERIVED_MEASURES[name]
            quantity = measure.compute(self, span).drop_attrs(deep=False)
            return quantity.assign_attrs(long_name=measure.long_name, units=measure.units)
        power = self._compute_quantity(name.removesuffix(_DECIBEL_SUFFIX), span)
        return power.copy(data=to_decibels(power.values)).assign_attrs(units="dB")


def _select_cells(cube: xr.DataTree, stage_name: str, at: dict[str, Any]) -> Groups:
    """Select cells of every group. A family's `member` is not shared, so it is selected in `stage_name` alone."""
    groups = select_groups(cube, {axis: selector for axis, selector in at.items() if axis != "member"})
    if "member" in at:
        family = groups[stage_name]
        groups[stage_name] = family.isel(member=find_label_indices("member", family["member"].values, at["member"]))
    return groups


def _compute_span_erle(group: xr.Dataset, span: Span) -> xr.DataArray:
    """Compute the ERLE of a span as a ratio of mean powers, not as a mean of dB."""
    error_power = compute_span_mean(group, "mse", span)
    desired_power = compute_span_mean(group, "desired_power", span)
    erle = -to_decibels((error_power.variable / desired_power.variable).values)
    return error_power.copy(data=erle).assign_attrs(long_name=f"erle over {describe_span(group, span)}", units="dB")


def _compute_steps_to_converge(measures: Measures, span: Span | None) -> xr.DataArray:
    """Count from the start of `over`; if it ends before the run, to the level of its own last tenth."""
    group = measures.group
    first_step = (measures.over or WHOLE_RUN)[0] or 0
    edges = measures.find_span_edges()
    last_tenth_edges = np.array([find_last_tenth(edges[0], edges[-1], group.attrs["window"]), edges[-1]])
    convergence_edges = find_convergence_edges(group, edges)

    def count_steps(cells: xr.Dataset) -> xr.Variable:
        emse = cells["emse"].variable
        final_level = cells["emse_final"].variable
        if edges[-1] < group.attrs["steps"]:
            final_level = average_windows(emse, edges, last_tenth_edges).isel(t=0)
        if len(convergence_edges) < len(edges):
            emse = average_windows(emse, edges, convergence_edges)
        is_converged = abs(to_decibels(emse / final_level)) <= _CONVERGENCE_MARGIN_DB
        step_counts = convergence_edges[is_converged.values.argmax(axis=-1)] - first_step
        return xr.Variable(is_converged.dims[:-1], np.where(is_converged.values.any(axis=-1), step_counts, np.nan))

    return reduce_blocks(group, ["emse", "emse_final"], edges, count_steps)


def _compute_gain_db(measures: Measures, span: Span | None) -> xr.DataArray:
    """Compare with the best member over `over`, or else over the last tenth of the run."""
    group = measures.group
    if measures.over:
        emse = compute_span_mean(group, "emse", measures.over)
        best_member_emse = compute_span_mean(group, "emse_best_member", measures.over)
    else:
        last_tenth = (find_last_tenth(0, group.attrs["steps"], group.attrs["window"]), None)
        emse = group["emse_final"]
        best_member_emse = compute_span_mean(group, "emse_best_member", last_tenth)
    return emse.copy(data=-to_decibels((emse.variable / best_member_emse.variable).values))


def _compute_rms_gap_db(measures: Measures, span: Span | None) -> xr.DataArray:
    edges = measures.find_span_edges()

    def compute_rms(cells: xr.Dataset) -> xr.Variable:
        return average_over_span(gaps.compute_gap_db(cells, "emse") ** 2, edges) ** 0.5

    return reduce_blocks(measures.group, ["emse", "emse_theory"], edges, compute_rms)


def _compute_mu_ratio(measures: Measures, span: Span | None) -> xr.DataArray:
    ratio = stability.compute_mu_ratio(measures.name, measures.group, measures.groups)
    return measures.group["computed"].copy(data=ratio.set_dims(measures.axes).values)


def _compute_settled_in_span(measures: Measures, span: Span | None) -> xr.DataArray:
    return measures.group["computed"].copy(data=measures.find_converged_cells())


def _compute_se_trusted(measures: Measures, span: Span | None) -> xr.DataArray:
    return measures.group["computed"].copy(data=reliability.compute_se_trusted(measures.group).values)


def _compute_emse_se_trusted(measures: Measures, span: Span | None) -> xr.DataArray:
    """Give a flag for each window; or, over a span, whether it is true in every window."""
    cells = measures.group
    if span is not None:
        cells = cells.sel(t=find_span_edges(cells, span)[:-1])
    is_trusted = cells["emse_se"].copy(data=reliability.compute_curve_se_trusted(cells).values)
    return is_trusted if span is None else is_trusted.all("t")


@dataclass(frozen=True)
class DerivedMeasure:
    """A quantity that is computed from a cube's variables when it is asked for.

    Attributes:
        long_name: Its description.
        units: Its units, or `"1"`.
        required_variables: A group has the measure if it stores all of these.
        compute: Takes the selection, and the span to reduce over if the measure has a value in each window.
        excludes_diverged_trials: Whether it is computed from only the trials that did not diverge.
    """

    long_name: str
    units: str
    required_variables: frozenset[str]
    compute: Callable[[Measures, Span | None], xr.DataArray]
    excludes_diverged_trials: bool = True


DERIVED_MEASURES = {
    "steps_to_converge": DerivedMeasure(
        f"steps to come within {_CONVERGENCE_MARGIN_DB} dB of the final level",
        "steps",
        frozenset({"emse"}),
        _compute_steps_to_converge,
    ),
    "gain_db": DerivedMeasure("gain over the best member", "dB", frozenset({"emse_best_member"}), _compute_gain_db),
    "gap_db": DerivedMeasure(
        "RMS gap between simulation and theory", "dB", frozenset({"emse", "emse_theory"}), _compute_rms_gap_db
    ),
    "mu_ratio": DerivedMeasure(
        "largest step over its mean-square bound",
        "1",
        frozenset({"mu_bound"}),
        _compute_mu_ratio,
        excludes_diverged_trials=False,
    ),
    "settled_in_span": DerivedMeasure(
        "settled, and also by the end of the span", "1", frozenset({"emse"}), _compute_settled_in_span
    ),
    # Only cubes of 0.2.0 or earlier do not store it.
    "se_trusted": DerivedMeasure(
        FILTER_VARIABLES["se_trusted"].long_name,
        "1",
        frozenset({"emse_final_se"}),
        _compute_se_trusted,
        excludes_diverged_trials=False,
    ),
    "emse_se_trusted": DerivedMeasure(
        "se_trusted, and light tails in this window", "1", frozenset({"emse", "emse_se"}), _compute_emse_se_trusted
    ),
}
