"""The affine projection rule."""

from mixture.rules.contract import Key, Rule
from mixture.simd.functions import abs2, conj, maximum, real
from mixture.simd.lanes import Lanes
from mixture.simd.vectors import VectorView
from mixture.types import TINY

_MIN_RELATIVE_RIDGE = 4e-15
"""ε is at least this fraction of U's energy, because a smaller one would be lost in rounding error."""


class Apa(Rule):
    """The affine projection algorithm (APA).

        w += μ Uᴴ (εI + U Uᴴ)⁻¹ e

    The rows of U are the last `order` regressors, and the vector e holds their errors under the current weights.

    Keys:
        mu: The step size μ. The rule is stable for μ < 2.
        order: The number of regressors, an integer from 1 to 64. With 1 the rule is NLMS. The default is 2.
        eps: The regularization ε. The default is 1e-6, or on a recorded input proportional to its power.

    References:
        K. Ozeki and T. Umeda, "An Adaptive Filtering Algorithm Using an Orthogonal Projection to an Affine Subspace and
        Its Properties", Electronics and Communications in Japan, 1984.
    """

    keys = (Key("mu"), Key("order", default=2, least=1, most=64, whole=True), Key("eps", default=1e-6))
    step_bound = 2.0
    has_energy_eps = True
    revision = 1

    @staticmethod
    def state_rows(size: int, mu: float, order: float, eps: float) -> int:
        """Return the length of U's older rows (at least one), U Uᴴ, its L D Lᴴ factors, e, and the solution."""
        return max(1, int(order) - 1) * size + int(order) * (2 * int(order) + 2)

    @staticmethod
    def update(w: VectorView, u: VectorView, e: Lanes, state: VectorView, mu: float, order: float, eps: float) -> None:
        """Apply one update to `w` and `state`."""
        size = len(w)
        row_count = int(order)
        # Offsets into `state`. Row i ≥ 1 of U starts at (i − 1) · size. The matrices use only their lower triangles.
        gram = max(1, row_count - 1) * size
        factors = gram + row_count * row_count
        errors = gram + 2 * row_count * row_count
        solution = errors + row_count

        # Shift U Uᴴ and e by one row, and insert the new regressor. Rows 0 and 1 share their loops over the taps.
        energy = 0.0
        newest_product = 0.0 * e
        for k in range(size):
            energy = energy + abs2(u[k])
            newest_product = newest_product + state[k] * conj(u[k])
        for i in range(row_count - 1, 0, -1):
            product = newest_product
            if i > 1:
                product = 0.0 * e
                for k in range(size):
                    product += state[(i - 1) * size + k] * conj(u[k])
            for j in range(i, 0, -1):
                state[gram + i * row_count + j] = state[gram + (i - 1) * row_count + j - 1]
            state[gram + i * row_count] = product
            state[errors + i] = state[errors + i - 1]
        state[gram] = energy
        state[errors] = e
        for i in range(1, row_count):
            energy += real(state[gram + i * row_count + i])
        ridge = maximum(_MIN_RELATIVE_RIDGE * energy, eps + TINY)

        # Factor εI + U Uᴴ as L D Lᴴ, and substitute e forward through L.
        for i in range(row_count):
            row_i = factors + i * row_count
            remainder = state[errors + i]
            pivot = real(state[gram + i * row_count + i]) + ridge
            for j in range(i):
                row_j = factors + j * row_count
                entry = state[gram + i * row_count + j]
                for k in range(j):
                    entry -= state[row_i + k] * conj(state[row_j + k]) * real(state[factors + k * row_count + k])
                factor = entry / real(state[row_j + j])
                state[row_i + j] = factor
                pivot -= real(factor * conj(entry))
                remainder -= factor * state[solution + j]
            state[row_i + i] = maximum(pivot, ridge)
            state[solution + i] = remainder

        # Substitute back through D Lᴴ. Add each older row's term to `w`, and shift that row of U.
        for i in range(row_count - 1, -1, -1):
            coefficient = state[solution + i] / real(state[factors + i * row_count + i])
            for j in range(i + 1, row_count):
                coefficient -= conj(state[factors + j * row_count + i]) * state[solution + j]
            state[solution + i] = coefficient
            if i > 1:
                gain = mu * coefficient
                for k in range(size):
                    w[k] += gain * conj(state[(i - 1) * size + k])
                    state[(i - 1) * size + k] = state[(i - 2) * size + k]
        first_gain = mu * state[solution]
        second_gain = mu * state[solution + 1] if row_count > 1 else 0.0 * e
        for k in range(size):
            newest_input = u[k]
            w[k] = w[k] + first_gain * conj(newest_input) + second_gain * conj(state[k])
            state[k] = newest_input

        # Update e to the new weights, so that the older regressors need not be filtered again.
        for i in range(row_count):
            for j in range(row_count):
                entry = state[gram + i * row_count + j] if j <= i else conj(state[gram + j * row_count + i])
                state[errors + i] -= mu * entry * state[solution + j]
