"""Any case of the survey as carefully written scalar Numba: one cell at a time, mean curves only.

Rules are fixed at compile time, as is the length if that is faster. Sums over taps vectorize, a delay line keeps its
energy by recursion, and a trial stops once it diverges.

Every update takes the weights `w`, the regressor `u`, the error `e`, ‖u‖², a two-dimensional `state`, the number of
weights, and the rule's one parameter. It changes `w` and `state` in place.
"""

import functools

import numba
import numpy as np

_jit_inline = numba.njit(fastmath=True, error_model="numpy", inline="always")


@_jit_inline
def _abs2(x):
    return (x * np.conj(x)).real


@_jit_inline
def _dot(w, u, size):
    total = w[0] * 0
    for k in range(size):
        total += w[k] * u[k]
    return total


@_jit_inline
def _add_scaled(w, gain, u, size):
    for k in range(size):
        w[k] += gain * np.conj(u[k])


@_jit_inline
def _update_lms(w, u, e, energy, state, size, mu):
    _add_scaled(w, mu * e, u, size)


@_jit_inline
def _update_nlms(w, u, e, energy, state, size, mu):
    _add_scaled(w, mu * e / (1e-6 + energy), u, size)


@_jit_inline
def _update_lmf(w, u, e, energy, state, size, mu):
    _add_scaled(w, mu * e * _abs2(e), u, size)


@_jit_inline
def _update_sign_lms(w, u, e, energy, state, size, mu):
    _add_scaled(w, mu / (np.sqrt(_abs2(e)) + 1e-300) * e, u, size)


@_jit_inline
def _update_leaky_lms(w, u, e, energy, state, size, mu):
    for k in range(size):
        w[k] = (1 - 0.01 * mu) * w[k] + mu * e * np.conj(u[k])


@_jit_inline
def _update_power_lms(w, u, e, energy, state, size, mu):
    power = 0.9 * state[0, 0].real + 0.1 * energy
    state[0, 0] = power
    _add_scaled(w, mu * e / (1e-6 + power), u, size)


@_jit_inline
def _update_ipnlms(w, u, e, energy, state, size, mu):
    norm = 1e-150
    weighted_energy = 0.0
    magnitudes = state[0]
    for k in range(size):
        magnitude = np.sqrt(_abs2(w[k])) if np.iscomplexobj(w) else abs(w[k])
        magnitudes[k] = magnitude
        norm = norm + magnitude
        weighted_energy = weighted_energy + magnitude * _abs2(u[k])
    uniform_gain = 0.75 / size
    proportional_gain = 0.25 / norm
    gain = mu * e / (uniform_gain * (1e-6 + energy) + proportional_gain * weighted_energy)
    for k in range(size):
        w[k] += (uniform_gain + proportional_gain * magnitudes[k].real) * gain * np.conj(u[k])


@_jit_inline
def _update_apa(w, u, e, energy, state, size, mu):
    """The affine projection of order 2. The state is the previous regressor, then its energy and its error."""
    previous_u = state[0]
    previous_scalars = state[1]
    cross = e * 0
    for k in range(size):
        cross += previous_u[k] * np.conj(u[k])
    regularized_energy = energy + 1e-6
    previous_energy = previous_scalars[0].real + 1e-6
    previous_error = previous_scalars[1]
    scale = mu / (regularized_energy * previous_energy - _abs2(cross))
    gain = (previous_energy * e - np.conj(cross) * previous_error) * scale
    previous_gain = (regularized_energy * previous_error - cross * e) * scale
    for k in range(size):
        w[k] += gain * np.conj(u[k]) + previous_gain * np.conj(previous_u[k])
        previous_u[k] = u[k]
    previous_scalars[0] = energy
    previous_scalars[1] = e - energy * gain - np.conj(cross) * previous_gain


@_jit_inline
def _update_rls(w, u, e, energy, state, size, forgetting):
    """The textbook recursion. The state is Φ⁻¹, then a row for the gain vector."""
    gain = state[size]
    denominator = forgetting
    for i in range(size):
        row = state[i]
        product = e * 0
        for k in range(size):
            product += row[k] * np.conj(u[k])
        gain[i] = product
        denominator += (u[i] * product).real
    inverse_root = 1 / np.sqrt(denominator)
    inverse_forgetting = 1 / forgetting
    for i in range(size):
        gain[i] *= inverse_root
    for i in range(size):
        row = state[i]
        row_gain = gain[i]
        for k in range(size):
            row[k] = (row[k] - row_gain * np.conj(gain[k])) * inverse_forgetting
        row[i] = row[i].real
        w[i] += row_gain * inverse_root * e


@_jit_inline
def _update_convex(w, u, e, energy, state, size, mu):
    """A sigmoid for two members, and a softmax for more. The state is the logits, then their exponentials."""
    logits = state[0]
    if size == 1:
        min_sigmoid = 1 / (1 + np.exp(4.0))
        sigmoid = min_sigmoid + (1 - 2 * min_sigmoid) * w[0].real
        logit = min(4.0, max(-4.0, logits[0].real + mu * (e * np.conj(u[0])).real * sigmoid * (1 - sigmoid)))
        logits[0] = logit
        w[0] = (1 / (1 + np.exp(-logit)) - min_sigmoid) / (1 - 2 * min_sigmoid)
    else:
        output = _dot(w, u, size)
        last_weight = 1.0
        total = 0.0
        for i in range(size + 1):
            weight = w[i].real if i < size else last_weight
            difference = (u[i] if i < size else 0) - output
            last_weight = last_weight - weight
            logit = min(4.0, max(-4.0, logits[i].real + mu * (e * np.conj(difference)).real * weight))
            logits[i] = logit
            exponential = np.exp(logit)
            state[1, i] = exponential
            total += exponential
        for i in range(size):
            w[i] = state[1, i] * (1 / total)


