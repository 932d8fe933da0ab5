"""Arithmetic expressions and conditions over named arrays. They are parsed and interpreted, never run as code."""

import ast
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from sweeps.common.errors import InputError
from sweeps.common.tolerances import LABEL_TOLERANCE
from sweeps.study import limits

CONSTANTS = {"pi": math.pi}
FUNCTIONS = {name: getattr(np, name) for name in ("abs", "ceil", "exp", "floor", "log", "log2", "log10", "sqrt")}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_CONNECTIVES = {ast.And: np.logical_and, ast.Or: np.logical_or}
# The result of each comparison if the left operand is less than, equal to, or greater than the right.
_COMPARISONS: dict[type, tuple[bool, bool, bool]] = {
    ast.Lt: (True, False, False),
    ast.LtE: (True, True, False),
    ast.Eq: (False, True, False),
    ast.NotEq: (True, False, True),
    ast.GtE: (False, True, True),
    ast.Gt: (False, False, True),
}


class Expression:
    """An arithmetic expression, such as "0.1 / span ** 2".

    Args:
        key_path: The dotted key or the option that an error names.
        text: The expression.

    Attributes:
        names: The variables that it refers to, without `CONSTANTS`.

    Raises:
        InputError: If `text` is too long, nested too deeply, or not an expression in Python's syntax.
    """

    _ALLOWED_SYNTAX = "numbers, names, + - * / // % ** (for powers)"

    def __init__(self, key_path: str, text: str) -> None:
        self._key_path = key_path
        self._tree = self._parse(text)
        functions = [node.func for node in ast.walk(self._tree) if isinstance(node, ast.Call)]
        names = [node.id for node in ast.walk(self._tree) if isinstance(node, ast.Name) and node not in functions]
        self.names = [name for name in dict.fromkeys(names) if name not in CONSTANTS]

    def _parse(self, text: str) -> ast.expr:
        if not isinstance(text, str) or len(text) > limits.MAX_EXPRESSION_LENGTH:
            raise InputError(
                f"{self._key_path}: an expression is a string of at most {limits.MAX_EXPRESSION_LENGTH} characters."
            )
        depth_error = InputError(
            f"{self._key_path}: an expression may be nested at most {limits.MAX_EXPRESSION_DEPTH} levels deep."
        )
        try:
            tree = ast.parse(text.strip(), mode="eval").body
        except (RecursionError, MemoryError):  # Python's parser raises MemoryError when its own stack is full.
            raise depth_error from None
        except (SyntaxError, ValueError):
            # Python reports its own limit on nested brackets as a syntax error.
            if _measure_bracket_depth(text) > limits.MAX_EXPRESSION_DEPTH:
                raise depth_error from None
            raise InputError(
                f"{self._key_path}: {text!r} is neither a number nor an expression of {self._ALLOWED_SYNTAX}."
            ) from None
        if _measure_tree_depth(tree) > limits.MAX_EXPRESSION_DEPTH:
            raise depth_error
        return tree

    def evaluate(self, operands: dict[str, Any]) -> Any:
        """Compute the expression.

        Args:
            operands: A number or an array for each of `names`. The arrays broadcast together.

        Returns:
            The value. Overflow and division by zero give inf or NaN, for the caller's bounds check to report.

        Raises:
            InputError: If the expression uses syntax that is not allowed.
        """
        with np.errstate(all="ignore"):
            return self._evaluate_node(self._tree, _add_constants(operands))

    def _evaluate_node(self, node: ast.expr, operands: dict[str, Any]) -> Any:
        match node:
            case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
                # Through a string, an integer that is too large gives inf and not OverflowError.
                return np.float64(str(number))
            case ast.Name(id=name):
                return operands[name]
            case ast.UnaryOp(op=operation, operand=operand) if type(operation) in _OPERATORS:
                return _OPERATORS[type(operation)](self._evaluate_node(operand, operands))
            case ast.BinOp(left=left, op=operation, right=right) if type(operation) in _OPERATORS:
                function = _OPERATORS[type(operation)]
                return function(self._evaluate_node(left, operands), self._evaluate_node(right, operands))
            case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in FUNCTIONS:
                return FUNCTIONS[name](self._evaluate_node(argument, operands))
            case ast.Tuple():
                raise InputError(f"{self._key_path}: write decimals with a point, and a list in [brackets].")
        raise InputError(
            f"{self._key_path}: {ast.unparse(node)!r} is not allowed in an expression. "
            f"Use {self._ALLOWED_SYNTAX} and {', '.join(FUNCTIONS)}."
        )


