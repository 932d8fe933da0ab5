"""The CPU backend, against a NumPy simulation and closed forms."""

import itertools

import numpy as np
import pytest
from scipy import stats

from mixture.rules import RULES
from sweeps.planning import tiles
from tests.support import reference
from tests.support.cubes import assert_same_cube, assert_same_group
from tests.support.signals import generate_white_signals
from tests.support.studies import make_small_study

FILTERS = {
    "a": {"rule": "lms", "mu": 0.08},
    "b": {"rule": "nlms", "mu": 0.2},
    "c": {"rule": "lmf", "mu": 0.03},
    "d": {"rule": "rls", "forgetting": 0.95},
}
MIXTURE_PARAMETERS = {
    "lms": {"mu": 0.04},
    "nlms": {"mu": 0.1, "eps": 0.05},
    "lmf": {"mu": 0.01},
    "rls": {"forgetting": 0.93},
}


def assert_stage_statistics(group, excess_errors, survivors, window, noise_variance):
    power = abs(excess_errors[:, survivors]) ** 2
    window_means = reference.average_windows(power, window)
    final_window_count = -(-len(window_means) // 10)
    final = power[(len(window_means) - final_window_count) * window :].mean(axis=0)
    interval = stats.binomtest(int((~survivors).sum()), len(survivors)).proportion_ci(method="wilson")
    expected = {
        "emse": window_means.mean(axis=1),
        "emse_se": stats.sem(window_means, axis=1),
        "mse": window_means.mean(axis=1) + noise_variance,
        "emse_final": final.mean(),
        "emse_final_se": stats.sem(final),
        "mse_final": final.mean() + noise_variance,
        "p_diverged": 1 - survivors.mean(),
        "p_diverged_low": interval.low,
        "p_diverged_high": interval.high,
        "trials": len(survivors),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(group[name], values, rtol=1e-7, atol=1e-14, err_msg=name)


def append_last_weight(beta, is_affine):
    return np.concatenate([beta, 1 - beta.sum(-1, keepdims=True)], -1) if is_affine else beta


@pytest.mark.parametrize(("field", "window"), [("real", 7), ("complex", 7), ("real", 1), ("real", 40)])
def test_every_statistic_on_the_same_signals_matches_numpy(run_study, field, window):
    trials = 75
    steps = 150
    noise_variance = 0.2
    is_complex = field == "complex"
    mixtures = {}
    for rule, constraint, m in itertools.product(MIXTURE_PARAMETERS, ("affine", "unconstrained"), (2, 4)):
        mixtures[f"{rule}_{constraint}_{m}"] = {"rule": rule, "constraint": constraint, "m": m} | MIXTURE_PARAMETERS[
            rule
        ]
    system = np.array(reference.SYSTEM) * (1.2 - 0.5j if is_complex else 1.1)
    signal = {"system": system, "noise_variance": noise_variance, "field": field}
    cube = run_study(
        make_small_study(trials=trials, steps=steps, window=window, signal=signal, filters=FILTERS, mixtures=mixtures)
    )
    u, noise = generate_white_signals(trials, steps, 7, is_complex, noise_variance)
    threshold = 1e6 * (np.vdot(system, system).real + noise_variance)
    for name, parameters in FILTERS.items():
        excess_errors, weights = reference.simulate_stage(parameters, u, u @ system, noise)
        survivors = reference.find_survivors(threshold, excess_errors)
        assert_stage_statistics(cube["filters"][name], excess_errors, survivors, window, noise_variance)
        deviation = (abs(weights[:, survivors] - system) ** 2).sum(axis=-1).mean(axis=1)
        np.testing.assert_allclose(cube["filters"][name].msd, reference.average_windows(deviation, window), rtol=1e-7)
    assert 0 < cube["filters/c"].p_diverged < 1
    all_z = reference.simulate_members(FILTERS.values(), system, u, noise)
    for name, parameters in mixtures.items():
        group = cube["mixtures"][name]
        z = all_z[..., : parameters["m"] + 1]
        is_affine = parameters["constraint"] == "affine"
        excess_errors, beta = reference.simulate_mixture(parameters, z, noise)
        member_survivors = reference.find_survivors(threshold, *np.moveaxis(z, -1, 0))
        survivors = member_survivors & reference.find_survivors(threshold, excess_errors)
        assert_stage_statistics(group, excess_errors, survivors, window, noise_variance)
        z = z[:, member_survivors]
        *_, optimal_beta, optimal_emse = reference.solve_normal_equations(z, is_affine)
        theta = append_last_weight(beta[:, survivors], is_affine)
        mean = reference.average_windows(theta.mean(axis=1), window)
        cross = reference.average_windows(np.einsum("tni,tnj->tij", z.conj(), z).real[:, 1:, 1:] / z.shape[1], window)
        expected = {
            "weight": mean.real,
            "weight_variance": reference.average_windows((abs(theta) ** 2).mean(axis=1), window) - abs(mean) ** 2,
            "weight_optimal": reference.average_windows(append_last_weight(optimal_beta, is_affine).real, window),
            "emse_optimal": reference.average_windows(optimal_emse, window),
            "cross_emse": cross,
            "emse_best_member": np.einsum("tii->ti", cross).min(axis=1),
        }
        for variable, values in expected.items():
            np.testing.assert_allclose(group[variable], values, rtol=1e-5, atol=1e-7, err_msg=f"{name} {variable}")


@pytest.mark.parametrize("field", ["real", "complex"])
def test_emse_on_other_random_numbers_matches_numpy(run_study, field):
    generator = np.random.default_rng(1)
    study = make_small_study("trials=4000", f"signal.field={field}")
    u = reference.draw_gaussian(generator, (200, 4000, 7), field == "complex")
    noise = 0.3**0.5 * reference.draw_gaussian(generator, (200, 4000), field == "complex")
    z = reference.simulate_members(study.to_dict()["filters"].values(), reference.make_scaled_system(0.3, 10), u, noise)
    excess_errors, _ = reference.simulate_mixture({"rule": "lms", "mu": 0.02}, z, noise)
    window_means = reference.average_windows(abs(excess_errors) ** 2, 10)
    mix = run_study(study)["mixtures/mix"]
    standard_error = np.hypot(mix.emse_se, stats.sem(window_means, axis=1))
    assert (abs(mix.emse - window_means.mean(axis=1)) < 4 * standard_error).all()


def test_results_do_not_depend_on_workers_or_task_size(run_study, monkeypatch):
    study = make_small_study(
        "trials=1000", "filters.fast.mu=[0.05,0.1,0.26]", "signal.snr_db=[0,10]", "mixtures.mix.mu=[0.01,0.3]"
    )
    expected = run_study(study, workers=1)
    monkeypatch.setattr(tiles, "MAX_TILE_BYTES", 10_000)
    monkeypatch.setattr(tiles, "_MIN_TASK_FRACTION", 1e-4)
    monkeypatch.setattr("sweeps.cube.layout.BLOCK_BYTES", 10_000)
    assert_same_cube(expected, run_study(study, workers=3), rtol=1e-7)
    assert (expected["mixtures/mix"].trials == 1000).all()


def test_other_cells_change_nothing_even_if_they_diverge(run_study):
    alone = run_study(make_small_study())
    grid = run_study(
        make_small_study("filters.fast.mu=[50,0.1,0.3]", "mixtures.mix.mu=[1e9,0.02]", "signal.field=[complex,real]")
    )
    mix = grid["mixtures/mix"].dataset.sel(field="real")
    assert_same_group(alone["mixtures/mix"], mix.sel(fast_mu=0.1, mix_mu=0.02))
    assert (mix.p_diverged.sel(fast_mu=50) == 1).all()
    assert (mix.p_diverged.sel(mix_mu=1e9) == 1).all()
    assert (mix.emse.isnull().any("t") == (mix.p_diverged == 1)).all()


@pytest.mark.parametrize(
    ("rule", "key", "values"),
    [("lms", "mu", [0.01, 1e9, 0.8, 0.02, 0.1]), ("nlms", "mu", [0.1, 0.2]), ("convex", "mu", [1, 2, 5])],
)
def test_paired_combiners_give_what_each_gives_alone(run_study, rule, key, values):
    def run_mixture(value):
        study = make_small_study("trials=75", "window=4", mixtures={"mix": {"rule": rule, key: value}})
        return run_study(study)["mixtures/mix"]

    together = run_mixture(values).dataset
    for value in values:
        assert_same_group(run_mixture(value), together.sel({f"mix_{key}": value}))
    if rule == "lms":
        assert 0 < together.p_diverged.sel(mix_mu=0.8) < 1


@pytest.mark.parametrize(("field", "window"), [("real", 1), ("real", 7), ("real", 45), ("complex", 7)])
def test_member_sets_that_share_a_filter_count_their_own_survivors(run_study, field, window):
    step_sizes = [0.01, 0.02, 0.03, 0.04] if field == "real" else [0.01, 0.04, 0.05, 0.06]
    filters = {"fast": {"rule": "lmf", "mu": step_sizes}, "slow": {"rule": "lmf", "mu": step_sizes[::-1]}}
    signal = {"system": reference.SYSTEM, "noise_variance": 0.2, "field": field}
    mixtures = {"mix": {"rule": "lms", "mu": [0.01, 0.02, 0.03]}}
    study = make_small_study(trials=75, steps=100, window=window, signal=signal, filters=filters, mixtures=mixtures)
    mix = run_study(study)["mixtures/mix"].dataset
    u, noise = generate_white_signals(75, 100, 7, field == "complex", 0.2)
    all_z = reference.simulate_members([{"rule": "lmf", "mu": mu} for mu in step_sizes], reference.SYSTEM, u, noise)
    threshold = 1e6 * (np.square(reference.SYSTEM).sum() + 0.2)
    survivor_counts = set()
    for i, j in itertools.permutations(range(4), 2):
        cell = mix.sel(fast_mu=step_sizes[i], slow_mu=step_sizes[j], mix_mu=0.02)
        z = all_z[..., [0, 1 + i, 1 + j]]
        member_survivors = reference.find_survivors(threshold, *np.moveaxis(z, -1, 0))
        excess_errors, _ = reference.simulate_mixture({"rule": "lms", "mu": 0.02}, z, noise)
        survivors = member_survivors & reference.find_survivors(threshold, excess_errors)
        assert_stage_statistics(cell, excess_errors, survivors, window, 0.2)
        optimal_emse = reference.solve_normal_equations(z[:, member_survivors], True)[-1]
        np.testing.assert_allclose(cell.emse_optimal, reference.average_windows(optimal_emse, window), rtol=1e-6)
        survivor_counts.add(member_survivors.sum())
    assert len(survivor_counts) > 2


def test_seeds_differ_and_may_be_an_axis(run_study):
    both = run_study(make_small_study("seed=[0,7]"))["mixtures/mix"].dataset
    second = run_study(make_small_study("seed=7"))["mixtures/mix"]
    assert_same_group(second, both.sel(seed=7))
    assert (both.emse.sel(seed=0) != both.emse.sel(seed=7)).all()


@pytest.mark.parametrize("m", [2, 3])
def test_an_affine_mixture_of_identical_members_is_the_member(run_study, m):
    identical = {"identical": {"count": m, "rule": "lms", "mu": 0.05}}
    mixtures = {"mix": {"rule": list(RULES), "mu": 0.5, "leakage": 0, "forgetting": 0.8, "eps": [0, 1e-6]}}
    cube = run_study(make_small_study("signal.field=[real,complex]", steps=6000, filters=identical, mixtures=mixtures))
    mix = cube["mixtures/mix"]
    member = cube["filters/identical"].emse.sel(member=0, drop=True)
    assert (mix.p_diverged == 0).all()
    assert abs(mix.emse / member - 1).max() < 1e-12
    assert abs(mix.emse_theory.sel(mix_rule=["lms", "rls"], theory=["paper", "lag"]) / member - 1).max() < 1e-9


@pytest.mark.parametrize(("m", "snr_db"), [(2, 160), (8, 100)])
def test_an_unconstrained_rls_mixture_is_as_noisy_at_any_snr(run_study, m, snr_db):
    """Once its members have settled, every error scales with the noise."""
    bank = {"bank": {"count": m, "rule": "lms", "mu": f"0.1 / 5 ** (i / {m - 1})"}}
    mixtures = {"mix": {"rule": "rls", "forgetting": 0.98, "constraint": "unconstrained"}}
    signal = {"system": [5**-0.5] * 5, "snr_db": [40, snr_db]}
    mix = run_study(make_small_study(trials=64, steps=3000, signal=signal, filters=bank, mixtures=mixtures))[
        "mixtures/mix"
    ]
    low, high = (mix.emse_final / mix.noise_variance).values
    assert high == pytest.approx(low, rel=0.02)


def test_rls_is_stable_for_a_million_steps(run_study):
    filters = {"identical": {"count": 2, "rule": "rls", "forgetting": 0.99}}
    mixtures = {"mix": {"rule": "rls", "forgetting": 0.99, "constraint": ["affine", "unconstrained"]}}
    cube = run_study(
        make_small_study(
            "signal.field=[real,complex]",
            trials=8,
            steps=10**6,
            window=50_000,
            filters=filters,
            mixtures=mixtures,
        )
    )
    identical = cube["filters/identical"]
    mix = cube["mixtures/mix"]
    assert (mix.p_diverged == 0).all()
    np.testing.assert_allclose(identical.emse[..., 1:], 0.3 * 7 * 0.01 / 1.99, rtol=0.1)
    # The unconstrained mixture's regressor has rank one throughout; its one free weight adds at most 1/7.
    assert (mix.emse[..., 1:] < 1.25 * identical.emse.sel(member=0, drop=True)).all()
    assert abs(mix.weight - 0.5).max() < 0.1


def test_settled_tells_a_flat_curve_from_a_falling_one(run_study):
    cube = run_study(make_small_study("trials=2000", "steps=1000", "filters.slow.mu=0.001"))
    assert cube["filters/fast"].settled
    assert not cube["filters/slow"].settled


@pytest.mark.parametrize(
    ("signal", "power", "noise"),
    [
        ({"snr_db": 10, "noise_variance": 0.5}, 5, 0.5),
        ({"snr_db": 10}, 50, 5),
        ({"noise_variance": 0}, 50, 0),
    ],
)
def test_signal_power_and_noise_follow_from_their_keys(run_study, signal, power, noise):
    frozen = {"frozen": {"rule": "lms", "mu": 0}}
    cube = run_study(
        make_small_study(
            trials=500, signal={"system": [3, 4], "input_variance": 2} | signal, filters=frozen, mixtures={}
        )
    )
    assert float(cube["filters/frozen"].emse.mean()) == pytest.approx(power, rel=0.02)
    assert float(cube["filters/frozen"].noise_variance) == pytest.approx(noise)


@pytest.mark.parametrize(("trials", "steps"), [(1, 1), (1, 50), (33, 2), (2, 15)])
def test_the_smallest_studies_run(run_study, trials, steps):
    mix = run_study(make_small_study(trials=trials, steps=steps))["mixtures/mix"]
    assert mix.trials == trials
    assert np.isfinite(mix.emse).all()
    assert np.isfinite(mix.emse_theory).all()
    assert (mix.emse_se.isnull() == (trials == 1)).all()
