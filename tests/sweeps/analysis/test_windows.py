"""Windows around changes, the default windows, and the measures that read them."""

import numpy as np
import pytest

import sweeps
from tests.support import reference
from tests.support.signals import generate_white_signals
from tests.support.studies import make_small_study


@pytest.mark.parametrize("overrides", [{}, {"window": 14}, {"window": 700}])
def test_span_that_ends_at_a_change_holds_no_error_from_after_it(run_study, overrides):
    signal = {"taps": 8, "noise_variance": 0.001, "change": {"at": [2000, 2501], "gain": -1}}
    document = {"trials": 200, "steps": 4000, "signal": signal, "filters": {"f": {"rule": "lms", "mu": 0.02}}}
    cube = run_study(sweeps.Study.load(document, overrides))
    assert {2000, 2501} <= set(cube["filters/f"].t.values.tolist())
    expected_db = 10 * np.log10(0.02 * 8 * 0.001 / (2 - 0.02 * 10))
    np.testing.assert_allclose(sweeps.query(cube, show="emse_db", over=(1400, 2000)).emse_db, expected_db, atol=0.2)


def test_uneven_windows_match_numpy_on_the_same_signals(run_study):
    system = np.array(reference.SYSTEM)
    signal = {"system": system, "noise_variance": 0.1, "change": {"at": 1103, "gain": -1}}
    document = make_small_study(trials=40, steps=1200, signal=signal).to_dict()
    mixture = run_study(sweeps.Study.load(document, {"window": None}))["mixtures/mix"]

    u, noise = generate_white_signals(40, 1200, 7, False, 0.1)
    system_output = u @ system * np.where(np.arange(1200) < 1103, 1, -1)[:, None]
    errors = [reference.simulate_stage(table, u, system_output, noise)[0] for table in document["filters"].values()]
    member_signals = np.stack([system_output, *errors], axis=-1)
    power = reference.simulate_mixture(document["mixtures"]["mix"], member_signals, noise)[0] ** 2
    window_means = np.add.reduceat(power, mixture.t.values) / mixture.window_steps.values[:, None]
    np.testing.assert_allclose(mixture.emse, window_means.mean(axis=1), rtol=1e-8)
    np.testing.assert_allclose(mixture.emse_se, window_means.std(axis=1, ddof=1) / 40**0.5, rtol=1e-6)
    np.testing.assert_allclose(mixture.emse_final, power[1080:].mean(), rtol=1e-8)


@pytest.fixture(scope="module")
def cubes_by_window(tmp_path_factory):
    """One study with a change, under the default windows (None) and under `window = 1`."""
    signal = {"taps": 8, "noise_variance": 0.001, "change": {"at": 15_001, "gain": -1}}
    filters = {"f": {"rule": ["nlms", "rls"], "mu": [1.0, 0.3, 0.05], "forgetting": [0.99, 0.998]}}
    study = sweeps.Study(trials=200, steps=30_000, keep=["emse"], signal=signal, filters=filters)
    return {
        None: sweeps.run(study, tmp_path_factory.mktemp("default_windows")),
        1: sweeps.run(sweeps.Study.load(study, {"window": 1}), tmp_path_factory.mktemp("single_steps")),
    }


@pytest.mark.parametrize("over", [None, (15_001, None)])
def test_steps_to_converge_under_default_windows_equals_that_of_single_steps(cubes_by_window, over):
    actual = sweeps.query(cubes_by_window[None], show="steps_to_converge", over=over).steps_to_converge
    expected = sweeps.query(cubes_by_window[1], show="steps_to_converge", over=over).steps_to_converge
    assert expected.min() < 100
    np.testing.assert_allclose(actual, expected, rtol=0.1)


def test_compare_under_default_windows_equals_that_under_regular_ones(run_study):
    study = make_small_study(trials=2000, steps=3000)
    refined = sweeps.compare(run_study(sweeps.Study.load(study, {"window": None})))
    regular = sweeps.compare(run_study(study))
    for path in regular.attrs["groups"]:
        np.testing.assert_allclose(refined[path].rms_db, regular[path].rms_db, rtol=1e-7)
    assert refined["filters/slow"].verdict.item() == "agrees"


@pytest.mark.parametrize("over", ["0:100", 100, (0, 50, 100), ("0", "100")])
def test_query_with_a_span_that_is_not_a_pair_of_steps_is_refused(run_study, over):
    with pytest.raises(sweeps.InputError, match="over: expected a pair of steps"):
        sweeps.query(run_study(make_small_study(trials=0)), show="emse_theory", over=over)
