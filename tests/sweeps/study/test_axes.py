"""Lists, ranges, expressions, `along` and families, and the axes that they give the cube."""

import numpy as np
import pytest

from tests.support.cubes import assert_same_group
from tests.support.studies import SMALL_STUDY, make_small_study


def test_axes_from_ranges_and_lists_are_rounded_and_keep_their_order(run_study):
    cube = run_study(
        make_small_study(
            "filters.fast.mu={linear=[0.01,0.07],num=7}",
            "signal.snr_db=[10,0,5]",
            "filters.slow.mu=fast_mu/10",
        )
    )
    mix = cube["mixtures/mix"]
    assert mix.fast_mu.values.tolist() == [0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.07]
    assert mix.snr_db.values.tolist() == [10, 0, 5]
    assert mix.slow_mu.sel(fast_mu=0.07) == 0.007
    single_cell = run_study(make_small_study("filters.fast.mu=0.03", "signal.snr_db=0", "filters.slow.mu=0.003"))
    assert_same_group(single_cell["mixtures/mix"], mix.dataset.sel(fast_mu=0.03, snr_db=0))


def test_family_with_expression_and_along_equals_explicit_filters(run_study):
    axes = {"m": [2, 4], "span": [10, 100], "reading": ["caption", "text"]}
    filters = {
        "bank": {"count": "m", "rule": "lms", "mu": "0.1 / span ** (i / (m - 1))"},
        "last": {"rule": "nlms", "mu": 0.3},
    }
    mixtures = {"mix": {"rule": "lms", "mu": {"along": "reading", "values": [0.012, 0.006]}}}
    cube = run_study(make_small_study(axes=axes, filters=filters, mixtures=mixtures))
    bank = cube["filters/bank"].dataset
    mix = cube["mixtures/mix"].dataset
    assert mix.emse.dims == ("m", "span", "reading", "t")
    np.testing.assert_array_equal(bank.bank_mu.sel(m=2, span=100), [0.1, 0.001, np.nan, np.nan])
    assert (bank.emse.notnull() == (bank.member < bank.m)).all()
    explicit_filters = {"a": {"rule": "lms", "mu": 0.1}, "b": {"rule": "lms", "mu": 0.001}, "last": filters["last"]}
    expected = run_study(make_small_study("mixtures.mix.mu=0.006", filters=explicit_filters))["mixtures/mix"]
    cell = mix.sel(m=2, span=100, reading="text")
    members = ["bank[0]", "bank[1]", "last"]
    assert_same_group(expected, cell.sel(member=members, member_2=members))
    assert cell.weight.sel(member=["bank[2]", "bank[3]"]).isnull().all()


def test_variables_in_a_sweep_have_only_the_axes_that_they_depend_on(run_study):
    filters = SMALL_STUDY["filters"] | {"third": {"rule": "lms", "mu": [0.02, 0.03]}}
    mixtures = {
        "mix": {
            "rule": ["lms", "rls"],
            "mu": [0.01, 0.02],
            "forgetting": 0.9,
            "m": 2,
            "constraint": ["affine"],
        }
    }
    cube = run_study(
        make_small_study("filters.fast.mu=[0.1,0.05]", "signal.snr_db=[0,10]", filters=filters, mixtures=mixtures)
    )
    mix = cube["mixtures/mix"]
    member_set_axes = ("snr_db", "fast_mu")
    assert cube["filters/slow"].emse.dims == ("snr_db", "t")
    assert mix.emse.dims == (*member_set_axes, "mix_rule", "mix_mu", "mix_constraint", "t")
    assert mix.cross_emse.dims == (*member_set_axes, "t", "member", "member_2")
    assert mix.emse_optimal.dims == (*member_set_axes, "mix_constraint", "t")
    assert mix.mu_bound.dims == (*member_set_axes, "mix_rule", "mix_constraint")
    assert mix.noise_variance.dims == ()
    np.testing.assert_array_equal(*mix.emse.sel(mix_rule="rls").transpose("mix_mu", ...))


@pytest.mark.parametrize(
    ("signal", "expected_powers"), [({"system": [[1], [1, 2, 2]]}, [1, 9]), ({"taps": [3, 50]}, [1, 1])]
)
def test_system_axis_listed_or_random_has_the_expected_norms(run_study, signal, expected_powers):
    filters = {"constant": {"rule": "lms", "mu": 0}}
    cube = run_study(make_small_study(signal=signal | {"snr_db": 0}, filters=filters, mixtures={}))
    np.testing.assert_allclose(cube["filters/constant"].msd[:, 0], expected_powers)
    np.testing.assert_allclose(cube["filters/constant"].noise_variance, expected_powers)


def test_expression_that_names_a_later_axis_is_evaluated():
    grid = make_small_study("filters.fast.mu=mix_mu*2", "mixtures.mix.mu=[0.01,0.02]").grid
    mu = grid.filters["fast"].parameters["mu"]
    assert mu.dims == ("mix_mu",)
    assert mu.values.tolist() == [0.02, 0.04]


def test_noise_that_names_an_axis_follows_its_labels():
    grid = make_small_study("axes.distribution=[uniform,Laplace]", "signal.noise=distribution").grid
    signals = grid.signal.build_signals(grid.get_signal_sizes())
    assert [signal.noise for signal in signals] == ["uniform", "laplace"]
    assert grid.free_keys == {}
