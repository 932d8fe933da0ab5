"""The contract between the code that creates tasks and the executors that run them.

| `Resources.client` | executor | workers |
|---|---|---|
| None | `threads.ThreadExecutor` | threads of this process |
| an address, a scheduler file, a `Client` | `remote.DaskExecutor` | the user's cluster (`dask_client`) |
| "local" | `remote.DaskExecutor` | processes on this machine (`local_cluster`) |
| "slurm" | `remote.DaskExecutor` | batch jobs (`slurm_cluster`) |
"""

from collections.abc import Iterable
from typing import Protocol

from sweeps.common.errors import InputError
from sweeps.common.tasks import Task

MAX_ATTEMPTS = 3
"""The number of times that a task's `compute` may raise an exception before the task fails."""


class Executor(Protocol):
    """Runs a stream of tasks in parallel. Every implementation guarantees the following.

    - Tasks are taken from the iterable as capacity becomes free, so it may be a generator that decides when to stop.
      It is advanced by one thread at a time, which need not be the caller's.
    - Callbacks run on the caller's thread, one at a time and in the order of the tasks, so that results are reduced
      in a reproducible order.
    - A task whose `compute` raises an exception is retried. After `MAX_ATTEMPTS` attempts its `on_failure` is called,
      and the other tasks continue. An `InputError` is not retried: it propagates to the caller.
    - `compute` may run more than once, even after it succeeded, but a task's callback is called only once.
    - The `ExecutionListener` is called while tasks run, and an exception from it or from a callback propagates to the
      caller without waiting for the running tasks.
    """

    @property
    def thread_count(self) -> int:
        """The number of worker threads, including those of workers in a batch queue. It is at least 1."""

    def run_tasks(self, tasks: Iterable[Task], max_concurrent_tasks: int | None = None) -> None:
        """Run all tasks, and return after the last callback.

        Args:
            tasks: The tasks, in the order in which their callbacks must be called.
            max_concurrent_tasks: A limit on the tasks that run at once, to bound memory. None means no limit.

        Raises:
            InputError: If a task raised it.
            ClusterUnavailableError: If the scheduler is lost, or the cluster has no workers for too long.
        """


class ExecutionListener(Protocol):
    """Receives an executor's state on the thread that calls the executor. Arguments are passed by position."""

    def report_workers(self, thread_count: int, wait_reason: str = "", /) -> None:
        """Record the state of the workers. It is called frequently, and may raise an exception to cancel the run.

        Args:
            thread_count: The number of connected worker threads.
            wait_reason: What the run is waiting for, such as "2 workers in the queue", or "" if nothing.
        """

    def log_notice(self, notice: str, /) -> None:
        """Show a message to the user.

        Args:
            notice: The message.
        """


def describe_task_error(error: BaseException) -> str:
    """Format the exception of a failed attempt for `Task.on_failure`.

    Args:
        error: The exception that `Task.compute` raised.

    Returns:
        The exception's type and message.

    Raises:
        InputError: If `error` is one. An invalid study is not a failure of one task, so it ends the run.
    """
    if isinstance(error, InputError):
        raise error
    return f"{type(error).__name__}: {error}".removesuffix(": ")
