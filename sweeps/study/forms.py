"""The forms in which a study gives a key's value, as a tagged union.

| form        | example                                   |
|-------------|-------------------------------------------|
| `Scalar`    | `0.1`                                     |
| `Text`      | `"lms"`, `"span"`, `"0.1 / span"`         |
| `ValueList` | `[0.1, 0.2]`                              |
| `Range`     | `{ log = [0.01, 1], num = 5 }`            |
| `Along`     | `{ along = "span", values = [0.1, 0.2] }` |

The models check only the shape. The bounds of a key are checked when `Axes` evaluates it.
"""

import math
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Discriminator, Field, RootModel, field_validator, model_validator

from mixture.types import ParameterSpec
from sweeps.study import limits
from sweeps.study.shapes import TableModel, get_tag_name, make_number_validator, register_tag, validate_shape
from sweeps.study.values import find_violation, format_value, is_number, round_labels

_RANGE_END = ParameterSpec("end", least=-math.inf)
_RANGE_LENGTH = ParameterSpec("num", least=1, most=limits.MAX_AXIS_VALUES, whole=True)
_ZERO_TOLERANCE = 1e-14
"""A point of a linear range is 0 if it is this small relative to the range's ends."""


class Scalar(RootModel[Any]):
    """One value that is not a string. Only a number is valid, but the error depends on the key's constraint."""

    def to_array(self) -> NDArray[Any]:
        """Return the value as a 0-dimensional array, whose dtype is `object` unless it is a number."""
        return np.array(self.root, None if is_number(self.root) else object)


class Text(RootModel[Any]):
    """A string: the name of an axis, or else an expression for a numeric key and a label for any other key."""


class ValueList(RootModel[list[Any]]):
    """A list of only numbers or only strings, with at least one item."""

    model_config = ConfigDict(strict=True)
    root: list[Any] = Field(min_length=1, max_length=limits.MAX_AXIS_VALUES)

    @field_validator("root")
    @classmethod
    def _check_item_types(cls, items: list[Any]) -> list[Any]:
        has_strings = isinstance(items[0], str)
        for item in items:
            is_valid = isinstance(item, str) if has_strings else is_number(item)
            if not is_valid:
                raise ValueError(f"a list must hold only numbers or only strings, but has {format_value(item)}.")
        return items

    def to_array(self) -> NDArray[Any]:
        """Return the items as an array [value], whose dtype is `object` for strings."""
        return np.array(self.root, object if isinstance(self.root[0], str) else None)


class Range(TableModel):
    """Evenly spaced values. Exactly one of `log` and `linear` is given.

    Attributes:
        log: The first and the last value of a geometric progression.
        linear: The first and the last value of an arithmetic progression.
        num: The number of values.
    """

    alternative_keys: ClassVar[tuple[str, ...]] = ("along", "values")

    log: ValueList | None = None
    linear: ValueList | None = None
    num: Annotated[int, make_number_validator(_RANGE_LENGTH)] = Field(description="Give the number of values.")

    @model_validator(mode="before")
    @classmethod
    def _check_one_scale(cls, table: dict[str, Any]) -> dict[str, Any]:
        has_unknown_key = bool(table.keys() - {*cls.model_fields, *cls.alternative_keys})
        if not has_unknown_key and table.keys() - {"num"} not in ({"log"}, {"linear"}):
            raise ValueError("write a range as { log = [a, b], num = n } or { linear = [a, b], num = n }.")
        return table

    @field_validator("log", "linear")
    @classmethod
    def _check_ends(cls, ends: ValueList | None) -> ValueList:
        if ends is None:
            raise ValueError("expected a list, not None.")
        if violation := find_violation(ends.to_array(), _RANGE_END):
            raise ValueError(violation)
        if len(ends.root) != 2:
            raise ValueError(f"give the first and the last value, not {len(ends.root)} values.")
        return ends

    @field_validator("log")
    @classmethod
    def _check_positive(cls, ends: ValueList) -> ValueList:
        if min(ends.root) <= 0:
            raise ValueError(f"both ends must be above 0, not {min(ends.root):g}.")
        return ends

    def to_array(self) -> NDArray[Any]:
        """Return the values as float64 [num], rounded to 12 digits."""
        if self.log is not None:
            first, last = map(float, self.log.root)
            return round_labels(np.geomspace(first, last, self.num))
        assert self.linear is not None
        first, last = map(float, self.linear.root)
        points = np.linspace(first, last, self.num)
        is_zero = abs(points) < _ZERO_TOLERANCE * max(abs(first), abs(last))
        return round_labels(np.where(is_zero, 0, points))


def _select_sweep_tag(raw_value: Any) -> str:
    return get_tag_name(Range if isinstance(raw_value, dict) else ValueList)


_TaggedSweep = Annotated[ValueList, register_tag(ValueList)] | Annotated[Range, register_tag(Range)]


class Along(TableModel):
    """One value for each label of another axis.

    Attributes:
        along: The axis's name. `Axes` checks it, since any key may define an axis.
        values: The values, in the order of the axis's labels.
    """

    along: Any = Field(description="Name an axis.")
    values: Annotated[_TaggedSweep, Discriminator(_select_sweep_tag)] = Field(description="Give one for each label.")


Sweep = ValueList | Range
"""The forms that make an axis."""

Form = Scalar | Text | Sweep | Along


def is_sweep(raw_value: Any) -> bool:
    """Test whether an unvalidated value is written as a list or a range.

    Args:
        raw_value: Any value of a document.

    Returns:
        True for a list, and for a table that has no key of `Along`.
    """
    if isinstance(raw_value, dict):
        return raw_value.keys().isdisjoint(Along.model_fields)
    return isinstance(raw_value, list)


def _select_form_tag(raw_value: Any) -> str:
    if is_sweep(raw_value):
        return _select_sweep_tag(raw_value)
    if isinstance(raw_value, dict):
        return get_tag_name(Along)
    return get_tag_name(Text if isinstance(raw_value, str) else Scalar)


class _TaggedForm(RootModel[Any]):
    root: Annotated[
        Annotated[Scalar, register_tag(Scalar)]
        | Annotated[Text, register_tag(Text)]
        | _TaggedSweep
        | Annotated[Along, register_tag(Along)],
        Discriminator(_select_form_tag),
    ]


def parse_form(key_path: str, raw_value: Any) -> Form:
    """Parse the value of a key that may be an axis.

    Args:
        key_path: The dotted key that an error names.
        raw_value: The unvalidated value.

    Returns:
        The form that `raw_value` is written in. A range is not expanded.

    Raises:
        InputError: If `raw_value` is a malformed list, range or `along` table.
    """
    return validate_shape(key_path, raw_value, _TaggedForm).root


def parse_list(key_path: str, raw_value: Any) -> NDArray[Any]:
    """Parse a list that is not an axis.

    Args:
        key_path: The dotted key that an error names.
        raw_value: The unvalidated value.

    Returns:
        The items as an array [value], whose dtype is `object` for strings.

    Raises:
        InputError: If `raw_value` is not a valid `ValueList`.
    """
    return validate_shape(key_path, raw_value, ValueList).to_array()


def parse_names(key_path: str, raw_value: Any) -> NDArray[Any]:
    """Parse a list of names, where a single name needs no brackets.

    Args:
        key_path: The dotted key that an error names.
        raw_value: The unvalidated value.

    Returns:
        The items as an array [name]. The caller checks that each is a known name.

    Raises:
        InputError: If `raw_value` is neither a string nor a valid `ValueList`.
    """
    return parse_list(key_path, [raw_value] if isinstance(raw_value, str) else raw_value)
