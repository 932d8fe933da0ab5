"""`Signal`: the values of one cell's [signal] keys, the components that they select, and their statistics."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixture.signals.component import Component
from mixture.signals.inputs import INPUTS, Input, InputFilter, Recording
from mixture.signals.noise import NOISE_DISTRIBUTIONS
from mixture.signals.noise.base import Noise
from mixture.signals.noise.recorded import RecordedNoise
from mixture.signals.scenarios import SCENARIOS, Scenario
from mixture.signals.systems import SYSTEM_MODELS, SystemModel
from mixture.types import Floats

System = tuple[complex, ...]

DIVERGENCE_RATIO = 1e6
"""A trial diverges when a squared excess error reaches this many times the desired signal's power."""

# Stored hashes encode these fields by position, so the sets must not change. Any other field is encoded by name.
_WHITE_SIGNAL_FIELDS = frozenset({"system", "noise_variance", "input_variance", "is_complex", "seed", "steps"})
_POSITIONAL_SIGNAL_FIELDS = _WHITE_SIGNAL_FIELDS | {"delay_line", "drift", "input_model", "noise", "changes"}
_POSITIONAL_CHANGE_FIELDS = frozenset({"step", "system", "gain", "noise_variance"})


@dataclass(frozen=True)
class Change:
    """The start of a regime.

    Attributes:
        step: The regime's first step.
        system: The new system, or `None` to continue with the current one, including its drift.
        gain: A factor on that system.
        noise_variance: σ² from `step` on.
    """

    step: int
    system: System | None
    gain: float
    noise_variance: float


