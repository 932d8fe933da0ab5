"""Fig. 2 as it is written without this package. Each peer returns only the four mean learning curves."""

import jax
import jax.numpy as jnp
import numba
import numpy as np
import padasip

from tests.support.reference import make_scaled_system

jax.config.update("jax_enable_x64", True)

TRUE_WEIGHTS = make_scaled_system(0.3, 20)
TAPS = len(TRUE_WEIGHTS)
NOISE_SCALE = 0.3**0.5
STEPS = 3000
FAST_MU = 0.1
SLOW_MU = 0.002
MIXTURE_MU = 0.012
FORGETTING = 0.88


def simulate_padasip_loop(trials):
    """Simulate one trial at a time with padasip.

    Args:
        trials: How many to average.

    Returns:
        The emse of the fast filter, the slow filter, the LMS mixture and the RLS mixture, [step, 4].
    """
    rng = np.random.default_rng(1)
    power = np.zeros((STEPS, 4))
    for _ in range(trials):
        regressors = rng.normal(size=(STEPS, TAPS))
        system_output = regressors @ TRUE_WEIGHTS
        desired = system_output + rng.normal(scale=NOISE_SCALE, size=STEPS)
        outputs = [
            padasip.filters.FilterLMS(TAPS, mu=mu, w="zeros").run(desired, regressors)[0] for mu in (FAST_MU, SLOW_MU)
        ]
        slow_output = outputs[1]
        kappa = (outputs[0] - slow_output).reshape(-1, 1)
        for combiner in (
            padasip.filters.FilterLMS(1, mu=MIXTURE_MU, w=[0.5]),
            padasip.filters.FilterRLS(1, mu=FORGETTING, eps=1.0, w=[0.5]),
        ):
            outputs.append(slow_output + combiner.run(desired - slow_output, kappa)[0])
        power += np.square(np.column_stack(outputs) - system_output[:, None])
    return power / trials


def _make_initial_state(trials):
    deviation = np.tile(TRUE_WEIGHTS[:, None], trials)
    weight = np.full(trials, 0.5)
    return deviation, deviation, weight, weight, np.ones(trials)


def _step_batch(state, normals):
    """Advance all trials by one step, on NumPy or JAX arrays. A filter is kept as its deviation, w_o − w."""
    fast_deviation, slow_deviation, lms_weight, rls_weight, energy = state
    u = normals[1:]
    noise = NOISE_SCALE * normals[0]
    fast_error = (fast_deviation * u).sum(0)
    slow_error = (slow_deviation * u).sum(0)
    kappa = slow_error - fast_error
    lms_error = slow_error - lms_weight * kappa
    rls_error = slow_error - rls_weight * kappa
    energy = FORGETTING * energy + kappa**2
    next_state = (
        fast_deviation - FAST_MU * (fast_error + noise) * u,
        slow_deviation - SLOW_MU * (slow_error + noise) * u,
        lms_weight + MIXTURE_MU * kappa * (lms_error + noise),
        rls_weight + kappa / energy * (rls_error + noise),
        energy,
    )
    return next_state, [error @ error for error in (fast_error, slow_error, lms_error, rls_error)]


def simulate_numpy_batch(trials):
    """Simulate all trials at once with NumPy.

    Args:
        trials: How many to average.

    Returns:
        The curves of `simulate_padasip_loop`, [step, 4].
    """
    rng = np.random.default_rng(1)
    state = _make_initial_state(trials)
    power = np.empty((STEPS, 4))
    for t in range(STEPS):
        state, power[t] = _step_batch(state, rng.standard_normal((TAPS + 1, trials)))
    return power / trials


@jax.jit
def _scan_steps(initial_state, keys):
    shape = (TAPS + 1, len(initial_state[-1]))

    def step(state, key):
        return _step_batch(state, jax.random.normal(key, shape, jnp.float32).astype(float))

    return jax.lax.scan(step, initial_state, keys)[1]


def simulate_jax_scan(trials):
    """Simulate all trials at once with `jax.lax.scan`.

    Args:
        trials: How many to average.

    Returns:
        The curves of `simulate_padasip_loop`, [step, 4].
    """
    keys = jax.random.split(jax.random.key(1), STEPS)
    return np.column_stack(_scan_steps(_make_initial_state(trials), keys)) / trials


@numba.njit(fastmath=True, error_model="numpy")
def _simulate_scalar(rng, trials):
    power = np.zeros((STEPS, 4))
    u = np.empty(TAPS)
    for _ in range(trials):
        fast_deviation = TRUE_WEIGHTS.copy()
        slow_deviation = TRUE_WEIGHTS.copy()
        lms_weight = 0.5
        rls_weight = 0.5
        energy = 1.0
        for t in range(STEPS):
            noise = NOISE_SCALE * rng.standard_normal()
            fast_error = 0.0
            slow_error = 0.0
            for k in range(TAPS):
                u[k] = rng.standard_normal()
            for k in range(TAPS):
                fast_error += fast_deviation[k] * u[k]
                slow_error += slow_deviation[k] * u[k]
            for k in range(TAPS):
                fast_deviation[k] -= FAST_MU * (fast_error + noise) * u[k]
                slow_deviation[k] -= SLOW_MU * (slow_error + noise) * u[k]
            kappa = slow_error - fast_error
            lms_error = slow_error - lms_weight * kappa
            rls_error = slow_error - rls_weight * kappa
            energy = FORGETTING * energy + kappa**2
            lms_weight += MIXTURE_MU * kappa * (lms_error + noise)
            rls_weight += kappa / energy * (rls_error + noise)
            for column, error in enumerate((fast_error, slow_error, lms_error, rls_error)):
                power[t, column] += error**2
    return power / trials


def simulate_scalar_numba(trials):
    """Simulate one trial at a time in a compiled scalar loop.

    Args:
        trials: How many to average.

    Returns:
        The curves of `simulate_padasip_loop`, [step, 4].
    """
    return _simulate_scalar(np.random.Generator(np.random.SFC64(1)), trials)
