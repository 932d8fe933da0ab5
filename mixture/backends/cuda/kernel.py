"""The kernel: each thread takes one trial of one thread task through a segment of steps."""

import hashlib
from typing import Any

import numpy as np
from numba import cuda

from mixture.backends.cuda.arguments import FIRST_FILTER_CHANNEL, NOISE_CHANNEL, OUTPUT_CHANNEL, Launch
from mixture.backends.cuda.device_functions import WARP_SIZE, WARPS_PER_BLOCK, compile_device_kernel
from mixture.backends.cuda.generator import GeneratorFunctions, make_generator
from mixture.backends.cuda.partition import KernelSpec
from mixture.backends.cuda.reduction import (
    BUFFER_LENGTH,
    SCATTER_FIELD_COUNT,
    SCATTER_NODE,
    SCATTER_OFFSET,
    ReductionTarget,
    make_warp_reducer,
)
from mixture.backends.cuda.stages import StageOffsets, compile_stages
from mixture.graph.window_slices import find_window_slice
from mixture.jit.compiler import synchronized_cache
from mixture.simd.functions import abs2, conj
from mixture.simd.lanes import LANE_COUNT
from mixture.simd.reduction import accumulate
from mixture.simd.scalars import ScalarView, allocate_local_scalars, make_scalar_view
from mixture.statistics.accumulation import TOTAL_COUNT, accumulate_header, compute_suspect_margin
from mixture.statistics.layout import HEADER_LENGTH, UNRUN_STEPS

_SHARED_MEMORY_LENGTH = WARPS_PER_BLOCK * BUFFER_LENGTH
_WARPS_PER_MASK = LANE_COUNT // WARP_SIZE
_WORD_TAG = np.uint32(0)


def _copy(source: ScalarView, destination: ScalarView, count: int) -> None:
    for k in range(count):
        destination[k] = source[k]


def _view_thread_state(array: Any, warp: int, size: int, lane: int) -> ScalarView:
    """One thread's entries of an array that is laid out as [warp, entry, lane]."""
    return make_scalar_view(array, warp * size * WARP_SIZE + lane, size, WARP_SIZE)


def _load_channels(channels: ScalarView, member_channels: ScalarView, values: ScalarView) -> None:
    values[NOISE_CHANNEL] = channels[NOISE_CHANNEL]
    values[OUTPUT_CHANNEL] = channels[OUTPUT_CHANNEL]
    for i in range(len(member_channels)):
        values[FIRST_FILTER_CHANNEL + i] = channels[member_channels[i]]


def _add_unrun_steps(target: ReductionTarget, header_entries: ScalarView, stage_bits: Any, step_count: int) -> None:
    """Add `step_count` to `UNRUN_STEPS` of each stage in `stage_bits`, unless it diverged in an earlier segment."""
    while stage_bits:
        stage = cuda.ffs(stage_bits) - 1
        stage_bits &= stage_bits - 1
        entry = header_entries[(stage * HEADER_LENGTH + UNRUN_STEPS) * SCATTER_FIELD_COUNT :]
        if entry[SCATTER_NODE] >= 0 and (target.masks[entry[SCATTER_NODE]] >> (target.first_bit + target.lane)) & 1:
            cuda.atomic.add(target.accumulators, target.copy_offset + entry[SCATTER_OFFSET], float(step_count))


@synchronized_cache
def _make_moment_accumulator(member_count: int, component_count: int) -> Any:
    def add_moments(moments: ScalarView, z: ScalarView) -> None:
        offset = 0
        for i in range(member_count + 1):
            for j in range(member_count + 1):
                if j == i:
                    accumulate(moments, offset, abs2(z[i]), 1)
                    offset += 1
                elif j > i:
                    accumulate(moments, offset, conj(z[i]) * z[j], 1)
                    offset += component_count

    return add_moments


