"""Evaluate the `[signal]` table and its changes. `mixture.signals` declares the keys and what they mean."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from xarray import Variable

from mixture.signals import builder
from mixture.signals.inputs import Recording
from mixture.signals.keys import Role, SignalKey, ValueType
from mixture.signals.registry import CHANGE_KEYS, NOISE_DISTRIBUTIONS, SEED_KEY, SIGNAL_KEYS
from mixture.signals.spec import Signal
from sweeps.common.errors import InputError
from sweeps.study.axes import Axes, broadcast_parameter, map_labels
from sweeps.study.parser import ParsedSignal
from sweeps.study.settings import Setting


@dataclass(frozen=True)
class SignalSection:
    """The signal in every cell of a study.

    Attributes:
        parameters: The value of each key over the axes that it depends on, by its name in the cube. The values of
            a key in `values_by_label` are labels.
        declarations: The declaration of each parameter's key.
        values_by_label: For each parameter whose values are objects, the object that each label stands for.
        change_prefixes: What precedes a key in the names of each change's parameters, such as "change2_".
        steps: The number of steps in a trial.
    """

    parameters: dict[str, Variable]
    declarations: dict[str, SignalKey]
    values_by_label: dict[str, dict[Any, Any]]
    change_prefixes: list[str]
    steps: int

    def compute_taps(self) -> Variable:
        """Return the length of the longest system in each cell, over the axes of `taps` and of the systems."""
        taps = self.parameters.get("taps", Variable((), 0))
        for name, key in self.declarations.items():
            if key.value_type is ValueType.SYSTEM:
                lengths = {label: len(system) for label, system in self.values_by_label[name].items()}
                taps = np.maximum(taps, map_labels(self.parameters[name], lengths))  # type: ignore[assignment]
        return taps

    def has_recording(self) -> bool:
        """Return whether any cell has a recorded input or noise."""
        for objects in self.values_by_label.values():
            if any(isinstance(value, Recording) for value in objects.values()):
                return True
        return False

    def has_delay_line(self) -> bool:
        """Return whether the regressor of any cell is a delay line."""
        return "regressor" in self.parameters and bool((self.parameters["regressor"].values == "delay_line").any())

    def has_complex_field(self) -> bool:
        """Return whether the signal of any cell is complex."""
        return bool((self.parameters["field"].values == "complex").any())

    def has_noise_variance_change(self) -> bool:
        """Return whether the noise power of any cell can differ from its `noise_variance`."""
        if any(f"{prefix}noise_variance" in self.parameters for prefix in self.change_prefixes):
            return True
        noises = self.values_by_label.get("noise", {}).values()
        return any(NOISE_DISTRIBUTIONS[noise].adds_variance for noise in noises if isinstance(noise, str))

    def get_input_parameters(self) -> list[Variable]:
        """Return the parameters that determine the statistics of the regressor."""
        return [self.parameters[name] for name in ("field", *self._list_names(Role.INPUT, Role.SCENARIO))]

    def get_noise_variance_parameters(self) -> list[Variable]:
        """Return the parameters that determine the noise variance if the study does not give it."""
        if "snr_db" not in self.parameters:
            names = ["noise"]
        else:
            # The signal's power does not depend on whether the regressor is a delay line.
            input_names = [name for name in self._list_names(Role.INPUT, Role.SCENARIO) if name != "regressor"]
            names = ["snr_db", "system", *input_names]
            # A random system has unit norm, but on an input that is not white its power depends on its direction.
            if set(input_names) - {"input_variance", "scenario"}:
                names += ["taps", "seed", "field"]
        return [self.parameters[name] for name in names if name in self.parameters]

    def _list_names(self, *roles: Role) -> list[str]:
        return [name for name, key in self.declarations.items() if key.role in roles]

    def get_coordinates(self) -> dict[str, Variable]:
        """Return the parameters that become coordinates of the cube: all but unnamed objects, and always `taps`."""
        coordinates = {}
        for name, parameter in self.parameters.items():
            if name not in self.values_by_label or parameter.dtype == object:
                coordinates[name] = parameter
        return coordinates | {"taps": self.compute_taps()}

    def get_coordinate_attributes(self) -> dict[str, dict[str, str]]:
        """Return the `long_name` and `units` of the parameters of signal components, by coordinate name."""
        return {
            name: {"long_name": key.description, "units": key.units or "1"}
            for name, key in self.declarations.items()
            if key.component is not None
        }

    def collect_change_steps(self) -> tuple[int, ...]:
        """Return the steps of a trial at which the signal of any cell changes, in ascending order."""
        steps: set[int] = set()
        for prefix in self.change_prefixes:
            steps.update(self.parameters[f"{prefix}at"].values.ravel().tolist())
        return tuple(sorted(step for step in steps if step < self.steps))

    def compute_input_power(self) -> Variable | None:
        """Return the mean power of a recorded input after any scaling, or None if the input is not recorded."""
        if "input" not in self.parameters:
            return None
        if "input_variance" in self.parameters:
            return self.parameters["input_variance"]
        powers = {label: recording.power for label, recording in self.values_by_label["input"].items()}
        return map_labels(self.parameters["input"], powers)

    def build_signals(self, sizes: dict[str, int]) -> list[Signal]:
        """Build the signal of each cell of a grid.

        Args:
            sizes: The length of each axis of the grid, in order. They include the axes of `parameters`.

        Returns:
            The signals, [cell] in C order.

        Raises:
            InputError: If the values of any cell are inconsistent, such as a complex system with a real field.
        """
        signal_cells = self._iterate_cells("", {**SIGNAL_KEYS, SEED_KEY.name: SEED_KEY}, sizes)
        change_cells = [self._iterate_cells(prefix, CHANGE_KEYS, sizes) for prefix in self.change_prefixes]
        with _report_invalid_signal():
            return [
                builder.build_signal(values, changes, self.steps)
                for values, *changes in zip(signal_cells, *change_cells, strict=True)
            ]

    def _iterate_cells(
        self, prefix: str, keys: Mapping[str, SignalKey], sizes: dict[str, int]
    ) -> Iterator[dict[str, Any]]:
        """Yield each cell's values by key, for the parameters that are named `prefix` plus one of `keys`."""
        columns = {}
        for key in keys:
            name = prefix + key
            if name not in self.parameters:
                continue
            column = broadcast_parameter(self.parameters[name], sizes).ravel().tolist()
            if name in self.values_by_label:
                column = [self.values_by_label[name][label] for label in column]
            columns[key] = column
        for values in zip(*columns.values(), strict=True):
            yield dict(zip(columns, values, strict=True))


