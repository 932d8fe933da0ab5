"""A plain NumPy simulation and the theories, written from their equations. It shares no code with the product.

A `settings` argument is the table of one filter or mixture in a study. `z` is (s, e_1, …, e_m) as [step, trial, entry].
"""

import numpy as np
from scipy.special import expit, softmax

SYSTEM = [0.25, -0.47, -0.37, 0.045, -0.18, 0.78, 0.147]
"""The system of Kozat et al. (2011)."""


def make_scaled_system(noise_variance, snr_db):
    """Return `SYSTEM`, scaled to reach `snr_db` on a white input of variance 1."""
    system = np.array(SYSTEM)
    return system * np.sqrt(noise_variance * 10 ** (snr_db / 10) / (system @ system))


def draw_gaussian(rng, shape, is_complex):
    """Return Gaussian samples of variance 1, which are circular if `is_complex`."""
    if is_complex:
        return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)
    return rng.standard_normal(shape)


def _is_affine(settings):
    return settings.get("constraint", "affine") == "affine" or settings["rule"] == "convex"


@np.errstate(all="ignore")
def simulate_stage(settings, u, target, noise, initial_weight=0.0, delta=0.01):
    """Simulate one filter or combiner. `power_lms` and `ipnlms` use the defaults of all keys but `mu`.

    Args:
        settings: The stage's table.
        u: [step, trial, tap]; the regressor.
        target: [step, trial]; the desired signal without its noise.
        noise: [step, trial].
        initial_weight: The value of every weight at step 0, unless `settings` has `start`.
        delta: The default of that key, for `rls`.

    Returns:
        The excess errors [step, trial], and the weights before each update [step, trial, tap].
    """
    if settings["rule"] == "convex":
        return simulate_convex(settings, u, target, noise)
    step_count, trial_count, size = u.shape
    mu = settings.get("mu")
    eps = settings.get("eps", 1e-6)
    order = settings.get("order", 2)
    w = np.empty((trial_count, size), u.dtype)
    w[:] = settings.get("start", [initial_weight] * size)[:size]
    phi = np.tile(settings.get("delta", delta) * np.eye(size, dtype=u.dtype), (trial_count, 1, 1))
    power = 0
    recent_regressors = np.zeros((trial_count, order, size), u.dtype)
    recent_desired = np.zeros((trial_count, order))
    excess_errors = np.empty((step_count, trial_count), u.dtype)
    weights = np.empty_like(u)
    for t in range(step_count):
        weights[t] = w
        excess_errors[t] = target[t] - (w * u[t]).sum(1)
        e = (excess_errors[t] + noise[t])[:, None]
        u_conj = u[t].conj()
        match settings["rule"]:
            case "lms":
                w = w + mu * e * u_conj
            case "nlms":
                w = w + mu * e * u_conj / (eps + (abs(u_conj) ** 2).sum(1, keepdims=True))
            case "lmf":
                w = w + mu * e * abs(e) ** 2 * u_conj
            case "rls":
                phi = settings["forgetting"] * phi + u_conj[:, :, None] * u[t][:, None, :]
                w = w + np.linalg.solve(phi, u_conj[..., None])[..., 0] * e
            case "sign_lms":
                w = w + mu * e / abs(e) * u_conj
            case "leaky_lms":
                w = (1 - mu * settings["leakage"]) * w + mu * e * u_conj
            case "power_lms":
                power = 0.9 * power + 0.1 * (abs(u_conj) ** 2).sum(1, keepdims=True)
                w = w + mu * e * u_conj / (1e-6 + power)
            case "ipnlms":
                tap_gains = 1.5 / (2 * size) + 0.5 * abs(w) / (2 * abs(w).sum(1, keepdims=True) + 1e-150)
                weighted_energy = (tap_gains * abs(u_conj) ** 2).sum(1, keepdims=True)
                w = w + mu * e * tap_gains * u_conj / (weighted_energy + 1.5e-6 / (2 * size))
            case "apa":
                recent_regressors = np.concatenate([u[t][:, None], recent_regressors[:, :-1]], axis=1)
                recent_desired = np.c_[target[t] + noise[t], recent_desired[:, :-1]]
                gram = recent_regressors @ recent_regressors.conj().mT + eps * np.eye(order)
                solution = np.linalg.solve(gram, recent_desired[..., None] - recent_regressors @ w[..., None])
                w = w + mu * (recent_regressors.conj().mT @ solution)[..., 0]
        if "clip" in settings:
            w = w - w.real + project_weights(w.real, *settings["clip"], _is_affine(settings))
    return excess_errors, weights


