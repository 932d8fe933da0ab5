"""Reinterpretation of a view of vectors as another number type."""

from typing import Any

from numba.core import cgutils
from numba.extending import intrinsic

from mixture.simd.vectors import VectorViewType, get_view_type


def _count_lane_bits(view_type: VectorViewType) -> int:
    return int(view_type.lanes.component_count * view_type.lanes.component_type.bitwidth)


def _cast_vectors(_: Any, view: Any, dtype_tag: Any) -> Any:
    """View the memory of full vectors as vectors whose lanes have the type of `dtype_tag`, with the length scaled."""
    result_type = get_view_type(dtype_tag)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        struct_type = context.get_value_type(result_type)
        pointer = builder.bitcast(builder.extract_value(values[0], 0), struct_type.elements[0])
        length = builder.extract_value(values[0], 1)
        bit_count = builder.mul(length, length.type(_count_lane_bits(view)))
        length = builder.udiv(bit_count, length.type(_count_lane_bits(result_type)))
        return cgutils.make_anonymous_struct(builder, [pointer, length], struct_type)

    return result_type(view, dtype_tag), lower


cast_vectors = intrinsic(_cast_vectors)
