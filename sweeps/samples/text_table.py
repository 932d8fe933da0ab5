"""Read the selected columns or rows of a text table, and parse no more of the file than they need."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweeps.common.errors import InputError
from sweeps.samples.selection import SampleSelection
from sweeps.samples.text_blocks import Block
from sweeps.samples.text_cells import WHITESPACE, Dialect, Row, count_filled_cells, parse_number
from sweeps.samples.text_layout import Layout, build_row_error

_GROUPED_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}(?:[,. ']\d{3})+[.,]\d+")


@dataclass
class TableReader:
    """Parses the rows of one file.

    Attributes:
        selection: The samples to read.
        dialect: The syntax of the cells. It is updated if a later block has the first decimal mark.
        layout: The shape of the rows.
        source_rate: The sample rate in Hz, if known.
    """

    selection: SampleSelection
    dialect: Dialect
    layout: Layout
    source_rate: float | None

    def read_rows(self, rows: Sequence[Row], indices: Sequence[int]) -> NDArray[Any]:
        """Read a table whose channels are rows.

        Args:
            rows: All rows, without titles.
            indices: The indices of the rows to read.

        Returns:
            The selected samples, as [sample, channel].

        Raises:
            InputError: If a selected cell is not a number, or the selection is out of range.
        """
        sample_count = self.layout.column_count
        span = self.selection.select_span(
            sample_count, self.source_rate, is_exact=sample_count < self.dialect.max_cells
        )
        channels = []
        for index in indices:
            row = rows[index]
            cells = row.cells + [""] * (sample_count - len(row.cells))
            values = [parse_number(cell, self.dialect.decimal) for cell in cells[span]]
            if None in values:
                sample_index = span.start + values.index(None)
                problem = self._describe_cell(cells[sample_index], sample_index, self._locate_cell(row, sample_index))
                is_label = sample_index == 0 and cells[0].isalpha()
                advice = "If it is a label, set `start` to 1" if is_label else "Repair it"
                raise self.selection.build_error(f"{problem}. {advice}")
            channels.append(np.array(values))
        return np.stack(channels, axis=1)

    def read_columns(
        self, head_rows: Sequence[Row], blocks: Iterator[Block], is_head_last: bool, columns: Sequence[int]
    ) -> NDArray[Any]:
        """Read a table whose channels are columns.

        Args:
            head_rows: The first rows, without titles.
            blocks: The rest of the file.
            is_head_last: Whether `head_rows` end the file.
            columns: The indices of the columns to read.

        Returns:
            The selected samples, as [sample, channel].

        Raises:
            InputError: If a selected row is irregular or not numeric, or the selection is out of range.
        """
        stop_index = self.selection.compute_stop_index(self.source_rate)
        values, is_finished = self._parse_rows(head_rows, 0, is_head_last, columns)
        arrays = [values[self.selection.start :]]
        sample_count = len(values)
        while not is_finished and sample_count < stop_index and (block := next(blocks, None)):
            self.dialect = self.dialect.update_decimal(self.selection, block)
            uniform_values = self._parse_uniform_block(block)
            if uniform_values is None:
                rows = self.dialect.split_rows(block)
                values, is_finished = self._parse_rows(rows, sample_count, block.is_last, columns)
            else:
                values = uniform_values[: stop_index - sample_count, columns]
            arrays.append(values[max(self.selection.start - sample_count, 0) :])
            sample_count += len(values)
        self.selection.select_span(sample_count, self.source_rate, is_exact=sample_count < stop_index)
        return np.concatenate(arrays)

    def validate_rows(self, rows: Sequence[Row], is_last_block: bool, *, are_channels: bool) -> None:
        """Compare the selected rows with the layout.

        Args:
            rows: The first rows, without titles.
            is_last_block: Whether `rows` end the file.
            are_channels: Whether the rows are channels, so that all of them are selected.

        Raises:
            InputError: If a selected row differs from the layout.
        """
        selected_rows = rows if are_channels else rows[: self._compute_required_count()]
        for index, row in enumerate(selected_rows):
            if problem := self._find_problem(row):
                sample_index = 0 if are_channels else index
                raise self._build_error(problem, rows, index, sample_index, is_last_block)

    def _compute_required_count(self) -> int:
        """Return the number of rows that must be samples. The resampler only looks ahead at any further ones."""
        if self.selection.length is None:
            return self.selection.compute_stop_index(self.source_rate)
        ratio = self.selection.compute_resampling_ratio(self.source_rate)
        return self.selection.start + math.ceil(self.selection.length / ratio)

    def _parse_uniform_block(self, block: Block) -> NDArray[np.float64] | None:
        """Parse a block that has only full rows of real numbers in one call. Return None for any other block."""
        lines = block.lines
        if block.metadata_line_numbers or not any(lines):
            return None
        if self.dialect.decimal == ",":
            if self.dialect.separator not in (";", "\t", WHITESPACE) or any("." in line for line in lines):
                return None
            lines = [line.replace(",", ".") for line in lines]
        delimiter = None if self.dialect.separator == WHITESPACE else self.dialect.separator
        if self.layout.cell_count > self.layout.column_count:
            lines = [line.rstrip(f" {delimiter or ''}") for line in lines]
        if not lines[0].strip():  # NumPy warns if every line is blank.
            return None
        try:
            values = np.loadtxt(lines, delimiter=delimiter, comments=None, ndmin=2)
        except ValueError:
            return None
        return values if values.shape == (len(lines), self.layout.column_count) else None

    def _parse_rows(
        self, rows: Sequence[Row], first_index: int, is_last_block: bool, columns: Sequence[int]
    ) -> tuple[NDArray[Any], bool]:
        """Return the values of `rows`, which start at sample `first_index`, and whether the samples end among them."""
        required_count = self._compute_required_count()
        stop_index = self.selection.compute_stop_index(self.source_rate)
        values: list[Sequence[complex | None]] = []
        for index, row in enumerate(rows[: stop_index - first_index]):
            sample_index = first_index + index
            cells = [row.cells[column] if column < len(row.cells) else "" for column in columns]
            numbers = [parse_number(cell, self.dialect.decimal) for cell in cells]
            problem = self._find_problem(row)
            if sample_index < self.selection.start:  # Its value may be invalid, since only its position counts.
                numbers = [0.0] * len(columns)
            elif problem is None and None in numbers:
                problem = self._describe_cell(cells[numbers.index(None)], sample_index, row.line_number)
            elif problem is None and is_last_block and self._is_unlabeled_last_row(rows, index):
                problem = f"line {row.line_number:,}, the last, has an empty first cell, so it may be a total"
            if problem and sample_index >= required_count:
                return np.array(values).reshape(-1, len(columns)), True
            if problem:
                raise self._build_error(problem, rows, index, sample_index, is_last_block)
            values.append(numbers)
        return np.array(values).reshape(-1, len(columns)), False

    def _is_unlabeled_last_row(self, rows: Sequence[Row], index: int) -> bool:
        """Return whether `rows[index]` is the last row, and lacks the first cell that the row above it has."""
        if not (0 < index == len(rows) - 1 and self.layout.starts_with_number):
            return False
        return bool(rows[index - 1].cells[0]) and not rows[index].cells[0]

    def _find_problem(self, row: Row) -> str | None:
        problem = self.layout.find_problem(row)
        if problem is None:
            return None
        return f"line {row.line_number:,} {problem}: {row.format_excerpt()}"

    def _build_error(
        self, problem: str, rows: Sequence[Row], index: int, sample_index: int, is_last_block: bool
    ) -> InputError:
        ratio = self.selection.compute_resampling_ratio(self.source_rate)
        length = math.floor(max(sample_index - self.selection.start, 0) * ratio)
        return build_row_error(self.selection, self.layout, problem, rows, index, length, is_last_block)

    def _describe_cell(self, cell: str, sample_index: int, line_number: int) -> str:
        """Return why `cell` is not a sample. If its digit grouping is the cause, raise `InputError` instead."""
        location = f"sample {sample_index:,} (line {line_number:,})"
        if "," in cell and parse_number(cell, ",") is not None:
            advice = "If the comma separates thousands, remove it. If it is a decimal comma, give `decimal`"
            raise self.selection.build_error(f"{location} is {cell!r}. {advice}", decimal=",")
        if _GROUPED_NUMBER.fullmatch(cell):
            raise self.selection.build_error(f"{location} is {cell!r}, not a number. Remove its thousands separators")
        if not cell:
            return f"{location} is empty"
        problem = f"{location} is {cell[:40]!r}, not a number"
        if cell.count("(") != cell.count(")"):
            problem += ". Pairs such as (re,im) are read only if no other value is beside them"
        return problem

    def _locate_cell(self, row: Row, cell_index: int) -> int:
        """Return the number of the line that contains a cell of `row`, which may be wrapped over several lines."""
        cell_counts = (count_filled_cells(self.dialect.split_cells(line)) for line in row.text.split("\n")[:-1])
        return row.line_number + sum(total <= cell_index for total in itertools.accumulate(cell_counts))
