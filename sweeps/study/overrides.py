"""Parse and apply the overrides of `--set`."""

import tomllib
from typing import Any

from sweeps.common.errors import InputError, format_suggestion
from sweeps.study import limits
from sweeps.study.nesting import load_toml

GROUP_SECTIONS = ("filters", "mixtures")
"""The top-level tables whose entries are named filters and mixtures."""


def parse_override(text: str) -> tuple[str, Any]:
    """Parse one argument of `--set`.

    Args:
        text: `KEY=VALUE`, with the value as for `parse_value`, or `KEY=` to remove the key.

    Returns:
        The dotted key, and its value or None.

    Raises:
        InputError: If `text` has no key or no equals sign, or its value is nested too deeply.
    """
    key_path, equals_sign, value_text = (part.strip() for part in text.partition("="))
    if not key_path or not equals_sign:
        raise InputError(f"--set {text}: write KEY=VALUE, such as trials=500 or filters.fast.mu=[0.1,0.2].")
    if not value_text:
        return key_path, None
    return key_path, parse_value(value_text, f"--set {key_path}")


def parse_value(text: str, origin: str, depth: int = 0) -> Any:
    """Parse a TOML value in which strings, alone or in a list, need no quotes.

    Args:
        text: The value as typed.
        origin: The option that an error names.
        depth: The number of lists around `text`.

    Returns:
        The value. Text that is neither TOML, a list nor a number is returned as a string.

    Raises:
        InputError: If the value is nested deeper than `limits.MAX_NESTING_DEPTH`.
    """
    if depth > limits.MAX_NESTING_DEPTH:
        raise limits.build_nesting_error(origin)
    try:
        return load_toml(f"value = {text}", origin)["value"]
    except tomllib.TOMLDecodeError:
        if text.startswith("[") and text.endswith("]"):
            return [parse_value(item.strip(), origin, depth + 1) for item in text[1:-1].split(",")]
    try:
        return float(text)
    except ValueError:
        return text


def apply_override(document: dict[str, Any], key_path: str, value: Any) -> None:
    """Set or remove one key of a document, in place.

    Args:
        document: An unvalidated document.
        key_path: The dotted key. Missing tables are created, except that a new filter or mixture needs `rule` first.
        value: The new value in TOML's types, or None to remove the key.

    Raises:
        InputError: If `key_path` does not lead to a table, or the key to remove does not exist.
    """
    _check_not_axis_name(document, key_path)
    table = _find_parent_table(document, key_path)
    key = key_path.rpartition(".")[2]
    if value is not None:
        table[key] = value
    elif table.pop(key, None) is None:
        raise InputError(f"--set {key_path}: there is no such key to remove.")


def _check_not_axis_name(document: dict[str, Any], key_path: str) -> None:
    """Refuse a name such as `fast_mu` in place of the key `filters.fast.mu`."""
    if "." in key_path:
        return
    for section in GROUP_SECTIONS:
        tables = document.get(section)
        if not isinstance(tables, dict):
            continue
        for name in tables:
            if key_path.startswith(f"{name}_"):
                key = key_path.removeprefix(f"{name}_")
                raise InputError(f"--set {key_path}: write the key in full, as {section}.{name}.{key}.")


def _find_parent_table(document: dict[str, Any], key_path: str) -> dict[str, Any]:
    """Return the table that holds the last key of `key_path`, creating any tables that lead to it."""
    *table_names, key = key_path.split(".")
    if len(table_names) > limits.MAX_NESTING_DEPTH:
        raise limits.build_nesting_error(f"--set {key_path[:60]}...")
    node: Any = document
    for depth, name in enumerate(table_names):
        is_new_group = depth == 1 and table_names[0] in GROUP_SECTIONS and name not in node
        if is_new_group and key != "rule":
            raise InputError(
                f"--set {key_path}: there is no {name!r}; a new one starts with its rule. "
                f"{format_suggestion(name, node)}"
            )
        node = _select_change(node, key_path, name) if isinstance(node, list) else node.setdefault(name, {})
        if isinstance(node, list) and name == "change":
            if depth + 1 < len(table_names):
                continue
            # The number may be omitted if there is only one change.
            node = _select_change(node, key_path, "1" if len(node) == 1 else "")
        if not isinstance(node, dict):
            raise InputError(f"--set {key_path}: {name} is not a table.")
    table: dict[str, Any] = node
    return table


def _select_change(changes: list[Any], key_path: str, number: str) -> Any:
    """Return the change with the given `number`, which counts from 1."""
    if not (number.isdecimal() and 1 <= int(number) <= len(changes)):
        raise InputError(f"--set {key_path}: say which change, from signal.change.1 to signal.change.{len(changes)}.")
    return changes[int(number) - 1]
