"""Clocks, CPU affinity and case selection, which the benchmarks share."""

import contextlib
import os
import subprocess
import sys
import time
from unittest import mock

import psutil

from mixture.backends.base import Backend

_AVAILABLE_CORES = sorted(os.sched_getaffinity(0))

_PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def set_core_count(core_count):
    """Pin every thread of this process to some of the cores.

    Args:
        core_count: How many cores to use.
    """
    for thread in psutil.Process().threads():
        os.sched_setaffinity(thread.id, _AVAILABLE_CORES[:core_count])


def time_call(function, *arguments, **options):
    """Time one call.

    Args:
        function: What to call.
        *arguments: Its positional arguments.
        **options: Its keyword arguments.

    Returns:
        The wall time in seconds, and the call's result.
    """
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def measure_best_seconds(function, repeat_count):
    """Time several calls.

    Args:
        function: What to call, without arguments.
        repeat_count: How many times.

    Returns:
        The shortest wall time in seconds.
    """
    return min(time_call(function)[0] for _ in range(repeat_count))


def measure_command(directory, *arguments, environment=None):
    """Run a `sweeps` command as a process.

    A child's peak memory starts at its parent's, so a small intermediate process starts the command.

    Args:
        directory: The working directory.
        *arguments: The command's arguments.
        environment: Its environment variables; by default, this process's.

    Returns:
        The wall time in seconds, and the peak resident memory in MB.
    """
    command = [sys.executable, "-c", _PEAK_MEMORY_SCRIPT, sys.executable, "-m", "sweeps", *map(str, arguments)]
    seconds, kilobytes = time_call(
        subprocess.check_output, command, cwd=directory, env=environment, stderr=subprocess.DEVNULL
    )
    return seconds, int(kilobytes) / 1024


@contextlib.contextmanager
def record_simulation_seconds(clock=time.perf_counter):
    """Time the simulation tasks of the runs in this process.

    Args:
        clock: Returns a time in seconds. It is called in the task's thread.

    Yields:
        A list that gains the duration of each task.
    """
    durations = []
    simulate = Backend.simulate

    def simulate_and_record(*arguments, **options):
        start = clock()
        records = simulate(*arguments, **options)
        durations.append(clock() - start)
        return records

    with mock.patch.object(Backend, "simulate", simulate_and_record):
        yield durations


def select_case_names(names):
    """Filter cases by the command line.

    Args:
        names: The names of all cases.

    Returns:
        Those that contain any command-line argument; all of them if there is none.
    """
    substrings = sys.argv[1:] or [""]
    return [name for name in names if any(substring in name for substring in substrings)]
