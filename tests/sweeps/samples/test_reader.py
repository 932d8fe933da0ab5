"""The behavior that all formats share: paths, limits, resampling, and arrays passed from Python."""

import tracemalloc

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

from sweeps.common.errors import InputError
from sweeps.samples.reader import read_samples, validate_samples
from tests.support.sample_files import COMPLEX_TAPS, NOISE, SHORT_TAPS, read_file, save_arrays


def test_path_expands_home_and_must_name_a_file(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "home.dat").write_text("1 2")
    assert read_samples("--input", "~/home.dat", tmp_path / "other", 9).values.tolist() == [1, 2]
    for raw_value, message in [
        ("missing.wav", "no file at"),
        (".", "no file at"),
        ({}, "file: missing"),
        (3, "path, not 3"),
    ]:
        with pytest.raises(InputError, match=message):
            read_samples("--input", raw_value, tmp_path, 9)


@pytest.mark.parametrize("name", ["bad.wav", "bad.npy", "bad.npz", "bad.mat"])
@pytest.mark.parametrize("content", [b"", b"0.25\n" * 50])
def test_file_that_contradicts_its_suffix_is_rejected(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match="damaged, or is not"):
        read_file(tmp_path / name)


@pytest.mark.parametrize("name", ["long.wav", "long.npy", "long.npz", "long.mat"])
def test_file_above_the_limit_is_rejected_without_loading(tmp_path, name):
    silence = np.zeros(10**6, np.int16)
    path = tmp_path / name
    if path.suffix == ".wav":
        soundfile.write(path, silence, 8000)
    elif path.suffix == ".npy":
        np.save(path, silence)
    else:
        save_arrays(path, x=silence)
    read_file(path, length=1)  # Import the format's library before memory is traced.
    tracemalloc.start()
    with pytest.raises(InputError, match=r"1,000,000 samples exceeds the limit of 100\..*length = 100"):
        read_file(path, max_samples=100)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < silence.nbytes / 2
    assert len(read_file(path, max_samples=100, length=100).values) == 100


@pytest.mark.parametrize("rate", [16000, 44100, 96000])
def test_resampling_preserves_amplitude_or_gain(tmp_path, rate):
    def generate_tone(rate):
        return 0.5 * np.sin(2 * np.pi * 1000 * np.arange(rate // 10) / rate)

    def compute_frequency_response(taps, rate):
        return np.exp(-2j * np.pi * np.outer([0, 1000, 4000], np.arange(len(taps))) / rate) @ taps

    soundfile.write(tmp_path / "tone.wav", generate_tone(48000), 48000, "DOUBLE")
    recording = read_file(tmp_path / "tone.wav", rate=rate, is_response=False)
    assert recording.rate == rate
    assert_allclose(recording.values[50:-50], generate_tone(rate)[50:-50], atol=2e-3)
    prefix = read_file(tmp_path / "tone.wav", rate=rate, length=101, max_samples=101, is_response=False)
    assert_allclose(prefix.values, recording.values[:101], rtol=0, atol=1e-14)
    with pytest.raises(InputError, match=f"{rate // 10:,} samples exceeds the limit"):
        read_file(tmp_path / "tone.wav", rate=rate, max_samples=rate // 10 - 1)

    room = np.pad(SHORT_TAPS, 100)
    soundfile.write(tmp_path / "room.wav", room, 48000)
    taps = read_file(tmp_path / "room.wav", rate=rate, is_response=True).values
    assert_allclose(compute_frequency_response(taps, rate), compute_frequency_response(room, 48000), rtol=0.01)


def test_rate_without_source_rate_does_not_resample(tmp_path):
    np.save(tmp_path / "h.npy", SHORT_TAPS)
    assert read_file(tmp_path / "h.npy").rate is None
    samples = read_file(tmp_path / "h.npy", rate=8000, is_response=True)
    assert (samples.values.tolist(), samples.rate) == (SHORT_TAPS, 8000)


@pytest.mark.parametrize("dtype", [np.int16, np.int32, ">i2"])
def test_integers_become_unscaled_floats(tmp_path, dtype):
    counts = np.array([-32768, 32767, 1], dtype)
    np.save(tmp_path / "counts.npy", counts)
    paths = [tmp_path / "counts.npy", save_arrays(tmp_path / "counts.mat", x=counts)]
    file_values = [read_file(path).values for path in paths]
    for values in (validate_samples("input", counts), *file_values):
        assert (values * values).tolist() == [32768**2, 32767**2, 1]


def test_array_becomes_a_contiguous_vector():
    values = validate_samples("input", np.array([COMPLEX_TAPS, SHORT_TAPS], np.complex64).T[:, :1])
    assert values.dtype == np.complex128 and values.flags.c_contiguous
    assert_array_equal(values, COMPLEX_TAPS)
    assert np.shares_memory(validate_samples("input", NOISE), NOISE)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([], "no samples"),
        (0.5, "not 0.5"),
        (np.ones((4, 2)), r"shape \(4, 2\)"),
        ([[1, 2], [3]], "unequal"),
        (["1", "2"], "expected numbers"),
        ([1, None], "expected numbers"),
        ([1, 2, complex(0, np.nan)], "sample 2 .* NaN"),
        (np.ma.array(SHORT_TAPS, mask=[0, 1, 0]), "sample 1 is masked"),
    ],
)
def test_invalid_array_is_rejected(values, message):
    with pytest.raises(InputError, match=f"^input: .*{message}"):
        validate_samples("input", values)
