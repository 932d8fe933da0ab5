"""The compiled loop over blocks of trials.

Time passes in segments: a few steps, short enough for their buffers to stay in cache. In each, the signal is
generated once and every filter runs once. Then every member set runs its combiners on the buffered errors.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixture.backends.cpu.descriptors import KernelContext, StageDescriptor
from mixture.backends.cpu.kernels.accumulation import (
    accumulate_errors,
    compile_sample_accumulator,
    flush_window,
    sum_squares,
)
from mixture.backends.cpu.kernels.member_sets import run_member_sets
from mixture.graph.window_slices import Schedule, WindowSlice, find_window_slice
from mixture.jit.compiler import compile_kernel, jit_inline, synchronized_cache
from mixture.simd.descriptors import call_cfunc, load_descriptor
from mixture.simd.instructions import compare_less
from mixture.simd.lanes import LANE_COUNT
from mixture.simd.reduction import accumulate, flush_partial_sums, make_local_partial_sums, make_partial_sums
from mixture.simd.scalars import ScalarView
from mixture.simd.vectors import VectorView, allocate_local_vectors, slice_vectors
from mixture.statistics import layout
from mixture.statistics.accumulation import accumulate_header, compute_suspect_margin
from mixture.statistics.schema import Statistic


@jit_inline
def _find_segment_end(start: int, max_length: int, window: int, regime_end: int) -> int:
    """Where a window ends in the segment's second half, so does the segment. That makes fewer window slices."""
    end = start + max_length
    window_end = end // window * window
    if 2 * (window_end - start) >= max_length:
        end = window_end
    return min(regime_end, end)


@jit_inline
def _list_window_slices(
    window_slices: ScalarView, schedule: Schedule, window_edges: Any, window: int, start: int, end: int
) -> int:
    """Store a segment's slices for all its stages. Step `start` lies in `window`; returns the window of `end`."""
    index = 0
    while start < end:
        window_slice = find_window_slice(schedule, window_edges, window, start, end)
        window_slices[index] = window_slice
        index += 1
        start += window_slice.steps
        window += window_slice.closes_window
    return window


@jit_inline
def _accumulate_filter(
    stage: StageDescriptor,
    window_slice: WindowSlice,
    errors: VectorView,
    deviations: VectorView,
    schedule: Schedule,
    active_mask: int,
) -> int:
    """Add one window slice to a filter's record, and return its active lanes. `deviations` may be empty."""
    partial_sums = make_local_partial_sums(allocate_local_vectors(0.0))
    error_sum = sum_squares(errors)
    active_mask = accumulate_errors(partial_sums, stage, window_slice, errors, error_sum, schedule, active_mask)
    if len(deviations):
        deviation_sum = deviations[0]
        for t in range(1, len(deviations)):
            deviation_sum += deviations[t]
        accumulate(partial_sums, layout.DEVIATION, deviation_sum, active_mask)
    flush_window(partial_sums, layout.DEVIATION + 1, stage, window_slice.window)
    return active_mask


@jit_inline
def _finish_stage(stage: StageDescriptor, buffer: VectorView, schedule: Schedule, active_mask: int) -> int:
    """Add a block's final errors to a stage's header, and return its suspect lanes."""
    suspect_mask: int = compare_less(compute_suspect_margin(stage.totals, schedule), 0.0)
    partial_sums = make_partial_sums(buffer)
    accumulate_header(partial_sums, stage.totals, schedule, active_mask)
    flush_partial_sums(partial_sums, layout.HEADER_LENGTH, stage.record, 0)
    return suspect_mask & active_mask


@synchronized_cache
def compile_block_kernel(is_complex: bool, sampled_statistics: tuple[Statistic, ...]) -> Any:
    """Compile the loop that simulates blocks of `LANE_COUNT` trials, and adds them to the nodes' records.

    Args:
        is_complex: Whether the signal is complex.
        sampled_statistics: The signal's sampled statistics.

    Returns:
        A function of the `KernelContext`'s address, `masks` and `suspect_masks` as in `Simulator.run_blocks`, the
        timeline's window, bin and regime edges, and the index of the first trial.
    """
    dtype_tag = 0j if is_complex else 0.0
    component_count = 2 if is_complex else 1
    accumulate_samples = compile_sample_accumulator(sampled_statistics)
    has_samples = bool(sampled_statistics)

    def run_blocks(
        context_address: int,
        masks: NDArray[np.int64],
        suspect_masks: NDArray[np.int64],
        window_edges: NDArray[np.int64],
        bin_edges: NDArray[np.int64],
        regime_edges: NDArray[np.int64],
        first_trial: int,
    ) -> None:
        context = load_descriptor(context_address, KernelContext, dtype_tag)
        schedule = context.schedule
        active_masks = context.active_masks
        bins = context.moment_buffers.bins
        filter_count = len(context.filters)
        for block in range(len(masks)):
            for node in range(len(active_masks)):
                active_masks[node] = masks[block, node]
            block_trial = first_trial + block * LANE_COUNT
            start = 0
            regime = 0
            current_bin = 0
            window = 0
            running_lanes = 1
            while running_lanes and start < schedule.steps:
                if start == regime_edges[regime + 1]:
                    regime += 1
                end = _find_segment_end(start, context.max_segment_length, schedule.window, regime_edges[regime + 1])
                step_count = end - start
                opens_regime = start == regime_edges[regime]
                arguments = (context.generator_descriptor_address, block_trial, start, step_count, regime, opens_regime)
                call_cfunc(context.generator_address, arguments)
                window = _list_window_slices(context.window_slices, schedule, window_edges, window, start, end)

                running_lanes = 0
                for index in range(filter_count):
                    stage, is_output = context.filters[index]
                    active_mask = active_masks[stage.node]
                    if not active_mask:
                        continue
                    needs_deviation = is_output != 0 and end > context.deviation_start
                    call_cfunc(stage.kernel_address, (context_address, index, start, step_count, needs_deviation))
                    offset = 0
                    slice_index = 0
                    while offset < step_count:
                        window_slice = context.window_slices[slice_index]
                        errors = slice_vectors(stage.errors, offset, window_slice.steps)
                        deviation_count = window_slice.steps if needs_deviation else 0
                        deviations = slice_vectors(context.deviations, offset, deviation_count)
                        active_mask = _accumulate_filter(stage, window_slice, errors, deviations, schedule, active_mask)
                        if has_samples:
                            noises = slice_vectors(context.signal.noises, offset, window_slice.steps)
                            accumulate_samples(stage, window_slice.window, errors, noises, active_mask)
                        offset += window_slice.steps
                        slice_index += 1
                    active_masks[stage.node] = active_mask
                    running_lanes |= active_mask

                for t in range(start, end):
                    if t >= bin_edges[current_bin + 1]:
                        current_bin += 1
                    bins[t - start] = current_bin
                run_member_sets(context_address, start, step_count, dtype_tag, component_count)
                start = end

            for index in range(filter_count + len(context.combiners)):
                if index < filter_count:
                    stage = context.filters[index].stage
                else:
                    stage = context.combiners[index - filter_count].stage
                suspect_mask = _finish_stage(stage, context.partial_sums, schedule, active_masks[stage.node])
                suspect_masks[block, stage.node] = suspect_mask
            for node in range(len(active_masks)):
                masks[block, node] = active_masks[node]

    return compile_kernel(run_blocks, is_complex, *(statistic.name for statistic in sampled_statistics))