def project_weights(beta, lower, upper, is_affine):
    """Return the nearest weights [trial, q] within the limits; if `is_affine`, by bisection on Σθ = 1's multiplier."""
    if not is_affine:
        return np.clip(beta, lower, upper)
    theta = np.c_[beta, 1 - beta.sum(axis=1)]
    right = 1e3 + abs(theta).max(axis=1, keepdims=True)
    left = -right
    for _ in range(70):
        middle = (left + right) / 2
        is_above = np.clip(theta - middle, lower, upper).sum(axis=1, keepdims=True) > 1
        left = np.where(is_above, middle, left)
        right = np.where(is_above, right, middle)
    return np.clip(theta - middle, lower, upper)[:, :-1]


def simulate_convex(settings, kappa, target, noise):
    """`simulate_stage` for the `convex` rule. `kappa` and `target` are relative to the last member's output."""
    step_count, trial_count, size = kappa.shape
    outputs = np.concatenate([kappa, np.zeros((step_count, trial_count, 1))], axis=-1)
    smoothing = settings.get("smoothing")
    logits = np.zeros((trial_count, size + 1))
    power = 0 if smoothing else 1
    excess_errors = np.empty_like(target)
    weights = np.empty_like(kappa)
    for t, y in enumerate(outputs):
        if size == 1:
            sigmoid = expit(logits[:, :1])
            theta = (sigmoid - expit(-4)) / (expit(4) - expit(-4))
            slope = sigmoid * (1 - sigmoid)
            difference = y[:, :1]
        else:
            theta = softmax(logits, axis=1)
            slope = theta
            difference = y - (theta * y).sum(1, keepdims=True)
        weights[t] = theta[:, :size]
        excess_errors[t] = target[t] - (weights[t] * kappa[t]).sum(1)
        if smoothing:
            instantaneous_power = ((theta if size > 1 else 1) * abs(difference) ** 2).sum(1, keepdims=True)
            power = smoothing * power + (1 - smoothing) * instantaneous_power
        gradient = ((excess_errors[t] + noise[t])[:, None] * difference.conj()).real * slope
        logits = np.clip(logits + settings["mu"] * gradient / (power + 1e-150), -4, 4)
    return excess_errors, weights


def simulate_members(filters, system, u, noise):
    """Return `z` for the filters whose tables are `filters`, as they identify `system`."""
    output = u @ np.asarray(system)
    excess_errors = [simulate_stage(settings, u, output, noise)[0] for settings in filters]
    return np.stack([output, *excess_errors], axis=-1)


def build_selectors(member_count, is_affine):
    """Return the A and c for which a mixture's regressor is κ = Az and its target is cᵀz."""
    identity = np.eye(member_count + 1)
    outputs = identity[0] - identity[1:]
    if is_affine:
        return outputs[:-1] - outputs[-1], identity[0] - outputs[-1]
    return outputs, identity[0]


@np.errstate(all="ignore")
def simulate_mixture(settings, z, noise):
    """`simulate_stage` for a mixture of all the members in `z`."""
    member_count = z.shape[-1] - 1
    regressor_map, target_map = build_selectors(member_count, _is_affine(settings))
    return simulate_stage(settings, z @ regressor_map.T, z @ target_map, noise, 1 / member_count, delta=1.0)


@np.errstate(all="ignore")
def find_survivors(divergence_threshold, *errors):
    """Return a mask of the trials in which the power of every one of `errors` [step, trial] stays bounded."""
    return np.all([(abs(error) ** 2 < divergence_threshold).all(axis=0) for error in errors], axis=0)


def average_windows(values, window, changes=()):
    """Average the first axis over windows of `window` steps. Each step in `changes` also starts a window."""
    starts = sorted({*range(0, len(values), window), *changes})
    return np.array([window_values.mean(axis=0) for window_values in np.split(values, starts[1:])])


