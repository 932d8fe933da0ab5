"""Validate combinations of [signal] keys, and build a `Signal` from one cell's values.

The caller parses each value and checks it against its `SignalKey`.
"""

import dataclasses
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from mixture.signals.inputs import InputFilter, Recording
from mixture.signals.keys import Role
from mixture.signals.registry import SIGNAL_KEYS
from mixture.signals.spec import DIVERGENCE_RATIO, Change, Signal
from mixture.signals.systems import make_random_system

_INPUT_MODEL_KEYS = frozenset({"correlation", "input_filter", "input"})
_SELECTOR_KEYS = {Role.NOISE: "noise", Role.SCENARIO: "scenario"}
"""For the roles whose component a study selects by label, the key that holds the label."""


class InvalidSignalError(ValueError):
    """A combination of [signal] values is invalid.

    Attributes:
        key: The dotted path of the key within [signal]; empty for the whole table.
        problem: The message without the path.
    """

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(key, problem)
        self.key = key
        self.problem = problem

    def __str__(self) -> str:
        key_path = f"signal.{self.key}" if self.key else "signal"
        return f"{key_path}: {self.problem}"


def validate_key_names(names: Collection[str]) -> None:
    """Check the keys that exclude one another.

    Args:
        names: The keys that the study gives.

    Raises:
        InvalidSignalError: The system is not described exactly once, or the input is described twice.
    """
    if ("system" in names) == ("taps" in names):
        raise InvalidSignalError(
            "", "give either `system`, a list of taps or a file, or `taps`, the length of a random one."
        )
    input_keys = sorted(_INPUT_MODEL_KEYS.intersection(names))
    if len(input_keys) > 1:
        raise InvalidSignalError("", f"{' and '.join(input_keys)} each describe the input. Give only one.")


def get_default_values(names: Collection[str]) -> dict[str, Any]:
    """Look up the defaults that a cube records as coordinates even if the study omits them.

    Args:
        names: The keys that the study gives.

    Returns:
        Values by key name. The study's own values override them.
    """
    if "input" in names:
        return {"field": "real", "regressor": "delay_line"}
    return {"field": "real", "input_variance": 1.0}


def validate_selection(values: Mapping[str, Collection[Any]]) -> None:
    """Check that the selected components have the keys that they need, and that every given key is used.

    Args:
        values: For each key that the study gives, its values over all cells. Only the values of `noise`, `regressor`
            and `scenario` are read.

    Raises:
        InvalidSignalError: A key is missing, unused, or inconsistent with the selected components.
    """
    has_distribution = bool(_list_selected_labels(values, "noise"))
    if has_distribution and "snr_db" not in values and "noise_variance" not in values:
        raise InvalidSignalError("", "give `snr_db`, `noise_variance` or both.")
    if "input" in values and any(label != "delay_line" for label in values.get("regressor", ())):
        raise InvalidSignalError("regressor", "a recorded input runs on a delay line. Leave this key out.")
    for key in SIGNAL_KEYS.values():
        if key.component is None or key.role not in _SELECTOR_KEYS:
            continue
        selector = _SELECTOR_KEYS[key.role]
        selection = f'{selector} = "{key.component}"'
        is_selected = key.component in _list_selected_labels(values, selector)
        if key.name in values and not is_selected:
            raise InvalidSignalError(key.name, f"only {selection} uses this key. Set that, or remove the key.")
        if key.name not in values and is_selected and key.default is None:
            raise InvalidSignalError(key.name, f"{selection} requires this key, the {key.description}.")


def _list_selected_labels(values: Mapping[str, Collection[Any]], selector: str) -> list[str]:
    selected = values.get(selector, [SIGNAL_KEYS[selector].default])
    return [value for value in selected if isinstance(value, str)]


def build_signal(values: Mapping[str, Any], changes: Sequence[Mapping[str, Any]], steps: int) -> Signal:
    """Build the signal of one cell.

    Args:
        values: Parsed values by the names of `SIGNAL_KEYS`, and `seed`. The keys of components that this cell does
            not select are ignored.
        changes: For each change, its parsed values by the names of `CHANGE_KEYS`.
        steps: The length of the run.

    Returns:
        The signal, with `snr_db` applied.

    Raises:
        InvalidSignalError: The values are inconsistent, or the signal's power is out of range.
    """
    signal = _build_first_regime(values, steps)
    gain = 1.0
    if "snr_db" in values:
        if values.get("noise_variance") == 0:
            raise InvalidSignalError(
                "noise_variance", "with no noise, no snr_db can be reached. Give only one of them."
            )
        noise_variance = _compute_noise_variance(signal, values["snr_db"])
        if "noise_variance" in values:
            gain = math.sqrt(signal.noise_variance / noise_variance)
        else:
            signal = dataclasses.replace(signal, noise_variance=noise_variance)
    if changes:
        signal = dataclasses.replace(signal, changes=_build_changes(changes, signal.noise_variance, steps))
    if gain != 1:
        signal = signal.scale_systems(gain)
    _validate_signal(signal)
    return signal


