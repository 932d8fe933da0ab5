"""The uncorrelated directions of a regressor, and the distribution of its energy ‖u‖².

All quantities are for `input_variance` = 1. Q is the regressor's covariance matrix. Readers of a cube import this
module, so it imports neither Numba nor, until it is needed, SciPy.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixture.signals.inputs import InputFilter, Recording
from mixture.types import Floats, Indices

QUADRATURE_POINT_COUNT = 256
"""The number of values of ‖u‖² over which a rule's gain is averaged."""

MAX_COLORED_TAPS = 4096
"""The largest tap count for which a colored input has a theory. Above it, Q's eigenvectors would take minutes."""

_SAMPLES_PER_POINT = 16
_MIN_RELATIVE_EIGENVALUE = 1e-14

InputModel = InputFilter | Recording | None
"""The source of a colored input, or None for a white one."""


@dataclass(frozen=True)
class Modes(ABC):
    """A partition of the regressor space into modes. A mode is a set of directions that share one eigenvalue of Q.

    If the system is longer than every filter, the last mode holds the part of it that no filter can model.

    Attributes:
        eigenvalues: [mode].
        multiplicities: [mode]; the number of directions.
        min_taps: [mode]; the length of the shortest filter that adapts the mode.
        drift_gains: [mode]; the power that the mode gains when each tap of the system gains a variance of 1.
    """

    eigenvalues: Floats
    multiplicities: Floats
    min_taps: Indices
    drift_gains: Floats

    @abstractmethod
    def compute_cross_powers(self, systems: NDArray[Any]) -> NDArray[Any]:
        """Split the cross powers of the outputs of systems by mode.

        Args:
            systems: [signal, system, tap].

        Returns:
            [signal, system, system, mode].
        """


@dataclass(frozen=True)
class _WhiteModes(Modes):
    """Each mode is a range of taps. `tap_edges` [mode + 1] holds the bounds of the ranges."""

    tap_edges: Indices

    def compute_cross_powers(self, systems: NDArray[Any]) -> NDArray[Any]:
        products = systems.conj()[:, :, None] * systems[:, None]
        padded = np.pad(products, [(0, 0), (0, 0), (0, 0), (0, self.tap_edges[-1] - systems.shape[-1])])
        return np.add.reduceat(padded, self.tap_edges[:-1], axis=-1)


@dataclass(frozen=True)
class _ColoredModes(Modes):
    """Each mode is an eigenvector of Q. `projection` [direction, tap] maps a system to directions of unit power."""

    projection: NDArray[Any]

    def compute_cross_powers(self, systems: NDArray[Any]) -> NDArray[Any]:
        components = systems @ self.projection.T
        products = components.conj()[:, :, None] * components[:, None]
        # All directions past the last mode's index belong to that mode.
        return np.add.reduceat(products, np.arange(len(self.eigenvalues)), axis=-1)


def _build_covariance(input_model: InputFilter | Recording, taps: int) -> NDArray[Any]:
    from scipy.linalg import toeplitz

    covariance: NDArray[Any] = toeplitz(input_model.compute_autocorrelation(taps))
    return covariance


@lru_cache(maxsize=4)
def decompose_covariance(input_model: InputFilter | Recording, taps: int) -> tuple[Floats, NDArray[Any]]:
    """Compute the eigendecomposition of a colored input's Q.

    Args:
        input_model: The source of the input.
        taps: The length of the regressor.

    Returns:
        The eigenvalues [tap], positive and in ascending order, and the eigenvectors as the columns of [tap, tap].
    """
    covariance = _build_covariance(input_model, taps)
    if np.iscomplexobj(covariance):
        eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    else:
        eigenvalues, eigenvectors = _decompose_symmetric_toeplitz(covariance)
    return np.maximum(eigenvalues, _MIN_RELATIVE_EIGENVALUE * eigenvalues[-1]), eigenvectors


