"""Look up the labels of an axis, and format them as text."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from sweeps.common.errors import InputError, format_suggestion
from sweeps.common.formats import escape_controls
from sweeps.common.tolerances import LABEL_TOLERANCE

_NEAREST_LABEL_COUNT = 4


def find_label_indices(axis: str, labels: NDArray[Any], selector: Any) -> int | list[int]:
    """Find the labels of an axis that a selector names.

    Args:
        axis: The name of the axis, for error messages.
        labels: Its labels, [label].
        selector: One label, a sequence of labels, or an inclusive range as a slice or as the string `"low:high"`.

    Returns:
        The index of a single label; otherwise a list of distinct indices.

    Raises:
        InputError: If a label is not on the axis, or a range holds no label.
    """
    if isinstance(selector, str) and ":" in selector and is_numeric(labels):
        low, high = selector.split(":", 1)
        selector = slice(low.strip() or None, high.strip() or None)
    if isinstance(selector, slice):
        return _find_range_indices(axis, labels, selector)
    if np.ndim(selector) == 0:
        label = selector.item() if isinstance(selector, xr.DataArray) else selector
        return _find_label_index(axis, labels, label)
    indices = [_find_label_index(axis, labels, label) for label in np.asarray(selector, object).tolist()]
    return list(dict.fromkeys(indices))


def _find_label_index(axis: str, labels: NDArray[Any], label: Any) -> int:
    if not is_numeric(labels):
        strings = labels.tolist()
        for candidate in (str(label), str(label).lower()):
            if candidate in strings:
                return int(strings.index(candidate))
        raise InputError(f"{axis} has no value {label!r}. {format_suggestion(label, strings)}")
    number = _parse_number(axis, label)
    nearest_index = int(abs(labels - number).argmin())
    if abs(labels[nearest_index] - number) <= LABEL_TOLERANCE * abs(labels[nearest_index]):
        return nearest_index
    # A label may also be given as figures and tables print it, if that is unambiguous.
    printed_labels = [float(format_short_label(value)) for value in labels.tolist()]
    if printed_labels.count(number) != 1:
        raise InputError(f"{axis} has no value {label}. {_format_nearest_labels(labels, number)}")
    return nearest_index


def _find_range_indices(axis: str, labels: NDArray[Any], bounds: slice) -> list[int]:
    if not is_numeric(labels):
        raise InputError(f"{axis} has string labels, so it cannot be selected by a range.")
    low = -np.inf if bounds.start is None else _parse_number(axis, bounds.start)
    high = np.inf if bounds.stop is None else _parse_number(axis, bounds.stop)
    tolerance = LABEL_TOLERANCE * abs(labels)
    indices: list[int] = np.flatnonzero((labels + tolerance >= low) & (labels - tolerance <= high)).tolist()
    if not indices:
        finite_bound = low if np.isfinite(low) else high
        nearest = _format_nearest_labels(labels, finite_bound)
        raise InputError(f"{axis} has no value from {low:g} to {high:g}. {nearest}")
    return indices


def _parse_number(axis: str, raw_value: Any) -> float:
    try:
        return float(raw_value)
    except (TypeError, ValueError):
        raise InputError(f"{axis} has numeric labels, and {raw_value!r} is not a number.") from None


def _format_nearest_labels(labels: NDArray[Any], number: float) -> str:
    indices = np.argsort(abs(labels - number))[:_NEAREST_LABEL_COUNT]
    texts = [format_label(label) for label in np.sort(labels[indices])]
    return f"Nearest: {', '.join(texts)}."


def is_numeric(labels: NDArray[Any] | xr.DataArray) -> bool:
    """Tell numeric labels from strings and booleans.

    Args:
        labels: An array of any shape.

    Returns:
        Whether its dtype is an integer or a real floating-point type.
    """
    return labels.dtype.kind in "iuf"


def get_typical_label(labels: xr.DataArray) -> Any:
    """Choose the label at which to fix an axis that a view cannot show.

    Args:
        labels: The labels of the axis, [label].

    Returns:
        The middle label if they are numeric, and otherwise the first.
    """
    index = len(labels) // 2 if is_numeric(labels) else 0
    return labels.values.tolist()[index]


def is_logarithmic(labels: NDArray[Any]) -> bool:
    """Decide whether an axis should have a logarithmic scale.

    Args:
        labels: The labels of the axis, [label].

    Returns:
        Whether they are spaced more evenly on a logarithmic scale. Two labels must be at least a decade apart.
    """
    if not is_numeric(labels) or len(labels) < 2 or labels.min() <= 0:
        return False
    if len(labels) == 2:
        return bool(labels.max() >= 10 * labels.min())
    linear_spacing = np.diff(np.sort(labels))
    log_spacing = np.diff(np.sort(np.log(labels)))
    return bool(log_spacing.std() / log_spacing.mean() < linear_spacing.std() / linear_spacing.mean())


def format_label(label: Any, digits: int = 12) -> str:
    """Format a label for a terminal or a figure.

    Args:
        label: A number or a string.
        digits: The significant digits of a float.

    Returns:
        Its text, with control characters escaped.
    """
    return f"{label:.{digits}g}" if isinstance(label, float) else escape_controls(str(label))


def format_short_label(label: Any) -> str:
    """Format a label, rounding it if it was computed rather than typed.

    Args:
        label: A number or a string.

    Returns:
        Its text. A float of more than 8 significant digits has 4; or, just under 1, enough to show 1 − `label`.
    """
    if not isinstance(label, float) or format_label(label) == format_label(label, 8):
        return format_label(label)
    if 0.99 < label < 1:
        return format_label(label, 3 - int(np.log10(1 - label)))
    return format_label(label, 4)


def format_cell_labels(cell: xr.Dataset | xr.DataArray, axes: Iterable[str]) -> str:
    """Format the labels of one cell.

    Args:
        cell: A selection in which each of `axes` has one label.
        axes: The names of the coordinates to include.

    Returns:
        Text such as `snr_db=10, fast_mu=0.1`.
    """
    return ", ".join(f"{axis}={format_short_label(cell[axis].item())}" for axis in axes)


def format_at_options(at: Mapping[str, Any]) -> str:
    """Format a selection as command-line options.

    Args:
        at: One label for each axis.

    Returns:
        Text such as `--at snr_db=10 --at fast_mu=0.1`.
    """
    return " ".join(f"--at {axis}={format_label(label)}" for axis, label in at.items())
