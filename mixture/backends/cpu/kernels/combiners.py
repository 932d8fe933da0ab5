"""The kernel that advances a batch of like combiners over a segment, and accumulates their statistics.

It is a cfunc of `(context_address, member_set_index, first_combiner, start, step_count)`.
With AVX2 its inner loop has few registers to spare, and a spill costs tens of percent: measure every edit.
"""

from typing import Any, NamedTuple

from mixture.backends.cpu.descriptors import CombinerBuffers, CombinerDescriptor, KernelContext, StageDescriptor
from mixture.backends.cpu.kernels.accumulation import (
    accumulate_errors,
    compile_sample_accumulator,
    flush_window,
    sum_squares,
)
from mixture.backends.stages import compile_combiner_step, compute_regressor_entry, get_target_index
from mixture.graph.window_slices import Schedule, WindowSlice
from mixture.jit.compiler import compile_cfunc, jit_inline, synchronized_cache
from mixture.rules import Rule
from mixture.rules.compiler import compile_rule, get_rule_cache_name
from mixture.simd import instructions, vectors
from mixture.simd.descriptors import load_descriptor
from mixture.simd.functions import abs2
from mixture.simd.instructions import ALL_LANES, expand_mask, prefetch
from mixture.simd.lanes import LANE_COUNT, NARROW_LANE_COUNT, WIDE_LANE_COUNT
from mixture.simd.reduction import accumulate, make_local_partial_sums, make_partial_sums
from mixture.simd.scalars import load_tuple
from mixture.simd.vectors import VectorView, allocate_local_vectors, slice_lanes, slice_vectors
from mixture.statistics import layout
from mixture.statistics.accumulation import accumulate_weights
from mixture.statistics.schema import Statistic

_PREFETCHED_WINDOW = 4
"""Past the windows that a long segment holds, so that it arrives before the combiner's next segment."""


class _Inputs(NamedTuple):
    """What a batch reads at each step of the segment."""

    member_count: int
    regressors: VectorView  # κ; or e_1 for one real weight
    targets: VectorView
    noises: VectorView
    member_outputs: VectorView


class _State(NamedTuple):
    """A combiner that is being advanced. With one weight, its sums over a slice stay in registers."""

    clip_options: tuple[float, float, bool]
    w: VectorView
    rule_state: VectorView
    weight_history: VectorView
    expanded_mask: VectorView
    weight_sum: VectorView  # Σβ, reduced to one slice of lanes
    weight_square_sum: VectorView  # Σ|β|², likewise
    error_sum: VectorView  # Σ|excess error|²


def has_registers_for_pairs(is_complex: bool) -> bool:
    """Tell whether two combiners of one weight fit in this CPU's registers.

    Args:
        is_complex: Whether the signal is complex.

    Returns:
        True for real signals with AVX-512.
    """
    return WIDE_LANE_COUNT == LANE_COUNT and not is_complex


@jit_inline
def _load_state(
    combiner: CombinerDescriptor, buffers: CombinerBuffers, pair_index: int, options: tuple[bool, bool], registers: Any
) -> _State:
    has_one_weight, has_register_weight = options
    weight, weight_sum, weight_square_sum, error_sum = registers
    memory = combiner.stage.memory
    weight_count = 1 if has_one_weight else combiner.stage.weight_count
    w = slice_vectors(memory, 0, weight_count)
    rule_state = slice_vectors(memory, weight_count, len(memory) - weight_count)
    mask = slice_vectors(buffers.expanded_masks, pair_index, 1)
    weight_sum[0] = 0.0
    weight_square_sum[0] = 0.0
    error_sum[0] = 0.0
    if has_register_weight:
        weight[0] = w[0]
        w = weight
    clip_options = (combiner.min_weight, combiner.max_weight, combiner.is_affine != 0)
    return _State(clip_options, w, rule_state, buffers.weight_history, mask, weight_sum, weight_square_sum, error_sum)


@jit_inline
def _slice_errors(combiner: CombinerDescriptor, offset: int, step_count: int) -> VectorView:
    """Where the errors of the window slice at `offset` in the segment go. Reusing scratch keeps it in cache."""
    return slice_vectors(combiner.stage.errors, offset if combiner.is_member else 0, step_count)


@jit_inline
def _slice_inputs(inputs: _Inputs, weight_count: int, t: int) -> tuple[VectorView, ...]:
    output_count = inputs.member_count + 1
    return (
        slice_vectors(inputs.regressors, t * weight_count, weight_count),
        slice_vectors(inputs.targets, t, 1),
        slice_vectors(inputs.noises, t, 1),
        slice_vectors(inputs.member_outputs, t * output_count, output_count),
    )


