"""`sweeps.apply`."""

import re
import tracemalloc
from pathlib import Path

import numpy as np
import padasip
import pytest
import soundfile
from numpy.lib.stride_tricks import sliding_window_view

import sweeps
from tests.support.reference import average_windows
from tests.support.studies import make_small_study

RATE = 8000
WINDOW = 1000
GRID_STUDY = {
    "window": WINDOW,
    "filters": {
        "fast": {"rule": "nlms", "mu": [0.1, 0.5, 2.5], "taps": [4, 8]},
        "slow": {"rule": "lms", "mu": 0.1, "taps": 8},
    },
    "mixtures": {"mix": {"rule": "convex", "mu": [1, 100]}},
}

pytestmark = pytest.mark.usefixtures("recordings")


def compute_default_eps(taps, x):
    return 0.02 * taps * np.mean(x**2)


def test_apply_filter_matches_padasip(recordings):
    x, d = recordings
    cube = sweeps.apply(GRID_STUDY, "far.wav", "mic.wav")
    u = sliding_window_view(np.r_[np.zeros(7), x], 8)[:, ::-1]
    error = padasip.filters.FilterNLMS(8, mu=0.5, eps=compute_default_eps(8, x), w="zeros").run(d, u)[1]
    expected_mse = average_windows(error**2, WINDOW)
    cell = cube["filters/fast"].sel(fast_mu=0.5, fast_taps=8)
    np.testing.assert_allclose(cell.mse, expected_mse, rtol=1e-8)
    np.testing.assert_allclose(cell.erle, 10 * np.log10(average_windows(d**2, WINDOW) / expected_mse), atol=1e-7)
    assert cell.seconds[8] == 1
    early = sweeps.query(cube, {"fast_mu": 0.5, "fast_taps": 8}, group="fast", over=(0, 20_000))
    assert early.erle == pytest.approx(10 * np.log10(d[:20_000] @ d[:20_000] / (error[:20_000] @ error[:20_000])))


def test_apply_mixture_and_divergence_match_single_stages(recordings):
    x, d = recordings
    cube = sweeps.apply(GRID_STUDY, "far.wav", "mic.wav")
    members = [sweeps.Filter("nlms", 4, mu=0.1, eps=compute_default_eps(4, x)), sweeps.Filter("lms", 8, mu=0.1)]
    expected = sweeps.Mixture(members, "convex", mu=100).process(x, d, history=True)
    cell = cube["mixtures/mix"].sel(fast_mu=0.1, fast_taps=4, mix_mu=100)
    np.testing.assert_allclose(cell.mse, average_windows(expected.error**2, WINDOW), rtol=1e-9)
    np.testing.assert_allclose(cell.weight, average_windows(expected.weights, WINDOW), atol=1e-9)
    with pytest.warns(UserWarning, match="diverged at sample"):
        diverged = sweeps.Filter("nlms", 8, mu=2.5, eps=compute_default_eps(8, x)).process(x, d)
    assert np.isnan(diverged.error).argmax() == diverged.diverged_at > 0
    for path in ("filters/fast", "mixtures/mix"):
        assert (cube[path].diverged_at.sel(fast_mu=2.5, fast_taps=8) == diverged.diverged_at).all()
    assert sweeps.query(cube, maximize="erle_final").fast_mu != 2.5


def test_apply_cube_works_with_the_reading_commands(run_command):
    study = sweeps.Study(GRID_STUDY, trials=1, steps=9, signal={"taps": 3, "snr_db": [0, 9]})
    Path("grid.toml").write_text(study.to_toml())
    result = run_command("apply", "grid.toml", "--input", "far.wav", "--desired", "mic.wav", "--set", "window=500")
    assert "first at sample" in result.stdout, result.stderr
    out = "results/grid-mic"
    assert "seconds" in run_command("query", out, "--group", "slow", "--show", "erle", "--format", "csv").stdout
    assert sweeps.plot_map(sweeps.stability_map(out, "fast_mu", "mix_mu")).axes
    for show in (None, "mse", "weight"):
        assert sweeps.plot(out, {"fast_taps": 8}, show=show).axes[0].get_xlabel() == "seconds"
    sweeps.report(out, "report.html")
    with pytest.raises(sweeps.InputError, match="no true system"):
        sweeps.compare(out)


def test_apply_without_axes_writes_the_error_signal(recordings):
    x, d = recordings
    expected = sweeps.Filter("nlms", 7, mu=0.5, eps=compute_default_eps(7, x)).process(x, d).error
    study = make_small_study(filters={"one": {"rule": "nlms", "mu": 0.5}}, mixtures={})
    sweeps.apply(study, "far.wav", "mic.wav", "out")
    error, rate = soundfile.read("out/error-one.wav")
    assert rate == RATE
    np.testing.assert_allclose(error, expected, atol=1e-7)

    integer_signals = [np.round(32768 * samples).astype(np.int16) for samples in recordings]
    sweeps.apply({"filters": {"one": {"rule": "nlms", "mu": 0.5, "taps": 7}}}, *integer_signals, "out")
    np.testing.assert_allclose(np.load("out/error-one.npy"), 32768 * expected, atol=1e-6)
    assert not Path("out/error-one.wav").exists()


@pytest.mark.parametrize("desired_file", ["short.wav", "fast.wav"])
def test_apply_with_mismatched_signals_advises_a_selection_that_works(recordings, desired_file):
    _, d = recordings
    soundfile.write("short.wav", d[:30_000], RATE)
    soundfile.write("fast.wav", np.repeat(d, 2), 2 * RATE)
    with pytest.raises(sweeps.InputError) as raised:
        sweeps.apply(GRID_STUDY, "far.wav", desired_file)
    selection = re.search("{.*}", str(raised.value))[0]
    sources = (selection, desired_file) if "far" in selection else ("far.wav", selection)
    assert sweeps.apply(GRID_STUDY, *sources).attrs["rate"] == RATE


def test_apply_with_invalid_input_reports_the_cause(recordings):
    x, d = recordings
    np.save("counts.npy", np.round(32768 * d).astype(np.int16))
    d_with_nan = d.copy()
    d_with_nan[123] = np.nan
    for sources, message in [
        ((x, d_with_nan), "123"),
        (("far.wav", "counts.npy"), "unscaled integer counts"),
        ((0 * x, d), "silent"),
    ]:
        with pytest.raises(sweeps.InputError, match=message):
            sweeps.apply(GRID_STUDY, *sources)
    with pytest.raises(sweeps.InputError, match="Give the length of each filter"):
        sweeps.apply({"filters": {"one": {"rule": "lms", "mu": 0.1}}}, x, d)


def test_apply_on_a_longer_recording_needs_no_more_memory():
    def measure_peak_bytes(sample_count):
        x, d = np.random.default_rng(0).standard_normal((2, sample_count))
        tracemalloc.start()
        sweeps.apply(GRID_STUDY | {"window": sample_count // 10}, x, d, f"out{sample_count}", workers=1)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    measure_peak_bytes(1000)  # Compiles the kernels.
    assert measure_peak_bytes(2_000_000) - measure_peak_bytes(200_000) < 1_800_000
