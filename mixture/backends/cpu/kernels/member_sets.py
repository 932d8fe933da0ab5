"""Run each member set over a segment: accumulate its moments, form its combiners' inputs, and call them."""

from mixture.backends.cpu.descriptors import KernelContext, MemberSetDescriptor, SignalBuffers
from mixture.backends.cpu.kernels.moments import accumulate_moments
from mixture.backends.stages import compute_regressor_entry, get_target_index
from mixture.jit.compiler import jit_function, jit_inline
from mixture.simd.descriptors import call_cfunc, load_descriptor
from mixture.simd.instructions import ALL_LANES, prefetch
from mixture.simd.lanes import Lanes
from mixture.simd.scalars import ScalarView
from mixture.simd.vectors import CACHE_LINE_BYTES, VectorView
from mixture.statistics import layout

_DOUBLES_PER_CACHE_LINE = CACHE_LINE_BYTES // 8


@jit_inline
def _form_regressors(sources: ScalarView, regressors: VectorView, step_count: int, is_affine: int) -> None:
    """Fill `regressors[t, weight]` with κ."""
    member_count = len(sources) - 1
    weight_count = member_count - is_affine
    targets = sources[get_target_index(member_count, is_affine)].values
    for i in range(weight_count):
        errors = sources[i + 1].values
        for t in range(step_count):
            regressors[t * weight_count + i] = compute_regressor_entry(targets[t], errors[t])


@jit_inline
def _form_member_outputs(sources: ScalarView, outputs: VectorView, signal: SignalBuffers, step_count: int) -> None:
    """Fill `outputs[t, member + 1]` with each y_i = s − e_i, then d = s + n."""
    member_count = len(sources) - 1
    for t in range(step_count):
        offset = t * (member_count + 1)
        for i in range(member_count):
            outputs[offset + i] = compute_regressor_entry(signal.outputs[t], sources[i + 1].values[t])
        outputs[offset + member_count] = signal.outputs[t] + signal.noises[t]


@jit_inline
def _prefetch_moments(member_set: MemberSetDescriptor, first_bin: int, step_count: int) -> None:
    """A grid's moments do not fit in the caches."""
    start = layout.HEADER_LENGTH + first_bin * member_set.stride
    for offset in range(0, step_count * member_set.stride + _DOUBLES_PER_CACHE_LINE, _DOUBLES_PER_CACHE_LINE):
        prefetch(member_set.record, start + offset)


@jit_function
def run_member_sets(context_address: int, start: int, step_count: int, dtype_tag: Lanes, component_count: int) -> None:
    """Advance every member set and combiner over a segment, after the filters.

    Args:
        context_address: Of the `KernelContext`.
        start: The segment's first step.
        step_count: Its length.
        dtype_tag: A number of the signal's type.
        component_count: 1 for a real signal, 2 for a complex one.
    """
    context = load_descriptor(context_address, KernelContext, dtype_tag)
    active_masks = context.active_masks
    moment_buffers = context.moment_buffers
    for index in range(len(moment_buffers.cached_masks)):
        moment_buffers.cached_masks[index] = 0
    for set_index in range(len(context.member_sets)):
        member_set = context.member_sets[set_index]
        sources = member_set.sources
        member_mask = ALL_LANES
        for index in range(1, len(sources)):
            member_mask &= active_masks[sources[index].node]
        active_masks[member_set.node] &= member_mask
        if active_masks[member_set.node] and member_set.is_output:
            accumulate_moments(member_set, moment_buffers, step_count, component_count, active_masks[member_set.node])
        if member_set.needs_member_outputs:
            _form_member_outputs(sources, context.combiner_buffers.member_outputs, context.signal, step_count)
        if set_index + 1 < len(context.member_sets):
            _prefetch_moments(context.member_sets[set_index + 1], moment_buffers.bins[0], step_count)

        # A combiner's lane ends with its member's, whose error is NaN at the step of its divergence.
        formed_constraint = -1
        first = member_set.first_combiner
        while first < member_set.first_combiner + member_set.combiner_count:
            combiner = context.combiners[first]
            batch_end = first + combiner.batch_size
            while first < batch_end and not active_masks[context.combiners[first].stage.node]:
                first += 1
            if first < batch_end:
                # The kernel of one real weight forms its own κ.
                if combiner.is_affine != formed_constraint and combiner.stage.weight_count * component_count > 1:
                    _form_regressors(sources, context.combiner_buffers.regressors, step_count, combiner.is_affine)
                    formed_constraint = combiner.is_affine
                arguments = (context_address, set_index, batch_end - combiner.batch_size, start, step_count)
                call_cfunc(combiner.stage.kernel_address, arguments)
            first = batch_end
