"""Queries, against the same selections and reductions in xarray."""

import numpy as np
import pytest
import xarray as xr
from scipy.io import loadmat

import sweeps
from tests.support.studies import make_small_study


@pytest.fixture(scope="module")
def cube_path(tmp_path_factory):
    """The output directory of a cube that is stored in many chunks."""
    study = make_small_study(
        "signal.snr_db=[0,10]",
        "filters.fast.mu=[0.02,0.05,0.10000000000000002,0.3]",
        "mixtures.mix.mu={log=[0.003,0.3],num=5}",
        "steps=405",
        "trials=300",
        "mixtures.mix.rule=[lms,nlms]",
    )
    output_directory = tmp_path_factory.mktemp("cube")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sweeps.cube.layout.BLOCK_BYTES", 40_000)
        sweeps.run(study, output_directory)
    return output_directory


@pytest.fixture(scope="module")
def mixture(cube_path):
    return sweeps.open(cube_path)["mixtures/mix"].to_dataset().load()


def test_query_at_labels_and_ranges_selects_them(cube_path, mixture):
    at = {"fast_mu": 0.1, "mix_mu": "0.009:0.1", "snr_db": [10], "mix_rule": "LMS"}
    result = sweeps.query(cube_path, at, show="emse")
    np.testing.assert_array_equal(result.emse, mixture.emse.isel(fast_mu=2, mix_mu=[1, 2, 3], snr_db=[1], mix_rule=0))
    assert "p_diverged" in result


def test_query_without_a_group_infers_it_from_the_names_mentioned(run_study):
    mixtures = {"mix": {"rule": "lms", "mu": [0.01, 0.02]}, "other": {"rule": "rls", "forgetting": 0.9}}
    cube = run_study(make_small_study(mixtures=mixtures))
    for options in ({"at": {"mix_mu": 0.01}}, {"where": "mix_mu > 0"}, {"minimize": "emse", "by": "mix_mu"}):
        assert sweeps.query(cube, **options).attrs["group"] == "mix"
    with pytest.raises(sweeps.InputError, match="Choose a group: mix, other"):
        sweeps.query(cube)


def test_query_without_a_selection_keeps_every_axis(cube_path, mixture):
    np.testing.assert_array_equal(sweeps.query(cube_path).emse_final, mixture.emse_final)


@pytest.mark.parametrize(
    ("where", "compute_mask"),
    [
        ("p_diverged == 0", lambda group: group.p_diverged == 0),
        (
            "fast_mu == 0.1 and mix_rule != 'LMS'",
            lambda group: (group.fast_mu == group.fast_mu[2]) & (group.mix_rule != "lms"),
        ),
        (
            "0.05 <= fast_mu <= 0.1 or not settled",
            lambda group: group.fast_mu.isin(group.fast_mu[1:3]) | ~group.settled,
        ),
        ("mix_mu < mu_bound / 2", lambda group: group.mix_mu < group.mu_bound / 2),
        ("emse_final_db < -17", lambda group: group.emse_final < 10**-1.7),
        ("snr_db > 99", lambda group: group.snr_db > 99),
    ],
)
def test_query_with_where_keeps_the_matching_cells(cube_path, mixture, where, compute_mask):
    mask = compute_mask(mixture).broadcast_like(mixture.computed).transpose(*mixture.computed.dims).values
    result = sweeps.query(cube_path, where=where, show="emse,emse_optimal")
    np.testing.assert_array_equal(result.emse, mixture.emse.values[mask])
    np.testing.assert_array_equal(result.emse_optimal, mixture.emse_optimal.broadcast_like(mixture.emse).values[mask])


def test_query_with_minimize_finds_the_best_cell_for_each_signal(cube_path, mixture):
    early_emse = mixture.emse.sel(t=slice(0, 90)).mean("t")
    expected = early_emse.where(mixture.p_diverged == 0).min(["fast_mu", "mix_mu", "mix_rule"])
    result = sweeps.query(cube_path, minimize="emse", over=(0, 100))
    np.testing.assert_allclose(result.emse, expected)
    np.testing.assert_allclose(early_emse.sel({axis: result[axis] for axis in early_emse.dims}), result.emse)
    assert sweeps.query(cube_path, minimize="emse_final", by="none").sizes["cell"] == 1
    assert sweeps.query(cube_path, minimize="emse_final", by=["mix_rule", "snr_db"]).sizes["cell"] == 4


def test_ranking_by_a_quantity_that_excludes_diverged_trials_skips_their_cells(cube_path, run_study):
    filters = {"f": {"rule": "lmf", "mu": [0.001, 0.04]}}
    cube = run_study(make_small_study(signal={"taps": 7, "snr_db": 10}, filters=filters, mixtures={}))
    assert cube["filters/f"].p_diverged[cube["filters/f"].emse_final.argmin(...)] > 0
    assert sweeps.query(cube, minimize="emse_final").f_mu.item() == 0.001
    assert (sweeps.query(cube_path, maximize="emse_final").p_diverged == 0).all()
    assert (sweeps.query(cube_path, maximize="p_diverged").p_diverged > 0).all()
    empty_result = sweeps.query(cube_path, minimize="emse_final", where="p_diverged > 0")
    assert empty_result.sizes["cell"] == 0
    assert "No best cell for 2 of 2" in empty_result.attrs["note"]


