"""The modes of a regressor."""

import numpy as np
import pytest
from scipy.linalg import toeplitz

from mixture.signals.inputs import InputFilter
from mixture.theory import modes

ARMA_INPUT = InputFilter((1.0, 0.4), (1.0, -0.8))


@pytest.mark.parametrize("taps", [1, 2, 3, 8, 33])
def test_eigenvectors_of_a_colored_input_diagonalize_its_covariance(taps):
    covariance = toeplitz(ARMA_INPUT.compute_autocorrelation(taps))
    eigenvalues, eigenvectors = modes.decompose_covariance(ARMA_INPUT, taps)
    np.testing.assert_allclose(eigenvalues, np.linalg.eigvalsh(covariance), rtol=1e-10)
    np.testing.assert_allclose(eigenvectors.T @ covariance @ eigenvectors, np.diag(eigenvalues), atol=1e-12)


@pytest.mark.parametrize("input_model", [None, ARMA_INPUT], ids=["white", "colored"])
@pytest.mark.parametrize("filter_taps", [3, 6, 9])
def test_cross_powers_summed_over_modes_are_those_of_the_outputs(input_model, filter_taps):
    systems = np.random.default_rng(0).standard_normal((2, 6))
    covariance = np.eye(6) if input_model is None else toeplitz(input_model.compute_autocorrelation(6))
    cross_powers = modes.compute_modes(input_model, 6, (filter_taps,)).compute_cross_powers(systems[None])
    np.testing.assert_allclose(cross_powers[0].sum(axis=-1), systems @ covariance @ systems.T, rtol=1e-10)
