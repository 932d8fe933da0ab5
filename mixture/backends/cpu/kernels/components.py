"""The loops that run a component's scalar function over the steps of a segment.

Each is a cfunc of `(descriptor_address, start, step_count, regime)`, which the generator calls by its address. So a
study compiles one small kernel for each component that it uses, rather than one for each combination.
"""

from collections.abc import Callable
from typing import Any

from mixture.backends.cpu.descriptors import REGRESSOR_OFFSET, REGRESSOR_STRIDE
from mixture.backends.cpu.generator_descriptors import GeneratorDescriptor
from mixture.jit.compiler import compile_cfunc, jit_inline, synchronized_cache
from mixture.signals.component import ScalarFunction
from mixture.signals.filtering import compute_dot_product
from mixture.signals.generation import NOISE_SCALE, REGIME_FIELD_COUNT
from mixture.signals.inputs import Input
from mixture.signals.noise.base import Noise
from mixture.signals.random import generate_word
from mixture.signals.systems import SystemModel
from mixture.simd.casting import cast_vectors
from mixture.simd.descriptors import load_descriptor
from mixture.simd.vectors import slice_vectors


@synchronized_cache
def compile_scalar_function(make_function: Callable[[], ScalarFunction | None]) -> Any:
    """Make a component's scalar function callable from kernels.

    Args:
        make_function: One of the component's static `make_*` methods.

    Returns:
        The function, or `None` if the component has none.
    """
    function = make_function()
    if function is None:
        return None
    if "<locals>" in function.__qualname__:
        # Numba's cache key pickles a kernel's closure. A local function would be pickled with the intrinsics that it
        # calls, whose pickles differ in every process. An attribute of a module is pickled by its name.
        function.__qualname__ = f"{make_function.__module__}.{make_function.__qualname__}".replace(".", "_")
        function.__module__ = __name__
        globals()[function.__qualname__] = function
    return jit_inline(function)


@synchronized_cache
def compile_input(input_class: type[Input], is_complex: bool, delay_line: bool) -> Any:
    """Compile the loop that transforms a segment's excitation into the input.

    Args:
        input_class: The component.
        is_complex: Whether the signal is complex.
        delay_line: Whether the regressor is a delay line.

    Returns:
        The cfunc, or `None` if the input is its excitation.
    """
    generate_window = compile_scalar_function(input_class.make_window_generator)
    generate = compile_scalar_function(input_class.make_sample_generator) if delay_line else generate_window
    transforms_history = delay_line and generate_window is not None
    transforms_step = generate is not None
    if not transforms_history and not transforms_step:
        return None
    dtype_tag = 0j if is_complex else 0.0

    def generate_input(descriptor_address: int, start: int, step_count: int, regime: int) -> None:
        generator = load_descriptor(descriptor_address, GeneratorDescriptor, dtype_tag)
        source = generator.input
        offset = generator.buffers.cursor[REGRESSOR_OFFSET]
        stride = generator.buffers.cursor[REGRESSOR_STRIDE]
        if transforms_history:  # noqa: SIM102 (Numba removes a branch only if its whole condition is constant.)
            if not start:
                excitation = slice_vectors(source.excitation, offset + 1, generator.length)
                window = slice_vectors(source.windows, offset + 1, generator.length)
                generate_window(excitation, window, source.coefficients, source.sizes)
        if transforms_step:
            for t in range(step_count):
                excitation = slice_vectors(source.excitation, offset + t * stride, generator.length)
                window = slice_vectors(source.windows, offset + t * stride, generator.length)
                generate(excitation, window, source.coefficients, source.sizes)

    return compile_cfunc(generate_input, input_class.__name__, is_complex, delay_line)


@synchronized_cache
def compile_noise(noise_class: type[Noise], is_complex: bool, word_count: int) -> Any:
    """Compile the loop that transforms a segment's noise excitation in place.

    Args:
        noise_class: The component.
        is_complex: Whether the signal is complex.
        word_count: The number of random words for each step.

    Returns:
        The cfunc, or `None` if the noise is its excitation.
    """
    generate = compile_scalar_function(noise_class.make_sample_generator)
    if generate is None:
        return None
    dtype_tag = 0j if is_complex else 0.0
    component_count = 2 if is_complex else 1

    def generate_noise(descriptor_address: int, start: int, step_count: int, regime: int) -> None:
        generator = load_descriptor(descriptor_address, GeneratorDescriptor, dtype_tag)
        noise = generator.noise
        scale = generator.regimes[regime * REGIME_FIELD_COUNT + NOISE_SCALE]
        samples = cast_vectors(generator.buffers.noises, 0.0)
        if not start:
            for k in range(len(noise.state)):
                noise.state[k] = 0.0
        words = noise.words
        a = noise.stream[0]
        b = noise.stream[1]
        c = noise.stream[2]
        for t in range(step_count):
            for k in range(word_count):
                words[k], a, b, c = generate_word(a, b, c, (start + t) * word_count + k)
            for component in range(component_count):
                index = t * component_count + component
                samples[index] = generate(samples[index], scale, words, component, noise.state, noise.coefficients)
        noise.stream[0] = a
        noise.stream[1] = b
        noise.stream[2] = c

    return compile_cfunc(generate_noise, noise_class.__name__, is_complex, word_count)


@synchronized_cache
def compile_system(system_class: type[SystemModel], is_complex: bool) -> Any:
    """Compile the loop that advances a time-varying system over a segment, and computes its outputs.

    It expects the current weights in the trajectory's first row, and each step's normals in the next step's row.

    Args:
        system_class: The component.
        is_complex: Whether the signal is complex.

    Returns:
        The cfunc, or `None` if the system is fixed.
    """
    generate = compile_scalar_function(system_class.make_weight_generator)
    if generate is None:
        return None
    dtype_tag = 0j if is_complex else 0.0

    def advance_system(descriptor_address: int, start: int, step_count: int, regime: int) -> None:
        generator = load_descriptor(descriptor_address, GeneratorDescriptor, dtype_tag)
        system = generator.system
        taps = generator.buffers.taps
        offset = generator.buffers.cursor[REGRESSOR_OFFSET]
        stride = generator.buffers.cursor[REGRESSOR_STRIDE]
        for t in range(step_count):
            weights = slice_vectors(system.trajectory, t * system.stride, system.stride)
            next_weights = slice_vectors(system.trajectory, (t + 1) * system.stride, system.stride)
            output = compute_dot_product(weights, 0, generator.input.windows, offset + t * stride, taps)
            generator.buffers.outputs[t] = output
            for k in range(taps):
                next_weights[k] = generate(weights[k], next_weights[k], system.coefficients)
            if not is_complex and taps % 2:  # The second normal of the last pair was stored in the padding.
                next_weights[taps] = 0.0

    return compile_cfunc(advance_system, system_class.__name__, is_complex)
