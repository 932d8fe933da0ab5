"""The kernel of a long filter on a delay line, for rules that give only a gain: five steps to a pass over the weights.

With w += g u*, the output at a later step is that of the old weights, plus each gain since then times the product
of two regressors. Those products are sliding sums, so the result is the same as step by step (Benesty and Duhamel's
fast exact LMS). Index 0 of a delay line is its newest sample.
"""

from typing import Any

from mixture.backends.cpu.descriptors import REGRESSOR_OFFSET, SYSTEM_OFFSET, KernelContext
from mixture.backends.cpu.kernels.convolution import UNROLLED_STEP_COUNT, compute_five_outputs
from mixture.backends.cpu.kernels.filters import has_active_lane
from mixture.backends.stages import compute_squared_deviation
from mixture.jit.compiler import compile_cfunc, jit_inline, synchronized_cache
from mixture.rules import Rule
from mixture.rules.compiler import compile_rule, get_rule_cache_name
from mixture.simd.descriptors import load_descriptor
from mixture.simd.functions import abs2, conj, maximum, real, where
from mixture.simd.instructions import compare_less
from mixture.simd.lanes import LANE_COUNT, NARROW_LANE_COUNT, Lanes
from mixture.simd.scalars import load_tuple
from mixture.simd.vectors import VectorView, pack_lanes, slice_lanes, slice_vectors

MIN_TAPS = 20
"""Shorter filters are faster step by step."""

# Offsets into the state. The first four entries have one element for each of the five steps or lags.
_PRODUCTS = 0  # Σ_k u[k] u[k + lag]*
_OUTPUTS = UNROLLED_STEP_COUNT  # of the weights before the five steps
_UNMODELED_OUTPUTS = 2 * UNROLLED_STEP_COUNT  # of the system's taps past the filter's end
_GAINS = 3 * UNROLLED_STEP_COUNT
_PEAK_ENERGY = 4 * UNROLLED_STEP_COUNT
_SQUARED_DEVIATION = _PEAK_ENERGY + 1
STATE_SIZE = _SQUARED_DEVIATION + 1

_MIN_ENERGY_FRACTION = 1e-4
"""Sliding sums keep the rounding error of their peak, so under this fraction of it they are recomputed."""

_REFRESH_PERIOD = 8
"""Sliding sums are also recomputed after this many times the filter's length."""


@jit_inline
def _recompute_products(state: VectorView, delay_line: VectorView, offset: int, taps: int) -> None:
    """Sum the products of the regressor at `offset` directly, so that rounding error cannot build up."""
    u = slice_vectors(delay_line, offset, taps + UNROLLED_STEP_COUNT - 1)
    for lag in range(UNROLLED_STEP_COUNT):
        product = 0.0 * u[0]
        for k in range(taps):
            product += u[k] * conj(u[k + lag])
        state[_PRODUCTS + lag] = product
    state[_PEAK_ENERGY] = state[_PRODUCTS]


@jit_inline
def _slide_products(state: VectorView, delay_line: VectorView, offset: int, taps: int) -> None:
    u = slice_vectors(delay_line, offset, taps + UNROLLED_STEP_COUNT)
    newest = u[0]
    oldest = u[taps]
    for lag in range(UNROLLED_STEP_COUNT):
        state[_PRODUCTS + lag] += newest * conj(u[lag]) - oldest * conj(u[taps + lag])


@jit_inline
def _store_five(state: VectorView, offset: int, values: tuple[Lanes, ...]) -> None:
    state[offset] = values[0]
    state[offset + 1] = values[1]
    state[offset + 2] = values[2]
    state[offset + 3] = values[3]
    state[offset + 4] = values[4]


@jit_inline
def _compute_updated_weight(w: VectorView, gains: tuple[Lanes, ...], u: VectorView, k: int) -> Lanes:
    weight = w[k] + gains[0] * conj(u[k + 4]) + gains[1] * conj(u[k + 3]) + gains[2] * conj(u[k + 2])
    return weight + gains[3] * conj(u[k + 1]) + gains[4] * conj(u[k])


@jit_inline
def _apply_gains(w: VectorView, state: VectorView, u: VectorView) -> None:
    """Apply five steps' updates. `u` is the regressor of the last of them."""
    gains = (state[_GAINS], state[_GAINS + 1], state[_GAINS + 2], state[_GAINS + 3], state[_GAINS + 4])
    # Two weights share their loads, if both are computed before either is stored.
    for k in range(0, len(w) - 1, 2):
        first = _compute_updated_weight(w, gains, u, k)
        second = _compute_updated_weight(w, gains, u, k + 1)
        w[k] = first
        w[k + 1] = second
    if len(w) % 2:
        w[len(w) - 1] = _compute_updated_weight(w, gains, u, len(w) - 1)


