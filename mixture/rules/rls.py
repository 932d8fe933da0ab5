"""The recursive least-squares rule."""

import numpy as np

from mixture.rules.contract import Dynamics, InputStatistics, Key, LeastSquaresDynamics, Rule
from mixture.simd.functions import abs2, conj, maximum, real, where
from mixture.simd.lanes import Lanes
from mixture.simd.vectors import VectorView
from mixture.types import TINY, Floats

# Both are fractions of a tap's power. If the excitation of a direction is below the first, it is rounding error, and a
# pivot of at least the second keeps the weights from moving in that direction.
_ROUNDING_THRESHOLD = 1e-24
_PIVOT_FLOOR = 1e-12

# The bisection in `compute_dynamics` finds log x within ± the range, to the tolerance.
_BISECTION_RANGE = 256.0
_BISECTION_TOLERANCE = 1e-9


class Rls(Rule):
    """Recursive least squares (RLS), from Φ = δI.

        Φ = λΦ + u* uᵀ
        w += Φ⁻¹ u* e

    Φ is stored as L D Lᴴ and updated by square-root-free Givens rotations. Unlike the textbook recursion on Φ⁻¹, this
    cannot lose symmetry, and cannot overflow while the regressor is 0.

    Keys:
        forgetting: The forgetting factor λ, with 0 < λ ≤ 1.
        delta: The initial regularization δ > 0. The default is 0.01 for a filter and 1 for a mixture.

    References:
        A. H. Sayed, "Adaptive Filters", Wiley, 2008.

        W. M. Gentleman, "Least Squares Computations by Givens Transformations Without Square Roots", Journal of the
        Institute of Mathematics and Its Applications, 1973.
    """

    keys = (
        Key("forgetting", most=1.0, least_allowed=False),
        Key("delta", default=0.01, mixture_default=1.0, least_allowed=False),
    )
    mixture_gain = "inverse"
    revision = 1
    revision_min_size = 2

    @staticmethod
    def state_rows(size: int) -> int:
        """Return the length of D, a scratch vector, and L's entries below the diagonal in column-major order."""
        return 2 * size + size * (size - 1) // 2

    @staticmethod
    def start(w: VectorView, state: VectorView, *keys: float) -> None:
        """Set D = δI."""
        for k in range(len(w)):
            state[k] = keys[1]

    @staticmethod
    def update(w: VectorView, u: VectorView, e: Lanes, state: VectorView, forgetting: float, delta: float) -> None:
        """Apply one update to the factors of Φ and to `w`."""
        size = len(w)
        scratch_offset = size
        factor_index = 2 * size
        for k in range(size):
            state[scratch_offset + k] = conj(u[k])
        # Rotate u* into the factors, one column at a time.
        conversion_factor = 1.0
        for column in range(size):
            leading_entry = state[scratch_offset + column]
            is_unexcited = abs2(leading_entry) < _ROUNDING_THRESHOLD * abs2(u[column])
            min_pivot = where(is_unexcited, _PIVOT_FLOOR * abs2(u[column]), TINY)
            pivot = maximum(forgetting * real(state[column]), min_pivot)
            new_pivot = pivot + conversion_factor * abs2(leading_entry)
            reciprocal = 1.0 / new_pivot
            pivot_ratio = pivot * reciprocal
            gain = conversion_factor * reciprocal * leading_entry
            state[column] = new_pivot
            state[scratch_offset + column] = gain
            conversion_factor *= pivot_ratio
            for index in range(scratch_offset + column + 1, scratch_offset + size):
                remainder = state[index]
                factor = state[factor_index]
                state[index] = remainder - leading_entry * factor
                state[factor_index] = pivot_ratio * factor + conj(gain) * remainder
                factor_index += 1
        # The scratch vector is now D⁻¹ L⁻¹ u*. Back substitution through Lᴴ makes it Φ⁻¹ u*.
        for column in range(size - 1, -1, -1):
            gain = state[scratch_offset + column]
            for index in range(scratch_offset + size - 1, scratch_offset + column, -1):
                factor_index -= 1
                gain -= conj(state[factor_index]) * state[index]
            state[scratch_offset + column] = gain
            w[column] += gain * e

    @staticmethod
    def compute_dynamics(statistics: InputStatistics, keys: Floats) -> Dynamics:
        """Return the dynamics in the large-matrix limit of Φ⁻¹, which unlike Φ's mean also holds for the first steps.

        With x = E[uᴴ Φ⁻¹ u], a sample of age k has the leverage λᵏx / (1 + λᵏx). The leverages and the prior's term
        λᵗδx / variance sum to the tap count, which determines x at each step t.
        """
        forgetting = keys[:, :1]
        delta = keys[:, 1:2]
        taps = statistics.taps
        steps = statistics.bin_edges
        decay_rate = np.maximum(-np.log(forgetting), 1e-15)
        oldest_weight = np.exp(-decay_rate * steps)  # λᵗ
        filled_fraction = -np.expm1(-decay_rate * steps)  # 1 − λᵗ
        prior = oldest_weight * delta / statistics.variance

        def sum_leverages(log_x: Floats) -> tuple[Floats, Floats]:
            """The sums over all ages, as integrals, of the leverage and of leverage · (1 − leverage)."""
            newest = np.exp(log_x) / np.sqrt(forgetting)
            ratio = newest * filled_fraction / (1 + newest * oldest_weight)
            return np.log1p(ratio) / decay_rate, ratio / (1 + newest) / decay_rate

        log_x = np.zeros_like(oldest_weight)
        half_width = _BISECTION_RANGE
        while half_width > _BISECTION_TOLERANCE:
            half_width /= 2
            is_too_small = sum_leverages(log_x)[0] + prior * np.exp(log_x) < taps
            log_x += np.where(is_too_small, half_width, -half_width)
        x = np.exp(log_x)
        leverage_sum, residual_sum = sum_leverages(log_x)
        denominator = prior * x + residual_sum
        least_squares = LeastSquaresDynamics(
            decay=1 - forgetting * np.exp(np.diff(log_x) / np.diff(steps)),
            bias=((prior * x) ** 2 / taps / denominator)[:, :-1],
            misadjustment=((leverage_sum - residual_sum) / denominator)[:, :-1],
            forgetting=forgetting,
        )
        return Dynamics(gain=1 / statistics.energies, amplitude=(x / (1 + x))[:, 1:], least_squares=least_squares)
