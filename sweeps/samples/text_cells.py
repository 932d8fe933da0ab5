"""Split a line of text into cells, and parse a cell as a number."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sweeps.samples.selection import SampleSelection
from sweeps.samples.text_blocks import BLOCK_CHARACTERS, NUMERIC_LINE, Block

WHITESPACE = r"\s+"
HALF_SPACED_COMPLEX = re.compile(r"(?<=[\d.]) +(?=[+-][\d.]+(?:[eE][+-]?\d+)? *[ij])")
"""The space in `1 -2j`, which can be one value or two."""

_SPACED_COMPLEX = re.compile(r"(?<=[\d.]) *([+-]) +([\d.][\d.eE+-]{0,40}) *(?=[ij])")
_QUOTED = r'"[^"\n]*"'
_MAX_EXCERPT_LENGTH = 60
_PADDING = " \t\n\"'"


class Row(NamedTuple):
    """A line that is split into cells.

    Attributes:
        line_number: The file's line number, counted from 1, at which the row starts.
        text: The line, without comments.
        cells: The cells, without surrounding spaces and quotes.
        is_metadata: Whether a comment suggests that the cells are not samples.
    """

    line_number: int
    text: str
    cells: list[str]
    is_metadata: bool

    def format_excerpt(self) -> str:
        """Return the start of the row's text, quoted for a message."""
        return repr(self.text.strip()[:_MAX_EXCERPT_LENGTH])


@dataclass(frozen=True)
class Dialect:
    """The syntax of a file's cells.

    Attributes:
        separator: A regular expression for the cell separator.
        decimal: The decimal mark.
        is_decimal_known: False while the lines read so far have neither a point nor a comma.
        max_cells: The number of cells to split from a line. Any further ones are not needed.
    """

    separator: str
    decimal: str
    is_decimal_known: bool
    max_cells: int

    def update_decimal(self, selection: SampleSelection, block: Block) -> "Dialect":
        """Detect the decimal mark in a later block of a file that begins with integers.

        Args:
            selection: The selection, whose `decimal` overrides the detection.
            block: The next block.

        Returns:
            The dialect for `block`.

        Raises:
            InputError: If the decimal mark of `block` is ambiguous.
        """
        if self.is_decimal_known or not any("." in line or "," in line for line in block.lines):
            return self
        dialect = detect_dialect(selection, block.lines, self.max_cells)
        return dialect if dialect.separator == self.separator else self

    def split_rows(self, block: Block) -> list[Row]:
        """Split each line of a block into cells.

        Args:
            block: The lines to split.

        Returns:
            The rows, without blank lines, and without trailing rows of empty cells.
        """
        # In a tab-separated file, a line of tabs is a row of empty cells.
        blank_characters = " " if self.separator == "\t" else None
        rows = []
        for line_number, line in zip(block.line_numbers, block.lines, strict=True):
            if line.strip(blank_characters):
                rows.append(Row(line_number, line, self.split_cells(line), line_number in block.metadata_line_numbers))
        while rows and not any(rows[-1].cells):
            rows.pop()
        return rows

    def split_cells(self, line: str) -> list[str]:
        """Split one line into cells.

        Args:
            line: The line, without comments.

        Returns:
            At most `max_cells` cells, without surrounding spaces and quotes.
        """
        if "i" in line or "j" in line:
            line = _SPACED_COMPLEX.sub(r"\1\2", line)
        if self.separator != ";":
            line = line.rstrip(" ").removesuffix(";")
        if self.separator == WHITESPACE:
            line = line.strip()
        cells = self._split_quoted(line) if '"' in line else re.split(self.separator, line, maxsplit=self.max_cells)
        return [cell.strip(_PADDING) for cell in cells[: self.max_cells]]

    def _split_quoted(self, line: str) -> list[str]:
        cells = []
        offset = 0
        for match in re.finditer(f"{_QUOTED}|(?P<separator>{self.separator})", line):
            if match["separator"]:
                cells.append(line[offset : match.start()])
                offset = match.end()
            if len(cells) == self.max_cells:
                return cells
        return [*cells, line[offset:]]


