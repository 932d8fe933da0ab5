"""Partition the missing work into tiles of nodes, and each tile into ranges of trials. One range is one task."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mixture.backends.base import BLOCK_TRIALS, Backend
from mixture.backends.costs import NodeCosts
from mixture.graph.graph import SimulationGraph
from mixture.statistics.layout import compute_simulated_lengths
from mixture.types import Indices
from sweeps.planning.plan import Plan

MAX_TILE_BYTES = 20 * 2**20

_MIN_TASK_FRACTION = 0.15
"""Of the longest task's time."""

_MAX_RESULT_BYTES_PER_SECOND = 60e6
"""The flow of results that the driver should stay under, however many workers feed it."""

_SECONDS_PER_SIGNAL = 0.02
"""A task sets up each of its signals afresh, which should take a small fraction of its time."""

_MAX_TILES = 2000
_TASKS_PER_THREAD = 16
_MAX_MASKS_PER_TASK = 2**22


def compute_max_task_seconds(thread_count: int) -> float:
    """Choose how long a task may be. Longer tasks spare a large cluster's scheduler, but a kill loses those under way.

    Args:
        thread_count: The threads of all workers.

    Returns:
        The time in seconds.
    """
    return float(np.clip(thread_count / 50, 1, 8))


@dataclass(frozen=True)
class Tile:
    """Nodes that are simulated and stored together.

    Attributes:
        nodes: Sorted by signal and then by index, which is the order of their records.
        trials: The trials that they lack.
        seconds_per_trial: The estimated time, including their ancestors and signals.
        task_seconds: The time that one task should take.
        stage_count: The filters and combiners among `nodes`.
    """

    nodes: Indices
    trials: range
    seconds_per_trial: float
    task_seconds: float
    stage_count: int

    @property
    def seconds(self) -> float:
        """The estimated time of all its trials."""
        return len(self.trials) * self.seconds_per_trial

    def split_trials(self) -> Iterator[range]:
        """Yield each task's trials: nearly equal ranges of whole blocks."""
        block_count = -(-len(self.trials) // BLOCK_TRIALS)
        blocks_in_time = self.task_seconds / (self.seconds_per_trial * BLOCK_TRIALS)
        blocks_per_task = min(blocks_in_time, _MAX_MASKS_PER_TASK / len(self.nodes))
        task_count = min(block_count, int(np.ceil(block_count / blocks_per_task)))
        for task in range(task_count):
            first_block = block_count * task // task_count
            end_block = block_count * (task + 1) // task_count
            yield self.trials[first_block * BLOCK_TRIALS : end_block * BLOCK_TRIALS]


def partition_work(
    plan: Plan, stored_trials: Indices, target_trials: Indices, thread_count: int, backend: Backend
) -> list[Tile]:
    """Partition the missing trials into tiles.

    Args:
        plan: The study.
        stored_trials: [node]; the trials that each has.
        target_trials: [node]; the trials that each should have.
        thread_count: The threads of all workers.
        backend: What the tasks will run on.

    Returns:
        Tiles that cover each node with missing trials once.
    """
    graph = plan.graph
    steps = plan.grid.timeline.steps
    order = compute_sharing_order(graph)
    order = order[stored_trials[order] < target_trials[order]]
    if not len(order):
        return []
    costs = backend.estimate_costs(graph)
    order = order[np.lexsort((target_trials[order], stored_trials[order]))]
    starts = stored_trials[order]
    stops = target_trials[order]
    has_new_trials = (np.diff(starts, prepend=-1) != 0) | (np.diff(stops, prepend=-1) != 0)
    has_new_signal = has_new_trials | (np.diff(graph.signal_index[order], prepend=-1) != 0)
    seconds_per_trial = steps * (costs.seconds[order] + np.where(has_new_signal, costs.signal_seconds[order], 0))

    max_seconds = compute_max_task_seconds(thread_count)
    if backend.prefers_long_tasks:
        task_seconds = max_seconds / 2
    else:
        even_seconds = float(seconds_per_trial @ (stops - starts)) / (_TASKS_PER_THREAD * thread_count)
        task_seconds = float(np.clip(even_seconds, _MIN_TASK_FRACTION * max_seconds, max_seconds))

    # Every task returns all of its tile's records, so many workers need small tiles.
    node_bytes = (8 * compute_simulated_lengths(graph, plan.grid.timeline) + costs.state_bytes)[order]
    bytes_in_time = _MAX_RESULT_BYTES_PER_SECOND * max_seconds / thread_count
    tile_bytes = min(MAX_TILE_BYTES, max(bytes_in_time, node_bytes.sum() / _MAX_TILES))
    # A tile is full when its records and state are, or when a single block of trials takes a task's time.
    tile_fractions = np.maximum(node_bytes / tile_bytes, seconds_per_trial * BLOCK_TRIALS / max_seconds)
    tile_index = np.floor(np.cumsum(np.minimum(tile_fractions, 1)))
    tile_starts = np.flatnonzero(has_new_trials | (np.diff(tile_index, prepend=0) != 0))

    tiles = []
    for nodes in np.split(order, tile_starts[1:]):
        step_seconds, signal_count = _estimate_step_seconds(graph, nodes, costs)
        tile = Tile(
            nodes=nodes[np.lexsort((nodes, graph.signal_index[nodes]))],
            trials=range(stored_trials[nodes[0]], target_trials[nodes[0]]),
            seconds_per_trial=steps * step_seconds,
            task_seconds=max(task_seconds, min(max_seconds, _SECONDS_PER_SIGNAL * signal_count)),
            stage_count=int(graph.is_stage[nodes].sum()),
        )
        tiles.append(tile)
    return tiles


def _estimate_step_seconds(graph: SimulationGraph, nodes: Indices, costs: NodeCosts) -> tuple[float, int]:
    """The time for one step of one trial of some nodes with their ancestors and signals, and the number of signals."""
    _, first_on_signal = np.unique(graph.signal_index[nodes], return_index=True)
    seconds = costs.seconds[graph.get_ancestors(nodes)].sum() + costs.signal_seconds[nodes[first_on_signal]].sum()
    return float(seconds), len(first_on_signal)


def compute_sharing_order(graph: SimulationGraph) -> Indices:
    """Order nodes so that neighbors share their work: by signal, then by member set.

    Args:
        graph: The graph.

    Returns:
        All node indices. A member goes with the first member set that runs it anyway.
    """
    set_count = len(graph.member_sets)
    set_index = np.full(len(graph), set_count)
    set_index[graph.member_set_nodes] = np.arange(set_count)
    set_index[graph.combiner_nodes] = graph.combiner_member_set
    graph.propagate_to_ancestors(set_index, np.minimum)
    return np.lexsort((set_index, graph.signal_index))
