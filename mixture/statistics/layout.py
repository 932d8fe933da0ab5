"""The layout of a record: one node's flat accumulators. Records of disjoint trials add.

    every record   a header of `HEADER_LENGTH` numbers
    a stage        then for each window, its statistics in the order of `registry`
    a member set   then for each bin, Σz*zᵀ packed, where z = (s, e_1, …, e_m)

Only trials that never diverge are summed. These are the records as simulated; `records` trims them for a study that
keeps few variables over time.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mixture.graph.graph import NodeKind, SimulationGraph
from mixture.graph.timeline import Timeline
from mixture.statistics.hermitian import compute_packed_length
from mixture.statistics.registry import (
    COMBINER_STATISTICS,
    EXCESS_ERROR,
    FILTER_STATISTICS,
    SQUARED_DEVIATION,
    WEIGHT_PRODUCTS,
    WEIGHT_SUM,
    select_sampled_statistics,
)
from mixture.statistics.schema import Statistic
from mixture.types import Indices

# Offsets in the header.
TRIALS = 0
SURVIVORS = 1
FINAL = 2  # Σ over trials of the mean |excess error|² over the last tenth
FINAL_SQUARED = 3  # Σ of its square
UNRUN_STEPS = 4  # the steps that diverged trials had left to run, minus those that they ran past the end
FINAL_ERROR = 5  # like FINAL, for the measured error
HEADER_LENGTH = 6


@dataclass(frozen=True)
class WindowLayout:
    """Where each statistic lies in one window of a stage's record.

    Attributes:
        statistics: Those that the window holds, in order.
        weight_count: The length of a combiner's β, or 0 for a filter.
        is_complex: Whether the signal is complex.
    """

    statistics: tuple[Statistic, ...]
    weight_count: int
    is_complex: bool

    @classmethod
    def for_stage(
        cls, weight_count: int, is_complex: bool, sampled: tuple[Statistic, ...], *, has_weight_products: bool
    ) -> Self:
        """Lay out a window as the kernels write it.

        Args:
            weight_count: The length of a combiner's β, or 0 for a filter.
            is_complex: Whether the signal is complex.
            sampled: The sampled statistics in use.
            has_weight_products: Whether Σβ*βᵀ is summed. The kernel of a single weight sums it regardless.

        Returns:
            The layout.
        """
        statistics = COMBINER_STATISTICS if weight_count else FILTER_STATISTICS
        omitted = WEIGHT_PRODUCTS if weight_count > 1 and not has_weight_products else None
        fused = [statistic for statistic in statistics if statistic is not omitted]
        return cls((*fused, *sampled), weight_count, is_complex)

    @property
    def slices(self) -> dict[Statistic, slice]:
        """The entries of each statistic."""
        slices = {}
        offset = 0
        for statistic in self.statistics:
            length = statistic.get_length(self.weight_count, self.is_complex)
            slices[statistic] = slice(offset, offset + length)
            offset += length
        return slices

    @property
    def stride(self) -> int:
        """The length of the window."""
        return sum(statistic.get_length(self.weight_count, self.is_complex) for statistic in self.statistics)


# Offsets in a window that are the same for every stage, so that kernels can use them as constants.
_FILTER_SLICES = WindowLayout(FILTER_STATISTICS, 0, False).slices
ERROR_SUM: int = _FILTER_SLICES[EXCESS_ERROR].start
ERROR_SUM_SQUARED = ERROR_SUM + 1
DEVIATION: int = _FILTER_SLICES[SQUARED_DEVIATION].start
WEIGHTS: int = WindowLayout(COMBINER_STATISTICS, 1, False).slices[WEIGHT_SUM].start


def find_stage_shapes(graph: SimulationGraph) -> tuple[Indices, Indices]:
    """Group the stages whose records are laid out alike.

    Args:
        graph: The graph.

    Returns:
        One node of each group; and [node], each node's group, or −1 for a member set.
    """
    signal_shapes: dict[tuple[object, ...], int] = {}
    signal_codes = []
    for signal in graph.signals:
        shape = (signal.change_steps, signal.is_complex, select_sampled_statistics(signal, graph.requested_variables))
        signal_codes.append(signal_shapes.setdefault(shape, len(signal_shapes)))
    weight_counts = np.where(graph.kind == NodeKind.COMBINER, graph.weight_counts, 0)
    codes = (2 * weight_counts + graph.is_affine) * len(signal_shapes) + np.array(signal_codes)[graph.signal_index]
    # A member set has the code of the filters on its signal, which precede it, so it is never a group's first node.
    _, first_nodes, group_index = np.unique(codes, return_index=True, return_inverse=True)
    group_index[graph.member_set_nodes] = -1
    return first_nodes, group_index


def get_simulated_layout(graph: SimulationGraph, node: int) -> WindowLayout:
    """Lay out the windows that the kernels write for one stage.

    Args:
        graph: The graph.
        node: The index of a filter or a combiner.

    Returns:
        The layout.
    """
    signal = graph.signals[graph.signal_index[node]]
    return WindowLayout.for_stage(
        int(graph.weight_counts[node]) if graph.kind[node] == NodeKind.COMBINER else 0,
        signal.is_complex,
        select_sampled_statistics(signal, graph.requested_variables),
        has_weight_products=graph.is_requested(*WEIGHT_PRODUCTS.variables),
    )


def compute_strides(graph: SimulationGraph) -> Indices:
    """Compute the length of one window or bin of each simulated record.

    Args:
        graph: The graph.

    Returns:
        [node].
    """
    first_nodes, group_index = find_stage_shapes(graph)
    strides: Indices = np.array([get_simulated_layout(graph, node).stride for node in first_nodes])[group_index]
    is_complex = graph.get_signal_values("is_complex")[graph.member_set_nodes]
    strides[graph.member_set_nodes] = compute_packed_length(graph.member_counts + 1, is_complex)
    return strides


def compute_simulated_lengths(graph: SimulationGraph, timeline: Timeline, strides: Indices | None = None) -> Indices:
    """Compute the length of each simulated record.

    Args:
        graph: The graph.
        timeline: The study's timeline.
        strides: The result of `compute_strides`, if the caller has it.

    Returns:
        [node].
    """
    if strides is None:
        strides = compute_strides(graph)
    bin_counts = np.array([timeline.with_changes(signal.change_steps).bin_count for signal in graph.signals])
    point_counts = np.where(graph.is_stage, timeline.window_count, bin_counts[graph.signal_index])
    lengths: Indices = HEADER_LENGTH + point_counts * strides
    return lengths
