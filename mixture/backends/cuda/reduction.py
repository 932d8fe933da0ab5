"""Add up a warp's trials. Each thread stores its sums in a column of shared memory, and then reduces one row.

That takes a few instructions for each sum, where shuffling it across the warp would take fifteen.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from numba import cuda

from mixture.backends.cuda.device_functions import WARP_SIZE, wait_for_warp
from mixture.jit.compiler import synchronized_cache
from mixture.simd.scalars import ScalarView

_BUFFER_ROWS = 32
_BUFFER_ROW_LENGTH = WARP_SIZE + 1  # The odd length keeps rows in different banks.
BUFFER_LENGTH = _BUFFER_ROWS * _BUFFER_ROW_LENGTH
"""The shared memory of one warp, in doubles."""

_FULL_WARP_MASK = (1 << WARP_SIZE) - 1

# The fields of one entry of a scatter table, which says where one of a thread's sums goes.
SCATTER_NODE = 0  # −1 to discard the sum
SCATTER_OFFSET = 1  # in the accumulators, for window or bin 0
SCATTER_STRIDE = 2  # from one window or bin to the next
SCATTER_FIELD_COUNT = 3


class ReductionTarget(NamedTuple):
    """What one thread needs to reduce its warp's sums into the accumulators.

    Attributes:
        buffer: The warp's shared memory.
        lane: The thread's index in its warp.
        scatter_table: That of the warp's task.
        masks: [node]; the active trials of the block that the warp's trials are in.
        first_bit: The position of the warp's first trial in those masks.
        accumulators: All the copies.
        copy_offset: Where this warp's copy begins.
    """

    buffer: ScalarView
    lane: int
    scatter_table: ScalarView
    masks: ScalarView
    first_bit: int
    accumulators: Any
    copy_offset: int


def _reduce_warp(target: ReductionTarget, first_entry: int, sum_count: int, time_count: int, points: Any) -> None:
    """Reduce the buffer, which holds `sum_count` sums for each of `time_count` windows or bins `points`."""
    wait_for_warp()
    for row_group in range(_BUFFER_ROWS // WARP_SIZE):
        row = row_group * WARP_SIZE + target.lane
        entry = target.scatter_table[(first_entry + row % sum_count) * SCATTER_FIELD_COUNT :]
        values = target.buffer[row * _BUFFER_ROW_LENGTH :]
        if row < sum_count * time_count and entry[SCATTER_NODE] >= 0:
            mask = (target.masks[entry[SCATTER_NODE]] >> target.first_bit) & _FULL_WARP_MASK
            offset = entry[SCATTER_OFFSET] + entry[SCATTER_STRIDE] * points[row // sum_count]
            even_sum = 0.0
            odd_sum = 0.0
            if mask == _FULL_WARP_MASK:
                even_sum = values[0]
                odd_sum = values[1]
                for pair in range(1, WARP_SIZE // 2):
                    even_sum += values[2 * pair]
                    odd_sum += values[2 * pair + 1]
            else:
                while mask:
                    even_sum += values[cuda.ffs(mask) - 1]
                    mask &= mask - 1
            cuda.atomic.add(target.accumulators, target.copy_offset + offset, even_sum + odd_sum)
    wait_for_warp()


@synchronized_cache
def make_warp_reducer(first_entry: int, sum_count: int) -> Callable[..., int]:
    """Build the function that moves some of a thread's sums to the accumulators. All threads of a warp must call it.

    Args:
        first_entry: The first sum's entry in the scatter table.
        sum_count: The number of sums.

    Returns:
        A function `(target, values, buffered_count, is_last, points)`. It moves `values` to the buffer, which holds
        `buffered_count` earlier times, and resets them. If `is_last` or the buffer is full, it reduces the buffer into
        the windows or bins `points`. It returns the number of times that the buffer then holds.
    """
    capacity = max(1, _BUFFER_ROWS // max(1, sum_count))
    batch_count = -(-sum_count // _BUFFER_ROWS)

    def flush_sums(target: ReductionTarget, values: ScalarView, buffered_count: int, is_last: bool, points: Any) -> int:
        must_reduce = is_last or buffered_count + 1 == capacity
        column = target.buffer[buffered_count * sum_count * _BUFFER_ROW_LENGTH + target.lane :]
        for batch in range(batch_count):
            first = batch * _BUFFER_ROWS
            batch_size = min(_BUFFER_ROWS, sum_count - first)
            for k in range(_BUFFER_ROWS):
                if k < batch_size:
                    column[k * _BUFFER_ROW_LENGTH] = values[first + k]
                    values[first + k] = 0.0
            if must_reduce:
                _reduce_warp(target, first_entry + first, batch_size, buffered_count + 1, points)
        return 0 if must_reduce else buffered_count + 1

    return flush_sums
