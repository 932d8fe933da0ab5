"""Packed Hermitian matrices: the upper triangle, row by row.

A complex entry takes two numbers, except on the diagonal.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixture.types import Floats, compute_offsets


def compute_packed_length(size: Any, is_complex: Any) -> Any:
    """Count the real numbers of a packed matrix.

    Args:
        size: The number of rows; an integer or an array.
        is_complex: A boolean or an array.

    Returns:
        The length, broadcast over both arguments.
    """
    return size + size * (size - 1) // 2 * (1 + is_complex)


def unpack_hermitian(packed: Floats, size: int, is_complex: bool) -> NDArray[Any]:
    """Unpack matrices.

    Args:
        packed: […, packed entry].
        size: The number of rows.
        is_complex: Whether the entries off the diagonal are complex.

    Returns:
        […, size, size].
    """
    rows, columns = np.triu_indices(size)
    entry_offsets = compute_offsets(1 + (is_complex & (rows != columns)))
    offsets = np.empty((size, size), np.intp)
    offsets[rows, columns] = entry_offsets
    offsets[columns, rows] = entry_offsets
    matrices: NDArray[Any] = packed.take(offsets, axis=-1)
    if is_complex:
        # 1 above the diagonal, −1 below it.
        signs = np.sign(np.arange(size) - np.arange(size)[:, None])
        matrices = matrices + 1j * signs * packed.take(offsets + abs(signs), axis=-1)
    return matrices
