"""Convert a study given as Python objects to the types of a parsed TOML document."""

import os
from collections.abc import KeysView, Mapping, Sequence, ValuesView
from typing import Any

import numpy as np

from mixture.signals.keys import ValueType
from mixture.signals.registry import SIGNAL_KEYS
from sweeps.common.errors import InputError
from sweeps.study import limits


def is_recording_key(key: str) -> bool:
    """Test whether a key of `[signal]` may hold a recording.

    Args:
        key: Any key.

    Returns:
        True for keys such as "input" and "noise".
    """
    return key in SIGNAL_KEYS and SIGNAL_KEYS[key].value_type in (ValueType.RECORDING, ValueType.CHOICE_OR_RECORDING)


def to_toml_types(value: Any, key: str = "", depth: int = 0) -> Any:
    """Convert a value to TOML's types.

    Args:
        value: A study or any value in one. A pandas Series, an xarray DataArray and the like count as arrays.
        key: The key that holds `value`.
        depth: The number of arrays and tables around `value`.

    Returns:
        A deep copy, in which only recordings stay arrays. A complex sequence becomes a table of `real` and `imag`.
        A value of any other type, such as None, is returned as it is.

    Raises:
        InputError: If `value` is nested deeper than `limits.NESTING_DEPTH`, or contains itself.
    """
    if type(value) in (bool, int, float, str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "__array__") and not isinstance(value, Mapping | type):
        array = np.asanyarray(value)
        if is_recording_key(key) and array.dtype.kind in "iufc" and not isinstance(value, np.generic):
            return array
        value = array.tolist()
    if isinstance(value, str | bytes) or not isinstance(value, Mapping | Sequence | KeysView | ValuesView):
        return value
    if depth > limits.MAX_NESTING_DEPTH:
        raise limits.build_nesting_error(str(key)[:60] or "study")
    if isinstance(value, Mapping):
        return {str(name): to_toml_types(item, name, depth + 1) for name, item in value.items()}
    if isinstance(value, range) and value[limits.MAX_AXIS_VALUES :]:
        raise InputError(f"{key}: {value} is past the limit of {limits.MAX_AXIS_VALUES:,} values. Use fewer.")
    items = [to_toml_types(item, key, depth + 1) for item in value]
    has_complex_item = any(isinstance(item, complex) for item in items)
    if has_complex_item and all(isinstance(item, int | float | complex) for item in items):
        return {"real": [item.real for item in items], "imag": [item.imag for item in items]}
    return items
