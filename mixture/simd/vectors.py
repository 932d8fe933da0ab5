"""Views of vectors in memory, which compiled code indexes like lists. A vector holds one value for each lane.

A view is a pointer and a length. It owns no memory, so the caller keeps the arrays alive.
A complex vector takes the space of two real ones: its real parts, then its imaginary parts.
"""

import operator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from mixture.simd.bounds import emit_bounds_check
from mixture.simd.lanes import COMPLEX, LANE_COUNT, REAL, LanesType, join_components, split_components
from mixture.simd.scalars import ScalarViewType
from mixture.types import Floats

VectorView: TypeAlias = Any
"""In compiled code a `VectorViewType` value; in plain Python an array."""

VECTOR_BYTES = 8 * LANE_COUNT
CACHE_LINE_BYTES = 64
LOCAL_VECTOR_COUNT = 8
"""The length of the view that `allocate_local_vectors` returns."""

_PAGE_BYTES = 4096


class VectorViewType(types.Type):  # type: ignore[misc]
    """The Numba type of a view of vectors.

    Args:
        lanes: The type of one vector.
        stride: The distance, in real numbers, from one real vector to the next.
    """

    def __init__(self, lanes: LanesType, stride: int = LANE_COUNT) -> None:
        self.lanes = lanes
        self.stride = stride
        super().__init__(f"VectorView({lanes}, {stride})")


class _Model(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, view_type: VectorViewType) -> None:
        fields = [("pointer", types.CPointer(view_type.lanes.component_type)), ("length", types.intp)]
        super().__init__(manager, view_type, fields)


register_model(VectorViewType)(_Model)


