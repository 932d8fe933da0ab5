"""Search one axis of a study for the values at which the probability of divergence crosses a given level.

A *setting* is one combination of the labels of the other axes. A *position* runs along the searched axis, from 0 at its
minimum to `resolution` at its maximum.
"""

import dataclasses
import math
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from mixture.statistics import crossings
from mixture.types import Floats
from sweeps.common.errors import InputError, format_suggestion
from sweeps.common.formats import escape_controls, format_count
from sweeps.engine.points import Points
from sweeps.engine.runner import StudyRunner
from sweeps.schema.labels import is_logarithmic, is_numeric
from sweeps.study.document import Study
from sweeps.study.grid import Grid
from sweeps.study.groups import FilterGroup, MixtureGroup
from sweeps.study.values import round_labels

_STUDY_FILE = "boundary.toml"
_MAX_POSITIONS = 5 * 10**7
"""Over all settings."""
_THEORY_POINT_COUNT = 33
_CROSSING_LONG_NAMES = {
    "boundary": "crossing",
    "boundary_low": "lower end of its 95% interval",
    "boundary_high": "upper end",
}
"""In the order of the fields of `Crossing`."""


class BoundarySearch:
    """A validated search along one axis, for one filter or mixture.

    Attributes:
        axis: The name of the searched axis.
        group_name: The name of the filter or mixture.
        theory_study: The study without trials, at evenly spaced positions, for `interpolate_predicted_boundary`.
    """

    def __init__(self, study: Study, axis: str, group_name: str | None, probability: float, resolution: int) -> None:
        """Validate a search. Nothing is simulated yet.

        Args:
            study: The study. Its `trials` are spent at each position near a crossing.
            axis: A numeric axis, which is searched between its minimum and its maximum.
            group_name: The filter or mixture. By default it is the one whose key the axis is, or else the only
                mixture, or else the only filter, that depends on the axis.
            probability: The probability of divergence that defines the boundary.
            resolution: The number of intervals between the ends of the axis.

        Raises:
            InputError: An argument is invalid, or the study is invalid between the labels of the axis.
        """
        grid = study.grid
        _validate_axis(grid, axis)
        _validate_probability(probability, grid.trials)
        group = _select_group(grid, axis, group_name)
        self._setting_sizes = {name: size for name, size in grid.get_cell_sizes(group).items() if name != axis}
        self._setting_count = math.prod(self._setting_sizes.values())
        _validate_resolution(resolution, self._setting_count)

        self.axis = axis
        self.group_name = group.name
        self._study = study
        self._probability = probability
        self._resolution = resolution
        self._is_logarithmic = is_logarithmic(grid.axes[axis])
        self._minimum = float(grid.axes[axis].min())
        self._maximum = float(grid.axes[axis].max())

        # Validating the study at intermediate values also shows whether the axis is continuous.
        theory_values = self._to_axis_values(np.linspace(0, resolution, _THEORY_POINT_COUNT)).tolist()
        overrides = {"trials": 0, "keep": [], "window": grid.timeline.steps, grid.free_keys[axis]: theory_values}
        first_points = Points(group.name, {axis: xr.Variable(axis, self._to_axis_values([0, 1]))})
        try:
            self.theory_study = Study.load(study, overrides)
            first_points.build_grid(study, trials=1)
        except InputError as error:
            raise InputError(f"{axis} cannot be searched between its values ({error})") from None

    def run(self, runner: StudyRunner) -> xr.Dataset:
        """Run or resume the search.

        Args:
            runner: A runner of the same study, outside any of its contexts.

        Returns:
            The result that `sweeps.boundary` documents, without `predicted`.
        """
        with runner.start_search(_STUDY_FILE):
            diverged_counts, trial_counts = crossings.search_crossings(
                partial(self._count_diverged_trials, runner),
                self._setting_count,
                self._resolution + 1,
                self._probability,
                self._study.grid.trials,
            )
        return self._build_dataset(diverged_counts, trial_counts)

    def interpolate_predicted_boundary(self, step_size_ratio: xr.DataArray) -> xr.Variable:
        """Find where theory first predicts a change of stability along the axis.

        Args:
            step_size_ratio: The group's `mu_ratio` in the cube of `theory_study`.

        Returns:
            For each setting, the first axis value at which the ratio crosses 1, or NaN if it never does.
        """
        log_ratio = np.log(np.clip(step_size_ratio.transpose(..., self.axis).values, 1e-9, 1e9))
        has_sign_change = log_ratio[..., :-1] * log_ratio[..., 1:] <= 0
        first_index = has_sign_change.argmax(axis=-1, keepdims=True)
        before = np.take_along_axis(log_ratio, first_index, axis=-1)[..., 0]
        after = np.take_along_axis(log_ratio, first_index + 1, axis=-1)[..., 0]
        with np.errstate(invalid="ignore", divide="ignore"):
            fractional_index = first_index[..., 0] + before / (before - after)
        fractional_index = np.where(has_sign_change.any(axis=-1), fractional_index, np.nan)
        positions = fractional_index * self._resolution / (_THEORY_POINT_COUNT - 1)
        return xr.Variable(tuple(self._setting_sizes), self._to_axis_values(positions))

    def _to_axis_values(self, positions: ArrayLike) -> Floats:
        fraction = np.asarray(positions, float) / self._resolution
        if self._is_logarithmic:
            return round_labels(self._minimum * (self._maximum / self._minimum) ** fraction)
        return round_labels(self._minimum + (self._maximum - self._minimum) * fraction)

    def _count_diverged_trials(self, runner: StudyRunner, position_mask: NDArray[np.bool_], trials: int) -> Floats:
        """Evaluate the true entries of `position_mask` [setting, position] as one batch, in row-major order."""
        # Each setting's selected positions come first. The others only pad the rows to one length.
        row_length = position_mask.sum(axis=1).max()
        positions = np.argsort(~position_mask, axis=1, kind="stable")[:, :row_length]
        is_selected = np.take_along_axis(position_mask, positions, axis=1)
        dimensions = (*self._setting_sizes, self.axis)
        shape = (*self._setting_sizes.values(), row_length)
        values = xr.Variable(dimensions, self._to_axis_values(positions).reshape(shape))
        points = Points(self.group_name, {self.axis: values}, xr.Variable(dimensions, is_selected.reshape(shape)))
        return runner.evaluate(points, trials).count_diverged_trials()

    def _locate_crossings(self, diverged_counts: Floats, trial_counts: Floats) -> tuple[Floats, list[str]]:
        """Return the positions [setting, crossing, field of `Crossing`], padded with NaN, and each setting's text."""
        crossings_by_setting = [
            crossings.find_crossings(diverged_row, trial_row, self._probability)
            for diverged_row, trial_row in zip(diverged_counts, trial_counts, strict=True)
        ]
        max_crossing_count = max(1, *map(len, crossings_by_setting))
        positions = np.full((self._setting_count, max_crossing_count, len(_CROSSING_LONG_NAMES)), np.nan)
        findings = []
        for setting_index, setting_crossings in enumerate(crossings_by_setting):
            for crossing_index, crossing in enumerate(setting_crossings):
                positions[setting_index, crossing_index] = dataclasses.astuple(crossing)
            if setting_crossings:
                findings.append(format_count(len(setting_crossings), "crossing"))
            elif diverged_counts[setting_index, 0] / trial_counts[setting_index, 0] >= self._probability:
                findings.append("no crossing: always above the level")
            else:
                findings.append("no crossing: always below the level")
        return positions, findings

    def _build_dataset(self, diverged_counts: Floats, trial_counts: Floats) -> xr.Dataset:
        """Label the result of a search. Both arguments are [setting, position]."""
        grid = self._study.grid
        dimensions = tuple(self._setting_sizes)
        shape = tuple(self._setting_sizes.values())
        positions, findings = self._locate_crossings(diverged_counts, trial_counts)
        values = self._to_axis_values(positions).reshape(*shape, *positions.shape[1:])
        variables: dict[str, Any] = {}
        for index, (name, long_name) in enumerate(_CROSSING_LONG_NAMES.items()):
            variables[name] = ((*dimensions, "crossing"), values[..., index], {"long_name": long_name})
        variables["finding"] = (dimensions, np.array(findings, object).reshape(shape))
        variables["steps"] = (dimensions, np.full(shape, grid.timeline.steps), {"long_name": "length of each trial"})
        variables["trials_spent"] = (dimensions, trial_counts.sum(axis=1).astype(np.int64).reshape(shape))
        coordinates = {name: grid.axes[name] for name in dimensions}
        coordinates["crossing"] = np.arange(positions.shape[1]) + 1
        title = (
            f"{self._study.name}, {self.group_name}: where {100 * self._probability:g}% of {grid.trials:,} trials "
            f"diverge within {grid.timeline.steps:,} steps, for {self.axis} from {self._minimum:g} to {self._maximum:g}"
        )
        attributes = {
            "group": self.group_name,
            "axis": self.axis,
            "level": self._probability,
            "title": escape_controls(title),
            "scale": "log" if self._is_logarithmic else "linear",
            "dense_trials": float(trial_counts.size * grid.trials),
            "study": self._study.to_toml(),
        }
        return xr.Dataset(variables, coordinates, attributes)


