"""Project a mixture's weights onto the limits of its `clip` key. This works on SIMD lanes and on scalars alike."""

import math

from mixture.jit.compiler import jit_inline
from mixture.simd.functions import maximum, minimum, real, where
from mixture.simd.lanes import Lanes
from mixture.simd.vectors import VectorView

_MIN_RANGE = 1e-12
"""Limits closer than this leave a single point, which clamping alone reaches."""


@jit_inline
def clip_weights(w: VectorView, lower: float, upper: float, is_affine: bool) -> None:
    """Move the real parts of all of a mixture's weights to the nearest point within the limits. NaN stays NaN.

    Args:
        w: The adapted weights, which are modified in place.
        lower: The lower limit of each weight. It may be −inf.
        upper: The upper limit of each weight. It may be +inf.
        is_affine: Whether there is one more weight, 1 − Σw, which must also stay within the limits.
    """
    if is_affine:
        # The limits on the other weights also bound each weight, and so make both limits finite.
        implied_lower = 1 - len(w) * upper
        upper = min(upper, 1 - len(w) * lower)
        lower = max(lower, implied_lower)
        if len(w) > 1 and upper - lower > _MIN_RANGE:
            shift = _find_shift(w, lower, upper)
            for k in range(len(w)):
                w[k] -= shift
    for k in range(len(w)):
        w[k] = (w[k] - real(w[k])) + _clamp(real(w[k]), lower, upper)


@jit_inline
def _clamp(value: Lanes, lower: float, upper: float) -> Lanes:
    return minimum(upper, maximum(lower, value))


@jit_inline
def _get_weight(w: VectorView, last_weight: Lanes, index: int) -> Lanes:
    return real(w[index]) if index < len(w) else last_weight


@jit_inline
def _find_shift(w: VectorView, lower: float, upper: float) -> Lanes:
    """The τ for which the weights θ_i − τ, each clamped, sum to 1. Those are the Euclidean projection of θ.

    That sum decreases with τ, and is linear between the values of τ at which a weight meets a limit. The two such
    values that bracket the solution determine which weights are clamped.
    """
    member_count = len(w) + 1
    last_weight = 1 - real(w[0])
    for k in range(1, len(w)):
        last_weight -= real(w[k])
    zero = 0.0 * last_weight
    left = zero - math.inf
    right = zero + math.inf
    for index in range(2 * member_count):
        candidate = _get_weight(w, last_weight, index // 2) - (upper if index % 2 else lower)
        total = zero
        for k in range(member_count):
            total += _clamp(_get_weight(w, last_weight, k) - candidate, lower, upper)
        left = where(total >= 1, maximum(left, candidate), left)
        right = where(total >= 1, right, minimum(right, candidate))
    middle = (left + right) / 2
    correction = zero
    free_count = zero
    for k in range(member_count):
        weight = _get_weight(w, last_weight, k)
        is_free = (weight - middle > lower) & (weight - middle < upper)
        correction += where(is_free, zero, _clamp(weight - middle, lower, upper) - weight)
        free_count += where(is_free, zero + 1, zero)
    return where(free_count > 0, correction / maximum(free_count, 1.0), middle)
