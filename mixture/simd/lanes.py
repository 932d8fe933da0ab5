"""A Numba number type that holds one value for each of `LANE_COUNT` trials, and its arithmetic.

Lanes mix with scalars as NumPy arrays do. Comparing them gives flags, which cannot be branched on.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from llvmlite.binding import get_host_cpu_features
from numba import config, types
from numba.core.imputils import lower_cast
from numba.extending import lower_builtin, models, register_model, type_callable

LANE_COUNT = 32

# A rule runs on a slice of the lanes at a time, narrow enough for its values to stay in registers.
WIDE_LANE_COUNT = LANE_COUNT if get_host_cpu_features().get("avx512f") and not config.CPU_NAME else LANE_COUNT // 2
NARROW_LANE_COUNT = WIDE_LANE_COUNT // 2

Lanes: TypeAlias = Any
"""In compiled code a `LanesType` value; in plain Python a number or an array."""

Components: TypeAlias = list[Any]
"""The LLVM vectors of a value: one, or the real and the imaginary part."""


class LanesType(types.Type):  # type: ignore[misc]
    """The Numba type of one value in each lane.

    Args:
        item_type: The Numba type of one lane.
        width: The number of lanes.

    Attributes:
        component_type: The type of one lane's real or imaginary part.
        component_count: 2 for complex lanes, otherwise 1.
    """

    def __init__(self, item_type: Any, width: int = LANE_COUNT) -> None:
        self.item_type = item_type
        self.width = width
        self.component_type = getattr(item_type, "underlying_float", item_type)
        self.component_count = 2 if item_type == types.complex128 else 1
        super().__init__(f"Lanes({item_type}, {width})")

    def unify(self, context: Any, other: Any) -> "LanesType | None":
        """Find the type of a variable that is assigned both types, so that a sum may start as `total = 0.0`.

        Args:
            context: Numba's typing context.
            other: The other type.

        Returns:
            As `promote_types` does.
        """
        return promote_types(self, other)


REAL = LanesType(types.float64)
COMPLEX = LanesType(types.complex128)


class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        vector_type = ir.VectorType(manager.lookup(lanes.component_type).get_value_type(), lanes.width)
        super().__init__(manager, lanes, ir.ArrayType(vector_type, lanes.component_count))


register_model(LanesType)(_Model)


def promote_types(*operands: Any) -> LanesType | None:
    """Find the common type of some operands.

    Args:
        *operands: Numba types.

    Returns:
        The type of their sum; or `None` unless all are numbers, and some are lanes, all of one width and precision.
    """
    lanes_types = {operand for operand in operands if isinstance(operand, LanesType)}
    if not lanes_types or not all(
        isinstance(operand, LanesType | types.Number | types.Boolean) for operand in operands
    ):
        return None
    if len({(lanes.component_type, lanes.width) for lanes in lanes_types}) > 1:
        return None
    lanes = lanes_types.pop()
    is_complex = any(isinstance(getattr(operand, "item_type", operand), types.Complex) for operand in operands)
    return LanesType(types.complex128, lanes.width) if is_complex else lanes


def split_components(context: Any, builder: Any, value: Any, value_type: Any, lanes: LanesType) -> Components:
    """Emit the components of lanes, or of a scalar that is broadcast to lanes.

    Args:
        context: Numba's target context.
        builder: The LLVM instruction builder.
        value: An LLVM value.
        value_type: Its Numba type.
        lanes: Gives the width and the precision of a broadcast.

    Returns:
        One vector if `value` is real, and two if it is complex.
    """
    if isinstance(value_type, LanesType):
        return [builder.extract_value(value, index) for index in range(value_type.component_count)]
    if isinstance(value_type, types.Complex):
        parts = [builder.extract_value(value, index) for index in range(2)]
        return [split_components(context, builder, part, value_type.underlying_float, lanes)[0] for part in parts]
    scalar = context.cast(builder, value, value_type, lanes.component_type)
    undefined = ir.VectorType(scalar.type, lanes.width)(ir.Undefined)
    in_first_lane = builder.insert_element(undefined, scalar, ir.IntType(32)(0))
    return [builder.shuffle_vector(in_first_lane, undefined, ir.VectorType(ir.IntType(32), lanes.width)(None))]


def join_components(context: Any, builder: Any, components: Components, result_type: LanesType) -> Any:
    """Emit lanes made of components.

    Args:
        context: Numba's target context.
        builder: The LLVM instruction builder.
        components: A missing imaginary part is zero.
        result_type: The type of the lanes.

    Returns:
        Their LLVM value.
    """
    value = context.get_value_type(result_type)(None)
    for index, component in enumerate(components):
        value = builder.insert_value(value, component, index)
    return value


def _lower_cast(context: Any, builder: Any, value_type: Any, result_type: LanesType, value: Any) -> Any:
    components = split_components(context, builder, value, value_type, result_type)
    return join_components(context, builder, components, result_type)


lower_cast(types.Number, LanesType)(_lower_cast)
lower_cast(LanesType, LanesType)(_lower_cast)


def define_operation(
    function: Any, emit: Callable[..., Any], get_result_type: Callable[[LanesType], Any] = lambda lanes: lanes
) -> None:
    """Implement a function of one or two arguments for lanes.

    Args:
        function: A Python function or operator.
        emit: Maps the instruction builder and each operand's components to the components of the result.
        get_result_type: Maps the operands' common type to that of the result, or to `None` if it is unsupported.
    """

    def find_result_type(*operands: Any) -> Any:
        common_type = promote_types(*operands)
        return None if common_type is None else get_result_type(common_type)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        common_type = promote_types(*signature.args)
        assert common_type is not None
        pairs = zip(values, signature.args, strict=True)
        operands = [split_components(context, builder, *pair, common_type) for pair in pairs]
        return join_components(context, builder, emit(builder, *operands), signature.return_type)

    is_unary = emit.__code__.co_argcount == 2
    if is_unary:
        type_callable(function)(lambda _: lambda x: find_result_type(x))
        lower_builtin(function, LanesType)(lower)
        return
    type_callable(function)(lambda _: lambda x, y: find_result_type(x, y))
    lower_builtin(function, LanesType, LanesType)(lower)
    for scalar_type in (types.Number, types.Boolean):
        lower_builtin(function, LanesType, scalar_type)(lower)
        lower_builtin(function, scalar_type, LanesType)(lower)


def _emit_instruction(name: str, builder: Any, x: Any, y: Any) -> Any:
    """The integer or the floating-point instruction `name`, on two vectors."""
    if isinstance(x.type.element, ir.IntType):
        return getattr(builder, name)(x, y)
    return getattr(builder, f"f{name}")(x, y, flags=("contract",))


def _emit_add(builder: Any, x: Components, y: Components) -> Components:
    sums = [_emit_instruction("add", builder, a, b) for a, b in zip(x, y, strict=False)]
    # If only one operand is complex, its imaginary part passes through.
    return sums + x[len(y) :] + y[len(x) :]


def _emit_negate(builder: Any, x: Components) -> Components:
    return [builder.fneg(component) for component in x]


def _emit_subtract(builder: Any, x: Components, y: Components) -> Components:
    differences = [_emit_instruction("sub", builder, a, b) for a, b in zip(x, y, strict=False)]
    return differences + x[len(y) :] + _emit_negate(builder, y[len(x) :])


def _emit_multiply(builder: Any, x: Components, y: Components) -> Components:
    terms = [_emit_instruction("mul", builder, a, b) for a in x for b in y]
    if len(terms) < 4:
        return terms
    return [
        _emit_instruction("sub", builder, terms[0], terms[3]),
        _emit_instruction("add", builder, terms[1], terms[2]),
    ]


def emit_conjugate(builder: Any, x: Components) -> Components:
    """Emit a complex conjugate.

    Args:
        builder: The LLVM instruction builder.
        x: The operand.

    Returns:
        The components of x*.
    """
    return x[:1] + _emit_negate(builder, x[1:])


def emit_squared_modulus(builder: Any, x: Components) -> Components:
    """Emit a squared modulus.

    Args:
        builder: The LLVM instruction builder.
        x: The operand.

    Returns:
        The one component of |x|².
    """
    return _emit_multiply(builder, emit_conjugate(builder, x), x)[:1]


def _emit_divide(builder: Any, x: Components, y: Components) -> Components:
    if len(y) == 2:
        x = _emit_multiply(builder, x, emit_conjugate(builder, y))
        y = emit_squared_modulus(builder, y)
    return [_emit_instruction("div", builder, component, y[0]) for component in x]


def _make_bitwise_emitter(name: str) -> Callable[[Any, Components, Components], Components]:
    return lambda builder, x, y: [getattr(builder, name)(x[0], y[0])]


def _make_comparison_emitter(relation: str) -> Callable[[Any, Components, Components], Components]:
    # As in Python, only != is true for NaN.
    instruction = "fcmp_unordered" if relation == "!=" else "fcmp_ordered"
    return lambda builder, x, y: [getattr(builder, instruction)(relation, x[0], y[0])]


def is_flags(lanes: LanesType) -> bool:
    """Tell the result of a comparison from numbers.

    Args:
        lanes: A type.

    Returns:
        Whether each lane is a boolean.
    """
    return bool(lanes.item_type == types.boolean)


def is_real(lanes: LanesType) -> bool:
    """Tell real numbers from complex numbers, integers and flags.

    Args:
        lanes: A type.

    Returns:
        Whether each lane is a float.
    """
    return isinstance(lanes.item_type, types.Float)


def _get_arithmetic_type(lanes: LanesType) -> LanesType | None:
    return None if is_flags(lanes) else lanes


def _get_bitwise_type(lanes: LanesType) -> LanesType | None:
    return lanes if lanes.item_type == types.uint32 or is_flags(lanes) else None


def _get_comparison_type(lanes: LanesType) -> LanesType | None:
    return LanesType(types.boolean, lanes.width) if is_real(lanes) else None


_ARITHMETIC_EMITTERS = {"add": _emit_add, "sub": _emit_subtract, "mul": _emit_multiply, "truediv": _emit_divide}
_BITWISE_INSTRUCTIONS = {"xor": "xor", "or_": "or_", "and_": "and_", "lshift": "shl", "rshift": "lshr"}
_RELATIONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}

for _name, _emit in _ARITHMETIC_EMITTERS.items():
    define_operation(getattr(operator, _name), _emit, _get_arithmetic_type)
    define_operation(getattr(operator, f"i{_name}"), _emit, _get_arithmetic_type)
for _name, _instruction in _BITWISE_INSTRUCTIONS.items():
    define_operation(getattr(operator, _name), _make_bitwise_emitter(_instruction), _get_bitwise_type)
for _name, _relation in _RELATIONS.items():
    define_operation(getattr(operator, _name), _make_comparison_emitter(_relation), _get_comparison_type)
define_operation(operator.neg, _emit_negate, _get_arithmetic_type)
define_operation(
    operator.invert, lambda builder, x: [builder.not_(x[0])], lambda lanes: lanes if is_flags(lanes) else None
)
