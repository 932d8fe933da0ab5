"""The figures of the source paper, against an independent simulation."""

import numpy as np
import pytest

import sweeps

TEXT_STEP_SIZES = ["filters.fast.mu=0.2", "filters.slow.mu=0.004"]
UNCONSTRAINED = ["mixtures.mix_lms.constraint=unconstrained", "mixtures.mix_lms.mu=0.002"]
# From an independent NumPy simulation of 12,000 trials: emse and its standard error at t = 10, 100, 1000
# and 2990, each to its last digit; p_diverged; and the RMS gaps of `paper` and `lag` in dB.
REFERENCE_VALUES = [
    ("fig2", [], "mix_lms", [8.49, 0.332, 0.1480, 0.00281], [0.09, 0.003, 0.0008, 2e-5], 0, 0.92, 0.20),
    ("fig2", [], "mix_rls", [8.48, 0.241, 0.180, 0.0250], [0.07, 0.001, 0.001, 3e-4], 0, 0.22, 0.21),
    (
        "fig2",
        ["signal.field=complex"],
        "mix_lms",
        [6.60, 0.279, 0.1399, 0.00287],
        [0.03, 0.001, 5e-4, 1e-5],
        0,
        1.07,
        0.16,
    ),
    ("fig2", UNCONSTRAINED, "mix_lms", [9.02, 0.208, 0.1089, 0.0591], [0.04, 0.001, 7e-4, 4e-4], 0, 4.0, 0.30),
    (
        "fig3",
        ["signal.noise_variance=0.1"],
        "mix_lms",
        [0.481, 0.0313, 0.00594, 0.00365],
        [0.002, 2e-4, 5e-5, 3e-5],
        0.061,
        0.20,
        0.14,
    ),
    ("fig5", [], "mix", [0.621, 0.170, 0.0243, 0.0135], [0.003, 0.001, 2e-4, 1e-4], 0, 0.49, 0.13),
]


@pytest.mark.parametrize(
    ("study", "overrides", "name", "emse", "standard_errors", "diverged", "paper", "lag"), REFERENCE_VALUES
)
def test_bundled_figures_match_an_independent_simulation(
    run_study, study, overrides, name, emse, standard_errors, diverged, paper, lag
):
    cube = run_study(sweeps.Study.load(study, ["trials=12000", *overrides]))
    mixture = cube["mixtures"][name].dataset
    points = mixture.sel(t=[10, 100, 1000, 2990])
    assert (abs(points.emse - emse) < 3.5 * np.hypot(points.emse_se.values, standard_errors)).all()
    np.testing.assert_allclose(points.emse_se, standard_errors, rtol=0.5)
    assert float(mixture.p_diverged) == pytest.approx(diverged, abs=0.01 if diverged else 1e-4)
    gaps = sweeps.compare(cube)["mixtures"][name].rms_db
    np.testing.assert_allclose(gaps.sel(theory=["paper", "lag"]), [paper, lag], rtol=0.03, atol=0.03)


def test_fig2_with_the_step_sizes_of_the_text_diverges_rarely(run_study):
    cube = run_study(sweeps.Study.load("fig2", ["trials=12000", *TEXT_STEP_SIZES]))
    assert float(cube["mixtures/mix_lms"].p_diverged) == pytest.approx(0.015, abs=0.005)
