"""Split text into logical lines that keep the line numbers of the file, for error messages."""

import itertools
import re
from collections.abc import Iterable, Iterator

from sweeps.samples.selection import SampleSelection
from sweeps.samples.text_blocks import Block

NumberedLine = tuple[int, str]
"""A line number, and the text of the row that starts there."""

_BLOCK_ROW_COUNT = 4096


def get_line_number(selection: SampleSelection, text: str, offset: int) -> int:
    """Convert a character offset to a line number.

    Args:
        selection: The selection, whose `skip_rows` lines precede `text`.
        text: The rest of the file.
        offset: An offset in `text`.

    Returns:
        The file's line number, counted from 1.
    """
    return selection.skip_rows + 1 + text.count("\n", 0, offset)


def list_lines_above(selection: SampleSelection, text: str, offset: int) -> list[NumberedLine]:
    """List the lines above an array, which are its titles.

    Args:
        selection: The selection, whose `skip_rows` lines precede `text`.
        text: The rest of the file.
        offset: The offset in `text` at which the array starts.

    Returns:
        The lines above the one that contains `offset`.
    """
    return list(enumerate(text[:offset].split("\n")[:-1], selection.skip_rows + 1))


def strip_row(line_number: int, row: str) -> NumberedLine:
    """Remove the whitespace around a row.

    Args:
        line_number: The line on which `row` starts.
        row: Text that may span several lines.

    Returns:
        The stripped row, with the line on which it now starts.
    """
    indent_length = len(row) - len(row.lstrip())
    return line_number + row.count("\n", 0, indent_length), row.strip()


def split_at_pattern(pattern: str, text: str, line_number: int) -> Iterator[NumberedLine]:
    """Split text into rows.

    Args:
        pattern: A regular expression for the row separator.
        text: The text to split.
        line_number: The line on which `text` starts.

    Yields:
        The stripped rows.
    """
    offset = 0
    for match in re.finditer(pattern, text):
        yield strip_row(line_number, text[offset : match.start()])
        line_number += text.count("\n", offset, match.end())
        offset = match.end()
    yield strip_row(line_number, text[offset:])


def group_into_blocks(lines: Iterable[NumberedLine]) -> Iterator[Block]:
    """Group lines into blocks, consuming at most one block ahead.

    Args:
        lines: All titles and rows of a file.

    Yields:
        The blocks, in order.
    """
    remaining_lines = iter(lines)
    group = list(itertools.islice(remaining_lines, _BLOCK_ROW_COUNT))
    while group:
        next_group = list(itertools.islice(remaining_lines, _BLOCK_ROW_COUNT))
        yield Block([text for _, text in group], [line_number for line_number, _ in group], not next_group)
        group = next_group