def build_signal_section(axes: Axes, signal: ParsedSignal, steps: int) -> SignalSection:
    """Evaluate the signal's keys in every cell.

    Args:
        axes: The study's axes.
        signal: The parsed keys.
        steps: The number of steps in a trial.

    Returns:
        The signal's parameters, with the defaults that the cube records.

    Raises:
        InputError: If a value is invalid, keys conflict, or a key belongs to a component that no cell selects.
    """
    table = signal.table
    with _report_invalid_signal():
        builder.validate_key_names(table.settings)
    section = SignalSection({}, {}, {}, [change.prefix for change in signal.changes], steps)

    def add_parameter(setting: Setting, declaration: SignalKey) -> None:
        section.parameters[setting.name] = axes.evaluate(setting)
        section.declarations[setting.name] = declaration
        if setting.objects_by_label is not None:
            section.values_by_label[setting.name] = setting.objects_by_label

    defaults = builder.get_default_values(table.settings)
    for key in {**defaults, **table.settings}:
        add_parameter(table.get_setting(key, defaults.get(key)), SIGNAL_KEYS[key])

    selections = {key: _list_selected_values(section, key) for key in section.parameters}
    with _report_invalid_signal():
        builder.validate_selection(selections)
    for key, declaration in SIGNAL_KEYS.items():
        is_selected = any(declaration.component in values for values in selections.values())
        if is_selected and key not in table and declaration.default is not None:
            add_parameter(table.get_setting(key, declaration.default), declaration)

    for change in signal.changes:
        for key, setting in change.settings.items():
            add_parameter(setting, CHANGE_KEYS[key])
    add_parameter(signal.seed, SEED_KEY)
    return section


def _list_selected_values(section: SignalSection, name: str) -> list[Any]:
    """Return the distinct values of a parameter that may select a component, and none for any other parameter."""
    match section.declarations[name].value_type:
        case ValueType.CHOICE:
            return list(dict.fromkeys(section.parameters[name].values.flat))
        case ValueType.CHOICE_OR_RECORDING:
            return list(section.values_by_label[name].values())
    return []


@contextmanager
def _report_invalid_signal() -> Iterator[None]:
    try:
        yield
    except builder.InvalidSignalError as error:
        raise InputError(str(error)) from None
