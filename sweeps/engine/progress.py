"""Report a run's progress, with bars on standard error and with status.json in its output directory."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TimeElapsedColumn, TimeRemainingColumn

from sweeps.common.errors import ClusterUnavailableError, RunCancelledError, SweepsError
from sweeps.output.directory import OutputDirectory
from sweeps.output.status import Status, is_cancellation_requested, write_status

HEARTBEAT_INTERVAL_SECONDS = 1.0
_MIN_RATE_SECONDS = 0.5
_MAX_NOTICES = 5
_BAR_TOTAL = 1 - 1e-9
"""Just below 1, so that a bar completes despite rounding in the sum of its fractions."""


@dataclass
class _RateMeasurement:
    """Progress since the first result of a phase, so that rates exclude compilation and queueing."""

    start_time: float
    start_fraction: float
    trial_count: int = 0


class ProgressReporter:
    """The one receiver of a run's progress, worker counts and notices. As a context manager, it shows the bars.

    Attributes:
        status: The record that it updates. `record_status` writes it to the output directory.
    """

    def __init__(self, status: Status, show_bars: bool | None) -> None:
        """Create a reporter.

        Args:
            status: The record to update.
            show_bars: Whether to show progress bars; None shows them only in terminals and notebooks.
        """
        self.status = status
        self._display = _create_display(show_bars)
        self._bars_by_phase: dict[str, TaskID] = {}
        self._phase_fraction = 0.0
        self._is_simulating = False
        self._rate: _RateMeasurement | None = None
        self._is_cancelled = False

    def __enter__(self) -> "ProgressReporter":
        self._display.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._display.stop()

    def report_workers(self, thread_count: int, wait_reason: str = "") -> None:
        """Record the executor's size. Executors call this often, so it is also where a run is cancelled.

        Args:
            thread_count: The number of worker threads that are available.
            wait_reason: What the executor is waiting for, such as "no workers"; empty if nothing.

        Raises:
            RunCancelledError: `sweeps cancel` has requested that this run stop.
        """
        if self._is_cancelled:
            raise RunCancelledError("The run was cancelled. Completed trials are stored; run again to continue.")
        if wait_reason != self.status.wait_reason and self.status.phase in self._bars_by_phase:
            wait_text = f"(waiting: {wait_reason})" if wait_reason else ""
            self._display.update(self._bars_by_phase[self.status.phase], wait_text=wait_text)
        self.status.thread_count = thread_count
        self.status.wait_reason = wait_reason

    def log_notice(self, notice: str) -> None:
        """Print a notice on standard error, and keep the latest few in the status.

        Args:
            notice: The text for the user.
        """
        print(notice, file=sys.stderr, flush=True)
        self.status.notices = [*self.status.notices, notice][-_MAX_NOTICES:]

    def begin_phase(self, phase: str, completed_fraction: float = 0.0, *, is_simulating: bool = False) -> None:
        """Start a phase, or resume an earlier one on its existing bar.

        Args:
            phase: The label of the bar, and the phase in the status.
            completed_fraction: The fraction of the phase that is already done.
            is_simulating: Whether the phase's progress is also the run's `completed_fraction`.
        """
        if phase not in self._bars_by_phase:
            self._bars_by_phase[phase] = self._display.add_task(phase, total=_BAR_TOTAL, wait_text="")
        self._phase_fraction = completed_fraction
        self._is_simulating = is_simulating
        self._rate = None
        self.status.phase = phase
        self.status.remaining_seconds = None
        self.status.trials_per_second = None
        self.advance_progress(0.0)

    def advance_progress(self, fraction: float, trial_count: int = 0) -> None:
        """Record a completed task of the current phase.

        Args:
            fraction: The task's fraction of the phase.
            trial_count: The trials that it simulated, summed over its filters and combiners.
        """
        self._phase_fraction = min(1.0, self._phase_fraction + fraction)
        self._display.update(self._bars_by_phase[self.status.phase], completed=self._phase_fraction)
        if self._is_simulating:
            self.status.completed_fraction = self._phase_fraction
        if self._rate is not None:
            self._rate.trial_count += trial_count
            self._update_estimates(self._rate)
        elif fraction:
            self._rate = _RateMeasurement(time.monotonic(), self._phase_fraction)

    def _update_estimates(self, rate: _RateMeasurement) -> None:
        elapsed_seconds = time.monotonic() - rate.start_time
        measured_fraction = self._phase_fraction - rate.start_fraction
        if measured_fraction > 0 and elapsed_seconds > _MIN_RATE_SECONDS:
            self.status.remaining_seconds = elapsed_seconds * (1 - self._phase_fraction) / measured_fraction
            self.status.trials_per_second = rate.trial_count / elapsed_seconds if rate.trial_count else None

    @contextmanager
    def record_status(self, output_directory: OutputDirectory) -> Iterator[None]:
        """Write the status on entry, at every heartbeat and on exit, and poll for a cancellation request.

        Args:
            output_directory: The run's output directory, whose write lock is held.
        """
        write_status(output_directory, self.status)
        stop_event = threading.Event()
        heartbeat = threading.Thread(target=self._send_heartbeats, args=(output_directory, stop_event), daemon=True)
        heartbeat.start()
        run_error: BaseException | None = None
        try:
            yield
        except BaseException as error:
            run_error = error
            raise
        finally:
            stop_event.set()
            heartbeat.join()
            self._set_final_state(run_error)
            with suppress(OSError, SweepsError):
                write_status(output_directory, self.status)

    def _send_heartbeats(self, output_directory: OutputDirectory, stop_event: threading.Event) -> None:
        while not stop_event.wait(HEARTBEAT_INTERVAL_SECONDS):
            with suppress(OSError, SweepsError):  # A persistent storage error also fails the run's own writes.
                self._is_cancelled = is_cancellation_requested(output_directory, self.status)
                write_status(output_directory, self.status)

    def _set_final_state(self, error: BaseException | None) -> None:
        status = self.status
        if error is None:
            status.state = "finished"
            status.completed_fraction = 1.0
        elif isinstance(error, RunCancelledError):
            status.state = "cancelled"
        else:
            is_interruption = isinstance(error, KeyboardInterrupt | ClusterUnavailableError)
            status.state = "interrupted" if is_interruption else "failed"
            if not status.failures and str(error):
                status.failures = [str(error)]


def _create_display(show_bars: bool | None) -> Progress:
    console = Console(stderr=True)
    if show_bars is None:
        show_bars = console.is_terminal or console.is_jupyter
    return Progress(
        "{task.description:10}",
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        "elapsed,",
        TimeRemainingColumn(),
        "left",
        "{task.fields[wait_text]}",
        console=console,
        disable=not show_bars,
        refresh_per_second=4,
    )
