"""The base class of the backends' simulators, and the buffer into which they accumulate."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from mixture.graph.graph import SimulationGraph
from mixture.graph.timeline import Timeline
from mixture.graph.window_slices import make_schedule
from mixture.simd.reduction import REDUCTION_GROUP
from mixture.statistics.layout import compute_simulated_lengths, compute_strides
from mixture.statistics.registry import select_sampled_statistics
from mixture.types import Booleans, Indices, compute_offsets

Masks = NDArray[np.int64]
"""[block, node]. A block is `LANE_COUNT` consecutive trials, and bit i stands for its trial i."""

RECORD_PADDING = REDUCTION_GROUP - 1
"""Kernels may add zero to this many numbers past a record's end."""


class AccumulatorBuffer:
    """The records of the output nodes end to end, then one discarded record that all other nodes write to.

    Args:
        record_lengths: [node].
        output_mask: [node]; the nodes whose records are needed.

    Attributes:
        values: The flat buffer.
        record_lengths: [node].
        output_length: The summed length of the output records, and so the offset of the discarded one.
        record_offsets: [node]; where each record lies.
        write_offsets: [node]; where the next run adds each node's sums.
    """

    def __init__(self, record_lengths: Indices, output_mask: Booleans) -> None:
        self.record_lengths = record_lengths
        self.output_length = int(record_lengths[output_mask].sum())
        self.values = np.zeros(self.output_length + record_lengths.max() + RECORD_PADDING)
        self.record_offsets = np.where(output_mask, compute_offsets(record_lengths * output_mask), self.output_length)
        self.write_offsets = self.record_offsets

    def reset_records(self, node_mask: Booleans) -> None:
        """Zero some records, and from now on discard the sums of all other nodes.

        Args:
            node_mask: [node]; a subset of the output nodes.
        """
        for offset, length in zip(self.record_offsets[node_mask], self.record_lengths[node_mask], strict=True):
            self.values[offset : offset + length] = 0
        self.write_offsets = np.where(node_mask, self.record_offsets, self.output_length)


class Simulator(ABC):
    """Simulates the nodes on one signal. A backend implements `run_blocks`.

    Args:
        graph: Nodes on a single signal.
        output_mask: [node]; the nodes whose records are needed.
        timeline: With the signal's changes.

    Attributes:
        graph: As given.
        output_mask: As given.
        timeline: As given.
        signal: The graph's signal.
        schedule: The constants of the run.
        sampled_statistics: Those that end each window of a stage's record.
        strides: [node]; the length of one window or bin of its record.
        accumulators: The records.
    """

    def __init__(self, graph: SimulationGraph, output_mask: Booleans, timeline: Timeline) -> None:
        self.graph = graph
        self.output_mask = output_mask
        self.timeline = timeline
        (self.signal,) = graph.signals
        self.schedule = make_schedule(timeline, self.signal)
        self.sampled_statistics = select_sampled_statistics(self.signal, graph.requested_variables)
        self.strides = compute_strides(graph)
        self.accumulators = AccumulatorBuffer(compute_simulated_lengths(graph, timeline, self.strides), output_mask)

    @abstractmethod
    def run_blocks(self, masks: Masks, first_trial: int) -> Masks:
        """Simulate blocks of trials, and add them to `accumulators.values` at `accumulators.write_offsets`.

        What a trial adds before it diverges is unspecified, since its node is then recomputed without it.

        Args:
            masks: The trials to simulate for each node. On return, those of them that never diverged.
            first_trial: The index of the trial in lane 0 of block 0.

        Returns:
            The surviving trials of each stage that may be diverging as the run ends.
        """

    def recompute_without_diverged_trials(self, active_masks: Masks, needs_replay: Booleans, first_trial: int) -> None:
        """Reset and recompute some records, and leave the others unchanged.

        Args:
            active_masks: The trials that did not diverge.
            needs_replay: [node]; the output nodes to recompute.
            first_trial: The index of the trial in lane 0 of block 0.
        """
        self.accumulators.reset_records(needs_replay)
        must_run = needs_replay & active_masks.any(axis=0)
        ancestors = self.graph.get_ancestors(np.flatnonzero(must_run))
        must_run[ancestors[self.graph.is_stage[ancestors]]] = True
        self.run_blocks(active_masks * must_run, first_trial)
