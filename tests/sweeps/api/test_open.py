"""Reading an output directory runs no code and changes nothing, and still gives partial results."""

import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

import sweeps
from tests.support.cubes import assert_same_cube
from tests.support.output_directories import describe_tree, read_files, run_until_analysis, write_traced_rule
from tests.support.stored_releases import extract_output_directory
from tests.support.studies import make_small_study

STEP_SIZE_AXES = ("filters.fast.mu=[0.05,0.1]", "mixtures.mix.mu=[0.01,0.02]")
READING_COMMANDS = [
    ["info"],
    ["status"],
    ["query"],
    ["compare"],
    ["plot", "-o", "curves.png"],
    ["map", "--x", "fast_mu", "--y", "mix_mu", "-o", "map.csv"],
    ["report", "-o", "report.html"],
    ["prune", "--dry-run"],
]
READING_SCRIPT = f"""
from sweeps.cli import app

for name, *options in {READING_COMMANDS!r}:
    assert not app([name, "out", *options], standalone_mode=False), name
"""
"""Runs every reading command in one new process, which has not loaded the custom rule."""


class TouchOnLoad:
    """An object whose pickle creates the file `path` when it is loaded."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.fixture
def trace_file(tmp_path):
    return tmp_path / "rule-was-run"


@pytest.fixture
def interrupted_study(tmp_path, trace_file, monkeypatch):
    """A study with a custom rule, interrupted in out/, which also holds the rule's file."""
    monkeypatch.chdir(tmp_path)
    write_traced_rule(tmp_path / "my_rules.py", trace_file)
    study = make_small_study("filters.fast.rule=my_rules.py:Plain", *STEP_SIZE_AXES)
    run_until_analysis(study, "out")
    shutil.move("my_rules.py", "out")
    trace_file.unlink()
    return study


def test_reading_commands_run_no_rule_and_change_nothing(tmp_path, interrupted_study, trace_file, run_study):
    (tmp_path / "out/.lock").unlink()
    (tmp_path / "out/sums" / f".unfinished-{'0' * 32}").write_text("left by a killed writer")
    state_before = describe_tree(tmp_path / "out")
    result = subprocess.run([sys.executable, "-c", READING_SCRIPT], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert sweeps.plan(make_small_study(*STEP_SIZE_AXES), "out").stored_share < 1
    expected = run_study(make_small_study(*STEP_SIZE_AXES))["mixtures/mix"].emse
    np.testing.assert_allclose(sweeps.open("out")["mixtures/mix"].emse, expected, rtol=1e-9)
    assert not trace_file.exists()
    assert describe_tree(tmp_path / "out") == state_before


@pytest.mark.parametrize("arguments", [["info"], ["prune", "--dry-run"], ["prune"]])
def test_rule_without_a_table_is_reported_and_not_run(tmp_path, interrupted_study, trace_file, run_command, arguments):
    (tmp_path / "out/study.toml").write_text(interrupted_study.to_toml().partition("[rules.")[0])
    result = run_command(*arguments, "out")
    assert result.returncode == 2
    assert '[rules."my_rules.py:Plain"] is missing' in result.stderr
    assert not trace_file.exists()


def test_reading_follows_no_link_to_delete_or_truncate(tmp_path, run_study):
    run_until_analysis(make_small_study(), tmp_path / "out")
    external_directory = tmp_path / "external"
    (external_directory / "chapter").mkdir(parents=True)
    (external_directory / "chapter/thesis.tex").write_text("mine")
    (tmp_path / "out/cubes").symlink_to(external_directory)
    (tmp_path / "out/.mixture-sweeps").unlink()
    (tmp_path / "out/.mixture-sweeps").symlink_to(external_directory / "chapter/thesis.tex")
    state_before = describe_tree(external_directory)
    assert_same_cube(run_study(make_small_study()), sweeps.open(tmp_path / "out"))
    sweeps.prune(tmp_path / "out", dry_run=True)
    assert describe_tree(external_directory) == state_before


@pytest.mark.parametrize(
    "array_metadata",
    [
        {"zarr_format": 2, "shape": [1], "chunks": [1], "dtype": "|O", "order": "C", "fill_value": ""}
        | {
            "compressor": {"id": "pickle"},
            "filters": [{"id": "vlen-utf8"}],
            "attributes": {"_ARRAY_DIMENSIONS": ["extra"]},
        },
        {"zarr_format": 3, "node_type": "array", "codecs": [{"name": "numcodecs.pickle"}]},
    ],
)
def test_cube_that_requests_the_pickle_codec_is_rejected(tmp_path, trace_file, array_metadata):
    cube_directory = extract_output_directory("drift", tmp_path) / "cube.zarr"
    root = json.loads((cube_directory / "zarr.json").read_text())
    root["consolidated_metadata"]["metadata"]["extra"] = array_metadata
    (cube_directory / "zarr.json").write_text(json.dumps(root))
    (cube_directory / "extra").mkdir()
    (cube_directory / "extra/0").write_bytes(pickle.dumps(TouchOnLoad(trace_file)))
    with pytest.raises(sweeps.InputError, match="unsupported"):
        sweeps.open(cube_directory).load()
    assert not trace_file.exists()


def test_reading_a_bucket_changes_nothing(bucket, run_study):
    run_until_analysis(make_small_study(), bucket)
    state_before = read_files(bucket)
    assert_same_cube(run_study(make_small_study()), sweeps.open(bucket))
    assert sweeps.status(bucket).state == "interrupted"
    sweeps.prune(bucket, dry_run=True)
    assert read_files(bucket) == state_before


def test_interrupted_directory_of_release_0_2_can_be_read_and_extended(tmp_path, run_study, count_simulated_trials):
    output_directory = extract_output_directory("interrupted", tmp_path)
    state_before = describe_tree(output_directory)
    snapshot = sweeps.open(output_directory).load()
    assert describe_tree(output_directory) == state_before
    study = sweeps.Study.load(output_directory / "study.toml", trust_rules=True)
    assert_same_cube(run_study(study), snapshot, rtol=1e-7)
    cost_of_64_trials = count_simulated_trials()
    longer_study = sweeps.Study.load(study, {"trials": 96})
    extended_cube = sweeps.run(longer_study, output_directory)
    assert count_simulated_trials() == cost_of_64_trials / 2
    assert_same_cube(run_study(longer_study), extended_cube, rtol=1e-7)