def detect_dialect(selection: SampleSelection, lines: Sequence[str], max_cells: int) -> Dialect:
    """Detect the separator and the decimal mark.

    Args:
        selection: The selection, whose `decimal` overrides the detection.
        lines: The first lines of the file, without comments.
        max_cells: The number of cells to split from a line.

    Returns:
        The dialect.

    Raises:
        InputError: If the lines have two valid interpretations.
    """
    text = "\n".join(line[:BLOCK_CHARACTERS] for line in lines)
    numeric_text = "\n".join(NUMERIC_LINE.findall(text)) or text
    unquoted = re.sub(_QUOTED, "0", numeric_text)
    separator = WHITESPACE
    if _is_in_most_lines("; *[^ ]", unquoted):
        separator = ";"
    elif _is_in_most_lines(r"[^\s,] *\t[ \t]*\S", unquoted):
        separator = "\t"
    commas_are_in_cells = separator != WHITESPACE or not re.search(r",\d", unquoted)
    decimal = selection.decimal or _detect_decimal(selection, text, numeric_text, commas_are_in_cells)
    comma = r",(?!\d)" if decimal == "," else ","
    if separator != ";" and re.search(comma, unquoted):
        separator = comma
    if separator == WHITESPACE and (space := HALF_SPACED_COMPLEX.search(numeric_text)):
        real = numeric_text[: space.start()].split()[-1]
        imaginary = numeric_text[space.end() :].split()[0]
        raise selection.build_error(
            f"'{real} {imaginary}' could be one value or two. Remove the space, or put commas between values"
        )
    return Dialect(separator, decimal, "." in numeric_text or "," in numeric_text, max_cells)


def _is_in_most_lines(pattern: str, text: str) -> bool:
    lines = text.strip("\n").split("\n")
    return 2 * sum(re.search(pattern, line) is not None for line in lines) >= len(lines)


def _detect_decimal(selection: SampleSelection, text: str, numeric_text: str, commas_are_in_cells: bool) -> str:
    """Return the decimal mark of `numeric_text`, the numeric lines of `text`, if only one is possible."""
    if not re.search(r",\d", numeric_text):
        return "."
    if commas_are_in_cells:  # 1,234 may have a thousands separator; 0,234 and 1,23 cannot.
        return "," if re.search(r"\b0,\d|,(?!\d{3}(?!\d|[eE]))\d", numeric_text) else "."
    has_comma_header = re.search(r'^"?[^\W\d][^,\n]*,"?[^\W\d]', text, re.MULTILINE)
    has_two_columns = selection.channel or selection.iq or has_comma_header
    suggests_separator = re.search(r",-?\d+,\S|,-", numeric_text)
    suggests_decimal = re.search(r"-0,\d|,0\d", numeric_text)
    could_be_decimal = "." not in numeric_text and (suggests_decimal or not suggests_separator)
    has_two_kinds_of_comma = re.search(r",\d+, +[-\d]|, +-?\d+,\d", numeric_text)
    if has_two_kinds_of_comma or (could_be_decimal and not has_two_columns):
        example = re.findall(r"-?\d{0,20},\d{1,20}", numeric_text)[0]
        problem = f"{example!r} could be one number with a decimal comma, or two numbers"
        raise selection.build_error(f'{problem}. Set `decimal` to "," for one or "." for two', decimal=",")
    return "."


def count_filled_cells(cells: Sequence[str]) -> int:
    """Count a row's cells, without the empty ones that trailing separators produce.

    Args:
        cells: The row's cells.

    Returns:
        The index of the last non-empty cell, plus 1.
    """
    count = len(cells)
    while count and not cells[count - 1]:
        count -= 1
    return count


def parse_number(cell: str, decimal: str) -> complex | None:
    """Parse a cell as a real or complex number.

    Args:
        cell: The cell's text.
        decimal: The decimal mark.

    Returns:
        The value, or None if `cell` is not a number.
    """
    if "_" in cell or (decimal == "," and "." in cell):  # Python would read 1_0 as 10, and 1.234 may be 1234.
        return None
    cell = cell.replace(decimal, ".")
    try:
        if cell.endswith(("i", "j", "J", "i)", "j)")) and len(cell) > 1:
            return complex(cell.replace("i", "j").replace(" j", "j").replace(" +", "+").replace(" -", "-"))
        return float(cell.replace("D", "e"))  # Fortran writes 1.0D-03.
    except ValueError:
        return None