def solve_normal_equations(z, is_affine):
    """Return R, p, D, β_o and J_o at each step. J_o is the unbiased residual variance of least squares."""
    trial_count = z.shape[1]
    regressor_map, target_map = build_selectors(z.shape[-1] - 1, is_affine)
    kappa = z @ regressor_map.T
    target = z @ target_map
    covariance = np.einsum("tni,tnj->tij", kappa.conj(), kappa) / trial_count
    correlation = np.einsum("tni,tn->ti", kappa.conj(), target) / trial_count
    target_power = (abs(target) ** 2).mean(axis=1)
    optimal_weights = (np.linalg.pinv(covariance, rcond=1e-10, hermitian=True) @ correlation[..., None])[..., 0]
    optimal_weights[0] = optimal_weights[1]
    residual = target_power - (optimal_weights.conj() * correlation).sum(axis=1).real
    rank = np.linalg.matrix_rank(covariance, rtol=1e-10, hermitian=True)
    best_member_error = (abs(z[..., 1:]) ** 2).mean(axis=1).min(axis=1)
    optimal_error = np.minimum(residual * trial_count / (trial_count - rank), best_member_error)
    return covariance, correlation, target_power, optimal_weights, optimal_error


def compute_weight_drift(optimal_weights):
    """Return Δ, the smoothed change of β_o, at each step."""
    step_count = len(optimal_weights)
    drift = np.zeros_like(optimal_weights)
    for t in range(step_count - 1):
        half_width = min(t // 10, step_count - 2 - t)
        drift[t] = (optimal_weights[t + 1 + half_width] - optimal_weights[t - half_width]) / (2 * half_width + 1)
    return drift


def predict_curves(settings, z, noise_variance):
    """Return the excess error at each step by theory: `paper`, `lag` and `trace`.

    The single letters are the symbols of docs/theory.md.
    """
    covariances, correlations, target_powers, optimal_weights, optimal_errors = solve_normal_equations(
        z, _is_affine(settings)
    )
    member_count = z.shape[-1] - 1
    size = correlations.shape[1]
    identity = np.eye(size)
    c = 0 if np.iscomplexobj(z) else 1
    mu = settings.get("mu", np.nan)
    phi = identity
    paper_covariance = identity / size
    lag_covariance = np.zeros((size, size))
    trace_variance = 1.0
    b = np.array(settings.get("start", [1 / member_count] * size)[:size])
    curves = {"paper": [], "lag": [], "trace": []}

    def advance_covariance(v, g, r, emse, extra):
        transition = identity - g @ r
        return transition @ v @ transition.conj().T + g @ (r * (emse + noise_variance) + c * (r @ v @ r + extra)) @ g

    for t, drift in enumerate(compute_weight_drift(optimal_weights)):
        r = covariances[t]
        p = correlations[t]
        phi = settings.get("forgetting", 0) * phi + r
        g = mu * identity if settings["rule"] == "lms" else np.linalg.inv(phi)

        emse = optimal_errors[t] + np.trace(r @ paper_covariance).real
        curves["paper"].append(emse)
        unclipped = advance_covariance(paper_covariance, g, r, emse, 0) - np.outer(drift, drift.conj())
        eigenvalues, eigenvectors = np.linalg.eigh(unclipped)
        paper_covariance = eigenvectors * np.maximum(eigenvalues, 0) @ eigenvectors.conj().T

        h = p - r @ b
        emse = (target_powers[t] - 2 * b.conj() @ p + b.conj() @ r @ b + np.trace(r @ lag_covariance)).real
        curves["lag"].append(emse)
        lag_covariance = advance_covariance(lag_covariance, g, r, emse, np.outer(h, h.conj()))
        b = b + g @ h

        trace = np.trace(r).real
        curves["trace"].append(optimal_errors[t] + trace_variance * trace)
        trace_variance *= 1 - 2 * mu * trace + mu**2 * (trace**2 + (1 + c) * np.trace(r @ r).real)
        forcing = mu**2 * trace * (optimal_errors[t] + noise_variance) - (abs(drift) ** 2).sum()
        trace_variance = np.maximum(trace_variance + forcing, 0)
    return {name: np.array(curve) for name, curve in curves.items()}
