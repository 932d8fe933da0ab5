"""Views of scalars, which compiled code indexes and slices like lists, on a CPU or a GPU.

Numba's arrays check for negative indices and carry their strides, which stops loops from vectorizing and doubles a
GPU kernel's instructions. A view is only a pointer and a length. In plain Python it is an array.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from mixture.simd.bounds import emit_bounds_check

ScalarView: TypeAlias = Any
"""In compiled code a `ScalarViewType` value; in plain Python an array."""


class ScalarViewType(types.Type):  # type: ignore[misc]
    """The Numba type of a view of scalars or of descriptors.

    Args:
        item_type: The Numba type of one element.
        stride: The distance from one element to the next, in elements.
    """

    def __init__(self, item_type: Any, stride: int = 1) -> None:
        self.item_type = item_type
        self.stride = stride
        super().__init__(f"ScalarView({item_type}, {stride})")


class _Model(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, view_type: ScalarViewType) -> None:
        fields = [("pointer", types.CPointer(view_type.item_type)), ("length", types.intp)]
        super().__init__(manager, view_type, fields)


def _emit_element_pointer(builder: Any, view_type: ScalarViewType, view: Any, index: Any) -> Any:
    offset = builder.mul(index, index.type(view_type.stride))
    return builder.gep(builder.extract_value(view, 0), [offset], inbounds=True)


def _emit_checked_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    emit_bounds_check(context, builder, values[0], index)
    return _emit_element_pointer(builder, signature.args[0], values[0], index)


def _lower_getitem(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_emit_checked_pointer(context, builder, signature, values))


def _lower_setitem(context: Any, builder: Any, signature: Any, values: Any) -> None:
    view_type, _, value_type = signature.args
    value = context.cast(builder, values[2], value_type, view_type.item_type)
    builder.store(value, _emit_checked_pointer(context, builder, signature, values))


def _lower_slice(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    bounds = context.make_helper(builder, signature.args[1], values[1])
    length = builder.extract_value(values[0], 1)
    stop = builder.select(builder.icmp_signed("<", bounds.stop, length), bounds.stop, length)
    slice_length = builder.sub(stop, bounds.start)
    emit_bounds_check(context, builder, values[0], bounds.start, slice_length)
    pointer = _emit_element_pointer(builder, signature.args[0], values[0], bounds.start)
    return cgutils.make_anonymous_struct(builder, [pointer, slice_length])


def _type_getitem(view: Any, index: Any) -> Any:
    if not isinstance(view, ScalarViewType):
        return None
    return view if index == types.slice2_type else view.item_type


def _type_setitem(view: Any, index: Any, value: Any) -> Any:
    return types.none if isinstance(view, ScalarViewType) else None


register_model(ScalarViewType)(_Model)
type_callable(operator.getitem)(lambda _: _type_getitem)
type_callable(operator.setitem)(lambda _: _type_setitem)
type_callable(len)(lambda _: lambda view: types.intp if isinstance(view, ScalarViewType) else None)
lower_builtin(operator.getitem, ScalarViewType, types.Integer)(_lower_getitem)
lower_builtin(operator.getitem, ScalarViewType, types.SliceType)(_lower_slice)
lower_builtin(operator.setitem, ScalarViewType, types.Integer, types.Any)(_lower_setitem)
lower_builtin(len, ScalarViewType)(lambda context, builder, signature, values: builder.extract_value(values[0], 1))


def _make_scalar_view(_: Any, array: Any, start: Any, length: Any, stride: Any) -> Any:
    """View `length` elements of a flat array from `start` on, a constant `stride` apart."""
    if not isinstance(stride, types.IntegerLiteral):
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return cgutils.make_anonymous_struct(builder, [builder.gep(data, [values[1]]), values[2]])

    return ScalarViewType(array.dtype, stride.literal_value)(array, types.intp, types.intp, stride), lower


def _allocate_local_scalars(_: Any, length: Any, dtype_tag: Any) -> Any:
    """Allocate a constant `length` of zeros for the calling function alone, so they can be registers."""
    if not isinstance(length, types.IntegerLiteral):
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        item_type = context.get_data_type(dtype_tag)
        buffer = cgutils.alloca_once(builder, ir.ArrayType(item_type, length.literal_value))
        for index in range(length.literal_value):
            builder.store(item_type(None), cgutils.gep_inbounds(builder, buffer, 0, index))
        pointer = cgutils.gep_inbounds(builder, buffer, 0, 0)
        return cgutils.make_anonymous_struct(builder, [pointer, context.get_constant(types.intp, length.literal_value)])

    return ScalarViewType(dtype_tag)(length, dtype_tag), lower


def _load_tuple(_: Any, view: Any, tuple_tag: Any) -> Any:
    """Load the first elements of a contiguous view as a tuple of the type of `tuple_tag`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emit_bounds_check(context, builder, values[0], context.get_constant(types.intp, 0), len(tuple_tag))
        pointer_type = context.get_value_type(tuple_tag).as_pointer()
        return builder.load(builder.bitcast(builder.extract_value(values[0], 0), pointer_type))

    return tuple_tag(view, tuple_tag), lower


make_scalar_view = intrinsic(prefer_literal=True)(_make_scalar_view)
allocate_local_scalars = intrinsic(prefer_literal=True)(_allocate_local_scalars)
load_tuple = intrinsic(_load_tuple)

PYTHON_IMPLEMENTATIONS: dict[Any, Callable[..., Any]] = {
    make_scalar_view: lambda array, start, length, stride: array[start : start + length * stride : stride],
    allocate_local_scalars: lambda length, dtype_tag: np.zeros(length, type(dtype_tag)),
}
"""What Numba's CUDA simulator calls in place of the intrinsics."""
