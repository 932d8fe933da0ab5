"""The declaration of a key of the [signal] table."""

from dataclasses import dataclass
from enum import Enum, auto

from mixture.types import ParameterSpec

MAX_TAPS = 65_536
MAX_STEPS = 10**8
MAX_VARIANCE = 1e50

POWER_UNITS = "signal power"


class ValueType(Enum):
    """What a key's value is."""

    NUMBER = auto()
    CHOICE = auto()
    SYSTEM = auto()
    INPUT_FILTER = auto()
    RECORDING = auto()
    CHOICE_OR_RECORDING = auto()


class Role(Enum):
    """The part of a signal that a key describes."""

    SIGNAL = auto()
    INPUT = auto()
    NOISE = auto()
    SYSTEM = auto()
    SCENARIO = auto()


@dataclass(frozen=True)
class SignalKey:
    """One study key of a signal.

    Attributes:
        name: The key's name in a study file.
        description: A noun phrase, which a cube may store as the coordinate's `long_name`.
        value_type: What its value is.
        role: The part of the signal that it describes.
        spec: The bounds of a number; `None` for other value types.
        choices: The labels that a choice accepts.
        default: The value that applies if the key is omitted; `None` if there is no fixed default.
        units: The units of a number; empty if it has none.
        component: The name of the only component that reads the key; `None` if it applies to every signal.
    """

    name: str
    description: str
    value_type: ValueType
    role: Role = Role.SIGNAL
    spec: ParameterSpec | None = None
    choices: tuple[str, ...] = ()
    default: float | str | None = None
    units: str = ""
    component: str | None = None


def declare_number(spec: ParameterSpec, description: str, units: str = "", role: Role = Role.SIGNAL) -> SignalKey:
    """Declare a numeric key.

    Args:
        spec: Its name, bounds and default. A component's key without a default is required.
        description: A noun phrase.
        units: Its units, if it has any.
        role: The part of the signal that it describes. The registry sets this for a component's keys.

    Returns:
        The declaration.
    """
    return SignalKey(spec.name, description, ValueType.NUMBER, role, spec, default=spec.default, units=units)


def declare_choice(name: str, choices: tuple[str, ...], description: str, role: Role) -> SignalKey:
    """Declare a key whose value is a label.

    Args:
        name: The key's name.
        choices: The valid labels. The first is the default.
        description: A noun phrase.
        role: The part of the signal that it describes.

    Returns:
        The declaration.
    """
    return SignalKey(name, description, ValueType.CHOICE, role, choices=choices, default=choices[0])
