"""Rows of results as aligned text, CSV or JSON."""

import json
import math
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from sweeps.common.errors import InputError
from sweeps.common.formats import format_table
from sweeps.schema.labels import format_label

_MAX_ROWS = 10**7
_MAX_TEXT_ROWS = 500
_FORMULA_PREFIXES = ("=", "+", "-", "@")


def build_frame(results: Mapping[str, xr.Dataset]) -> pd.DataFrame:
    """Flatten results to one table, if it is not too large.

    Args:
        results: A Dataset for each group, by name.

    Returns:
        The table of `concatenate_results`.

    Raises:
        InputError: A result has more than 10⁷ rows.
    """
    for result in results.values():
        row_count = math.prod(result.sizes.values())
        if row_count > _MAX_ROWS:
            raise InputError(
                f"The result has {row_count:,} rows; the limit is {_MAX_ROWS:,}. Fix some axes, or export it."
            )
    return concatenate_results(results)


def concatenate_results(results: Mapping[str, xr.Dataset]) -> pd.DataFrame:
    """Flatten results to one table.

    Args:
        results: A Dataset for each group, by name.

    Returns:
        A row for each group and each combination of its result's dimensions. The columns are `group`, the
        coordinates, and then the variables.
    """
    frame = pd.concat([_flatten_result(name, result) for name, result in results.items()], ignore_index=True)
    value_columns = list(dict.fromkeys(name for result in results.values() for name in result.data_vars))
    label_columns = [column for column in frame if column not in value_columns]
    return frame[label_columns + value_columns]


def format_text(frame: pd.DataFrame) -> str:
    """Format a table for a terminal.

    Args:
        frame: A result of `build_frame`.

    Returns:
        Aligned columns of the first 500 rows, and the number of any others.
    """
    label_columns = {column for column in frame if frame[column].dtype == object}
    rows = [list(frame)]
    for record in frame.head(_MAX_TEXT_ROWS).to_dict("records"):
        rows.append([_format_entry(value, is_label=column in label_columns) for column, value in record.items()])
    lines = format_table(rows)
    if len(frame) > _MAX_TEXT_ROWS:
        lines.append(f"… and {len(frame) - _MAX_TEXT_ROWS:,} more rows; --format csv gives them all.")
    return "\n".join(lines)


def format_csv(frame: pd.DataFrame) -> str:
    """Format a table as CSV.

    Args:
        frame: A result of `build_frame`.

    Returns:
        A header and every row. A label that a spreadsheet would run as a formula starts with an apostrophe.
    """
    frame = frame.copy()
    for column in frame.select_dtypes(exclude=["number", "bool"]):
        texts = [value for value in frame[column].unique() if isinstance(value, str)]
        replacements = {text: f"'{text}" for text in texts if text.lstrip().startswith(_FORMULA_PREFIXES)}
        if replacements:
            frame[column] = frame[column].replace(replacements)
    return str(frame.to_csv(index=False, lineterminator="\n")).rstrip("\n")


def format_json(frame: pd.DataFrame) -> str:
    """Format a table as JSON.

    Args:
        frame: A result of `build_frame`.

    Returns:
        A list with an object for each row. NaN becomes null. JSON has no infinity, and a predicted divergence must not
        read as a missing value, so it becomes the string "inf" or "-inf".
    """
    columns = {name: frame[name].astype(object).where(frame[name].notna(), None).tolist() for name in frame}
    for name in frame.select_dtypes("float"):
        for index in np.flatnonzero(np.isinf(frame[name])):
            columns[name][index] = str(columns[name][index])
    rows = zip(*columns.values(), strict=True)
    return json.dumps([dict(zip(columns, row, strict=True)) for row in rows])


FORMATTERS: dict[str, Callable[[pd.DataFrame], str]] = {"table": format_text, "csv": format_csv, "json": format_json}
"""The formatter for each value of `--format`."""


def _flatten_result(group_name: str, result: xr.Dataset) -> pd.DataFrame:
    """Return one group's rows, with the labels as objects, so that a missing one does not turn integers into floats."""
    dimensions = list(dict.fromkeys(axis for variable in result.data_vars.values() for axis in variable.dims))
    if dimensions:
        frame = result.to_dataframe(dimensions).reset_index()
    else:
        frame = result.expand_dims("cell").to_dataframe().reset_index()
    label_columns = [column for column in frame if column not in result.data_vars and column != "cell"]
    frame = frame[[*label_columns, *result.data_vars]].astype(dict.fromkeys(label_columns, object))
    frame.insert(0, "group", group_name, allow_duplicates=True)
    return frame


def _format_entry(value: object, *, is_label: bool) -> str:
    """Return a label in full, or a value to five digits. The label of an axis that the row's group lacks is empty."""
    if not is_label:
        return format_label(value, 5)
    return "" if pd.isna(value) else format_label(value)
