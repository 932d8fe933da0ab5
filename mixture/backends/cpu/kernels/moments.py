"""A member set's Σz*zᵀ at each step of a segment, where z = (s, e_1, …, e_m).

Only the products of two members are specific to a member set. Each source's |e|² and s*e are summed once in a
segment and cached, for all the member sets that it is in.
"""

from mixture.backends.cpu.descriptors import MemberSetDescriptor, MomentBuffers
from mixture.jit.compiler import jit_inline
from mixture.simd.functions import abs2, conj, imag, real
from mixture.simd.instructions import ALL_LANES
from mixture.simd.lanes import Lanes
from mixture.simd.reduction import REDUCTION_GROUP, reduce_group, reduce_lanes
from mixture.simd.scalars import ScalarView
from mixture.simd.vectors import VectorView
from mixture.statistics import layout

# A source's cached series: |e|², then the real and the imaginary part of s*e.
_SQUARE_SERIES = 0
_SIGNAL_PRODUCT_SERIES = 1
SERIES_PER_SOURCE = 3

ENTRIES_PER_PASS = 3
"""The series that one pass adds to the record. `MomentBuffers.series_offsets` is padded to a multiple of this."""


@jit_inline
def _reduce_square(z: VectorView, t: int, active_mask: int) -> Lanes:
    return reduce_lanes(abs2(z[t]), active_mask)


@jit_inline
def _reduce_product(left: VectorView, right: VectorView, t: int, active_mask: int) -> Lanes:
    return reduce_lanes(conj(left[t]) * right[t], active_mask)


@jit_inline
def _fill_series(
    series: ScalarView,
    left: VectorView,
    right: VectorView,
    step_count: int,
    is_diagonal: bool,
    imaginary_offset: int,
    active_mask: int,
) -> None:
    """Sum left*·right across lanes at each step. Imaginary parts are stored unless `imaginary_offset` is 0."""
    if is_diagonal:
        for t in range(0, step_count, REDUCTION_GROUP):
            a = _reduce_square(right, t, active_mask)
            b = _reduce_square(right, t + 1, active_mask)
            c = _reduce_square(right, t + 2, active_mask)
            d = _reduce_square(right, t + 3, active_mask)
            reduce_group(series, t, (a, b, c, d), False)
        return
    for t in range(0, step_count, REDUCTION_GROUP):
        p = _reduce_product(left, right, t, active_mask)
        q = _reduce_product(left, right, t + 1, active_mask)
        r = _reduce_product(left, right, t + 2, active_mask)
        s = _reduce_product(left, right, t + 3, active_mask)
        reduce_group(series, t, (real(p), real(q), real(r), real(s)), False)
        if imaginary_offset:
            reduce_group(series, imaginary_offset + t, (imag(p), imag(q), imag(r), imag(s)), False)


@jit_inline
def _add_series(member_set: MemberSetDescriptor, buffers: MomentBuffers, step_count: int) -> None:
    """Add each step of each listed series to its bin in the record."""
    record = member_set.record
    stride = member_set.stride
    for entry in range(0, stride, ENTRIES_PER_PASS):
        first = buffers.series[buffers.series_offsets[entry] :]
        second = buffers.series[buffers.series_offsets[entry + 1] :]
        third = buffers.series[buffers.series_offsets[entry + 2] :]
        for t in range(step_count):
            offset = layout.HEADER_LENGTH + buffers.bins[t] * stride + entry
            record[offset] += first[t]
            if entry + 1 < stride:
                record[offset + 1] += second[t]
            if entry + 2 < stride:
                record[offset + 2] += third[t]


@jit_inline
def accumulate_moments(
    member_set: MemberSetDescriptor, buffers: MomentBuffers, step_count: int, component_count: int, active_mask: int
) -> None:
    """Add a segment's packed Σz*zᵀ to a member set's record.

    Args:
        member_set: Its members have already run over the segment.
        buffers: Scratch, with the bin of each step.
        step_count: The segment's length.
        component_count: 1 for a real signal, 2 for a complex one.
        active_mask: The lanes to add.
    """
    sources = member_set.sources
    length = buffers.series_length
    imaginary_offset = length if component_count == 2 else 0
    next_pair_offset = len(buffers.cached_masks) * SERIES_PER_SOURCE * length
    entry = 0
    for i in range(len(sources)):
        left = sources[i].values
        for j in range(i, len(sources)):
            _, cache_index, right = sources[j]
            is_diagonal = i == j
            is_member_pair = 0 < i < j
            if is_member_pair:
                offset = next_pair_offset
                next_pair_offset += component_count * length
            else:
                series_index = _SQUARE_SERIES if is_diagonal else _SIGNAL_PRODUCT_SERIES
                offset = (cache_index * SERIES_PER_SOURCE + series_index) * length
            if is_member_pair or buffers.cached_masks[cache_index] != active_mask:
                series = buffers.series[offset:]
                if active_mask == ALL_LANES:  # A constant mask lets products and sums fuse.
                    _fill_series(series, left, right, step_count, is_diagonal, imaginary_offset, ALL_LANES)
                else:
                    _fill_series(series, left, right, step_count, is_diagonal, imaginary_offset, active_mask)
            buffers.series_offsets[entry] = offset
            entry += 1
            if is_diagonal:  # This is the last of source j's cached series.
                buffers.cached_masks[cache_index] = active_mask
            elif component_count == 2:
                buffers.series_offsets[entry] = offset + length
                entry += 1
    _add_series(member_set, buffers, step_count)
