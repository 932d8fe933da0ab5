"""The normalized least-mean-squares rule."""

from mixture.rules.contract import Dynamics, InputStatistics, Key, Rule
from mixture.simd.lanes import Lanes
from mixture.types import TINY, Floats


class Nlms(Rule):
    """Normalized least mean squares (NLMS).

        w += μ e u* / (ε + ‖u‖²)

    Keys:
        mu: The step size μ. The rule is stable for μ < 2.
        eps: The regularization ε. The default is 1e-6, or on a recorded input proportional to its power.

    References:
        J. Nagumo and A. Noda, "A Learning Method for System Identification", IEEE Transactions on Automatic Control,
        1967.
    """

    keys = (Key("mu"), Key("eps", default=1e-6))
    step_bound = 2.0
    has_energy_eps = True

    @staticmethod
    def gain(e: Lanes, energy: Lanes, mu: float, eps: float) -> Lanes:
        """Return μe / (ε + ‖u‖²)."""
        return mu / (eps + TINY + energy) * e

    @staticmethod
    def compute_dynamics(statistics: InputStatistics, keys: Floats) -> Dynamics:
        """Return the gain μ / (ε + ‖u‖²)."""
        mu = keys[:, :1]
        eps = keys[:, 1:2]
        return Dynamics(gain=mu / (eps + statistics.energies))
