"""The least-squares problem of a mixture at each time, built from its members' moments.

The moments are Z = E[z* zᵀ], where z = (s, e_1, …, e_m) holds the noise-free desired signal and each member's excess
error. A mixture is an adaptive filter with weights β and regressor κ, and both κ and its target are linear in z.
"""

import functools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixture.graph.stages import to_member_weights
from mixture.graph.timeline import Timeline
from mixture.types import Floats, Indices

EIGENVALUE_CUTOFF = 1e-10
"""The pseudoinverse R⁺ ignores eigenvalues below this fraction of the largest."""

_ROUNDING_TOLERANCE = 1e-13
"""An entry of κ whose power is at most this fraction of the target's is treated as 0."""

_MAX_POWER_RATIO = 1e6
"""The largest ratio of the power of the members' sum to that of their differences that is solved without scaling."""


@dataclass(frozen=True)
class WeightBasis:
    """The coordinates x in which the theory represents a mixture's weights: β = rotation · (x + origin).

    For affine weights x = β. Unconstrained weights are rotated into the differences between members followed by their
    sum, and are measured from equal weights. The theories are the same in any basis, but at a high SNR only this one
    keeps the members' errors above the rounding error of their common signal.

    Attributes:
        member_count: The number of members, m.
        is_affine: Whether the members' weights sum to 1, so that only m − 1 of them are adapted.
    """

    member_count: int
    is_affine: bool

    @property
    def weight_count(self) -> int:
        """The length q of β and of x."""
        return self.member_count - 1 if self.is_affine else self.member_count

    @cached_property
    def rotation(self) -> Floats:
        """An orthogonal [q, q] matrix, whose columns are the basis vectors."""
        if self.is_affine:
            return np.eye(self.weight_count)
        size = self.member_count
        helmert = np.triu(np.ones((size, size))) - np.diag(np.arange(1.0, size), -1)
        rotation: Floats = helmert / np.linalg.norm(helmert, axis=0)
        return rotation

    @cached_property
    def origin(self) -> Floats:
        """The rotated weights [q] at which x = 0."""
        if self.is_affine:
            return np.zeros(self.weight_count)
        origin: Floats = np.eye(self.member_count)[-1] / self.member_count**0.5
        return origin

    def to_initial_coordinates(self, beta: Floats) -> Floats:
        """Convert initial weights to coordinates, so that equal unconstrained weights give exactly 0.

        Args:
            beta: [..., q]; the adapted weights.

        Returns:
            [..., q]; x.
        """
        if self.is_affine:
            return beta
        return (beta - 1 / self.member_count) @ self.rotation

    def compute_member_weights(self, coordinates: NDArray[Any]) -> Floats:
        """Convert coordinates to the weight of every member.

        Args:
            coordinates: [..., q]; x.

        Returns:
            [..., m]; the real part of θ.
        """
        beta = coordinates if self.is_affine else (coordinates + self.origin) @ self.rotation.T
        return to_member_weights(beta, self.is_affine).real

    def transform_moments(self, mean: NDArray[Any], covariance: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Convert the moments of β to those of x.

        Args:
            mean: [..., q].
            covariance: [..., q, q].

        Returns:
            The mean and the covariance of x, in the same shapes.
        """
        if self.is_affine:
            return mean, covariance
        return mean @ self.rotation - self.origin, self.rotation.T @ covariance @ self.rotation

    def build_normal_equations(self, moments: NDArray[Any], trial_counts: Floats | None = None) -> "NormalEquations":
        """Build the normal equations in this basis.

        Args:
            moments: [member set, ..., m + 1, m + 1]; Z.
            trial_counts: [member set]; the number of trials that `moments` average, or None if they are exact.

        Returns:
            The equations, with the same leading axes as `moments`.
        """
        if self.is_affine:  # The target is e_m, and κ_i = e_m − e_i.
            target_power = moments[..., -1, -1].real.copy()
            correlation = target_power[..., None] - moments[..., 1:-1, -1]
            covariance = correlation[..., None] - (moments[..., -1, None, 1:-1] - moments[..., 1:-1, 1:-1])
        else:  # The target is the members' mean error, and only the last entry of κ contains s.
            regressor_map = np.vstack([self.member_count * self.origin, -self.rotation])
            target_map = np.append(0, np.full(self.member_count, 1 / self.member_count))
            mapping = np.c_[regressor_map, target_map]
            mapped = mapping.T @ moments @ mapping
            target_power = mapped[..., -1, -1].real.copy()
            correlation = mapped[..., :-1, -1]
            covariance = mapped[..., :-1, :-1]
        # An entry of κ that is exactly 0 leaves rounding error here, which R⁺ and Φ⁻¹ would amplify.
        is_nonzero = ~(_get_diagonal(covariance) <= _ROUNDING_TOLERANCE * target_power[..., None])
        covariance = np.where(is_nonzero[..., None] & is_nonzero[..., None, :], covariance, 0)
        member_errors = (moments[..., i, i].real for i in range(1, self.member_count + 1))
        return NormalEquations(
            basis=self,
            covariance=np.ascontiguousarray(covariance),
            cross_correlation=np.ascontiguousarray(correlation * is_nonzero),
            target_power=target_power,
            best_member_error=functools.reduce(np.minimum, member_errors),
            trial_counts=trial_counts,
        )


@dataclass(frozen=True)
class NormalEquations:
    """The equations R x = p of each member set at each time.

    The time axis is bins or windows. Equations for a single time have none, and then offer only `eigenvalues`.

    Attributes:
        basis: The coordinates of the weights.
        covariance: [member set, time, q, q]; R = E[κ* κᵀ].
        cross_correlation: [member set, time, q]; p = E[κ* target].
        target_power: [member set, time]; D = E|target|².
        best_member_error: [member set, time]; the smallest excess error of any member.
        trial_counts: [member set]; the number of trials that the moments average, or None if they are exact.
    """

    basis: WeightBasis
    covariance: NDArray[Any]
    cross_correlation: NDArray[Any]
    target_power: Floats
    best_member_error: Floats
    trial_counts: Floats | None

    @cached_property
    def _spectrum(self) -> tuple[Floats, NDArray[Any]]:
        return compute_spectrum(self.covariance)

    @property
    def eigenvalues(self) -> Floats:
        """The eigenvalues of R in ascending order, as [member set, time, q]."""
        return self._spectrum[0]

    @cached_property
    def optimal_weights(self) -> NDArray[Any]:
        """β_o = R⁺p, equation (2), as coordinates [member set, time, q]."""
        weights = _solve_minimum_norm(*self._spectrum, self.cross_correlation, self.basis.origin)
        if not self.basis.is_affine:
            # If the common signal is far stronger than the members' differences, R⁺ would ignore those differences.
            diagonal = _get_diagonal(self.covariance)
            power_ratio = diagonal[..., :-1].max(axis=-1) / diagonal[..., -1]
            needs_scaling = (power_ratio > 0) & (power_ratio < 1 / _MAX_POWER_RATIO)
            scale = np.ones_like(diagonal[needs_scaling])
            scale[:, -1] = np.sqrt(power_ratio[needs_scaling])
            spectrum = compute_spectrum(scale[:, None] * self.covariance[needs_scaling] * scale[..., None])
            correlation = scale * self.cross_correlation[needs_scaling]
            weights[needs_scaling] = scale * _solve_minimum_norm(*spectrum, correlation, 0 * self.basis.origin)
        # R is 0 at the first step, which therefore takes the solution of the second.
        weights[:, 0] = weights[:, min(1, weights.shape[1] - 1)]
        return weights

    def compute_error(self, coordinates: NDArray[Any], member_set_index: Indices | slice = slice(None)) -> Floats:
        """Compute the excess error of fixed weights, D − 2 Re(xᴴp) + xᴴRx.

        Args:
            coordinates: [row, time, q]; x.
            member_set_index: [row]; the member set of each row. By default, row i is member set i.

        Returns:
            [row, time].
        """
        product = np.einsum("...ij,...j->...i", self.covariance[member_set_index], coordinates)
        slope = product - 2 * self.cross_correlation[member_set_index]
        error: Floats = (
            self.target_power[member_set_index] + np.einsum("...i,...i->...", coordinates.conj(), slope).real
        )
        return error

    @cached_property
    def optimal_error(self) -> Floats:
        """J_o, the excess error of `optimal_weights`, as [member set, time]. It is at most `best_member_error`."""
        error = self.compute_error(self.optimal_weights)
        if self.trial_counts is not None:
            # Each weight that is fitted to the trials removes one degree of freedom from their residual.
            rank = np.count_nonzero(self.eigenvalues > EIGENVALUE_CUTOFF * self.eigenvalues[..., -1:], axis=-1)
            trial_counts = self.trial_counts[:, None]
            error *= trial_counts / np.maximum(trial_counts - rank, 1)
        return np.clip(error, 0, self.best_member_error)

    def compute_weight_drift(self, timeline: Timeline) -> NDArray[Any]:
        """Compute Δ, the change of β_o per step.

        Between neighboring steps that change is mostly Monte Carlo noise. At step t it is therefore averaged over
        t/5 steps, or fewer near the ends of a regime.

        Args:
            timeline: The timeline whose bins are the time axis.

        Returns:
            [member set, bin, q].
        """
        steps = timeline.bin_edges[:-1]
        regime_starts = timeline.regime_edges[timeline.bin_regimes]
        regime_ends = timeline.regime_edges[timeline.bin_regimes + 1]
        half_width = np.clip(regime_ends - 2 - steps, 0, np.minimum(steps // 10, steps - regime_starts))
        later_bins = np.searchsorted(steps, steps + 1 + half_width, side="right") - 1
        earlier_bins = np.searchsorted(steps, steps - half_width, side="right") - 1
        weights = self.optimal_weights
        drift: NDArray[Any] = weights.take(later_bins, axis=1) - weights.take(earlier_bins, axis=1)
        drift /= (2 * half_width + 1)[:, None]
        return drift


def compute_spectrum(matrices: NDArray[Any]) -> tuple[Floats, NDArray[Any]]:
    """Decompose positive semidefinite matrices.

    Args:
        matrices: [..., q, q].

    Returns:
        The eigenvalues [..., q] in ascending order, and the eigenvectors as the columns of an array that broadcasts to
        [..., q, q]. For q > 1, an eigenvalue is never negative or −0, and is NaN if its matrix is not finite.
    """
    if matrices.shape[-1] == 1:
        return matrices[..., 0].real, np.ones((1, 1))
    is_finite = np.isfinite(matrices).all(axis=(-2, -1))[..., None]
    eigenvalues, eigenvectors = np.linalg.eigh(np.where(is_finite[..., None], matrices, 0))
    return np.where(is_finite, np.where(eigenvalues > 0, eigenvalues, 0), np.nan), eigenvectors


def _get_diagonal(matrices: NDArray[Any]) -> Floats:
    diagonal: Floats = np.einsum("...ii->...i", matrices).real
    return diagonal


def _solve_minimum_norm(
    eigenvalues: Floats, eigenvectors: NDArray[Any], correlation: NDArray[Any], origin: Floats
) -> NDArray[Any]:
    """The solution x of R x = p that minimizes ‖x + origin‖. Only the last entry of `origin` may be nonzero."""
    components = np.einsum("...ik,...i->...k", eigenvectors.conj(), correlation) / eigenvalues
    is_null = eigenvalues <= EIGENVALUE_CUTOFF * eigenvalues[..., -1:]
    components = np.where(is_null, -origin[-1] * eigenvectors[..., -1, :].conj(), components)
    solution: NDArray[Any] = np.einsum("...ik,...k->...i", eigenvectors, components, order="C")
    return solution