UPDATES = {
    "lms": _update_lms,
    "nlms": _update_nlms,
    "lmf": _update_lmf,
    "sign_lms": _update_sign_lms,
    "leaky_lms": _update_leaky_lms,
    "power_lms": _update_power_lms,
    "ipnlms": _update_ipnlms,
    "apa": _update_apa,
    "rls": _update_rls,
    "convex": _update_convex,
}
NORMALIZED_RULES = ("nlms", "power_lms", "ipnlms", "apa")
_OPERATIONS_PER_WEIGHT = {
    "lms": 4,
    "nlms": 6,
    "lmf": 4,
    "sign_lms": 4,
    "leaky_lms": 5,
    "power_lms": 6,
    "ipnlms": 13,
    "apa": 10,
}


def count_operations(rule, size):
    """Count the floating-point operations of one output and one update, on real data.

    Args:
        rule: A key of `UPDATES`.
        size: The number of weights.

    Returns:
        The count, in which an exponential is one operation.
    """
    if rule == "rls":
        return 5 * size**2 + 7 * size
    if rule == "convex":
        return 12 * (size + 1)
    return _OPERATIONS_PER_WEIGHT[rule] * size + 3


@functools.cache
def compile_simulator(filter_rule, combiner_rule, member_count, fixed_taps, is_complex, is_delay_line, is_unrolled):
    """Build the loop that simulates one cell.

    Args:
        filter_rule: The rule of every filter.
        combiner_rule: The rule of their affine mixture, or None for no mixture.
        member_count: The number of filters.
        fixed_taps: Their length.
        is_complex: Whether the signals are complex.
        is_delay_line: Whether the regressor is a delay line, rather than independent.
        is_unrolled: Whether the length is a compile-time constant.

    Returns:
        A function of `(rng, system, noise_scale, filter_parameters, combiner_parameter, trials, steps)`. It returns
        the emse of each filter and then of the mixture, [step, member + 1].
    """
    update_filter = UPDATES[filter_rule]
    update_combiner = UPDATES[combiner_rule or "lms"]
    has_combiner = combiner_rule is not None
    combiner_size = member_count - 1
    filter_state_rows = fixed_taps + 1 if filter_rule == "rls" else 2
    combiner_state_rows = combiner_size + 1 if combiner_rule == "rls" else 2
    filter_initial_diagonal = 100.0 if filter_rule == "rls" else 0.0
    combiner_initial_diagonal = 1.0 if combiner_rule == "rls" else 0.0
    is_normalized = filter_rule in NORMALIZED_RULES
    dtype = np.dtype(complex if is_complex else float)

    if is_complex:
        scale = 0.5**0.5
        draw_normal = _jit_inline(lambda rng: complex(scale * rng.standard_normal(), scale * rng.standard_normal()))
    else:
        draw_normal = _jit_inline(lambda rng: rng.standard_normal())

    @numba.njit(fastmath=True, error_model="numpy")
    def simulate(rng, system, noise_scale, filter_parameters, combiner_parameter, trials, steps):
        taps = fixed_taps if is_unrolled else len(system)
        power = np.zeros((steps, member_count + 1))
        samples = np.empty(steps + taps if is_delay_line else taps, dtype)
        w = np.empty((member_count, taps), dtype)
        filter_state = np.empty((member_count, filter_state_rows, taps + 2), dtype)
        beta = np.empty(combiner_size + 1, dtype)
        combiner_state = np.empty((combiner_state_rows + 1, combiner_size + 2), dtype)
        errors = np.empty(member_count, dtype)
        kappa = np.empty(combiner_size + 1, dtype)
        divergence_threshold = 1e6 * (1 + noise_scale**2)
        for _ in range(trials):
            w[:] = 0
            filter_state[:] = 0
            beta[:] = 1 / member_count
            combiner_state[:] = 0
            energy = 0.0
            for k in range(filter_state_rows - 1):
                filter_state[:, k, k] = filter_initial_diagonal
            for k in range(combiner_state_rows - 1):
                combiner_state[k, k] = combiner_initial_diagonal
            if is_delay_line:
                for k in range(len(samples)):
                    samples[k] = draw_normal(rng)
                for k in range(taps):
                    energy += _abs2(samples[steps + k])
            for t in range(steps):
                if is_delay_line:
                    u = samples[steps - 1 - t :]
                    energy += _abs2(u[0]) - _abs2(u[taps])
                else:
                    u = samples
                    energy = 0.0
                    for k in range(taps):
                        u[k] = draw_normal(rng)
                    if is_normalized:
                        for k in range(taps):
                            energy += _abs2(u[k])
                system_output = _dot(system, u, taps)
                noise = noise_scale * draw_normal(rng)
                total_squared_error = 0.0
                for i in range(member_count):
                    error = system_output - _dot(w[i], u, taps)
                    errors[i] = error
                    update_filter(w[i], u, error + noise, energy, filter_state[i], taps, filter_parameters[i])
                    power[t, i] += _abs2(error)
                    total_squared_error += _abs2(error)
                if has_combiner:
                    kappa_energy = 0.0
                    for i in range(combiner_size):
                        kappa[i] = errors[combiner_size] - errors[i]
                        kappa_energy += _abs2(kappa[i])
                    error = errors[combiner_size] - _dot(beta, kappa, combiner_size)
                    update_combiner(
                        beta, kappa, error + noise, kappa_energy, combiner_state, combiner_size, combiner_parameter
                    )
                    power[t, member_count] += _abs2(error)
                    total_squared_error += _abs2(error)
                if total_squared_error > divergence_threshold:
                    break
        return power / trials

    return simulate
