"""The compiled matrix operations, against LAPACK."""

import numba
import numpy as np
import pytest

from mixture.simd.lanes import LANE_COUNT
from mixture.simd.vectors import allocate_vectors, make_vector_view
from mixture.theory.matrices import subtract_and_clip
from tests.support import reference


@numba.njit(error_model="numpy")
def _subtract_and_clip_at(matrix_address, vector_address, eigenvector_address, scratch_address, size):
    subtract_and_clip(
        make_vector_view(matrix_address, 0, 0j),
        make_vector_view(vector_address, 0, 0j),
        make_vector_view(eigenvector_address, 0, 0j),
        make_vector_view(scratch_address, 0, 0j),
        size,
    )


def run_subtract_and_clip(matrices, vectors):
    """Apply `subtract_and_clip` to complex `matrices` [lane, size, size] and `vectors` [lane, size]."""
    size = vectors.shape[1]
    buffers = [allocate_vectors(2 * size**2).reshape(-1, 2, LANE_COUNT) for _ in range(4)]
    for buffer, values in zip(buffers, (matrices.reshape(LANE_COUNT, -1).T, vectors.T), strict=False):
        buffer[: len(values), 0] = values.real
        buffer[: len(values), 1] = values.imag
    _subtract_and_clip_at(*(buffer.ctypes.data for buffer in buffers), size)
    return (buffers[0][:, 0] + 1j * buffers[0][:, 1]).T.reshape(matrices.shape)


@pytest.mark.parametrize("size", [2, 3, 7, 31])
@pytest.mark.parametrize("decades", [0, 8, 16, 400])
def test_subtract_and_clip_on_singular_matrices_matches_lapack(size, decades):
    rng = np.random.default_rng(size)
    basis = np.linalg.qr(reference.draw_gaussian(rng, (LANE_COUNT, size, size), True))[0]
    spectrum = 10.0 ** -rng.uniform(0, decades, (LANE_COUNT, 1, size))
    matrices = basis * spectrum @ basis.conj().mT
    vectors = reference.draw_gaussian(rng, (LANE_COUNT, size), True) * np.geomspace(1e-10, 100, LANE_COUNT)[:, None]
    vectors[::3] = (matrices @ vectors[..., None])[::3, :, 0]  # These are nearly orthogonal to the weak directions.
    matrices[0] = 0
    vectors[1] = 0
    eigenvalues, eigenvectors = np.linalg.eigh(matrices - vectors[..., None] * vectors[:, None].conj())
    expected = eigenvectors * np.maximum(eigenvalues, 0)[:, None] @ eigenvectors.conj().mT
    actual = run_subtract_and_clip(matrices, vectors)
    error = abs(actual - expected).max(axis=(1, 2))
    assert (error <= 1e-13 * abs(eigenvalues).sum(axis=1) + 1e-8 * abs(eigenvalues[:, 0]) + 1e-140).all()
    # The result of a lane does not depend on the other lanes.
    repeated = run_subtract_and_clip(matrices[[20] * LANE_COUNT], vectors[[20] * LANE_COUNT])
    np.testing.assert_array_equal(repeated[0], actual[20])
