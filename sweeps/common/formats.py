"""Format numbers and tables as text."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_SECONDS_PER_UNIT = {"days": 86_400, "h": 3600, "min": 60}


def escape_controls(text: str) -> str:
    """Escape the characters that could move a terminal's cursor or reorder a line.

    Args:
        text: Text that may come from a user or a file.

    Returns:
        The text with each control character written as an escape sequence, such as `\\x1b`.
    """
    return _CONTROL_CHARACTERS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def format_percentage(fraction: float) -> str:
    """Format a fraction as a percentage.

    Args:
        fraction: A number in [0, 1].

    Returns:
        Text such as "12%". It is "0%" or "100%" only if `fraction` is exactly 0 or 1.
    """
    text = f"{100 * fraction:.2g}" if fraction < 0.095 else f"{100 * fraction:.0f}"
    if text == "100" and fraction < 1:
        return "over 99%"
    return f"{text}%"


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun.

    Args:
        count: The number of items.
        noun: A singular noun whose plural adds "s".

    Returns:
        Text such as "1 trial" or "2,000 trials".
    """
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"


def format_duration(seconds: float) -> str:
    """Format a duration in the largest unit of which it spans at least two.

    Args:
        seconds: The duration.

    Returns:
        Text such as "4.5 s" or "12 min", with one decimal below 10 units.
    """
    for unit, unit_seconds in _SECONDS_PER_UNIT.items():
        if seconds >= 2 * unit_seconds:
            return _format_quantity(seconds / unit_seconds, unit)
    return _format_quantity(seconds, "s")


def _format_quantity(value: float, unit: str) -> str:
    decimals = 1 if value < 10 else 0
    return f"{value:,.{decimals}f} {unit}"


def format_trials(attributes: Mapping[Any, Any]) -> str:
    """Describe how much simulation a cube contains.

    Args:
        attributes: The cube's root attributes.

    Returns:
        Text such as "1,000 trials", "theory only" or "applied to x.wav and d.wav".
    """
    if recording := attributes.get("recording"):
        return escape_controls(f"applied to {recording['input']} and {recording['desired']}")
    if not attributes["trials"]:
        return "theory only"
    trials = format_count(attributes["trials"], "trial")
    if not attributes["finished"]:
        return f"unfinished, up to {trials}"
    if precision_db := attributes.get("precision_db"):
        return f"±{precision_db:g} dB or {trials}"
    return trials


def format_run_size(attributes: Mapping[Any, Any]) -> str:
    """Describe the trials and the length of the run that produced a cube.

    Args:
        attributes: The cube's root attributes.

    Returns:
        Text such as "1,000 trials, 3,000 steps".
    """
    unit = "sample" if "recording" in attributes else "step"
    return f"{format_trials(attributes)}, {format_count(attributes['steps'], unit)}"


def format_table(rows: Sequence[Sequence[str]], indent: str = "") -> list[str]:
    """Format a table with left-aligned columns, omitting the columns that are empty below their heading.

    Args:
        rows: The heading row and then the data rows, all of one length.
        indent: The prefix of every line.

    Returns:
        One line for each row, with control characters escaped.
    """
    padded_columns = []
    for column in zip(*rows, strict=True):
        if len(rows) > 1 and not any(column[1:]):
            continue
        cells = [escape_controls(cell) for cell in column]
        width = max(map(len, cells))
        padded_columns.append([cell.ljust(width) for cell in cells])
    return [indent + "  ".join(row).rstrip() for row in zip(*padded_columns, strict=True)]
