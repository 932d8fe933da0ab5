"""What a GPU's signal generator is compiled for, and the parameters that it receives at run time."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from mixture.signals.generation import (
    GAIN,
    NOISE_SCALE,
    REPLACES_SYSTEM,
    GeneratorLayout,
    compute_generator_parameters,
)
from mixture.signals.random import (
    STREAM_WORD_COUNT,
)
from mixture.signals.spec import Signal

_MAX_SHIFTED_LENGTH = 64
"""A delay line up to this length is shifted at every step. A longer one stays in place while its start moves."""


@dataclass(frozen=True)
class SignalSpecialization(GeneratorLayout):
    """The compile-time constants of a generator, and the offsets in a thread's views that follow from them.

    `state` holds the input's window; then, where needed, its excitation, the scenario's regressor, a time-varying
    system's weights, and the noise's state. `words` holds the sample streams, the system's, and the noise's.
    """

    @property
    def shift_period(self) -> int:
        """The number of steps between two shifts of a delay line; 0 without a delay line."""
        if not self.delay_line:
            return 0
        return self.length if self.length > _MAX_SHIFTED_LENGTH else 1

    @property
    def excitation_offset(self) -> int:
        """The offset of the input's excitation; 0 if it is the window itself."""
        return self.length + self.shift_period if self.has_input_state else 0

    @property
    def regressor_offset(self) -> int:
        """The offset of the filters' regressor; 0 if it is the input's window."""
        if not self.scenario_class.has_own_regressor:
            return 0
        return self.excitation_offset + self.length + self.shift_period

    @property
    def weight_offset(self) -> int:
        """The offset of a time-varying system's weights."""
        return max(self.excitation_offset, self.regressor_offset) + self.length + self.shift_period

    @property
    def noise_state_offset(self) -> int:
        """The offset of the noise's state."""
        return self.weight_offset + self.length if self.system_stream_count else self.weight_offset

    @property
    def state_size(self) -> int:
        """The length of `state`."""
        return self.noise_state_offset + self.noise_class.state_size

    @property
    def noise_stream_index(self) -> int:
        """The index of the noise's stream in `words`."""
        return self.sample_stream_count + self.system_stream_count

    @property
    def word_count(self) -> int:
        """The length of `words`."""
        noise_stream_count = 1 if self.noise_word_count else 0
        return STREAM_WORD_COUNT * (self.noise_stream_index + noise_stream_count)


class SignalParameters(NamedTuple):
    """A signal's `GeneratorParameters` during one regime. Its arrays are flat, and on the device.

    `coefficients` concatenates those of all the components.
    """

    seed: int
    input_scale: float
    system_scale: float
    noise_scale: float
    gain: float
    replaces_system: float
    weights: Any
    reference_weights: Any
    coefficients: Any
    input_recording: Any
    noise_recording: Any


def make_specialization(signal: Signal, filter_taps: int) -> SignalSpecialization:
    """Collect the constants that a signal's generator is compiled for.

    Args:
        signal: The signal.
        filter_taps: The length of the longest filter that runs on it.

    Returns:
        The specialization.
    """
    return SignalSpecialization.from_signal(signal, filter_taps)


def upload_parameters(signal: Signal, length: int) -> list[SignalParameters]:
    """Copy a signal's run-time parameters to the device.

    Args:
        signal: The signal.
        length: `SignalSpecialization.length`.

    Returns:
        The parameters of each regime.
    """
    parameters = compute_generator_parameters(signal, length)
    component_coefficients = [
        parameters.input_coefficients,
        parameters.noise_coefficients,
        parameters.system_coefficients,
        parameters.scenario_coefficients,
    ]
    coefficients = cuda.to_device(np.concatenate(component_coefficients))
    input_recording = cuda.to_device(parameters.input_recording)
    noise_recording = cuda.to_device(parameters.noise_recording)
    return [
        SignalParameters(
            seed=signal.seed,
            input_scale=parameters.input_scale,
            system_scale=parameters.system_scale,
            noise_scale=regime[NOISE_SCALE],
            gain=regime[GAIN],
            replaces_system=regime[REPLACES_SYSTEM],
            weights=cuda.to_device(parameters.weights[index]),
            reference_weights=cuda.to_device(parameters.reference_weights[index]),
            coefficients=coefficients,
            input_recording=input_recording,
            noise_recording=noise_recording,
        )
        for index, regime in enumerate(parameters.regimes.tolist())
    ]