@jit_inline
def _accumulate_slice(
    stage: StageDescriptor,
    state: _State,
    errors: VectorView,
    window_slice: WindowSlice,
    schedule: Schedule,
    buffer: VectorView,
    active_mask: int,
    options: tuple[bool, bool, int, int],
) -> int:
    """Add one window slice to a combiner's record, and return its active lanes."""
    has_one_weight, has_error_sum, component_count, sample_count = options
    prefetch(stage.record, layout.HEADER_LENGTH + (window_slice.window + _PREFETCHED_WINDOW) * stage.stride)
    partial_sums = make_local_partial_sums(allocate_local_vectors(0.0))
    local_count = layout.WEIGHTS
    if has_one_weight:
        accumulate(partial_sums, layout.WEIGHTS, state.weight_sum[0], ALL_LANES)
        accumulate(partial_sums, layout.WEIGHTS + component_count, state.weight_square_sum[0], ALL_LANES)
        local_count += component_count + 1
    error_sum = state.error_sum[0] if has_error_sum else sum_squares(errors)
    active_mask = accumulate_errors(partial_sums, stage, window_slice, errors, error_sum, schedule, active_mask)
    flush_window(partial_sums, local_count, stage, window_slice.window)
    if not has_one_weight:
        weight_sums = make_partial_sums(buffer)
        entry_count = stage.stride - sample_count
        history = state.weight_history
        weight_count = stage.weight_count
        accumulate_weights(weight_sums, history, weight_count, len(errors), component_count, entry_count, active_mask)
        flush_window(weight_sums, entry_count, stage, window_slice.window)
    state.weight_sum[0] = 0.0
    state.weight_square_sum[0] = 0.0
    state.error_sum[0] = 0.0
    return active_mask


