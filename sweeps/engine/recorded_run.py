"""Run a study's grid once on a recording, in place of simulated trials."""

import math
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w
from numpy.typing import NDArray

from mixture.backends.costs import estimate_cpu_costs
from mixture.backends.recorded.simulator import run_recording
from mixture.graph.graph import NodeKind
from mixture.graph.timeline import Timeline
from mixture.statistics.schema import Results
from mixture.types import Floats, Indices
from sweeps.common.errors import InputError
from sweeps.common.tasks import Task
from sweeps.cube.builder import build_cube_attributes, write_layouts
from sweeps.cube.recorded import RecordedLayout, RecordingSums
from sweeps.engine import capacity
from sweeps.engine.error_signals import write_error_signals
from sweeps.engine.failures import FailureLog
from sweeps.engine.preflight import build_validated_plan, resolve_output_directory
from sweeps.engine.runner import StudyRunner
from sweeps.engine.signal_pair import SignalPair
from sweeps.execution.connection import Resources
from sweeps.output.directory import OutputDirectory
from sweeps.output.ownership import RECORDED_RUN_HASH
from sweeps.planning.plan import Plan
from sweeps.planning.tiles import compute_sharing_order
from sweeps.storage.paths import Location, StoragePath
from sweeps.study.document import RawStudy, Study, get_max_system_taps

_SIMULATION_KEYS = ("trials", "steps", "signal", "seed", "precision_db", "keep")
"""The keys of a study that have no meaning for a recording."""
_TASK_SECONDS = 2.0
_MIN_TASKS_PER_THREAD = 4
_OVERHEAD_SECONDS_PER_STEP = 3e-9
_WARNING_STACK_LEVEL = 3
"""The caller of `sweeps.apply`."""


def resolve_recorded_output_directory(study_name: str, desired_name: str, out: Location | None) -> OutputDirectory:
    """Choose the output directory of `apply`, without creating it.

    Args:
        study_name: The study's name.
        desired_name: The desired signal's file name.
        out: A path or an s3:// prefix, or None for `results/<study_name>-<stem of desired_name>`.

    Returns:
        A directory that is new, empty, or already an output directory.

    Raises:
        InputError: The path is a file, or holds files that this package did not write.
    """
    return resolve_output_directory(f"{study_name}-{Path(desired_name).stem}", out or None)


def run_on_recording(
    raw_study: RawStudy,
    pair: SignalPair,
    output_directory: OutputDirectory,
    resources: Resources,
    progress: bool | None,
) -> StoragePath:
    """Run every filter and mixture of a study on one pair of signals, and publish the cube.

    Args:
        raw_study: The study. Its simulation keys are ignored.
        pair: The input and the desired signal.
        output_directory: The directory that receives the cube and, if the study has no axes, the error signals.
        resources: The number of threads.
        progress: Whether to show progress bars. Unless it is True, notices are issued as warnings.

    Returns:
        The path of the cube.

    Raises:
        InputError: The study is invalid or too large, or another run holds the write lock.
        SweepsError: A task failed on every attempt.
    """
    study = _build_recorded_study(raw_study, pair)
    layouts = {path: RecordedLayout(study.grid, group, pair.rate) for path, group in study.grid.get_groups().items()}
    with study.prefix_errors():
        capacity.check_recorded_grid(study.grid, list(layouts.values()), output_directory.root)
        plan = build_validated_plan(study.grid, is_recorded=True)
    attributes = _build_attributes(study, pair, includes_system_taps=_uses_system_taps(raw_study))

    runner = StudyRunner(study, output_directory, resources, progress=progress)
    with runner.start_recorded_run():
        if pair.length_notice and progress:
            runner.reporter.log_notice(pair.length_notice)
        elif pair.length_notice:
            warnings.warn(pair.length_notice, stacklevel=_WARNING_STACK_LEVEL)
        filtering = _Filtering(runner, plan, pair)
        filtering.run()
        attributes["notices"] = filtering.sums.describe_degradation(plan.cells)
        if not progress:  # The command prints them in its summary.
            for notice in attributes["notices"]:
                warnings.warn(notice, stacklevel=_WARNING_STACK_LEVEL)

        runner.reporter.begin_phase("Writing")
        failures = FailureLog(plan, runner.reporter)
        task_factory = partial(filtering.sums.make_result_task, combiner_nodes=plan.graph.combiner_nodes)
        finished_mask = np.ones(len(plan.node_hashes), bool)
        with output_directory.publish_cube(RECORDED_RUN_HASH) as cube:
            write_layouts(cube, attributes, layouts, plan, task_factory, finished_mask, runner.executor, failures)
        failures.raise_if_any()
        write_error_signals(output_directory, plan, filtering.error_signals, pair.rate)
    return cube


def _uses_system_taps(raw_study: RawStudy) -> bool:
    """Return whether any filter has no `taps`, and so takes the length of the study's system."""
    filters = raw_study.document.get("filters")
    if not isinstance(filters, dict):
        return False
    return any(isinstance(table, dict) and "taps" not in table for table in filters.values())


def _get_system_taps(raw_study: RawStudy) -> Any:
    """Return the raw value of `signal.taps`, which may be a list, or else the length of the longest system."""
    signal = raw_study.document.get("signal")
    if isinstance(signal, dict):
        if signal.get("taps"):
            return signal["taps"]
        if "system" in signal:
            return get_max_system_taps(raw_study)
    raise InputError(f"{raw_study.origin}: a filter has no `taps`. Give the length of each filter, such as taps = 256.")


