"""The functions that rules may call. Each is written for a scalar, and then implemented for lanes."""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, overload, type_callable

from mixture.simd.lanes import (
    Components,
    Lanes,
    LanesType,
    define_operation,
    emit_conjugate,
    emit_squared_modulus,
    is_flags,
    is_real,
    join_components,
    promote_types,
    split_components,
)


def conj(x: Lanes) -> Lanes:
    """Conjugate a number.

    Args:
        x: Real or complex.

    Returns:
        x*, which is x itself if it is real.
    """
    return x.conjugate()


def real(x: Lanes) -> Lanes:
    """Take the real part.

    Args:
        x: Real or complex.

    Returns:
        Re x.
    """
    return x.real


def imag(x: Lanes) -> Lanes:
    """Take the imaginary part.

    Args:
        x: Real or complex.

    Returns:
        Im x, which is 0 if x is real.
    """
    return x.imag


def abs2(x: Lanes) -> Lanes:
    """Square the modulus.

    Args:
        x: Real or complex.

    Returns:
        |x|², which is always real.
    """
    return (x.conjugate() * x).real


def maximum(x: Lanes, y: Lanes) -> Lanes:
    """Take the larger of two numbers.

    Args:
        x: Real.
        y: Real.

    Returns:
        x if x > y, otherwise y.
    """
    return x if x > y else y


def minimum(x: Lanes, y: Lanes) -> Lanes:
    """Take the smaller of two numbers.

    Args:
        x: Real.
        y: Real.

    Returns:
        x if x < y, otherwise y.
    """
    return x if x < y else y


def where(condition: Lanes, x: Lanes, y: Lanes) -> Lanes:
    """Choose between two values. This replaces `if`, since many trials run at once.

    Args:
        condition: A comparison, or several joined with `&`, `|` and `~`.
        x: Real or complex.
        y: Real or complex.

    Returns:
        x in the trials where the condition holds, and y in the others.
    """
    return x if condition else y


def sign(x: Lanes) -> Lanes:
    """Normalize a number.

    Args:
        x: Real or complex.

    Returns:
        x / |x|, or 0 at 0.
    """
    return x / maximum(abs(x), 1e-300)


def sqrt(x: Lanes) -> Lanes:
    """Take the square root.

    Args:
        x: Real.

    Returns:
        √x.
    """
    return math.sqrt(x)


def exp(x: Lanes) -> Lanes:
    """Compute the exponential.

    Args:
        x: Real.

    Returns:
        eˣ.
    """
    return math.exp(x)


def log(x: Lanes) -> Lanes:
    """Take the natural logarithm.

    Args:
        x: Real.

    Returns:
        ln x.
    """
    return math.log(x)


def tanh(x: Lanes) -> Lanes:
    """Compute the hyperbolic tangent.

    Args:
        x: Real.

    Returns:
        tanh x.
    """
    return math.tanh(x)


FUNCTIONS = (conj, real, imag, abs2, maximum, minimum, where, sign, sqrt, exp, log, tanh)

_JIT_OPTIONS = {"error_model": "numpy", "forceinline": True, "_nrt": False}
_ROUNDING_BIAS = 1.5 * 2**52
"""Adding this to a double rounds it to an integer, and leaves that integer in its low bits."""


def _implement(function: Callable[..., Any], implementation: Callable[..., Any], *, for_lanes: bool) -> None:
    """Compile calls of `function` as `implementation`, either if any argument is lanes or if none is."""

    def select_implementation(*arguments: Any) -> Any:
        has_lanes = any(isinstance(argument, LanesType) for argument in arguments)
        return implementation if has_lanes == for_lanes else None

    overload(function, strict=False, jit_options=_JIT_OPTIONS)(select_implementation)


def _emit_intrinsic(name: str, builder: Any, vector: Any) -> Components:
    prototype = ir.FunctionType(vector.type, [vector.type])
    function = cgutils.get_or_insert_function(builder.module, prototype, f"llvm.{name}.v{vector.type.count}f64")
    return [builder.call(function, [vector])]


def _emit_maximum(builder: Any, x: Components, y: Components) -> Components:
    return [builder.select(builder.fcmp_ordered(">", x[0], y[0]), x[0], y[0])]


def _emit_minimum(builder: Any, x: Components, y: Components) -> Components:
    return [builder.select(builder.fcmp_ordered("<", x[0], y[0]), x[0], y[0])]


def _emit_modulus(builder: Any, x: Components) -> Components:
    if len(x) == 1:
        return _emit_intrinsic("fabs", builder, x[0])
    return _emit_intrinsic("sqrt", builder, emit_squared_modulus(builder, x)[0])


