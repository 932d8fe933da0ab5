"""A cube reads the same through `sweeps.open` and plain xarray, and never gives the values of another run."""

import warnings

import numpy as np
import pytest
import xarray as xr

import sweeps
from tests.support.cubes import assert_same_cube
from tests.support.studies import make_small_study


def test_plain_xarray_opens_the_cube_without_a_warning(tmp_path):
    study = make_small_study("signal.field=[real,complex]", "filters.fast.mu=[0.1]")
    expected = sweeps.run(study, tmp_path)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        cube = xr.open_datatree(tmp_path / "cube.zarr", engine="zarr").load()
    assert_same_cube(expected, cube, rtol=0)
    mixture = cube["mixtures/mix"]
    assert mixture.emse.sel(field="complex", fast_mu=0.1).shape == (20,)
    assert (mixture.coords["mix_mu"], mixture.coords["slow_mu"], mixture.coords["snr_db"]) == (0.02, 0.01, 10)
    assert all({"long_name", "units"} <= variable.attrs.keys() for variable in mixture.data_vars.values())
    assert cube.attrs["format_version"] == 1
    (tmp_path / "restored.toml").write_text(cube.attrs["study"])
    assert sweeps.Study.load(tmp_path / "restored.toml").to_dict() == study.to_dict()


def test_lazy_cube_after_later_runs_gives_its_own_values_or_an_error(tmp_path):
    loaded_cube = sweeps.run(make_small_study(), tmp_path)
    lazy_cube = sweeps.open(tmp_path / "cube.zarr")
    sweeps.run(make_small_study("seed=1"), tmp_path)
    np.testing.assert_array_equal(lazy_cube["mixtures/mix"].emse, loaded_cube["mixtures/mix"].emse)
    sweeps.run(make_small_study("seed=2"), tmp_path)
    with pytest.raises(sweeps.SweepsError, match="replaced this cube"):
        lazy_cube["mixtures/mix"].mse.load()
    assert np.isfinite(loaded_cube["mixtures/mix"].mse).all()


def test_missing_chunk_is_reported_and_rebuilt(tmp_path):
    expected = sweeps.run(make_small_study(), tmp_path)
    (tmp_path / "cube.zarr/mixtures/mix/emse/c.0").unlink()
    with pytest.raises(sweeps.SweepsError, match="missing"):
        sweeps.open(tmp_path)["mixtures/mix"].emse.load()
    assert_same_cube(sweeps.run(make_small_study(), tmp_path), expected)
