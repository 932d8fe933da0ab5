"""The owner of all the memory that a simulation's descriptors point to."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixture.simd.descriptors import VIEW_DTYPE, View, get_packed_dtype
from mixture.simd.vectors import VECTOR_BYTES, allocate_vectors
from mixture.types import Indices, compute_offsets


def make_views(addresses: Indices, lengths: Indices | int) -> NDArray[Any]:
    """Build a column of view fields, for a table of descriptors.

    Args:
        addresses: [view].
        lengths: [view], or one length for all.

    Returns:
        [view], of `VIEW_DTYPE`.
    """
    views = np.empty(len(addresses), VIEW_DTYPE)
    views["address"] = addresses
    views["length"] = lengths
    return views


class BufferArena:
    """Allocates zeroed buffers and keeps them alive.

    Args:
        is_complex: Whether field vectors are complex.

    Attributes:
        component_count: 1 for real field vectors, 2 for complex ones.
    """

    def __init__(self, is_complex: bool) -> None:
        self.component_count = 2 if is_complex else 1
        self._arrays: list[NDArray[Any]] = []

    def make_view(self, array: NDArray[Any]) -> View:
        """Retain an array, or a contiguous copy if it is not contiguous.

        Args:
            array: Scalars or packed descriptors, of any shape.

        Returns:
            A flat view of all its elements.
        """
        array = np.ascontiguousarray(array)
        self._arrays.append(array)
        return View(array.ctypes.data, array.size)

    def make_row_views(self, table: NDArray[Any], lengths: Indices | None = None) -> NDArray[Any]:
        """Retain a table, and view each of its rows.

        Args:
            table: [row, column].
            lengths: [row]; the number of columns in use. By default, all of them.

        Returns:
            [row], of `VIEW_DTYPE`.
        """
        row_count, column_count = table.shape
        addresses = self.make_view(table).address + np.arange(row_count) * column_count * table.itemsize
        return make_views(addresses, column_count if lengths is None else lengths)

    def allocate_real_vectors(self, count: int) -> View:
        """Allocate real vectors at the start of a page.

        Args:
            count: The number of vectors.

        Returns:
            A `RealVectors` view. It can also serve as twice as many `WordVectors`.
        """
        return View(self.make_view(allocate_vectors(count)).address, count)

    def allocate_vectors(self, count: int, page_offset: int = 0) -> View:
        """Allocate field vectors.

        Args:
            count: The number of vectors.
            page_offset: The position of the first vector in its page. A load stalls behind a recent store to the
                same position in another page, so a buffer that is written should trail those that are read.

        Returns:
            A `FieldVectors` view.
        """
        array = allocate_vectors(count * self.component_count, page_offset * self.component_count)
        return View(self.make_view(array).address, count)

    def allocate_buffers(self, lengths: Indices, *, is_real: bool = False, page_offset: int = 0) -> NDArray[Any]:
        """Allocate several buffers of vectors, end to end.

        Args:
            lengths: [buffer]; the number of vectors in each.
            is_real: Whether they are real vectors, and not field vectors.
            page_offset: The position of the first buffer in its page, in real vectors.

        Returns:
            [buffer], of `VIEW_DTYPE`.
        """
        real_lengths = lengths if is_real else lengths * self.component_count
        address = self.make_view(allocate_vectors(int(real_lengths.sum()), page_offset)).address
        return make_views(address + compute_offsets(real_lengths) * VECTOR_BYTES, lengths)

    def store(self, descriptor: tuple[Any, ...]) -> int:
        """Pack a descriptor for `load_descriptor`.

        Args:
            descriptor: An instance of a descriptor class, with a `View` in each view field.

        Returns:
            Its address.
        """
        descriptor_class: Any = type(descriptor)
        return self.make_view(np.array([descriptor], get_packed_dtype(descriptor_class))).address