def _build_first_regime(values: Mapping[str, Any], steps: int) -> Signal:
    """Build the signal without its changes. `noise_variance` is NaN if only `snr_db` determines it."""
    is_complex = values.get("field") == "complex"
    seed = values.get("seed", 0)
    noise = values.get("noise", SIGNAL_KEYS["noise"].default)
    recorded_input = values.get("input")
    default_regressor = "delay_line" if recorded_input else "independent"
    signal = Signal(
        system=values["system"] if "system" in values else make_random_system(values["taps"], seed, is_complex),
        noise_variance=values.get("noise_variance", noise.power if isinstance(noise, Recording) else math.nan),
        input_variance=values.get("input_variance", recorded_input.power if recorded_input else 1.0),
        is_complex=is_complex,
        seed=seed,
        delay_line=values.get("regressor", default_regressor) == "delay_line",
        input_model=_select_input_model(values),
        noise=noise,
        drift=values.get("drift", 0.0),
        steps=steps,
        scenario=values.get("scenario", SIGNAL_KEYS["scenario"].default),
    )
    return _add_component_parameters(signal, values)


def _select_input_model(values: Mapping[str, Any]) -> InputFilter | Recording | None:
    if values.get("correlation"):
        return InputFilter.from_correlation(values["correlation"])
    return values.get("input") or values.get("input_filter")


def _add_component_parameters(signal: Signal, values: Mapping[str, Any]) -> Signal:
    """Set `parameters` in its canonical form, so that equal signals have equal hashes."""
    parameters = []
    for name, value in values.items():
        key = SIGNAL_KEYS.get(name)
        if key and key.component and value != key.default:
            parameters.append((name, float(value) + 0.0))  # The addition turns −0.0 into 0.0.
    if not parameters:
        return signal
    # A component may be selected by one of its own keys, so the selection must see all of them.
    components = dataclasses.replace(signal, parameters=tuple(parameters)).components
    used_names = {key.name for component in components for key in component.keys}
    used_parameters = [(name, value) for name, value in parameters if name in used_names]
    return dataclasses.replace(signal, parameters=tuple(sorted(used_parameters)))


def _compute_noise_variance(signal: Signal, snr_db: float) -> float:
    """Return the σ² that gives `snr_db` with the system as it is."""
    if not signal.power > 1e-200:
        raise InvalidSignalError("system", "it is zero, so no snr_db can be reached.")
    return signal.power / 10 ** (snr_db / 10)


def _build_changes(changes: Sequence[Mapping[str, Any]], noise_variance: float, steps: int) -> tuple[Change, ...]:
    built = []
    previous_step = 0
    for values in changes:
        step = values["at"]
        if step <= previous_step:
            raise InvalidSignalError(
                "change.at", f"step {step:,} is out of order: it follows one at {previous_step:,}."
            )
        if step >= steps:
            raise InvalidSignalError("change.at", f"step {step:,} is out of the run's {steps:,} steps.")
        noise_variance = values.get("noise_variance", noise_variance)
        built.append(Change(step, values.get("system"), values.get("gain", 1.0), noise_variance))
        previous_step = step
    return tuple(built)


def _validate_signal(signal: Signal) -> None:
    if not signal.is_complex:
        _validate_real_values(signal)
    if signal.scenario_component.has_own_regressor and not signal.delay_line:
        raise InvalidSignalError("regressor", f'scenario = "{signal.scenario}" requires regressor = "delay_line".')
    for power in (signal.power + signal.noise_variance, signal.divergence_threshold * (1 / DIVERGENCE_RATIO)):
        if not 1e-100 <= power <= 1e100:
            raise InvalidSignalError("", f"its power is {power:g}; scale it to between 1e-100 and 1e100.")


def _validate_real_values(signal: Signal) -> None:
    for system in (signal.system, *(change.system for change in signal.changes)):
        if system and isinstance(system[0], complex):
            raise InvalidSignalError("system", 'it has complex taps, so signal.field must be "complex".')
    for key, source in (("input", signal.input_model), ("noise", signal.noise)):
        if isinstance(source, Recording) and np.iscomplexobj(source.samples):
            raise InvalidSignalError(key, 'the recording is complex, so signal.field must be "complex".')