def test_query_over_a_span_excludes_the_windows_that_it_cuts(cube_path, mixture):
    expected = (10 * mixture.emse.sel(t=390) + 5 * mixture.emse.sel(t=400)) / 15
    result = sweeps.query(cube_path, show="emse", over=(385, None))
    np.testing.assert_allclose(result.emse, expected)
    assert "steps 390 to 405" in result.attrs["note"]
    assert "steps 390 to 405" in result.emse.attrs["long_name"]


def test_derived_measures_equal_their_definitions(cube_path, mixture):
    result = sweeps.query(cube_path, {"theory": "lag"}, show="steps_to_converge,gain_db,gap_db")
    is_converged = abs(10 * np.log10(mixture.emse / mixture.emse_final)) <= 3
    np.testing.assert_array_equal(result.steps_to_converge, is_converged.idxmax("t").where(is_converged.any("t")))

    window_lengths = xr.DataArray([10, 10, 10, 10, 5], dims="t")
    best_member_emse = mixture.emse_best_member.sel(t=slice(360, None)).weighted(window_lengths).mean("t")
    np.testing.assert_allclose(result.gain_db, -10 * np.log10(mixture.emse_final / best_member_emse))

    rms_gap = sweeps.query(cube_path, {"theory": "lag"}, show="gap_db", over=(0, 400)).gap_db
    gap = 10 * np.log10(mixture.emse / mixture.emse_theory.sel(theory="lag").where(np.isfinite))[..., :40]
    is_finite = gap.notnull().all("t").values
    np.testing.assert_allclose(rms_gap.values[is_finite], np.sqrt((gap**2).mean("t")).values[is_finite])


def collect_points(result):
    return set(zip(result.steps_to_converge.values, result.emse_final.values, strict=True))


def is_dominated(point, points):
    return any(other != point and other[0] <= point[0] and other[1] <= point[1] for other in points)


def test_query_with_front_returns_every_nondominated_cell(cube_path):
    settled_cells = sweeps.query(cube_path, {"snr_db": 10}, show="steps_to_converge,emse_final", where="settled")
    points = collect_points(settled_cells)
    expected = {point for point in points if not is_dominated(point, points)}
    front = sweeps.query(cube_path, front=True)
    assert collect_points(front.isel(cell=front.snr_db == 10)) == expected
    assert len(expected) > 1


@pytest.mark.parametrize("options", [{"show": "all"}, {"minimize": "emse_final"}])
def test_query_result_after_export_reads_back_equal(cube_path, tmp_path, options):
    result = sweeps.query(cube_path, **options)
    sweeps.export(result, tmp_path / "out.nc")
    sweeps.export(result, tmp_path / "out.mat")
    netcdf = xr.load_dataset(tmp_path / "out.nc")
    matlab = loadmat(tmp_path / "out.mat", simplify_cells=True)
    for name, variable in result.variables.items():
        assert netcdf[name].dims == variable.dims
        assert str(netcdf[name].values.tolist()) == str(variable.values.tolist())
    np.testing.assert_array_equal(matlab["emse_final"], result.emse_final)
    assert matlab["dims"]["emse_final"].split() == list(result.emse_final.dims)
    assert list(matlab["mix_rule"]) == result.mix_rule.values.tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": {"fast_mu": 0.11}}, "Nearest: 0.02, 0.05, 0.1, 0.3"),
        ({"at": {"snr_db": "3:4"}}, "no value from 3 to 4"),
        ({"show": "emse_finl"}, "Did you mean 'emse_final'"),
        ({"where": "__import__('os')"}, "not allowed"),
        ({"where": "p_diverged = 0"}, "neither a number nor"),
        ({"where": "p_diverged"}, "not true or false"),
        ({"where": "mix_rule < 3"}, "can only be compared"),
        ({"where": "mix_rule == lms"}, "has no 'lms'"),
        ({"where": "mix_rule == 'lsm'"}, "Did you mean 'lms'"),
        ({"minimize": "weight"}, "also has the dimension member"),
        ({"minimize": "mix_rule"}, "not a number"),
        ({"minimize": "emse", "maximize": "emse"}, "only one"),
        ({"minimize": "emse", "by": "snr"}, "Did you mean 'snr_db'"),
        ({"show": "emse", "over": (0, 500)}, "not a span"),
        ({"show": "emse", "over": (12, 28)}, "no whole window of this cube. Widen it to 10:30"),
        ({"group": ["fast", "slow"]}, "one filter or mixture"),
    ],
)
def test_query_with_an_invalid_argument_raises_input_error(cube_path, options, message):
    with pytest.raises(sweeps.InputError, match=message):
        sweeps.query(cube_path, **options)
