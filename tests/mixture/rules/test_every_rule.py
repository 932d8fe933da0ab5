"""Every built-in rule against plain NumPy: on SIMD lanes and on scalars, as filter and as mixture, in both fields."""

from typing import Any, NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sweeps
from mixture.rules import RULES
from mixture.simd.lanes import WIDE_LANE_COUNT
from tests.support import reference
from tests.support.reference import SYSTEM
from tests.support.signals import generate_white_signals

KEYS = {
    "lms": {"mu": 0.03},
    "nlms": {"mu": 0.3, "eps": 0.1},
    "lmf": {"mu": 0.002},
    "rls": {"forgetting": 0.97},
    "sign_lms": {"mu": 0.02},
    "leaky_lms": {"mu": 0.03, "leakage": 0.1},
    "power_lms": {"mu": 0.02},
    "apa": {"mu": 0.2, "order": 3, "eps": 0.1},
    "ipnlms": {"mu": 0.05},
    "convex": {"mu": 0.4, "smoothing": 0.9},
}
FILTERS = {rule: {"rule": rule, **keys} for rule, keys in KEYS.items() if rule != "convex"}
# A mixture of two members has one weight, for which each rule is compiled separately.
MIXTURES = {f"{rule}{m}": {"rule": rule, **keys, "m": m} for rule, keys in KEYS.items() for m in (2, 3)}
MIXTURES |= {
    "convex_unnormalized": {"rule": "convex", "mu": 3, "m": 2, "constraint": "unconstrained"},
    "affine_start": {"rule": "lms", "mu": 0.02, "m": 3, "start": [0.7, 0.5, -0.2]},
    "unconstrained_start": {"rule": "lms", "mu": 0.02, "m": 2, "start": [0.1, 0.2], "constraint": "unconstrained"},
    "clipped": {"rule": "power_lms", "mu": 0.3, "m": 2, "start": [1, 0], "clip": [0, 1]},
}
STAGES = FILTERS | MIXTURES
TRIAL_COUNT = 40
STEP_COUNT = 150


class Simulation(NamedTuple):
    """The cube of all `STAGES`, its signals, and the reference's (s, e_1, …) for all `FILTERS`."""

    cube: Any
    u: np.ndarray
    noise: np.ndarray
    z: np.ndarray


@pytest.fixture(scope="module", params=["real", "complex"])
def simulation(request, tmp_path_factory):
    signal = {"system": SYSTEM, "noise_variance": 0.1, "field": request.param}
    study = sweeps.Study(
        trials=TRIAL_COUNT, steps=STEP_COUNT, window=10, signal=signal, filters=FILTERS, mixtures=MIXTURES
    )
    cube = sweeps.run(study, tmp_path_factory.mktemp("rules"))
    u, noise = generate_white_signals(TRIAL_COUNT, STEP_COUNT, 7, request.param == "complex", 0.1)
    return Simulation(cube, u, noise, reference.simulate_members(FILTERS.values(), SYSTEM, u, noise))


def make_processor(settings):
    """Return the `sweeps.Filter` or `sweeps.Mixture` for one of `STAGES`."""
    keys = {key: value for key, value in settings.items() if key not in ("rule", "m")}
    if "m" not in settings:
        return sweeps.Filter(settings["rule"], 7, **keys)
    members = [make_processor(member) for member in list(FILTERS.values())[: settings["m"]]]
    return sweeps.Mixture(members, settings["rule"], **keys)


def compute_reference_emse(settings, system, trial_count, step_count):
    """Return the reference's `emse` of one real filter, for a noise variance of 0.1 and windows of 10 steps."""
    u, noise = generate_white_signals(trial_count, step_count, len(system), False, 0.1)
    excess_error = reference.simulate_members([settings], system, u, noise)[..., 1]
    return reference.average_windows((excess_error**2).mean(axis=1), 10)


def test_every_rule_is_covered():
    assert KEYS.keys() == RULES.keys()


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_rule_docstring_has_every_key_and_a_reference(rule):
    assert "References:" in rule.__doc__
    for key in rule.keys:
        assert f" {key.name}: " in rule.__doc__


