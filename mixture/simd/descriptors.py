"""Descriptors: named tuples of numbers and views, which the host packs and kernels load.

A descriptor class is a `NamedTuple`. Each field is annotated with `int`, `float`, one of the view aliases below, or
another descriptor class. Both the packed layout and the Numba type are derived from those annotations, so they
cannot disagree. "Field" in an alias means the signal's number field: float64 or complex128.
"""

import functools
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, get_type_hints

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mixture.simd.scalars import ScalarViewType
from mixture.simd.vectors import get_view_type


class View(NamedTuple):
    """The host's value of a view field.

    Attributes:
        address: Of the first element.
        length: The number of elements.
    """

    address: int = 0
    length: int = 0


VIEW_DTYPE = np.dtype([(name, np.int64) for name in View._fields])

# The metadata of each alias maps the Numba type of the signal's numbers to that of the view.
Integers = Annotated[Any, lambda number_type: ScalarViewType(types.int64)]
Doubles = Annotated[Any, lambda number_type: ScalarViewType(types.float64)]
FieldScalars = Annotated[Any, lambda number_type: ScalarViewType(number_type)]
RealVectors = Annotated[Any, lambda number_type: get_view_type(types.float64)]
FieldVectors = Annotated[Any, lambda number_type: get_view_type(number_type)]
WordVectors = Annotated[Any, lambda number_type: get_view_type(types.uint32)]


def describe_table(descriptor_class: type) -> Callable[[Any], Any]:
    """Make the annotation of a field that views an array of descriptors: `Annotated[Any, describe_table(cls)]`.

    Args:
        descriptor_class: The class of each element.

    Returns:
        The annotation's metadata.
    """
    return lambda number_type: ScalarViewType(_get_numba_type(descriptor_class, number_type))


@functools.cache
def get_packed_dtype(annotation: Any) -> np.dtype[Any]:
    """Derive the layout in memory of a descriptor.

    Args:
        annotation: A descriptor class, or the annotation of one field.

    Returns:
        A NumPy dtype of 64-bit fields without padding.
    """
    if annotation is int:
        return np.dtype(np.int64)
    if annotation is float:
        return np.dtype(np.float64)
    if hasattr(annotation, "__metadata__"):
        return VIEW_DTYPE
    fields = get_type_hints(annotation, include_extras=True)
    return np.dtype([(name, get_packed_dtype(field)) for name, field in fields.items()])


@functools.cache
def _get_numba_type(annotation: Any, number_type: Any) -> Any:
    if annotation is int:
        return types.int64
    if annotation is float:
        return types.float64
    if hasattr(annotation, "__metadata__"):
        return annotation.__metadata__[0](number_type)
    fields = get_type_hints(annotation, include_extras=True).values()
    return types.BaseTuple.from_types([_get_numba_type(field, number_type) for field in fields], annotation)


def _load_descriptor(_: Any, address: Any, descriptor_class: Any, dtype_tag: Any) -> Any:
    """Load an instance of `descriptor_class` from `address`, for a signal whose numbers are like `dtype_tag`."""
    descriptor_type = _get_numba_type(descriptor_class.instance_class, dtype_tag)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.inttoptr(values[0], context.get_value_type(descriptor_type).as_pointer()))

    return descriptor_type(types.intp, descriptor_class, dtype_tag), lower


def _call_cfunc(_: Any, address: Any, arguments: Any) -> Any:
    """Call the result of `compile_cfunc` at `address`, with a tuple of integers as its `arguments`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pairs = zip(cgutils.unpack_tuple(builder, values[1]), arguments, strict=True)
        integers = [context.cast(builder, value, value_type, types.intp) for value, value_type in pairs]
        prototype = ir.FunctionType(ir.VoidType(), [integer.type for integer in integers])
        builder.call(builder.inttoptr(values[0], prototype.as_pointer()), integers)

    return types.none(types.intp, arguments), lower


load_descriptor = intrinsic(_load_descriptor)
call_cfunc = intrinsic(_call_cfunc)
