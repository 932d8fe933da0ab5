"""Query or cancel a run through the files in its output directory, from any machine that can access them."""

import time

from sweeps.common.errors import InputError
from sweeps.execution import slurm
from sweeps.output.directory import OutputDirectory
from sweeps.output.status import HEARTBEAT_TIMEOUT_SECONDS, Status, read_status, request_cancellation

_CANCELLATION_TIMEOUT_SECONDS = 2 * HEARTBEAT_TIMEOUT_SECONDS
_POLL_INTERVAL_SECONDS = 0.2


def get_status(output_directory: OutputDirectory) -> Status:
    """Read the status of the latest run.

    Args:
        output_directory: The run's output directory.

    Returns:
        Its status. A queued run whose SLURM job has already ended is reported as failed.

    Raises:
        InputError: This is not an output directory, or it has no valid status file.
    """
    output_directory.check_initialized()
    status = read_status(output_directory)
    if status is None:
        raise InputError(f"{output_directory}: no run has written a status to this output directory.")
    if status.state == "queued" and status.job_id and slurm.has_ended(status.job_id):
        status.state = "failed"
        status.failures = [f"The driver's job, {status.job_id}, ended before the run started. See its log."]
    return status


def cancel_run(output_directory: OutputDirectory) -> Status:
    """Request that the latest run stop, and wait until it has stopped or the timeout expires.

    Args:
        output_directory: The run's output directory.

    Returns:
        The last status that was read. It is still active if the timeout expired.

    Raises:
        InputError: This is not an output directory, or it has no valid status file.
    """
    status = get_status(output_directory)
    may_restart = status.state == "interrupted" and bool(status.cluster)
    if not status.is_active and not may_restart:
        return status
    deadline = time.monotonic() + _CANCELLATION_TIMEOUT_SECONDS
    request_cancellation(output_directory, status)
    if status.job_id:
        slurm.cancel_pending_job(status.job_id)
    while (status := get_status(output_directory)).is_active and time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL_SECONDS)
    return status
