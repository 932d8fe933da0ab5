"""Compiled linear algebra on small Hermitian matrices, with one matrix in each SIMD lane.

A matrix is a `VectorView` in row-major order: entry (i, j) of a `size` × `size` matrix is at `i * size + j`.
"""

from mixture.jit.compiler import jit_function, jit_inline
from mixture.simd.functions import abs2, conj, maximum, real, where
from mixture.simd.instructions import compare_less
from mixture.simd.lanes import Lanes
from mixture.simd.vectors import VectorView
from mixture.types import TINY

_ROUNDING_TOLERANCE = 1e-15
_NEWTON_TOLERANCE = 1e-9
_MAX_NEWTON_ITERATIONS = 60


@jit_inline
def multiply_matrices(left: VectorView, right: VectorView, product: VectorView, size: int) -> None:
    """Multiply two matrices.

    Args:
        left: The left factor.
        right: The right factor.
        product: Receives the result. It must not overlap either factor.
        size: The number of rows and columns.
    """
    for i in range(size):
        for j in range(size):
            total = left[i * size] * right[j]
            for k in range(1, size):
                total += left[i * size + k] * right[k * size + j]
            product[i * size + j] = total


@jit_inline
def invert_matrix(matrix: VectorView, inverse: VectorView, size: int, relative_ridge: float) -> None:
    """Invert a positive definite matrix by Gauss–Jordan elimination, which then needs no pivoting.

    Args:
        matrix: The matrix.
        inverse: Receives the result. It must not overlap `matrix`.
        size: The number of rows and columns.
        relative_ridge: The diagonal is multiplied by 1 + `relative_ridge` before the inversion.
    """
    for k in range(size * size):
        inverse[k] = matrix[k]
    for k in range(size):
        inverse[k * size + k] *= 1 + relative_ridge
    for k in range(size):
        reciprocal = 1 / maximum(relative_ridge * real(matrix[k * size + k]) + TINY, real(inverse[k * size + k]))
        inverse[k * size + k] = 1.0
        for j in range(size):
            inverse[k * size + j] *= reciprocal
        for i in range(size):
            if i != k:
                factor = inverse[i * size + k]
                inverse[i * size + k] = 0.0
                for j in range(size):
                    inverse[i * size + j] -= factor * inverse[k * size + j]


@jit_inline
def _solve_shifted(
    matrix: VectorView, shift: Lanes, vector: VectorView, solution: VectorView, scratch: VectorView, size: int
) -> None:
    """Solve (matrix + shift · I) solution = vector, by elimination on the upper triangle."""
    for i in range(size):
        solution[i] = vector[i]
        for j in range(i, size):
            scratch[i * size + j] = matrix[i * size + j]
    for k in range(size):
        pivot = real(scratch[k * size + k]) + shift
        reciprocal = 1 / maximum(pivot, shift / 2)
        # Only rounding error puts a pivot below the shift. Such a pivot is not used for elimination.
        multiplier = where(pivot > shift / 2, reciprocal, 0.0)
        for i in range(k + 1, size):
            factor = conj(scratch[k * size + i]) * multiplier
            for j in range(i, size):
                scratch[i * size + j] -= factor * scratch[k * size + j]
            solution[i] -= factor * solution[k]
            scratch[k * size + i] = conj(factor)
        solution[k] *= reciprocal
    for k in range(size - 2, -1, -1):
        for i in range(k + 1, size):
            solution[k] -= scratch[k * size + i] * solution[i]


@jit_function
def subtract_and_clip(
    matrix: VectorView, vector: VectorView, eigenvector: VectorView, scratch: VectorView, size: int
) -> None:
    """Subtract ΔΔᴴ from a positive semidefinite matrix A, and raise the one eigenvalue that can become negative to 0.

    If that eigenvalue is −s, its eigenvector is x = (A + sI)⁻¹Δ, and Δᴴx = 1. Newton's method on 1/Δᴴx converges
    monotonically to s from below.

    Args:
        matrix: A, which is replaced by the result.
        vector: Δ.
        eigenvector: Scratch memory for x.
        scratch: Scratch memory for one matrix.
        size: The number of rows and columns.
    """
    min_shift = TINY + 0.0 * real(matrix[0])
    for k in range(size):
        min_shift += _ROUNDING_TOLERANCE * (abs(real(matrix[k * size + k])) + abs2(vector[k]))
    shift = min_shift
    next_shift = min_shift
    squared_norm = min_shift
    for _ in range(_MAX_NEWTON_ITERATIONS):
        _solve_shifted(matrix, shift, vector, eigenvector, scratch, size)
        inner_product = 0.0 * shift
        squared_norm = TINY + 0.0 * shift
        for k in range(size):
            inner_product += real(conj(vector[k]) * eigenvector[k])
            squared_norm += abs2(eigenvector[k])
        next_shift = maximum(shift + inner_product * (inner_product - 1) / squared_norm, min_shift)
        margin = _NEWTON_TOLERANCE * shift + min_shift - abs(next_shift - shift)
        if not compare_less(margin, 0.0):
            break
        shift = where(margin < 0, next_shift, shift)  # The result of a converged lane must not depend on the others.
    correction = where(next_shift > min_shift, next_shift / squared_norm, 0.0)
    for i in range(size):
        for j in range(size):
            matrix[i * size + j] += correction * (eigenvector[i] * conj(eigenvector[j])) - vector[i] * conj(vector[j])
