"""The sign-error least-mean-squares rule."""

from mixture.rules.contract import Key, Rule
from mixture.simd.functions import sign
from mixture.simd.lanes import Lanes


class SignLms(Rule):
    """Sign-error LMS.

        w += μ (e / |e|) u*

    Keys:
        mu: The step size μ.

    References:
        A. Gersho, "Adaptive Filtering with Binary Reinforcement", IEEE Transactions on Information Theory, 1984.
    """

    keys = (Key("mu"),)

    @staticmethod
    def gain(e: Lanes, energy: Lanes, mu: float) -> Lanes:
        """Return μe / |e|."""
        return mu * sign(e)
