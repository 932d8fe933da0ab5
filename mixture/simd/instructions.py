"""Single instructions that only the backends need: bit casts, masks and prefetching.

A mask is an integer with one bit for each lane.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mixture.simd.lanes import LANE_COUNT, REAL, LanesType, join_components, split_components

ALL_LANES = (1 << LANE_COUNT) - 1


def _define_conversion(source_type: Any, target_type: Any, emit: Callable[[Any, Any, Any], Any]) -> Any:
    """An intrinsic that maps lanes of `source_type` with `emit(builder, vector, result_vector_type)`."""

    def convert(_: Any, x: Any) -> Any:
        if not isinstance(x, LanesType) or x.item_type != source_type:
            return None
        result_type = LanesType(target_type, x.width)

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            vector = emit(builder, builder.extract_value(values[0], 0), context.get_value_type(result_type).element)
            return join_components(context, builder, [vector], result_type)

        return result_type(x), lower

    return intrinsic(convert)


def _emit_call(builder: Any, name: str, result_type: Any, *operands: Any) -> Any:
    prototype = ir.FunctionType(result_type, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), operands)


def _emit_float32_sqrt(builder: Any, vector: Any, vector_type: Any) -> Any:
    return _emit_call(builder, f"llvm.sqrt.v{vector_type.count}f32", vector_type, vector)


cast_float32_to_bits = _define_conversion(types.float32, types.uint32, ir.IRBuilder.bitcast)
cast_bits_to_float32 = _define_conversion(types.uint32, types.float32, ir.IRBuilder.bitcast)
convert_int32_to_float32 = _define_conversion(types.uint32, types.float32, ir.IRBuilder.sitofp)
convert_to_float64 = _define_conversion(types.float32, types.float64, ir.IRBuilder.fpext)
compute_float32_sqrt = _define_conversion(types.float32, types.float32, _emit_float32_sqrt)


def emit_mask_flags(builder: Any, mask: Any, width: int) -> Any:
    """Emit the conversion of a mask to a vector of flags.

    Args:
        builder: The LLVM instruction builder.
        mask: The LLVM value of the mask.
        width: The number of lanes, from bit 0 on.

    Returns:
        An LLVM vector of `width` 1-bit integers.
    """
    return builder.bitcast(builder.trunc(mask, ir.IntType(width)), ir.VectorType(ir.IntType(1), width))


def _compare_less(_: Any, x: Any, limit: Any) -> Any:
    """Compute the mask of the lanes in which `x < limit`. That is false for NaN."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (left,) = split_components(context, builder, values[0], x, x)
        (right,) = split_components(context, builder, values[1], limit, x)
        flags = builder.bitcast(builder.fcmp_ordered("<", left, right), ir.IntType(x.width))
        return builder.zext(flags, ir.IntType(64))

    return types.int64(x, limit), lower


def _expand_mask(_: Any, mask: Any) -> Any:
    """Expand each bit of a mask to all the bits of a real lane, for `apply_mask`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = emit_mask_flags(builder, values[0], LANE_COUNT)
        bits = builder.sext(flags, ir.VectorType(ir.IntType(64), LANE_COUNT))
        return join_components(context, builder, [builder.bitcast(bits, context.get_value_type(REAL).element)], REAL)

    return REAL(types.int64), lower


def _apply_mask(_: Any, x: Any, expanded_mask: Any) -> Any:
    """Keep `x` in the lanes of `expanded_mask`, and give 0 in the others even where `x` is NaN."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits_type = ir.VectorType(ir.IntType(64), x.width)
        mask_bits = builder.bitcast(builder.extract_value(values[1], 0), bits_type)
        components = []
        for component in split_components(context, builder, values[0], x, x):
            bits = builder.and_(builder.bitcast(component, bits_type), mask_bits)
            components.append(builder.bitcast(bits, component.type))
        return join_components(context, builder, components, x)

    return x(x, expanded_mask), lower


def _get_first_lane(_: Any, x: Any) -> Any:
    """Extract lane 0 of a real vector as a scalar."""
    if x.item_type != types.float64:
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(builder.extract_value(values[0], 0), ir.IntType(32)(0))

    return types.float64(x), lower


def _prefetch(_: Any, view: Any, index: Any) -> Any:
    """Fetch the cache line of `view[index]` for writing. This never faults, so `index` may be out of bounds."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.gep(builder.extract_value(values[0], 0), [values[1]])
        int32 = ir.IntType(32)
        options = (int32(1), int32(3), int32(1))  # For writing, with the highest locality, into the data cache.
        _emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), builder.bitcast(pointer, cgutils.voidptr_t), *options)

    return types.none(view, types.intp), lower


def _align_stack(_: Any) -> Any:
    """Align the calling function's stack frame to a cache line, so that no spilled register straddles two."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        slot = cgutils.alloca_once(builder, ir.IntType(8))
        slot.align = 64
        # Empty assembly that takes the slot's address keeps the optimizer from removing it.
        builder.asm(ir.FunctionType(ir.VoidType(), [slot.type]), "", "r", [slot], side_effect=True)

    return types.none(), lower


compare_less = intrinsic(_compare_less)
expand_mask = intrinsic(_expand_mask)
apply_mask = intrinsic(_apply_mask)
get_first_lane = intrinsic(_get_first_lane)
prefetch = intrinsic(_prefetch)
align_stack = intrinsic(_align_stack)