@synchronized_cache
def compile_combiner(
    rule: type[Rule],
    is_complex: bool,
    has_one_weight: bool,
    is_clipped: bool,
    is_paired: bool,
    sampled_statistics: tuple[Statistic, ...],
) -> Any:
    """Compile the kernel for one kind of combiner.

    Args:
        rule: The adaptation rule.
        is_complex: Whether the signal is complex.
        has_one_weight: Whether β has length 1. That is the commonest mixture, so it has a faster loop.
        is_clipped: Whether the weights are clipped.
        is_paired: Whether two combiners run at a time, which hides each step's latency. The last of an odd batch
            then runs twice, so paired combiners may have no rule state and no sampled statistics.
        sampled_statistics: The signal's sampled statistics.

    Returns:
        The cfunc.
    """
    start_rule = compile_rule(rule).start
    step = compile_combiner_step(rule, is_clipped)
    accumulate_samples = compile_sample_accumulator(sampled_statistics)
    has_samples = bool(sampled_statistics)
    dtype_tag = 0j if is_complex else 0.0
    parameters_tag = (0.0,) * len(rule.keys)
    group_size = 2 if is_paired else 1
    width = NARROW_LANE_COUNT // group_size if has_one_weight else WIDE_LANE_COUNT
    has_error_sum = has_one_weight and has_registers_for_pairs(is_complex)
    # AVX2 lacks the registers for both a weight and its sums, and it is the sums that must not spill.
    has_register_weight = has_one_weight and WIDE_LANE_COUNT == LANE_COUNT
    has_unmasked_loop = is_paired or (has_one_weight and not has_register_weight)
    state_options = (has_one_weight, has_register_weight)
    forms_regressor = has_one_weight and not is_complex
    options = (has_one_weight, has_error_sum, 2 if is_complex else 1, len(sampled_statistics))

    # These reach intrinsics through their modules: Numba keys its cache on their pickles, which must be reproducible.
    @jit_inline
    def assign_registers(field_vectors: VectorView, real_vectors: VectorView) -> tuple[VectorView, ...]:
        weight = vectors.slice_vectors(field_vectors, 0, 1)
        weight_sum = vectors.slice_lanes(vectors.slice_vectors(field_vectors, 1, 1), 0, width)
        weight_square_sum = vectors.slice_lanes(real_vectors, 0, width)
        error_sum = vectors.slice_vectors(real_vectors, 1, 1)
        return weight, weight_sum, weight_square_sum, error_sum

    @jit_inline
    def run_step(task: Any, step_inputs: tuple[VectorView, ...], t: int, is_masked: bool) -> None:
        state, parameters, errors = task
        regressors, targets, noises, member_outputs = step_inputs
        for index in range(LANE_COUNT // width):
            lane = index * width
            w = vectors.slice_lanes(state.w, lane, width)
            rule_state = vectors.slice_lanes(state.rule_state, lane, width)
            if has_one_weight:
                weight = w[0]
                if is_masked:
                    weight = instructions.apply_mask(weight, vectors.slice_lanes(state.expanded_mask, lane, width)[0])
                state.weight_sum[0] += weight
                state.weight_square_sum[0] += abs2(weight)
            else:
                for k in range(len(w)):
                    vectors.slice_lanes(state.weight_history, lane, width)[t * len(w) + k] = w[k]
            u = vectors.slice_lanes(regressors, lane, width)
            outputs_and_desired = vectors.slice_lanes(member_outputs, lane, width)
            outputs = vectors.slice_vectors(outputs_and_desired, 0, len(outputs_and_desired) - 1)
            target = vectors.slice_lanes(targets, lane, width)[0]
            noise = vectors.slice_lanes(noises, lane, width)[0]
            if forms_regressor:
                member_error = u[0]
                u = vectors.slice_lanes(vectors.slice_vectors(vectors.allocate_local_vectors(0.0), 0, 1), 0, width)
                u[0] = compute_regressor_entry(target, member_error)
            desired = outputs_and_desired[len(outputs)]
            error = step(w, u, target, noise, rule_state, outputs, desired, parameters, state.clip_options)
            vectors.slice_lanes(errors, lane, width)[t] = error
            if has_error_sum:
                vectors.slice_lanes(state.error_sum, lane, width)[0] += abs2(error)

    @jit_inline
    def run_slice(first_task: Any, second_task: Any, inputs: _Inputs, offset: int, is_masked: bool) -> None:
        """A task is a combiner's state, its parameters, and the view that takes its errors."""
        state, _, errors = first_task
        for t in range(len(errors)):
            step_inputs = _slice_inputs(inputs, len(state.w), offset + t)
            run_step(first_task, step_inputs, t, is_masked)
            if is_paired:
                run_step(second_task, step_inputs, t, is_masked)

    def advance_combiners(
        context_address: int, member_set_index: int, first_combiner: int, start: int, step_count: int
    ) -> None:
        instructions.align_stack()  # Otherwise the speed of spilled registers varies from process to process.
        context = load_descriptor(context_address, KernelContext, dtype_tag)
        schedule = context.schedule
        buffers = context.combiner_buffers
        masks = context.active_masks
        combiners = context.combiners[first_combiner:]
        batch_size = combiners[0].batch_size
        sources = context.member_sets[member_set_index].sources
        member_count = len(sources) - 1
        targets = sources[get_target_index(member_count, combiners[0].is_affine)].values
        regressors = sources[1].values if forms_regressor else buffers.regressors
        inputs = _Inputs(member_count, regressors, targets, context.signal.noises, buffers.member_outputs)

        if not start:
            for index in range(batch_size):
                combiner = combiners[index]
                memory = combiner.stage.memory
                weight_count = combiner.stage.weight_count
                for k in range(len(memory)):
                    memory[k] = combiner.initial_weights[k] if k < weight_count else 0.0
                w = slice_vectors(memory, 0, weight_count)
                rule_state = slice_vectors(memory, weight_count, len(memory) - weight_count)
                parameters = load_tuple(combiner.stage.parameters, parameters_tag)
                for lane in range(0, LANE_COUNT, width):
                    start_rule(slice_lanes(w, lane, width), slice_lanes(rule_state, lane, width), *parameters)

        for first_index in range(0, batch_size, group_size):
            second_index = min(first_index + group_size, batch_size) - 1
            first = combiners[first_index]
            second = combiners[second_index]
            first_mask = masks[first.stage.node]
            second_mask = masks[second.stage.node]
            if not first_mask | second_mask:
                continue
            first_parameters = load_tuple(first.stage.parameters, parameters_tag)
            second_parameters = load_tuple(second.stage.parameters, parameters_tag)
            registers = assign_registers(allocate_local_vectors(dtype_tag), allocate_local_vectors(0.0))
            first_state = _load_state(first, buffers, 0, state_options, registers)
            second_state = first_state
            if is_paired:
                registers = assign_registers(allocate_local_vectors(dtype_tag), allocate_local_vectors(0.0))
                second_state = _load_state(second, buffers, 1, state_options, registers)
            offset = 0
            slice_index = 0
            while offset < step_count:
                window_slice = context.window_slices[slice_index]
                first_errors = _slice_errors(first, offset, window_slice.steps)
                second_errors = _slice_errors(second, offset, window_slice.steps)
                first_task = (first_state, first_parameters, first_errors)
                second_task = (second_state, second_parameters, second_errors)
                if has_unmasked_loop and first_mask & second_mask == ALL_LANES:
                    run_slice(first_task, second_task, inputs, offset, False)
                else:
                    if has_one_weight:
                        first_state.expanded_mask[0] = expand_mask(first_mask)
                    if is_paired:
                        second_state.expanded_mask[0] = expand_mask(second_mask)
                    run_slice(first_task, second_task, inputs, offset, True)
                scratch = context.partial_sums
                first_mask = _accumulate_slice(
                    first.stage, first_state, first_errors, window_slice, schedule, scratch, first_mask, options
                )
                if is_paired and second_index > first_index:
                    second_mask = _accumulate_slice(
                        second.stage, second_state, second_errors, window_slice, schedule, scratch, second_mask, options
                    )
                if has_samples:
                    noises = slice_vectors(inputs.noises, offset, window_slice.steps)
                    accumulate_samples(first.stage, window_slice.window, first_errors, noises, first_mask)
                offset += window_slice.steps
                slice_index += 1
            if is_paired:
                masks[second.stage.node] = second_mask
                second.stage.memory[0] = second_state.w[0]
            masks[first.stage.node] = first_mask
            if has_register_weight:
                first.stage.memory[0] = first_state.w[0]

    statistic_names = [statistic.name for statistic in sampled_statistics]
    variant = (get_rule_cache_name(rule), is_complex, has_one_weight, is_clipped, is_paired, *statistic_names)
    return compile_cfunc(advance_combiners, *variant)
