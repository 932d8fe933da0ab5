"""The table of keys, and the validation and construction of a signal from their values."""

import pickle
import subprocess
import sys

import pytest

import sweeps
from mixture.signals.builder import InvalidSignalError, build_signal, validate_selection
from mixture.signals.keys import Role, declare_number
from mixture.signals.noise import NOISE_DISTRIBUTIONS, Noise
from mixture.signals.registry import SIGNAL_KEYS, collect_keys
from mixture.types import ParameterSpec
from tests.support.paths import REPOSITORY_ROOT
from tests.support.studies import make_small_study

VALUES = {"system": (1.0,), "noise_variance": 0.1}


class ShapedNoise(Noise):
    name = "shaped"
    keys = (
        declare_number(ParameterSpec("shape"), "shape of the noise"),
        declare_number(ParameterSpec("skew", default=1.0), "skew of the noise"),
    )


@pytest.fixture
def shaped_noise(monkeypatch):
    monkeypatch.setitem(NOISE_DISTRIBUTIONS, ShapedNoise.name, ShapedNoise)
    for key in ShapedNoise.keys:
        monkeypatch.setitem(SIGNAL_KEYS, key.name, collect_keys([ShapedNoise])[key.name])


def test_component_key_in_the_table_has_its_role_and_component():
    key = collect_keys([ShapedNoise])["shape"]
    assert (key.role, key.component) == (Role.NOISE, "shaped")


def test_component_key_with_a_duplicate_name_raises():
    with pytest.raises(ValueError, match="ShapedNoise declares the key 'shape'"):
        collect_keys([ShapedNoise, ShapedNoise])


@pytest.mark.usefixtures("shaped_noise")
def test_component_parameters_change_the_hash_unless_default_or_unused():
    def encode(**values):
        return build_signal(VALUES | values, [], 10).encode()

    expected = encode(noise="shaped", shape=0.0)
    assert encode(noise="shaped", skew=1.0, shape=-0.0) == expected
    assert encode(noise="shaped", shape=2.0) != expected
    assert encode(noise="shaped", shape=0.0, skew=2.0) != expected
    assert encode(noise="gaussian", shape=2.0) == encode()


@pytest.mark.usefixtures("shaped_noise")
def test_component_coefficients_by_default_are_its_parameters():
    signal = build_signal(VALUES | {"noise": "shaped", "shape": 2}, [], 10)
    assert signal.noise_component.compute_coefficients() == [2.0, 1.0]


@pytest.mark.usefixtures("shaped_noise")
def test_component_key_if_missing_or_unused_raises():
    validate_selection({"snr_db": (), "noise": ["gaussian", "shaped"], "shape": ()})
    with pytest.raises(InvalidSignalError, match=r'signal\.shape: noise = "shaped" requires this key'):
        validate_selection({"snr_db": (), "noise": ["gaussian", "shaped"]})
    with pytest.raises(InvalidSignalError, match=r'signal\.skew: only noise = "shaped" uses this key'):
        validate_selection({"snr_db": (), "skew": ()})


def test_invalid_signal_error_after_pickling_keeps_its_message():
    assert str(pickle.loads(pickle.dumps(InvalidSignalError("system", "it is zero.")))) == "signal.system: it is zero."


def test_builder_import_does_not_load_numba():
    script = "import sys, mixture.signals.builder; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], cwd=REPOSITORY_ROOT, check=True)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["signal.correlation=1"], "must be below 1"),
        (["signal.correlation=0.5", "signal.input_filter={b=[1]}"], "Give only one"),
        (["signal.input_filter={b=[1],a=[1,-1.1]}"], "unstable"),
        (["signal.noise=gausian"], "Did you mean 'gaussian'"),
        (["signal.scenario=identifcation"], "Did you mean 'identification'"),
        (["signal.change={at=200,gain=2}"], "200 steps"),
        (["signal.change=[{at=20,gain=2},{at=10,gain=2}]"], "follows one at 20"),
        (["signal.change={at=20}"], "say what changes"),
        (["signal.change=[{at=20,gain=2},{at=30,gain=2}]", "signal.change.at=5"], "say which change"),
        (["filters.fast.rule=convex"], "mixtures only"),
        (["mixtures.mix.start=[0.5,0.6]"], "add up to 1"),
        (["mixtures.mix.start=[0.2,0.3,0.5]"], "3 weights for 2 members"),
        (["mixtures.mix.clip=[0.6,1]"], "outside it"),
        (["mixtures.mix.clip=[1,0]"], "the least and the greatest"),
        (["filters.fast.rule=apa", "filters.fast.order=1.5"], "whole number"),
    ],
    ids=str,
)
def test_study_with_an_invalid_value_reports_the_problem(run_study, overrides, message):
    with pytest.raises(sweeps.InputError, match=message):
        run_study(make_small_study(*overrides))
