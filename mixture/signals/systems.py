"""The unknown systems: fixed between changes, or drifting."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mixture.signals.component import Component, ScalarFunction
from mixture.signals.keys import Role

if TYPE_CHECKING:
    from mixture.signals.spec import Signal


class SystemModel(Component):
    """Describes how the system's weights evolve within a regime. `Signal.changes` apply to every model.

    A model with a weight generator is time-varying: each trial then has its own weights, and the backend supplies
    one normal for each tap and step, already multiplied by `compute_scale()`.
    """

    role = Role.SYSTEM

    @staticmethod
    def is_selected_by(signal: "Signal") -> bool:
        """Test whether a signal uses this class.

        Args:
            signal: Any signal.

        Returns:
            True if this class can generate the signal's system.
        """
        raise NotImplementedError

    @property
    def stream_count(self) -> int:
        """The number of random streams that it consumes. Each gives two real normals a step."""
        if self.make_weight_generator() is None:
            return 0
        return (self.signal.taps * self.signal.component_count + 1) // 2

    def compute_scale(self) -> float:
        """Return the factor by which the backend multiplies the normals."""
        return 0.0

    def compute_added_power(self) -> float:
        """Return the expected increase in the output's power over the whole run."""
        return 0.0

    @staticmethod
    def make_weight_generator() -> ScalarFunction | None:
        """Return `generate(weight, normal, coefficients)`, which gives a tap's next weight; `None` if it is fixed."""
        return None


class FixedSystem(SystemModel):
    """Weights that are constant within each regime."""

    name = "fixed"

    @staticmethod
    def is_selected_by(signal: "Signal") -> bool:
        """Select this model for a signal without drift."""
        return not signal.drift


class RandomWalkSystem(SystemModel):
    """After each step, every tap gains an independent Gaussian increment of variance `drift`."""

    name = "random_walk"

    @staticmethod
    def is_selected_by(signal: "Signal") -> bool:
        """Select this model for a signal with drift."""
        return bool(signal.drift)

    def compute_scale(self) -> float:
        """Return the standard deviation of each real component of an increment."""
        return self.compute_normal_scale(self.signal.drift)

    def compute_added_power(self) -> float:
        """Return the output power of all the run's increments."""
        signal = self.signal
        return signal.drift * signal.steps * signal.taps * signal.compute_output_power((1.0,))

    @staticmethod
    def make_weight_generator() -> ScalarFunction:
        """Return the function that adds an increment to a weight."""

        def generate(weight: Any, normal: Any, coefficients: Any) -> Any:
            return weight + normal

        return generate


SYSTEM_MODELS: tuple[type[SystemModel], ...] = (FixedSystem, RandomWalkSystem)
"""A signal uses the first class that it selects."""


def make_random_system(taps: int, seed: int, is_complex: bool) -> tuple[complex, ...]:
    """Draw a unit-norm system in a uniformly random direction.

    Args:
        taps: Its length.
        seed: The seed of NumPy's default generator.
        is_complex: Whether its weights are complex.

    Returns:
        Its weights.
    """
    normals = np.random.default_rng(seed).standard_normal((taps, 2))
    system = normals[:, 0] + 1j * normals[:, 1] if is_complex else normals[:, 0]
    return tuple((system / np.linalg.norm(system)).tolist())
