"""Recognize the lines of a text file that describe its samples: titles, headers and labeled values."""

import re
from collections.abc import Sequence

from sweeps.samples.text_blocks import BLOCK_CHARACTERS, COMMENT, NUMERIC_LINE, remove_comments
from sweeps.samples.text_cells import count_filled_cells, parse_number

SAMPLE_LIKE = re.compile(
    r"[^\w\s]*(?:\d|[^\W\d][.,]\d|[Ol]\d+$)|.*\d[.,]\d|[^\w\s]{1,2}$|#"
    r"|[+-]?(?i:nan|inf|infinity|n/?a|null|none|missing)$"
)
"""A cell that represents a sample, whether valid, damaged (O.5, 0.5x) or missing."""

_RATE_NAME = r"f_?s|sr|sampl(?:e|ing)[ _]?(?:rate|freq(?:uency)?)"
_UNIT = r"(?: *[(\[]\w+[)\]]|[ _]hz)?"
_NUMBER = r"(?:(?P<grouped>\d{1,3}(?:[, ]\d{3})+)\b|(?P<plain>\d+(?:[.,]\d+)?(?:e\+?\d+)?))"
_STATED_RATE = re.compile(rf"(?i)\b(?:{_RATE_NAME}){_UNIT}[ \t\"'=:,;]+{_NUMBER}(?: *[km]?hz)?")
_FREQUENCY = re.compile(rf"(?i)(?<![\d.]){_NUMBER}[ \t-]*[km]?hz(?![a-z])")
_METADATA_COMMENT = re.compile(rf"(?i)[#%/ ]*(?:{_RATE_NAME}|rate|length|count|order|number of \w+){_UNIT}[ :]*")
_PREAMBLE_WORD = re.compile(rf"(?i)\b(?:{_RATE_NAME}|rate|length|count|index|interval)\b")
_METADATA_WORD = (
    "rate|frequency|length|size|count|number|id|order|delay|channels?|bits|depth|width|radix|version|date|year|run"
    "|take|trial|measurement|room|mic|position"
)
_METADATA_NAME = re.compile(
    r"(?i)[nml]|(?:number|num|nr|no|n)[ _.].*|n(?:um)?(?:taps|samples)"
    rf"|(?:.*[ _])?(?:{_RATE_NAME}|{_METADATA_WORD}){_UNIT}"
)
_COUNT_NAMES = ("taps", "samples", "points", "coefficients")
_ASSIGNMENT = re.compile(r"[ \"']*(?P<name>[^\W\d][^=:,;\t]*)[=:,;\t](?P<values>.*)")


def is_title(cells: Sequence[str], cell_count: int) -> bool:
    """Test whether a row is a title or a header.

    Args:
        cells: The row's cells.
        cell_count: The number of cells in a row of the table below it.

    Returns:
        Whether the row can be skipped without losing a sample.
    """
    if len(cells) == cell_count > 1 and list(cells) == ["", *map(str, range(cell_count - 1))]:
        return True  # pandas writes this header for unnamed columns.
    sample_cells = [cell for cell in cells if SAMPLE_LIKE.match(cell)]
    numbers = [cell for cell in sample_cells if re.search(r"\w", cell)]
    if not numbers:
        return not sample_cells or any(cell[:1].isalpha() for cell in cells)
    # A title may contain integers ("Room 3", "fs = 16000"), but a label followed by values is data.
    starts_with_word = cells[0][:1].isalpha() and cells[0] not in sample_cells
    is_table_row = count_filled_cells(cells) == cell_count and "=" not in cells
    is_mostly_numbers = 2 * len(numbers) > count_filled_cells(cells)
    has_decimals = re.search(r"[.,]\d|\d[eE^][-+]?\d", " ".join(numbers))
    return starts_with_word and not (is_table_row or is_mostly_numbers or has_decimals)


