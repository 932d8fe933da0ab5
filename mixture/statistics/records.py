"""The stored form of a stage's record: the simulated one, trimmed to what the study keeps.

After the header, a record takes one of three forms. Each holds all the information of those below it, and a
form is used only if it is shorter than those above it, so among records of one hash the length tells the form.

    full        every simulated statistic of each window
    curves      the excess error and the sampled statistics of each window, then the `STATE` row of the trend
    trend       the three rows of the trend

The trend holds sums over each span of `Timeline.trend_edges`, from which `settled` and the tails are judged.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from mixture.graph.graph import SimulationGraph
from mixture.graph.timeline import TREND_SPAN_COUNT, Timeline
from mixture.statistics.layout import (
    ERROR_SUM,
    ERROR_SUM_SQUARED,
    HEADER_LENGTH,
    WindowLayout,
    compute_simulated_lengths,
    find_stage_shapes,
    get_simulated_layout,
)
from mixture.statistics.measured_error import MEASURED_ERROR
from mixture.statistics.registry import (
    EXCESS_ERROR,
    SQUARED_DEVIATION,
    WEIGHT_PRODUCTS,
    WEIGHT_SUM,
    select_sampled_statistics,
)
from mixture.statistics.schema import Statistic
from mixture.types import Floats, Indices

# The rows of the trend.
STATE = 0  # a filter's Σ‖w_o − w‖², or a projection of a combiner's Σβ
POWER = 1  # Σx, as in `EXCESS_ERROR`
SQUARES = 2  # Σx² / window length
TREND_ROW_COUNT = 3

_TREND_FORM_LENGTH = HEADER_LENGTH + TREND_ROW_COUNT * TREND_SPAN_COUNT


def project_weights(weights: Floats, *, is_affine: bool) -> Floats:
    """Reduce a combiner's weights to one number, which moves as weight shifts between members.

    The slowest shifts are between like members, which are usually neighbors, so the coefficients alternate in sign.
    They differ in size too, so that no shift between two members cancels.

    Args:
        weights: […, weight]; the real part of β.
        is_affine: Whether β omits the last member's weight.

    Returns:
        […].
    """
    member_count = weights.shape[-1] + is_affine
    coefficients = np.linspace(1, 2, member_count) * (-1.0) ** np.arange(member_count)
    # The sum of unconstrained weights settles fast, and its noise would hide their slow differences.
    coefficients -= coefficients[-1] if is_affine else coefficients.mean()
    projection: Floats = weights @ coefficients[: weights.shape[-1]]
    return projection


@dataclass(frozen=True)
class RecordLayout:
    """How to read the stored records of like filters or combiners, in any of the three forms.

    Attributes:
        timeline: With the changes of the stages' signal.
        weight_count: The length of a combiner's β, or 0 for a filter.
        is_affine: Whether a combiner's weights add up to 1.
        is_complex: Whether the signal is complex.
        sampled_statistics: Those that end each window.
    """

    timeline: Timeline
    weight_count: int
    is_affine: bool
    is_complex: bool
    sampled_statistics: tuple[Statistic, ...]

    @classmethod
    def for_node(cls, graph: SimulationGraph, node: int, timeline: Timeline) -> Self:
        """Describe one stage's record.

        Args:
            graph: The graph.
            node: The index of a filter or a combiner.
            timeline: The study's timeline.

        Returns:
            The layout.
        """
        signal = graph.signals[graph.signal_index[node]]
        return cls(
            timeline=timeline.with_changes(signal.change_steps),
            weight_count=get_simulated_layout(graph, node).weight_count,
            is_affine=bool(graph.is_affine[node]),
            is_complex=signal.is_complex,
            sampled_statistics=select_sampled_statistics(signal, graph.requested_variables),
        )

    @property
    def measures_error(self) -> bool:
        """Whether the records hold the measured error."""
        return MEASURED_ERROR in self.sampled_statistics

    @cached_property
    def shortest_full_window(self) -> WindowLayout:
        """A window of the full form, without Σβ*βᵀ where that is optional."""
        return self._lay_out_full_window(has_weight_products=False)

    def _lay_out_full_window(self, *, has_weight_products: bool) -> WindowLayout:
        sampled = self.sampled_statistics
        return WindowLayout.for_stage(
            self.weight_count, self.is_complex, sampled, has_weight_products=has_weight_products
        )

    @cached_property
    def _curves_window(self) -> WindowLayout:
        return WindowLayout((EXCESS_ERROR, *self.sampled_statistics), self.weight_count, self.is_complex)

    @cached_property
    def _full_form_length(self) -> int:
        return HEADER_LENGTH + self.timeline.window_count * self.shortest_full_window.stride

    @cached_property
    def _curves_form_length(self) -> int:
        return HEADER_LENGTH + self.timeline.window_count * self._curves_window.stride + TREND_SPAN_COUNT

    def choose_length(self, graph: SimulationGraph, simulated_length: int) -> int:
        """Choose the shortest form that holds what a study keeps.

        Args:
            graph: It says which variables are requested.
            simulated_length: The length of the simulated record.

        Returns:
            The length of the stored record.
        """
        weight_statistics = (WEIGHT_SUM, WEIGHT_PRODUCTS) if self.weight_count else (SQUARED_DEVIATION,)
        if any(graph.is_requested(*statistic.variables) for statistic in weight_statistics):
            return simulated_length
        if any(graph.is_requested(*statistic.variables) for statistic in self._curves_window.statistics):
            return min(self._full_form_length, self._curves_form_length)
        return min(self._full_form_length, self._curves_form_length, _TREND_FORM_LENGTH)

    def get_window_layout(self, record_length: int) -> WindowLayout:
        """Find what each window of a record holds.

        Args:
            record_length: The record's length, which tells its form.

        Returns:
            The layout of a window. In the trend form it has no statistics.
        """
        if record_length > self._full_form_length:
            return self._lay_out_full_window(has_weight_products=True)
        if record_length == self._full_form_length:
            return self.shortest_full_window
        if record_length == self._curves_form_length:
            return self._curves_window
        return WindowLayout((), self.weight_count, self.is_complex)

    def get_windows(self, records: Floats) -> Floats:
        """View the windows of some records.

        Args:
            records: [node, entry].

        Returns:
            [node, window, entry].
        """
        stride = self.get_window_layout(records.shape[1]).stride
        end = HEADER_LENGTH + self.timeline.window_count * stride
        return records[:, HEADER_LENGTH:end].reshape(len(records), self.timeline.window_count, stride)

    def get_sums(self, records: Floats) -> dict[Statistic, Floats]:
        """View each statistic that some records hold.

        Args:
            records: [node, entry].

        Returns:
            [node, window, entry] by statistic.
        """
        windows = self.get_windows(records)
        slices = self.get_window_layout(records.shape[1]).slices
        return {statistic: windows[..., entries] for statistic, entries in slices.items()}

    def compute_trend(self, records: Floats) -> Floats:
        """Read or compute the trend of some records.

        Args:
            records: [node, entry].

        Returns:
            [node, row, span]. It is zero if the timeline has no `trend_edges`.
        """
        sums = self.get_sums(records)
        shape = (len(records), TREND_ROW_COUNT, TREND_SPAN_COUNT)
        if not sums:
            return records[:, HEADER_LENGTH:].reshape(shape)
        trend = np.zeros(shape)
        if self.timeline.trend_edges is None:
            return trend
        edges = np.searchsorted(self.timeline.window_edges, self.timeline.trend_edges)
        windows = slice(edges[0], edges[-1])
        window_lengths = np.diff(self.timeline.window_edges)[windows]
        span_starts = edges[:-1] - edges[0]
        errors = sums[EXCESS_ERROR][:, windows]
        trend[:, POWER] = np.add.reduceat(errors[..., ERROR_SUM], span_starts, axis=1)
        trend[:, SQUARES] = np.add.reduceat(errors[..., ERROR_SUM_SQUARED] / window_lengths, span_starts, axis=1)
        if SQUARED_DEVIATION in sums:
            trend[:, STATE] = np.add.reduceat(sums[SQUARED_DEVIATION][:, windows, 0], span_starts, axis=1)
        elif WEIGHT_SUM in sums:
            real_parts = sums[WEIGHT_SUM][:, windows, :: 1 + self.is_complex]
            trend[:, STATE] = project_weights(
                np.add.reduceat(real_parts, span_starts, axis=1), is_affine=self.is_affine
            )
        else:
            trend[:, STATE] = records[:, -TREND_SPAN_COUNT:]
        return trend

    def trim_records(self, records: Floats, length: int) -> Floats:
        """Convert records to a form that is no longer.

        Args:
            records: [node, entry].
            length: The length of that form.

        Returns:
            [node, length].
        """
        if records.shape[1] == length:
            return records
        statistics = self.get_window_layout(length).statistics
        parts = [records[:, :HEADER_LENGTH]]
        if statistics:
            sums = self.get_sums(records)
            windows = np.concatenate([sums[statistic] for statistic in statistics], axis=2)
            parts.append(windows.reshape(len(records), -1))
        if not statistics:
            parts.append(self.compute_trend(records).reshape(len(records), -1))
        elif length < self._full_form_length:
            parts.append(self.compute_trend(records)[:, STATE])
        return np.hstack(parts)


def find_layouts(graph: SimulationGraph, timeline: Timeline) -> tuple[list[RecordLayout], Indices]:
    """Find the distinct layouts of a graph's stages.

    Args:
        graph: The graph.
        timeline: The study's timeline.

    Returns:
        The layouts; and [node], each node's index into them, or −1 for a member set.
    """
    first_nodes, layout_indices = find_stage_shapes(graph)
    return [RecordLayout.for_node(graph, node, timeline) for node in first_nodes], layout_indices


def compute_record_lengths(graph: SimulationGraph, timeline: Timeline) -> Indices:
    """Compute the length of each stored record. A member set's is never trimmed.

    Args:
        graph: The graph.
        timeline: The study's timeline.

    Returns:
        [node].
    """
    lengths = compute_simulated_lengths(graph, timeline)
    if graph.requested_variables is not None:
        layouts, layout_indices = find_layouts(graph, timeline)
        for index, layout in enumerate(layouts):
            nodes = np.flatnonzero(layout_indices == index)
            lengths[nodes] = layout.choose_length(graph, int(lengths[nodes[0]]))
    return lengths
