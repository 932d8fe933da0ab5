"""Kernels that advance a filter over a segment, step by step.

Every filter kernel is a cfunc of `(context_address, filter_index, start, step_count, needs_deviation)`. It resets
the filter if `start` is 0, and writes the excess error of each step to the filter's `errors`. If `needs_deviation`,
it also writes ‖w_o − w‖² to `context.deviations`. A filter's memory is packed by slices of lanes.
"""

from typing import Any

from mixture.backends.cpu.descriptors import (
    REGRESSOR_OFFSET,
    REGRESSOR_STRIDE,
    SYSTEM_OFFSET,
    SYSTEM_STRIDE,
    KernelContext,
)
from mixture.backends.stages import compute_unmodeled_energy
from mixture.jit.compiler import compile_cfunc, jit_inline, synchronized_cache
from mixture.rules import Rule
from mixture.rules.compiler import compile_rule, get_rule_cache_name
from mixture.simd.descriptors import load_descriptor
from mixture.simd.functions import abs2, conj
from mixture.simd.instructions import align_stack, get_first_lane
from mixture.simd.lanes import LANE_COUNT, NARROW_LANE_COUNT, WIDE_LANE_COUNT, Lanes
from mixture.simd.scalars import load_tuple
from mixture.simd.vectors import VectorView, pack_lane, pack_lanes, slice_lanes, slice_vectors


@jit_inline
def has_active_lane(active_mask: int, first_lane: int, width: int) -> bool:
    """Test a slice of a mask.

    Args:
        active_mask: One bit for each lane.
        first_lane: The slice's first lane.
        width: Its number of lanes.

    Returns:
        Whether any of its bits is set.
    """
    return (active_mask >> first_lane) & ((1 << width) - 1) != 0


@jit_inline
def _predict(w: VectorView, u: VectorView, target: Lanes, system: Any, taps: int) -> tuple[Lanes, Lanes]:
    """The excess error and ‖w_o − w‖², in one pass."""
    error = target - w[0] * u[0]
    deviation = abs2(w[0] - system[0])
    for k in range(1, len(w)):
        error -= w[k] * u[k]
        deviation += abs2(w[k] - system[k])
    return error, deviation + compute_unmodeled_energy(system, len(w), taps)


@jit_inline
def _adapt_and_predict(
    w: VectorView, gain: Lanes, previous_u: VectorView, u: VectorView, system: Any, needs_deviation: bool
) -> tuple[Lanes, Lanes]:
    """In one pass, apply the previous step's update and compute this step's output and squared deviation."""
    weight = w[0] + gain * conj(previous_u[0])
    w[0] = weight
    output = weight * u[0]
    deviation = abs2(weight - system[0])
    for k in range(1, len(w)):
        weight = w[k] + gain * conj(previous_u[k])
        w[k] = weight
        output += weight * u[k]
        if needs_deviation:
            deviation += abs2(weight - system[k])
    return output, deviation


@synchronized_cache
def compile_gain_filter(rule: type[Rule], is_complex: bool, constant_taps: int) -> Any:
    """Compile the kernel for a rule that gives only a gain, on a system that does not drift.

    Args:
        rule: It must define `gain`.
        is_complex: Whether the signal is complex.
        constant_taps: The only length that the kernel serves, which unrolls a short filter's loops; or 0 for any.

    Returns:
        A filter kernel.
    """
    compute_gain = compile_rule(rule).gain
    parameters_tag = (0.0,) * len(rule.keys)
    dtype_tag = 0j if is_complex else 0.0
    width = NARROW_LANE_COUNT if is_complex else WIDE_LANE_COUNT

    def advance_gain_filter(
        context_address: int, filter_index: int, start: int, step_count: int, needs_deviation: int
    ) -> None:
        context = load_descriptor(context_address, KernelContext, dtype_tag)
        signal = context.signal
        stage = context.filters[filter_index].stage
        parameters = load_tuple(stage.parameters, parameters_tag)
        active_mask = context.active_masks[stage.node]
        regressor_offset = signal.cursor[REGRESSOR_OFFSET]
        regressor_stride = signal.cursor[REGRESSOR_STRIDE]
        system = signal.systems[signal.cursor[SYSTEM_OFFSET] :]
        taps = constant_taps or stage.weight_count
        unmodeled_energy = compute_unmodeled_energy(system, taps, signal.taps)
        for lane in range(0, LANE_COUNT, width):
            if not has_active_lane(active_mask, lane, width):
                continue
            w = pack_lanes(slice_vectors(stage.memory, 0, taps), lane, width)
            regressors = slice_lanes(signal.regressors, lane, width)
            targets = slice_lanes(signal.outputs, lane, width)
            noises = slice_lanes(signal.noises, lane, width)
            errors = slice_lanes(stage.errors, lane, width)
            deviations = slice_lanes(context.deviations, lane, width)
            if not start:
                for k in range(taps):
                    w[k] = 0.0
            gain = 0.0 * targets[0]
            previous_u = slice_vectors(regressors, regressor_offset, taps)
            for t in range(step_count):
                u = slice_vectors(regressors, regressor_offset + t * regressor_stride, taps)
                energy = 0.0
                for k in range(taps):
                    energy += abs2(u[k])
                if needs_deviation:
                    output, deviation = _adapt_and_predict(w, gain, previous_u, u, system, True)
                    deviations[t] = deviation + unmodeled_energy
                else:
                    output, _ = _adapt_and_predict(w, gain, previous_u, u, system, False)
                error = targets[t] - output
                errors[t] = error
                gain = compute_gain(error + noises[t], energy, *parameters)
                previous_u = u
            for k in range(taps):
                w[k] += gain * conj(previous_u[k])

    return compile_cfunc(advance_gain_filter, get_rule_cache_name(rule), is_complex, constant_taps)


