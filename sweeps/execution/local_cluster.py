"""Start a Dask cluster of processes on this machine."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker
from typing import Any

from distributed import LocalCluster

LOOPBACK = "127.0.0.1"
DASHBOARD_ADDRESS = f"{LOOPBACK}:0"
"""Any free port on loopback. Dask's default, and None too, starts an HTTP server on every interface."""


def start_local_cluster(process_count: int) -> Any:
    """Start single-threaded workers on loopback, with mutual TLS, since other users of this machine can reach it.

    Args:
        process_count: The number of worker processes.

    Returns:
        A `distributed.LocalCluster`, which the caller must close.
    """
    with _block_sigint():
        return LocalCluster(
            n_workers=process_count,
            threads_per_worker=1,
            memory_limit=0,
            host=LOOPBACK,
            protocol="tls://",
            security=True,
            dashboard_address=DASHBOARD_ADDRESS,
            worker_dashboard_address=DASHBOARD_ADDRESS,
            silence_logs=logging.CRITICAL,
        )


@contextmanager
def _block_sigint() -> Iterator[None]:
    """Block SIGINT, so that child processes inherit the mask and a terminal's Ctrl-C reaches only the driver."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    resource_tracker.ensure_running()  # Starting it later would unblock the signal.
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
