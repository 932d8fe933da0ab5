"""A scalar 32-bit word whose arithmetic wraps, as that of word vectors does.

Numba would widen a uint32 to 64 bits at every operation. The simulator runs the NumPy functions below. For a GPU, each
is replaced by an intrinsic of the same name.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config


def to_word(number: int) -> Any:
    """Truncate an integer to a word.

    Args:
        number: Any integer.

    Returns:
        Its lowest 32 bits.
    """
    return np.uint32(number & 0xFFFFFFFF)


def cast_float32_to_bits(x: float) -> Any:
    """Reinterpret a float32 as a word.

    Args:
        x: A float32.

    Returns:
        Its bit pattern.
    """
    return np.float32(x).view(np.uint32)


def cast_bits_to_float32(word: Any) -> Any:
    """Reinterpret a word as a float32.

    Args:
        word: A bit pattern.

    Returns:
        The float32 with those bits.
    """
    return word.view(np.float32)


def convert_int32_to_float32(word: Any) -> Any:
    """Convert a word, read as a signed integer, to a float32.

    Args:
        word: A two's-complement integer.

    Returns:
        The nearest float32.
    """
    return np.float32(word.view(np.int32))


if not config.ENABLE_CUDASIM:
    from numba.cuda import types
    from numba.cuda.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable

    class WordType(types.Type):  # type: ignore[misc]
        """The Numba type of a word."""

    class _WordModel(models.PrimitiveModel):  # type: ignore[misc]
        def __init__(self, manager: Any, word_type: WordType) -> None:
            super().__init__(manager, word_type, ir.IntType(32))

    WORD = WordType("Word")

    def _define_conversion(source_type: Any, result_type: Any, instruction: str) -> Any:
        """Return an intrinsic that emits one LLVM conversion `instruction`."""

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return getattr(builder, instruction)(values[0], context.get_value_type(result_type))

        return intrinsic(lambda _, x: (result_type(source_type), lower))

    def _define_operator(function: Any, instruction: str) -> None:
        """Lower a binary operator to an LLVM `instruction`, if either operand is a word."""

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return getattr(builder, instruction)(*(builder.trunc(value, ir.IntType(32)) for value in values))

        type_callable(function)(lambda _: lambda x, y: WORD if WORD in (x, y) else None)
        for operand_types in (WORD, WORD), (WORD, types.Integer), (types.Integer, WORD):
            lower_builtin(function, *operand_types)(lower)

    def _lower_cast_to_integer(context: Any, builder: Any, source_type: Any, result_type: Any, value: Any) -> Any:
        return context.cast(builder, value, types.uint32, result_type)

    register_model(WordType)(_WordModel)
    lower_cast(WORD, types.Integer)(_lower_cast_to_integer)
    for _name in ("add", "sub", "xor", "or_", "and_"):
        _define_operator(getattr(operator, _name), _name)
    _define_operator(operator.lshift, "shl")
    _define_operator(operator.rshift, "lshr")
    to_word = _define_conversion(types.int64, WORD, "trunc")
    cast_float32_to_bits = _define_conversion(types.float32, WORD, "bitcast")
    cast_bits_to_float32 = _define_conversion(WORD, types.float32, "bitcast")
    convert_int32_to_float32 = _define_conversion(WORD, types.float32, "sitofp")
