"""Array-like Python values are equivalent to lists and numbers."""

import array
import copy

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import sweeps
from tests.support.studies import SMALL_STUDY


@pytest.mark.parametrize(
    "convert",
    [
        lambda values: pd.Series(values, index=[7, 3]),
        pd.Index,
        pd.array,
        xr.DataArray,
        lambda values: dict(enumerate(values)).values(),
    ],
)
def test_array_like_axis_equals_a_list(convert):
    axes = {"mu": [0.1, 0.2], "taps": [4, 8], "rule": ["lms", "nlms"]}
    document = copy.deepcopy(SMALL_STUDY)
    document["filters"]["fast"] = {key: convert(values) for key, values in axes.items()}
    expected = sweeps.Study(SMALL_STUDY | {"filters": SMALL_STUDY["filters"] | {"fast": axes}})
    assert sweeps.Study(document).to_toml() == expected.to_toml()


def test_array_like_system_recording_and_scalar_equal_builtin_values():
    recording = np.random.default_rng(0).standard_normal(500)
    builtin_values = {"signal.system": [0.5, 0.25], "signal.input": recording, "filters.fast.mu": 0.125}
    array_likes = {
        "signal.system": array.array("d", [0.5, 0.25]),
        "signal.input": pd.Series(recording),
        "filters.fast.mu": xr.DataArray(0.125),
    }
    assert (
        sweeps.Study.load(SMALL_STUDY, array_likes).to_toml()
        == sweeps.Study.load(SMALL_STUDY, builtin_values).to_toml()
    )
