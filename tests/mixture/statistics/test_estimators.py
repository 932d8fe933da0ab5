"""Estimates from trials: the measured `mse`, standard errors and early stopping."""

import numpy as np
import pytest
from scipy.signal import lfilter

import sweeps
from mixture.signals.random import NOISE_OFFSET_STREAM, compute_recording_offset
from sweeps.views.text.summary import format_summary
from tests.support import reference
from tests.support.cubes import assert_same_group
from tests.support.signals import generate_white_signals
from tests.support.studies import make_small_study


def make_first_order_noise(sample_count, pole):
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], np.random.default_rng(0).standard_normal(sample_count))


def test_mse_with_recorded_noise_is_lower_if_the_filter_cancels_it(run_study):
    noise = make_first_order_noise(200_000, 0.99)
    signal = {"taps": 16, "regressor": "delay_line", "correlation": 0.95, "noise": noise, "noise_variance": 0.01}
    cube = run_study(sweeps.Study(trials=400, steps=3000, signal=signal, filters={"f": {"rule": "nlms", "mu": 1}}))
    assert 10 * np.log10(cube["filters/f"].mse_final.item()) == pytest.approx(-21.1, abs=0.4)
    assert sweeps.compare(cube, on="mse", start=2000)["filters/f"].worst_db < -3


@pytest.mark.parametrize("field", ["real", "complex"])
@pytest.mark.parametrize("constraint", ["affine", "unconstrained"])
def test_measured_mse_with_any_keep_matches_numpy(run_study, field, constraint):
    recording = make_first_order_noise(500, 0.9)
    signal = {"system": reference.SYSTEM, "noise": recording, "field": field}
    study = make_small_study(f"mixtures.mix.constraint={constraint}", trials=40, steps=200, window=7, signal=signal)
    cube = run_study(study)
    trimmed_cubes = [run_study(sweeps.Study.load(study, {"keep": keep})) for keep in ([], ["mse"], ["weight"])]
    u, _ = generate_white_signals(40, 200, 7, field == "complex", 1)
    with np.errstate(over="ignore"):  # The hash wraps around.
        offsets = np.array([compute_recording_offset(500, 0, trial, NOISE_OFFSET_STREAM) for trial in range(40)], int)
    noise = recording[(np.arange(200)[:, None] + offsets) % 500]
    document = study.to_dict()
    z = reference.simulate_members(document["filters"].values(), reference.SYSTEM, u, noise)
    mixture_error, _ = reference.simulate_mixture(document["mixtures"]["mix"], z, noise)
    for path, excess_error in {"filters/fast": z[..., 1], "mixtures/mix": mixture_error}.items():
        power = (abs(excess_error + noise) ** 2).mean(axis=1)
        np.testing.assert_allclose(cube[path].mse, reference.average_windows(power, 7), rtol=1e-8)
        np.testing.assert_allclose(cube[path].mse_final, power[182:].mean(), rtol=1e-8)
        for trimmed_cube in trimmed_cubes:
            assert_same_group(trimmed_cube[path], cube[path])


def test_early_stopping_on_heavy_tails_meets_the_precision_or_runs_all_trials(run_study):
    signal = {"system": [1.0], "snr_db": 20}
    filters = {"f": {"rule": "lms", "mu": [0.1, 0.4, 0.5, 0.6]}}
    study = sweeps.Study(trials=16_384, steps=200, precision_db=0.5, seed=range(100), signal=signal, filters=filters)
    cells = run_study(study)["filters/f"].dataset
    exact = cells.emse_theory.sel(theory="model", t=slice(180, None)).mean("t")
    stops_early = cells.trials < 16_384
    misses_precision = stops_early & (abs(10 * np.log10(cells.emse_final / exact)) > 0.5)
    assert stops_early.sel(f_mu=0.1).all()
    assert (misses_precision.sum("seed") <= 0.05 * stops_early.sum("seed")).all()
    assert cells.se_trusted.sel(f_mu=0.1).all()
    assert not cells.se_trusted.sel(f_mu=0.6).any()


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"filters.f.mu": 0.6, "signal.taps": 1}, "not trusted: heavy tails"),
        ({"trials": 10}, "not trusted: fewer than 30 trials"),
        ({"filters.f.rule": "lmf", "filters.f.mu": 0.1}, "not trusted: trials diverged"),
        ({"signal.input": np.random.default_rng(0).standard_normal(300)}, "for this recording only"),
        ({}, ""),
    ],
)
def test_standard_error_is_shown_with_its_limitation(run_study, overrides, expected):
    signal = {"taps": 4, "snr_db": 20}
    study = sweeps.Study(trials=1000, steps=200, signal=signal, filters={"f": {"rule": "lms", "mu": 0.03}})
    cube = run_study(sweeps.Study.load(study, overrides))
    summary = format_summary(cube)
    label = sweeps.plot(cube).legends[0].get_texts()[0].get_text().replace("\n", " ")
    assert expected in summary
    assert expected.removesuffix(": trials diverged") in label
    for text in (summary, label):
        assert ("trusted" in text) == ("trusted" in expected)
    result = sweeps.query(cube, show="emse_final_se,emse_se")
    assert bool(result.se_trusted) == bool(result.emse_se_trusted.all()) == ("trusted" not in expected)
    assert bool(result.get("se_conditional", False)) == ("recording" in expected)
