"""Validate the resources that the user selects, and open the executor for them."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from mixture.backends.base import Backend
from mixture.backends.registry import BACKENDS
from sweeps.common.errors import InputError
from sweeps.execution.executor import ExecutionListener, Executor
from sweeps.execution.threads import ThreadExecutor

LOCAL = "local"
SLURM = "slurm"
_MAX_LOCAL_WORKERS = 4096
_MAX_SLURM_WORKERS = 100_000


@dataclass(frozen=True)
class Resources:
    """Where a study runs. Errors use the names of the public parameters: `workers`, `tls` and `device`.

    Attributes:
        client: None for threads, "local", "slurm", a scheduler's address or file, or a `distributed.Client`.
        worker_count: The number of cores for threads, "local" or "slurm". None means every core of this machine, or
            one SLURM job.
        tls_directory: The directory of `ca.pem` and `client.pem`, for a scheduler's address or file.
        device: "cpu" or "gpu".

    Raises:
        InputError: If a value is invalid, or does not apply to `client`.
    """

    client: Any = None
    worker_count: int | None = None
    tls_directory: str | os.PathLike[str] | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        self._validate_device()
        self._validate_worker_count()
        self._validate_tls_directory()

    @property
    def is_local(self) -> bool:
        """Whether the workers are threads or processes on this machine."""
        return self.client in (None, LOCAL)

    @property
    def local_thread_count(self) -> int:
        """The number of threads that compute on this machine. With remote workers, that is the driver's one."""
        from dask.system import cpu_count

        if not self.is_local:
            return 1
        return self.worker_count or int(cpu_count())

    @property
    def backend(self) -> Backend:
        """The backend that `device` names."""
        return BACKENDS[self.device]

    def _validate_device(self) -> None:
        if self.device not in BACKENDS:
            raise InputError(f"device: expected {' or '.join(BACKENDS)}, not {self.device!r}.")
        if self.is_local and (reason := self.backend.find_unavailable_reason()):
            raise InputError(f"device: this machine {reason}. Omit the option to use its CPU.")

    def _validate_worker_count(self) -> None:
        if self.worker_count is None:
            return
        if self.client not in (None, LOCAL, SLURM):
            raise InputError(
                "workers: an existing cluster has its own workers. Set this option only for threads, local or slurm."
            )
        maximum = _MAX_SLURM_WORKERS if self.client == SLURM else _MAX_LOCAL_WORKERS
        if not isinstance(self.worker_count, int) or not 1 <= self.worker_count <= maximum:
            raise InputError(f"workers: expected a number of cores from 1 to {maximum:,}, not {self.worker_count!r}.")

    def _validate_tls_directory(self) -> None:
        is_address_or_file = isinstance(self.client, str | os.PathLike) and self.client not in (LOCAL, SLURM)
        if self.tls_directory is not None and not is_address_or_file:
            raise InputError("tls: certificates apply only if the cluster is a scheduler's address or file.")


@contextmanager
def open_executor(resources: Resources, listener: ExecutionListener) -> Iterator[Executor]:
    """Create an executor. On exit, close the client and the cluster if they were created for it.

    Args:
        resources: Where to run tasks.
        listener: Receives notices and the state of the workers.

    Yields:
        A `ThreadExecutor` if `resources.client` is None, and otherwise a `DaskExecutor`.

    Raises:
        InputError: If the cluster is unreachable or misconfigured, or all of its workers are incompatible.
        SweepsError: If SLURM rejects the workers' job.
    """
    if resources.is_local and (notice := resources.backend.get_startup_notice()):
        listener.log_notice(notice)
    if resources.client is None:
        yield ThreadExecutor(resources.local_thread_count, listener)
        return
    # `distributed` is slow to import, and threads do not need it.
    from sweeps.execution.remote import DaskExecutor

    with _open_client(resources, listener) as client:
        yield DaskExecutor(client, listener, resources.device)


@contextmanager
def _open_client(resources: Resources, listener: ExecutionListener) -> Iterator[Any]:
    """Yield the `distributed.Client` that `resources.client` is or names."""
    from distributed import Client
    from distributed.utils import silence_logging_cmgr

    from sweeps.execution.dask_client import connect_client

    if not isinstance(resources.client, str | os.PathLike):
        if not isinstance(resources.client, Client):
            raise InputError(
                f"client: expected a distributed.Client, an address, local or slurm, not {resources.client!r}."
            )
        yield resources.client
        return
    with ExitStack() as stack:
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))  # The executor reports the failures itself.
        if resources.client in (LOCAL, SLURM):
            cluster = stack.enter_context(_start_cluster(resources))
            client = stack.enter_context(Client(cluster, set_as_default=False, direct_to_workers=True))
            listener.log_notice(f"Dashboard: {cluster.dashboard_link}")
        else:
            client = stack.enter_context(connect_client(os.fspath(resources.client), resources.tls_directory))
        yield client


def _start_cluster(resources: Resources) -> Any:
    from sweeps.execution.local_cluster import start_local_cluster
    from sweeps.execution.slurm_cluster import start_slurm_cluster

    if resources.client == LOCAL:
        return start_local_cluster(resources.local_thread_count)
    return start_slurm_cluster(resources.worker_count)
