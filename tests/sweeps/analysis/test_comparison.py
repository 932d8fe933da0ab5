"""Verdicts, their false-alarm rate, and their reasons."""

import csv
import io
import json

import numpy as np
import pytest

import sweeps
from sweeps.analysis.reasons import VERDICTS, ReasonCode
from sweeps.views.text import tables, verdicts
from tests.support.studies import make_small_study


@pytest.fixture(scope="module")
def fig2(tmp_path_factory):
    return sweeps.run(sweeps.Study.load("fig2", ["trials=20000"]), tmp_path_factory.mktemp("fig2"))


def test_compare_fig2_differs_from_the_paper_through_lag(fig2):
    comparison = sweeps.compare(fig2)["mixtures/mix_lms"].dataset
    mixture = fig2["mixtures/mix_lms"]
    paper = comparison.sel(theory="paper")
    gap = 10 * np.log10(mixture.emse / mixture.emse_theory.sel(theory="paper")).values
    assert paper.verdict == "differs"
    assert paper.reason_code == ReasonCode.EXCEEDS_TOLERANCE
    assert float(paper.rms_db) == pytest.approx(np.sqrt(np.mean(gap**2)))
    assert float(paper.worst_db) == pytest.approx(gap.max())
    assert paper.worst_t == 10 * gap.argmax()
    assert gap[int(paper.parts_at) // 10] > 0.5
    assert float(comparison.split_db.sum()) == pytest.approx(float(paper.rms_db))
    assert comparison.split_db.sel(term="lag") > 0.8
    assert "Mostly lag" in verdicts.format_comparison(sweeps.compare(fig2, group="mix_lms"), 5)


def test_compare_on_mse_hides_the_late_gap(fig2):
    on_mse = sweeps.compare(fig2, on="mse", group="mix_lms", start=500)["mixtures/mix_lms"].verdict
    on_emse = sweeps.compare(fig2, group="mix_lms", start=500)["mixtures/mix_lms"].verdict
    assert on_mse.sel(theory="paper") == "agrees"
    assert on_emse.sel(theory=["paper", "lag"]).values.tolist() == ["differs", "agrees"]


@pytest.mark.parametrize(("trials", "tolerance", "max_fraction"), [(30, 0.5, 0.005), (200, 0.5, 0), (1000, 0, 0.01)])
def test_compare_with_an_exact_theory_almost_never_differs(run_study, trials, tolerance, max_fraction):
    """`model` is exact for LMS, so every `differs` here is a false alarm."""
    window = 2 if tolerance else 10
    study = make_small_study(trials=trials, steps=600, window=window, seed=list(range(400)), mixtures={})
    comparison = sweeps.compare(run_study(study), tolerance=tolerance)
    assert np.mean([comparison[path].verdict == "differs" for path in comparison.attrs["groups"]]) <= max_fraction


@pytest.mark.parametrize(
    ("trials", "expected_verdict", "expected_code"),
    [
        (5, "inconclusive", ReasonCode.TOO_FEW_TRIALS),
        (40, "inconclusive", ReasonCode.MONTE_CARLO_ERROR),
        (4000, "agrees", ReasonCode.WITHIN_TOLERANCE),
    ],
)
def test_compare_agrees_only_with_enough_trials(run_study, trials, expected_verdict, expected_code):
    comparison = sweeps.compare(run_study(make_small_study(trials=trials)))["filters/slow"]
    assert comparison.verdict.item() == expected_verdict
    assert comparison.reason_code.item() == expected_code


def test_compare_on_untrusted_cells_never_agrees_and_gives_the_reason(run_study):
    mixtures = {"mix": {"rule": ["lms", "nlms"], "mu": 0.002}}
    cube = run_study(make_small_study("trials=5000", "filters.fast.mu=[0.05,0.21,0.27,2]", mixtures=mixtures))
    comparison = sweeps.compare(cube, tolerance=100)
    fast = comparison["filters/fast"].dataset.sel(theory="model")
    assert fast.verdict.values.tolist() == ["agrees", "inconclusive", "inconclusive", "inconclusive"]
    assert fast.p_diverged[1] == 0
    assert "heavy-tailed" in fast.reason[1].item()
    assert "predicts divergence" in fast.reason[3].item()
    assert fast.blows_up_at[3] == 0

    mixture = comparison["mixtures/mix"].dataset
    assert "every trial of a member diverged" in mixture.reason.sel(fast_mu=2, mix_rule="lms", theory="paper").item()
    assert (mixture.verdict.sel(mix_rule="nlms") == "not applicable").all()
    assert all("rule" in reason for reason in mixture.reason.sel(mix_rule="nlms").values.flat)
    codes = [ReasonCode(code) for code in mixture.reason_code.values.flat]
    assert [code.verdict for code in codes] == list(mixture.verdict.values.flat)
    assert [code.text for code in codes] == list(mixture.reason.values.flat)


def test_reason_codes_are_their_indices_and_have_distinct_texts():
    assert list(ReasonCode) == list(range(len(ReasonCode)))
    assert len({code.text for code in ReasonCode}) == len(ReasonCode)
    assert {code.verdict for code in ReasonCode} == set(VERDICTS)


def test_compare_on_a_chunked_cube_equals_that_on_one_block(tmp_path, run_study, monkeypatch):
    study = make_small_study("filters.fast.mu=[0.02,0.05,0.1]", "mixtures.mix.mu=[0.01,0.02,0.03]")
    expected = sweeps.compare(run_study(study))
    monkeypatch.setattr("sweeps.cube.layout.BLOCK_BYTES", 15_000)
    sweeps.run(study, tmp_path / "chunked")
    assert sweeps.open(tmp_path / "chunked")["mixtures/mix"].emse.encoding["chunks"][0] < 3
    comparison = sweeps.compare(tmp_path / "chunked")
    np.testing.assert_allclose(comparison["mixtures/mix"].rms_db, expected["mixtures/mix"].rms_db)


def test_compare_with_an_exact_theory_and_no_noise_never_differs(run_study):
    systems = [[1.0], [0.5, -0.3, 0.7, 0.1, 0.4]]  # The first reaches exactly 0, however sums are rounded.
    study = make_small_study(
        trials=500,
        steps=3000,
        seed=list(range(20)),
        signal={"system": systems, "noise_variance": 0},
        filters={"a": {"rule": "lms", "mu": 0.1}},
        mixtures={},
    )
    cube = run_study(study)
    assert (cube["filters/a"].emse == 0).any()
    assert (sweeps.compare(cube)["filters/a"].verdict != "differs").all()


def test_comparison_as_csv_and_json_holds_every_cell_and_keeps_labels_as_text(run_study):
    step_sizes = {"along": "kind", "values": [0.1, 0.33]}
    study = make_small_study(
        axes={"kind": ["=1+1", "a,b"]},
        filters={"fast": {"rule": "lms", "mu": step_sizes}, "slow": {"rule": "lms", "mu": 0.01}},
    )
    frame = verdicts.build_comparison_frame(sweeps.compare(run_study(study)))
    rows = list(csv.DictReader(io.StringIO(tables.format_csv(frame))))
    records = json.loads(tables.format_json(frame))
    assert len(rows) == len(records) == 2 + 1 + 2 * 4
    assert [row["kind"] for row in rows[:3]] == ["'=1+1", "a,b", ""]
    assert (records[1]["kind"], records[1]["rms_db"], records[1]["blows_up_at"]) == ("a,b", "inf", 50)
    paper = records[3]
    assert paper["lag_db"] + paper["variance_db"] + paper["coupling_db"] == pytest.approx(paper["rms_db"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"on": "msd"}, "Allowed: emse, mse"),
        ({"theory": "papr"}, "Did you mean 'paper'"),
        ({"group": "mix_lsm"}, "Did you mean 'mix_lms'"),
        ({"at": {"snr_db": 19}}, "Nearest: 20"),
        ({"at": {"snr": 20}}, "not an axis"),
        ({"tolerance": -1}, "at least 0"),
        ({"start": 5000}, "last window"),
    ],
)
def test_compare_with_an_invalid_argument_raises_input_error(fig2, options, message):
    with pytest.raises(sweeps.InputError, match=message):
        sweeps.compare(fig2, **options)


def test_compare_on_a_long_colored_input_gives_its_length_as_the_reason(run_study):
    signal = {"taps": [8, 4097], "snr_db": 20, "regressor": "delay_line", "correlation": 0.9}
    cube = run_study(sweeps.Study(trials=2, steps=20, signal=signal, filters={"one": {"rule": "nlms", "mu": 0.5}}))
    short_reason, long_reason = sweeps.compare(cube)["filters/one"].reason.values.ravel()
    assert "4,096 taps" in long_reason
    assert "cover" not in short_reason
