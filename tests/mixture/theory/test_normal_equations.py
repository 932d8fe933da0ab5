"""The optimal weights of a mixture, and their excess error."""

import numpy as np
import pytest

import sweeps
from mixture.graph.stages import to_member_weights
from mixture.theory.normal_equations import WeightBasis
from tests.support import reference
from tests.support.studies import make_small_study


@pytest.mark.parametrize("is_affine", [True, False])
@pytest.mark.parametrize("member_count", [2, 4])
def test_normal_equations_in_either_basis_match_least_squares(is_affine, member_count):
    trial_count = 50
    z = reference.draw_gaussian(np.random.default_rng(0), (3, trial_count, member_count + 1), True)
    moments = np.einsum("tni,tnj->tij", z.conj(), z)[None] / trial_count
    basis = WeightBasis(member_count, is_affine)
    equations = basis.build_normal_equations(moments, np.array([trial_count], float))
    *_, expected_beta, expected_error = reference.solve_normal_equations(z, is_affine)
    weights = basis.compute_member_weights(equations.optimal_weights)
    np.testing.assert_allclose(weights[0], to_member_weights(expected_beta, is_affine).real, atol=1e-12)
    np.testing.assert_allclose(equations.optimal_error[0, 1:], expected_error[1:], rtol=1e-10)


def test_converged_mixture_with_fixed_noise_is_the_same_at_every_snr(run_study):
    mixtures = {"mix": {"rule": "rls", "forgetting": 0.9, "constraint": "unconstrained"}}
    overrides = ["signal.snr_db=[40,90,110]", "steps=1000", "trials=1000", "filters.slow.mu=0.05"]
    cube = run_study(make_small_study(*overrides, mixtures=mixtures))
    mixture = cube["mixtures/mix"].dataset.sel(t=slice(800, None))
    for name in ("emse_optimal", "weight_optimal", "emse_theory"):
        np.testing.assert_allclose(mixture[name][1:], mixture[name][[0, 0]], rtol=0.02, atol=1e-3, err_msg=name)


def test_optimal_error_without_noise_never_exceeds_the_best_member(run_study):
    signal = {"system": reference.SYSTEM, "noise_variance": 0}
    study = make_small_study("mixtures.mix.constraint=[affine,unconstrained]", signal=signal, steps=3000)
    mixture = run_study(study)["mixtures/mix"]
    assert (mixture.emse_optimal <= mixture.emse_best_member * (1 + 1e-12)).all()
    assert (mixture.gap.sel(term="lag") >= 0).all()


@pytest.mark.parametrize("trials", [32, 100, 1000])
def test_step_bound_and_optimal_error_do_not_depend_on_the_trial_count(run_study, trials):
    study = sweeps.Study.load("fig5", {"seed": list(range(12))})
    predicted = run_study(sweeps.Study.load(study, {"trials": 0}))["mixtures/mix"]
    simulated = run_study(sweeps.Study.load(study, {"trials": trials}))["mixtures/mix"]
    assert float(simulated.mu_bound.mean() / predicted.mu_bound.mean()) == pytest.approx(1, abs=0.04)
    assert float((simulated.emse_optimal / predicted.emse_optimal).mean()) == pytest.approx(1, abs=0.03)
