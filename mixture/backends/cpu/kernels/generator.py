"""The kernels that generate one segment of a signal, for one trial in each lane.

They fill the buffers with random numbers and samples of recordings, and call the components' loops in the order that
`mixture.signals.generation` gives. Each is a cfunc of
`(descriptor_address, first_trial, start, step_count, regime, opens_regime)`.
"""

from typing import Any

from mixture.backends.cpu.descriptors import REGRESSOR_OFFSET, REGRESSOR_STRIDE, SYSTEM_OFFSET
from mixture.backends.cpu.generator_descriptors import (
    NEWEST_INDEX,
    PREVIOUS_STEP_COUNT,
    GeneratorDescriptor,
    InputDescriptor,
)
from mixture.backends.cpu.kernels.components import compile_scalar_function
from mixture.backends.cpu.kernels.convolution import UNROLLED_STEP_COUNT, compute_five_outputs
from mixture.backends.cpu.kernels.random import (
    generate_normal_pairs,
    get_stream,
    initialize_streams,
    read_recording,
)
from mixture.jit.compiler import compile_cfunc, jit_function, jit_inline, synchronized_cache
from mixture.signals.filtering import compute_dot_product
from mixture.signals.generation import GAIN, NOISE_SCALE, REGIME_FIELD_COUNT, REPLACES_SYSTEM, load_regime_weights
from mixture.signals.random import (
    DRIFT_STREAM,
    HISTORY_STREAM,
    INPUT_OFFSET_STREAM,
    NOISE_OFFSET_STREAM,
    NOISE_STREAM,
    SAMPLE_STREAM,
    STREAM_WORD_COUNT,
)
from mixture.signals.scenarios import Scenario
from mixture.simd.casting import cast_vectors
from mixture.simd.descriptors import call_cfunc, load_descriptor
from mixture.simd.lanes import LANE_COUNT, NARROW_LANE_COUNT
from mixture.simd.vectors import VectorView, slice_lanes, slice_vectors


@jit_inline
def _generate_normals(
    generator: GeneratorDescriptor, start: int, step_count: int, noise_scale: float, component_count: int
) -> int:
    """Fill `normals`, copy the noise's to `buffers.noises`, and return the number of field vectors for each step."""
    stream_count = len(generator.sample_streams) // STREAM_WORD_COUNT
    real_stride = 2 * stream_count
    output = cast_vectors(generator.normals, 0.0)
    input_scale = generator.input.scale
    for index in range(stream_count):
        first_scale = noise_scale if index == 0 else input_scale
        second_scale = first_scale if component_count == 2 else input_scale
        stream = get_stream(generator.sample_streams, index)
        generate_normal_pairs(stream, start, step_count, output, 2 * index, real_stride, first_scale, second_scale)
    stride = real_stride // component_count
    for t in range(step_count):
        generator.buffers.noises[t] = generator.normals[t * stride]
    return stride


@jit_inline
def _compute_outputs(generator: GeneratorDescriptor, step_count: int, regime: int) -> None:
    """Compute a fixed system's outputs, one step at a time."""
    buffers = generator.buffers
    weights = generator.system.regime_weights[regime * generator.length :]
    offset = buffers.cursor[REGRESSOR_OFFSET]
    stride = buffers.cursor[REGRESSOR_STRIDE]
    for t in range(step_count):
        buffers.outputs[t] = compute_dot_product(weights, 0, generator.input.windows, offset + t * stride, buffers.taps)


@jit_function
def _convolve_delay_line(
    weights: Any, taps: int, delay_line: VectorView, offset: int, outputs: VectorView, step_count: int
) -> None:
    """Compute a fixed system's outputs, five steps at a time. Up to four elements after `step_count` are written."""
    for lane in range(0, LANE_COUNT, NARROW_LANE_COUNT):
        y = slice_lanes(outputs, lane, NARROW_LANE_COUNT)
        x = slice_lanes(delay_line, lane, NARROW_LANE_COUNT)
        for t in range(0, step_count, UNROLLED_STEP_COUNT):
            newest = offset - t - (UNROLLED_STEP_COUNT - 1)
            samples = slice_vectors(x, newest, len(x) - newest)
            y[t], y[t + 1], y[t + 2], y[t + 3], y[t + 4] = compute_five_outputs(weights, 0, taps, samples)