def _validate_axis(grid: Grid, axis: str) -> None:
    if axis not in grid.axes:
        raise InputError(
            f"{axis!r} is not an axis. Give it as a list of its two ends. {format_suggestion(axis, grid.axes)}"
        )
    labels = grid.axes[axis]
    if not is_numeric(labels) or len(labels) < 2 or axis not in grid.free_keys:
        raise InputError(
            f"{axis} cannot be searched: it needs two or more numbers, and no key that follows it by `along`."
        )


def _validate_probability(probability: float, trials: int) -> None:
    if not 0 < probability < 1:
        raise InputError(f"level: must be a probability above 0 and below 1, not {probability}.")
    min_trials = crossings.compute_min_trials(probability)
    if trials < min_trials:
        raise InputError(f"trials: a level of {probability:g} needs at least {min_trials:,}, not {trials:,}.")


def _validate_resolution(resolution: int, setting_count: int) -> None:
    min_resolution = crossings.SCAN_POINT_COUNT - 1
    max_resolution = _MAX_POSITIONS // setting_count
    if not min_resolution <= resolution <= max_resolution:
        raise InputError(
            f"resolution: must be from {min_resolution} to {max_resolution:,}, not {resolution}. "
            f"The limit is {_MAX_POSITIONS:,} over all settings of the other axes."
        )


def _select_group(grid: Grid, axis: str, group_name: str | None) -> FilterGroup | MixtureGroup:
    """Resolve the `group_name` argument of `BoundarySearch`."""
    dependent_groups = {group.name: group for group in grid.get_groups().values() if axis in grid.get_cell_sizes(group)}
    if group_name:
        candidates = [group_name]
    else:
        owners = [name for name in grid.free_keys[axis].split(".")[1:-1] if name in dependent_groups]
        mixtures = [name for name in dependent_groups if name in grid.mixtures]
        candidates = owners or mixtures or list(dependent_groups)
    if len(candidates) > 1 or candidates[0] not in dependent_groups:
        suggestion = format_suggestion(group_name or "", dependent_groups)
        raise InputError(f"Choose a group that depends on {axis}. {suggestion}")
    group = dependent_groups[candidates[0]]
    if isinstance(group, FilterGroup) and group.member_mask is not None:
        raise InputError(f"{group.name} is a family of filters. Search a single filter, or a mixture of them.")
    return group