@synchronized_cache
def build_kernel(spec: KernelSpec) -> Any:
    """Build the kernel for one kind of thread task.

    Args:
        spec: The task's stages.

    Returns:
        A CUDA kernel that takes a `Launch`. It needs one warp for each task and each warp of trials.
    """
    dtype_tag = 0j if spec.is_complex else 0.0
    component_count = 2 if spec.is_complex else 1
    has_filters = bool(spec.filters)
    has_members = bool(spec.members)
    has_local_filters = spec.has_local_filters
    shares_errors = spec.shares_errors
    member_filters = spec.members or (0,)  # Numba cannot index an empty tuple, even in a loop that never runs.

    # Every size is a constant of the closure, so that local arrays can be registers.
    filter_end = StageOffsets().skip(*spec.filters)
    filter_count = filter_end.stage
    stage_count, stage_memory_size, parameter_count, sum_count = spec.end_offsets
    member_count = len(spec.members)
    node_count = stage_count + member_count
    word_count = spec.word_count
    generator_size = spec.generator_size
    filter_memory_size = filter_end.memory
    combiner_memory_size = stage_memory_size - filter_memory_size
    memory_size = spec.memory_size
    moment_count = spec.moment_count
    header_sum_count = stage_count * HEADER_LENGTH
    scatter_length = (sum_count + moment_count + header_sum_count) * SCATTER_FIELD_COUNT
    error_count = 1 + filter_count
    z_count = 1 + member_count
    prefetch_count = FIRST_FILTER_CHANNEL + member_count

    generator = make_generator(spec.specialization) if spec.specialization else GeneratorFunctions()
    begin_regime, generate_sample, advance_system = generator
    taps = spec.specialization.taps if spec.specialization else 0
    start_filters, step_filters, close_filters = compile_stages(spec.filters, StageOffsets(), taps=taps)
    start_combiners, step_combiners, close_combiners = compile_stages(
        spec.combiners, filter_end._replace(memory=0), member_count=member_count, component_count=component_count
    )
    add_moments = _make_moment_accumulator(member_count, component_count)
    flush_windows = make_warp_reducer(0, sum_count)
    flush_moments = make_warp_reducer(sum_count, moment_count)
    flush_headers = make_warp_reducer(sum_count + moment_count, header_sum_count)

    def advance_task(launch: Launch) -> None:
        tasks, shared, signal_parameters, schedule, segment = launch
        # Neighboring warps take different tasks of the same trials, so they read the same errors.
        grid_warp = cuda.grid(1) // WARP_SIZE
        lane = cuda.threadIdx.x % WARP_SIZE
        trial_warp = grid_warp // tasks.task_count
        task = grid_warp % tasks.task_count
        if trial_warp >= segment.warp_count:
            return
        trial = segment.first_trial + trial_warp * WARP_SIZE + lane
        threshold = schedule.divergence_threshold
        step_count = segment.end - segment.start
        mask_offset = (segment.first_block + trial_warp // _WARPS_PER_MASK) * shared.node_count
        first_bit = trial_warp % _WARPS_PER_MASK * WARP_SIZE
        shared_memory = cuda.shared.array(_SHARED_MEMORY_LENGTH, np.float64)
        scatter_table = make_scalar_view(tasks.scatter_table, task * scatter_length, scatter_length, 1)
        target = ReductionTarget(
            make_scalar_view(shared_memory, cuda.threadIdx.x // WARP_SIZE * BUFFER_LENGTH, BUFFER_LENGTH, 1),
            lane,
            scatter_table,
            make_scalar_view(shared.masks, mask_offset, shared.node_count, 1),
            first_bit,
            shared.accumulators,
            (trial_warp & (shared.copy_count - 1)) * shared.copy_length,
        )
        nodes = make_scalar_view(tasks.nodes, task * node_count, node_count, 1)
        bins = make_scalar_view(shared.bins, 0, schedule.steps, 1)
        channel_offset = trial_warp * step_count * shared.channel_count * WARP_SIZE + lane
        channels = make_scalar_view(shared.errors, channel_offset, (step_count + 1) * shared.channel_count, WARP_SIZE)
        totals = _view_thread_state(tasks.totals, grid_warp, stage_count * TOTAL_COUNT, lane)

        # Load the state that the previous segment saved.
        saved_words = _view_thread_state(tasks.stream_words, grid_warp, word_count, lane)
        saved_memory = _view_thread_state(tasks.memory, grid_warp, memory_size, lane)
        saved_filters = saved_memory[generator_size:]
        saved_combiners = saved_memory[generator_size + filter_memory_size :]
        parameters = allocate_local_scalars(parameter_count, 0.0)
        combiners = allocate_local_scalars(combiner_memory_size, dtype_tag)
        _copy(
            make_scalar_view(tasks.parameters, task * parameter_count, parameter_count, 1), parameters, parameter_count
        )
        if not segment.start:
            for k in range(memory_size):
                saved_memory[k] = dtype_tag
            initial_memory = make_scalar_view(
                tasks.initial_memory, task * combiner_memory_size, combiner_memory_size, 1
            )
            _copy(initial_memory, saved_combiners, combiner_memory_size)
            start_filters(0, saved_filters, parameters)
            start_combiners(0, saved_combiners, parameters)
        if has_filters and segment.opens_regime:
            begin_regime(saved_words, saved_memory, signal_parameters, trial, segment.start)
        if has_local_filters:
            words = allocate_local_scalars(word_count, _WORD_TAG)
            generator_state = allocate_local_scalars(generator_size, dtype_tag)
            filters = allocate_local_scalars(filter_memory_size, dtype_tag)
            _copy(saved_words, words, word_count)
            _copy(saved_memory, generator_state, generator_size)
            _copy(saved_filters, filters, filter_memory_size)
        else:
            words = saved_words
            generator_state = saved_memory
            filters = saved_filters
        _copy(saved_combiners, combiners, combiner_memory_size)

        errors = allocate_local_scalars(error_count, dtype_tag)  # s, then each filter's excess error
        z = allocate_local_scalars(z_count, dtype_tag)
        regressor = allocate_local_scalars(member_count, dtype_tag)
        outputs = allocate_local_scalars(member_count, dtype_tag)
        sums = allocate_local_scalars(sum_count, 0.0)
        moments = allocate_local_scalars(moment_count, 0.0)
        diverged_bits = allocate_local_scalars(1, _WORD_TAG)
        node_channels = allocate_local_scalars(node_count, _WORD_TAG)
        for i in range(node_count):
            node_channels[i] = FIRST_FILTER_CHANNEL + nodes[i]
        adds_moments = has_members and scatter_table[sum_count * SCATTER_FIELD_COUNT + SCATTER_NODE] >= 0
        prefetched = allocate_local_scalars(prefetch_count, dtype_tag)  # Loaded a step early, to hide the latency.
        if not has_filters:
            _load_channels(channels, node_channels[stage_count:], prefetched)
        header_entries = scatter_table[(sum_count + moment_count) * SCATTER_FIELD_COUNT :]
        counted_bits = diverged_bits[0]
        window = segment.window
        slice_end = segment.start
        while slice_end < segment.end:
            window_slice = find_window_slice(schedule, shared.window_edges, window, slice_end, segment.end)
            window += window_slice.closes_window
            buffered_count = 0
            t = slice_end
            slice_end += window_slice.steps
            while t < slice_end:
                if has_filters:
                    u, system, errors[0], noise = generate_sample(words, generator_state, signal_parameters, trial, t)
                    step_filters(0, (filters, parameters, sums, diverged_bits), errors, noise, threshold, u, system)
                    advance_system(words, generator_state, signal_parameters, t)
                    z[0] = errors[0]
                    for i in range(member_count):
                        z[1 + i] = errors[1 + member_filters[i]]
                else:
                    noise = prefetched[NOISE_CHANNEL]
                    _copy(prefetched[OUTPUT_CHANNEL:], z, z_count)
                    _load_channels(channels[shared.channel_count :], node_channels[stage_count:], prefetched)
                if shares_errors:
                    if not task:
                        channels[NOISE_CHANNEL] = noise
                        channels[OUTPUT_CHANNEL] = errors[0]
                    for i in range(filter_count):
                        channels[node_channels[i]] = errors[1 + i]
                step_combiners(0, (combiners, parameters, sums, diverged_bits), z, noise, threshold, regressor, outputs)
                if diverged_bits[0] != counted_bits:
                    new_bits = np.int64(diverged_bits[0] ^ counted_bits)
                    _add_unrun_steps(target, header_entries, new_bits, schedule.steps - t - 1)
                    counted_bits = diverged_bits[0]
                if adds_moments:
                    add_moments(moments, z)
                    is_last = t + 1 == slice_end
                    buffered_count = flush_moments(target, moments, buffered_count, is_last, bins[t - buffered_count :])
                t += 1
                channels = channels[shared.channel_count :]
            close_filters(0, sums, totals, window_slice)
            close_combiners(0, sums, totals, window_slice)
            flush_windows(target, sums, 0, True, (window_slice.window,))

        trial_bit = np.int64(1) << (first_bit + lane)
        if segment.end < schedule.steps:
            if has_local_filters:
                _copy(words, saved_words, word_count)
                _copy(generator_state, saved_memory, generator_size)
                _copy(filters, saved_filters, filter_memory_size)
            _copy(combiners, saved_combiners, combiner_memory_size)
        else:
            header_sums = allocate_local_scalars(header_sum_count, 0.0)
            for stage in range(stage_count):
                if compute_suspect_margin(totals[stage * TOTAL_COUNT :], schedule) < 0:
                    cuda.atomic.or_(shared.suspect_masks, mask_offset + nodes[stage], trial_bit)
                accumulate_header(header_sums[stage * HEADER_LENGTH :], totals[stage * TOTAL_COUNT :], schedule, 1)
            flush_headers(target, header_sums, 0, True, (0,))
        if diverged_bits[0]:
            for stage in range(stage_count):
                if (diverged_bits[0] >> stage) & 1:
                    cuda.atomic.and_(shared.masks, mask_offset + nodes[stage], ~trial_bit)

    rule_digests = [group.rule.digest for group in (*spec.filters, *spec.combiners)]
    return compile_device_kernel(advance_task, hashlib.sha256(f"{spec} {rule_digests}".encode()).hexdigest()[:24])
