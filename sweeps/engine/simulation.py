"""Run the missing trials of a plan on an executor, and add their results to the stored accumulators."""

import time
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from mixture.backends.base import Backend
from mixture.types import Floats, Indices
from sweeps.common.tasks import Task
from sweeps.engine.failures import FailureLog
from sweeps.engine.progress import ProgressReporter
from sweeps.execution.executor import Executor
from sweeps.output.accumulators import AccumulatorStore
from sweeps.planning.plan import Plan
from sweeps.planning.tiles import Tile, partition_work

CHECKPOINT_SECONDS = 5.0
"""The interval between writes of an unfinished tile's records."""


def make_simulation_task(plan: Plan, tile: Tile, backend: Backend) -> Callable[[range], Floats]:
    """Bind a backend to the subgraph that one tile needs.

    Args:
        plan: The plan that `tile` belongs to.
        tile: The nodes to simulate.
        backend: What simulates them.

    Returns:
        A picklable function from a range of trials to the concatenated records of `tile.nodes` over those trials.
    """
    subgraph, node_indices = plan.graph.select_subgraph(tile.nodes)
    output_nodes = np.searchsorted(node_indices, tile.nodes)
    return partial(backend.simulate, subgraph, output_nodes, plan.grid.timeline)


class _UnsavedTile(NamedTuple):
    """A tile's concatenated records over trials 0 … trial_count − 1, which are not stored yet."""

    tile: Tile
    trial_count: int
    records: Floats


class Simulation:
    """The simulation of one plan.

    Executors deliver results in task order, so at most one tile is unsaved, and its trials are always contiguous.

    Attributes:
        plan: The nodes to simulate.
        accumulators: Their stored records.
        failures: The tasks that failed on every attempt.
    """

    def __init__(
        self,
        plan: Plan,
        accumulators: AccumulatorStore,
        executor: Executor,
        reporter: ProgressReporter,
        backend: Backend,
    ) -> None:
        """Create a simulation. No task starts yet.

        Args:
            plan: The nodes to simulate.
            accumulators: Their stored records, opened for writing.
            executor: Runs the tasks.
            reporter: Receives progress and failures.
            backend: What each task simulates on.
        """
        self.plan = plan
        self.accumulators = accumulators
        self.failures = FailureLog(plan, reporter)
        self._executor = executor
        self._reporter = reporter
        self._backend = backend
        self._unsaved: _UnsavedTile | None = None
        self._last_save_time = time.monotonic()

    @cached_property
    def _node_seconds(self) -> Floats:
        return self._backend.estimate_costs(self.plan.graph).seconds

    def compute_completed_fraction(self, target_trials: Indices) -> float:
        """Measure the stored trials against their targets.

        Args:
            target_trials: The number of trials that each node must reach [node].

        Returns:
            The fraction of the targets' estimated cost that is stored; 0 if every target is 0.
        """
        stored_seconds = self._node_seconds @ np.minimum(self.accumulators.trial_counts, target_trials)
        total_seconds = self._node_seconds @ target_trials
        return float(stored_seconds / total_seconds) if total_seconds else 0.0

    def run(
        self,
        target_trials: Indices,
        phase: str,
        completed_fraction: float = 0.0,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> None:
        """Simulate the missing trials. Received results are stored even if an exception ends the call.

        Args:
            target_trials: The number of trials that each node must reach [node]. At least one is not reached yet.
            phase: The label of the progress bar, and the phase in the status.
            completed_fraction: The fraction of the phase that is already done.
            should_stop: Called after each task is handed out. Once it returns True, no further task starts.
        """
        self._reporter.begin_phase(phase, completed_fraction, is_simulating=True)
        stored_trials = self.accumulators.trial_counts
        tiles = partition_work(self.plan, stored_trials, target_trials, self._executor.thread_count, self._backend)
        fraction_per_second = (1 - completed_fraction) / sum(tile.seconds for tile in tiles)
        try:
            self._executor.run_tasks(self._generate_tasks(tiles, fraction_per_second, should_stop))
        finally:
            self._save_records()

    def _generate_tasks(
        self, tiles: list[Tile], fraction_per_second: float, should_stop: Callable[[], bool]
    ) -> Iterator[Task]:
        for tile in tiles:
            simulate_trials = make_simulation_task(self.plan, tile, self._backend)
            for trials in tile.split_trials():
                if self._has_failed(tile):
                    break
                seconds = len(trials) * tile.seconds_per_trial
                on_success = partial(self._add_records, tile, trials, seconds * fraction_per_second)
                on_failure = partial(self._record_failure, tile)
                yield Task(partial(simulate_trials, trials), on_success, on_failure, seconds)
                if should_stop():
                    return

    def _has_failed(self, tile: Tile) -> bool:
        return bool(self.failures.node_mask[tile.nodes[0]])

    def _add_records(self, tile: Tile, trials: range, fraction: float, records: Floats) -> None:
        """Add one task's `records` to those of the tile's earlier trials, and save them if that is due."""
        if self._has_failed(tile):
            return  # An earlier range of trials is missing, and stored trials must be contiguous.
        if trials.start > 0:
            records = records + self._get_earlier_records(tile)
        self._unsaved = _UnsavedTile(tile, trials.stop, records)
        if trials.stop == tile.trials.stop or time.monotonic() - self._last_save_time > CHECKPOINT_SECONDS:
            self._save_records()
        self._reporter.advance_progress(fraction, len(trials) * tile.stage_count)

    def _get_earlier_records(self, tile: Tile) -> Floats:
        if self._unsaved is not None:
            return self._unsaved.records
        return self.accumulators.read_concatenated_records(tile.nodes)

    def _record_failure(self, tile: Tile, reason: str) -> None:
        self._save_records()
        if not self._has_failed(tile):
            self.failures.record_failure(tile.nodes, reason)

    def _save_records(self) -> None:
        if self._unsaved is None:
            return
        tile, trial_count, records = self._unsaved
        self.accumulators.write_records(
            tile.nodes, trial_count, records, checkpoint=trial_count < self.plan.grid.trials
        )
        self._unsaved = None
        self._last_save_time = time.monotonic()