@synchronized_cache
def compile_general_filter(rule: type[Rule], is_complex: bool, width: int) -> Any:
    """Compile the kernel for any rule on any signal.

    Args:
        rule: The adaptation rule.
        is_complex: Whether the signal is complex.
        width: The lanes that run at a time. At 1 the taps vectorize instead, on a copy of the regressor, for which
            the filter's memory needs as many extra vectors as it has taps.

    Returns:
        A filter kernel.
    """
    is_scalar = width == 1
    compiled_rule = compile_rule(rule, True) if is_scalar else compile_rule(rule)
    start_rule = compiled_rule.start
    adapt = compiled_rule.adapt
    dtype_tag = 0j if is_complex else 0.0
    parameters_tag = (0.0,) * len(rule.keys)

    def advance_general_filter(
        context_address: int, filter_index: int, start: int, step_count: int, needs_deviation: int
    ) -> None:
        align_stack()  # A rule with state may spill registers, and misaligned spills slow complex RLS by half.
        context = load_descriptor(context_address, KernelContext, dtype_tag)
        signal = context.signal
        stage = context.filters[filter_index].stage
        parameters = load_tuple(stage.parameters, parameters_tag)
        active_mask = context.active_masks[stage.node]
        regressor_offset = signal.cursor[REGRESSOR_OFFSET]
        regressor_stride = signal.cursor[REGRESSOR_STRIDE]
        system_stride = signal.cursor[SYSTEM_STRIDE]
        fixed_system = signal.systems[signal.cursor[SYSTEM_OFFSET] :]
        taps = stage.weight_count
        memory_size = len(stage.memory)
        for lane in range(0, LANE_COUNT, width):
            if not has_active_lane(active_mask, lane, width):
                continue
            if is_scalar:
                memory = pack_lane(stage.memory, lane)
                w = memory[:taps]
                state = memory[taps : memory_size - taps]
                regressor_copy = memory[memory_size - taps :]
            else:
                memory = pack_lanes(stage.memory, lane, width)
                w = slice_vectors(memory, 0, taps)
                state = slice_vectors(memory, taps, memory_size - taps)
            if not start:
                for k in range(memory_size):
                    memory[k] = 0.0
                start_rule(w, state, *parameters)
            regressors = slice_lanes(signal.regressors, lane, width)
            targets = slice_lanes(signal.outputs, lane, width)
            noises = slice_lanes(signal.noises, lane, width)
            errors = slice_lanes(stage.errors, lane, width)
            deviations = slice_lanes(context.deviations, lane, width)
            drifting_systems = slice_lanes(signal.drifting_systems, lane, width)
            for t in range(step_count):
                u = slice_vectors(regressors, regressor_offset + t * regressor_stride, taps)
                if system_stride:
                    system = slice_vectors(drifting_systems, t * system_stride, system_stride)
                    error, deviation = _predict(w, u, targets[t], system, signal.taps)
                else:
                    error, deviation = _predict(w, u, targets[t], fixed_system, signal.taps)
                if needs_deviation:
                    deviations[t] = deviation
                errors[t] = error
                # A filter's rule does not read `outputs` and `desired`, so any values of the right types serve.
                if is_scalar:
                    for k in range(taps):
                        regressor_copy[k] = get_first_lane(u[k])
                    scalar_error = get_first_lane(error + noises[t])
                    adapt(w, regressor_copy, scalar_error, state, regressor_copy, dtype_tag, parameters)
                else:
                    adapt(w, u, error + noises[t], state, u, targets[t], parameters)

    return compile_cfunc(advance_general_filter, get_rule_cache_name(rule), is_complex, width)
