"""Every study key of a signal, declared once. The study's parser and the cube's readers are built from these tables."""

import dataclasses
from collections.abc import Iterable

from mixture.signals.component import Component
from mixture.signals.inputs import INPUTS
from mixture.signals.keys import (
    MAX_STEPS,
    MAX_TAPS,
    MAX_VARIANCE,
    POWER_UNITS,
    Role,
    SignalKey,
    ValueType,
    declare_choice,
    declare_number,
)
from mixture.signals.noise import NOISE_DISTRIBUTIONS as NOISE_DISTRIBUTIONS
from mixture.signals.scenarios import SCENARIOS
from mixture.signals.systems import SYSTEM_MODELS
from mixture.types import ParameterSpec

_SYSTEM_KEY = SignalKey("system", "weights of the unknown system", ValueType.SYSTEM, Role.SYSTEM)
_NOISE_VARIANCE_KEY = declare_number(
    ParameterSpec("noise_variance", most=MAX_VARIANCE), "noise variance", POWER_UNITS, Role.NOISE
)
_COMMON_KEYS = (
    _SYSTEM_KEY,
    declare_number(
        ParameterSpec("taps", least=1, most=MAX_TAPS, whole=True), "length of a random system", role=Role.SYSTEM
    ),
    _NOISE_VARIANCE_KEY,
    declare_number(ParameterSpec("snr_db", least=-300, most=300), "signal-to-noise ratio", "dB"),
    declare_choice("field", ("real", "complex"), "number field of the samples", Role.SIGNAL),
    declare_number(
        ParameterSpec("input_variance", least=1e-50, most=MAX_VARIANCE), "input variance", POWER_UNITS, Role.INPUT
    ),
    declare_number(
        ParameterSpec("correlation", default=0.0, least=-1, most=1, least_allowed=False, most_allowed=False),
        "correlation of adjacent input samples",
        role=Role.INPUT,
    ),
    SignalKey("input_filter", "ARMA filter of the input", ValueType.INPUT_FILTER, Role.INPUT),
    SignalKey("input", "recorded input", ValueType.RECORDING, Role.INPUT),
    declare_choice("regressor", ("independent", "delay_line"), "structure of the regressor", Role.INPUT),
    declare_number(
        ParameterSpec("drift", default=0.0, most=MAX_VARIANCE), "variance of a tap's increment", role=Role.SYSTEM
    ),
    dataclasses.replace(
        declare_choice("noise", tuple(NOISE_DISTRIBUTIONS), "noise distribution or recording", Role.NOISE),
        value_type=ValueType.CHOICE_OR_RECORDING,
    ),
    declare_choice("scenario", tuple(SCENARIOS), "problem that the filters solve", Role.SCENARIO),
)


def collect_keys(component_classes: Iterable[type[Component]]) -> dict[str, SignalKey]:
    """Build the table of [signal] keys.

    Args:
        component_classes: The components whose own keys follow the common ones.

    Returns:
        The keys by name, with the role and the name of their component filled in.

    Raises:
        ValueError: Two keys have the same name.
    """
    keys = {key.name: key for key in _COMMON_KEYS}
    for component_class in component_classes:
        for key in component_class.keys:
            if key.name in keys:
                raise ValueError(f"{component_class.__name__} declares the key {key.name!r}, which already exists.")
            keys[key.name] = dataclasses.replace(key, role=component_class.role, component=component_class.name)
    return keys


SIGNAL_KEYS = collect_keys([*INPUTS, *NOISE_DISTRIBUTIONS.values(), *SYSTEM_MODELS, *SCENARIOS.values()])
"""The keys of [signal], except `change`."""

_CHANGE_KEYS = (
    declare_number(ParameterSpec("at", least=1, most=MAX_STEPS, whole=True), "first step of the regime", "steps"),
    declare_number(ParameterSpec("gain", default=1.0, least=-1e50, most=1e50), "gain on the system", role=Role.SYSTEM),
    _NOISE_VARIANCE_KEY,
    _SYSTEM_KEY,
)

CHANGE_KEYS = {key.name: key for key in _CHANGE_KEYS}
"""The keys of each [[signal.change]]."""

SEED_KEY = declare_number(ParameterSpec("seed", default=0, most=2**53, whole=True), "seed of the random streams")
"""The study's top-level key `seed`."""
