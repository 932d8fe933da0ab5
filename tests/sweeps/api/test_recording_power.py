"""The default `eps` on recorded input, and the notice of a filter that makes a signal worse."""

import numpy as np
import pytest
from scipy.signal import lfilter

import sweeps
from sweeps.views.text.summary import format_summary

RULES = ["nlms", "apa", "ipnlms", "power_lms"]


def make_call_with_pauses():
    """Return a far-end signal that pauses, and a microphone signal whose noise does not."""
    rng = np.random.default_rng(0)
    envelope = np.tile(np.repeat([0.1, 3e-4], 1000), 8)
    far = envelope * rng.standard_normal(len(envelope))
    return far, lfilter([0.5, -0.25, 0.125], 1, far) + 2e-3 * rng.standard_normal(len(far))


def test_apply_with_pauses_cancels_the_echo_at_any_gain(tmp_path):
    far, microphone = make_call_with_pauses()
    study = {"filters": {"f": {"rule": RULES, "mu": 0.5, "taps": 32}}}
    erle_by_gain = []
    for gain in (1e-3, 1, 32768):
        cube = sweeps.apply(study, gain * far, gain * microphone, tmp_path / "out")
        assert cube["filters/f"].f_eps.item() == pytest.approx(0.02 * 32 * np.mean((gain * far) ** 2))
        erle_by_gain.append(sweeps.query(cube, show="erle", over=(2000, None)).erle.values)
    assert erle_by_gain[0].min() > 20
    np.testing.assert_allclose(erle_by_gain[1:], [erle_by_gain[0], erle_by_gain[0]], rtol=1e-6)


def test_apply_with_a_filter_that_increases_the_power_warns(tmp_path):
    far, microphone = make_call_with_pauses()
    microphone += 0.02 * np.random.default_rng(1).standard_normal(len(far))
    study = {"filters": {"f": {"rule": "nlms", "mu": 0.5, "taps": 32, "eps": [1e-9, 0.1]}}}
    with pytest.warns(UserWarning, match="f makes the signal worse in 1 of 2 cells"):
        cube = sweeps.apply(study, far, microphone, tmp_path)
    assert "f makes the signal worse" in format_summary(sweeps.open(tmp_path))
    assert sweeps.query(cube, show="erle", over=(0, None)).erle[0] < 0


def test_simulation_on_a_recorded_input_sets_eps_for_each_length_and_power(run_study):
    far, _ = make_call_with_pauses()
    filters = {"f": {"rule": "nlms", "mu": 0.5, "taps": [4, 8]}, "explicit": {"rule": "nlms", "mu": 0.5, "eps": 1e-6}}
    signal = {"taps": 4, "snr_db": 20, "input": far}
    study = sweeps.Study(trials=8, steps=50, signal=signal, filters=filters)
    cube = run_study(study)
    np.testing.assert_allclose(cube["filters/f"].f_eps, 0.02 * np.array([4, 8]) * np.mean(far**2))
    assert cube["filters/explicit"].explicit_eps == 1e-6
    scaled = run_study(sweeps.Study.load(study, {"signal.input_variance": [1, 10]}))["filters/f"]
    np.testing.assert_allclose(scaled.f_eps.sel(f_taps=8), [0.16, 1.6])
