"""Find the column names of a text table, and the columns that `channel`, `variable` and `iq` select."""

import itertools
import re
from collections.abc import Sequence

from sweeps.common.errors import format_suggestion
from sweeps.samples.text_cells import Dialect, Row, count_filled_cells, parse_number
from sweeps.samples.text_layout import Layout
from sweeps.samples.text_table import TableReader

_IQ_NAMES = (("i", "q"), ("re", "im"), ("real", "imag"), ("real", "imaginary"))


def get_header_names(layout: Layout, titles: Sequence[Row]) -> list[str]:
    """Return the column names in the title directly above a table.

    Args:
        layout: The table's layout.
        titles: The rows above the table.

    Returns:
        The names, or an empty list if that title does not have one cell for each column.
    """
    if not titles:
        return []
    header = titles[-1].cells
    name_count = count_filled_cells(header)
    if name_count == layout.column_count or len(header) == layout.cell_count:
        return header[:name_count]
    return []


def find_commented_names(name: str, dialect: Dialect, heading_lines: Sequence[str], column_count: int) -> list[str]:
    """Find column names in a comment directly above the samples, as NumPy's `savetxt` writes them.

    Args:
        name: The value of `variable`.
        dialect: The table's dialect.
        heading_lines: The lines above the samples, with their comments.
        column_count: The table's number of columns.

    Returns:
        The names, or an empty list unless there is one for each column and `name` is among them.
    """
    line = next((line.strip() for line in reversed(heading_lines) if line.strip()), "")
    if not line.startswith(("#", "%", "//")):
        return []
    header = line.lstrip("#%/ ")
    for cells in (dialect.split_cells(header), re.split(r" *[,;\t] *", header), header.split()):
        if len(cells) == column_count and name in cells:
            return cells
        if len(cells) > 1:  # Another separator would split the names themselves.
            break
    return []


def select_columns(reader: TableReader, rows: Sequence[Row], names: Sequence[str]) -> list[int]:
    """Apply `channel` and `iq` to a table.

    Args:
        reader: The table's reader.
        rows: The first rows, without titles.
        names: The column names, if the table has a header.

    Returns:
        The index of the selected column or, with `iq`, the indices of I and Q.

    Raises:
        InputError: If the selection is ambiguous or out of range.
    """
    selection = reader.selection
    column_count = reader.layout.column_count
    iq_columns = _find_iq_columns(names)
    if iq_columns and selection.iq and selection.channel in (None, iq_columns[0]):
        return iq_columns
    if iq_columns and selection.channel is None:
        problem = f"the file has {len(names)} columns ({', '.join(names)})"
        raise selection.build_error(f"{problem}. Choose one with `channel`, or join I and Q with `iq`", iq=True)
    # A spreadsheet may have empty columns to the left of its table.
    first_column = min(_find_first_filled_cell(row) for row in rows if any(row.cells))
    if selection.channel is None and column_count - first_column == selection.selected_channel_count:
        return list(range(first_column, column_count))
    return selection.select_channels(column_count, "column", names, suggest_column(reader, rows, names))


def select_named_columns(
    reader: TableReader, name: str, names: Sequence[str], title_cells: Sequence[Sequence[str]]
) -> list[int]:
    """Apply `variable` and `iq` to a table.

    Args:
        reader: The table's reader.
        name: The value of `variable`.
        names: The header directly above the samples, if there is one.
        title_cells: The cells of each line above the samples. The header is among them if a row of units follows it.

    Returns:
        The index of the column called `name` and, with `iq`, the index of Q.

    Raises:
        InputError: If `name` does not match exactly one column, `channel` is also set, or there is no column for Q.
    """
    selection = reader.selection
    column_count = reader.layout.column_count
    if selection.channel is not None:
        raise selection.build_error("`variable` and `channel` both choose a column. Give only one")
    columns = _find_named_columns(name, names, title_cells, column_count)
    if not columns:
        hint = "No header names each column. Remove `variable` and use `channel`, counted from 0"
        if names:
            hint = format_suggestion(name, names).removesuffix(".")
        raise selection.build_error(f"no columns are named {name!r}. {hint}")
    if len(columns) > 1:
        raise selection.build_error(f"{len(columns)} columns are named {name!r}. Replace `variable` with `channel`")
    if not selection.iq:
        return columns
    iq_columns = _find_iq_columns(names)
    if iq_columns and iq_columns[0] == columns[0]:
        return iq_columns
    if columns[0] + 1 >= column_count:
        raise selection.build_error(f"`iq` takes Q from the column after I, but {name!r} is the last")
    return [columns[0], columns[0] + 1]


def suggest_column(reader: TableReader, rows: Sequence[Row], names: Sequence[str]) -> int:
    """Choose the value of `channel` for a message's example.

    Args:
        reader: The table's reader.
        rows: The first rows, without titles.
        names: The column names, if the table has a header.

    Returns:
        The index of the last numeric column if the first may be an index or the time, and otherwise 0.
    """
    first_values = [parse_number(row.cells[0], reader.dialect.decimal) for row in rows]
    times = [value.real for value in first_values if value is not None]
    is_increasing = all(earlier < later for earlier, later in itertools.pairwise(times))
    if not names and not is_increasing:
        return 0
    numbers = [parse_number(cell, reader.dialect.decimal) for cell in rows[0].cells]
    return max((index for index, number in enumerate(numbers) if number is not None), default=0)


def _find_first_filled_cell(row: Row) -> int:
    return next(index for index, cell in enumerate(row.cells) if cell)


def _find_iq_columns(names: Sequence[str]) -> list[int] | None:
    """Return the indices of I and Q if the header `names` has exactly one such pair, in any order."""
    lowercase_names = [name.lower() for name in names]
    for pair in _IQ_NAMES:
        if all(lowercase_names.count(name) == 1 for name in pair):
            return [lowercase_names.index(name) for name in pair]
    return None


def _find_named_columns(
    name: str, names: Sequence[str], title_cells: Sequence[Sequence[str]], column_count: int
) -> list[int]:
    """Look for `name` in the header, then there ignoring case, then in the titles from the bottom up."""
    columns = [index for index, cell in enumerate(names) if cell == name]
    if not columns:
        columns = [index for index, cell in enumerate(names) if cell.lower() == name.lower()]
    for cells in reversed(title_cells):
        if not columns and count_filled_cells(cells) >= column_count:
            columns = [index for index, cell in enumerate(cells[:column_count]) if cell == name]
    return columns
