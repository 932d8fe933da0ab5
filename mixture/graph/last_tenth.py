"""The last tenth of a run, over which final levels are measured. Readers of a cube use this, so it imports no Numba."""

import math


def find_last_tenth(first_step: int, end_step: int, window: int) -> int:
    """Find where the last tenth of a range of steps begins, in whole regular windows.

    Args:
        first_step: The first step of the range.
        end_step: The step after its last.
        window: The length of a regular window. Every multiple of it starts a window.

    Returns:
        The first step of the last tenth, which is at least `first_step`.
    """
    end_window = math.ceil(end_step / window)
    window_count = end_window - first_step // window
    return max(first_step, (end_window - math.ceil(window_count / 10)) * window)