@jit_function
def _copy_vectors(buffer: VectorView, source: int, destination: int, count: int) -> None:
    """Copy within `buffer`. If the ranges overlap, `destination` must be the higher index."""
    for k in range(count - 1, -1, -1):
        buffer[destination + k] = buffer[source + k]


@jit_inline
def _fill_history(source: InputDescriptor, seed: int, first_trial: int, history: VectorView) -> None:
    """Fill a delay line's excitation for the steps before the first."""
    if len(source.recording):
        first_step = -len(history)
        read_recording(source.recording, source.scale, seed, first_trial, INPUT_OFFSET_STREAM, first_step, history, -1)
    else:
        output = cast_vectors(history, 0.0)
        initialize_streams(source.history_stream, seed, first_trial, HISTORY_STREAM)
        generate_normal_pairs(source.history_stream, 0, len(output) // 2, output, 0, 2, source.scale, source.scale)


@jit_inline
def _extend_delay_line(
    generator: GeneratorDescriptor, first_trial: int, start: int, step_count: int, normal_stride: int
) -> int:
    """Add a segment's excitation to the delay line, and return the index of its first step's sample.

    Newer samples have lower indices, so that every window is contiguous. When the start of the buffer is reached, the
    current window is copied back to its end.
    """
    source = generator.input
    length = generator.length
    end_offset = len(source.windows) - length
    newest = generator.position[NEWEST_INDEX]
    if not start:
        newest = end_offset
        _fill_history(source, generator.seed, first_trial, slice_vectors(source.excitation, newest, length))
        if generator.scenario.has_own_regressor:
            for k in range(length):
                generator.buffers.regressors[newest + k] = 0.0
    elif newest < step_count + UNROLLED_STEP_COUNT:
        _copy_vectors(source.windows, newest, end_offset, length)
        if source.has_state:
            _copy_vectors(source.excitation, newest, end_offset, length)
        if generator.scenario.has_own_regressor:
            _copy_vectors(generator.buffers.regressors, newest, end_offset, length)
        newest = end_offset
    samples = slice_vectors(source.excitation, newest - step_count, step_count)
    if len(source.recording):
        seed = generator.seed
        read_recording(source.recording, source.scale, seed, first_trial, INPUT_OFFSET_STREAM, start, samples, -1)
    else:
        for t in range(step_count):
            samples[step_count - 1 - t] = generator.normals[t * normal_stride + 1]
    generator.position[NEWEST_INDEX] = newest - step_count
    return int(newest - 1)


@jit_inline
def _prepare_noise(generator: GeneratorDescriptor, first_trial: int, start: int, step_count: int, scale: float) -> None:
    """Supply the noise's recorded samples, and initialize the stream of its words."""
    noise = generator.noise
    if len(noise.recording):
        samples = slice_vectors(generator.buffers.noises, 0, step_count)
        read_recording(noise.recording, scale, generator.seed, first_trial, NOISE_OFFSET_STREAM, start, samples, 1)
    if not start:
        initialize_streams(noise.stream, generator.seed, first_trial, NOISE_STREAM)


@jit_inline
def _prepare_trajectory(
    generator: GeneratorDescriptor, first_trial: int, start: int, step_count: int, regime: int, opens_regime: int
) -> None:
    """Put a time-varying system's current weights in the trajectory's first row, and normals in the others."""
    system = generator.system
    taps = generator.buffers.taps
    if start:
        _copy_vectors(system.trajectory, generator.position[PREVIOUS_STEP_COUNT] * system.stride, 0, taps)
    else:
        initialize_streams(system.streams, generator.seed, first_trial, DRIFT_STREAM)
    generator.position[PREVIOUS_STEP_COUNT] = step_count
    if opens_regime:
        change = generator.regimes[regime * REGIME_FIELD_COUNT :]
        weights = slice_vectors(system.trajectory, 0, taps)
        regime_weights = system.regime_weights[regime * generator.length :]
        load_regime_weights(weights, regime_weights, change[GAIN], change[REPLACES_SYSTEM])
    output = cast_vectors(slice_vectors(system.trajectory, system.stride, step_count * system.stride), 0.0)
    real_stride = len(output) // step_count
    for index in range(len(system.streams) // STREAM_WORD_COUNT):
        stream = get_stream(system.streams, index)
        generate_normal_pairs(stream, start, step_count, output, 2 * index, real_stride, system.scale, system.scale)


@synchronized_cache
def compile_white_generator(is_complex: bool) -> Any:
    """Compile the specialization for `Signal.is_white_stationary`, which compiles sooner than the general kernel.

    Args:
        is_complex: Whether the signal is complex.

    Returns:
        The cfunc.
    """
    dtype_tag = 0j if is_complex else 0.0
    component_count = 2 if is_complex else 1

    def generate_white_segment(
        descriptor_address: int, first_trial: int, start: int, step_count: int, regime: int, opens_regime: int
    ) -> None:
        generator = load_descriptor(descriptor_address, GeneratorDescriptor, dtype_tag)
        if not start:
            initialize_streams(generator.sample_streams, generator.seed, first_trial, SAMPLE_STREAM)
        _generate_normals(generator, start, step_count, generator.regimes[NOISE_SCALE], component_count)
        _compute_outputs(generator, step_count, 0)

    return compile_cfunc(generate_white_segment, is_complex)


@synchronized_cache
def compile_generator(scenario_class: type[Scenario], is_complex: bool) -> Any:
    """Compile the general kernel.

    Args:
        scenario_class: The scenario. The other components are called through the descriptor.
        is_complex: Whether the signal is complex.

    Returns:
        The cfunc.
    """
    generate_scenario = compile_scalar_function(scenario_class.make_sample_generator)
    dtype_tag = 0j if is_complex else 0.0
    component_count = 2 if is_complex else 1

    def generate_segment(
        descriptor_address: int, first_trial: int, start: int, step_count: int, regime: int, opens_regime: int
    ) -> None:
        generator = load_descriptor(descriptor_address, GeneratorDescriptor, dtype_tag)
        buffers = generator.buffers
        arguments = descriptor_address, start, step_count, regime
        noise_scale = generator.regimes[regime * REGIME_FIELD_COUNT + NOISE_SCALE]
        if not start:
            initialize_streams(generator.sample_streams, generator.seed, first_trial, SAMPLE_STREAM)
        normal_stride = _generate_normals(generator, start, step_count, noise_scale, component_count)

        if generator.input.is_delay_line:
            buffers.cursor[REGRESSOR_OFFSET] = _extend_delay_line(
                generator, first_trial, start, step_count, normal_stride
            )
        if generator.input.kernel_address:
            call_cfunc(generator.input.kernel_address, arguments)

        _prepare_noise(generator, first_trial, start, step_count, noise_scale)
        if generator.noise.kernel_address:
            call_cfunc(generator.noise.kernel_address, arguments)

        offset = buffers.cursor[REGRESSOR_OFFSET]
        stride = buffers.cursor[REGRESSOR_STRIDE]
        buffers.cursor[SYSTEM_OFFSET] = regime * generator.length
        if generator.system.kernel_address:
            _prepare_trajectory(generator, first_trial, start, step_count, regime, opens_regime)
            call_cfunc(generator.system.kernel_address, arguments)
        elif generator.system.uses_five_outputs:
            weights = generator.system.regime_weights[regime * generator.length :]
            _convolve_delay_line(weights, buffers.taps, generator.input.windows, offset, buffers.outputs, step_count)
        else:
            _compute_outputs(generator, step_count, regime)

        scenario = generator.scenario
        for t in range(step_count):
            inputs = slice_vectors(generator.input.windows, offset + t * stride, generator.length)
            regressor = slice_vectors(buffers.regressors, offset + t * stride, generator.length)
            buffers.outputs[t], buffers.noises[t] = generate_scenario(
                inputs, buffers.outputs[t], buffers.noises[t], regressor, scenario.coefficients, scenario.sizes
            )

    return compile_cfunc(generate_segment, scenario_class.__name__, is_complex)
