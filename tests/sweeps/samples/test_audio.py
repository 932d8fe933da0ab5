"""Audio files, including truncated ones and those written to a pipe."""

import io
import struct

import numpy as np
import pytest
import soundfile

from sweeps.common.errors import InputError
from sweeps.samples.reader import read_samples
from tests.support.sample_files import (
    INTERLEAVED_IQ,
    IQ_SAMPLES,
    NOISE,
    SHORT_TAPS,
    TAPS,
    get_error_message,
    parse_table_syntax,
    read_file,
    read_values,
    write_text,
)


def encode_audio(samples, rate, file_format, **options):
    contents = io.BytesIO()
    soundfile.write(contents, samples, rate, format=file_format, **options)
    return bytearray(contents.getvalue())


@pytest.mark.parametrize(
    ("name", "subtype"),
    [("a.wav", "PCM_U8"), ("a.wav", "PCM_16"), ("A.WAV", "PCM_24"), ("a.wav", "FLOAT"), ("a.flac", "PCM_24")],
)
def test_audio_of_any_subtype_has_full_scale_one(tmp_path, name, subtype):
    soundfile.write(tmp_path / name, [-1.0, *SHORT_TAPS], 8000, subtype)
    samples = read_file(tmp_path / name)
    assert (samples.values.tolist(), samples.rate) == ([-1, *SHORT_TAPS], 8000)


def test_stereo_audio_requires_channel(tmp_path):
    soundfile.write(tmp_path / "stereo.wav", np.c_[[0, *SHORT_TAPS], [0, *SHORT_TAPS[::-1]]], 8000)
    with pytest.raises(InputError, match="2 channels") as raised:
        read_file(tmp_path / "stereo.wav", start=1)
    raw_value = parse_table_syntax(str(raised.value))
    assert read_samples("--input", raw_value, tmp_path, 9).values.tolist() == SHORT_TAPS
    assert read_file(tmp_path / "stereo.wav", channel=1, start=1, length=2).values.tolist() == [0.125, -0.5]
    with pytest.raises(InputError, match="the last channel is 1, not 2"):
        read_file(tmp_path / "stereo.wav", channel=2)
    with pytest.raises(InputError, match=r"system\.variable: does not apply to a \.wav file"):
        read_file(tmp_path / "stereo.wav", variable="h")


def test_stereo_audio_with_iq_is_complex(tmp_path):
    soundfile.write(tmp_path / "iq.wav", INTERLEAVED_IQ.reshape(-1, 2), 8000)
    assert read_values(tmp_path / "iq.wav", iq=True) == IQ_SAMPLES
    assert "skip_rows: does not apply to a .wav file" in get_error_message(tmp_path / "iq.wav", skip_rows=1)


@pytest.mark.parametrize(
    "name", ["truncated.wav", "truncated.aiff", "truncated.rf64", "truncated.w64", "truncated.flac"]
)
@pytest.mark.parametrize("tag", ["", "long " * 300])
def test_truncated_audio_is_rejected(tmp_path, name, tag):
    with soundfile.SoundFile(tmp_path / name, "w", 8000, 1, "PCM_16") as sound_file:
        if tag and name == "truncated.wav":
            sound_file.title = tag
            sound_file.comment = tag
        sound_file.write(NOISE)
    assert len(read_file(tmp_path / name).values) == len(NOISE)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-1000])
    with pytest.raises(InputError, match=r"shorter than its header|damaged"):
        read_file(tmp_path / name)


def test_wav_with_unknown_sizes_is_complete(tmp_path):
    soundfile.write(tmp_path / "piped.wav", SHORT_TAPS, 8000)
    contents = (tmp_path / "piped.wav").read_bytes()
    (tmp_path / "piped.wav").write_bytes(contents[:4] + b"\xff" * 4 + contents[8:40] + b"\xff" * 4 + contents[44:])
    assert read_file(tmp_path / "piped.wav").values.tolist() == SHORT_TAPS


