"""A row, a column or a table of numbers in text.

A line is skipped only if it is a comment or a title, or if a key excludes it. Any other line that is not a row of
samples is an error that names the line.

The file is split into blocks of lines (`text_blocks`), or its array syntax is reduced to such blocks (`text_arrays`,
`text_literals`). Lines are split into cells (`text_cells`), and titles are separated from the table (`text_layout`,
`text_metadata`). The selected columns (`text_columns`) are then parsed (`text_table`).
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from numpy.typing import NDArray

from sweeps.samples import text_arrays, text_columns
from sweeps.samples.channels import Channels
from sweeps.samples.selection import SampleSelection
from sweeps.samples.text_blocks import BLOCK_CHARACTERS, Block, build_encoding_error, read_chunks, remove_comments
from sweeps.samples.text_cells import Row, count_filled_cells, detect_dialect
from sweeps.samples.text_layout import Layout, count_titles, detect_layout, may_contain_first_samples
from sweeps.samples.text_metadata import (
    SAMPLE_LIKE,
    find_frequencies,
    find_metadata_lines,
    find_stated_rates,
    list_heading_lines,
)
from sweeps.samples.text_table import TableReader

_FRACTIONAL_NUMBER = re.compile(r"[.,]\d|\d[.eE]")


@dataclass(frozen=True)
class _Preamble:
    """The lines that `skip_rows` skips, and the further lines above the first numeric one, with their comments."""

    skipped_lines: list[str]
    heading_lines: list[str]


def read_text(selection: SampleSelection, path: Path) -> Channels:
    """Read a UTF-8 text file.

    Args:
        selection: The samples to read.
        path: The file's path.

    Returns:
        The selected samples and their source rate.

    Raises:
        InputError: If the file is invalid or ambiguous, or `selection` is ambiguous or out of range.
    """
    try:
        with path.open(encoding="utf-8-sig") as file:
            return _read_file(selection, file)
    except UnicodeDecodeError:
        raise build_encoding_error(selection) from None


def _read_file(selection: SampleSelection, file: TextIO) -> Channels:
    skipped_lines = list(itertools.islice(file, selection.skip_rows))
    chunks = read_chunks(selection, file)
    head = next(chunks, "")
    preamble = _Preamble(skipped_lines, list_heading_lines(head))

    stated_rates = find_stated_rates("".join(skipped_lines) + head[:BLOCK_CHARACTERS])
    source_rate = selection.resolve_source_rate(None, stated_rates)
    if not stated_rates:
        _validate_frequencies(selection, preamble)

    head, scale_factor = text_arrays.extract_scale_factor(selection, head)
    head = text_arrays.remove_coe_keyword(selection, head)
    if text_arrays.has_array_syntax(selection, remove_comments(head)):
        blocks, has_brackets = text_arrays.split_array(selection, "".join([head, *chunks]))
    else:
        blocks = _split_lines(head, chunks, selection.skip_rows + 1)
        has_brackets = False
    values = _read_table(selection, blocks, preamble, has_brackets, source_rate)
    if scale_factor != 1:
        values = values * scale_factor
    return Channels(values, source_rate)


def _validate_frequencies(selection: SampleSelection, preamble: _Preamble) -> None:
    """Reject `rate` without `source_rate` if the preamble has another frequency, which may be the sample rate."""
    rate = selection.rate
    if rate is None or selection.source_rate is not None:
        return
    frequencies = find_frequencies(preamble.skipped_lines + preamble.heading_lines)
    for frequency, line_number, label in sorted(frequencies, reverse=True):
        if frequency != rate:
            raise selection.build_source_rate_error(
                f"`rate` is {rate:.12g} Hz, but line {line_number:,} has {label}. If the samples are at "
                f"{rate:.12g} Hz, set `source_rate` to {rate:.12g}. If they are at {frequency:.12g} Hz, "
                "state that with `source_rate`",
                frequency,
            )


def _split_lines(head: str, chunks: Iterator[str], line_number: int) -> Iterator[Block]:
    """Yield a block for `head`, which starts on line `line_number`, and for each of the `chunks` after it."""
    for chunk, next_chunk in itertools.pairwise(itertools.chain([head], chunks, [None])):
        text = (chunk or "").removesuffix("\n")
        lines = remove_comments(text).split("\n")
        line_numbers = range(line_number, line_number + len(lines))
        yield Block(lines, line_numbers, next_chunk is None, find_metadata_lines(text, line_number))
        line_number += len(lines)


def _read_table(
    selection: SampleSelection,
    blocks: Iterator[Block],
    preamble: _Preamble,
    has_brackets: bool,
    source_rate: float | None,
) -> NDArray[Any]:
    """Return the selected samples as [sample, channel]. Rows between brackets have no label or header among them."""
    block = next(blocks)
    max_cells = max(selection.compute_stop_index(source_rate), BLOCK_CHARACTERS) + 1
    dialect = detect_dialect(selection, block.lines, max_cells)
    rows = dialect.split_rows(block)
    _validate_has_samples(selection, rows)
    layout = detect_layout(rows)
    titles = rows[: count_titles(layout, rows)]
    rows = rows[len(titles) :]
    if titles and not has_brackets:
        _validate_last_title(selection, layout, titles[-1], rows)
    names = text_columns.get_header_names(layout, titles)
    if selection.variable and not names and not has_brackets:
        names = text_columns.find_commented_names(
            selection.variable, dialect, preamble.heading_lines, layout.column_count
        )

    # Without a header, time is the longer dimension, so enough rows are read to tell which that is.
    min_row_count = 2 if names or selection.variable else layout.column_count
    while not block.is_last and len(rows) < min_row_count:
        block = next(blocks)
        rows += dialect.split_rows(block)
    if not names and not has_brackets:
        _validate_not_index_header(selection, rows)
    are_rows_channels = _are_rows_channels(selection, layout, rows, names)

    reader = TableReader(selection, dialect, layout, source_rate)
    reader.validate_rows(rows, block.is_last, are_channels=are_rows_channels)
    if selection.variable is None and not names:
        _validate_not_wrapped(reader, rows, are_rows_channels)
    if are_rows_channels:
        return reader.read_rows(rows, selection.select_channels(len(rows), "row"))
    if selection.variable is None:
        columns = text_columns.select_columns(reader, rows, names)
    else:
        title_cells = [dialect.split_cells(line.rstrip("\n")) for line in preamble.skipped_lines]
        title_cells += [title.cells for title in titles]
        columns = text_columns.select_named_columns(reader, selection.variable, names, title_cells)
    return reader.read_columns(rows, blocks, block.is_last, columns)


def _are_rows_channels(selection: SampleSelection, layout: Layout, rows: Sequence[Row], names: Sequence[str]) -> bool:
    """Return whether time runs along the rows of the table, instead of down its columns."""
    is_iq_pair = selection.iq and layout.column_count == 2
    if is_iq_pair or selection.variable is not None:
        return False
    row_count = sum(layout.find_problem(row) is None for row in rows)
    return layout.column_count > row_count and (len(rows) == 1 or not names)


def _validate_has_samples(selection: SampleSelection, rows: Sequence[Row]) -> None:
    for row in rows:
        if any(map(SAMPLE_LIKE.match, row.cells)):
            return
    problem = "the file contains no samples"
    if selection.skip_rows:
        problem += f" after line {selection.skip_rows:,}"
    raise selection.build_error(problem)


def _validate_last_title(selection: SampleSelection, layout: Layout, title: Row, rows: Sequence[Row]) -> None:
    """Reject a `title` directly above `rows` that may be a label followed by their first samples."""
    if layout.is_sample_row(rows[0]) and may_contain_first_samples(layout, title, rows):
        raise selection.build_error(
            f"line {title.line_number:,} may contain the first sample: {title.format_excerpt()}. If it does, delete "
            f"the label before the number. If it is a title, set `skip_rows` to {title.line_number}"
        )


def _validate_not_index_header(selection: SampleSelection, rows: Sequence[Row]) -> None:
    """Reject a first row of 0, 1, ... above decimals, which is the header that pandas writes for unnamed columns."""
    if selection.confirms_first_row or (selection.skip_rows and selection.variable):
        return
    first_row = rows[0]
    cells = first_row.cells[: count_filled_cells(first_row.cells)]
    if len(cells) < 2 or any(cell != str(index) for index, cell in enumerate(cells)):
        return
    later_cells = itertools.chain.from_iterable(row.cells for row in rows[1:])
    if any(map(_FRACTIONAL_NUMBER.search, later_cells)):
        advice = "write its 0 with a decimal mark" if selection.skip_rows else "set `skip_rows` to 0"
        raise selection.build_error(
            f"line {first_row.line_number:,} may be a header of column indices: {first_row.format_excerpt()}. "
            f"If it contains samples, {advice}. If it is a header, give `skip_rows`",
            skip_rows=first_row.line_number,
        )


def _validate_not_wrapped(reader: TableReader, rows: Sequence[Row], are_rows_channels: bool) -> None:
    """Reject rows with no header that can be a table or one wrapped list, unless a key selects a channel."""
    selection = reader.selection
    column_count = reader.layout.column_count
    has_channels = len(rows) > 1 and any(rows[0].cells[: column_count - 1])
    if not has_channels or selection.channel is not None or selection.iq:
        return
    channels = f"{len(rows):,} rows" if are_rows_channels else f"{column_count:,} columns"
    problem = (
        f"the file has {channels} from line {rows[0].line_number:,} on. If they are one wrapped list, join the lines "
        "into one. If they are a table, choose one with `channel`, counted from 0"
    )
    if rows[0].text.rstrip().endswith(","):  # A list is then as likely as a table, so there is no example.
        raise selection.build_error(problem)
    suggested_channel = 0 if are_rows_channels else text_columns.suggest_column(reader, rows, [])
    raise selection.build_error(problem, channel=suggested_channel)
