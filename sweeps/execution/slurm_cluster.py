"""Start a Dask cluster whose workers are SLURM jobs, through dask-jobqueue."""

import asyncio
import logging
import math
import socket
from pathlib import Path
from typing import Any

from distributed.deploy.utils import nprocesses_nthreads
from tornado.ioloop import PeriodicCallback

from sweeps.execution import slurm
from sweeps.execution.local_cluster import DASHBOARD_ADDRESS

_QUEUE_POLL_SECONDS = 5
_MAX_FAILED_STARTS = 3
"""The number of times that jobs may end while no worker is connected, before they are no longer replaced."""


def start_slurm_cluster(core_count: int | None) -> Any:
    """Start a scheduler in this process, and queue worker jobs, with mutual TLS. Jobs that end are replaced.

    Args:
        core_count: The total number of cores, which is rounded up to whole jobs. None means one job.

    Returns:
        A `dask_jobqueue.SLURMCluster`, which the caller must close.

    Raises:
        InputError: If jobs cannot be submitted from this machine.
        SweepsError: If SLURM rejects the workers' job.
    """
    configuration = slurm.load_configuration()
    cores_per_job = int(configuration["cores"])
    job_count = math.ceil((core_count or 1) / cores_per_job)
    cluster = _create_cluster(configuration, cores_per_job)
    try:
        # dask-jobqueue would only log a rejected job, and the driver would wait for it indefinitely.
        slurm.run_sbatch(cluster.job_script(), "--test-only")
        cluster.scale(jobs=job_count)
        callback = PeriodicCallback(JobReplacer(cluster, job_count).replace_ended_jobs, 1000 * _QUEUE_POLL_SECONDS)
        cluster.periodic_callbacks["replace-jobs"] = callback  # The cluster stops these when it closes.
        cluster.loop.add_callback(callback.start)
    except BaseException:
        cluster.close()
        raise
    return cluster


def _create_cluster(configuration: dict[str, Any], cores_per_job: int) -> Any:
    """Return a cluster with a running scheduler and no jobs."""
    from dask_jobqueue import SLURMCluster

    class LoopbackDashboardCluster(SLURMCluster):  # type: ignore[misc]
        @property
        def dashboard_link(self) -> str:
            """The dashboard's URL. Dask's has the scheduler's host, on which the dashboard does not listen."""
            server = self.scheduler.http_server
            return f"http://{server.address}:{server.port}/status"

    scheduler_options = {"dashboard_address": DASHBOARD_ADDRESS} | (configuration.get("scheduler-options") or {})
    if not configuration.get("interface") and not {"host", "interface"} & scheduler_options.keys():
        scheduler_options["host"] = socket.gethostname()
    return LoopbackDashboardCluster(
        # Dask counts a job's workers and threads only from arguments, not from its configuration.
        cores=cores_per_job,
        processes=configuration.get("processes") or nprocesses_nthreads(cores_per_job)[0],
        security=True,
        protocol="tls",  # With "tls://", a worker would find its own address from the route to a public one.
        shared_temp_directory=configuration.get("shared-temp-directory") or str(Path.home()),
        scheduler_options=scheduler_options,
        worker_extra_args=[*(configuration.get("worker-extra-args") or []), "--dashboard-address", DASHBOARD_ADDRESS],
        silence_logs=logging.CRITICAL,
    )


class JobReplacer:
    """Keeps a fixed number of worker jobs in the queue.

    Dask's adaptive scaling cannot: it treats a job that has ended as one that is still pending.

    Args:
        cluster: A `dask_jobqueue.SLURMCluster`.
        job_count: The number of jobs to maintain.
    """

    def __init__(self, cluster: Any, job_count: int) -> None:
        self._cluster = cluster
        self._job_count = job_count
        self._failed_start_count = 0

    async def replace_ended_jobs(self) -> None:
        """Submit a job for each one that has ended, unless jobs repeatedly end before any worker connects."""
        cluster = self._cluster
        if cluster.observed:
            self._failed_start_count = 0
        are_all_connected = cluster.observed >= cluster.plan
        if are_all_connected and len(cluster.worker_spec) == self._job_count:
            return
        # The copy precedes the query, so that a job submitted during the query is not taken to have ended.
        submitted_jobs = dict(cluster.workers)
        active_job_ids = await asyncio.to_thread(slurm.list_active_jobs)
        ended_names = []
        if active_job_ids is not None:
            ended_names = [name for name, job in submitted_jobs.items() if job.job_id not in active_job_ids]
        for name in ended_names:
            cluster.workers.pop(name, None)
            cluster.worker_spec.pop(name, None)
        if ended_names and not cluster.observed:
            self._failed_start_count += 1
        if self._failed_start_count < _MAX_FAILED_STARTS:
            cluster.scale(jobs=self._job_count)
        elif ended_names and not cluster.worker_spec:
            logging.getLogger(__name__).warning(
                "SLURM jobs keep ending before their workers connect. See the log of job %s.",
                submitted_jobs[ended_names[-1]].job_id,
            )