@pytest.mark.parametrize(
    ("riff_size", "data_size"),
    [(0x7FFFF024, 0x7FFFF000), (0x80000024, 0x80000000), (0x7FFFFFFF, 0x7FFFFFFF), (46, 26), (0, 0), (36, 0)],
)
def test_wav_with_placeholder_sizes_is_complete(tmp_path, riff_size, data_size):
    contents = encode_audio(TAPS, 8000, "WAV")
    struct.pack_into("<I", contents, 4, riff_size)
    struct.pack_into("<I", contents, 40, data_size)
    (tmp_path / "piped.wav").write_bytes(contents)
    assert read_values(tmp_path / "piped.wav") == TAPS


def test_flac_with_no_length_is_decoded_to_its_end(tmp_path):
    expected = np.random.default_rng(0).integers(-(2**15), 2**15, 100_000) / 2**15
    contents = encode_audio(expected, 8000, "FLAC")
    contents[22:26] = bytes(4)  # The total sample count in STREAMINFO; 0 means unknown.
    path = tmp_path / "piped.flac"
    path.write_bytes(contents)
    assert read_values(path) == expected.tolist()
    assert read_values(path, start=70_000, length=5) == expected[70_000:70_005].tolist()
    assert "exceeds the limit of 100" in get_error_message(path, max_samples=100)


@pytest.mark.parametrize("bitrate_mode", ["VARIABLE", "CONSTANT"])
@pytest.mark.parametrize("tag_bytes", [0, 20_000])
def test_mp3_with_no_length_header_is_decoded_to_its_end(tmp_path, bitrate_mode, tag_bytes):
    signal = 0.3 * np.sin(np.arange(132_300) / 10)
    signal[:3000] += np.random.default_rng(0).uniform(-0.5, 0.5, 3000)  # The first frames get a high bit rate.
    contents = encode_audio(signal, 44100, "MP3", bitrate_mode=bitrate_mode, compression_level=0.3)
    path = tmp_path / "piped.mp3"
    path.write_bytes(contents)
    complete = read_file(path).values
    assert len(complete) == len(signal)
    second_frame_offset = contents.index(contents[:2], 4)  # The first frame contains only the length header.
    tag = b""
    if tag_bytes:
        tag = b"ID3\3\0\0" + bytes(tag_bytes >> shift & 127 for shift in (21, 14, 7, 0)) + bytes(tag_bytes)
    path.write_bytes(tag + contents[second_frame_offset:])
    values = read_file(path).values
    codec_delay = 1105
    np.testing.assert_allclose(values[codec_delay : codec_delay + len(signal)], complete, atol=1e-5)
    assert read_values(path, start=2000, length=5) == values[2000:2005].tolist()


def test_unrecognized_au_file_is_not_read_as_raw_samples(tmp_path):
    assert "damaged, or is not audio" in get_error_message(write_text(tmp_path, "0.25\n" * 50, "h.au"))


def test_empty_wav_with_a_trailing_chunk_has_no_samples(tmp_path):
    contents = encode_audio(np.zeros(0), 8000, "WAV") + b"LIST" + struct.pack("<I", 4) + b"INFO"
    struct.pack_into("<I", contents, 4, len(contents) - 8)
    (tmp_path / "empty.wav").write_bytes(contents)
    assert "contains no samples" in get_error_message(tmp_path / "empty.wav")


def test_piped_aiff_is_complete_and_unclosed_wave64_is_rejected(tmp_path):
    contents = encode_audio(TAPS, 8000, "AIFF")
    struct.pack_into(">I", contents, 4, 0x7F000050)
    struct.pack_into(">I", contents, contents.index(b"SSND") + 4, 0x7F000008)
    (tmp_path / "piped.aiff").write_bytes(contents)
    assert read_values(tmp_path / "piped.aiff") == TAPS
    contents = encode_audio(TAPS, 8000, "W64")
    struct.pack_into("<Q", contents, 16, 0)
    (tmp_path / "piped.w64").write_bytes(contents)
    assert "a size of 0" in get_error_message(tmp_path / "piped.w64")
