"""Track which of a cluster's workers may run tasks: those with the driver's build, which can use its device."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any

from sweeps.common.build_id import get_build_id
from sweeps.common.errors import ClusterUnavailableError, InputError
from sweeps.execution.executor import ExecutionListener

SCHEDULER_LOST_MESSAGE = "Lost the connection to the scheduler. Completed work is saved; run again to continue."

_REFRESH_INTERVAL_SECONDS = 1.0
_REQUEST_TIMEOUT_SECONDS = 10.0
_SCHEDULER_TIMEOUT_SECONDS = 45.0
_MAX_LISTED_WORKERS = 5


def make_version_checked_task(device: str = "cpu") -> Callable[..., tuple[str, Any]]:
    """Create the function through which all work reaches a worker.

    It is a nested function so that it is pickled by value: a worker may lack this package, and the scheduler never
    needs it.

    Args:
        device: The device that the worker must be able to use.

    Returns:
        A function of a pickled callable and the expected build id, both optional. It returns the worker's capability
        (see `get_worker_capability`) and the callable's result. Unless the capability equals the expected build id,
        the callable is not unpickled, and the result is None.
    """

    def run_if_compatible(pickled_callable: bytes | None = None, expected_build_id: str = "") -> tuple[str, Any]:
        import pickle

        try:
            from sweeps.common.build_id import get_worker_capability

            capability = get_worker_capability(device)
        except ImportError:
            capability = "an older version, or none"
        if not pickled_callable or capability != expected_build_id:
            return capability, None
        return capability, pickle.loads(pickled_callable)()

    return run_if_compatible


class WorkerRegistry:
    """The connected workers of a cluster, by compatibility. A worker that has not responded yet is in neither group.

    Args:
        client: A connected `distributed.Client`.
        listener: Receives a notice for workers that are found to be incompatible.
        device: The device that a compatible worker can use.

    Attributes:
        compatible: The thread count of each compatible worker, by address.
        incompatible: The capability of each incompatible worker, by address.

    Raises:
        InputError: If the cluster has workers, and all of them are incompatible.
    """

    def __init__(self, client: Any, listener: ExecutionListener, device: str) -> None:
        self.compatible: dict[str, int] = {}
        self.incompatible: dict[str, str] = {}
        self._client = client
        self._listener = listener
        self._device = device
        self._last_refresh_time = time.monotonic()
        self._last_response_time = time.monotonic()
        self.refresh(force=True, require_compatible=True)

    @property
    def thread_count(self) -> int:
        """The total number of threads of the compatible workers."""
        return sum(self.compatible.values())

    def start_request(self, request: Coroutine[Any, Any, Any]) -> Future[Any]:
        """Run a request on the client's event loop, so that an unresponsive peer cannot block the driver.

        Args:
            request: A coroutine of the client.

        Returns:
            The future of its result.
        """
        return asyncio.run_coroutine_threadsafe(request, self._client.loop.asyncio_loop)

    def refresh(self, *, force: bool = False, require_compatible: bool = False) -> None:
        """Remove the workers that have left, and check the new ones.

        Args:
            force: Whether to query the scheduler even if the last query was within the refresh interval.
            require_compatible: Whether it is an error if every worker is new and incompatible.

        Raises:
            ClusterUnavailableError: If the client is closed, or the scheduler has not responded within the timeout.
            InputError: As `require_compatible` describes.
        """
        if self._client.status != "running":
            raise ClusterUnavailableError(SCHEDULER_LOST_MESSAGE)
        if not force and time.monotonic() - self._last_refresh_time < _REFRESH_INTERVAL_SECONDS:
            return
        try:
            thread_counts, capabilities = self.start_request(self._query_workers()).result(3 * _REQUEST_TIMEOUT_SECONDS)
        except (OSError, AttributeError):  # TimeoutError is an OSError. A closing client has no `scheduler`.
            if time.monotonic() - self._last_response_time > _SCHEDULER_TIMEOUT_SECONDS:
                raise ClusterUnavailableError(SCHEDULER_LOST_MESSAGE) from None
        else:
            self._classify_workers(thread_counts, capabilities, require_compatible)
            self._last_response_time = time.monotonic()
        self._last_refresh_time = time.monotonic()

    def recheck_workers(self) -> None:
        """Check all compatible workers again, since one may have been replaced under its old address."""
        self.compatible = {}
        self.refresh(force=True)

    def _classify_workers(
        self, thread_counts: dict[str, int], new_capabilities: dict[str, str], require_compatible: bool
    ) -> None:
        build_id = get_build_id()
        rejected = {address: capability for address, capability in new_capabilities.items() if capability != build_id}
        if rejected:
            message = _format_rejection(rejected)
            if require_compatible and len(rejected) == len(thread_counts):
                raise InputError(message)
            self._listener.log_notice(message)
        incompatible = self.incompatible | rejected
        self.incompatible = {address: incompatible[address] for address in incompatible if address in thread_counts}
        accepted = (self.compatible.keys() | new_capabilities.keys()) - self.incompatible.keys()
        self.compatible = {address: count for address, count in thread_counts.items() if address in accepted}

    async def _query_workers(self) -> tuple[dict[str, int], dict[str, str]]:
        """Return the thread count of every worker, and the capability of each new one that responds, by address."""
        thread_counts = await asyncio.wait_for(self._client.nthreads(asynchronous=True), _REQUEST_TIMEOUT_SECONDS)
        new_addresses = list(thread_counts.keys() - self.compatible.keys() - self.incompatible.keys())
        responses = await asyncio.gather(*map(self._query_capability, new_addresses), return_exceptions=True)
        capabilities = {}
        for address, response in zip(new_addresses, responses, strict=True):
            if isinstance(response, str):
                capabilities[address] = response
        return thread_counts, capabilities

    async def _query_capability(self, address: str) -> str:
        probe = make_version_checked_task(self._device)
        request = self._client.run(probe, workers=[address], on_error="return", asynchronous=True)
        response = (await asyncio.wait_for(request, _REQUEST_TIMEOUT_SECONDS))[address]
        if isinstance(response, OSError):  # The worker has left.
            raise response
        if isinstance(response, tuple):
            return str(response[0])
        return f"an installation that fails with {response!r}"


def _format_rejection(capabilities: dict[str, str]) -> str:
    """Return the message for incompatible workers, given their `capabilities` by address."""
    entries = [f"{address} has {capability}" for address, capability in capabilities.items()]
    listing = "; ".join(entries[:_MAX_LISTED_WORKERS])
    if len(entries) > _MAX_LISTED_WORKERS:
        listing += f"; and {len(entries) - _MAX_LISTED_WORKERS:,} more"
    # A capability is a build id, followed by the error if the worker cannot use the device.
    if all(capability.startswith(get_build_id()) for capability in capabilities.values()):
        return f"Rejecting workers that cannot use a GPU: {listing}."
    return (
        f"Rejecting workers whose version of mixture-sweeps is not {get_build_id()}: {listing}. "
        "Install the same version everywhere, and restart the workers."
    )
