"""The projection of a mixture's weights onto the limits of `clip`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sweeps
from mixture.rules.clipping import clip_weights
from tests.support import reference
from tests.support.signals import generate_white_signals
from tests.support.studies import make_small_study


@given(
    st.lists(st.floats(-3, 3), min_size=1, max_size=6),
    st.sampled_from([(0, 1), (0.1, 0.8), (-0.5, 0.5), (0, np.inf), (-np.inf, 0.6), (-1e50, 1e50), (0.125, 0.5)]),
)
def test_clip_weights_with_the_affine_constraint_is_the_euclidean_projection(beta, limits):
    expected = reference.project_weights(np.array([beta]), *limits, True)[0]
    weights = np.array(beta)
    clip_weights(weights, *limits, True)
    np.testing.assert_allclose(weights, expected, atol=1e-9)


@pytest.mark.parametrize("field", ["real", "complex"])
def test_clip_with_the_affine_constraint_also_bounds_the_last_weight(run_study, field):
    filters = {name: {"rule": "lms", "mu": mu} for name, mu in (("a", 0.05), ("b", 0.01), ("c", 0.002))}
    settings = {"rule": "lms", "mu": 0.2, "clip": [0.1, 0.8]}
    signal = {"system": reference.SYSTEM, "noise_variance": 0.1, "field": field}
    study = make_small_study(trials=40, signal=signal, filters=filters, mixtures={"mix": settings | {"m": [2, 3]}})
    mixture = run_study(study)["mixtures/mix"]
    u, noise = generate_white_signals(40, 200, 7, field == "complex", 0.1)
    z = reference.simulate_members(filters.values(), reference.SYSTEM, u, noise)
    for member_count in (2, 3):
        excess_error, beta = reference.simulate_mixture(settings, z[..., : member_count + 1], noise)
        assert (1 - beta.real.sum(axis=-1)).min() == pytest.approx(max(0.1, 1 - 0.8 * (member_count - 1)))
        expected = reference.average_windows((abs(excess_error) ** 2).mean(1), 10)
        np.testing.assert_allclose(mixture.emse.sel(mix_m=member_count), expected, rtol=1e-8)


def test_start_outside_the_clip_limits_is_rejected():
    with pytest.raises(sweeps.InputError, match="lie outside it"):
        make_small_study("mixtures.mix.start=0.8", "mixtures.mix.clip=[0.5,1]")


def test_start_and_clip_can_be_axes(run_study):
    study = make_small_study(
        "mixtures.mix.start={linear=[0,1],num=3}",
        "mixtures.mix.clip=[[0,1],[-1,2]]",
        "mixtures.mix.mu=0",
        "mixtures.mix.rule=[lms,convex]",
    )
    mixture = run_study(study)["mixtures/mix"]
    assert mixture.mix_clip.values.tolist() == ["0..1", "-1..2"]
    assert abs(mixture.weight.sel(member="fast") - mixture.mix_start).max() < 1e-12
