"""Cubes that several tests of the views read and none changes."""

import numpy as np
import pytest

import sweeps
from tests.support.studies import make_small_study


@pytest.fixture(scope="package")
def small_cube(tmp_path_factory):
    """The small study, which has no axes."""
    return sweeps.run(make_small_study(), tmp_path_factory.mktemp("small"))


@pytest.fixture(scope="package")
def grid_cube(tmp_path_factory):
    """A grid over `snr_db`, `fast_mu` and `mix_mu`. Some trials diverge at fast_mu=0.33, and all at fast_mu=5."""
    study = make_small_study("signal.snr_db=[10,0]", "filters.fast.mu=[0.1,0.33,5]", "mixtures.mix.mu=[0.01,0.02,0.04]")
    return sweeps.run(study, tmp_path_factory.mktemp("grid"))


@pytest.fixture(scope="package")
def theory_cube(tmp_path_factory):
    """No trials, over `fast_mu`. The theory diverges at fast_mu=5."""
    return sweeps.run(make_small_study("filters.fast.mu=[0.1,5]", trials=0), tmp_path_factory.mktemp("theory"))


@pytest.fixture(scope="package")
def recording_cube(tmp_path_factory):
    """One filter applied to a recording, over `fast_mu`. It diverges at fast_mu=5."""
    generator = np.random.default_rng(0)
    input_signal = generator.standard_normal(2000)
    desired = 0.5 * input_signal + 0.01 * generator.standard_normal(2000)
    study = make_small_study(filters={"fast": {"rule": "lms", "mu": [0.005, 0.01, 0.02, 0.05, 5]}}, mixtures={})
    return sweeps.apply(study, input_signal, desired, tmp_path_factory.mktemp("recording"))
