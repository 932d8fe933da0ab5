"""The improved proportionate normalized least-mean-squares rule."""

from mixture.rules.contract import Key, Rule
from mixture.simd.functions import abs2, conj
from mixture.simd.lanes import Lanes
from mixture.simd.vectors import VectorView
from mixture.types import TINY


class Ipnlms(Rule):
    """Improved proportionate NLMS (IPNLMS), in which larger weights take larger steps. With M weights,

        g_k = (1 − α) / 2M + (1 + α) |w_k| / 2‖w‖₁
        w_k += μ e g_k u_k* / (ε (1 − α) / 2M + Σ g_j |u_j|²)

    Keys:
        mu: The step size μ.
        alpha: The proportionality α, with −1 ≤ α < 1. With α = −1 the rule is NLMS. The default is −0.5.
        eps: The regularization ε. The default is 1e-6, or on a recorded input proportional to its power.

    References:
        J. Benesty and S. L. Gay, "An Improved PNLMS Algorithm", IEEE International Conference on Acoustics, Speech, and
        Signal Processing, 2002.
    """

    keys = (Key("mu"), Key("alpha", default=-0.5, least=-1.0, most=1.0, most_allowed=False), Key("eps", default=1e-6))
    has_energy_eps = True

    @staticmethod
    def update(w: VectorView, u: VectorView, e: Lanes, state: VectorView, mu: float, alpha: float, eps: float) -> None:
        """Apply one update to `w`."""
        weight_norm = TINY
        energy = eps + TINY
        weighted_energy = 0.0
        for k in range(len(w)):
            magnitude = abs(w[k])
            power = abs2(u[k])
            weight_norm = weight_norm + magnitude
            energy = energy + power
            weighted_energy = weighted_energy + magnitude * power
        uniform_factor = (1 - alpha) / (2 * len(w))
        proportional_factor = (1 + alpha) / (2 * weight_norm)
        gain = mu / (uniform_factor * energy + proportional_factor * weighted_energy) * e
        for k in range(len(w)):
            w[k] += (uniform_factor + proportional_factor * abs(w[k])) * gain * conj(u[k])