def count_labeled_values(title: str, sample_count: int) -> int:
    """Count the numbers that follow a label, as in `h=16384`.

    Args:
        title: The line directly above the samples, where such numbers may be the first samples.
        sample_count: The number of samples below it.

    Returns:
        The count, or 0 if `title` has another form or its label names metadata.
    """
    assignment = _ASSIGNMENT.fullmatch(title)
    if assignment is None:
        return 0
    name = assignment["name"].strip(" \"'").lower()
    values = [parse_number(token, ".") for token in re.findall(r"[^\s,;\"']+", assignment["values"])]
    states_count = name in _COUNT_NAMES and values == [sample_count]
    if None in values or states_count or _METADATA_NAME.fullmatch(name):
        return 0
    return len(values)


def find_metadata_lines(text: str, first_line_number: int) -> frozenset[int]:
    """Find the numeric lines whose comments suggest that they are not samples.

    These are a value whose comment is a name such as "fs", and a preamble. The first values are a preamble if
    each has a comment beside it and the next has none, and a line of text follows or a comment mentions such a name.

    Args:
        text: Whole lines of a file, with their comments.
        first_line_number: The line number of the first of them.

    Returns:
        The line numbers.
    """
    if "#" not in text and "%" not in text and "//" not in text:
        return frozenset()
    line_numbers = set()
    preamble_comments = {}
    is_in_preamble = True
    previous_line = ""
    for line_number, line in enumerate(text.split("\n"), first_line_number):
        if NUMERIC_LINE.match(line):
            comment = COMMENT.search(line)
            has_metadata_comment = comment is not None and _METADATA_COMMENT.fullmatch(comment[0])
            if has_metadata_comment or _is_metadata_comment(previous_line):
                line_numbers.add(line_number)
            if is_in_preamble and comment:
                preamble_comments[line_number] = comment[0]
            elif is_in_preamble:
                is_in_preamble = False
                if not NUMERIC_LINE.match(previous_line) or _PREAMBLE_WORD.search(" ".join(preamble_comments.values())):
                    line_numbers.update(preamble_comments)
        if line.strip():
            previous_line = line.strip()
    return frozenset(line_numbers)


def _is_metadata_comment(line: str) -> bool:
    return bool(COMMENT.match(line) and _METADATA_COMMENT.fullmatch(line))


def find_stated_rates(text: str) -> dict[str, float]:
    """Find the labeled sample rates in titles and comments, such as `fs = 48000`.

    Args:
        text: The start of the file.

    Returns:
        The rates in Hz, by their quoted text.
    """
    return _find_hertz_values(_STATED_RATE, text)


def list_heading_lines(head: str) -> list[str]:
    """List the lines above the first numeric line.

    Args:
        head: The first chunk of the file.

    Returns:
        The lines, with their comments.
    """
    head = head[:BLOCK_CHARACTERS]
    uncommented = remove_comments(head)
    numeric_line = NUMERIC_LINE.search(uncommented)
    lines = head.split("\n")
    if numeric_line is None:
        return lines
    return lines[: uncommented.count("\n", 0, numeric_line.start())]


def find_frequencies(lines: Sequence[str]) -> list[tuple[float, int, str]]:
    """Find the numbers that have a unit of Hz, kHz or MHz.

    Args:
        lines: The first lines of the file.

    Returns:
        The value in Hz, the line number and the quoted text of each.
    """
    frequencies = []
    for line_number, line in enumerate(lines, 1):
        for label, frequency in _find_hertz_values(_FREQUENCY, line).items():
            frequencies.append((frequency, line_number, label))
    return frequencies


def _find_hertz_values(pattern: re.Pattern[str], text: str) -> dict[str, float]:
    rates = {}
    for match in pattern.finditer(text, 0, BLOCK_CHARACTERS):
        number = re.sub("[, ]", "", match["grouped"]) if match["grouped"] else match["plain"].replace(",", ".")
        rate = round(float(number) * _get_hertz_per_unit(match[0].lower()), 6)
        if 0 < rate < 2**63:
            rates[repr(match[0])] = rate
    return rates


def _get_hertz_per_unit(quantity: str) -> float:
    if "khz" in quantity:
        return 1e3
    if "mhz" in quantity:
        return 1e6
    return 1
