"""Run every filter and combiner of a graph on one given signal."""

import numpy as np

from mixture.backends.recorded.stages import (
    BLOCK_LENGTH,
    Array,
    CombinerStage,
    DivergenceThresholds,
    FilterStage,
    MemberErrors,
)
from mixture.graph.graph import SimulationGraph
from mixture.graph.stages import to_member_weights
from mixture.graph.timeline import Timeline
from mixture.statistics.schema import Results

_MAX_BLOCK_ERRORS = 2**22
"""The filters' errors that one block holds."""

_MIN_BLOCK_LENGTH = 256


def create_filter_stage(graph: SimulationGraph, node: int) -> FilterStage:
    """Create a filter with zero weights.

    Args:
        graph: The graph.
        node: The filter's index.

    Returns:
        The stage.
    """
    parameters = graph.stages.parameters[node].tolist()
    return FilterStage(graph.stages.get_rule(node), parameters, np.zeros(graph.weight_counts[node]))


def create_combiner_stage(graph: SimulationGraph, node: int) -> CombinerStage:
    """Create a combiner with its initial weights.

    Args:
        graph: The graph.
        node: The combiner's index.

    Returns:
        The stage.
    """
    is_affine = bool(graph.is_affine[node])
    member_count = int(graph.weight_counts[node]) + is_affine
    parameters = graph.stages.parameters[node].tolist()
    options = graph.options[graph.options_index[node]]
    return CombinerStage(graph.stages.get_rule(node), parameters, member_count, is_affine, options)


def run_recording(
    graph: SimulationGraph, inputs: Array, desired: Array, timeline: Timeline, needs_errors: bool
) -> Results:
    """Run a graph on a recording.

    Args:
        graph: The nodes. Their simulated signal is ignored.
        inputs: [sample].
        desired: [sample].
        timeline: Its windows must be regular.
        needs_errors: Whether to return the error signals.

    Returns:
        `power`, the squared error summed over each window, as [node, window]; `weight`, the mean weights as
        [combiner, window, member]; `diverged_at`, a sample index or NaN, as [node]; and `error`, as [node, sample],
        or [node, 0] if not needed.
    """
    filters = [create_filter_stage(graph, node) for node in graph.filter_nodes]
    combiners = [create_combiner_stage(graph, node) for node in graph.combiner_nodes]
    max_taps = int(graph.filter_taps.max())
    error_sums = np.zeros((len(graph), timeline.window_count))
    weights = np.zeros((len(combiners), timeline.window_count, graph.member_sets.shape[1]))
    error_signals = np.zeros((len(graph), len(desired) if needs_errors else 0), desired.dtype)
    divergence_thresholds = DivergenceThresholds()
    block_length = int(np.clip(_MAX_BLOCK_ERRORS // len(filters), _MIN_BLOCK_LENGTH, 4 * BLOCK_LENGTH))

    for start in range(0, len(desired), block_length):
        stop = min(start + block_length, len(desired))
        block_desired = desired[start:stop]
        newest_first = inputs[max(0, start - max_taps + 1) : stop][::-1]
        delay_line = np.pad(newest_first, (0, max(0, max_taps - 1 - start)))
        thresholds = divergence_thresholds.compute_block(inputs[start:stop], block_desired)
        windows = slice(start // timeline.window, (stop - 1) // timeline.window + 1)
        window_starts = np.maximum(timeline.window_edges[windows] - start, 0)

        filter_errors = np.stack(
            [stage.process_delay_line(delay_line, block_desired, thresholds)[0] for stage in filters]
        )
        error_sums[graph.filter_nodes, windows] += _sum_squares(filter_errors, window_starts)
        if needs_errors:
            error_signals[graph.filter_nodes, start:stop] = filter_errors
        member_errors = dict(enumerate(filter_errors))

        previous_set = -1
        for index, stage in enumerate(combiners):
            node = graph.combiner_nodes[index]
            member_set = graph.combiner_member_set[index]
            if member_set != previous_set:
                member_nodes = graph.member_sets[member_set, : graph.member_counts[member_set]]
                members = MemberErrors(np.stack([member_errors[member] for member in member_nodes], 1), block_desired)
                previous_set = member_set
            errors, weight_history = stage.process_members(members, thresholds)
            error_sums[node, windows] += _sum_squares(errors, window_starts)
            weights[index, windows, : len(stage.weights)] += np.add.reduceat(weight_history.real, window_starts)
            if needs_errors:
                error_signals[node, start:stop] = errors
            if graph.is_member[node]:
                member_errors[node] = errors

    weights /= np.diff(timeline.window_edges)[:, None]
    for means, stage in zip(weights, combiners, strict=True):
        weight_count = len(stage.weights)
        means[:, : weight_count + stage.is_affine] = to_member_weights(means[:, :weight_count], stage.is_affine)
    diverged_at = np.full(len(graph), np.nan)
    diverged_at[graph.filter_nodes] = np.array([stage.diverged_at for stage in filters], float)
    diverged_at[graph.combiner_nodes] = np.array([stage.diverged_at for stage in combiners], float)
    return {"power": error_sums, "weight": weights, "diverged_at": diverged_at, "error": error_signals}


def _sum_squares(errors: Array, window_starts: Array) -> Array:
    sums: Array = np.add.reduceat((errors.conj() * errors).real, window_starts, axis=-1)
    return sums
