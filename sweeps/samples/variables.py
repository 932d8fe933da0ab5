"""Select an array and its sample rate from a file of named variables, and load only the selected samples."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweeps.common.errors import format_suggestion
from sweeps.samples.channels import Channels
from sweeps.samples.selection import SampleSelection

ArrayIndex = tuple[slice, ...]

_RATE_NAMES = ("fs", "sr", "sample_rate", "samplerate")
_POSSIBLE_RATE_NAME = re.compile(r"(?i)(?:^|\.)(?:f_?s|sr|s?rate|samp[a-z]*_?(?:rate|freq[a-z]*))(?:_?hz)?$")


@dataclass(frozen=True)
class StoredArray:
    """A numeric array in a file, whose elements are loaded on demand.

    Attributes:
        shape: The array's shape.
        read_elements: Takes one slice for each dimension, and returns those elements.
    """

    shape: tuple[int, ...]
    read_elements: Callable[[ArrayIndex], NDArray[Any]]

    @classmethod
    def from_array(cls, array: NDArray[Any]) -> "StoredArray":
        """Wrap an array without copying it.

        Args:
            array: An array of any shape, in memory or memory-mapped.

        Returns:
            A `StoredArray` that indexes `array`.
        """
        return cls(array.shape, array.__getitem__)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    def read_scalar(self) -> Any:
        """Return the only element, as a Python number."""
        return self.read_elements(tuple(slice(0, 1) for _ in self.shape)).item()


def read_variable(selection: SampleSelection, arrays: Mapping[str, StoredArray]) -> Channels:
    """Read the array that `selection.variable` names, or else the file's only candidate.

    Args:
        selection: The samples to read.
        arrays: The file's numeric arrays by name. A field of a struct is named "struct.field".

    Returns:
        The selected samples and their source rate.

    Raises:
        InputError: If the variable, the channel or the rate is ambiguous or invalid.
    """
    name = _select_variable_name(selection, arrays)
    scalars = {key: array for key, array in arrays.items() if array.size == 1}
    possible_rates = {}
    for key in filter(_POSSIBLE_RATE_NAME.search, scalars):
        value = scalars[key].read_scalar()
        if _is_valid_rate(value):
            possible_rates[key] = value
    source_rate = selection.resolve_source_rate(_read_rate(selection, scalars, name), possible_rates)
    return read_array(selection, arrays[name], source_rate)


def read_array(selection: SampleSelection, array: StoredArray, source_rate: float | None) -> Channels:
    """Read the selected samples of a vector, or of a matrix whose longer dimension is time.

    Args:
        selection: The samples to read.
        array: The vector or matrix. Dimensions of size 1 are ignored.
        source_rate: The sample rate in Hz, if known.

    Returns:
        The selected samples, with `source_rate`.

    Raises:
        InputError: If the array has more than two dimensions, or `selection` is ambiguous or out of range.
    """
    axes = [axis for axis, size in enumerate(array.shape) if size != 1]
    if len(axes) > 2:
        raise selection.build_error(
            f"the array has shape {array.shape}. Save a vector, or a matrix with a column for each channel"
        )
    is_wide = len(axes) == 2 and array.shape[axes[1]] > array.shape[axes[0]]
    if is_wide:
        axes.reverse()
    sample_count = max(array.shape, default=1) if array.size else 0
    span = selection.select_span(sample_count, source_rate)
    channel_indices = selection.select_channels(array.size // sample_count, "row" if is_wide else "column")
    index = [slice(0, 1)] * len(array.shape)
    channel_span = slice(channel_indices[0], channel_indices[-1] + 1)
    for axis, axis_span in zip(axes, (span, channel_span), strict=False):
        index[axis] = axis_span
    values = np.array(array.read_elements(tuple(index)))
    if is_wide:
        return Channels(values.reshape(len(channel_indices), -1).T, source_rate)
    return Channels(values.reshape(-1, len(channel_indices)), source_rate)


def _select_variable_name(selection: SampleSelection, arrays: Mapping[str, StoredArray]) -> str:
    names = [name for name, array in arrays.items() if array.size != 1 or not _is_rate_name(name)]
    vector_names = [name for name in names if arrays[name].size > 1]
    if not names:
        raise selection.build_error(
            "the file contains no array of numbers. Save the samples outside any cell, table or struct array"
        )
    if selection.variable is not None:
        if selection.variable not in arrays:
            hint = format_suggestion(selection.variable, vector_names or names).removesuffix(".")
            raise selection.build_error(f"the file has no array of numbers named {selection.variable!r}. {hint}")
        return selection.variable
    # A struct beside a top-level vector usually contains settings, so its fields are read only by name.
    candidates = [name for name in vector_names if "." not in name] or vector_names or names
    if len(candidates) > 1:
        problem = f"the file has {len(candidates)} variables ({', '.join(candidates)}). Choose one with `variable`"
        raise selection.build_error(problem, variable=candidates[0])
    return candidates[0]


def _read_rate(selection: SampleSelection, scalars: Mapping[str, StoredArray], name: str) -> float | None:
    """Return the rate in the struct that contains the variable `name`, or else in the nearest enclosing scope."""
    scope = name
    while scope:
        scope = scope.rpartition(".")[0]
        rate_names = [key for key in scalars if key.rpartition(".")[0] == scope and _is_rate_name(key)]
        rates = {scalars[key].read_scalar() for key in rate_names}
        if len(rates) > 1 or not all(map(_is_valid_rate, rates)):
            raise selection.build_error(f"{' and '.join(rate_names)} must give one sample rate, above 0")
        if rates:
            return float(rates.pop())
    return None


def _is_rate_name(name: str) -> bool:
    return name.rpartition(".")[2].lower() in _RATE_NAMES


def _is_valid_rate(value: Any) -> bool:
    return not isinstance(value, complex) and 0 < value < math.inf
