"""The leaky least-mean-squares rule."""

from mixture.rules.contract import Key, Rule
from mixture.simd.functions import conj
from mixture.simd.lanes import Lanes
from mixture.simd.vectors import VectorView


class LeakyLms(Rule):
    """Leaky LMS, which shrinks the weights toward 0 at every step.

        w = (1 − μγ) w + μ e u*

    Keys:
        mu: The step size μ.
        leakage: The leakage γ. With γ = 0 the rule is LMS.

    References:
        K. Mayyas and T. Aboulnasr, "Leaky LMS Algorithm: MSE Analysis for Gaussian Data", IEEE Transactions on Signal
        Processing, 1997.
    """

    keys = (Key("mu"), Key("leakage"))
    has_leakage = True

    @staticmethod
    def update(w: VectorView, u: VectorView, e: Lanes, state: VectorView, mu: float, leakage: float) -> None:
        """Apply one update to `w`."""
        gain = mu * e
        decay = 1 - mu * leakage
        for k in range(len(w)):
            w[k] = decay * w[k] + gain * conj(u[k])
