"""The executor that runs tasks on a `distributed` cluster."""

import itertools
import math
import pickle
import time
import uuid
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import KilledWorker
from distributed.client import ClosedClientError

from sweeps.common.build_id import get_build_id
from sweeps.common.errors import ClusterUnavailableError
from sweeps.common.formats import format_count
from sweeps.common.tasks import Task
from sweeps.execution.executor import MAX_ATTEMPTS, ExecutionListener, describe_task_error
from sweeps.execution.worker_registry import SCHEDULER_LOST_MESSAGE, WorkerRegistry, make_version_checked_task
from sweeps.planning.tiles import compute_max_task_seconds

WORKER_TIMEOUT_KEY = "sweeps.wait-for-workers"
"""The key, in Dask's configuration, of the time for which a cluster may have no workers."""

_DEFAULT_WORKER_TIMEOUT = "60s"
_POLL_SECONDS = 0.005
_MAINTENANCE_SECONDS_PER_TASK = 2e-5
"""Maintenance visits every pending task, so its interval grows with their number."""
_RESUBMIT_DELAY_SECONDS = 0.5
_QUEUED_TASKS_PER_THREAD = 2
_MIN_TASK_WEIGHT = 0.1
"""The fraction of the longest task's duration that a shorter task counts as, to bound the number of tasks."""
_MAX_RESULTS_PER_FETCH = 16


@dataclass
class _Submission:
    """A task that was submitted to Dask, and whose callback has not run yet.

    Attributes:
        task: The task.
        future: The `distributed.Future` of the latest attempt.
        allowed_workers: The addresses to which that attempt is restricted, or None if it is unrestricted.
        failed_attempt_count: The number of attempts that raised an exception.
        failure: The description of the last error, once no attempt is left.
    """

    task: Task
    future: Any = None
    allowed_workers: frozenset[str] | None = None
    failed_attempt_count: int = 0
    failure: str | None = None

    def is_done(self) -> bool:
        """Return whether the task no longer occupies a worker."""
        return self.failure is not None or bool(self.future.done())

    def has_result(self) -> bool:
        """Return whether a worker has the task's result."""
        return bool(self.future.status == "finished")


@dataclass(frozen=True)
class _Fetch:
    """A request, in progress, for the results of the oldest submissions."""

    submissions: list[_Submission]
    response: Future[list[tuple[str, Any]]]


