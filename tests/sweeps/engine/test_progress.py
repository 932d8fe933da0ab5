"""`ProgressReporter`."""

from contextlib import suppress
from types import SimpleNamespace

import pytest

from sweeps.common.errors import ClusterUnavailableError, RunCancelledError
from sweeps.engine import progress
from sweeps.engine.progress import ProgressReporter
from sweeps.output.directory import OutputDirectory
from sweeps.output.status import Status, read_status


@pytest.fixture
def reporter():
    return ProgressReporter(Status("study", ""), False)


def test_rates_exclude_the_first_task_and_its_compile_time(reporter, monkeypatch):
    clock = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    reporter.begin_phase("Simulating", 0.2, is_simulating=True)
    for task_seconds in (30, 2):
        clock.seconds += task_seconds
        reporter.advance_progress(0.1, trial_count=1000)
    assert reporter.status.completed_fraction == pytest.approx(0.4)
    assert reporter.status.trials_per_second == pytest.approx(500)
    assert reporter.status.remaining_seconds == pytest.approx(12)


def test_phase_without_simulation_leaves_the_completed_fraction(reporter):
    reporter.begin_phase("Simulating", 0.5, is_simulating=True)
    reporter.begin_phase("Publishing")
    reporter.advance_progress(1.0)
    assert (reporter.status.phase, reporter.status.completed_fraction) == ("Publishing", 0.5)


@pytest.mark.parametrize(
    ("error", "expected_state", "expected_failures"),
    [
        (None, "finished", []),
        (RunCancelledError("cancelled"), "cancelled", []),
        (KeyboardInterrupt(), "interrupted", []),
        (ClusterUnavailableError("no scheduler"), "interrupted", ["no scheduler"]),
        (ValueError("invalid"), "failed", ["invalid"]),
    ],
)
def test_record_status_stores_how_the_run_ended(tmp_path, reporter, error, expected_state, expected_failures):
    output_directory = OutputDirectory(tmp_path)
    with suppress(type(error) if error else ()), reporter.record_status(output_directory):
        if error is not None:
            raise error
    status = read_status(output_directory)
    assert (status.state, status.failures) == (expected_state, expected_failures)
