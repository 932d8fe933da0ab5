"""The least-mean-fourth rule."""

from mixture.rules.contract import Dynamics, InputStatistics, Key, Rule
from mixture.simd.functions import abs2
from mixture.simd.lanes import Lanes
from mixture.types import Floats


class Lmf(Rule):
    """Least mean fourth (LMF).

        w += μ e |e|² u*

    On a Gaussian input it diverges with some probability at every μ > 0, so it has no step bound.

    Keys:
        mu: The step size μ.

    References:
        E. Walach and B. Widrow, "The Least Mean Fourth (LMF) Adaptive Algorithm and Its Family", IEEE Transactions on
        Information Theory, 1984.
    """

    keys = (Key("mu"),)

    @staticmethod
    def gain(e: Lanes, energy: Lanes, mu: float) -> Lanes:
        """Return μ |e|² e."""
        return mu * abs2(e) * e

    @staticmethod
    def compute_dynamics(statistics: InputStatistics, keys: Floats) -> Dynamics:
        """Return the constant gain μ, on a cubic error."""
        return Dynamics(gain=keys[:, :1], is_cubic=True)
