"""The shape that the rows of a text table share, and the errors for a line that differs from it."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from sweeps.common.errors import InputError
from sweeps.samples.selection import SampleSelection
from sweeps.samples.text_cells import Row, count_filled_cells
from sweeps.samples.text_metadata import SAMPLE_LIKE, count_labeled_values, is_title

_NUMERIC_START = re.compile(r"[-+.(]*\d")
_SUMMARY_LABEL = re.compile(r"(?i)(?:grand |sub)?(?:totals?|sum|mean|average|avg):?")


@dataclass(frozen=True)
class Layout:
    """The shape that most rows of a table share.

    Attributes:
        cell_count: The median number of cells in a row.
        column_count: `cell_count` without the trailing columns that are empty in every row.
        starts_with_number: Whether rows start with a number, not with a label.
    """

    cell_count: int
    column_count: int
    starts_with_number: bool

    def find_problem(self, row: Row) -> str | None:
        """Compare a row with the layout.

        Args:
            row: The row to compare.

        Returns:
            The difference, which completes the message "line N ...", or None if there is none.
        """
        if any(row.cells) and len(row.cells) < self.column_count:
            return f"has {len(row.cells):,} of the {self.column_count:,} cells that other lines have"
        if count_filled_cells(row.cells) > self.cell_count:
            return f"has {count_filled_cells(row.cells):,} cells, but other lines have {self.column_count:,}"
        if row.is_metadata:
            return "has a comment that suggests a header value, not a sample"
        label = row.cells[0]
        if self.starts_with_number and label and not SAMPLE_LIKE.match(label):
            return f"starts with {label[:40]!r}, not a number as other lines do"
        if any(map(_SUMMARY_LABEL.fullmatch, row.cells)):
            return "is labeled as a summary of other lines"
        return None

    def is_sample_row(self, row: Row) -> bool:
        """Test whether a row certainly contains samples.

        Args:
            row: The row to test.

        Returns:
            Whether `row` matches the layout, and is neither a title nor empty.
        """
        if self.starts_with_number and not _NUMERIC_START.match(row.cells[0]):
            return False
        return self.find_problem(row) is None and not is_title(row.cells, self.cell_count) and any(row.cells)


def detect_layout(rows: Sequence[Row]) -> Layout:
    """Detect the layout of a table.

    Args:
        rows: The first rows of the file. They may include titles and a few irregular rows.

    Returns:
        The layout that most of `rows` have.
    """
    numeric_rows = [row for row in rows if _NUMERIC_START.match(row.cells[0])]
    table_rows: Sequence[Row] = numeric_rows
    if not numeric_rows:
        labeled_rows = [row for row in rows if any(map(_NUMERIC_START.match, row.cells))]
        table_rows = labeled_rows or rows[-1:]
    cell_count = statistics.median_high(len(row.cells) for row in table_rows)
    filled_counts = (count_filled_cells(row.cells) for row in table_rows)
    column_count = max(count for count in filled_counts if count <= cell_count)
    return Layout(cell_count, column_count, bool(numeric_rows))


def count_titles(layout: Layout, rows: Sequence[Row]) -> int:
    """Count the titles and headers above a table.

    Args:
        layout: The table's layout.
        rows: The first rows of the file.

    Returns:
        The number of leading rows that are not samples. It is less than `len(rows)`.
    """
    count = 0
    while count < len(rows) - 1 and is_title(rows[count].cells, layout.cell_count):
        count += 1
    is_one_row = count == len(rows) - 1 and layout.column_count > 1
    while count and not is_one_row and not any(rows[count - 1].cells):  # Empty cells may be missing samples.
        count -= 1
    return count


def may_contain_first_samples(layout: Layout, title: Row, rows: Sequence[Row]) -> bool:
    """Test whether a title may be a label followed by the first samples, as in `h=16384`.

    Args:
        layout: The table's layout.
        title: The row directly above `rows`.
        rows: The rows of samples.

    Returns:
        Whether the title has enough values for a row of the table.
    """
    if len(rows) == 1:
        return count_labeled_values(title.text, layout.column_count) > 0
    return count_labeled_values(title.text, len(rows)) >= layout.column_count


def build_row_error(
    selection: SampleSelection,
    layout: Layout,
    problem: str,
    rows: Sequence[Row],
    index: int,
    length: int,
    is_last_block: bool,
) -> InputError:
    """Build the error for a row that may not contain samples, with the keys that would exclude it.

    The message ends in the table syntax only if those keys exclude no line that could be a damaged sample.

    Args:
        selection: The samples to read.
        layout: The table's layout.
        problem: The cause, which names the line.
        rows: The rows of the block that contains the row.
        index: The row's index in `rows`.
        length: The `length` that ends just above the row, or 0 if no sample is selected above it.
        is_last_block: Whether `rows` end the file.

    Returns:
        The error, for the caller to raise.
    """
    advice = "If it contains samples, repair it"
    if rows[index].is_metadata:
        advice = "If it is a sample, delete the comment"
    elif is_last_block and 0 < index == len(rows) - 1 and _may_end_wrapped_list(layout, rows[index]):
        advice = "If the lines are one wrapped list, join them into one line. If it is a table's row, repair it"
    next_index = _find_next_sample_row(layout, rows, index + 1)
    if length:
        ends_samples = next_index is None and is_last_block and not _may_be_damaged_sample(layout, rows[index])
        if ends_samples:
            return selection.build_error(
                f"{problem}. {advice}. If the samples end above it, give `length`", length=length
            )
        advice += f". If the samples end above it, set `length` to {length}"
    if next_index is None:
        if not length:
            advice += "; if not, delete it"
        return selection.build_error(f"{problem}. {advice}")
    last_index = next_index - 1
    while last_index > index and _is_accepted_title(layout, rows[last_index], rows[next_index:]):
        last_index -= 1
    skip_rows = rows[last_index].line_number
    is_preamble = not length and not any(map(layout.is_sample_row, rows[:index]))
    may_skip_sample = last_index == next_index - 1 and _may_be_damaged_sample(layout, rows[last_index])
    if is_preamble and not may_skip_sample:
        advice += f". If the samples start after line {skip_rows:,}, give `skip_rows`"
        return selection.build_error(f"{problem}. {advice}", skip_rows=skip_rows)
    return selection.build_error(
        f"{problem}. {advice}. If the samples start after line {skip_rows:,}, set `skip_rows` to {skip_rows}"
    )


def _find_next_sample_row(layout: Layout, rows: Sequence[Row], start_index: int) -> int | None:
    for index in range(start_index, len(rows)):
        if layout.is_sample_row(rows[index]):
            return index
    return None


def _may_end_wrapped_list(layout: Layout, row: Row) -> bool:
    return len(row.cells) < layout.column_count and _NUMERIC_START.match(row.cells[0]) is not None


def _is_accepted_title(layout: Layout, row: Row, rows_below: Sequence[Row]) -> bool:
    return is_title(row.cells, layout.cell_count) and not may_contain_first_samples(layout, row, rows_below)


def _may_be_damaged_sample(layout: Layout, row: Row) -> bool:
    if row.is_metadata or any(map(_SUMMARY_LABEL.fullmatch, row.cells)):
        return False
    has_table_shape = count_filled_cells(row.cells) == layout.column_count and any(map(SAMPLE_LIKE.match, row.cells))
    has_labeled_values = count_labeled_values(row.text, 0) > 0
    return bool(has_table_shape or has_labeled_values or not row.cells[0] or SAMPLE_LIKE.match(row.cells[0]))
