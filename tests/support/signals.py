"""The random numbers and signals that a simulation sees, as NumPy arrays."""

import ctypes
import itertools
from typing import NamedTuple

import numba
import numpy as np

from mixture.backends.cpu.arena import BufferArena
from mixture.backends.cpu.descriptors import REGRESSOR_OFFSET, REGRESSOR_STRIDE, SYSTEM_OFFSET, SYSTEM_STRIDE
from mixture.backends.cpu.generator import create_generator
from mixture.backends.cpu.kernels.random import generate_normal_pairs, get_stream, initialize_streams
from mixture.signals.random import SAMPLE_STREAM, STREAM_WORD_COUNT
from mixture.simd.lanes import LANE_COUNT
from mixture.simd.vectors import allocate_vectors, make_vector_view

ARMA = {"b": [1, 0.6, -0.3], "a": [2, -1.2, 0.8]}
"""An `input_filter` with both poles and zeros."""


def generate_normals(seed, trials, steps, streams, first_stream=SAMPLE_STREAM):
    """Generate the unit normals of consecutive streams.

    Args:
        seed: The signal's seed.
        trials: The number of trials, from trial 0.
        steps: The number of pairs from each stream.
        streams: The number of streams.
        first_stream: The number of the first stream.

    Returns:
        [step, trial, 2 · streams].
    """
    blocks = []
    for first_trial in range(0, trials, LANE_COUNT):
        state = allocate_vectors(STREAM_WORD_COUNT * streams)
        output = allocate_vectors(steps * 2 * streams)
        _fill_normals(state.ctypes.data, output.ctypes.data, streams, steps, seed, first_trial, first_stream)
        blocks.append(output.reshape(steps, 2 * streams, LANE_COUNT).transpose(0, 2, 1))
    return np.concatenate(blocks, axis=1)[:, :trials]


@numba.njit
def _fill_normals(state_address, output_address, stream_count, steps, seed, first_trial, first_stream):
    streams = make_vector_view(state_address, STREAM_WORD_COUNT * stream_count, np.uint32(0))
    output = make_vector_view(output_address, steps * 2 * stream_count, 0.0)
    initialize_streams(streams, seed, first_trial, first_stream)
    for index in range(stream_count):
        generate_normal_pairs(get_stream(streams, index), 0, steps, output, 2 * index, 2 * stream_count, 1.0, 1.0)


def generate_white_signals(trials, steps, taps, is_complex, noise_variance, seed=0):
    """Reconstruct the regressors and the noise of a white signal from its streams.

    Args:
        trials: The number of trials, from trial 0.
        steps: The number of steps.
        taps: The regressor's length.
        is_complex: Whether the signal is complex.
        noise_variance: σ².
        seed: The signal's seed.

    Returns:
        The regressors as [step, trial, tap], and the noise as [step, trial].
    """
    normals = generate_normals(seed, trials, steps, taps + 1)
    if is_complex:
        normals = (normals[..., ::2] + 1j * normals[..., 1::2]) / np.sqrt(2)
    return normals[..., 1 : taps + 1], noise_variance**0.5 * normals[..., 0]


class GeneratedSignal(NamedTuple):
    """What the CPU's generator gives to the filters.

    Attributes:
        regressors: [step, trial, tap].
        reference_weights: [step, trial, tap].
        targets: [step, trial]; the noise-free desired signal.
        noises: [step, trial].
    """

    regressors: np.ndarray
    reference_weights: np.ndarray
    targets: np.ndarray
    noises: np.ndarray


def run_generator(signal, block_count=1, max_segment_length=15, specialize=True):
    """Run the CPU's generator without any filter.

    Args:
        signal: A `Signal`, whose `steps` is set.
        block_count: The number of blocks of `LANE_COUNT` trials.
        max_segment_length: The bound on the steps of a segment.
        specialize: See `create_generator`.

    Returns:
        A `GeneratedSignal`.
    """
    arena = BufferArena(signal.is_complex)
    generator = create_generator(signal, signal.taps, 1, max_segment_length, arena, specialize=specialize)
    kernel = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 6)(generator.kernel_address)
    regime_edges = [0, *signal.change_steps, signal.steps]
    blocks = []
    for block in range(block_count):
        segments = []
        for regime, (first_step, end_step) in enumerate(itertools.pairwise(regime_edges)):
            for start in range(first_step, end_step, generator.segment_length):
                step_count = min(generator.segment_length, end_step - start)
                kernel(generator.descriptor_address, block * LANE_COUNT, start, step_count, regime, start == first_step)
                segments.append(_read_segment(generator.buffers, step_count, signal.is_complex))
        blocks.append([np.concatenate(arrays) for arrays in zip(*segments, strict=True)])
    return GeneratedSignal(*(np.concatenate(arrays, axis=1) for arrays in zip(*blocks, strict=True)))


def _copy_scalars(address, count, dtype):
    return np.frombuffer(ctypes.string_at(address, count * np.dtype(dtype).itemsize), dtype)


def _copy_vectors(view, is_complex):
    """Return [vector, lane]."""
    if not is_complex:
        return _copy_scalars(view.address, view.length * LANE_COUNT, float).reshape(-1, LANE_COUNT)
    components = _copy_scalars(view.address, view.length * 2 * LANE_COUNT, float).reshape(-1, 2, LANE_COUNT)
    return components[:, 0] + 1j * components[:, 1]


def _read_segment(buffers, step_count, is_complex):
    cursor = _copy_scalars(*buffers.cursor, np.int64)
    steps = np.arange(step_count)[:, None]
    taps = np.arange(buffers.taps)
    indices = cursor[REGRESSOR_OFFSET] + steps * cursor[REGRESSOR_STRIDE] + taps
    regressors = _copy_vectors(buffers.regressors, is_complex)[indices].swapaxes(1, 2)
    if cursor[SYSTEM_STRIDE]:
        weights = _copy_vectors(buffers.drifting_systems, is_complex)[steps * cursor[SYSTEM_STRIDE] + taps].swapaxes(
            1, 2
        )
    else:
        systems = _copy_scalars(*buffers.systems, complex if is_complex else float)
        weights = np.broadcast_to(systems[cursor[SYSTEM_OFFSET] + taps], regressors.shape)
    targets = _copy_vectors(buffers.outputs, is_complex)[:step_count]
    noises = _copy_vectors(buffers.noises, is_complex)[:step_count]
    return regressors, weights, targets, noises
