"""Parse one key of a document, or one table of keys, according to each key's type."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from mixture.types import ParameterSpec
from sweeps.common.errors import InputError
from sweeps.study.forms import Form, Scalar, parse_form
from sweeps.study.shapes import join_key_path, validate_table
from sweeps.study.values import Constraint


@dataclass(frozen=True)
class VectorType:
    """The type of a key that takes a number, or a list of numbers as one value. A list of such lists is an axis.

    Attributes:
        scalar_spec: The bounds if the key is given as a number.
        format_label: `format_label(key_path, raw_value)` validates one list and returns its label in the cube.
    """

    scalar_spec: ParameterSpec
    format_label: Callable[[str, Any], str]


@dataclass(frozen=True)
class ObjectType:
    """The type of a key whose values are neither numbers nor labels, such as systems and recordings.

    Attributes:
        parse: `parse(key_path, raw_value)` validates one value and returns it as a hashable object.
    """

    parse: Callable[[str, Any], Any]


KeyType = Constraint | VectorType | ObjectType


@dataclass(frozen=True)
class Setting:
    """A key of a study with its parsed value.

    Attributes:
        key_path: The dotted key, such as "filters.fast.mu".
        name: The name of its coordinate in the cube, and of its axis if it makes one, such as "fast_mu".
        form: The value. For a key of `VectorType` or `ObjectType`, labels replace the lists or objects.
        constraint: The valid values of `form`, or None if any number or label is valid.
        objects_by_label: For a key of `ObjectType`, the object that each label stands for; otherwise None.
    """

    key_path: str
    name: str
    form: Form
    constraint: Constraint | None = None
    objects_by_label: dict[Any, Any] | None = None


@dataclass(frozen=True)
class SettingTable:
    """A table of a study, such as `[signal]` or `[filters.fast]`, with its keys parsed.

    Attributes:
        key_path: The table's dotted key.
        prefix: What precedes a key in the name of its setting, such as "fast_".
        key_types: The type of every key that the table may have.
        settings: The keys that the study gives, in its order.
    """

    key_path: str
    prefix: str
    key_types: Mapping[str, KeyType]
    settings: dict[str, Setting]

    def __contains__(self, key: str) -> bool:
        return key in self.settings

    def get_setting(self, key: str, default: Any = None) -> Setting:
        """Look up a key.

        Args:
            key: A key of `key_types`.
            default: The value, as a document would give it, to use if the table lacks `key`.

        Returns:
            The setting that the study gives, or else one made from `default`.
        """
        if key in self.settings:
            return self.settings[key]
        return parse_setting(join_key_path(self.key_path, key), self.prefix + key, default, self.key_types[key])


def parse_table(key_path: str, prefix: str, raw_table: Any, key_types: Mapping[str, KeyType]) -> SettingTable:
    """Parse every key of a table.

    Args:
        key_path: The table's dotted key.
        prefix: What precedes a key in the name of its setting.
        raw_table: The unvalidated table.
        key_types: The type of every key that the table may have.

    Returns:
        The parsed table.

    Raises:
        InputError: If `raw_table` is not a table, or has an unknown key or a malformed value.
    """
    settings = {
        key: parse_setting(join_key_path(key_path, key), prefix + key, raw_value, key_types[key])
        for key, raw_value in validate_table(key_path, raw_table, key_types).items()
    }
    return SettingTable(key_path, prefix, key_types, settings)


def parse_setting(key_path: str, name: str, raw_value: Any, key_type: KeyType) -> Setting:
    """Parse the value of one key.

    Args:
        key_path: The dotted key.
        name: The name of its coordinate in the cube.
        raw_value: The unvalidated value.
        key_type: The key's type.

    Returns:
        The parsed setting.

    Raises:
        InputError: If `raw_value` is malformed.
    """
    if isinstance(key_type, ObjectType):
        return _parse_object_setting(key_path, name, raw_value, key_type)
    if isinstance(key_type, VectorType):
        return _parse_vector_setting(key_path, name, raw_value, key_type)
    return Setting(key_path, name, parse_form(key_path, raw_value), key_type)


def _parse_vector_setting(key_path: str, name: str, raw_value: Any, key_type: VectorType) -> Setting:
    items = raw_value.get("values") if isinstance(raw_value, dict) else raw_value
    if isinstance(raw_value, list) and not (items and all(isinstance(item, list) for item in items)):
        label = key_type.format_label(key_path, raw_value)
        return Setting(key_path, name, parse_form(key_path, label), (label,))
    if isinstance(items, list) and any(isinstance(item, list) for item in items):
        labels = [key_type.format_label(key_path, item) for item in items]
        return Setting(key_path, name, _parse_with_labels(key_path, raw_value, labels), tuple(labels))
    return Setting(key_path, name, parse_form(key_path, raw_value), key_type.scalar_spec)


def _parse_object_setting(key_path: str, name: str, raw_value: Any, key_type: ObjectType) -> Setting:
    is_along = isinstance(raw_value, dict) and "along" in raw_value
    items = raw_value.get("values") if is_along else raw_value
    if not _is_object_list(items):
        (label,) = _make_object_labels([raw_value])
        return Setting(key_path, name, Scalar(label), objects_by_label={label: key_type.parse(key_path, raw_value)})

    labels = _make_object_labels(items)
    form = _parse_with_labels(key_path, raw_value, labels)
    objects = [key_type.parse(key_path, item) for item in items]
    if not is_along and len(set(labels)) == len(labels) and len(set(objects)) < len(objects):
        raise InputError(f"{key_path}: two of its values are equal; a value may not be repeated.")
    objects_by_label = dict(zip(labels, objects, strict=True))
    # Repeated labels of a list are reported when it becomes an axis.
    if is_along and [objects_by_label[label] for label in labels] != objects:
        raise InputError(f"{key_path}: two different values have the same name. Give each its own `name`.")
    return Setting(key_path, name, form, objects_by_label=objects_by_label)


def _parse_with_labels(key_path: str, raw_value: Any, labels: list[Any]) -> Form:
    """Parse a list or an `along` table, with `labels` in place of its items."""
    if isinstance(raw_value, dict):
        return parse_form(key_path, raw_value | {"values": labels})
    return parse_form(key_path, labels)


def _is_object_list(raw_value: Any) -> bool:
    """Tell a list of objects from one object that is itself a list, such as a system's taps."""
    if not isinstance(raw_value, list) or not raw_value:
        return False
    return all(isinstance(item, list | dict | str) for item in raw_value)


def _make_object_labels(items: list[Any]) -> list[Any]:
    """Label objects by their names if all have one, and otherwise by their indices."""
    names = []
    for item in items:
        if isinstance(item, str):
            names.append(item.lower())
        elif isinstance(item, dict) and isinstance(item.get("name"), str):
            names.append(item["name"])
        else:
            return list(range(len(items)))
    return names
