"""Sums across lanes, in two phases: each vector is reduced to one register, and four of those are reduced together.

That takes under half the shuffles of reducing each vector alone. "Partial sums" are a view of such registers.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mixture.jit.compiler import jit_inline
from mixture.simd.bounds import emit_bounds_check
from mixture.simd.instructions import ALL_LANES, emit_mask_flags
from mixture.simd.lanes import WIDE_LANE_COUNT, LanesType, join_components, split_components
from mixture.simd.scalars import ScalarView
from mixture.simd.vectors import VectorView, emit_vector_pointer, pack_lanes, slice_lanes

PARTIAL_SUM_WIDTH = WIDE_LANE_COUNT // 4
"""The lanes in one register."""

REDUCTION_GROUP = 4
"""The number of registers that are reduced together."""


def _emit_shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


def _emit_narrowing_sum(builder: Any, vector: Any, width: int) -> Any:
    """A vector of `width` lanes with the same sum."""
    total = _emit_shuffle(builder, vector, vector, list(range(width)))
    for start in range(width, vector.type.count, width):
        addend = _emit_shuffle(builder, vector, vector, list(range(start, start + width)))
        total = builder.fadd(total, addend, flags=("contract",))
    return total


def _emit_masked_sums(context: Any, builder: Any, value: Any, lanes: LanesType, mask: Any) -> list[Any]:
    """For each component of `value`, one register with the sum of its lanes in `mask`."""
    components = split_components(context, builder, value, lanes, lanes)
    result_type = LanesType(lanes.item_type, PARTIAL_SUM_WIDTH)
    result = cgutils.alloca_once(builder, context.get_value_type(result_type))

    def store_sums(vectors: list[Any]) -> None:
        sums = [_emit_narrowing_sum(builder, vector, PARTIAL_SUM_WIDTH) for vector in vectors]
        builder.store(join_components(context, builder, sums, result_type), result)

    has_all_lanes = builder.icmp_signed("==", mask, mask.type(ALL_LANES))
    with builder.if_else(has_all_lanes, likely=True) as (unmasked, masked):
        with unmasked:
            store_sums(components)
        with masked:
            flags = emit_mask_flags(builder, mask, lanes.width)
            store_sums([builder.select(flags, component, component.type(None)) for component in components])
    return split_components(context, builder, builder.load(result), result_type, result_type)


def _reduce_lanes(_: Any, x: Any, mask: Any) -> Any:
    """Reduce the lanes of `x` in `mask` to one register with the same sum."""
    result_type = LanesType(x.item_type, PARTIAL_SUM_WIDTH)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = _emit_masked_sums(context, builder, values[0], x, values[1])
        return join_components(context, builder, sums, result_type)

    return result_type(x, types.int64), lower


def _accumulate(_: Any, partial_sums: Any, index: Any, x: Any, mask: Any) -> Any:
    """Add the lanes of `x` in `mask` to `partial_sums[index]`, and their imaginary parts to the next element."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emit_bounds_check(context, builder, values[0], values[1], x.component_count)
        for component, total in enumerate(_emit_masked_sums(context, builder, values[2], x, values[3])):
            pointer = emit_vector_pointer(builder, partial_sums, values[0], values[1], component)
            pointer = builder.bitcast(pointer, total.type.as_pointer())
            builder.store(builder.fadd(builder.load(pointer), total, flags=("nsz",)), pointer)

    return types.none(partial_sums, types.intp, x, types.int64), lower


def _emit_interleaved_sums(builder: Any, first: Any, second: Any, group_size: int) -> Any:
    """Add each group of lanes to the next, and interleave the sums of `first` with those of `second`."""
    width = first.type.count
    even_lanes = [lane + (width - group_size) * (lane // group_size % 2) for lane in range(width)]
    odd_lanes = [lane + group_size for lane in even_lanes]
    even_groups = _emit_shuffle(builder, first, second, even_lanes)
    return builder.fadd(even_groups, _emit_shuffle(builder, first, second, odd_lanes))


def _reduce_group(_: Any, output: Any, offset: Any, registers: Any, is_added: Any) -> Any:
    """Store the sums of four registers in `output[offset : offset + 4]`, or if `is_added`, add them to it."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emit_bounds_check(context, builder, values[0], values[1], REDUCTION_GROUP)
        vectors = [builder.extract_value(values[2], [index, 0]) for index in range(REDUCTION_GROUP)]
        first_pair = _emit_interleaved_sums(builder, vectors[0], vectors[1], 1)
        second_pair = _emit_interleaved_sums(builder, vectors[2], vectors[3], 1)
        interleaved = _emit_interleaved_sums(builder, first_pair, second_pair, 2)
        sums = _emit_narrowing_sum(builder, interleaved, REDUCTION_GROUP)
        pointer = builder.gep(builder.extract_value(values[0], 0), [values[1]])
        pointer = builder.bitcast(pointer, sums.type.as_pointer())
        added = builder.fadd(builder.load(pointer, align=8), sums)
        builder.store(builder.select(values[3], added, sums), pointer, align=8)

    return types.none(output, types.intp, registers, types.boolean), lower


reduce_lanes = intrinsic(_reduce_lanes)
accumulate = intrinsic(_accumulate)
reduce_group = intrinsic(_reduce_group)


@jit_inline
def make_partial_sums(buffer: VectorView) -> VectorView:
    """View a buffer as partial sums.

    Args:
        buffer: Real vectors that are zero, or have been flushed.

    Returns:
        As many partial sums as `buffer` has vectors.
    """
    return pack_lanes(buffer, 0, PARTIAL_SUM_WIDTH)


@jit_inline
def make_local_partial_sums(buffer: VectorView) -> VectorView:
    """Make zeroed partial sums that stay in registers, if their indices are known at compile time.

    Args:
        buffer: The result of `allocate_local_vectors(0.0)`.

    Returns:
        `LOCAL_VECTOR_COUNT` partial sums.
    """
    partial_sums = slice_lanes(buffer, 0, PARTIAL_SUM_WIDTH)
    for index in range(len(partial_sums)):
        partial_sums[index] = 0.0
    return partial_sums


@jit_inline
def flush_partial_sums(partial_sums: VectorView, count: int, accumulators: ScalarView, offset: int) -> None:
    """Reduce `partial_sums[:count]` across lanes, add them to `accumulators[offset:]`, and reset them to 0.

    Args:
        partial_sums: At least `count` elements, rounded up to a multiple of 4.
        count: The number of sums.
        accumulators: Written in groups of 4, so it needs 3 elements of padding after `offset + count`.
        offset: The index in `accumulators` of the first sum.
    """
    for k in range(0, count, REDUCTION_GROUP):
        registers = (partial_sums[k], partial_sums[k + 1], partial_sums[k + 2], partial_sums[k + 3])
        reduce_group(accumulators, offset + k, registers, True)
        partial_sums[k] = 0.0
        partial_sums[k + 1] = 0.0
        partial_sums[k + 2] = 0.0
        partial_sums[k + 3] = 0.0
