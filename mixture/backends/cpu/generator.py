"""Allocate the buffers of a signal's generator, and select its kernels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mixture.backends.cpu.arena import BufferArena
from mixture.backends.cpu.descriptors import (
    CURSOR_LENGTH,
    REGRESSOR_OFFSET,
    REGRESSOR_STRIDE,
    SYSTEM_STRIDE,
    SignalBuffers,
)
from mixture.backends.cpu.generator_descriptors import (
    POSITION_LENGTH,
    GeneratorDescriptor,
    InputDescriptor,
    NoiseDescriptor,
    ScenarioDescriptor,
    SystemDescriptor,
)
from mixture.backends.cpu.kernels.components import compile_input, compile_noise, compile_system
from mixture.backends.cpu.kernels.convolution import UNROLLED_STEP_COUNT
from mixture.backends.cpu.kernels.generator import compile_generator, compile_white_generator
from mixture.signals.generation import GeneratorLayout, GeneratorParameters, compute_generator_parameters
from mixture.signals.random import STREAM_WORD_COUNT
from mixture.signals.spec import Signal
from mixture.simd.descriptors import View
from mixture.simd.vectors import VECTOR_BYTES

_MAX_SEGMENT_BYTES = 128 * 1024
"""A bound on a segment's normals, so that they stay in cache."""

_HISTORY_LENGTH = 2 * UNROLLED_STEP_COUNT
"""The samples older than the regressor that the kernels for long filters read."""

_MIN_SPARE_LENGTH = 64
"""The minimum number of samples that a delay line's buffer accepts between two copies of its window."""


@dataclass(frozen=True)
class CpuGenerator:
    """A signal's generator, ready to be called from a kernel.

    Attributes:
        segment_length: The maximum `step_count` of one call.
        buffers: Where each call leaves its segment.
        kernel_address: A cfunc of `(descriptor_address, first_trial, start, step_count, regime, opens_regime)`. A
            block of trials starts with `start` = 0, and its segments are consecutive and lie within one regime.
        descriptor_address: Its first argument.
    """

    segment_length: int
    buffers: SignalBuffers
    kernel_address: int
    descriptor_address: int


def create_generator(
    signal: Signal,
    filter_taps: int,
    window: int,
    max_segment_length: int,
    arena: BufferArena,
    *,
    specialize: bool = True,
) -> CpuGenerator:
    """Allocate a signal's generator, and compile the kernels that it needs.

    Args:
        signal: The signal.
        filter_taps: The length of the longest filter that runs on it.
        window: The timeline's window length. A segment is a multiple of it where possible.
        max_segment_length: The caller's bound on the steps of a segment.
        arena: The owner of the buffers.
        specialize: Whether to use the kernels for white signals and for five outputs at a time where they apply.
            They differ from the general kernel only by rounding.

    Returns:
        The generator, which is valid as long as `arena` exists.
    """
    layout = GeneratorLayout.from_signal(signal, filter_taps, _HISTORY_LENGTH)
    parameters = compute_generator_parameters(signal, layout.length)
    segment_length = _compute_segment_length(layout, window, max_segment_length)
    normal_stride = 2 * layout.sample_stream_count // layout.component_count
    normals = arena.allocate_vectors(segment_length * normal_stride)
    source = _allocate_input(layout, parameters, normals, arena)
    system = _allocate_system(layout, parameters, segment_length, specialize, arena)
    has_own_regressor = layout.scenario_class.has_own_regressor

    cursor = np.zeros(CURSOR_LENGTH, np.int64)
    cursor[REGRESSOR_OFFSET] = 1  # After the noise's normal. On a delay line, the kernel sets it.
    cursor[REGRESSOR_STRIDE] = -1 if layout.delay_line else normal_stride
    reference_weights = system.regime_weights
    if layout.has_reference_weights:
        reference_weights = arena.make_view(parameters.reference_weights)
    else:
        cursor[SYSTEM_STRIDE] = system.stride
    buffers = SignalBuffers(
        taps=layout.taps,
        cursor=arena.make_view(cursor),
        regressors=arena.allocate_vectors(source.windows.length) if has_own_regressor else source.windows,
        systems=reference_weights,
        drifting_systems=system.trajectory,
        outputs=arena.allocate_vectors(segment_length + UNROLLED_STEP_COUNT),
        noises=arena.allocate_vectors(segment_length, page_offset=1),
    )
    descriptor = GeneratorDescriptor(
        seed=signal.seed,
        length=layout.length,
        regimes=arena.make_view(parameters.regimes),
        position=arena.make_view(np.zeros(POSITION_LENGTH, np.int64)),
        sample_streams=_allocate_words(STREAM_WORD_COUNT * layout.sample_stream_count, arena),
        normals=normals,
        buffers=buffers,
        input=source,
        noise=_allocate_noise(layout, parameters, arena),
        system=system,
        scenario=ScenarioDescriptor(
            coefficients=arena.make_view(parameters.scenario_coefficients),
            sizes=arena.make_view(np.array(layout.scenario_sizes, np.int64)),
            has_own_regressor=has_own_regressor,
        ),
    )
    if specialize and signal.is_white_stationary:
        kernel = compile_white_generator(layout.is_complex)
    else:
        kernel = compile_generator(layout.scenario_class, layout.is_complex)
    return CpuGenerator(segment_length, buffers, kernel.address, arena.store(descriptor))