class DaskExecutor:
    """An `Executor` on a `distributed` cluster. Results return to the driver, so workers need no shared disk.

    Args:
        client: A connected `distributed.Client`. The executor does not close it.
        listener: Receives notices and the state of the workers.
        device: "cpu" or "gpu". Only workers that can use it run tasks.

    Attributes:
        client: The client.
        registry: The cluster's compatible and incompatible workers.

    Raises:
        InputError: If the cluster has workers, and all of them are incompatible.
    """

    def __init__(self, client: Any, listener: ExecutionListener, device: str = "cpu") -> None:
        self.client = client
        self.registry = WorkerRegistry(client, listener, device)
        self._listener = listener
        self._device = device
        self._last_worker_time = time.monotonic()
        self._was_waiting = False

    @property
    def thread_count(self) -> int:
        """The number of worker threads, including those of workers in a batch queue. It is at least 1."""
        threads_per_worker = max(self.registry.compatible.values(), default=1)
        return max(1, self.registry.thread_count + self._count_queued_workers() * threads_per_worker)

    def poll_workers(self) -> None:
        """Refresh the registry, and report its state to the listener.

        Raises:
            ClusterUnavailableError: If the scheduler is lost, or no worker has been connected or queued for the time
                that `WORKER_TIMEOUT_KEY` sets.
        """
        self.registry.refresh()
        queued_count = self._count_queued_workers()
        thread_count = self.registry.thread_count
        wait_reason = _format_wait_reason(thread_count, queued_count)
        self._listener.report_workers(thread_count, wait_reason)
        timeout = parse_timedelta(dask.config.get(WORKER_TIMEOUT_KEY, _DEFAULT_WORKER_TIMEOUT))
        if not thread_count and not self._was_waiting:
            if queued_count:
                self._listener.log_notice(f"Waiting for {wait_reason}.")
            else:
                self._listener.log_notice(f"The cluster has no workers; waiting {timeout:g} s.")
        self._was_waiting = not thread_count
        if thread_count or queued_count:
            self._last_worker_time = time.monotonic()
        elif time.monotonic() - self._last_worker_time > timeout:
            raise ClusterUnavailableError(
                f"The cluster had no workers for {timeout:g} s. Start workers and run again; completed work is saved. "
                "To increase the timeout, set DASK_SWEEPS__WAIT_FOR_WORKERS=1h."
            )

    def run_tasks(self, tasks: Iterable[Task], max_concurrent_tasks: int | None = None) -> None:
        """Run all tasks, as `Executor` specifies.

        Args:
            tasks: The tasks, in the order in which their callbacks must be called.
            max_concurrent_tasks: A limit on the tasks that are submitted and not yet committed. None means no limit.

        Raises:
            InputError: If a task raised it.
            ClusterUnavailableError: If the scheduler is lost, or the cluster has no workers for too long.
        """
        pending = deque[_Submission]()
        try:
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
                self._run_event_loop(iter(tasks), pending, max_concurrent_tasks or math.inf)
        except (CancelledError, ClosedClientError):
            raise ClusterUnavailableError(SCHEDULER_LOST_MESSAGE) from None
        finally:
            for submission in pending:
                if submission.future is not None:
                    submission.future.release()

    def _count_queued_workers(self) -> int:
        """Count the workers that a cluster manager, such as SLURM's, has requested and that have not connected."""
        requested_count = len(getattr(self.client.cluster, "plan", ()))
        return max(0, requested_count - len(self.registry.compatible) - len(self.registry.incompatible))

    def _run_event_loop(self, tasks: Iterator[Task], pending: deque[_Submission], max_pending_count: float) -> None:
        """Submit `tasks` at the tail of `pending` and commit results at its head, until both are empty."""
        fetch: _Fetch | None = None
        maintenance_time = -math.inf
        while True:
            if not pending or time.monotonic() - maintenance_time > _MAINTENANCE_SECONDS_PER_TASK * len(pending):
                self.poll_workers()
                has_resubmitted = self._retry_tasks(pending)
                if has_resubmitted and fetch is not None:
                    fetch.response.cancel()
                    fetch = None
                self._fill_queue(tasks, pending, max_pending_count)
                maintenance_time = time.monotonic()
            if not pending:
                return
            if fetch is not None and fetch.response.done():
                # An exception means that a result was lost with its worker, which `_retry_tasks` detects.
                if fetch.response.exception() is None:
                    self._commit_results(pending, fetch)
                fetch = None
            elif fetch is None and (failure := pending[0].failure) is not None:
                pending.popleft().task.on_failure(failure)
            elif fetch is None and pending[0].has_result():
                fetch = self._start_fetch(pending)
            else:
                time.sleep(_POLL_SECONDS)

    def _start_fetch(self, pending: deque[_Submission]) -> _Fetch:
        finished = itertools.takewhile(_Submission.has_result, pending)
        submissions = list(itertools.islice(finished, _MAX_RESULTS_PER_FETCH))
        request = self.client.gather([submission.future for submission in submissions], asynchronous=True)
        return _Fetch(submissions, self.registry.start_request(request))

    def _commit_results(self, pending: deque[_Submission], fetch: _Fetch) -> None:
        """Resubmit the tasks that reached an incompatible worker, and commit the results before the first of them."""
        responses = fetch.response.result()
        build_id = get_build_id()
        mismatched = []
        for submission, (capability, _) in zip(fetch.submissions, responses, strict=True):
            if capability != build_id:
                mismatched.append(submission)
        if mismatched:
            self.registry.recheck_workers()
            self._submit_tasks(mismatched)
        for capability, result in responses:
            if capability != build_id:
                break
            pending.popleft().task.on_success(result)

    def _fill_queue(self, tasks: Iterator[Task], pending: deque[_Submission], max_pending_count: float) -> None:
        """Submit tasks until the scheduler has a fixed duration of work for each thread.

        Dask schedules first in, first out, so studies that queue equal durations get equal fractions of a cluster.
        """
        thread_count = max(1, self.registry.thread_count)
        max_task_seconds = compute_max_task_seconds(thread_count)
        capacity_seconds = (_QUEUED_TASKS_PER_THREAD * thread_count + 1) * max_task_seconds

        def clamp_seconds(task: Task) -> float:
            return min(max(task.estimated_seconds, _MIN_TASK_WEIGHT * max_task_seconds), max_task_seconds)

        running_seconds = sum(clamp_seconds(submission.task) for submission in pending if not submission.is_done())
        # Finished tasks count here, which bounds the results that wait in workers' memory behind a slow task.
        pending_seconds = sum(clamp_seconds(submission.task) for submission in pending)
        new_submissions = []
        while (
            running_seconds < capacity_seconds
            and pending_seconds < 2 * capacity_seconds
            and len(pending) < max_pending_count
        ):
            task = next(tasks, None)
            if task is None:
                break
            submission = _Submission(task)
            new_submissions.append(submission)
            pending.append(submission)
            running_seconds += clamp_seconds(task)
            pending_seconds += clamp_seconds(task)
        self._submit_tasks(new_submissions)

    def _retry_tasks(self, pending: deque[_Submission]) -> bool:
        """Resubmit the tasks that failed or whose allowed workers have all left. Return whether there were any."""
        retries = []
        for submission in pending:
            status = submission.future.status
            allowed_workers = submission.allowed_workers
            if status == "cancelled":
                raise ClusterUnavailableError(SCHEDULER_LOST_MESSAGE)
            if status == "error" and submission.failure is None:
                failure = _describe_remote_error(submission.future.exception())
                submission.failed_attempt_count += 1
                if submission.failed_attempt_count < MAX_ATTEMPTS:
                    retries.append(submission)
                else:
                    submission.failure = failure
            elif status != "finished" and allowed_workers and allowed_workers.isdisjoint(self.registry.compatible):
                retries.append(submission)
        self._submit_tasks(retries)
        return bool(retries)

    def _submit_tasks(self, submissions: list[_Submission]) -> None:
        if not submissions:
            return
        allowed_workers = None  # If all workers are compatible, Dask may assign the tasks to any.
        if self.registry.incompatible and self.registry.compatible:
            allowed_workers = frozenset(self.registry.compatible)
        elif self.registry.incompatible:
            time.sleep(_RESUBMIT_DELAY_SECONDS)  # Every worker will reject these tasks again.
        futures = self.client.map(
            make_version_checked_task(self._device),
            [pickle.dumps(submission.task.compute, pickle.HIGHEST_PROTOCOL) for submission in submissions],
            [get_build_id()] * len(submissions),
            key=[f"sweeps-{uuid.uuid4().hex}" for _ in submissions],
            workers=None if allowed_workers is None else list(allowed_workers),
        )
        for submission, future in zip(submissions, futures, strict=True):
            submission.future = future
            submission.allowed_workers = allowed_workers


def _format_wait_reason(thread_count: int, queued_count: int) -> str:
    if queued_count:
        return f"{format_count(queued_count, 'worker')} in the queue"
    if not thread_count:
        return "no workers"
    return ""


def _describe_remote_error(error: BaseException) -> str:
    if isinstance(error, KilledWorker):
        return "the workers that ran it died repeatedly"
    return describe_task_error(error)
