"""The convex combination rule, for mixtures only."""

import math

from mixture.rules.contract import Key, Rule
from mixture.simd.functions import abs2, conj, exp, log, maximum, minimum, real
from mixture.simd.lanes import Lanes
from mixture.simd.vectors import VectorView
from mixture.types import TINY

_MAX_LOGIT = 4.0
"""The limit of each |a_i|, which keeps the gradient from vanishing."""

_MIN_SIGMOID = 1 / (1 + math.exp(_MAX_LOGIT))


class Convex(Rule):
    """A convex combination, whose weights θ are functions of logits a_i within ±4. It ignores `constraint`.

    For two members, with g = sigmoid(a), θ_1 is g rescaled to reach 0 and 1 at a = ∓4, and

        P = ηP + (1 − η) |y_1 − y_2|²
        a += (μ/P) Re(e (y_1 − y_2)*) g (1 − g)

    For more members, θ = softmax(a), and

        P = ηP + (1 − η) Σ θ_i |y_i − y|²
        a_i += (μ/P) Re(e (y_i − y)*) θ_i

    Keys:
        mu: The step size μ.
        smoothing: The smoothing factor η, with 0 ≤ η ≤ 1. With the default of 1, P is always 1. Otherwise P starts
            at 0, and μ does not depend on the signal's power.

    References:
        J. Arenas-García, L. A. Azpicueta-Ruiz, M. T. M. Silva, V. H. Nascimento and A. H. Sayed, "Combinations of
        Adaptive Filters: Performance and Convergence Properties", IEEE Signal Processing Magazine, 2016.
    """

    keys = (Key("mu"), Key("smoothing", default=1.0, most=1.0))
    is_convex = True

    @staticmethod
    def state_rows(size: int) -> int:
        """Return the length of each member's a, each member's θ (for two members, g), and P."""
        return 2 * (size + 1) + 1

    @staticmethod
    def start(w: VectorView, state: VectorView, *keys: float) -> None:
        """Set the logits that give the initial weights `w`, and the initial P."""
        member_count = len(w) + 1
        last_weight = 1.0
        for i in range(member_count - 1):
            last_weight -= real(w[i])
            state[member_count + i] = w[i]
        state[2 * member_count - 1] = last_weight
        state[2 * member_count] = 1.0 if keys[1] == 1 else 0.0
        for i in range(member_count):
            state[i] = maximum(log(maximum(real(state[member_count + i]), TINY) * member_count), -_MAX_LOGIT)
        if member_count == 2:
            sigmoid = _MIN_SIGMOID + (1 - 2 * _MIN_SIGMOID) * real(w[0])
            state[2] = sigmoid
            state[0] = log(sigmoid / (1 - sigmoid))

    @staticmethod
    def update(w: VectorView, u: VectorView, e: Lanes, state: VectorView, mu: float, smoothing: float) -> None:
        """Apply one update to the logits, and set `w` from them. The regressor is u[i] = y_i − y_m."""
        member_count = len(w) + 1
        power_index = 2 * member_count
        scaled_error = mu * conj(e)
        relative_output = 0.0 * e  # y − y_m; it stays 0 for two members.
        instantaneous_power = abs2(u[0])
        if member_count > 2:
            for i in range(member_count - 1):
                relative_output += w[i] * u[i]
            instantaneous_power = real(state[2 * member_count - 1]) * abs2(relative_output)
            for i in range(member_count - 1):
                instantaneous_power += real(state[member_count + i]) * abs2(u[i] - relative_output)
        if smoothing < 1:
            power = smoothing * real(state[power_index]) + (1 - smoothing) * instantaneous_power
            state[power_index] = power
            scaled_error *= 1 / (power + TINY)
        logit_count = member_count if member_count > 2 else 1
        exponential_sum = 0.0
        for i in range(logit_count):
            difference = (u[i] if i < member_count - 1 else 0.0 * e) - relative_output
            weight = real(state[member_count + i])
            slope = weight if member_count > 2 else weight * (1 - weight)
            increment = real(scaled_error * difference) * slope
            logit = minimum(_MAX_LOGIT, maximum(-_MAX_LOGIT, real(state[i]) + increment))
            exponential = exp(logit)
            state[i] = logit
            state[member_count + i] = exponential
            exponential_sum += exponential
        if member_count == 2:
            sigmoid = exponential_sum / (1 + exponential_sum)
            state[2] = sigmoid
            w[0] = (sigmoid - _MIN_SIGMOID) * (1 / (1 - 2 * _MIN_SIGMOID))
            return
        reciprocal = 1 / exponential_sum
        for i in range(member_count):
            state[member_count + i] *= reciprocal
        for i in range(member_count - 1):
            w[i] = state[member_count + i]
