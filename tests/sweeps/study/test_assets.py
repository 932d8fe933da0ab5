"""Embedded source runs only if trusted, and a stored study notices an edit to a file that it names."""

import pickle
import re
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest

import sweeps
from tests.support.cubes import assert_same_cube
from tests.support.output_directories import RULE_SOURCE, write_traced_rule
from tests.support.processes import DaskProcesses, wait_until
from tests.support.studies import make_small_study

RULE_LABEL = "my_rules.py:Plain"
STORED_STUDY = "out/study.toml"
EDITED_SOURCE = RULE_SOURCE.replace("mu * e", "0.5 * mu * e")
INPUT, OTHER_INPUT = np.random.default_rng(0).standard_normal((2, 400))


@pytest.fixture(autouse=True)
def enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def trace_file(tmp_path):
    """Store a study with a custom rule in out/, and return the file that its source creates when it runs."""
    path = tmp_path / "rule-was-run"
    write_traced_rule(tmp_path / "my_rules.py", path)
    Path("out").mkdir()
    Path(STORED_STUDY).write_text(
        make_small_study(f"filters.fast.rule={RULE_LABEL}", "filters.fast.mu=[0.1,0.5]", "trials=400").to_toml()
    )
    path.unlink()
    return path


@pytest.mark.parametrize(
    "arguments",
    [
        ["run"],
        ["plan"],
        ["boundary", "--axis", "fast_mu"],
        ["apply", "--input", "input.npy", "--desired", "input.npy"],
    ],
)
def test_commands_run_embedded_source_only_with_the_flag(trace_file, run_command, arguments):
    np.save("input.npy", INPUT)
    refused = run_command(*arguments, STORED_STUDY, "-o", "again")
    assert refused.returncode == 2
    assert "--trust-rules" in refused.stderr
    assert not trace_file.exists()
    assert not Path("again").exists()
    trusted = run_command(*arguments, STORED_STUDY, "-o", "again", "--trust-rules")
    assert trusted.returncode == 0, trusted.stderr
    assert trace_file.exists()


@pytest.mark.parametrize(
    "call",
    [
        lambda **options: sweeps.Study.load(STORED_STUDY, **options),
        lambda **options: sweeps.Study.load(tomllib.loads(Path(STORED_STUDY).read_text()), **options),
        lambda **options: sweeps.Study(tomllib.loads(Path(STORED_STUDY).read_text()), **options),
        lambda **options: sweeps.run(STORED_STUDY, "again", **options),
        lambda **options: sweeps.plan(STORED_STUDY, **options),
        lambda **options: sweeps.boundary(STORED_STUDY, "fast_mu", **options),
        lambda **options: sweeps.apply(STORED_STUDY, INPUT, INPUT, **options),
    ],
)
def test_functions_run_embedded_source_only_with_the_flag(call):
    Path("my_rules.py").write_text(RULE_SOURCE)
    Path("out").mkdir()
    Path(STORED_STUDY).write_text(
        make_small_study(f"filters.fast.rule={RULE_LABEL}", "filters.fast.mu=[0.1,0.5]", "trials=400").to_toml()
    )
    Path("my_rules.py").unlink()
    with pytest.raises(sweeps.InputError, match="trust_rules=True"):
        call()
    assert call(trust_rules=True) is not None


def test_submit_needs_the_flag_and_its_driver_runs_the_rule(tmp_path, trace_file, run_command, run_study):
    with DaskProcesses(tmp_path) as dask:
        dask.start_worker()
        arguments = ["submit", STORED_STUDY, "--cluster", dask.scheduler_file, "-o", "again"]
        assert "--trust-rules" in run_command(*arguments).stderr
        with pytest.raises(sweeps.InputError, match="trust_rules=True"):
            sweeps.submit(STORED_STUDY, "again", dask.address)
        assert not trace_file.exists()
        result = run_command(*arguments, "--trust-rules")
        assert result.returncode == 0, result.stderr
        Path("my_rules.py").write_text(EDITED_SOURCE)  # The driver runs the source that was submitted.
        wait_until(lambda: not sweeps.status("again").is_active)
    assert sweeps.status("again").failures == []
    expected = run_study(make_small_study("filters.fast.mu=[0.1,0.5]", "trials=400"))
    np.testing.assert_allclose(sweeps.open("again")["filters/fast"].emse, expected["filters/fast"].emse, rtol=1e-9)


