"""The input and the desired signal of `apply`, when their lengths, rates or scales differ."""

import numpy as np
import pytest
import soundfile

import sweeps
from sweeps.engine.signal_pair import read_signal_pair
from tests.support.sample_files import TAPS, parse_table_syntax

STUDY = {"filters": {"nlms": {"rule": "nlms", "taps": 8, "mu": 0.5}}}
RATE = 8000
DELAY = 1000
FAR = np.random.default_rng(0).uniform(-0.5, 0.5, 8000)
ECHO = np.convolve(FAR, TAPS)[: len(FAR)]
DELAYED_MIC = {"file": "call 1/mic.wav", "channel": 1, "start": DELAY}


@pytest.fixture(autouse=True)
def write_far_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "call 1").mkdir()
    soundfile.write("far.wav", FAR, RATE, "DOUBLE")


def write_mic(tail_length):
    mic = np.pad(ECHO, (DELAY, tail_length))
    soundfile.write(DELAYED_MIC["file"], np.c_[-mic, mic], RATE, "DOUBLE")


def get_advised_selection(input_source, desired_source):
    with pytest.raises(sweeps.InputError) as raised:
        read_signal_pair(input_source, desired_source, None)
    return parse_table_syntax(str(raised.value))


def test_slightly_different_lengths_are_truncated_with_a_warning():
    write_mic(160)
    with pytest.warns(UserWarning, match="common length, 8,000, without the last 160 samples of the desired signal"):
        cube = sweeps.apply(STUDY, "far.wav", DELAYED_MIC)
    assert cube.attrs["steps"] == 8000
    assert cube["filters/nlms"].erle_final > 100


def test_command_reports_the_common_length(run_command, tmp_path):
    (tmp_path / "nlms.toml").write_text('[filters.nlms]\nrule = "nlms"\ntaps = 8\nmu = 0.5\n')
    soundfile.write("short.wav", ECHO[:-1], RATE)
    result = run_command("apply", "nlms.toml", "--input", "far.wav", "--desired", "short.wav")
    assert result.returncode == 0, result.stderr
    assert "common length, 7,999, without the last 1 sample of the input." in result.stderr
    assert "Warning" not in result.stderr


def test_length_difference_is_accepted_up_to_five_percent():
    assert read_signal_pair(FAR, ECHO, None).length_notice is None
    assert read_signal_pair(FAR, ECHO[:7600], None).input.tolist() == FAR[:7600].tolist()
    with pytest.raises(sweeps.InputError, match=r"over 5%.*cut the input to its first 7,599 samples\.$"):
        read_signal_pair(FAR, ECHO[:7599], None)


def test_length_advice_keeps_the_directory_and_the_other_keys():
    write_mic(4000)
    selection = get_advised_selection("far.wav", DELAYED_MIC)
    assert selection == DELAYED_MIC | {"length": 8000}
    assert read_signal_pair("far.wav", selection, None).desired.tolist() == ECHO.tolist()


@pytest.mark.parametrize("suffix", [".wav", ".npy"])
def test_rate_advice_selects_the_same_span_at_the_lower_rate(suffix):
    tone = np.pad(np.sin(np.arange(20_000) / 20), (DELAY, 0))
    soundfile.write("call 1/mic.wav", tone, 2 * RATE, "DOUBLE")
    np.save("call 1/mic.npy", tone)
    desired = {"file": f"call 1/mic{suffix}", "start": DELAY, "rate": 2 * RATE, "length": 16_000}
    pair = read_signal_pair("far.wav", get_advised_selection("far.wav", desired), None)
    assert (pair.rate, pair.length_notice) == (RATE, None)
    np.testing.assert_allclose(pair.desired[50:], np.sin(np.arange(8000) / 10)[50:], atol=2e-3)


def test_counts_beside_scaled_raw_samples_are_rejected_until_scaled():
    counts = np.round(FAR * 2**15).astype("<i2")
    counts.tofile("far.pcm")
    raw_input = {"file": "far.pcm", "dtype": "<i2"}
    with pytest.raises(sweeps.InputError, match=r"unscaled integer counts\. Divide them .* 32,768 for 16-bit counts"):
        read_signal_pair(raw_input, counts, None)
    pair = read_signal_pair(raw_input, counts / 2**15, None)
    assert pair.input.tolist() == pair.desired.tolist()


def test_study_keeps_the_keys_of_a_raw_recording(tmp_path):
    np.float32(FAR).tofile("far.f32")
    recording = {"file": "far.f32", "dtype": "<f4", "iq": True, "source_rate": 2 * RATE, "rate": RATE}
    signal = {"system": TAPS, "snr_db": 10, "input": recording}
    study = sweeps.Study(STUDY, trials=1, steps=100, signal=signal)
    (tmp_path / "stored.toml").write_text(study.to_toml())
    assert sweeps.Study.load("stored.toml").to_dict() == study.to_dict()
    assert recording.items() - {("file", "far.f32")} <= study.to_dict()["signal"]["input"].items()
