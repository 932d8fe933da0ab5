"""`CubeInfo`, on new cubes and on those of earlier releases."""

import subprocess
import sys
import tarfile

import pytest

import sweeps
from sweeps.schema.cube_info import CoordinateOwner, CubeInfo, CubeKind
from tests.support.paths import STORED_RELEASES
from tests.support.studies import make_small_study


@pytest.fixture(scope="module")
def releases_directory(tmp_path_factory):
    """The output directories of release 0.2.0, and that of 0.1.0 as `format-1`."""
    directory = tmp_path_factory.mktemp("releases")
    for name, destination in (("release-0.2.0", directory), ("format-1", directory / "format-1")):
        with tarfile.open(STORED_RELEASES / f"{name}.tar.xz") as archive:
            archive.extractall(destination, filter="data")
    return directory


@pytest.fixture(scope="module")
def prefixed_cube(tmp_path_factory):
    """A cube in which the name of a member and those of two axes start with the name of the mixture."""
    study = make_small_study(
        trials=0,
        axes={"lms_forgetting": [0.98, 0.99], "lms_max_taps": [5000, 6000]},
        filters={
            "lms_fast": {"rule": "lms", "mu": [0.05, 0.1]},
            "slow": {"rule": "lms", "mu": "50 / lms_max_taps", "taps": 5},
        },
        mixtures={"lms": {"rule": "lms", "mu": "1 - lms_forgetting"}},
    )
    return sweeps.run(study, tmp_path_factory.mktemp("prefixed"))


def test_owner_of_a_coordinate_with_another_stages_prefix_is_exact(prefixed_cube):
    info = CubeInfo(prefixed_cube)
    assert info.get_owner("lms_fast_mu") == CoordinateOwner("lms_fast", "mu")
    assert info.get_owner("lms_mu") == CoordinateOwner("lms", "mu")
    for name in ("lms_forgetting", "lms_max_taps", "snr_db", "taps", "t"):
        assert info.get_owner(name) is None
    expected = {"lms_rule": "rule", "lms_mu": "mu", "lms_constraint": "constraint", "lms_m": "m"}
    assert info.get_stage_coordinates("lms") == expected


def test_find_longer_than_ignores_an_axis_that_is_not_a_length(prefixed_cube):
    info = CubeInfo(prefixed_cube)
    group = info.get_group("lms")
    assert not info.find_longer_than(group, 7).any()
    assert info.find_longer_than(group, 6).all()


def test_from_group_after_a_selection_and_a_deep_copy_returns_the_same_instance(prefixed_cube):
    info = CubeInfo(prefixed_cube)
    assert CubeInfo.from_group(info.get_group("lms").isel(lms_fast_mu=0).copy(deep=True)) is info


def test_cube_info_of_one_group_raises_input_error(prefixed_cube):
    with pytest.raises(sweeps.InputError, match="the whole cube"):
        CubeInfo(prefixed_cube["mixtures/lms"])


@pytest.mark.parametrize(
    ("name", "expected_kind", "expected_variable"),
    [
        ("format-1", CubeKind.SIMULATED, "emse"),
        ("recorded_input", CubeKind.SIMULATED, "emse"),
        ("theory_only", CubeKind.SIMULATED, "emse_theory"),
        ("applied", CubeKind.RECORDING, "erle"),
    ],
)
def test_stored_cube_has_its_kind_and_default_variable(releases_directory, name, expected_kind, expected_variable):
    info = CubeInfo(sweeps.open(releases_directory / name))
    assert info.kind is expected_kind
    assert info.default_variable == expected_variable


@pytest.mark.parametrize(
    ("name", "stage_name", "key"),
    [
        ("format-1", "mix", "forgetting"),
        ("custom_rule", "fast", "limit"),
        ("family", "bank", "count"),
        ("start_and_clip", "clipped", "clip"),
        ("applied", "slow", "taps"),
    ],
)
def test_stored_cube_has_an_owner_for_each_kind_of_key(releases_directory, name, stage_name, key):
    info = CubeInfo(sweeps.open(releases_directory / name))
    assert info.get_owner(f"{stage_name}_{key}") == (stage_name, key)


@pytest.mark.parametrize(("name", "expected"), [("recorded_noise", True), ("noises", False), ("format-1", False)])
def test_mse_is_measured_only_under_a_recorded_noise(releases_directory, name, expected):
    info = CubeInfo(sweeps.open(releases_directory / name))
    assert bool(info.find_measured_mse(info.get_group(info.stage_names[0])).any()) is expected


def test_compare_query_and_map_of_a_finished_cube_do_not_import_numba(releases_directory):
    script = """
import sys, sweeps
sweeps.compare(sys.argv[1], on="mse")
sweeps.query(sys.argv[1], group="fast", minimize="emse_final")
sweeps.stability_map(sys.argv[1], "noise", "field", group="fast")
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, releases_directory / "noises"], check=True)
