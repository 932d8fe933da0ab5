"""Group nodes that can share a kernel or a batch."""

from typing import Any

import numpy as np

from mixture.types import Booleans


def group_equal_rows(*columns: Any) -> list[tuple[Any, Booleans]]:
    """Group the rows of a table that has few distinct ones.

    Args:
        *columns: Arrays of integers or booleans, each [row].

    Returns:
        In ascending order, each distinct row as a tuple, with the [row] mask of the rows that equal it.
    """
    table = np.stack(columns, axis=1)
    distinct_rows = sorted(set(map(tuple, table.tolist())))
    return [(row, (table == row).all(axis=1)) for row in distinct_rows]
