"""Studies that vary the signal, for the tests of this package."""

import numpy as np

import sweeps
from tests.support.reference import SYSTEM

NOISE_VARIANCE = 0.05
OTHER_SYSTEM = [0.5, 0.1, -0.6, 0.3]
CHANGES = [{"at": 105, "system": OTHER_SYSTEM}, {"at": 200, "gain": -0.5}, {"at": 280, "noise_variance": 0.5}]


def make_study(signal, filters, trials=4000, steps=400, mixtures=None, window=20):
    """Build a study on `SYSTEM` and `NOISE_VARIANCE`. `signal` overrides those keys, or removes them with `None`."""
    signal = {"system": SYSTEM, "noise_variance": NOISE_VARIANCE} | signal
    signal = {key: value for key, value in signal.items() if value is not None}
    return sweeps.Study(
        trials=trials, steps=steps, window=window, signal=signal, filters=filters, mixtures=mixtures or {}
    )


def make_lms(mu, **keys):
    """Return the table of an LMS filter or mixture."""
    return {"rule": "lms", "mu": mu, **keys}


def to_decibels(ratio):
    """Convert a power ratio."""
    return 10 * np.log10(np.asarray(ratio))
