"""The small study that most tests start from."""

import copy

import sweeps
from tests.support.reference import SYSTEM

SMALL_STUDY = {
    "trials": 100,
    "steps": 200,
    "window": 10,
    "signal": {"system": SYSTEM, "noise_variance": 0.3, "snr_db": 10},
    "filters": {"fast": {"rule": "lms", "mu": 0.1}, "slow": {"rule": "lms", "mu": 0.01}},
    "mixtures": {"mix": {"rule": "lms", "mu": 0.02}},
}


def make_small_study(*overrides, **sections):
    """The small study with whole sections replaced, then with `--set` overrides."""
    return sweeps.Study.load(copy.deepcopy(SMALL_STUDY) | sections, overrides)
