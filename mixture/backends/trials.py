"""Simulate a range of trials on one signal, and sum over those that never diverge. All backends share this."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mixture.backends.simulator import Masks, Simulator
from mixture.graph.graph import SimulationGraph
from mixture.graph.grouping import group_equal_rows
from mixture.graph.timeline import Timeline
from mixture.simd.lanes import LANE_COUNT
from mixture.statistics.layout import FINAL_ERROR, SURVIVORS, TRIALS, UNRUN_STEPS
from mixture.statistics.measured_error import MEASURED_ERROR
from mixture.statistics.records import compute_record_lengths, find_layouts
from mixture.types import Booleans, Floats, Indices, compute_offsets

SimulatorFactory = Callable[[SimulationGraph, Booleans, Timeline], Simulator]

_MIN_EXTRA_STEPS = 64


def simulate_signal(
    create_simulator: SimulatorFactory, graph: SimulationGraph, output_mask: Booleans, timeline: Timeline, trials: range
) -> Floats:
    """Compute the stored records of the nodes on one signal.

    Args:
        create_simulator: `Backend.create_simulator`.
        graph: Nodes on a single signal.
        output_mask: [node]; the nodes whose records are needed.
        timeline: The study's timeline.
        trials: The indices of the trials.

    Returns:
        The records of the output nodes, end to end.
    """
    timeline = timeline.with_changes(graph.signals[0].change_steps)
    simulator = create_simulator(graph, output_mask, timeline)
    lane_counts = np.minimum(len(trials) - np.arange(0, len(trials), LANE_COUNT), LANE_COUNT)
    initial_masks = (1 << lane_counts[:, None]) - 1
    masks = np.repeat(initial_masks, len(graph), axis=1)
    suspect_masks = simulator.run_blocks(masks, trials.start)
    values = simulator.accumulators.values
    offsets = simulator.accumulators.record_offsets[output_mask]
    unrun_steps = values[offsets + UNRUN_STEPS]
    if suspect_masks.any():
        extra_steps = _remove_late_divergence(create_simulator, graph, timeline, masks, suspect_masks, trials.start)
        unrun_steps -= extra_steps[output_mask]
    # A trial is known to diverge only after it has been summed, so such nodes run again without it.
    needs_replay = output_mask & (masks != initial_masks).any(axis=0)
    if needs_replay.any():
        simulator.recompute_without_diverged_trials(masks, needs_replay, trials.start)
    values[offsets + TRIALS] = len(trials)
    values[offsets + SURVIVORS] = np.bitwise_count(masks[:, output_mask]).sum(axis=0)
    values[offsets + UNRUN_STEPS] = unrun_steps
    return _build_stored_records(simulator)


def _remove_late_divergence(
    create_simulator: SimulatorFactory,
    graph: SimulationGraph,
    timeline: Timeline,
    masks: Masks,
    suspect_masks: Masks,
    first_trial: int,
) -> Floats:
    """Run the suspects on, and clear those that diverge from `masks`, in place.

    Returns, for each node, the summed steps that those trials took past the end of the run.
    """
    surviving_masks = masks.copy()
    extra_steps = np.zeros(len(graph))
    for depth in np.unique(graph.depth[graph.is_stage]):
        # A combiner also runs on in the trials that its members have just lost, to find its own last step.
        trial_masks = (suspect_masks | (surviving_masks & ~masks)) * (graph.is_stage & (graph.depth == depth))
        if trial_masks.any():
            nodes = np.flatnonzero(trial_masks.any(axis=0))
            diverged_masks, steps = _run_past_end(create_simulator, graph, timeline, trial_masks, nodes, first_trial)
            extra_steps[nodes] = steps
            masks[:, nodes] &= ~diverged_masks
            graph.propagate_divergence(masks)
    return extra_steps


def _run_past_end(
    create_simulator: SimulatorFactory,
    graph: SimulationGraph,
    timeline: Timeline,
    trial_masks: Masks,
    nodes: Indices,
    first_trial: int,
) -> tuple[Masks, Floats]:
    """Run the `trial_masks` of some stages of equal depth for twice the steps, and record no curve.

    Returns, for each of `nodes`, the trials that diverge and the summed steps that they take past the end.
    """
    subgraph, subgraph_nodes = graph.select_subgraph(nodes)
    masks = np.ascontiguousarray(trial_masks[:, subgraph_nodes])
    # A member must run the trials of its combiners, but no moments are needed.
    subgraph.propagate_to_ancestors(masks.T, np.bitwise_or)
    masks[:, subgraph.member_set_nodes] = 0
    extension = max(timeline.steps, _MIN_EXTRA_STEPS)
    steps = timeline.steps + extension
    output_mask = np.isin(subgraph_nodes, nodes)
    simulator = create_simulator(subgraph, output_mask, Timeline(steps, steps, timeline.changes))
    simulator.run_blocks(masks, first_trial)
    diverged_masks = trial_masks[:, nodes] & ~masks[:, output_mask]
    accumulators = simulator.accumulators
    unrun_steps = accumulators.values[accumulators.record_offsets[output_mask] + UNRUN_STEPS]
    return diverged_masks, extension * np.bitwise_count(diverged_masks).sum(axis=0, dtype=float) - unrun_steps


def _build_stored_records(simulator: Simulator) -> Floats:
    """Complete the headers of the simulated records, and trim each to its stored form."""
    graph = simulator.graph
    timeline = simulator.timeline
    output_mask = simulator.output_mask
    simulated = simulator.accumulators.values[: simulator.accumulators.output_length]
    if graph.requested_variables is None and not simulator.sampled_statistics:
        return simulated
    layouts, layout_indices = find_layouts(graph, timeline)
    simulated_lengths = simulator.accumulators.record_lengths[output_mask]
    simulated_offsets = compute_offsets(simulated_lengths)
    stored_lengths = compute_record_lengths(graph, timeline)[output_mask]
    stored_offsets = compute_offsets(stored_lengths)
    stored = np.empty(stored_lengths.sum())
    groups = group_equal_rows(layout_indices[output_mask], simulated_lengths, stored_lengths)
    for (layout_index, simulated_length, stored_length), mask in groups:
        records = sliding_window_view(simulated, simulated_length)[simulated_offsets[mask]]
        if layout_index >= 0:
            layout = layouts[layout_index]
            if layout.measures_error:
                final_windows = layout.get_sums(records)[MEASURED_ERROR][:, -timeline.final_window_count :, 0]
                records[:, FINAL_ERROR] = final_windows.sum(axis=1) / (timeline.steps - timeline.final_start)
            records = layout.trim_records(records, stored_length)
        sliding_window_view(stored, stored_length, writeable=True)[stored_offsets[mask]] = records
    return stored
