"""The least-mean-squares rule."""

import numpy as np

from mixture.rules.contract import Dynamics, InputStatistics, Key, Rule
from mixture.simd.lanes import Lanes
from mixture.types import TINY, Floats

_NEWTON_TOLERANCE = 1e-12


class Lms(Rule):
    """Least mean squares (LMS).

        w += μ e u*

    Keys:
        mu: The step size μ.

    References:
        B. Widrow and M. E. Hoff, "Adaptive Switching Circuits", IRE WESCON Convention Record, 1960.
    """

    keys = (Key("mu"),)
    mixture_gain = "step"

    @staticmethod
    def gain(e: Lanes, energy: Lanes, mu: float) -> Lanes:
        """Return μe."""
        return mu * e

    @staticmethod
    def step_bound(eigenvalues: Floats, is_complex: bool) -> Floats:
        """Compute the largest mean-square stable μ for independent Gaussian regressors.

        It is the root of Σ μλ / (2 − kμλ) = 1 over the eigenvalues λ, where k is 2 for real and 1 for complex data.

        Args:
            eigenvalues: [..., size]; of the regressor's covariance matrix.
            is_complex: Whether the data are complex.

        Returns:
            [...]; +inf if all eigenvalues are 0.
        """
        moment_factor = 1 if is_complex else 2
        max_eigenvalue = eigenvalues.max(axis=-1, keepdims=True)
        ratios = eigenvalues / (max_eigenvalue + TINY)
        # Start where the largest term alone is 1. The sum is convex, so Newton's method descends monotonically.
        scaled_step = np.full_like(max_eigenvalue, 2 / (1 + moment_factor))
        if eigenvalues.shape[-1] > 1:
            while True:
                denominators = 2 - moment_factor * scaled_step * ratios
                residual = (scaled_step * ratios / denominators).sum(axis=-1, keepdims=True) - 1
                if not (residual > _NEWTON_TOLERANCE).any():
                    break
                derivative = (2 * ratios / denominators**2).sum(axis=-1, keepdims=True)
                scaled_step -= np.maximum(residual, 0) / (derivative + TINY)
        with np.errstate(divide="ignore"):
            bound: Floats = (scaled_step / max_eigenvalue)[..., 0]
        return bound

    @staticmethod
    def compute_dynamics(statistics: InputStatistics, keys: Floats) -> Dynamics:
        """Return the constant gain μ."""
        return Dynamics(gain=keys[:, :1])
