"""Project a small Hermitian matrix onto the positive semidefinite matrices, in compiled code."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixture.jit.compiler import jit_function
from mixture.types import TINY

_ROUNDING_TOLERANCE = 1e-15


@jit_function
def clip_eigenvalues(matrix: NDArray[Any], scratch: NDArray[Any]) -> None:
    """Raise the negative eigenvalues of a matrix to 0.

    Most matrices have none, which Gaussian elimination shows much faster than an eigendecomposition.

    Args:
        matrix: [size, size]; Hermitian, and modified in place. It is left unchanged if it is not finite.
        scratch: [size, size]; scratch memory of the same dtype.
    """
    size = len(matrix)
    norm = 0.0
    for i in range(size):
        for j in range(size):
            scratch[i, j] = matrix[i, j]
            norm += abs(matrix[i, j].real) + abs(matrix[i, j].imag)
    if not norm < np.inf:
        return
    for k in range(size):
        pivot = scratch[k, k].real + _ROUNDING_TOLERANCE * norm + TINY
        if pivot <= 0:
            _subtract_negative_components(matrix)
            return
        for i in range(k + 1, size):
            factor = scratch[i, k] / pivot
            for j in range(k + 1, size):
                scratch[i, j] -= factor * scratch[k, j]


@jit_function
def _subtract_negative_components(matrix: NDArray[Any]) -> None:
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    for k in range(len(eigenvalues)):
        if eigenvalues[k] < 0:
            for i in range(len(eigenvalues)):
                for j in range(len(eigenvalues)):
                    matrix[i, j] -= eigenvalues[k] * eigenvectors[i, k] * eigenvectors[j, k].conjugate()