def _emit_exponential(builder: Any, x: Components) -> Components:
    """2ⁿ eʳ with |r| ≤ ln 2 / 2, since LLVM's own would call the C library once for each lane."""
    doubles_type = x[0].type
    bits_type = ir.VectorType(ir.IntType(64), doubles_type.count)

    def broadcast(value: float, vector_type: Any = doubles_type) -> Any:
        return vector_type([value] * vector_type.count)

    def multiply_add(a: Any, b: Any, c: Any) -> Any:
        return builder.fadd(builder.fmul(a, b, flags=("contract",)), c, flags=("contract",))

    (bounded,) = _emit_minimum(builder, [broadcast(709.0)], _emit_maximum(builder, [broadcast(-708.0)], x))
    biased_power = multiply_add(bounded, broadcast(1 / math.log(2)), broadcast(_ROUNDING_BIAS))
    power = builder.fsub(biased_power, broadcast(_ROUNDING_BIAS))
    remainder = multiply_add(power, broadcast(-math.log(2)), bounded)
    series = broadcast(1 / math.factorial(11))
    for degree in range(10, -1, -1):
        series = multiply_add(series, remainder, broadcast(1 / math.factorial(degree)))
    exponent = builder.add(builder.bitcast(biased_power, bits_type), broadcast(1023, bits_type))
    power_of_two = builder.bitcast(builder.shl(exponent, broadcast(52, bits_type)), doubles_type)
    return [builder.fmul(series, power_of_two)]


def _type_where(condition: Any, x: Any, y: Any) -> LanesType | None:
    if isinstance(condition, LanesType) and is_flags(condition):
        return promote_types(LanesType(types.float64, condition.width), x, y)
    if isinstance(condition, types.Boolean):
        return promote_types(x, y)
    return None


def _lower_where(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    result_type = signature.return_type
    flags = builder.extract_value(values[0], 0) if isinstance(signature.args[0], LanesType) else values[0]
    choices = []
    for value, value_type in zip(values[1:], signature.args[1:], strict=True):
        converted = context.cast(builder, value, value_type, result_type)
        choices.append(split_components(context, builder, converted, result_type, result_type))
    components = [builder.select(flags, *pair) for pair in zip(*choices, strict=True)]
    return join_components(context, builder, components, result_type)


def _compute_tanh(x: Lanes) -> Lanes:
    return where(abs(x) < 1e-3, x - x * x * x / 3, 1 - 2 / (exp(2 * x) + 1))


def _compute_integer_power(x: Lanes, power: int) -> Lanes:
    product = 1.0
    for _ in range(abs(power)):
        product *= x
    return product if power >= 0 else 1 / product


def _compute_real_power(x: Lanes, power: float) -> Lanes:
    return where(x == 0, 0.0**power, exp(power * log(x)))


def _select_power_implementation(x: Any, power: Any) -> Any:
    if isinstance(x, LanesType):
        return _compute_integer_power if isinstance(power, types.Integer) else _compute_real_power
    return None


def _get_component_type(lanes: LanesType) -> LanesType | None:
    return None if is_flags(lanes) else LanesType(lanes.component_type, lanes.width)


def _require_real(lanes: LanesType) -> LanesType | None:
    return lanes if is_real(lanes) else None


# Each row: the functions, with their usual Python spellings; their emitter; and the type of their result.
_OPERATIONS: tuple[tuple[tuple[Any, ...], Any, Any], ...] = (
    ((conj,), emit_conjugate, lambda lanes: lanes),
    ((real,), lambda builder, x: x[:1], _get_component_type),
    ((imag,), lambda builder, x: x[1:], _get_component_type),
    ((abs2,), emit_squared_modulus, _get_component_type),
    ((abs,), _emit_modulus, _get_component_type),
    ((maximum, max), _emit_maximum, _require_real),
    ((minimum, min), _emit_minimum, _require_real),
    ((sqrt, math.sqrt), lambda builder, x: _emit_intrinsic("sqrt", builder, x[0]), _require_real),
    ((exp, math.exp), _emit_exponential, _require_real),
    ((log, math.log), lambda builder, x: _emit_intrinsic("log", builder, x[0]), _require_real),
)

_function: Any
for _function in FUNCTIONS:
    _implement(_function, _function, for_lanes=False)
for _spellings, _emit, _get_result_type in _OPERATIONS:
    for _function in _spellings:
        define_operation(_function, _emit, _get_result_type)
type_callable(where)(lambda _: _type_where)
lower_builtin(where, types.Any, types.Any, types.Any)(_lower_where)
_implement(sign, sign, for_lanes=True)
_implement(tanh, _compute_tanh, for_lanes=True)
_implement(math.tanh, _compute_tanh, for_lanes=True)
overload(operator.pow, strict=False, jit_options=_JIT_OPTIONS)(_select_power_implementation)
