"""The guarantees of `Executor`, for threads and for a Dask cluster."""

import itertools
import threading
import time
from functools import partial
from unittest.mock import Mock

import pytest

from sweeps.common.errors import InputError, RunCancelledError
from sweeps.common.tasks import Task
from sweeps.execution.connection import Resources, open_executor
from sweeps.execution.executor import MAX_ATTEMPTS, ExecutionListener


def return_after_delay(value, delay_seconds):
    time.sleep(delay_seconds)
    return value


def fail_first_attempts(attempt_log, failure_count, error_type=OSError):
    """Append a character to the file `attempt_log`, and raise an exception in the first `failure_count` calls."""
    with attempt_log.open("a") as file:
        file.write(".")
    if len(attempt_log.read_text()) <= failure_count:
        raise error_type("injected")
    return "succeeded"


def run_exclusively(lock_path):
    """Return whether no other call ran at the same time."""
    try:
        lock_path.touch(exist_ok=False)
    except FileExistsError:
        return False
    time.sleep(0.02)
    lock_path.unlink()
    return True


def make_tasks(functions, outcomes):
    """Yield a task for each function, whose callbacks append its result or its failure to `outcomes`."""
    for function in functions:
        yield Task(function, outcomes.append, outcomes.append, 0.01)


@pytest.fixture
def listener():
    return Mock(spec=ExecutionListener)


@pytest.fixture(params=["threads", "dask"])
def executor(request, listener):
    resources = Resources(worker_count=2)
    if request.param == "dask":
        resources = Resources(request.getfixturevalue("client"))
    with open_executor(resources, listener) as executor:
        yield executor


def test_callbacks_run_in_task_order_on_the_calling_thread(executor, listener):
    outcomes = []

    def record_outcome(outcome):
        outcomes.append((outcome, threading.get_ident()))

    delays = [0.1] + [0] * 49
    functions = [partial(return_after_delay, index, delay) for index, delay in enumerate(delays)]
    executor.run_tasks(Task(function, record_outcome, record_outcome, 0.01) for function in functions)
    assert outcomes == [(index, threading.get_ident()) for index in range(50)]
    assert executor.thread_count == listener.report_workers.call_args.args[0] == 2


def test_failing_task_is_retried_and_does_not_stop_later_tasks(executor, tmp_path):
    outcomes = []
    permanent = partial(fail_first_attempts, tmp_path / "permanent", MAX_ATTEMPTS)
    transient = partial(fail_first_attempts, tmp_path / "transient", MAX_ATTEMPTS - 1)
    executor.run_tasks(make_tasks([permanent, transient], outcomes))
    assert outcomes == ["OSError: injected", "succeeded"]
    assert len((tmp_path / "permanent").read_text()) == MAX_ATTEMPTS


def test_input_error_propagates_without_a_retry(executor, tmp_path):
    outcomes = []
    with pytest.raises(InputError, match="injected"):
        executor.run_tasks(make_tasks([partial(fail_first_attempts, tmp_path / "attempts", 1, InputError)], outcomes))
    assert not outcomes


def test_listener_exception_stops_an_endless_stream(executor, listener):
    outcomes = []

    def cancel_after_first_result(*_):
        if outcomes:
            raise RunCancelledError

    listener.report_workers.side_effect = cancel_after_first_result
    with pytest.raises(RunCancelledError):
        executor.run_tasks(make_tasks(itertools.repeat(int), outcomes))


def test_concurrency_limit_is_respected(executor, tmp_path):
    outcomes = []
    executor.run_tasks(make_tasks([partial(run_exclusively, tmp_path / "lock")] * 4, outcomes), 1)
    assert outcomes == [True] * 4