def _compute_segment_length(layout: GeneratorLayout, window: int, max_segment_length: int) -> int:
    """Return as many steps as fit in cache, rounded down to whole windows if there is at least one."""
    vector_count = 2 * layout.sample_stream_count
    if layout.system_stream_count:
        vector_count += layout.length * layout.component_count
    step_count = int(np.clip(_MAX_SEGMENT_BYTES // (vector_count * VECTOR_BYTES), 1, max_segment_length))
    return step_count // window * window if window <= step_count else step_count


def _allocate_words(count: int, arena: BufferArena) -> View:
    if not count:
        return View()
    return View(arena.allocate_real_vectors((count + 1) // 2).address, count)


def _get_address(kernel: Any) -> int:
    return 0 if kernel is None else int(kernel.address)


def _allocate_input(
    layout: GeneratorLayout, parameters: GeneratorParameters, normals: View, arena: BufferArena
) -> InputDescriptor:
    windows = normals
    history_stream = View()
    if layout.delay_line:
        windows = arena.allocate_vectors(layout.length + max(layout.length // 4, _MIN_SPARE_LENGTH))
        history_stream = _allocate_words(STREAM_WORD_COUNT, arena)
    return InputDescriptor(
        kernel_address=_get_address(compile_input(layout.input_class, layout.is_complex, layout.delay_line)),
        scale=parameters.input_scale,
        coefficients=arena.make_view(parameters.input_coefficients),
        sizes=arena.make_view(np.array(layout.input_sizes, np.int64)),
        is_delay_line=layout.delay_line,
        has_state=layout.has_input_state,
        windows=windows,
        excitation=arena.allocate_vectors(windows.length) if layout.has_input_state else windows,
        history_stream=history_stream,
        recording=arena.make_view(parameters.input_recording),
    )


def _allocate_noise(layout: GeneratorLayout, parameters: GeneratorParameters, arena: BufferArena) -> NoiseDescriptor:
    state_size = layout.noise_class.state_size
    kernel = compile_noise(layout.noise_class, layout.is_complex, layout.noise_word_count)
    return NoiseDescriptor(
        kernel_address=_get_address(kernel),
        coefficients=arena.make_view(parameters.noise_coefficients),
        state=arena.allocate_real_vectors(state_size) if state_size else View(),
        words=_allocate_words(layout.noise_word_count, arena),
        stream=_allocate_words(STREAM_WORD_COUNT, arena) if kernel is not None else View(),
        recording=arena.make_view(parameters.noise_recording),
    )


def _allocate_system(
    layout: GeneratorLayout, parameters: GeneratorParameters, segment_length: int, specialize: bool, arena: BufferArena
) -> SystemDescriptor:
    stride = 0
    trajectory = View()
    if layout.system_stream_count:
        stride = layout.length + layout.length % 2  # Real normals are stored in pairs.
        trajectory = arena.allocate_vectors((segment_length + 1) * stride)
    return SystemDescriptor(
        kernel_address=_get_address(compile_system(layout.system_class, layout.is_complex)),
        scale=parameters.system_scale,
        coefficients=arena.make_view(parameters.system_coefficients),
        uses_five_outputs=specialize and layout.delay_line,
        regime_weights=arena.make_view(parameters.weights),
        trajectory=trajectory,
        stride=stride,
        streams=_allocate_words(STREAM_WORD_COUNT * layout.system_stream_count, arena),
    )
