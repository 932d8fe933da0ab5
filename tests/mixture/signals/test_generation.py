"""The backends' generators: the CPU's specializations, and the components' contract."""

import dataclasses
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy.signal import lfilter

from mixture.backends.cpu.kernels.components import compile_scalar_function
from mixture.signals.inputs import InputFilter, Recording
from mixture.signals.noise import NOISE_DISTRIBUTIONS
from mixture.signals.scenarios import SCENARIOS
from mixture.signals.spec import Change, Signal
from tests.mixture.signals import custom_components
from tests.mixture.signals.custom_components import AutoregressiveNoise, Equalization
from tests.support.paths import REPOSITORY_ROOT
from tests.support.signals import run_generator


def make_signal(taps, is_complex, **fields):
    return Signal(tuple(np.linspace(1, -0.5, taps)), 0.1, is_complex=is_complex, steps=150, **fields)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("taps", [1, 6, 7])
def test_white_kernel_equals_the_general_kernel(taps, is_complex):
    signal = make_signal(taps, is_complex)
    for actual, expected in zip(run_generator(signal, 2), run_generator(signal, 2, specialize=False), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-14)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("max_segment_length", [1, 7, 30])
@pytest.mark.parametrize("taps", [1, 6, 45])
def test_five_output_kernel_equals_the_general_kernel(taps, max_segment_length, is_complex):
    signal = make_signal(taps, is_complex, delay_line=True, changes=(Change(53, (0.5,), 2.0, 0.1),))
    actual = run_generator(signal, max_segment_length=max_segment_length)
    expected = run_generator(signal, max_segment_length=max_segment_length, specialize=False)
    np.testing.assert_allclose(actual.targets, expected.targets, rtol=0, atol=1e-13)
    products = expected.regressors * expected.reference_weights
    np.testing.assert_allclose(expected.targets, products.sum(axis=-1), rtol=0, atol=1e-13)


@pytest.mark.parametrize(
    "fields",
    [
        {"input_model": InputFilter((1.0, 0.6), (2.0, -1.2, 0.8)), "noise": "laplace", "drift": 1e-3},
        {"input_model": Recording.from_samples(np.arange(37.0)), "noise": Recording.from_samples(np.arange(23.0))},
    ],
    ids=["filtered", "recorded"],
)
def test_samples_with_any_segment_length_are_equal(fields):
    signal = make_signal(5, False, delay_line=True, **fields)
    short_segments = run_generator(signal, 2, max_segment_length=1)
    long_segments = run_generator(signal, 2, max_segment_length=30)
    for actual, expected in zip(short_segments, long_segments, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-14)


def test_scalar_function_is_pickled_by_name():
    """Otherwise its kernel would miss Numba's disk cache in every process."""
    function = compile_scalar_function(NOISE_DISTRIBUTIONS["uniform"].make_sample_generator)
    assert pickle.loads(pickle.dumps(function)) is function


@pytest.fixture
def custom_signal(monkeypatch):
    monkeypatch.setitem(NOISE_DISTRIBUTIONS, AutoregressiveNoise.name, AutoregressiveNoise)
    monkeypatch.setitem(SCENARIOS, Equalization.name, Equalization)
    return custom_components.SIGNAL


def test_custom_noise_and_scenario_on_the_cpu_match_scipy(custom_signal):
    identification = dataclasses.replace(custom_signal, noise="gaussian", scenario="identification", parameters=())
    source = run_generator(identification, 2)
    actual = run_generator(custom_signal, 2)
    received = source.targets + lfilter([1], [1, -custom_components.POLE], source.noises, axis=0)
    for lag in range(custom_signal.taps):
        expected = lfilter(np.eye(lag + 1)[lag], [1], received, axis=0)
        np.testing.assert_allclose(actual.regressors[..., lag], expected, rtol=0, atol=1e-13)
    delay = custom_components.DELAY
    np.testing.assert_allclose(actual.targets[delay:], source.regressors[:-delay, :, 0], rtol=0, atol=1e-13)
    assert (actual.reference_weights == custom_components.REFERENCE_WEIGHTS).all()
    assert not actual.noises.any()


def test_custom_noise_and_scenario_in_the_cuda_simulator_match_the_cpu(custom_signal, tmp_path):
    command = [sys.executable, "-m", custom_components.__name__, tmp_path / "samples.npy"]
    subprocess.run(command, cwd=REPOSITORY_ROOT, env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}, check=True)
    expected = np.column_stack([values[:, custom_components.CUDA_TRIAL] for values in run_generator(custom_signal)])
    np.testing.assert_allclose(np.load(tmp_path / "samples.npy"), expected, rtol=0, atol=1e-5)
