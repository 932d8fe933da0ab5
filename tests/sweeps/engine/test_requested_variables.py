"""Runs that request only some variables over time, with `keep`."""

import pytest

import sweeps
from sweeps.schema.variables import FILTER_VARIABLES, MIXTURE_VARIABLES
from tests.support.cubes import assert_same_group
from tests.support.studies import make_small_study
from tests.sweeps.engine.helpers import STEP_SIZE_AXES, count_shard_bytes

CURVE_NAMES = [name for name, spec in (FILTER_VARIABLES | MIXTURE_VARIABLES).items() if "t" in spec.extra_dimensions]


@pytest.fixture(scope="module")
def full_study():
    axes = ("signal.field=[real,complex]", "mixtures.mix.constraint=[affine,unconstrained]")
    return make_small_study(*STEP_SIZE_AXES, *axes)


@pytest.fixture(scope="module")
def full_cube(full_study, tmp_path_factory):
    return sweeps.run(full_study, tmp_path_factory.mktemp("full"))


@pytest.mark.parametrize("requested", [[], *([name] for name in CURVE_NAMES)], ids=str)
def test_keep_changes_no_value_and_stores_small_shards(tmp_path, full_study, full_cube, requested):
    cube = sweeps.run(sweeps.Study.load(full_study, {"keep": requested}), tmp_path)
    omitted = set(CURVE_NAMES) - set(requested)
    for path in cube.attrs["groups"]:
        assert set(cube[path].data_vars) == set(full_cube[path].data_vars) - omitted
        assert_same_group(cube[path], full_cube[path])
    moment_bytes = 8 * 200 * 3 * (6 + 9)
    if requested not in (["weight_variance"], ["weight"], ["gap"]):  # These need more accumulators than values.
        assert count_shard_bytes(tmp_path) <= 2 * cube.nbytes + moment_bytes


@pytest.mark.parametrize("requested", [[], ["emse"], ["weight"]], ids=str)
def test_views_of_a_reduced_cube_work_or_name_the_missing_variable(tmp_path, requested):
    cube = sweeps.run(sweeps.Study.load(make_small_study(*STEP_SIZE_AXES), {"keep": requested}), tmp_path)
    sweeps.report(cube, tmp_path / "report.html")
    assert sweeps.query(cube, minimize="emse_final").sizes["cell"] == 1
    assert sweeps.stability_map(cube, "fast_mu", "mix_mu").mu_ratio.notnull().all()
    for show in ("emse", "weight"):
        if show in requested:
            assert sweeps.plot(cube, show=show).axes[0].get_lines()
        else:
            with pytest.raises(sweeps.InputError, match=f"needs {show}"):
                sweeps.plot(cube, show=show)
    with pytest.raises(sweeps.InputError, match="emse_theory"):
        sweeps.compare(cube)


@pytest.mark.parametrize("override", ["keep=[esme]", "keep=3"])
def test_invalid_keep_is_reported_with_its_key(override):
    with pytest.raises(sweeps.InputError, match="keep"):
        make_small_study(override)
