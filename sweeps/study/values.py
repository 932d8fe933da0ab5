"""Validate numbers and labels against the constraint of their key."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixture.types import Floats, ParameterSpec
from sweeps.common.errors import InputError, format_suggestion

Constraint = ParameterSpec | tuple[str, ...]
"""The valid values of a key: numbers within bounds, or one of some labels."""

_MAX_FORMATTED_LENGTH = 60


def format_value(value: object) -> str:
    """Format an unvalidated value for an error message.

    Args:
        value: Any value of a document.

    Returns:
        At most 60 characters, with booleans spelled as in TOML.
    """
    if isinstance(value, dict):
        return "a table"
    if isinstance(value, bool):
        return str(value).lower()
    text = repr(value)
    if len(text) > _MAX_FORMATTED_LENGTH:
        return f"{text[: _MAX_FORMATTED_LENGTH - 3]}..."
    return text


def is_number(value: object) -> bool:
    """Test whether a value of a document is a number.

    Args:
        value: Any value of a document.

    Returns:
        True for a float, and for an integer that fits in int64. False for a boolean.
    """
    if isinstance(value, float):
        return True
    return isinstance(value, int) and not isinstance(value, bool) and abs(value) < 2**63


def validate_number(key_path: str, raw_value: Any, spec: ParameterSpec) -> float:
    """Validate a key that takes exactly one number.

    Args:
        key_path: The dotted key that an error names.
        raw_value: The unvalidated value.
        spec: The bounds.

    Returns:
        The number.

    Raises:
        InputError: If `raw_value` is not a number within the bounds.
    """
    if violation := find_scalar_violation(raw_value, spec):
        raise InputError(f"{key_path}: {violation}")
    return float(raw_value)


def validate_values(key_path: str, values: NDArray[Any], constraint: Constraint) -> NDArray[Any]:
    """Validate an array of values, and convert it to the type that its key stores.

    Args:
        key_path: The dotted key that an error names.
        values: An array of any shape. Its dtype is `object` unless it holds numbers.
        constraint: The valid values. A label may be given in any case.

    Returns:
        An array of the same shape: labels as `constraint` spells them, int64 for whole numbers, or else float64.

    Raises:
        InputError: If any value violates `constraint`.
    """
    if not isinstance(constraint, ParameterSpec):
        return _validate_labels(key_path, values, constraint)
    if violation := find_violation(values, constraint):
        raise InputError(f"{key_path}: {violation}")
    return values.astype(np.int64 if constraint.whole else np.float64)


def _validate_labels(key_path: str, values: NDArray[Any], choices: tuple[str, ...]) -> NDArray[Any]:
    valid_labels = set(choices)
    labels = []
    for value in values.ravel().tolist():
        if not isinstance(value, str) or valid_labels.isdisjoint((value, value.lower())):
            raise InputError(f"{key_path}: {format_value(value)} is not known. {format_suggestion(value, choices)}")
        labels.append(value if value in valid_labels else value.lower())
    return np.array(labels, object).reshape(values.shape)


def find_scalar_violation(raw_value: Any, spec: ParameterSpec) -> str | None:
    """Check that a value is exactly one number within bounds.

    Args:
        raw_value: The unvalidated value.
        spec: The bounds.

    Returns:
        An error message without a key path, or None if the value is valid.
    """
    if not is_number(raw_value):
        noun = "whole number" if spec.whole else "number"
        return f"expected one {noun}, not {format_value(raw_value)}."
    return find_violation(np.array(raw_value), spec)


def find_violation(values: NDArray[Any], spec: ParameterSpec) -> str | None:
    """Check that an array holds only numbers within bounds.

    Args:
        values: An array of any shape. Its dtype is `object` unless it holds numbers.
        spec: The bounds.

    Returns:
        An error message without a key path that names the first invalid value, or None if all are valid.
    """
    if values.dtype == object:
        return f"expected a number, not {format_value(values.flat[0])}."
    invalid_masks = {"a finite number": ~np.isfinite(values)}
    if spec.whole:
        invalid_masks["a whole number"] = values != np.round(values)
    if spec.least_allowed:
        invalid_masks[f"at least {_format_number(spec.least)}"] = values < spec.least
    else:
        invalid_masks[f"above {_format_number(spec.least)}"] = values <= spec.least
    if spec.most_allowed:
        invalid_masks[f"at most {_format_number(spec.most)}"] = values > spec.most
    else:
        invalid_masks[f"below {_format_number(spec.most)}"] = values >= spec.most
    for requirement, invalid_mask in invalid_masks.items():
        if invalid_mask.any():
            return f"must be {requirement}, not {_format_number(values[invalid_mask].flat[0].item())}."
    return None


def _format_number(number: float) -> str:
    return f"{number:,}" if isinstance(number, int) else f"{number:.12g}"


def check_distinct(key_path: str, values: NDArray[Any]) -> None:
    """Check that no value is repeated.

    Args:
        key_path: The dotted key that an error names.
        values: Numbers or labels, [value]. There is at least one.

    Raises:
        InputError: If a value occurs more than once.
    """
    value, count = Counter(values.tolist()).most_common(1)[0]
    if count > 1:
        raise InputError(f"{key_path}: {format_value(value)} is repeated; each value may appear only once.")


def round_labels(values: Floats) -> Floats:
    """Round to 12 significant digits, so that a computed value equals the same value written as a literal.

    Args:
        values: An array of any shape.

    Returns:
        An array of the same shape.
    """
    distinct_values, indices = np.unique(values, return_inverse=True)
    rounded_values = np.array([float(f"{value:.12g}") for value in distinct_values.tolist()])
    return rounded_values[indices].reshape(np.shape(values))
