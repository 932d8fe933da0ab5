"""The executor that runs tasks on threads of this process."""

import itertools
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from sweeps.common.tasks import Task
from sweeps.execution.executor import MAX_ATTEMPTS, ExecutionListener, describe_task_error

# Dask needs a graph of known size, so the stream of tasks runs in batches.
_FIRST_BATCH_TASKS_PER_THREAD = 20
_BATCH_TASKS_PER_THREAD = 100


class ThreadExecutor:
    """An `Executor` on Dask's threaded scheduler. It opens no socket.

    Args:
        thread_count: The number of tasks to run at once.
        listener: Is called before the first task, and after each one.
    """

    def __init__(self, thread_count: int, listener: ExecutionListener) -> None:
        self.thread_count = thread_count
        self._listener = listener

    def run_tasks(self, tasks: Iterable[Task], max_concurrent_tasks: int | None = None) -> None:
        """Run all tasks, as `Executor` specifies.

        Args:
            tasks: The tasks, in the order in which their callbacks must be called.
            max_concurrent_tasks: A limit on the tasks that run at once. None means `thread_count`.

        Raises:
            InputError: If a task raised it.
        """
        import dask.threaded

        concurrency = min(self.thread_count, max_concurrent_tasks or self.thread_count)
        queue = _TaskQueue(tasks, concurrency)

        def commit_results(*_: object) -> None:
            queue.run_ready_callbacks()
            self._listener.report_workers(self.thread_count)

        # Spare threads wait on the queue's semaphore, so that no core is idle while the driver commits results.
        pool = ThreadPoolExecutor(concurrency + 1 + concurrency // 4)
        # Dask's hooks are (start, start_state, pretask, posttask, finish).
        hooks = [(None, None, None, commit_results, None)]
        batch_sizes = itertools.chain([_FIRST_BATCH_TASKS_PER_THREAD], itertools.repeat(_BATCH_TASKS_PER_THREAD))
        try:
            commit_results()
            for tasks_per_thread in batch_sizes:
                graph = {("task", index): (queue.run_next_task,) for index in range(tasks_per_thread * concurrency)}
                if not all(dask.threaded.get(graph, list(graph), pool=pool, callbacks=hooks)):
                    break
        finally:
            queue.close()
            pool.shutdown(wait=False)  # Ctrl-C must not wait for the running tasks.


class _TaskQueue:
    """Hands tasks to threads in order, and holds each task's callback until the earlier ones have run."""

    def __init__(self, tasks: Iterable[Task], concurrency: int) -> None:
        self._indexed_tasks = enumerate(tasks)
        self._iterator_lock = threading.Lock()
        self._semaphore = threading.Semaphore(concurrency)
        self._closed = threading.Event()
        self._callbacks_by_index: dict[int, Callable[[], None]] = {}
        self._committed_count = 0

    def run_next_task(self) -> bool:
        """Run the next task on the calling thread, and return whether there was one.

        Dask does not start independent graph nodes in order, so a node is not bound to a task.
        """
        with self._semaphore:
            with self._iterator_lock:
                indexed_task = None if self._closed.is_set() else next(self._indexed_tasks, None)
            if indexed_task is None:
                return False
            index, task = indexed_task
            self._callbacks_by_index[index] = _compute_with_retries(task)
        return True

    def run_ready_callbacks(self) -> None:
        """Run the callbacks of the finished tasks that no unfinished task precedes."""
        while self._committed_count in self._callbacks_by_index:
            callback = self._callbacks_by_index.pop(self._committed_count)
            callback()
            self._committed_count += 1

    def close(self) -> None:
        """Start no further task."""
        self._closed.set()


def _compute_with_retries(task: Task) -> Callable[[], None]:
    """Run `task.compute`, and return the task's callback, bound to the result or to the last error."""
    for _ in range(MAX_ATTEMPTS):
        try:
            return partial(task.on_success, task.compute())
        except Exception as error:
            failure = describe_task_error(error)
    return partial(task.on_failure, failure)
