"""Queue a study on a cluster, with a driver that outlives the submitting process."""

import pickle
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from sweeps.common.build_id import get_build_id
from sweeps.common.errors import InputError, OutputLockedError
from sweeps.engine.detached_driver import SubmittedRun, launch_driver_task
from sweeps.engine.preflight import plan_run, resolve_output_directory
from sweeps.engine.run_hashes import compute_run_hash
from sweeps.engine.runner import StudyRunner
from sweeps.execution import slurm
from sweeps.execution.connection import LOCAL, SLURM, Resources
from sweeps.output.directory import OutputDirectory
from sweeps.output.status import Status, read_status, write_status
from sweeps.output.tokens import write_token
from sweeps.storage.local import TEMPORARY_PREFIX, LocalPath
from sweeps.storage.paths import Location
from sweeps.study.document import Study

_MAX_PROBED_WORKERS = 8
_WORKER_POLL_SECONDS = 0.1


def submit_study(
    study: Study, out: Location | None, resources: Resources, on_finished: Callable[[OutputDirectory], None]
) -> Status:
    """Store a study in its output directory, and queue its driver.

    Args:
        study: The study to run.
        out: The output directory, or None for the default. The cluster must be able to write to it.
        resources: A Dask cluster or "slurm", and the device.
        on_finished: See `SubmittedRun`. A SLURM job gets it from `sweeps drive` instead.

    Returns:
        The status of the queued run.

    Raises:
        InputError: The cluster would end with this process, the study fails its preflight checks, another run is
            active in the output directory, or a worker cannot write to it.
    """
    if resources.client in (None, LOCAL):
        raise InputError("submit needs a cluster that outlives this process: an address, a scheduler file or slurm.")
    # The driver has another working directory, so it needs an absolute path.
    output_directory = OutputDirectory(str(resolve_output_directory(study.name, out).root.resolve()))
    plan_run(study, output_directory, thread_count=1)
    status = Status(study.name, compute_run_hash(study), device=resources.device, state="queued")
    status.phase = "Waiting for the driver to start"
    run = SubmittedRun(str(output_directory), status.run_id, tuple(study.assets.get_rule_digests()), on_finished)
    runner = StudyRunner(study, output_directory, resources, progress=False, status=status)
    if resources.client == SLURM:
        _submit_to_slurm(runner, run)
    else:
        _submit_to_dask(runner, run)
    return status


def _submit_to_slurm(runner: StudyRunner, run: SubmittedRun) -> None:
    output_directory = runner.output_directory
    status = runner.reporter.status
    command = _build_driver_command(run, runner.resources.worker_count)
    log_file = output_directory.root / "driver.log"
    slurm.check_usable()
    with output_directory.acquire_write_lock():
        _check_no_active_run(output_directory)
        log_file.check_no_links()  # SLURM would append to the link's target.
        status.cluster = SLURM
        status.job_id = slurm.submit_driver(command, str(log_file) if isinstance(log_file, LocalPath) else None)
        output_directory.begin_study(runner.study)
        write_status(output_directory, status)


def _build_driver_command(run: SubmittedRun, worker_count: int | None) -> list[str]:
    """Return the job's command line. Jobs wait in the queue across upgrades, so its syntax must stay supported."""
    command = [sys.executable, "-m", "sweeps", "drive", run.location, run.run_id]
    if worker_count:
        command += ["--workers", str(worker_count)]
    for digest in run.rule_digests:
        command += ["--rule-digest", digest]
    return command


def _submit_to_dask(runner: StudyRunner, run: SubmittedRun) -> None:
    from sweeps.execution.remote import DaskExecutor

    output_directory = runner.output_directory
    status = runner.reporter.status
    with runner.connect():
        executor = runner.executor
        assert isinstance(executor, DaskExecutor)
        while not executor.registry.compatible:
            executor.poll_workers()
            time.sleep(_WORKER_POLL_SECONDS)
        status.cluster = executor.client.scheduler.address
        probed_workers = list(executor.registry.compatible)[:_MAX_PROBED_WORKERS]
        with output_directory.acquire_write_lock():
            _check_no_active_run(output_directory)
            _check_shared_storage(executor.client, probed_workers, output_directory, run.run_id)
            output_directory.begin_study(runner.study)
            write_status(output_directory, status)
        launch_driver_task(executor.client, run)


def _check_no_active_run(output_directory: OutputDirectory) -> None:
    """Raise `OutputLockedError` if a run is queued or running. A queued run does not hold the write lock yet."""
    status = read_status(output_directory)
    if status is None or not status.is_active:
        return
    if not status.job_id or not slurm.has_ended(status.job_id):
        raise OutputLockedError(output_directory)


def _check_shared_storage(client: Any, workers: list[str], output_directory: OutputDirectory, token: str) -> None:
    """Have each worker write `token` and read it back, since results on a worker's private disk would be lost."""
    from sweeps.execution.worker_registry import make_version_checked_task

    file_names = [f"{TEMPORARY_PREFIX}token-{index}" for index in range(len(workers))]
    futures = []
    for worker, file_name in zip(workers, file_names, strict=True):
        payload = pickle.dumps(partial(write_token, str(output_directory), file_name, token))
        futures.append(
            client.submit(make_version_checked_task(), payload, get_build_id(), workers=[worker], priority=1)
        )
    for worker, file_name, (_, write_error) in zip(workers, file_names, client.gather(futures), strict=True):
        contents = output_directory.root.read(file_name)
        output_directory.root.remove(file_name)
        if contents != token.encode():
            detail = f" ({write_error})" if write_error else ""
            raise InputError(
                f"{output_directory}: the worker {worker} cannot write where this machine reads{detail}. "
                "Use a shared directory or an s3:// prefix, or use `sweeps run`, which needs neither."
            )
