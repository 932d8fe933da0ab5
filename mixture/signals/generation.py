"""What a backend needs from a signal's components: sizes, run-time parameters, and the logic of a change.

A backend supplies storage, random numbers and samples of recordings. For each trial it does the following.

    before the first step   On a delay line, fill the excitation from `HISTORY_STREAM` or from the recording, and
                            call the input's window generator.
    at each regime's start  For a time-varying system, call `load_regime_weights`.
    at each step            1. Take one pair of normals from each sample stream. The noise gets the first
                               `component_count` of them, and the input's excitation gets the rest, in tap order.
                            2. Call the input's sample generator on a delay line, or else its window generator.
                            3. Call the noise's sample generator, with words from `NOISE_STREAM`.
                            4. Compute the system's output, and call the scenario's sample generator.
                            5. Call the system's weight generator, with normals from `DRIFT_STREAM` onwards.

It may run each stage over several steps before the next stage, since no stage reads a later one's results.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mixture.jit.compiler import jit_inline
from mixture.signals.inputs import Input, Recording
from mixture.signals.noise.base import Noise
from mixture.signals.scenarios import Scenario
from mixture.signals.spec import Signal
from mixture.signals.systems import SystemModel
from mixture.simd.vectors import VectorView
from mixture.types import Floats

NOISE_SCALE, GAIN, REPLACES_SYSTEM, REGIME_FIELD_COUNT = range(4)
"""The columns of `GeneratorParameters.regimes`."""


@dataclass(frozen=True)
class GeneratorLayout:
    """The structure of a signal's generator. Signals with equal layouts differ only in `GeneratorParameters`.

    Attributes:
        is_complex: Whether the samples are complex.
        taps: The system's length.
        length: The length of the input's window, and of the padded weights.
        delay_line: Whether the window shifts by one sample at each step, rather than being drawn anew.
        input_class: The input component.
        noise_class: The noise component.
        system_class: The system component.
        scenario_class: The scenario component.
        input_sizes: The input's `sizes` argument.
        scenario_sizes: The scenario's `sizes` argument.
        coefficient_counts: The number of coefficients of each of `Signal.components`.
        has_input_state: Whether the input's excitation needs a delay line of its own.
        has_input_recording: Whether the input's excitation is a recording.
        has_noise_recording: Whether the noise's excitation is a recording.
        has_reference_weights: Whether the scenario has reference weights other than the system's.
        noise_word_count: The random words that the noise consumes at each step.
        system_stream_count: The streams that the system consumes; 0 unless it is time-varying.
    """

    is_complex: bool
    taps: int
    length: int
    delay_line: bool
    input_class: type[Input]
    noise_class: type[Noise]
    system_class: type[SystemModel]
    scenario_class: type[Scenario]
    input_sizes: tuple[int, ...]
    scenario_sizes: tuple[int, ...]
    coefficient_counts: tuple[int, ...]
    has_input_state: bool
    has_input_recording: bool
    has_noise_recording: bool
    has_reference_weights: bool
    noise_word_count: int
    system_stream_count: int

    @classmethod
    def from_signal(cls, signal: Signal, filter_taps: int, history_length: int = 0) -> Self:
        """Collect the declarations of a signal's components.

        Args:
            signal: The signal.
            filter_taps: The length of the longest filter that runs on it.
            history_length: The additional older samples of a delay line that the backend's kernels read.

        Returns:
            The layout.
        """
        input_component = signal.input_component
        noise = signal.noise_component
        system = signal.system_component
        scenario = signal.scenario_component
        length = max(signal.taps, filter_taps, scenario.input_length)
        if signal.delay_line:
            length = input_component.compute_window_length(length + history_length)
            length += length % 2  # Its first contents are generated in pairs.
        else:
            length = input_component.compute_window_length(length)
        return cls(
            is_complex=signal.is_complex,
            taps=signal.taps,
            length=length,
            delay_line=signal.delay_line,
            input_class=type(input_component),
            noise_class=type(noise),
            system_class=type(system),
            scenario_class=type(scenario),
            input_sizes=input_component.compute_sizes(),
            scenario_sizes=scenario.compute_sizes(),
            coefficient_counts=tuple(len(component.compute_coefficients()) for component in signal.components),
            has_input_state=signal.delay_line and input_component.has_state,
            has_input_recording=input_component.recording is not None,
            has_noise_recording=noise.recording is not None,
            has_reference_weights=scenario.compute_reference_weights() is not None,
            noise_word_count=noise.word_count,
            system_stream_count=system.stream_count,
        )

    @property
    def component_count(self) -> int:
        """The number of real components of a sample."""
        return 2 if self.is_complex else 1

    @property
    def sample_stream_count(self) -> int:
        """The number of streams whose pairs cover one step's noise and new input samples."""
        input_sample_count = 1 if self.delay_line else self.length
        return ((1 + input_sample_count) * self.component_count + 1) // 2


