"""Fixtures for the tests that read recordings."""

import numpy as np
import pytest
import soundfile

from tests.support.reference import SYSTEM


@pytest.fixture
def recordings(tmp_path, monkeypatch):
    """Write far.wav, which pauses once, and its noisy echo mic.wav in a new working directory. Return their samples.

    Both have 40,003 samples at 8 kHz.
    """
    monkeypatch.chdir(tmp_path)
    sample_count = 40_003
    rng = np.random.default_rng(0)
    far = 0.1 * rng.standard_normal(sample_count)
    far[15_000:20_000] = 0
    microphone = np.convolve(far, SYSTEM)[:sample_count] + 1e-3 * rng.standard_normal(sample_count)
    soundfile.write("far.wav", far, 8000, "PCM_16")
    soundfile.write("mic.wav", microphone, 8000, "PCM_16")
    return soundfile.read("far.wav")[0], soundfile.read("mic.wav")[0]
