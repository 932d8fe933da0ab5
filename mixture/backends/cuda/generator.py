"""One trial's signal on a GPU. Each thread that needs it generates it a step at a time, which costs less than a load.

This module supplies storage, random numbers and samples of recordings. `mixture.signals.generation` gives the order
in which it calls the signal's components.

A thread has two views: `words` holds the states of its random streams, and `state` holds numbers in the signal's field.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np

from mixture.backends.cuda.generator_parameters import SignalParameters, SignalSpecialization
from mixture.backends.cuda.words import to_word
from mixture.jit.compiler import synchronized_cache
from mixture.signals.filtering import compute_dot_product
from mixture.signals.generation import (
    load_regime_weights,
)
from mixture.signals.random import (
    DRIFT_STREAM,
    HISTORY_STREAM,
    INPUT_OFFSET_STREAM,
    NOISE_OFFSET_STREAM,
    NOISE_STREAM,
    SAMPLE_STREAM,
    STREAM_WORD_COUNT,
    compute_initial_state,
    compute_recording_offset,
    convert_to_normals,
    generate_word,
)
from mixture.simd.scalars import ScalarView, allocate_local_scalars, make_scalar_view

_INPUT, _NOISE, _SYSTEM, _SCENARIO = range(4)
"""Indices into `Signal.components`."""


class GeneratorFunctions(NamedTuple):
    """The device functions of a generator. Each takes `(words, state, parameters)` first.

    Attributes:
        begin_regime: Also takes `(trial, step)`. Call it at each regime's first step, with `state` zeroed at step 0.
        generate_sample: Also takes `(trial, step)`, and returns the regressor, the reference weights, the noise-free
            desired signal, and the noise.
        advance_system: Also takes `step`. Call it after the filters have read the reference weights.
    """

    begin_regime: Any = None
    generate_sample: Any = None
    advance_system: Any = None


def _initialize_stream(words: ScalarView, index: int, seed: int, trial: int, stream: int) -> None:
    offset = STREAM_WORD_COUNT * index
    words[offset], words[offset + 1], words[offset + 2] = compute_initial_state(seed, trial, stream)


def _generate_word(words: ScalarView, index: int, counter: int) -> Any:
    offset = STREAM_WORD_COUNT * index
    a = to_word(words[offset])
    b = to_word(words[offset + 1])
    c = to_word(words[offset + 2])
    word, words[offset], words[offset + 1], words[offset + 2] = generate_word(a, b, c, to_word(counter))
    return word


def _generate_normals(words: ScalarView, index: int, pair_index: int, scale: float) -> tuple[float, float]:
    """Return the next pair of stream `index`, which has generated `pair_index` pairs, times `scale`."""
    radius_bits = _generate_word(words, index, 2 * pair_index)
    angle_bits = _generate_word(words, index, 2 * pair_index + 1)
    first, second = convert_to_normals(radius_bits, angle_bits)
    return scale * first, scale * second


def _store_complex_pair(samples: ScalarView, index: int, pair: tuple[float, float]) -> None:
    samples[index] = complex(pair[0], pair[1])


def _store_real_pair(samples: ScalarView, index: int, pair: tuple[float, float]) -> None:
    samples[2 * index] = pair[0]
    if 2 * index + 1 < len(samples):
        samples[2 * index + 1] = pair[1]


def _read_recording(recording: Any, seed: int, trial: int, stream: int, step: int) -> Any:
    return recording[(compute_recording_offset(len(recording), seed, trial, stream) + step) % len(recording)]


def _make_coefficient_getter(specialization: SignalSpecialization, component_index: int) -> Any:
    offset = [0, *itertools.accumulate(specialization.coefficient_counts)][component_index]
    count = specialization.coefficient_counts[component_index]

    def get_coefficients(parameters: SignalParameters) -> ScalarView:
        return make_scalar_view(parameters.coefficients, offset, count, 1)

    return get_coefficients


def _make_input_functions(specialization: SignalSpecialization) -> tuple[Any, Any]:
    """Return the functions that fill a delay line before the first step, and that generate one step's input."""
    generate_window: Any = specialization.input_class.make_window_generator()
    generate_newest: Any = specialization.input_class.make_sample_generator()
    generate = generate_newest if specialization.delay_line else generate_window
    transforms_history = generate_window is not None
    transforms_step = generate is not None
    get_coefficients = _make_coefficient_getter(specialization, _INPUT)
    store_pair = _store_complex_pair if specialization.is_complex else _store_real_pair
    is_complex = specialization.is_complex
    length = specialization.length
    sizes = specialization.input_sizes
    excitation_offset = specialization.excitation_offset
    has_recording = specialization.has_input_recording
    history_pair_count = length * specialization.component_count // 2
    stream_count = specialization.sample_stream_count

    def fill_history(state: ScalarView, parameters: SignalParameters, trial: int) -> None:
        excitation = state[excitation_offset : excitation_offset + length]
        if has_recording:
            for k in range(length):
                sample = _read_recording(
                    parameters.input_recording, parameters.seed, trial, INPUT_OFFSET_STREAM, -1 - k
                )
                excitation[k] = parameters.input_scale * sample
        else:
            stream = allocate_local_scalars(STREAM_WORD_COUNT, np.uint32(0))
            _initialize_stream(stream, 0, parameters.seed, trial, HISTORY_STREAM)
            for index in range(history_pair_count):
                store_pair(excitation, index, _generate_normals(stream, 0, index, parameters.input_scale))
        if transforms_history:
            generate_window(excitation, state[0:length], get_coefficients(parameters), sizes)

    def generate_input(
        words: ScalarView, state: ScalarView, parameters: SignalParameters, trial: int, step: int, spare_normal: float
    ) -> None:
        """`state` starts at this step's window. A real signal's first sample is the noise pair's `spare_normal`."""
        excitation = state[excitation_offset : excitation_offset + length]
        if has_recording:
            sample = _read_recording(parameters.input_recording, parameters.seed, trial, INPUT_OFFSET_STREAM, step)
            excitation[0] = parameters.input_scale * sample
        else:
            remainder = excitation
            if not is_complex:
                excitation[0] = parameters.input_scale * spare_normal
                remainder = excitation[1:]
            for index in range(stream_count - 1):
                store_pair(remainder, index, _generate_normals(words, 1 + index, step, parameters.input_scale))
        if transforms_step:
            generate(excitation, state[0:length], get_coefficients(parameters), sizes)

    return fill_history, generate_input


