"""`CpuSimulator`: build the descriptors of the nodes on one signal, and call the block kernel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixture.backends.cpu.arena import BufferArena, make_views
from mixture.backends.cpu.descriptors import (
    CombinerBuffers,
    CombinerDescriptor,
    FilterDescriptor,
    KernelContext,
    MemberSetDescriptor,
    MomentBuffers,
    SourceDescriptor,
)
from mixture.backends.cpu.generator import create_generator
from mixture.backends.cpu.kernels.blocks import compile_block_kernel
from mixture.backends.cpu.kernels.combiners import compile_combiner, has_registers_for_pairs
from mixture.backends.cpu.kernels.moments import ENTRIES_PER_PASS, SERIES_PER_SOURCE
from mixture.backends.cpu.kernels.selection import FilterShape, build_filter_kernel
from mixture.backends.simulator import RECORD_PADDING, Masks, Simulator
from mixture.graph.graph import NodeKind, SimulationGraph
from mixture.graph.grouping import group_equal_rows
from mixture.graph.timeline import Timeline
from mixture.graph.window_slices import WindowSlice
from mixture.simd.descriptors import VIEW_DTYPE, get_packed_dtype
from mixture.simd.reduction import REDUCTION_GROUP
from mixture.statistics.accumulation import TOTAL_COUNT
from mixture.statistics.layout import HEADER_LENGTH
from mixture.statistics.records import RecordLayout
from mixture.types import Booleans, Indices, compute_offsets

_SEGMENT_LENGTH = 15
_LONG_SEGMENT_LENGTH = 30
"""Many combiners of two real members read little at each step, and gain from taking more steps at a time."""

# Where buffers start in their pages, in vectors; see `BufferArena.allocate_vectors`.
_MEMBER_ERRORS_PAGE_OFFSET = 4
_SCRATCH_ERRORS_PAGE_OFFSET = -1
_WEIGHT_HISTORY_PAGE_OFFSET = -2


class CpuSimulator(Simulator):
    """See `Simulator`."""

    def __init__(self, graph: SimulationGraph, output_mask: Booleans, timeline: Timeline) -> None:
        super().__init__(graph, output_mask, timeline)
        self._arena = BufferArena(self.signal.is_complex)
        self._generator = create_generator(
            self.signal, int(graph.filter_taps.max()), timeline.window, self._choose_segment_length(), self._arena
        )
        # Moments are summed over whole groups of steps.
        self._padded_length = -(-self._generator.segment_length // REDUCTION_GROUP) * REDUCTION_GROUP
        self._member_nodes = np.flatnonzero(graph.is_member)
        self._error_views = self._allocate_error_buffers()
        self._filters = self._describe_filters()
        self._member_sets = self._describe_member_sets()
        self._combiners = self._describe_combiners()
        self._context_address = self._arena.store(self._describe_context())

    def run_blocks(self, masks: Masks, first_trial: int) -> Masks:
        """See `Simulator.run_blocks`."""
        accumulators = self.accumulators
        addresses = accumulators.values.ctypes.data + accumulators.values.itemsize * accumulators.write_offsets
        record_views = make_views(addresses, accumulators.record_lengths + RECORD_PADDING)
        for table in (self._filters["stage"], self._member_sets, self._combiners["stage"]):
            table["record"] = record_views[table["node"]]
        suspect_masks = np.zeros_like(masks)
        edges = (self.timeline.window_edges, self.timeline.bin_edges, self.timeline.regime_edges)
        kernel = compile_block_kernel(self.signal.is_complex, self.sampled_statistics)
        kernel(self._context_address, masks, suspect_masks, *edges, first_trial)
        return suspect_masks

    def _choose_segment_length(self) -> int:
        has_two_real_members = self.graph.member_sets.shape[1] * self._arena.component_count == 2
        has_many_combiners = len(self.graph.combiner_nodes) > 2 * len(self.graph.filter_nodes)
        return _LONG_SEGMENT_LENGTH if has_two_real_members and has_many_combiners else _SEGMENT_LENGTH

    def _allocate_error_buffers(self) -> NDArray[Any]:
        """[node]; a view of a whole segment for each filter and each member, and an empty one for other nodes."""
        nodes = np.flatnonzero(self.graph.is_member | (self.graph.kind == NodeKind.FILTER))
        lengths = np.full(len(nodes), self._padded_length)
        views = np.zeros(len(self.graph), VIEW_DTYPE)
        views[nodes] = self._arena.allocate_buffers(lengths, page_offset=_MEMBER_ERRORS_PAGE_OFFSET)
        return views

    def _describe_stages(self, table: NDArray[Any], nodes: Indices, state_sizes: Indices) -> None:
        """Fill a table of `StageDescriptor`, except for `kernel_address` and `record`."""
        weight_counts = self.graph.weight_counts[nodes]
        table["node"] = nodes
        table["stride"] = self.strides[nodes]
        table["weight_count"] = weight_counts
        table["memory"] = self._arena.allocate_buffers(weight_counts + state_sizes)
        table["parameters"] = self._arena.make_row_views(self.graph.stages.parameters[nodes])
        table["totals"] = self._arena.allocate_buffers(np.full(len(nodes), TOTAL_COUNT), is_real=True)
        table["errors"] = self._error_views[nodes]

    def _describe_filters(self) -> NDArray[Any]:
        stages = self.graph.filters
        table = np.zeros(len(stages), get_packed_dtype(FilterDescriptor))
        state_sizes = stages.compute_state_sizes(self.graph.filter_taps)
        groups = group_equal_rows(stages.rule_index, self.graph.filter_taps, state_sizes)
        for (rule_index, taps, state_size), mask in groups:
            kernel, kernel_state_size = build_filter_kernel(
                FilterShape(stages.rules[rule_index], taps, state_size, self.signal)
            )
            table["stage"]["kernel_address"][mask] = kernel.address
            state_sizes[mask] = kernel_state_size
        self._describe_stages(table["stage"], self.graph.filter_nodes, state_sizes)
        table["is_output"] = self.output_mask[self.graph.filter_nodes]
        return table

    def _describe_member_sets(self) -> NDArray[Any]:
        graph = self.graph
        set_count, max_members = graph.member_sets.shape
        sources = np.zeros((set_count, 1 + max_members), get_packed_dtype(SourceDescriptor))
        sources[:, 0] = SourceDescriptor(node=-1, cache_index=0, values=self._generator.buffers.outputs)
        members = sources[:, 1:]
        members["node"] = graph.member_sets
        members["cache_index"] = 1 + np.searchsorted(self._member_nodes, graph.member_sets)
        members["values"] = self._error_views[graph.member_sets]

        combiner_counts = np.bincount(graph.combiner_member_set, minlength=set_count)
        reads_members = np.array([rule.reads_members for rule in graph.stages.rules])[graph.combiners.rule_index]
        table = np.zeros(set_count, get_packed_dtype(MemberSetDescriptor))
        table["node"] = graph.member_set_nodes
        table["stride"] = self.strides[graph.member_set_nodes]
        table["sources"] = self._arena.make_row_views(sources, 1 + graph.member_counts)
        table["first_combiner"] = compute_offsets(combiner_counts)
        table["combiner_count"] = combiner_counts
        table["is_output"] = self.output_mask[graph.member_set_nodes]
        table["needs_member_outputs"][graph.combiner_member_set[reads_members]] = True
        return table

    def _compile_combiners(self, state_sizes: Indices) -> Indices:
        """[combiner]; the address of its kernel."""
        graph = self.graph
        is_complex = self.signal.is_complex
        addresses = np.zeros(len(graph.combiner_nodes), np.intp)
        groups = group_equal_rows(
            graph.combiners.rule_index,
            graph.combiner_weight_counts == 1,
            graph.combiner_is_clipped,
            graph.combiner_is_affine,
        )
        for (rule_index, has_one_weight, is_clipped, _), mask in groups:
            has_pairs = mask.sum() >= 2 * np.count_nonzero(np.bincount(graph.combiner_member_set[mask]))
            can_pair = (
                has_registers_for_pairs(is_complex) and not state_sizes[mask].any() and not self.sampled_statistics
            )
            is_paired = bool(has_one_weight and has_pairs and can_pair)
            rule = graph.stages.rules[rule_index]
            kernel = compile_combiner(
                rule, is_complex, bool(has_one_weight), bool(is_clipped), is_paired, self.sampled_statistics
            )
            addresses[mask] = kernel.address
        return addresses

    def _describe_combiners(self) -> NDArray[Any]:
        graph = self.graph
        count = len(graph.combiner_nodes)
        state_sizes = graph.combiners.compute_state_sizes(graph.combiner_weight_counts)
        table = np.zeros(count, get_packed_dtype(CombinerDescriptor))
        self._describe_stages(table["stage"], graph.combiner_nodes, state_sizes)
        table["stage"]["kernel_address"] = self._compile_combiners(state_sizes)
        table["is_member"] = graph.is_member[graph.combiner_nodes]
        table["is_affine"] = graph.combiner_is_affine
        table["min_weight"] = graph.combiner_clip_limits[:, 0]
        table["max_weight"] = graph.combiner_clip_limits[:, 1]
        table["initial_weights"] = self._arena.make_row_views(graph.combiner_initial_weights)

        # Within a member set, κ is then formed once for each constraint, and each kernel is called once for it.
        batch_keys = np.stack([table["stage"]["kernel_address"], table["is_affine"], graph.combiner_member_set])
        order = np.lexsort(batch_keys)
        table = table[order]
        sorted_keys = batch_keys[:, order]
        is_last_in_batch = np.ones(count, bool)
        is_last_in_batch[:-1] = (sorted_keys[:, 1:] != sorted_keys[:, :-1]).any(axis=0)
        last_positions = np.flatnonzero(is_last_in_batch)
        positions = np.arange(count)
        table["batch_size"] = last_positions[np.searchsorted(last_positions, positions)] + 1 - positions

        # Neighbors may run as a pair, so they alternate between two scratch buffers.
        scratch = self._arena.allocate_buffers(
            np.full(2, self._generator.segment_length),
            page_offset=_SCRATCH_ERRORS_PAGE_OFFSET * self._arena.component_count,
        )
        uses_scratch = table["is_member"] == 0
        scratch_index = (
            np.arange(count) % 2 if has_registers_for_pairs(self.signal.is_complex) else np.zeros(count, int)
        )
        table["stage"]["errors"][uses_scratch] = scratch[scratch_index[uses_scratch]]
        return table

    def _describe_context(self) -> KernelContext:
        arena = self._arena
        segment_length = self._generator.segment_length
        max_members = self.graph.member_sets.shape[1]
        max_stride = int(self.strides.max())
        source_count = 1 + len(self._member_nodes)
        pair_series_count = max_members * (max_members - 1) // 2 * arena.component_count
        moment_buffers = MomentBuffers(
            series_length=self._padded_length,
            series=arena.make_view(
                np.zeros((source_count * SERIES_PER_SOURCE + pair_series_count, self._padded_length))
            ),
            cached_masks=arena.make_view(np.zeros(source_count, np.int64)),
            series_offsets=arena.make_view(np.zeros(max_stride + ENTRIES_PER_PASS, np.int64)),
            bins=arena.make_view(np.zeros(segment_length, np.int64)),
        )
        combiner_buffers = CombinerBuffers(
            regressors=arena.allocate_vectors(segment_length * max_members),
            member_outputs=arena.allocate_vectors(segment_length * (max_members + 1)),
            weight_history=arena.allocate_vectors(segment_length * max_members, _WEIGHT_HISTORY_PAGE_OFFSET),
            expanded_masks=arena.allocate_real_vectors(2),
        )
        return KernelContext(
            schedule=self.schedule,
            max_segment_length=segment_length,
            deviation_start=self._find_deviation_start(),
            generator_address=self._generator.kernel_address,
            generator_descriptor_address=self._generator.descriptor_address,
            signal=self._generator.buffers,
            filters=arena.make_view(self._filters),
            member_sets=arena.make_view(self._member_sets),
            combiners=arena.make_view(self._combiners),
            active_masks=arena.make_view(np.zeros(len(self.graph), np.int64)),
            window_slices=arena.make_view(np.zeros(segment_length, get_packed_dtype(WindowSlice))),
            deviations=arena.allocate_real_vectors(segment_length),
            partial_sums=arena.allocate_real_vectors(max(HEADER_LENGTH, max_stride) + REDUCTION_GROUP),
            moment_buffers=moment_buffers,
            combiner_buffers=combiner_buffers,
        )

    def _find_deviation_start(self) -> int:
        """Without `msd`, only the trend reads a filter's deviation. A full record must hold it at every step."""
        if self.graph.requested_variables is None:
            return 0
        simulated_length = int(self.accumulators.record_lengths[0])
        layout = RecordLayout.for_node(self.graph, 0, self.timeline)
        if layout.choose_length(self.graph, simulated_length) == simulated_length:
            return 0
        if self.timeline.trend_edges is None:
            return self.timeline.steps
        return int(self.timeline.trend_edges[0])