@dataclass(frozen=True)
class Signal:
    """One signal. All the filters that run on it see the same input and noise.

    A new field needs a default and a stable `repr`. `encode` and `is_white_stationary` then include it automatically.

    Attributes:
        system: The system's initial weights.
        noise_variance: The initial σ², to which the SNR refers. See `noise_variances` for the total variance.
        input_variance: The input's variance, before any `InputFilter`.
        is_complex: Whether the samples are complex.
        seed: The key of all its random streams.
        delay_line: Whether the regressor is a delay line, rather than independent at each step.
        input_model: The filter or recording of an input that is not white.
        noise: A key of `NOISE_DISTRIBUTIONS`, or a recording.
        drift: The variance of each tap's increment at each step.
        changes: The regimes after the first, in order.
        steps: The length of the run.
        scenario: A key of `SCENARIOS`.
        parameters: The (name, value) pairs of the selected components' own keys, sorted, without the defaults.
    """

    system: System
    noise_variance: float
    input_variance: float = 1.0
    is_complex: bool = False
    seed: int = 0
    delay_line: bool = False
    input_model: InputFilter | Recording | None = None
    noise: str | Recording = "gaussian"
    drift: float = 0.0
    changes: tuple[Change, ...] = ()
    steps: int = 0
    scenario: str = "identification"
    parameters: tuple[tuple[str, float], ...] = ()

    @property
    def input_component(self) -> Input:
        """The component that generates the input."""
        return next(candidate for candidate in INPUTS if candidate.is_selected_by(self))(self)

    @property
    def noise_component(self) -> Noise:
        """The component that generates the noise."""
        if isinstance(self.noise, Recording):
            return RecordedNoise(self)
        return NOISE_DISTRIBUTIONS[self.noise](self)

    @property
    def system_component(self) -> SystemModel:
        """The component that advances the system's weights."""
        return next(candidate for candidate in SYSTEM_MODELS if candidate.is_selected_by(self))(self)

    @property
    def scenario_component(self) -> Scenario:
        """The component that forms the regressor and the desired signal."""
        return SCENARIOS[self.scenario](self)

    @property
    def components(self) -> tuple[Component, ...]:
        """The input, noise, system and scenario components, in that order."""
        return self.input_component, self.noise_component, self.system_component, self.scenario_component

    @property
    def component_count(self) -> int:
        """The number of real components of a sample: 1 if real, 2 if complex."""
        return 2 if self.is_complex else 1

    @cached_property
    def taps(self) -> int:
        """The length of the longest system."""
        return max(len(self.system), 0, *(len(change.system or ()) for change in self.changes))

    @property
    def change_steps(self) -> tuple[int, ...]:
        """The first step of each regime after the first."""
        return tuple(change.step for change in self.changes)

    @property
    def is_white_stationary(self) -> bool:
        """Whether this is the paper's setting: a fixed system, independent white regressors and Gaussian noise."""
        return not _find_nondefault_fields(self, _WHITE_SIGNAL_FIELDS)

    @property
    def nominal_noise_variances(self) -> list[float]:
        """σ², the value of the key `noise_variance`, in each regime."""
        return [self.noise_variance, *(change.noise_variance for change in self.changes)]

    @property
    def noise_variances(self) -> list[float]:
        """The noise's total variance E|n|² in each regime."""
        noise = self.noise_component
        return [noise.compute_total_variance(variance) for variance in self.nominal_noise_variances]

    @property
    def outlier_probability(self) -> float:
        """See `Noise.outlier_probability`."""
        return self.noise_component.outlier_probability

    @property
    def outlier_power_fraction(self) -> float:
        """The fraction of the noise's total variance that outliers contribute, in the last regime."""
        total_variance = self.noise_variances[-1]
        return 1 - self.nominal_noise_variances[-1] / total_variance if total_variance else 0.0

    @property
    def noise_cumulants(self) -> Floats:
        """The noise's fourth and sixth cumulants at unit total variance, in the signal's field, as [regime, 2]."""
        noise = self.noise_component
        return np.array([noise.compute_cumulants(variance) for variance in self.nominal_noise_variances], float)

    @cached_property
    def power(self) -> float:
        """The power of the system's noise-free output at the first step."""
        return self.compute_output_power(self.system)

    @cached_property
    def divergence_threshold(self) -> float:
        """The squared excess error at which a trial diverges, from the desired signal's maximum power in the run."""
        power = max(map(self.compute_output_power, self.compute_regime_systems())) if self.changes else self.power
        return DIVERGENCE_RATIO * (power + self.system_component.compute_added_power() + max(self.noise_variances))

    @property
    def measures_error(self) -> bool:
        """Whether the noise can correlate with the excess error, so that `mse` is not `emse` + E|n|²."""
        return self.noise_component.measures_error or self.scenario_component.measures_error

    @property
    def shortest_recording_length(self) -> float:
        """The sample count of the shorter of the recorded input and noise; infinity without a recording."""
        lengths = [len(source.samples) for source in (self.input_model, self.noise) if isinstance(source, Recording)]
        return min(lengths, default=math.inf)

    def pad_system(self, system: System | None) -> NDArray[Any]:
        """Pad a system with zeros.

        Args:
            system: At most `taps` weights. `None` gives all zeros.

        Returns:
            [taps], in the signal's field.
        """
        weights = np.zeros(self.taps, complex if self.is_complex else float)
        if system:
            weights[: len(system)] = system
        return weights

    def compute_regime_systems(self) -> list[NDArray[Any]]:
        """Return the system's [taps] weights in each regime, without drift."""
        systems = [self.pad_system(self.system)]
        for change in self.changes:
            weights = systems[-1] if change.system is None else self.pad_system(change.system)
            systems.append(change.gain * weights)
        return systems

    def compute_output_power(self, system: Any) -> float:
        """Compute the power of a system's noise-free output on this signal's input.

        Args:
            system: A sequence or array of weights, of any length.

        Returns:
            wᴴ Q w, where Q is the regressor's covariance.
        """
        if self.input_model is None:
            return self.input_variance * math.fsum(abs(weight) * abs(weight) for weight in system)
        system_correlation = np.correlate(system, system, "full")[len(system) - 1 :].conj()
        products = system_correlation * self.input_model.compute_autocorrelation(len(system))
        return self.input_variance * max(0.0, float(2 * products.sum().real - products[0].real))

    def scale_systems(self, gain: float) -> "Signal":
        """Multiply the initial system, and every system that a change introduces, by a gain.

        Args:
            gain: The factor.

        Returns:
            A new signal.
        """

        def scale(system: System) -> System:
            return tuple(gain * weight for weight in system)

        changes = [
            dataclasses.replace(change, system=scale(change.system)) if change.system else change
            for change in self.changes
        ]
        return dataclasses.replace(self, system=scale(self.system), changes=tuple(changes))

    def encode(self) -> bytes:
        """Return the bytes that identify this signal in a node's hash. `steps` is excluded: the timeline covers it."""
        encoded = encode_numbers([self.noise_variance, self.input_variance, self.is_complex, self.seed, *self.system])
        if self.is_white_stationary:
            return encoded
        sources = _encode_source(self.input_model), _encode_source(self.noise)
        encoded += repr((self.delay_line, self.drift, *sources)).encode()
        for change in self.changes:
            system = change.system or ()
            encoded += encode_numbers([change.step, change.gain, change.noise_variance, len(system), *system])
            encoded += _encode_named_fields(change, _POSITIONAL_CHANGE_FIELDS)
        return encoded + _encode_named_fields(self, _POSITIONAL_SIGNAL_FIELDS)


def encode_numbers(numbers: Sequence[complex]) -> bytes:
    """Encode numbers for a hash, independently of their type and of the sign of zero.

    Args:
        numbers: Booleans, integers, floats or complex numbers.

    Returns:
        Sixteen bytes for each number.
    """
    return bytes((np.array(numbers, "<c16") + 0).tobytes())


def _encode_source(source: InputFilter | Recording | str | None) -> bytes | str | None:
    if isinstance(source, InputFilter):
        return encode_numbers([len(source.b), *source.b, *source.a])
    return source.digest if isinstance(source, Recording) else source


def _encode_named_fields(instance: Signal | Change, excluded: frozenset[str]) -> bytes:
    """Encode the fields outside `excluded` that differ from their defaults; empty if there are none."""
    values = _find_nondefault_fields(instance, excluded)
    return repr(sorted(values.items())).encode() if values else b""


def _find_nondefault_fields(instance: Any, excluded: frozenset[str]) -> dict[str, Any]:
    defaults = _list_defaults(instance.__class__, excluded)
    return {name: getattr(instance, name) for name, default in defaults if getattr(instance, name) != default}


@functools.cache
def _list_defaults(dataclass_type: Any, excluded: frozenset[str]) -> list[tuple[str, Any]]:
    return [(field.name, field.default) for field in dataclasses.fields(dataclass_type) if field.name not in excluded]
