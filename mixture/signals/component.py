"""What every input, noise, system and scenario declares."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from mixture.signals.keys import Role, SignalKey

if TYPE_CHECKING:
    from mixture.signals.spec import Signal

ScalarFunction = Callable[..., Any]
"""A function written for one trial, under the same restrictions as a rule's `update`. Every backend compiles it."""


class Component:
    """One part of a signal, bound to the `Signal` that selects it.

    An instance computes what the host needs: sizes, coefficients and moments. The class's static `make_*` methods
    return the scalar functions that the backends compile, once for each class. Those methods import what the
    functions call, so that importing a component does not import Numba.

    Attributes:
        name: Its label, which is unique within its role.
        role: The part of the signal that it generates.
        keys: Its own numeric study keys. Their values are part of the signal's hash, except where they equal the
            default, so a default must never change.
        signal: The signal that it belongs to.
    """

    name: ClassVar[str]
    role: ClassVar[Role]
    keys: ClassVar[tuple[SignalKey, ...]] = ()

    def __init__(self, signal: "Signal") -> None:
        self.signal = signal

    def get_parameter(self, name: str) -> float:
        """Look up the value of one of `keys`.

        Args:
            name: The key's name.

        Returns:
            The signal's value, or else the key's default.

        Raises:
            KeyError: The signal has no value and the key has no default.
        """
        defaults = {key.name: key.default for key in self.keys if key.default is not None}
        return float((defaults | dict(self.signal.parameters))[name])

    def compute_coefficients(self) -> list[float]:
        """Return the numbers that the scalar functions receive as `coefficients`: by default, the values of `keys`."""
        return [self.get_parameter(key.name) for key in self.keys]

    def compute_sizes(self) -> tuple[int, ...]:
        """Return the loop bounds and indices that the scalar functions receive as `sizes`.

        A GPU kernel is compiled for their values, so that its arrays can stay in registers.
        """
        return ()

    def compute_normal_scale(self, variance: float) -> float:
        """Compute the standard deviation of each real component of a Gaussian sample.

        Args:
            variance: The total variance of the real or complex sample.

        Returns:
            The factor for unit normals.
        """
        return math.sqrt(variance / self.signal.component_count)