@synchronized_cache
def compile_long_filter(rule: type[Rule], is_complex: bool) -> Any:
    """Compile the kernel. The filter's memory needs `STATE_SIZE` vectors after its weights.

    Args:
        rule: It must define `gain`.
        is_complex: Whether the signal is complex.

    Returns:
        A filter kernel, as `filters` describes it.
    """
    compute_gain = compile_rule(rule).gain
    parameters_tag = (0.0,) * len(rule.keys)
    dtype_tag = 0j if is_complex else 0.0
    width = NARROW_LANE_COUNT // 2 if is_complex else NARROW_LANE_COUNT

    def advance_long_filter(
        context_address: int, filter_index: int, start: int, step_count: int, needs_deviation: int
    ) -> None:
        context = load_descriptor(context_address, KernelContext, dtype_tag)
        signal = context.signal
        stage = context.filters[filter_index].stage
        parameters = load_tuple(stage.parameters, parameters_tag)
        active_mask = context.active_masks[stage.node]
        regressor_offset = signal.cursor[REGRESSOR_OFFSET]
        system = signal.systems[signal.cursor[SYSTEM_OFFSET] :]
        taps = stage.weight_count
        for lane in range(0, LANE_COUNT, width):
            if not has_active_lane(active_mask, lane, width):
                continue
            memory = pack_lanes(stage.memory, lane, width)
            w = slice_vectors(memory, 0, taps)
            state = slice_vectors(memory, taps, STATE_SIZE)
            delay_line = slice_lanes(signal.regressors, lane, width)
            targets = slice_lanes(signal.outputs, lane, width)
            noises = slice_lanes(signal.noises, lane, width)
            errors = slice_lanes(stage.errors, lane, width)
            deviations = slice_lanes(context.deviations, lane, width)
            if not start:
                for k in range(len(memory)):
                    memory[k] = 0.0
            if start % (_REFRESH_PERIOD * taps) < step_count:
                _recompute_products(state, delay_line, regressor_offset + 1, taps)
            for first_step in range(0, step_count, UNROLLED_STEP_COUNT):
                last_offset = regressor_offset - (first_step + UNROLLED_STEP_COUNT - 1)
                last_u = slice_vectors(delay_line, last_offset, len(delay_line) - last_offset)
                _store_five(state, _OUTPUTS, compute_five_outputs(w, 0, taps, last_u))
                if needs_deviation and taps < signal.taps:
                    _store_five(state, _UNMODELED_OUTPUTS, compute_five_outputs(system, taps, signal.taps, last_u))
                if needs_deviation and not first_step:
                    deviation = compute_squared_deviation(w, system, signal.taps)
                else:
                    deviation = real(state[_SQUARED_DEVIATION])
                for i in range(UNROLLED_STEP_COUNT):
                    state[_GAINS + i] = 0.0
                for i in range(min(UNROLLED_STEP_COUNT, step_count - first_step)):
                    t = first_step + i
                    _slide_products(state, delay_line, regressor_offset - t, taps)
                    if compare_less(real(state[_PRODUCTS]) - _MIN_ENERGY_FRACTION * real(state[_PEAK_ENERGY]), 0.0):
                        _recompute_products(state, delay_line, regressor_offset - t, taps)
                    energy = real(state[_PRODUCTS])
                    state[_PEAK_ENERGY] = maximum(real(state[_PEAK_ENERGY]), energy)
                    error = targets[t] - state[_OUTPUTS + i]
                    for j in range(i):
                        error -= state[_GAINS + j] * state[_PRODUCTS + i - j]
                    gain = where(energy > 0, compute_gain(error + noises[t], energy, *parameters), 0.0)
                    errors[t] = error
                    state[_GAINS + i] = gain
                    if needs_deviation:
                        deviations[t] = deviation
                        modeled_error = error - state[_UNMODELED_OUTPUTS + i]
                        deviation += abs2(gain) * energy - 2 * real(conj(gain) * modeled_error)
                state[_SQUARED_DEVIATION] = deviation
                _apply_gains(w, state, last_u)

    return compile_cfunc(advance_long_filter, get_rule_cache_name(rule), is_complex)
