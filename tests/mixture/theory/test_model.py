"""The `model` theory, against closed forms and against simulation."""

import numpy as np
import pytest

import sweeps
from tests.mixture.theory.cases import RULES_WITH_THEORY, THREE_FILTERS
from tests.support.studies import make_small_study


@pytest.mark.parametrize("field", ["real", "complex"])
def test_model_for_lms_and_nlms_is_exact(run_study, field):
    filters = THREE_FILTERS | {"d": {"rule": "nlms", "mu": 1.0, "eps": 3.0}}
    study = make_small_study(f"signal.field={field}", "signal.input_variance=0.5", trials=40_000, filters=filters)
    simulated_cube = run_study(study)
    for group in simulated_cube["filters"].values():
        assert (abs(group.emse - group.emse_theory[:, 0]) < 4 * group.emse_se).all()
    simulated = simulated_cube["mixtures/mix"]
    predicted = run_study(sweeps.Study.load(study, ["trials=0"]))["mixtures/mix"]
    expected = predicted.cross_emse.values
    scale = np.sqrt(np.einsum("tii,tjj->tij", expected, expected))
    assert (abs(simulated.cross_emse.values - expected) < 0.02 * scale).all()
    np.testing.assert_allclose(simulated.emse_theory.sel(theory="model"), predicted.emse_theory.sel(theory="model"))


def test_model_for_lms_matches_its_closed_form(run_study):
    curve = run_study(make_small_study(trials=0, window=1))["filters/fast"].emse_theory[:, 0]
    decay = 1 - 2 * 0.1 + 9 * 0.1**2
    steady_state = 0.1 * 7 * 0.3 / (2 - 9 * 0.1)
    np.testing.assert_allclose(curve, steady_state + (3 - steady_state) * decay ** np.arange(200), rtol=1e-9)


def test_model_for_every_pair_of_rules_is_within_a_db(run_study):
    filters = {
        "fast": {
            "rule": RULES_WITH_THEORY,
            "mu": {"along": "fast_rule", "values": [0.1, 0.9, 0.005, 0]},
            "forgetting": 0.95,
        },
        "slow": {
            "rule": RULES_WITH_THEORY,
            "mu": {"along": "slow_rule", "values": [0.01, 0.1, 0.001, 0]},
            "forgetting": 0.995,
        },
    }
    mixture = {"rule": ["lms", "rls"], "mu": 0.05, "forgetting": 0.97, "constraint": ["affine", "unconstrained"]}
    overrides = ["signal.field=[real,complex]", "signal.noise_variance=0.1", "trials=1000", "steps=1000"]
    cube = run_study(make_small_study(*overrides, filters=filters, mixtures={"mix": mixture}))
    comparison = sweeps.compare(cube, theory="model", start=35)
    assert all((comparison[path].rms_db < 1).all() for path in comparison.attrs["groups"])