def _make_noise_function(specialization: SignalSpecialization) -> Any:
    """Return the function that generates one step's noise from the first sample stream's pair of unit normals."""
    generate: Any = specialization.noise_class.make_sample_generator()
    transforms_noise = generate is not None
    get_coefficients = _make_coefficient_getter(specialization, _NOISE)
    is_complex = specialization.is_complex
    has_recording = specialization.has_noise_recording
    stream_index = specialization.noise_stream_index
    word_count = specialization.noise_word_count
    state_offset = specialization.noise_state_offset
    state_size = specialization.noise_class.state_size

    def transform_noise(
        words: ScalarView, state: ScalarView, parameters: SignalParameters, step: int, normal: Any
    ) -> Any:
        noise_words = allocate_local_scalars(word_count, to_word(0))
        for k in range(word_count):
            noise_words[k] = _generate_word(words, stream_index, word_count * step + k)
        real_state = allocate_local_scalars(state_size, 0.0)
        for k in range(state_size):
            real_state[k] = state[state_offset + k].real
        coefficients = get_coefficients(parameters)
        real = generate(normal.real, parameters.noise_scale, noise_words, 0, real_state, coefficients)
        if is_complex:
            noise = complex(
                real, generate(normal.imag, parameters.noise_scale, noise_words, 1, real_state, coefficients)
            )
        else:
            noise = real
        for k in range(state_size):
            state[state_offset + k] = real_state[k]
        return noise

    def generate_noise(
        words: ScalarView, state: ScalarView, parameters: SignalParameters, trial: int, step: int, pair: Any
    ) -> Any:
        scale = parameters.noise_scale
        if has_recording:
            noise = scale * _read_recording(
                parameters.noise_recording, parameters.seed, trial, NOISE_OFFSET_STREAM, step
            )
        elif is_complex:
            noise = complex(scale * pair[0], scale * pair[1])
        else:
            noise = scale * pair[0]
        if transforms_noise:
            return transform_noise(words, state, parameters, step, noise)
        return noise

    return generate_noise


