"""SLURM's commands, and the batch job of a submitted study's driver.

The queue, account, cores and other job options come from Dask's `jobqueue.slurm` configuration.
"""

import os
import shlex
import shutil
import subprocess
from typing import Any

from sweeps.common.errors import InputError, SweepsError

_DRIVER_JOB_NAME = "sweeps-driver"
_DRIVER_SCRIPT = """\
#!/usr/bin/env bash
{header}
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@60
{prologue}
# A driver that is killed cannot cancel its workers, so this script cancels them by their job name.
export DASK_JOBQUEUE__SLURM__NAME="sweeps-worker-$SLURM_JOB_ID"
cancel_workers() {{ scancel --user="$UID" --name="$DASK_JOBQUEUE__SLURM__NAME"; }}
trap cancel_workers EXIT
# Near its time limit, the job requeues itself. A driver that is killed restarts immediately.
trap 'scontrol requeue "$SLURM_JOB_ID"; exit' USR1
while {command} & wait $!; status=$?; [ $status -gt 128 ]; do cancel_workers; sleep 1; done
exit $status
"""


def load_configuration() -> dict[str, Any]:
    """Validate that jobs can be submitted from this machine.

    Returns:
        Dask's `jobqueue.slurm` configuration.

    Raises:
        InputError: If dask-jobqueue or `sbatch` is missing, or `cores` or `memory` is not configured.
    """
    try:
        import dask_jobqueue  # noqa: F401  The import registers its default configuration.
    except ImportError:
        raise InputError('slurm requires an extra. In the project\'s directory, run: pip install ".[slurm]"') from None
    import dask

    if not shutil.which("sbatch"):
        raise InputError("slurm: there is no `sbatch` on this machine. Run this on the cluster's login node.")
    configuration: dict[str, Any] = dask.config.get("jobqueue.slurm")
    if not (configuration.get("cores") and configuration.get("memory")):
        raise InputError(
            "slurm: the size of a job is not configured. Set `cores` and `memory` under jobqueue.slurm in "
            "~/.config/dask/jobqueue.yaml; deploy/ has an example."
        )
    return configuration


def check_usable() -> None:
    """Raise `InputError` unless jobs can be submitted from this machine."""
    load_configuration()


def run_sbatch(script: str, *options: str) -> str:
    """Pass a job script to `sbatch`.

    Args:
        script: The text of the script.
        *options: Options of `sbatch`.

    Returns:
        Its standard output, stripped.

    Raises:
        SweepsError: If SLURM rejects the job.
    """
    result = subprocess.run(["sbatch", *options], input=script, capture_output=True, text=True)
    if result.returncode:
        raise SweepsError(f"SLURM rejected the job: {result.stderr.strip()}")
    return result.stdout.strip()


def submit_driver(command: list[str], log_path: str | None) -> str:
    """Queue a job of one core that runs a driver, and restarts it if it is killed.

    Args:
        command: The driver's command line.
        log_path: The file to which the job's output is appended. None means the configured log directory.

    Returns:
        The job id.

    Raises:
        InputError: If jobs cannot be submitted from this machine.
        SweepsError: If SLURM rejects the job.
    """
    configuration = load_configuration()
    from dask_jobqueue.slurm import SLURMJob

    job = SLURMJob(cores=1, processes=1, job_cpu=1, memory="4GB", job_mem="4G", job_name=_DRIVER_JOB_NAME)
    prologue = "\n".join(configuration.get("job-script-prologue") or [])
    script = _DRIVER_SCRIPT.format(header=job.job_header, prologue=prologue, command=shlex.join(command))
    options = ["--parsable"]
    if log_path:
        escaped_path = log_path.replace("%", "%%")
        options += [f"--output={escaped_path}", f"--error={escaped_path}"]
    job_id, _, _ = run_sbatch(script, *options).partition(";")  # A cluster's name may follow the id.
    return job_id


def list_active_jobs() -> list[str] | None:
    """Return the ids of this user's pending and running jobs, or None if SLURM does not respond."""
    arguments = ["squeue", "--all", "--noheader", "--format=%i", f"--user={os.getuid()}"]
    result = subprocess.run(arguments, capture_output=True, text=True)
    if result.returncode:
        return None
    return result.stdout.split()


def has_ended(job_id: str) -> bool:
    """Ask SLURM whether a job has left the queue.

    Args:
        job_id: The job's id.

    Returns:
        True if the job is neither pending nor running; False if it is, or if SLURM cannot be queried.
    """
    if not shutil.which("squeue"):
        return False
    result = subprocess.run(["squeue", "--noheader", f"--jobs={job_id}"], capture_output=True, text=True)
    if result.stdout.strip():
        return False
    # squeue has the same exit status for a purged job as for an unreachable controller.
    return not result.returncode or "Invalid job id" in result.stderr


def cancel_pending_job(job_id: str) -> None:
    """Cancel a driver's job, unless it has started or SLURM is not installed on this machine.

    Args:
        job_id: The job's id.
    """
    if shutil.which("scancel"):
        subprocess.run(["scancel", "--state=PENDING", f"--name={_DRIVER_JOB_NAME}", "--", job_id], capture_output=True)