def _decompose_symmetric_toeplitz(matrix: Floats) -> tuple[Floats, Floats]:
    """`eigh` in a quarter of the time. Each eigenvector is even or odd, which gives two problems of half the size."""
    size = len(matrix)
    eigenvalues = []
    eigenvectors = []
    for parity, half_size in ((1, (size + 1) // 2), (-1, size // 2)):
        scale = np.where(2 * np.arange(half_size) + 1 == size, 0.5**0.5, 1)  # The middle tap is its own reflection.
        reduced = (matrix + parity * matrix[:, ::-1])[:half_size, :half_size]
        half_eigenvalues, half_vectors = np.linalg.eigh(scale[:, None] * reduced * scale)
        padded = np.pad(half_vectors * scale[:, None] / 2**0.5, [(0, size - half_size), (0, 0)])
        eigenvalues.append(half_eigenvalues)
        eigenvectors.append(padded + parity * padded[::-1])
    order = np.argsort(np.concatenate(eigenvalues))
    return np.concatenate(eigenvalues)[order], np.hstack(eigenvectors)[:, order]


def compute_eigenvalues(input_model: InputModel, taps: int) -> Floats:
    """Compute the eigenvalues of Q.

    Args:
        input_model: The source of the input.
        taps: The length of the regressor.

    Returns:
        [tap], in ascending order; NaN for a colored input with more than `MAX_COLORED_TAPS` taps.
    """
    if input_model is None:
        return np.ones(taps)
    if taps > MAX_COLORED_TAPS:
        return np.full(taps, np.nan)
    return decompose_covariance(input_model, taps)[0]


@lru_cache(maxsize=4)
def compute_modes(input_model: InputModel, system_taps: int, filter_taps: tuple[int, ...]) -> Modes | None:
    """Find the modes that a set of filters has in common.

    Args:
        input_model: The source of the input.
        system_taps: The length of the longest system.
        filter_taps: The distinct lengths of the filters.

    Returns:
        The modes. For a colored input, None if the filters differ in length, because they then share no eigenvectors,
        or if any length exceeds `MAX_COLORED_TAPS`.
    """
    if input_model is None:
        tap_edges = np.unique([0, system_taps, *filter_taps])
        return _WhiteModes(
            eigenvalues=np.ones(len(tap_edges) - 1),
            multiplicities=np.diff(tap_edges).astype(float),
            min_taps=tap_edges[1:],
            drift_gains=np.diff(np.minimum(tap_edges, system_taps)).astype(float),
            tap_edges=tap_edges,
        )
    if len(filter_taps) > 1 or max(system_taps, *filter_taps) > MAX_COLORED_TAPS:
        return None
    return _compute_colored_modes(input_model, system_taps, filter_taps[0])


def _compute_colored_modes(input_model: InputFilter | Recording, system_taps: int, taps: int) -> Modes:
    eigenvalues, eigenvectors = decompose_covariance(input_model, taps)
    covariance = _build_covariance(input_model, max(taps, system_taps))[:, :system_taps]
    projection = eigenvectors.conj().T @ covariance[:taps] / np.sqrt(eigenvalues)[:, None]
    min_taps = np.full(taps, taps)
    if taps < system_taps:
        # One more mode holds the part of the later taps' input that the first `taps` entries cannot predict.
        residual_covariance = (covariance - projection.conj().T @ projection)[taps:, taps:]
        residual_powers, residual_directions = np.linalg.eigh(residual_covariance)
        residual_projection = np.sqrt(np.maximum(residual_powers, 0))[:, None] * residual_directions.conj().T
        projection = np.r_[projection, np.pad(residual_projection, [(0, 0), (taps, 0)])]
        eigenvalues = np.append(eigenvalues, 1.0)
        min_taps = np.append(min_taps, system_taps)
    mode_count = len(eigenvalues)
    drift_gains = np.add.reduceat((abs(projection) ** 2).sum(axis=1), np.arange(mode_count))
    return _ColoredModes(eigenvalues, np.ones(mode_count), min_taps, drift_gains, projection)


@lru_cache(maxsize=16)
def build_energy_quadrature(input_model: InputModel, taps: int, is_complex: bool) -> tuple[Floats, Floats]:
    """Build a quadrature for the mean of a function of ‖u‖², weighted by the power |u_k|² in each mode.

    Args:
        input_model: The source of the input.
        taps: The length of the regressor.
        is_complex: Whether the input is complex.

    Returns:
        The values of ‖u‖² as [point], and their weights as [point, mode], which sum to 1 for each mode. A white input
        has one column, which serves all modes.
    """
    if input_model is None:
        # The energy has a gamma distribution. Apply the trapezoidal rule to its logarithm.
        gamma_shape = taps if is_complex else taps / 2
        log_range = 9 / gamma_shape**0.5 + 40 / gamma_shape
        log_ratio = np.linspace(-log_range, np.log1p(log_range), QUADRATURE_POINT_COUNT)
        energies = taps * np.exp(log_ratio)
        weights = (energies * np.exp(gamma_shape * (log_ratio - np.expm1(log_ratio))))[:, None]
    else:
        # Sort random regressors by energy, and average each run of `_SAMPLES_PER_POINT` into one point.
        degrees_of_freedom = 2 if is_complex else 1
        sample_count = QUADRATURE_POINT_COUNT * _SAMPLES_PER_POINT
        samples = np.random.default_rng(0).chisquare(degrees_of_freedom, (sample_count, taps))
        mode_powers = samples / samples.mean(axis=0) * compute_eigenvalues(input_model, taps)
        sorted_powers = mode_powers[np.argsort(mode_powers.sum(axis=1))]
        weights = sorted_powers.reshape(QUADRATURE_POINT_COUNT, _SAMPLES_PER_POINT, taps).mean(axis=1)
        energies = weights.sum(axis=1)
    return energies, weights / weights.sum(axis=0)
