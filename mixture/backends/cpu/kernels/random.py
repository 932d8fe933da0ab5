"""Random numbers and samples of recordings in bulk: many steps at a time, with one trial in each lane."""

from typing import Any

import numpy as np

from mixture.jit.compiler import jit_function, jit_inline
from mixture.signals.random import (
    STREAM_WORD_COUNT,
    compute_initial_state,
    compute_normal_pair,
    compute_recording_offset,
    compute_squared_radius,
    generate_word,
)
from mixture.simd.casting import cast_vectors
from mixture.simd.instructions import cast_bits_to_float32, cast_float32_to_bits, convert_to_float64
from mixture.simd.lanes import LANE_COUNT
from mixture.simd.vectors import VectorView, slice_lanes, slice_vectors


@jit_inline
def get_stream(streams: VectorView, index: int) -> VectorView:
    """Select one stream's state.

    Args:
        streams: `STREAM_WORD_COUNT` word vectors for each stream.
        index: The stream's position in `streams`.

    Returns:
        Its `STREAM_WORD_COUNT` word vectors.
    """
    return slice_vectors(streams, STREAM_WORD_COUNT * index, STREAM_WORD_COUNT)


@jit_function
def initialize_streams(streams: VectorView, seed: int, first_trial: int, first_stream: int) -> None:
    """Set consecutive streams to their initial states.

    Args:
        streams: Receives `STREAM_WORD_COUNT` word vectors for each stream.
        seed: The signal's seed.
        first_trial: The trial in lane 0.
        first_stream: The number of the first stream.
    """
    for lane in range(LANE_COUNT):
        for index in range(len(streams) // STREAM_WORD_COUNT):
            state = slice_lanes(get_stream(streams, index), lane, 1)
            state[0], state[1], state[2] = compute_initial_state(seed, first_trial + lane, first_stream + index)


@jit_function
def generate_normal_pairs(
    stream: VectorView,
    first_pair: int,
    pair_count: int,
    output: VectorView,
    offset: int,
    stride: int,
    first_scale: float,
    second_scale: float,
) -> None:
    """Generate pairs of scaled normals from one stream.

    Three short passes over the output's own memory keep more instructions in flight than one long pass.

    Args:
        stream: The stream's state, which is advanced.
        first_pair: The number of pairs that it has generated.
        pair_count: The number of pairs to generate.
        output: Real vectors. Pair i is stored at `offset + i * stride` and the next index.
        offset: See `output`.
        stride: See `output`.
        first_scale: The factor on each pair's first normal.
        second_scale: The factor on its second.
    """
    pairs = slice_vectors(output, offset, len(output) - offset)
    words = cast_vectors(pairs, np.uint32(0))
    a = stream[0]
    b = stream[1]
    c = stream[2]
    for pair in range(pair_count):
        index = 2 * pair * stride
        counter = 2 * (first_pair + pair)
        radius_bits, a, b, c = generate_word(a, b, c, counter)
        words[index] = cast_float32_to_bits(compute_squared_radius(radius_bits))
        words[index + 1], a, b, c = generate_word(a, b, c, counter + 1)
    stream[0] = a
    stream[1] = b
    stream[2] = c
    for pair in range(pair_count):
        index = 2 * pair * stride
        first, second = compute_normal_pair(cast_bits_to_float32(words[index]), words[index + 1])
        words[index] = cast_float32_to_bits(first)
        words[index + 1] = cast_float32_to_bits(second)
    for pair in range(pair_count):
        index = pair * stride
        # The first double overwrites both words, so it is stored last.
        pairs[index + 1] = second_scale * convert_to_float64(cast_bits_to_float32(words[2 * index + 1]))
        pairs[index] = first_scale * convert_to_float64(cast_bits_to_float32(words[2 * index]))


@jit_function
def read_recording(
    recording: Any,
    scale: float,
    seed: int,
    first_trial: int,
    stream: int,
    first_step: int,
    output: VectorView,
    direction: int,
) -> None:
    """Copy consecutive samples of a recording, cyclically and from each trial's own offset.

    Args:
        recording: A view of scalars in the signal's field.
        scale: The factor on the samples.
        seed: The signal's seed.
        first_trial: The trial in lane 0.
        stream: The number of the stream that determines the offsets.
        first_step: The step of the oldest sample. It may be negative.
        output: Field vectors, all of which are filled.
        direction: 1 to store the oldest sample first, or −1 to store it last.
    """
    sample_count = len(recording)
    first_index = 0 if direction > 0 else len(output) - 1
    for lane in range(LANE_COUNT):
        samples = slice_lanes(output, lane, 1)
        position = (
            compute_recording_offset(sample_count, seed, first_trial + lane, stream) + first_step
        ) % sample_count
        for t in range(len(output)):
            samples[first_index + t * direction] = scale * recording[position]
            position = position + 1 if position + 1 < sample_count else 0
