"""The text that reaches the terminal."""

import os
import subprocess

import pytest
from typer.testing import CliRunner

import sweeps
from sweeps.cli import app
from sweeps.views.text.summary import format_summary
from sweeps.views.text.verdicts import build_comparison_frame, format_comparison
from tests.support.paths import COMMAND
from tests.support.studies import make_small_study

ESCAPE_SEQUENCE = "\x1b[2J"
DELAY_LINE_REASON = "the theory is off by more than the tolerance: it takes regressors to be independent"


@pytest.fixture(scope="module")
def delay_line_cube(tmp_path_factory):
    signal = {"taps": 16, "snr_db": 20, "regressor": "delay_line", "correlation": 0.9}
    study = make_small_study(trials=500, signal=signal, filters={"f": {"rule": "nlms", "mu": [0.5, 1]}}, mixtures={})
    return sweeps.run(study, tmp_path_factory.mktemp("delay_line"))


def test_summary_in_a_code_page_without_greek_letters_escapes_them(tmp_path):
    (tmp_path / "study.toml").write_text(make_small_study().to_toml())
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    result = subprocess.run([*COMMAND, "run", "study.toml"], cwd=tmp_path, env=environment, capture_output=True)
    assert result.returncode == 0
    assert "LMS \\u03bc=0.1" in result.stdout.decode("cp1252")


def test_summary_of_a_simulation_lists_small_groups_and_condenses_large_ones(grid_cube):
    lines = format_summary(grid_cube).splitlines()
    assert "final EMSE ± s.e." in lines[2]
    assert [line.split()[:2] for line in lines[3:7]] == [["fast", "6"], ["slow", "LMS"], ["slow", "LMS"], ["mix", "18"]]
    assert lines[8].startswith("Where trials diverged within the 200 steps")
    assert lines[9].startswith("Lowest for fast, with no divergence:")


def test_summary_without_trials_has_only_the_prediction(theory_cube):
    lines = format_summary(theory_cube).splitlines()
    assert lines[2].endswith("last predicted EMSE")
    assert lines[4].endswith("divergence")


def test_summary_of_a_recording_reports_the_highest_erle(recording_cube):
    group = recording_cube["filters/fast"].dataset
    best_cell = group.isel(fast_mu=group.erle_final.argmax("fast_mu"))
    text = format_summary(recording_cube)
    assert f"in 1 cell, first at sample {group.diverged_at.min().item():,.0f}" in text
    assert f"Highest for fast: {best_cell.erle_final.item():.2f} dB at fast_mu={best_cell.fast_mu.item()}" in text


def test_control_characters_in_labels_and_names_are_escaped(tmp_path, run_command, monkeypatch):
    labels = [f"a{ESCAPE_SEQUENCE}", "b\rc"]
    study = make_small_study("filters.fast.mu={along='kind',values=[0.1,0.3]}", axes={"kind": labels})
    study_file = f"study{ESCAPE_SEQUENCE}.toml"
    (tmp_path / study_file).write_text(study.to_toml())
    outputs = {}
    # Progress and errors are printed by the process's entry point; the other commands need no process of their own.
    for arguments in (("run", study_file, "-o", "out"), ("query", "out", "--at", "kind=d")):
        result = run_command(*arguments)
        outputs[arguments] = result.stdout + result.stderr
    monkeypatch.chdir(tmp_path)
    for arguments in (("plan", study_file), ("status", "out"), ("info", "out"), ("compare", "out"), ("query", "out")):
        outputs[arguments] = CliRunner().invoke(app, arguments).output
    for arguments, output in outputs.items():
        assert "\x1b" not in output, arguments
        assert "\\x1b[2J" in output, arguments


def test_comparison_of_several_cells_gives_the_delay_line_reason(delay_line_cube):
    assert f"model, 2 cells: {DELAY_LINE_REASON}" in format_comparison(sweeps.compare(delay_line_cube), top=0)


def test_comparison_of_one_cell_gives_the_delay_line_reason(delay_line_cube):
    assert DELAY_LINE_REASON in format_comparison(sweeps.compare(delay_line_cube, {"f_mu": 1}), top=0)


def test_comparison_frame_has_the_documented_columns(small_cube):
    expected = ["group", "theory", "verdict", "reason", "rms_db", "worst_db", "worst_t", "parts_at", "blows_up_at"]
    expected += ["p_diverged", "lag_db", "variance_db", "coupling_db"]
    assert list(build_comparison_frame(sweeps.compare(small_cube))) == expected


def test_query_accepts_a_list_of_one_group(small_cube):
    assert sweeps.query(small_cube, group=["slow"]).attrs["group"] == "slow"
