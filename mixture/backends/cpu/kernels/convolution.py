"""The outputs of an FIR filter at five consecutive steps, in one pass over a delay line."""

from typing import Any

from mixture.jit.compiler import jit_inline
from mixture.simd.lanes import Lanes
from mixture.simd.vectors import VectorView

UNROLLED_STEP_COUNT = 5
"""The number of steps of one pass. Their sums just fit in registers."""


@jit_inline
def compute_five_outputs(
    weights: Any, first_tap: int, end_tap: int, delay_line: VectorView
) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """Compute the contribution of a range of taps to five consecutive outputs.

    Args:
        weights: A view of scalars or of vectors.
        first_tap: The first tap of the range.
        end_tap: One past its last tap.
        delay_line: At least `end_tap` + 4 samples, starting with the newest sample of the last step.

    Returns:
        The outputs, oldest first.
    """
    x = delay_line
    zero = 0.0 * x[0]
    y0 = zero
    y1 = zero
    y2 = zero
    y3 = zero
    y4 = zero
    for k in range(first_tap, end_tap - 1, 2):  # Two taps share their loads, which cost more than the arithmetic.
        a = weights[k]
        b = weights[k + 1]
        y0 = y0 + b * x[k + 5] + a * x[k + 4]
        y1 = y1 + b * x[k + 4] + a * x[k + 3]
        y2 = y2 + b * x[k + 3] + a * x[k + 2]
        y3 = y3 + b * x[k + 2] + a * x[k + 1]
        y4 = y4 + b * x[k + 1] + a * x[k]
    if (end_tap - first_tap) % 2:
        k = end_tap - 1
        weight = weights[k]
        y0 += weight * x[k + 4]
        y1 += weight * x[k + 3]
        y2 += weight * x[k + 2]
        y3 += weight * x[k + 1]
        y4 += weight * x[k]
    return y0, y1, y2, y3, y4
