"""The driver of a submitted study. It runs as a Dask task or a SLURM job, and is restarted if it dies."""

import os
import pickle
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from sweeps.common.build_id import get_build_id
from sweeps.common.errors import ClusterUnavailableError, OutputLockedError, RunCancelledError, SweepsError
from sweeps.engine.run_hashes import compute_progress_hash
from sweeps.engine.runner import StudyRunner
from sweeps.execution.connection import SLURM, Resources
from sweeps.output.directory import OutputDirectory
from sweeps.output.status import Status, read_status, write_status
from sweeps.output.studies import load_stored_study

_MAX_STALLED_RESTARTS = 5
_MAX_TASK_RETRIES = 30
_RETRY_DELAY_SECONDS = 2.0
_LOCK_POLL_SECONDS = 0.2
_SCHEDULER_POLL_SECONDS = 0.05
_RESUMABLE_STATES = ("queued", "running", "interrupted")


@dataclass(frozen=True)
class SubmittedRun:
    """Everything that a driver needs beyond the files in the output directory. It is picklable.

    Attributes:
        location: The output directory's absolute path or s3:// prefix.
        run_id: The id in the status that `submit` wrote. The driver exits if another run has replaced it.
        rule_digests: The digests of the submitted custom rules. No other embedded source may run.
        on_finished: A module-level function that is called with the output directory after the final cube is published.
    """

    location: str
    run_id: str
    rule_digests: tuple[str, ...]
    on_finished: Callable[[OutputDirectory], None]


def launch_driver_task(client: Any, run: SubmittedRun) -> None:
    """Start a run's driver as a Dask task that outlives `client`.

    Args:
        client: A `distributed.Client`.
        run: The submitted run.
    """
    from distributed import fire_and_forget, worker_client

    from sweeps.execution.worker_registry import make_version_checked_task

    run_if_compatible = make_version_checked_task()
    payload = pickle.dumps(partial(_run_driver_on_worker, run))
    build_id = get_build_id()

    # This closure is pickled by value and calls no function of this package, since its worker may have another build.
    def driver_task() -> None:
        """Run the driver, or forward it to a compatible worker. It is bound to no worker, so it can outlive all."""
        if run_if_compatible(payload, build_id)[0] == build_id:
            return
        with worker_client() as task_client:
            while True:
                replies = task_client.run(run_if_compatible)
                workers = [address for address, reply in replies.items() if reply[0] == build_id]
                if workers:
                    break
                time.sleep(_RETRY_DELAY_SECONDS)
            forwarded = task_client.submit(
                run_if_compatible, payload, build_id, workers=workers, pure=False, retries=_MAX_TASK_RETRIES
            )
            fire_and_forget(forwarded)

    future = client.submit(driver_task, pure=False, priority=1, retries=_MAX_TASK_RETRIES)
    fire_and_forget(future)
    # Messages are sent in batches, so the client must stay connected until the scheduler has the task.
    while not future.done() and not any(future.key in keys for keys in client.processing().values()):
        time.sleep(_SCHEDULER_POLL_SECONDS)


def run_driver_in_job(run: SubmittedRun, client: Any, worker_count: int | None) -> None:
    """Drive a run in this process, which a batch queue has started or restarted.

    Args:
        run: The submitted run.
        client: The cluster that the driver starts for its tasks, as in `Resources`.
        worker_count: The number of cores of that cluster, or None for its default.

    Raises:
        ClusterUnavailableError: This machine cannot access the output directory, or another process has locked it.
    """
    output_directory = OutputDirectory(run.location)
    _record_restart(output_directory, run.run_id)
    _run_driver(output_directory, run, client, worker_count)


def _run_driver_on_worker(run: SubmittedRun) -> None:
    from distributed import worker_client
    from distributed.utils import set_thread_state

    output_directory = OutputDirectory(run.location)
    # With a task key in the thread state, Dask would give this run's tasks priority over those of all other clients.
    with worker_client() as client, set_thread_state(key=None):
        try:
            if _record_restart(output_directory, run.run_id):
                # Dask fails a task whose worker has died a few times, so each restart is a new task.
                launch_driver_task(client, run)
            else:
                _run_driver(output_directory, run, client, None)
        except ClusterUnavailableError:
            time.sleep(_RETRY_DELAY_SECONDS)
            raise


def _wait_for_previous_driver(output_directory: OutputDirectory, run_id: str) -> Status | None:
    """Return the run's status once the write lock is free, or None if the run has ended or was replaced."""
    while True:
        if not output_directory.is_initialized():
            raise ClusterUnavailableError(
                f"{output_directory}: the host {socket.gethostname()} cannot access this output directory."
            )
        try:
            with output_directory.acquire_write_lock():
                status = read_status(output_directory)
        except OutputLockedError:
            status = read_status(output_directory)
            if status is not None and status.run_id != run_id and status.state == "running":
                return None
            time.sleep(_LOCK_POLL_SECONDS)
            continue
        if status is not None and status.run_id == run_id and status.state in _RESUMABLE_STATES:
            return status
        return None


def _record_restart(output_directory: OutputDirectory, run_id: str) -> bool:
    """If an earlier driver of the run died, queue the run again, or fail it if it has stalled, and return True."""
    status = _wait_for_previous_driver(output_directory, run_id)
    if status is None or status.state == "queued":
        return False
    progress_hash = compute_progress_hash(output_directory, status.run_hash)
    if progress_hash == status.restart_progress_hash:
        status.stalled_restart_count += 1
    else:
        status.stalled_restart_count = 0
    status.restart_progress_hash = progress_hash
    status.restart_count += 1
    status.phase = "Restarting the driver"
    if status.stalled_restart_count == _MAX_STALLED_RESTARTS:
        status.state = "failed"
        status.failures = [
            f"The driver died {_MAX_STALLED_RESTARTS} times in a row without storing a trial. It may need more memory."
        ]
    else:
        status.state = "queued"
        status.failures = []
    write_status(output_directory, status)
    return True


def _run_driver(output_directory: OutputDirectory, run: SubmittedRun, client: Any, worker_count: int | None) -> None:
    """Run the stored study to completion. No user sees this process, so expected errors go to the status."""
    status = _wait_for_previous_driver(output_directory, run.run_id)
    if status is None:
        return
    status.state = "running"
    status.phase = "Planning"
    status.notices = []
    status.host = socket.gethostname()
    status.process_id = os.getpid()
    try:
        study = load_stored_study(output_directory, run.rule_digests)
        # The status is the only record of the device that was submitted.
        resources = Resources(client, worker_count, device=status.device)
        runner = StudyRunner(study, output_directory, resources, progress=False, status=status)
        status.run_hash = runner.run_hash  # The study file or the build may have changed while the run was queued.
        runner.run_to_completion()
        run.on_finished(output_directory)
    except OutputLockedError as error:
        raise ClusterUnavailableError(str(error)) from None
    except ClusterUnavailableError:
        if client != SLURM:
            raise
        status.state = "failed"  # Dask retries a task that raises, but nothing would restart a job.
        write_status(output_directory, status)
    except RunCancelledError:
        pass
    except Exception as error:
        if status.state == "running":  # The error came before the runner began to record the status.
            status.state = "failed"
            status.failures = [str(error)]
            write_status(output_directory, status)
        if not isinstance(error, SweepsError):
            raise
