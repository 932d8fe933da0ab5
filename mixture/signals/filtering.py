"""Scalar FIR and ARMA filtering, which every backend compiles. Index 0 of a window is its newest sample.

The ARMA functions take `FilteredInput`'s arguments. `sizes` is the autoregressive order and the length of the moving
average. `coefficients` is `InputFilter.predictors` in row-major order, followed by the moving average.
"""

from typing import Any

from mixture.jit.compiler import jit_inline
from mixture.simd.lanes import Lanes
from mixture.simd.vectors import VectorView


@jit_inline
def compute_dot_product(weights: Any, weight_offset: int, window: VectorView, offset: int, count: int) -> Lanes:
    """Compute Σₖ weights[weight_offset + k] · window[offset + k].

    Args:
        weights: A view of scalars or of vectors.
        weight_offset: The index of the first weight.
        window: A view of samples.
        offset: The index of the first sample.
        count: The number of terms, at least 1.

    Returns:
        The sum.
    """
    total = weights[weight_offset] * window[offset]
    for k in range(1, count):
        total += weights[weight_offset + k] * window[offset + k]
    return total


@jit_inline
def _predict_sample(v: VectorView, index: int, direction: int, coefficients: Any, row: int, order: int) -> Lanes:
    """Return a sample of v from the normal at `index` and the `row` adjacent samples in `direction` (±1)."""
    sample = coefficients[row * (order + 1)] * v[index]
    for lag in range(1, row + 1):
        sample += coefficients[row * (order + 1) + lag] * v[index + direction * lag]
    return sample


@jit_inline
def filter_window(excitation: VectorView, window: VectorView, coefficients: Any, sizes: Any) -> None:
    """Transform independent normals into a stationary window of the input.

    Args:
        excitation: Normals, which are overwritten with v.
        window: Receives the input, except for the oldest len(b) − 1 samples. It may be `excitation` itself.
        coefficients: See the module's docstring.
        sizes: See the module's docstring.
    """
    order = sizes[0]
    average_length = sizes[1]
    # From the newest sample to the oldest: a stationary Gaussian process has the same distribution in reverse.
    for k in range(len(excitation)):
        excitation[k] = _predict_sample(excitation, k, -1, coefficients, min(k, order), order)
    if average_length:
        for k in range(len(excitation) - average_length + 1):
            window[k] = compute_dot_product(coefficients, (order + 1) * (order + 1), excitation, k, average_length)


@jit_inline
def filter_newest_sample(excitation: VectorView, window: VectorView, coefficients: Any, sizes: Any) -> None:
    """Compute the newest sample of a delay line.

    Args:
        excitation: A normal at index 0, which is overwritten with v, followed by the previous samples of v.
        window: Receives the input at index 0. Without a moving average it is `excitation` itself.
        coefficients: See the module's docstring.
        sizes: See the module's docstring.
    """
    order = sizes[0]
    average_length = sizes[1]
    excitation[0] = _predict_sample(excitation, 0, 1, coefficients, order, order)
    if average_length:
        window[0] = compute_dot_product(coefficients, (order + 1) * (order + 1), excitation, 0, average_length)
