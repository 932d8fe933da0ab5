"""The power-normalized least-mean-squares rule."""

from mixture.rules.contract import Key, Rule
from mixture.simd.functions import abs2, conj, real
from mixture.simd.lanes import Lanes
from mixture.simd.vectors import VectorView
from mixture.types import TINY


class PowerLms(Rule):
    """LMS normalized by a running estimate P of the regressor's energy, which starts at 0.

        P = ηP + (1 − η) ‖u‖²
        w += μ e u* / (ε + P)

    A mixture's regressor is a difference of outputs and is often near 0, so NLMS's instantaneous ‖u‖² is too noisy.

    Keys:
        mu: The step size μ.
        smoothing: The smoothing factor η, with 0 ≤ η < 1. The default is 0.9.
        eps: The regularization ε. The default is 1e-6, or on a recorded input proportional to its power.

    References:
        J. Arenas-García, L. A. Azpicueta-Ruiz, M. T. M. Silva, V. H. Nascimento and A. H. Sayed, "Combinations of
        Adaptive Filters: Performance and Convergence Properties", IEEE Signal Processing Magazine, 2016.
    """

    keys = (Key("mu"), Key("smoothing", default=0.9, most=1.0, most_allowed=False), Key("eps", default=1e-6))
    has_energy_eps = True

    @staticmethod
    def state_rows(size: int) -> int:
        """Return 1: the state is P."""
        return 1

    @staticmethod
    def update(
        w: VectorView, u: VectorView, e: Lanes, state: VectorView, mu: float, smoothing: float, eps: float
    ) -> None:
        """Apply one update to P and `w`."""
        energy = abs2(u[0])
        for k in range(1, len(w)):
            energy += abs2(u[k])
        power = smoothing * real(state[0]) + (1 - smoothing) * energy
        state[0] = power
        gain = mu / (eps + TINY + power) * e
        for k in range(len(w)):
            w[k] += gain * conj(u[k])