class GeneratorParameters(NamedTuple):
    """The run-time values of a signal's generator. An array that the signal does not need is empty.

    Attributes:
        input_scale: The factor on the input's excitation.
        system_scale: The factor on the system's normals.
        regimes: [regime, `REGIME_FIELD_COUNT`]: the noise's scale, and the arguments of `load_regime_weights`.
        weights: [regime, length]: the system, without drift.
        reference_weights: [regime, length]: the scenario's reference weights.
        input_coefficients: The input's `coefficients` argument.
        noise_coefficients: The noise's `coefficients` argument.
        system_coefficients: The system's `coefficients` argument.
        scenario_coefficients: The scenario's `coefficients` argument.
        input_recording: [sample], in the signal's field.
        noise_recording: [sample], in the signal's field.
    """

    input_scale: float
    system_scale: float
    regimes: Floats
    weights: NDArray[Any]
    reference_weights: NDArray[Any]
    input_coefficients: Floats
    noise_coefficients: Floats
    system_coefficients: Floats
    scenario_coefficients: Floats
    input_recording: NDArray[Any]
    noise_recording: NDArray[Any]


def compute_generator_parameters(signal: Signal, length: int) -> GeneratorParameters:
    """Evaluate a signal's components.

    Args:
        signal: The signal.
        length: `GeneratorLayout.length`.

    Returns:
        The parameters, as contiguous host arrays.
    """
    dtype = complex if signal.is_complex else float
    input_component = signal.input_component
    noise = signal.noise_component
    system = signal.system_component
    scenario = signal.scenario_component

    def pad_weights(weights: Any) -> NDArray[Any]:
        padded = np.zeros((len(weights), length), dtype)
        padded[:, : signal.taps] = weights
        return padded

    def get_samples(recording: Recording | None) -> NDArray[Any]:
        return np.ascontiguousarray(recording.samples if recording else [], dtype)

    regimes = np.empty((1 + len(signal.changes), REGIME_FIELD_COUNT))
    regimes[:, NOISE_SCALE] = [noise.compute_scale(variance) for variance in signal.nominal_noise_variances]
    regimes[:, GAIN] = [1.0, *(change.gain for change in signal.changes)]
    regimes[:, REPLACES_SYSTEM] = [True, *(change.system is not None for change in signal.changes)]
    reference = scenario.compute_reference_weights()
    return GeneratorParameters(
        input_scale=input_component.compute_scale(),
        system_scale=system.compute_scale(),
        regimes=regimes,
        weights=pad_weights(signal.compute_regime_systems()),
        reference_weights=np.empty((len(regimes), 0), dtype) if reference is None else pad_weights(reference),
        input_coefficients=np.array(input_component.compute_coefficients(), float),
        noise_coefficients=np.array(noise.compute_coefficients(), float),
        system_coefficients=np.array(system.compute_coefficients(), float),
        scenario_coefficients=np.array(scenario.compute_coefficients(), float),
        input_recording=get_samples(input_component.recording),
        noise_recording=get_samples(noise.recording),
    )


@jit_inline
def load_regime_weights(weights: VectorView, regime_weights: Any, gain: float, replaces_system: float) -> None:
    """Apply a change to one trial's time-varying system.

    Args:
        weights: [taps]: the trial's weights, which are updated in place.
        regime_weights: The regime's row of `GeneratorParameters.weights`, which already includes the gain.
        gain: The change's gain.
        replaces_system: Non-zero if the change gives a new system, which discards the drift so far.
    """
    for k in range(len(weights)):
        if replaces_system:
            weights[k] = regime_weights[k]
        else:
            weights[k] = gain * weights[k]
