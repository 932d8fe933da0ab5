"""Reduce arrays whose rows are not the file's lines to rows of cells.

These are array literals (see `text_literals`), MATLAB's printed output, .coe files, and lists wrapped at commas.
"""

import re
from collections.abc import Iterator

from sweeps.samples.selection import SampleSelection
from sweeps.samples.text_blocks import BLOCK_CHARACTERS, NUMERIC_LINE, Block, remove_comments
from sweeps.samples.text_cells import count_filled_cells
from sweeps.samples.text_lines import (
    NumberedLine,
    get_line_number,
    group_into_blocks,
    list_lines_above,
    split_at_pattern,
    strip_row,
)
from sweeps.samples.text_literals import LITERAL_OPENING, split_literal

_DETECTION_CHARACTERS = 2 * BLOCK_CHARACTERS
_C_BRANCH = re.compile(r"#(?:else|elif|if 0)\b")
_COLUMNS_HEADING = re.compile(r"^ *Columns? \d+(?: (?:through|and) \d+)?:? *$", re.MULTILINE)
# A comment mark is allowed, because a commented factor still applies to the printed values.
_SCALE_FACTOR = re.compile(r"^[ \t#%/]*(?P<factor>1(?:\.0+)?e[+-]\d+) +\*[ \t]*$", re.MULTILINE)
_RADIX = re.compile(r"(?im)radix *= *(?P<radix>\w+) *(?:;|$)")
_COE_VECTOR = re.compile(r"(?im)^ *(?:coefdata|memory_initialization_vector) *=")


def extract_scale_factor(selection: SampleSelection, head: str) -> tuple[str, float]:
    """Extract the common factor that MATLAB prints above an array, such as `1.0e-03 *`.

    Args:
        selection: The selection that errors name.
        head: The first chunk of the file.

    Returns:
        `head` without the factor, and the factor, which is 1 if there is none.

    Raises:
        InputError: If there are numbers above the factor.
    """
    scale_factor = 1.0
    if "*" not in head:
        return head, scale_factor
    for match in _SCALE_FACTOR.finditer(head):
        if NUMERIC_LINE.search(_SCALE_FACTOR.sub("", head[: match.start()])):
            line_number = get_line_number(selection, head, match.start())
            raise selection.build_error(
                f"line {line_number:,} is a scale factor with numbers above it. Keep only one array"
            )
        scale_factor = float(match["factor"])
    return _SCALE_FACTOR.sub("", head), scale_factor


def remove_coe_keyword(selection: SampleSelection, head: str) -> str:
    """Remove the keyword before the values of a .coe file.

    Args:
        selection: The selection that errors name.
        head: The first chunk of the file.

    Returns:
        `head` without the keyword.

    Raises:
        InputError: If the file sets a radix other than 10.
    """
    prefix = head[:BLOCK_CHARACTERS]
    for match in _RADIX.finditer(prefix):
        if match["radix"].lower() not in ("10", "dec"):
            line_number = get_line_number(selection, prefix, match.start())
            raise selection.build_error(
                f"line {line_number:,} sets the radix to {match['radix']}, so the values depend on a word length and "
                "a sign convention. Export them with radix 10"
            )
    return _COE_VECTOR.sub("", prefix) + head[BLOCK_CHARACTERS:]


def has_array_syntax(selection: SampleSelection, head: str) -> bool:
    """Test whether a file needs `split_array`.

    Args:
        selection: The selection. A key that selects a column implies a table, not a wrapped list.
        head: The first chunk of the file, without comments.

    Returns:
        Whether the file may have rows that are not its lines.
    """
    head = head[:_DETECTION_CHARACTERS]
    return bool(LITERAL_OPENING.search(head) or _has_column_groups(head) or _is_wrapped_at_commas(selection, head))


def split_array(selection: SampleSelection, raw_text: str) -> tuple[Iterator[Block], bool]:
    """Split a file for which `has_array_syntax` is true.

    Args:
        selection: The samples to read.
        raw_text: The whole file after the skipped lines, with its comments.

    Returns:
        The blocks of titles and rows, and whether brackets enclose the rows.

    Raises:
        InputError: If the array is invalid or ambiguous. Iterating over the blocks may also raise it.
    """
    text = remove_comments(raw_text)
    if opening := LITERAL_OPENING.search(text):
        if "#" in raw_text and (branch := _C_BRANCH.search(raw_text)):
            line_number = get_line_number(selection, raw_text, branch.start())
            raise selection.build_error(
                f"line {line_number:,} makes the values depend on C's preprocessor. Keep only one branch"
            )
        return group_into_blocks(split_literal(selection, text, opening)), True
    if _has_column_groups(text[:_DETECTION_CHARACTERS]):
        return group_into_blocks(_join_column_groups(selection, text)), False
    return group_into_blocks(_split_comma_list(selection, text)), False


def _has_column_groups(head: str) -> bool:
    heading = _COLUMNS_HEADING.search(head)
    return heading is not None and "Columns 1 " in heading[0]


def _join_column_groups(selection: SampleSelection, text: str) -> Iterator[NumberedLine]:
    """Concatenate the groups under MATLAB's "Columns 1 through 7" horizontally."""
    titles, *groups = _COLUMNS_HEADING.split(text)
    line_groups = [_list_non_blank_lines(group) for group in groups]
    line_number = get_line_number(selection, text, len(titles))
    if len({len(lines) for lines in line_groups}) > 1:
        raise selection.build_error(
            f"the groups of columns from line {line_number:,} on differ in row count. Keep only one array"
        )
    yield from list_lines_above(selection, text, len(titles))
    if len(line_groups[0]) == 1:
        yield strip_row(line_number, "".join(groups))
    else:
        for row_lines in zip(*line_groups, strict=True):
            yield line_number, " ".join(row_lines)


def _is_wrapped_at_commas(selection: SampleSelection, head: str) -> bool:
    """Return whether all numeric lines but the last end in a comma, and no key or header implies a table."""
    first_line = NUMERIC_LINE.search(head)
    if first_line is None or selection.channel or selection.variable or selection.iq:
        return False
    lines = [line.strip() for line in _list_non_blank_lines(head[first_line.start() :])]
    title = head[: first_line.start()].rstrip().rpartition("\n")[2]
    has_header = "," in title and _count_values(title) >= _count_values(lines[0])
    has_rows = len(lines) > 1 and any(re.search(r"[^\s,] *, *[^\s,]", line) for line in lines)
    return has_rows and not has_header and all(line.endswith(",") for line in lines[:-1])


def _split_comma_list(selection: SampleSelection, text: str) -> Iterator[NumberedLine]:
    """Yield the titles, and then lines that end in commas: as one row if they are a list, or else as a table."""
    first_line = next(NUMERIC_LINE.finditer(text))
    body = text[first_line.start() :].rstrip()
    last_line = body[body.rfind("\n") + 1 :]
    # Instruments end every row of a table with a comma, so only a last line that differs shows a list.
    is_list = not last_line.endswith(",") or _count_values(last_line) < _count_values(first_line[0])
    yield from list_lines_above(selection, text, first_line.start())
    line_number = get_line_number(selection, text, first_line.start())
    if is_list:
        yield line_number, body
    else:
        yield from split_at_pattern(r"\n", body, line_number)


def _list_non_blank_lines(text: str) -> list[str]:
    return [line for line in text.split("\n") if line.strip()]


def _count_values(line: str) -> int:
    return count_filled_cells(line.strip().split(","))