def allocate_vectors(vector_count: int, page_offset: int = 0) -> Floats:
    """Allocate zeroed real vectors at a known position in a memory page.

    Args:
        vector_count: The number of real vectors.
        page_offset: The distance of the first vector from the start of a page, in vectors.

    Returns:
        [vector, lane].
    """
    buffer = np.zeros(vector_count * LANE_COUNT + _PAGE_BYTES // 8)
    start = (page_offset * VECTOR_BYTES - buffer.ctypes.data) % _PAGE_BYTES // 8
    return buffer[start : start + vector_count * LANE_COUNT].reshape(vector_count, LANE_COUNT)


def get_view_type(number_type: Any) -> VectorViewType:
    """Choose the type of a view of full vectors.

    Args:
        number_type: The Numba type of one lane: uint32, or any complex or real type.

    Returns:
        A view type of uint32, complex128 or float64 vectors.
    """
    if number_type == types.uint32:
        return VectorViewType(LanesType(number_type))
    if isinstance(number_type, types.Complex):
        return VectorViewType(COMPLEX)
    return VectorViewType(REAL)


def emit_vector_pointer(builder: Any, view_type: VectorViewType, view: Any, index: Any, component: int = 0) -> Any:
    """Emit the address calculation for one component of one vector.

    Args:
        builder: The LLVM instruction builder.
        view_type: The Numba type of `view`.
        view: The LLVM value of the view.
        index: The LLVM value of the vector's index.
        component: 0 for the real parts, 1 for the imaginary parts.

    Returns:
        An LLVM pointer to the first lane.
    """
    offset = builder.mul(index, index.type(view_type.lanes.component_count * view_type.stride))
    offset = builder.add(offset, index.type(component * view_type.stride))
    return builder.gep(builder.extract_value(view, 0), [offset])


def _emit_view(context: Any, builder: Any, view_type: Any, pointer: Any, length: Any) -> Any:
    return cgutils.make_anonymous_struct(builder, [pointer, length], context.get_value_type(view_type))


def _emit_component_pointers(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    view_type = signature.args[0]
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    emit_bounds_check(context, builder, values[0], index)
    pointer_type = context.get_value_type(view_type.lanes).element.as_pointer()
    pointers = []
    for component in range(view_type.lanes.component_count):
        pointer = emit_vector_pointer(builder, view_type, values[0], index, component)
        pointers.append(builder.bitcast(pointer, pointer_type))
    return pointers


def _get_alignment(view_type: VectorViewType) -> int:
    lanes = view_type.lanes
    return int(min(CACHE_LINE_BYTES, lanes.component_type.bitwidth // 8 * lanes.width))


def _lower_getitem(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    alignment = _get_alignment(signature.args[0])
    pointers = _emit_component_pointers(context, builder, signature, values)
    components = [builder.load(pointer, align=alignment) for pointer in pointers]
    return join_components(context, builder, components, signature.return_type)


def _lower_setitem(context: Any, builder: Any, signature: Any, values: Any) -> None:
    lanes = signature.args[0].lanes
    value = context.cast(builder, values[2], signature.args[2], lanes)
    components = split_components(context, builder, value, lanes, lanes)
    pointers = _emit_component_pointers(context, builder, signature, values)
    for component, pointer in zip(components, pointers, strict=True):
        builder.store(component, pointer, align=_get_alignment(signature.args[0]))


def _type_getitem(view: Any, index: Any) -> Any:
    if isinstance(view, VectorViewType) and isinstance(index, types.Integer):
        return view.lanes
    return None


def _type_setitem(view: Any, index: Any, value: Any) -> Any:
    lanes = _type_getitem(view, index)
    if lanes is not None and lanes.unify(None, value) == lanes:
        return types.none
    return None


type_callable(operator.getitem)(lambda _: _type_getitem)
type_callable(operator.setitem)(lambda _: _type_setitem)
type_callable(len)(lambda _: lambda view: types.intp if isinstance(view, VectorViewType) else None)
lower_builtin(operator.getitem, VectorViewType, types.Integer)(_lower_getitem)
lower_builtin(operator.setitem, VectorViewType, types.Integer, types.Any)(_lower_setitem)
lower_builtin(len, VectorViewType)(lambda context, builder, signature, values: builder.extract_value(values[0], 1))


def _lower_view_at_address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    view_type = signature.return_type
    pointer = builder.inttoptr(values[0], context.get_value_type(view_type).elements[0])
    return _emit_view(context, builder, view_type, pointer, values[1])


def _make_vector_view(_: Any, address: Any, length: Any, dtype_tag: Any) -> Any:
    """View `length` vectors at `address`, whose lanes have the type of `dtype_tag`."""
    return get_view_type(dtype_tag)(types.intp, types.intp, dtype_tag), _lower_view_at_address


def _make_packed_view(_: Any, address: Any, length: Any, dtype_tag: Any, width: Any) -> Any:
    """Like `make_vector_view`, for contiguous vectors of only `width` lanes."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    lanes = LanesType(get_view_type(dtype_tag).lanes.item_type, width.literal_value)
    view_type = VectorViewType(lanes, width.literal_value)
    return view_type(types.intp, types.intp, dtype_tag, width), _lower_view_at_address


def _slice_vectors(_: Any, view: Any, start: Any, length: Any) -> Any:
    """View `length` of the vectors, from `start` on."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emit_bounds_check(context, builder, values[0], values[1], values[2])
        pointer = emit_vector_pointer(builder, view, values[0], values[1])
        return _emit_view(context, builder, view, pointer, values[2])

    return view(view, types.intp, types.intp), lower


def _slice_lanes(_: Any, view: Any, first_lane: Any, width: Any) -> Any:
    """View a constant `width` of the lanes, for work on which whole vectors would not fit in registers."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    narrow_type = VectorViewType(LanesType(view.lanes.item_type, width.literal_value))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.gep(builder.extract_value(values[0], 0), [values[1]])
        return _emit_view(context, builder, narrow_type, pointer, builder.extract_value(values[0], 1))

    return narrow_type(view, types.intp, width), lower


def _emit_packed_pointer(builder: Any, view_type: VectorViewType, view: Any, first_lane: Any) -> Any:
    numbers_per_lane = builder.mul(builder.extract_value(view, 1), first_lane.type(view_type.lanes.component_count))
    return builder.gep(builder.extract_value(view, 0), [builder.mul(first_lane, numbers_per_lane)])


def _pack_lanes(_: Any, view: Any, first_lane: Any, width: Any) -> Any:
    """Like `slice_lanes`, but each slice of lanes takes one contiguous part of the memory, which stays in cache.

    The memory must always be accessed with the same `width`.
    """
    if not isinstance(width, types.IntegerLiteral):
        return None
    packed_type = VectorViewType(LanesType(view.lanes.item_type, width.literal_value), width.literal_value)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _emit_packed_pointer(builder, view, values[0], values[1])
        return _emit_view(context, builder, packed_type, pointer, builder.extract_value(values[0], 1))

    return packed_type(view, types.intp, width), lower


def _pack_lane(_: Any, view: Any, lane: Any) -> Any:
    """Like `pack_lanes` for a single lane, as a scalar view."""
    scalar_type = ScalarViewType(view.lanes.item_type)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _emit_packed_pointer(builder, view, values[0], values[1])
        pointer = builder.bitcast(pointer, context.get_value_type(scalar_type).elements[0])
        return _emit_view(context, builder, scalar_type, pointer, builder.extract_value(values[0], 1))

    return scalar_type(view, types.intp), lower


def _allocate_local_vectors(_: Any, dtype_tag: Any) -> Any:
    """Allocate `LOCAL_VECTOR_COUNT` uninitialized vectors that nothing else points to, so they can be registers."""
    view_type = get_view_type(dtype_tag)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array_type = ir.ArrayType(context.get_value_type(view_type.lanes), LOCAL_VECTOR_COUNT)
        buffer = cgutils.alloca_once(builder, array_type)
        pointer = builder.bitcast(buffer, context.get_value_type(view_type).elements[0])
        return _emit_view(context, builder, view_type, pointer, context.get_constant(types.intp, LOCAL_VECTOR_COUNT))

    return view_type(dtype_tag), lower


def _make_pointer(_: Any, address: Any, dtype_tag: Any) -> Any:
    """Cast `address` to an unchecked pointer to scalars of the type of `dtype_tag`."""
    pointer_type = types.CPointer(types.unliteral(dtype_tag))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(pointer_type))

    return pointer_type(types.intp, dtype_tag), lower


def _gather_lanes(_: Any, table: Any, rows: Any, column: Any, width_tag: Any) -> Any:
    """Load `table[rows[lane], column]` into a vector as wide as the view `width_tag`. `rows` must be sorted."""
    if table.layout != "C" or rows.layout != "C":
        return None
    result_type = LanesType(table.dtype, width_tag.lanes.width)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(table)(context, builder, values[0])
        row_pointer = context.make_array(rows)(context, builder, values[1]).data
        column_count = builder.extract_value(array.shape, 1)
        result = cgutils.alloca_once(builder, context.get_value_type(result_type))

        def load_row_index(lane: int) -> Any:
            return builder.load(builder.gep(row_pointer, [column_count.type(lane)]))

        def load_entry(lane: int) -> Any:
            offset = builder.add(builder.mul(load_row_index(lane), column_count), values[2])
            return builder.load(builder.gep(array.data, [offset]))

        is_one_row = builder.icmp_signed("==", load_row_index(0), load_row_index(result_type.width - 1))
        with builder.if_else(is_one_row) as (broadcast, gather):
            with broadcast:
                builder.store(context.cast(builder, load_entry(0), table.dtype, result_type), result)
            with gather:
                components = split_components(context, builder, load_entry(0), table.dtype, result_type)
                for lane in range(1, result_type.width):
                    entry = load_entry(lane)
                    scalars = cgutils.unpack_tuple(builder, entry, 2) if len(components) == 2 else [entry]
                    pairs = zip(components, scalars, strict=True)
                    components = [builder.insert_element(*pair, ir.IntType(32)(lane)) for pair in pairs]
                builder.store(join_components(context, builder, components, result_type), result)
        return builder.load(result)

    return result_type(table, rows, types.intp, width_tag), lower


make_vector_view = intrinsic(_make_vector_view)
make_packed_view = intrinsic(prefer_literal=True)(_make_packed_view)
slice_vectors = intrinsic(_slice_vectors)
slice_lanes = intrinsic(prefer_literal=True)(_slice_lanes)
pack_lanes = intrinsic(prefer_literal=True)(_pack_lanes)
pack_lane = intrinsic(_pack_lane)
allocate_local_vectors = intrinsic(_allocate_local_vectors)
make_pointer = intrinsic(_make_pointer)
gather_lanes = intrinsic(_gather_lanes)