def _remove_simulation_keys(document: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in document.items() if key not in _SIMULATION_KEYS}


def _build_recorded_study(raw_study: RawStudy, pair: SignalPair) -> Study:
    """Replace the study's simulation keys by one trial with the recording's length, field and input power."""
    document = _remove_simulation_keys(raw_study.document)
    document["trials"] = 1
    document["steps"] = len(pair.input)
    document["signal"] = {
        "taps": _get_system_taps(raw_study) if _uses_system_taps(raw_study) else 1,
        "noise_variance": 1,
        "field": "complex" if np.iscomplexobj(pair.input) else "real",
        "input_variance": float(np.vdot(pair.input, pair.input).real) / len(pair.input),
    }
    return Study.from_raw(raw_study._replace(document=document, assets=raw_study.assets.copy_for_recording()))


def _build_attributes(study: Study, pair: SignalPair, *, includes_system_taps: bool) -> dict[str, Any]:
    """Return the cube's root attributes, with a study text that has only the keys that affect the results."""
    document = study.to_dict()
    stored_document = _remove_simulation_keys(document)
    if includes_system_taps:
        stored_document["signal"] = {"taps": document["signal"]["taps"]}
    return build_cube_attributes(study) | {
        "study": tomli_w.dumps(stored_document, multiline_strings=True),
        "rate": pair.rate,
        "recording": {"input": pair.input_name, "desired": pair.desired_name},
    }


def _sum_window_energies(samples: NDArray[Any], timeline: Timeline) -> Floats:
    """Sum |samples|² over each window [window], without a temporary array of the recording's length."""
    head, last_window = np.split(samples, [(timeline.window_count - 1) * timeline.window])
    full_windows = head.reshape(-1, timeline.window)
    return np.append(np.vecdot(full_windows, full_windows), np.vdot(last_window, last_window)).real


class _Filtering:
    """The tasks that run a plan on a recording, and their collected results.

    Attributes:
        sums: The error power, mean weights and divergence step of every node.
        error_signals: The error [sample] of each node, by node index; empty if the study has axes.
    """

    def __init__(self, runner: StudyRunner, plan: Plan, pair: SignalPair) -> None:
        self._runner = runner
        graph = plan.graph
        timeline = plan.grid.timeline
        self._graph = graph
        self._timeline = timeline
        self._pair = pair
        self._keeps_error_signals = not plan.grid.axes
        self._failures = FailureLog(plan, runner.reporter)
        power = np.zeros((len(graph), timeline.window_count))
        weight = np.zeros((len(graph.combiners), timeline.window_count, graph.member_sets.shape[1]))
        diverged_at = np.zeros(len(graph))
        self.sums = RecordingSums(timeline, _sum_window_energies(pair.desired, timeline), power, weight, diverged_at)
        self.error_signals: dict[int, NDArray[Any]] = {}

    def run(self) -> None:
        """Run every node, and raise `SweepsError` if a task fails on every attempt."""
        self._runner.reporter.begin_phase("Filtering", is_simulating=True)
        self._runner.executor.run_tasks(self._generate_tasks())
        self._failures.raise_if_any()

    def _partition_nodes(self) -> list[Indices]:
        """Split the nodes into tasks of about equal cost, keeping together those that share filters."""
        nodes = compute_sharing_order(self._graph)
        if self._keeps_error_signals:
            return [nodes]
        step_seconds = estimate_cpu_costs(self._graph).seconds[nodes] + _OVERHEAD_SECONDS_PER_STEP
        cumulative_seconds = np.cumsum(self._timeline.steps * step_seconds)
        total_seconds = cumulative_seconds[-1]
        min_task_count = _MIN_TASKS_PER_THREAD * self._runner.executor.thread_count
        task_count = max(min_task_count, math.ceil(total_seconds / _TASK_SECONDS))
        # The factor below 1 keeps the last node in the last task.
        task_indices = np.floor(cumulative_seconds / total_seconds * task_count * (1 - 1e-9))
        return np.split(nodes, np.flatnonzero(np.diff(task_indices)) + 1)

    def _generate_tasks(self) -> Iterator[Task]:
        pair = self._pair
        for nodes in self._partition_nodes():
            subgraph, node_indices = self._graph.select_subgraph(nodes)
            compute = partial(
                run_recording, subgraph, pair.input, pair.desired, self._timeline, self._keeps_error_signals
            )
            on_success = partial(self._store_results, node_indices, len(nodes) / len(self._graph))
            yield Task(compute, on_success, partial(self._failures.record_failure, nodes), math.inf)

    def _store_results(self, node_indices: Indices, fraction: float, results: Results) -> None:
        combiner_nodes = node_indices[self._graph.kind[node_indices] == NodeKind.COMBINER]
        combiner_indices = np.searchsorted(self._graph.combiner_nodes, combiner_nodes)
        member_count = results["weight"].shape[2]
        self.sums.power[node_indices] = results["power"]
        self.sums.diverged_at[node_indices] = results["diverged_at"]
        self.sums.weight[combiner_indices, :, :member_count] = results["weight"]
        if self._keeps_error_signals:
            self.error_signals.update(zip(node_indices.tolist(), results["error"], strict=True))
        self._runner.reporter.advance_progress(fraction)
