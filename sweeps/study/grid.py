"""A whole study, validated, with every parameter as a labeled array."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray
from xarray import Variable

from mixture.graph.timeline import DEFAULT_WINDOW_COUNT, Timeline
from sweeps.common.errors import InputError
from sweeps.study import limits
from sweeps.study.assets import StudyAssets
from sweeps.study.axes import MEMBER, Axes, collect_sizes
from sweeps.study.filters import build_filter_group
from sweeps.study.groups import FilterGroup, MixtureGroup, Rules
from sweeps.study.mixtures import build_mixture_group, find_inputs
from sweeps.study.parser import ParsedStudy, parse_study
from sweeps.study.signals import SignalSection, build_signal_section

Sizes = dict[str, int]
"""The length of each of some axes, by name."""


@dataclass(frozen=True)
class Grid:
    """A validated study.

    Attributes:
        trials: The number of trials in each cell.
        timeline: The steps of a trial, and their windows.
        axes: The labels of each axis, [label], by name and in the study's order.
        free_keys: For each axis that no key follows with `along`, the dotted key that gives its labels.
        signal: The signal's parameters.
        filters: The filters, by name.
        mixtures: The mixtures, by name.
        precision_db: The precision of `emse_final` at which a cell stops early, or None.
        requested_variables: The variables over time to compute, or None for all.
        rules: The built-in rules and the study's custom rules, by label.
    """

    trials: int
    timeline: Timeline
    axes: dict[str, NDArray[Any]]
    free_keys: dict[str, str]
    signal: SignalSection
    filters: dict[str, FilterGroup]
    mixtures: dict[str, MixtureGroup]
    precision_db: float | None
    requested_variables: frozenset[str] | None
    rules: Rules

    def get_sizes(self, parameters: Iterable[Variable]) -> Sizes:
        """Find the axes that some parameters depend on.

        Args:
            parameters: Parameters of this grid.

        Returns:
            The length of each of those axes, in the study's order and with `MEMBER` last.
        """
        sizes = collect_sizes(parameters)
        return {axis: sizes[axis] for axis in (*self.axes, MEMBER) if axis in sizes}

    def get_signal_sizes(self) -> Sizes:
        """Return the length of each axis that the signal depends on."""
        return self.get_sizes(self.signal.parameters.values())

    def get_member_set_parameters(self, mixture: MixtureGroup) -> list[Variable]:
        """Collect the parameters that determine a mixture's member set.

        Args:
            mixture: A mixture of this grid.

        Returns:
            The signal's parameters, and each member's position and parameters, without the `MEMBER` dimension.
        """
        parameters = list(self.signal.parameters.values())
        for member in mixture.members:
            parameters.append(member.position)
            for parameter in member.group.parameters.values():
                parameters.append(parameter.isel({MEMBER: 0}, missing_dims="ignore"))
        return parameters

    @property
    def max_bin_count(self) -> int:
        """An upper bound on the number of bins in a trial, over all cells."""
        return min(self.timeline.steps, self.timeline.bin_count * (1 + len(self.signal.change_prefixes)))

    def get_filter_taps(self, group: FilterGroup) -> Variable:
        """Get a filter's length in each cell.

        Args:
            group: A filter of this grid.

        Returns:
            Its `taps`, or by default the system's length. A member of a family that does not exist has 1.
        """
        if "taps" in group.parameters:
            taps: Variable = group.parameters["taps"].fillna(1).astype(int)
            return taps
        return self.signal.compute_taps()

    def get_cell_sizes(self, group: FilterGroup | MixtureGroup) -> Sizes:
        """Find the axes of a group's cells.

        Args:
            group: A filter or mixture of this grid.

        Returns:
            The length of each axis that its results depend on, in the study's order.
        """
        if isinstance(group, MixtureGroup):
            return self.get_sizes([*self.get_member_set_parameters(group), *group.parameters.values()])
        parameters = [*self.signal.parameters.values(), *group.parameters.values()]
        if group.member_mask is not None:
            parameters.append(group.member_mask)
        return self.get_sizes(parameters)

    def get_groups(self) -> dict[str, FilterGroup | MixtureGroup]:
        """Return the filters and then the mixtures, by their paths in the cube."""
        filters = {f"filters/{name}": group for name, group in self.filters.items()}
        mixtures = {f"mixtures/{name}": group for name, group in self.mixtures.items()}
        return {**filters, **mixtures}


def build_grid(document: dict[str, Any], assets: StudyAssets, probes: dict[str, Variable] | None = None) -> Grid:
    """Validate a document, and evaluate every key in every cell.

    Args:
        document: A document whose files `assets` has inlined.
        assets: Its recordings and custom rules.
        probes: For some axes, values that replace their labels and that may vary along the other axes.

    Returns:
        The grid.

    Raises:
        InputError: If the study is invalid or exceeds a limit.
    """
    study = parse_study(document, assets)
    axes = Axes(study.iterate_settings(), probes)

    signal = build_signal_section(axes, study.signal, study.steps)
    system_taps = signal.compute_taps()
    input_power = signal.parameters["input_variance"] if assets.is_for_recording else signal.compute_input_power()
    filters = {
        name: build_filter_group(axes, name, table, study.rules, system_taps, input_power)
        for name, table in study.filters.items()
    }
    mixtures = {}
    for name, mixture in study.mixtures.items():
        inputs = find_inputs(mixture.table.key_path, mixture.input_names, filters)
        mixtures[name] = build_mixture_group(axes, name, mixture.table, study.rules, inputs)

    labels_by_axis = {name: labels for name, labels in axes.labels.items() if name in axes.used_names}
    # A recording replaces the study's signal, so the axes that only the signal used are dropped.
    if not assets.is_for_recording:
        _check_axes_used(axes)
    grid = Grid(
        trials=study.trials,
        timeline=_build_timeline(study, signal, assets.is_for_recording),
        axes=labels_by_axis,
        free_keys={name: axes.key_paths[name] for name in labels_by_axis if name not in axes.along_names},
        signal=signal,
        filters=filters,
        mixtures=mixtures,
        precision_db=study.precision_db,
        requested_variables=study.requested_variables,
        rules=study.rules,
    )
    limits.check_cell_count("signal", grid.get_signal_sizes(), limits.MAX_SIGNALS)
    for group_path, group in grid.get_groups().items():
        limits.check_cell_count(group_path.replace("/", "."), grid.get_cell_sizes(group))
    return grid


def _check_axes_used(axes: Axes) -> None:
    for name, key_path in axes.key_paths.items():
        if name not in axes.used_names:
            raise InputError(f"{key_path}: no key uses this axis. Name it in an expression or `along`, or remove it.")


def _build_timeline(study: ParsedStudy, signal: SignalSection, is_for_recording: bool) -> Timeline:
    steps = study.steps
    window = study.window or -(-steps // DEFAULT_WINDOW_COUNT)
    # By default, short windows after each change resolve a fast convergence however long the run is.
    is_refined = study.window is None and window > 1 and not is_for_recording
    return Timeline(steps, min(window, steps), splits=signal.collect_change_steps(), is_refined=is_refined)
