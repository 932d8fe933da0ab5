"""The keys of a noise class are part of a study as soon as the class is registered."""

import dataclasses
import re

import pytest

import sweeps
from mixture.signals.keys import POWER_UNITS, declare_number
from mixture.signals.noise.gaussian import GaussianNoise
from mixture.signals.registry import NOISE_DISTRIBUTIONS, SIGNAL_KEYS, collect_keys
from mixture.types import ParameterSpec
from sweeps.common.signal_keys import is_signal_parameter
from tests.support.studies import make_small_study


class BurstNoise(GaussianNoise):
    """A noise with one required and one optional key. Only its theory differs from Gaussian noise."""

    name = "burst"
    keys = (
        declare_number(ParameterSpec("burst_probability", most=1), "probability of a burst"),
        declare_number(ParameterSpec("burst_variance", default=10.0), "variance of a burst", POWER_UNITS),
    )

    def compute_total_variance(self, variance):
        return variance + self.get_parameter("burst_probability") * self.get_parameter("burst_variance")


@pytest.fixture(autouse=True)
def register_burst_noise(monkeypatch):
    """Add to the registry what listing the class in `mixture.signals.noise` would add."""
    monkeypatch.setitem(NOISE_DISTRIBUTIONS, BurstNoise.name, BurstNoise)
    noise_key = dataclasses.replace(SIGNAL_KEYS["noise"], choices=tuple(NOISE_DISTRIBUTIONS))
    for name, key in (collect_keys([BurstNoise]) | {"noise": noise_key}).items():
        monkeypatch.setitem(SIGNAL_KEYS, name, key)


def test_noise_key_as_an_axis_affects_only_the_cells_of_its_noise():
    grid = make_small_study("signal.noise=[gaussian,burst]", "signal.burst_probability=[0.1,0.2]").grid
    assert grid.get_signal_sizes() == {"noise": 2, "burst_probability": 2}
    signals = grid.signal.build_signals(grid.get_signal_sizes())
    assert signals[0] == signals[1]
    assert [dict(signal.parameters) for signal in signals[2:]] == [
        {"burst_probability": 0.1},
        {"burst_probability": 0.2},
    ]


def test_noise_key_as_an_expression_follows_another_axis():
    overrides = ["signal.burst_probability=[0.1,0.5]", "signal.burst_variance=1/burst_probability"]
    signal = make_small_study("signal.noise=burst", *overrides).grid.signal
    assert signal.parameters["burst_variance"].values.tolist() == [10, 2]


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        (["signal.burst_variance=1"], 'signal.burst_variance: only noise = "burst" uses this key'),
        (["signal.noise=burst"], 'signal.burst_probability: noise = "burst" requires this key'),
        (["signal.noise=burst", "signal.burst_probability=2"], "signal.burst_probability: must be at most 1, not 2"),
        (["signal.burst_probabilty=0.1"], "unknown key. Did you mean 'burst_probability'?"),
        (["signal.noise=brust"], "Did you mean 'burst'?"),
    ],
)
def test_noise_key_unused_missing_or_invalid_is_reported(overrides, expected_message):
    with pytest.raises(sweeps.InputError, match=re.escape(expected_message)):
        make_small_study(*overrides)


def test_noise_keys_given_or_default_are_described_coordinates_of_the_cube(run_study):
    study = make_small_study("trials=0", "signal.noise=burst", "signal.burst_probability=[0.1,0.2]", mixtures={})
    group = run_study(study)["filters/fast"]
    assert group.burst_probability.values.tolist() == [0.1, 0.2]
    assert group.burst_probability.attrs == {"long_name": "probability of a burst", "units": "1"}
    assert group.burst_variance.item() == 10
    assert group.burst_variance.attrs == {"long_name": "variance of a burst", "units": POWER_UNITS}
    assert "noise_power" in group
    assert is_signal_parameter("burst_probability")