def _make_system_function(specialization: SignalSpecialization) -> Any:
    """Return `GeneratorFunctions.advance_system`."""
    generate: Any = specialization.system_class.make_weight_generator()
    get_coefficients = _make_coefficient_getter(specialization, _SYSTEM)
    is_complex = specialization.is_complex
    taps = specialization.taps
    weight_offset = specialization.weight_offset
    first_stream = specialization.sample_stream_count
    stream_count = specialization.system_stream_count

    def keep_system(words: ScalarView, state: ScalarView, parameters: SignalParameters, step: int) -> None:
        pass

    def advance_system(words: ScalarView, state: ScalarView, parameters: SignalParameters, step: int) -> None:
        weights = state[weight_offset:]
        coefficients = get_coefficients(parameters)
        for index in range(stream_count):
            first, second = _generate_normals(words, first_stream + index, step, parameters.system_scale)
            if is_complex:
                weights[index] = generate(weights[index], complex(first, second), coefficients)
            else:
                weights[2 * index] = generate(weights[2 * index], first, coefficients)
                if 2 * index + 1 < taps:
                    weights[2 * index + 1] = generate(weights[2 * index + 1], second, coefficients)

    return advance_system if stream_count else keep_system


@synchronized_cache
def make_generator(specialization: SignalSpecialization) -> GeneratorFunctions:
    """Compose the device functions of a signal's components.

    Args:
        specialization: The constants to compile for.

    Returns:
        Plain functions, which become device functions when a kernel that calls them is compiled.
    """
    fill_history, generate_input = _make_input_functions(specialization)
    generate_noise = _make_noise_function(specialization)
    generate_scenario = specialization.scenario_class.make_sample_generator()
    get_scenario_coefficients = _make_coefficient_getter(specialization, _SCENARIO)
    scenario_sizes = specialization.scenario_sizes
    taps = specialization.taps
    length = specialization.length
    delay_line = specialization.delay_line
    shift_period = specialization.shift_period
    excitation_offset = specialization.excitation_offset
    regressor_offset = specialization.regressor_offset
    weight_offset = specialization.weight_offset
    has_reference_weights = specialization.has_reference_weights
    sample_stream_count = specialization.sample_stream_count
    system_stream_count = specialization.system_stream_count
    is_time_varying = system_stream_count > 0
    has_noise_stream = specialization.noise_word_count > 0
    noise_stream_index = specialization.noise_stream_index

    def begin_regime(words: ScalarView, state: ScalarView, parameters: SignalParameters, trial: int, step: int) -> None:
        if not step:
            for index in range(sample_stream_count):
                _initialize_stream(words, index, parameters.seed, trial, SAMPLE_STREAM + index)
            for index in range(system_stream_count):
                _initialize_stream(words, sample_stream_count + index, parameters.seed, trial, DRIFT_STREAM + index)
            if has_noise_stream:
                _initialize_stream(words, noise_stream_index, parameters.seed, trial, NOISE_STREAM)
            if delay_line:
                fill_history(state, parameters, trial)
        if is_time_varying:
            weights = state[weight_offset : weight_offset + taps]
            load_regime_weights(weights, parameters.weights, parameters.gain, parameters.replaces_system)

    def advance_delay_lines(state: ScalarView, step: int) -> int:
        """Return the offset of this step's newest sample within each line."""
        newest = shift_period - 1 - step % shift_period
        if newest == shift_period - 1:
            for k in range(length - 1, -1, -1):
                state[shift_period + k] = state[k]
                if excitation_offset:
                    state[excitation_offset + shift_period + k] = state[excitation_offset + k]
                if regressor_offset:
                    state[regressor_offset + shift_period + k] = state[regressor_offset + k]
        return newest

    def generate_sample(
        words: ScalarView, state: ScalarView, parameters: SignalParameters, trial: int, step: int
    ) -> tuple[Any, Any, Any, Any]:
        pair = _generate_normals(words, 0, step, 1.0)
        newest = advance_delay_lines(state, step) if delay_line else 0
        generate_input(words, state[newest:], parameters, trial, step, pair[1])
        noise = generate_noise(words, state, parameters, trial, step, pair)
        inputs = state[newest : newest + length]
        regressor = state[regressor_offset + newest : regressor_offset + newest + length]
        if is_time_varying:
            weights = state[weight_offset : weight_offset + length]
        else:
            weights = make_scalar_view(parameters.weights, 0, length, 1)
        output = compute_dot_product(weights, 0, inputs, 0, taps)
        coefficients = get_scenario_coefficients(parameters)
        target, target_noise = generate_scenario(inputs, output, noise, regressor, coefficients, scenario_sizes)
        if has_reference_weights:
            return regressor, make_scalar_view(parameters.reference_weights, 0, length, 1), target, target_noise
        return regressor, weights, target, target_noise

    return GeneratorFunctions(begin_regime, generate_sample, _make_system_function(specialization))
