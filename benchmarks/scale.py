"""What a driver and a scheduler cost, and how runs grow. Run as `python -m benchmarks.scale` on Linux.

Arguments name the parts to run, of `PARTS`; the default is all. Each part takes a scratch directory.
"""

import os
import signal
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from distributed import Client

import sweeps
from benchmarks.studies import make_eight_member_study, make_step_grid
from benchmarks.timing import measure_command, record_simulation_seconds
from sweeps.common.tasks import Task
from sweeps.engine.progress import ProgressReporter
from sweeps.execution.remote import DaskExecutor
from sweeps.output.status import Status
from tests.support.processes import DaskProcesses, start_driver, wait_until


def _measure_run(directory, study, output_directory, *options):
    """Run a study from the command line, and return its seconds and its peak megabytes."""
    (directory / "study.toml").write_text(study.to_toml())
    return measure_command(directory, "run", "study.toml", "-o", output_directory, *options)


def _measure_fresh_run_seconds(directory, study, *options):
    return _measure_run(directory, study, tempfile.mkdtemp(dir=directory), *options)[0]


def _get_cpu_seconds(processes):
    return np.array([sum(process.cpu_times()[:2]) for process in processes])


def _measure_overheads(directory):
    """Time tasks that only return an array, which the driver adds to another as it does accumulators."""
    with DaskProcesses(directory) as dask, Client(dask.address, set_as_default=False) as client:
        dask.start_worker()
        client.wait_for_workers(1)
        executor = DaskExecutor(client, ProgressReporter(Status("", ""), False))
        processes = [psutil.Process(), psutil.Process(dask.scheduler.pid)]
        # As many tasks in flight as a cluster of 100 cores has.
        type(executor.registry).thread_count = 100

        def measure_task_seconds(task_count, array_length):
            start = _get_cpu_seconds(processes)
            total = np.zeros(array_length)
            tasks = (Task(partial(np.ones, array_length), total.__add__, print, 10) for _ in range(task_count))
            executor.run_tasks(tasks)
            return (_get_cpu_seconds(processes) - start) / task_count

        measure_task_seconds(10, 1)
        seconds_per_task = measure_task_seconds(5000, 1)
        seconds_per_byte = (measure_task_seconds(1000, 250_000) - seconds_per_task) / 2e6
    for name, per_task, per_byte in zip(("driver", "scheduler"), seconds_per_task, seconds_per_byte, strict=True):
        print(f"{name}: {1e3 * per_task:.2f} ms a task, {1e9 * per_byte:.2f} ns a byte")


def _compare_processes_with_threads(directory):
    """Time threads, `--cluster local`, and a Dask cluster that is already running."""
    studies = {
        "fig2": sweeps.Study.load("fig2", ["trials=1e6"]),
        "16³ cells": make_step_grid(16, 16, 16, "trials=8192"),
    }
    for name, study in studies.items():
        thread_seconds = _measure_fresh_run_seconds(directory, study)
        local_seconds = _measure_fresh_run_seconds(directory, study, "--cluster", "local")
        with DaskProcesses(directory) as dask:
            dask.start_worker()
            dask.start_worker()
            warmup_study = sweeps.Study.load(study, ["trials=1000"])
            _measure_fresh_run_seconds(directory, warmup_study, "--cluster", dask.scheduler_file)
            standing_seconds = _measure_fresh_run_seconds(directory, study, "--cluster", dask.scheduler_file)
        print(
            f"{name}: threads {thread_seconds:.1f} s; speed of local {thread_seconds / local_seconds:.0%}, "
            f"standing {thread_seconds / standing_seconds:.0%}"
        )


def _measure_growth(directory):
    """Compare the time, the memory and the files of 10⁵ and of 10⁶ cells."""
    for fast_count in (10, 100):
        study = make_step_grid(fast_count, 100, 100, "trials=32", "window=100")
        output_directory = directory / f"grid{fast_count}"
        estimate = sweeps.plan(study, output_directory)
        seconds, megabytes = _measure_run(directory, study, output_directory)
        file_count = sum(path.is_file() for path in output_directory.rglob("*"))
        rerun_seconds, _ = _measure_run(directory, study, output_directory)
        print(
            f"{fast_count * 10**4:,} cells: {seconds:.1f} s (planned {estimate.seconds:.1f}), {megabytes:.0f} MB "
            f"(planned {estimate.memory_bytes / 1e6:.0f}), {file_count} files; again {rerun_seconds:.1f} s"
        )


def _measure_axis_extension(directory):
    """Time the simulation that one more value of an axis adds to a finished study."""
    study = make_step_grid(16, 16, 16, "trials=2048")
    extended_study = sweeps.Study.load(study, {"filters.fast.mu": [*study.grid.axes["fast_mu"].tolist(), 0.11]})
    with record_simulation_seconds(time.thread_time) as first_durations:
        sweeps.run(study, directory / "extended", workers=1, progress=False)
    with record_simulation_seconds(time.thread_time) as added_durations:
        sweeps.run(extended_study, directory / "extended", workers=1, progress=False)
    print(f"a 17th value costs {sum(added_durations) / sum(first_durations):.1%} of the first 16's simulation")


def _check_cost_estimates(directory):
    """Compare the times that `sweeps.plan` estimates with those of the runs."""
    studies = {
        "fig2": sweeps.Study.load("fig2"),
        "stability": sweeps.Study.load("stability", ["trials=4000"]),
        "survey": sweeps.Study.load("survey"),
        "m = 8": make_eight_member_study("trials=2000"),
        "complex rls, 64 taps": sweeps.Study(
            trials=256,
            steps=3000,
            signal={"taps": 64, "snr_db": 20, "field": "complex"},
            filters={"one": {"rule": "rls", "forgetting": [0.99, 0.999]}},
        ),
        "theory only": make_step_grid(150, 150, 1, "trials=0", "window=100"),
    }
    for name, study in studies.items():
        output_directory = tempfile.mkdtemp(dir=directory)
        estimate = sweeps.plan(study, output_directory)
        seconds, _ = _measure_run(directory, study, output_directory)
        print(f"{name}: planned {estimate.seconds:.1f} s, took {seconds:.1f} s")


def _has_shard(output_directory):
    return any(output_directory.glob("sums/*.npy"))


def _measure_interruptions(directory):
    """Time how long a run takes to stop after Ctrl-C."""
    (directory / "study.toml").write_text(make_step_grid(16, 16, 16, "trials=1e6").to_toml())
    for options in ((), ("--cluster", "local")):
        output_directory = Path(tempfile.mkdtemp(dir=directory))
        with start_driver(directory, "run", "study.toml", "-o", output_directory, *options, setup_code="") as process:
            wait_until(partial(_has_shard, output_directory))
            time.sleep(2.3)
            start = time.perf_counter()
            os.killpg(process.pid, signal.SIGINT)
            process.wait()
        print(f"Ctrl-C {' '.join(options)}: {time.perf_counter() - start:.2f} s")


PARTS = {
    "interruptions": _measure_interruptions,
    "one_more_value": _measure_axis_extension,
    "forecasts": _check_cost_estimates,
    "growth": _measure_growth,
    "processes_against_threads": _compare_processes_with_threads,
    "overheads": _measure_overheads,
}


def main():
    """Run the selected parts."""
    selected_names = sys.argv[1:] or PARTS
    with tempfile.TemporaryDirectory() as directory:
        for name, run_part in PARTS.items():
            if name in selected_names:
                run_part(Path(directory))


if __name__ == "__main__":
    main()
