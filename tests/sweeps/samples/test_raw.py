"""Raw PCM and IQ files, and SigMF recordings."""

import hashlib
import json
import tarfile

import numpy as np
import pytest

from tests.support.sample_files import (
    INTERLEAVED_IQ,
    IQ_SAMPLES,
    TAPS,
    get_error_message,
    read_file,
    read_values,
    write_text,
)


@pytest.mark.parametrize(
    ("dtype", "stored"),
    [
        ("<i2", np.multiply(TAPS, 2**15)),
        (">i2", np.multiply(TAPS, 2**15)),
        ("int32", np.multiply(TAPS, 2**31)),
        ("uint8", np.multiply(TAPS, 128) + 128),
        ("float32", TAPS),
    ],
)
def test_raw_samples_are_scaled_as_audio_is(tmp_path, dtype, stored):
    path = tmp_path / "h.pcm"
    np.asarray(stored).astype(dtype).tofile(path)
    assert "give their type as `dtype`" in get_error_message(path)
    assert read_values(path, dtype=dtype) == TAPS
    samples = read_file(path, dtype=dtype, start=1, length=2, source_rate=8000)
    assert (samples.values.tolist(), samples.rate) == (TAPS[1:3], 8000)


def test_raw_iq_is_interleaved(tmp_path):
    path = tmp_path / "capture.iq"
    (INTERLEAVED_IQ * 2**15).astype("<i2").tofile(path)
    assert read_values(path, dtype="int16", iq=True, start=1) == IQ_SAMPLES[1:]
    assert "12 bytes is not a multiple of the sample size, 8 bytes" in get_error_message(path, dtype="float32", iq=True)
    np.complex64(IQ_SAMPLES).tofile(path)
    assert read_values(path, dtype="complex64") == read_values(path, dtype="<f4", iq=True) == IQ_SAMPLES


@pytest.mark.parametrize("dtype", ["i8", "float", "O", "s16le"])
def test_ambiguous_or_unknown_dtype_is_reported(tmp_path, dtype):
    np.zeros(4).tofile(tmp_path / "h.raw")
    assert "dtype: expected one of int8, int16" in get_error_message(tmp_path / "h.raw", dtype=dtype)


def save_sigmf(directory, data, datatype, **fields):
    fields = {"datatype": datatype, "sample_rate": 8000, "version": "1.0.0"} | fields
    metadata = {"global": {f"core:{key}": value for key, value in fields.items()}, "annotations": []}
    metadata["captures"] = [{"core:sample_start": 0}]
    data.tofile(directory / "h.sigmf-data")
    return write_text(directory, json.dumps(metadata), "h.sigmf-meta")


@pytest.mark.parametrize(
    ("datatype", "data", "expected"),
    [
        ("cf32_le", np.complex64(IQ_SAMPLES), IQ_SAMPLES),
        ("cf64_le", np.array([0.1 + 0.2j, 0.3j]), [0.1 + 0.2j, 0.3j]),
        ("ci16_be", (INTERLEAVED_IQ * 2**15).astype(">i2"), IQ_SAMPLES),
        ("cu8", (INTERLEAVED_IQ * 128 + 128).astype("u1"), IQ_SAMPLES),
        ("rf32_le", np.float32(TAPS), TAPS),
    ],
)
def test_sigmf_gives_samples_and_rate(tmp_path, datatype, data, expected):
    save_sigmf(tmp_path, data, datatype, sha512=hashlib.sha512(data).hexdigest())
    with tarfile.open(tmp_path / "archive.sigmf", "w") as archive:
        for name in ("h.sigmf-meta", "h.sigmf-data"):
            archive.add(tmp_path / name, f"h/{name}")
    for name in ("h.sigmf-meta", "h.sigmf-data", "archive.sigmf"):
        samples = read_file(tmp_path / name)
        assert (samples.values.tolist(), samples.rate) == (expected, 8000)


def test_sigmf_channel_is_selected_and_damage_is_reported(tmp_path):
    data = np.complex64([[7, value] for value in IQ_SAMPLES])
    path = save_sigmf(tmp_path, data, "cf32_le", num_channels=2)
    assert read_values(path, channel=1, start=1) == IQ_SAMPLES[1:]
    assert "damaged" in get_error_message(save_sigmf(tmp_path, data, "cf32_le", sha512="0" * 128))
    assert "damaged" in get_error_message(save_sigmf(tmp_path, np.float32([1, 2, 3]), "cf32_le"))
    (tmp_path / "h.sigmf-data").unlink()
    assert "h.sigmf-data, is missing" in get_error_message(path)
    save_sigmf(tmp_path, np.complex64(IQ_SAMPLES), "cf32_le").unlink()
    assert "or give `dtype`" in get_error_message(tmp_path / "h.sigmf-data")
    assert read_values(tmp_path / "h.sigmf-data", dtype="complex64") == IQ_SAMPLES