def test_loaded_study_needs_no_flag_but_new_embedded_source_does(run_study):
    Path("my_rules.py").write_text(RULE_SOURCE)
    study = make_small_study(f"filters.fast.rule={RULE_LABEL}")
    Path("my_rules.py").unlink()
    longer_study = sweeps.Study.load(pickle.loads(pickle.dumps(study)), {"trials": 150})
    np.testing.assert_allclose(
        run_study(longer_study)["filters/fast"].emse, run_study(make_small_study("trials=150"))["filters/fast"].emse
    )
    with pytest.raises(sweeps.InputError, match="--trust-rules"):
        sweeps.Study.load(study, {"rules": {RULE_LABEL: {"source": EDITED_SOURCE}}})


def test_unchanged_file_beside_the_stored_study_needs_no_flag(trace_file):
    shutil.copy("my_rules.py", "out")
    assert sweeps.Study.load(STORED_STUDY).assets.rules[RULE_LABEL].origin[0] == Path("my_rules.py").read_text()


@pytest.mark.parametrize("edited_file", ["my_rules.py", "out/my_rules.py"])
def test_edited_rule_file_is_reported_and_both_remedies_work(tmp_path, edited_file):
    Path("my_rules.py").write_text(RULE_SOURCE)
    original = sweeps.run(make_small_study(f"filters.fast.rule={RULE_LABEL}"), "out")
    Path(edited_file).write_text(EDITED_SOURCE)
    with pytest.raises(sweeps.InputError, match=f"{tmp_path / edited_file} differs") as error:
        sweeps.run(STORED_STUDY, "out", trust_rules=True)
    table = tomllib.loads(re.search(r"file = '.*?'", str(error.value))[0])
    edited = sweeps.run(sweeps.Study.load(STORED_STUDY, {"rules": {RULE_LABEL: table}}), "edited")
    expected = sweeps.run(make_small_study("filters.fast.mu=0.05"), "expected")
    np.testing.assert_allclose(edited["filters/fast"].emse, expected["filters/fast"].emse)
    Path(edited_file).unlink()
    assert_same_cube(original, sweeps.run(STORED_STUDY, "again", trust_rules=True))


@pytest.mark.parametrize("key", ["input", "noise"])
def test_edited_recording_is_reported_and_both_remedies_work(run_study, key):
    np.save("recording.npy", INPUT)
    study = make_small_study(f"signal.{key}=recording.npy", "signal.snr_db=")
    original = sweeps.run(study, "out")
    assert_same_cube(original, run_study(STORED_STUDY))
    np.save("recording.npy", OTHER_INPUT)
    with pytest.raises(sweeps.InputError, match=r"recording.npy differs.*remove `copy`.*remove `file`"):
        run_study(STORED_STUDY)
    edited = run_study(make_small_study(f"signal.{key}=recording.npy", "signal.snr_db="))
    assert_same_cube(edited, run_study(sweeps.Study.load(STORED_STUDY, [f"signal.{key}.copy="])))
    assert_same_cube(original, run_study(sweeps.Study.load(STORED_STUDY, [f"signal.{key}.file="])))
    assert_same_cube(original, run_study(study))
    Path("out/current").unlink()
    assert_same_cube(original, sweeps.open("out"))  # Stored accumulators are those of the copy.
    Path("recording.npy").write_text("not an array")
    with pytest.raises(sweeps.InputError, match="remove `file`"):
        run_study(STORED_STUDY)


def test_overriding_a_key_of_a_recording_reads_its_file_again():
    np.save("recording.npy", INPUT)
    study = sweeps.Study.load(make_small_study("signal.input=recording.npy"), ["signal.input.start=100"])
    (recording,) = study.assets.recordings.values()
    np.testing.assert_array_equal(recording.samples, INPUT[100:])