@pytest.mark.parametrize("name", STAGES)
def test_rule_on_lanes_and_on_scalars_matches_numpy(simulation, name):
    cube, u, noise, z = simulation
    settings = STAGES[name]
    if name in FILTERS:
        group = cube[f"filters/{name}"]
        excess_error = z[..., 1 + list(FILTERS).index(name)]
    else:
        group = cube[f"mixtures/{name}"]
        excess_error, weights = reference.simulate_mixture(settings, z[..., : 1 + settings["m"]], noise)
        expected_weights = reference.average_windows(weights.real.mean(axis=1), 10)
        np.testing.assert_allclose(group.weight[:, : weights.shape[-1]], expected_weights, rtol=1e-6, atol=1e-8)
    expected_emse = reference.average_windows((abs(excess_error) ** 2).mean(axis=1), 10)
    np.testing.assert_allclose(group.emse, expected_emse, rtol=1e-6)
    result = make_processor(settings).process(u[:, 0], z[:, 0, 0] + noise[:, 0])
    np.testing.assert_allclose(result.error, excess_error[:, 0] + noise[:, 0], rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("name", ["affine_start", "unconstrained_start"])
def test_lag_theory_begins_at_the_initial_weights(simulation, name):
    settings = MIXTURES[name]
    expected = reference.predict_curves(settings, simulation.z[..., : 1 + settings["m"]], 0.1)["lag"]
    actual = simulation.cube[f"mixtures/{name}"].emse_theory.sel(theory="lag")
    np.testing.assert_allclose(actual, reference.average_windows(expected, 10), rtol=1e-5)


@pytest.mark.parametrize("name", ["clipped", "convex2"])
def test_verdict_without_a_theory_is_not_applicable(simulation, name):
    assert (sweeps.compare(simulation.cube, group=name)[f"mixtures/{name}"].verdict == "not applicable").all()


@pytest.mark.parametrize("name", [*FILTERS, "convex3", "clipped", "rls2"])
@given(boundaries=st.lists(st.integers(0, 300), max_size=4).map(sorted), is_complex=st.booleans())
def test_processing_in_blocks_equals_processing_at_once(name, boundaries, is_complex):
    x, desired = reference.draw_gaussian(np.random.default_rng(0), (2, 300), is_complex)
    expected = make_processor(STAGES[name]).process(x, desired, history=True)
    processor = make_processor(STAGES[name])
    blocks = zip(np.split(x, boundaries), np.split(desired, boundaries), strict=True)
    results = [processor.process(*block, history=True) for block in blocks]
    for field in ("output", "error", "weights"):
        actual = np.concatenate([getattr(result, field) for result in results])
        np.testing.assert_array_equal(actual, getattr(expected, field))


@pytest.mark.parametrize("name", STAGES)
def test_rule_after_long_silence_still_converges(name):
    rng = np.random.default_rng(0)
    x = np.r_[np.zeros(100), rng.standard_normal(3000), np.zeros(50_000), rng.standard_normal(3000)]
    result = make_processor(STAGES[name]).process(x, np.convolve(x, SYSTEM)[: len(x)])
    assert result.diverged_at is None
    assert np.mean(result.error[-500:] ** 2) < 0.1


@pytest.mark.parametrize("cache_bytes", [1000, 8 * (WIDE_LANE_COUNT // 4) * 2000], ids=["one lane", "few lanes"])
def test_rls_with_more_state_than_the_cache_holds_matches_numpy(run_study, monkeypatch, cache_bytes):
    monkeypatch.setattr("mixture.backends.cpu.kernels.selection.MAX_LANE_SLICE_BYTES", cache_bytes)
    system = [0.1] * 60
    settings = {"rule": "rls", "forgetting": 0.99}
    signal = {"system": system, "noise_variance": 0.1}
    cube = run_study(sweeps.Study(trials=5, steps=100, window=10, signal=signal, filters={"f": settings}))
    np.testing.assert_allclose(cube["filters/f"].emse, compute_reference_emse(settings, system, 5, 100), rtol=1e-6)


@pytest.mark.parametrize("signal", [{"drift": 1e-3}, {"regressor": "delay_line", "correlation": 0.7}])
def test_one_trial_at_a_time_matches_lanes(run_study, monkeypatch, signal):
    """The study includes a filter that is too short, and step sizes at which some trials diverge."""
    study = sweeps.Study(
        trials=37,
        steps=200,
        signal={"system": SYSTEM, "noise_variance": 0.1, **signal},
        filters={"f": {"rule": "apa", "order": 3, "mu": [0.5, 2.04, 2.08], "taps": [5, 9]}},
    )
    expected = run_study(study)["filters/f"]
    monkeypatch.setattr("mixture.backends.cpu.kernels.selection.MAX_LANE_SLICE_BYTES", 1)
    actual = run_study(study)["filters/f"]
    assert ((expected.p_diverged > 0) & (expected.p_diverged < 1)).any()
    for name in ("emse", "msd", "p_diverged"):
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-6)


def test_filter_that_runs_on_half_of_the_lanes_matches_numpy(run_study):
    system = [0.1] * 128
    settings = FILTERS["ipnlms"]
    signal = {"system": system, "noise_variance": 0.1}
    cube = run_study(sweeps.Study(trials=50, steps=60, window=10, signal=signal, filters={"f": settings}))
    np.testing.assert_allclose(cube["filters/f"].emse, compute_reference_emse(settings, system, 50, 60), rtol=1e-6)