class Condition(Expression):
    """A boolean expression, such as "mu < 0.1 and rule == 'lms'". Its arguments are those of `Expression`.

    Numbers within `LABEL_TOLERANCE` are equal, strings compare without case, and NaN makes every comparison false.
    """

    _ALLOWED_SYNTAX = "numbers, 'strings', names, arithmetic, == != < <= > >=, and, or, not"

    @property
    def string_literals(self) -> list[str]:
        """The quoted strings in the condition."""
        constants = [node.value for node in ast.walk(self._tree) if isinstance(node, ast.Constant)]
        return [constant for constant in constants if isinstance(constant, str)]

    def evaluate_mask(self, operands: dict[str, Any]) -> Any:
        """Compute where the condition is true.

        Args:
            operands: A NumPy array for each of `names`. The arrays broadcast together.

        Returns:
            A bool array of the broadcast shape.

        Raises:
            InputError: If the condition is not boolean, misuses a string, or uses syntax that is not allowed.
        """
        try:
            with np.errstate(all="ignore"):
                return self._evaluate_boolean(self._tree, _add_constants(operands))
        except TypeError:
            raise InputError(f"{self._key_path}: strings can only be compared with strings, by == or !=.") from None

    def _evaluate_node(self, node: ast.expr, operands: dict[str, Any]) -> Any:
        match node:
            case ast.Constant(value=str() | bool() as constant):
                return np.array(constant)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return np.logical_not(self._evaluate_boolean(operand, operands))
            case ast.BoolOp(op=connective, values=terms):
                masks = (self._evaluate_boolean(term, operands) for term in terms)
                return functools.reduce(_CONNECTIVES[type(connective)], masks)
            case ast.Compare(left=left, ops=operations, comparators=comparators):
                comparisons = [type(operation) for operation in operations]
                if all(comparison in _COMPARISONS for comparison in comparisons):
                    values = [self._evaluate_node(term, operands) for term in (left, *comparators)]
                    return functools.reduce(np.logical_and, map(_compare_values, comparisons, values, values[1:]))
        return super()._evaluate_node(node, operands)

    def _evaluate_boolean(self, node: ast.expr, operands: dict[str, Any]) -> Any:
        mask = self._evaluate_node(node, operands)
        if mask.dtype != bool:
            raise InputError(f"{self._key_path}: {ast.unparse(node)!r} is not true or false. Compare it with a value.")
        return mask


def _add_constants(operands: dict[str, Any]) -> dict[str, Any]:
    return {name: np.float64(value) for name, value in CONSTANTS.items()} | operands


def _measure_bracket_depth(text: str) -> int:
    """Return the maximum number of brackets that are open at any position of `text`."""
    depth = 0
    max_depth = 0
    for character in text:
        if character in "([{":
            depth += 1
        elif character in ")]}":
            depth -= 1
        max_depth = max(max_depth, depth)
    return max_depth


def _measure_tree_depth(tree: ast.expr) -> int:
    """Return the number of operators and calls on the longest path from the root of `tree`, without recursion."""
    max_depth = 0
    stack: list[tuple[ast.AST, int]] = [(tree, 0)]
    while stack:
        node, depth = stack.pop()
        max_depth = max(max_depth, depth)
        stack += [(child, depth + 1) for child in ast.iter_child_nodes(node) if not isinstance(child, ast.Load)]
    return max_depth


def _compare_values(comparison: type, left: Any, right: Any) -> Any:
    """Apply one of `_COMPARISONS`. Raise `TypeError` if it orders strings, or compares a string with a number."""
    result_if_less, result_if_equal, result_if_greater = _COMPARISONS[comparison]
    if _is_string_array(left) or _is_string_array(right):
        if _is_string_array(left) != _is_string_array(right) or result_if_less != result_if_greater:
            raise TypeError
        return (_to_lowercase(left) == _to_lowercase(right)) == result_if_equal
    is_equal = np.isclose(left, right, rtol=LABEL_TOLERANCE, atol=0)
    result_if_unequal = ((left < right) & result_if_less) | ((left > right) & result_if_greater)
    return np.where(is_equal, result_if_equal, result_if_unequal)


def _is_string_array(values: Any) -> bool:
    return values.dtype.kind in "OUT"


def _to_lowercase(strings: Any) -> Any:
    return np.char.lower(strings.astype(object).astype(str))
