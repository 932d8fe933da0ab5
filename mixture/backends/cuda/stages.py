"""The filters or the combiners of one thread. Every size and offset here is a constant, so they can live in registers.

Each stage has its part of the thread's `memory`, of its `parameters`, and of its `sums`, which are laid out as one
window of its record.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from mixture.backends.cuda.words import to_word
from mixture.backends.stages import (
    compile_combiner_step,
    compute_regressor_entry,
    compute_squared_deviation,
    get_target_index,
)
from mixture.graph.window_slices import WindowSlice
from mixture.jit.compiler import synchronized_cache
from mixture.rules import Rule
from mixture.rules.compiler import compile_rule
from mixture.simd.functions import abs2
from mixture.simd.scalars import ScalarView
from mixture.statistics import layout
from mixture.statistics.accumulation import TOTAL_COUNT, accumulate_weights, accumulate_window, compile_sampler
from mixture.statistics.schema import Statistic

# A stage's parameters: its clip limits, then the values of its rule's keys.
_MIN_WEIGHT = 0
_MAX_WEIGHT = 1
FIRST_RULE_PARAMETER = 2


class StageGroup(NamedTuple):
    """Stages of one rule and shape in a thread.

    Attributes:
        rule: Their rule.
        weight_count: The number of weights of each.
        state_size: The size of each one's rule state.
        stride: The length of one window of each one's record.
        is_clipped: Whether their weights are clipped.
        stage_count: Their number.
        sampled_statistics: Those that end each window.
    """

    rule: type[Rule]
    weight_count: int
    state_size: int
    stride: int
    is_clipped: bool
    stage_count: int
    sampled_statistics: tuple[Statistic, ...]

    @property
    def memory_size(self) -> int:
        """The weights and the rule state of one stage."""
        return self.weight_count + self.state_size

    @property
    def parameter_count(self) -> int:
        """The parameters of one stage."""
        return FIRST_RULE_PARAMETER + len(self.rule.keys)


class StageOffsets(NamedTuple):
    """Where a group begins in its thread's arrays.

    Attributes:
        stage: In the list of stages.
        memory: In the memory of the filters, or of the combiners.
        parameter: In the parameters.
        sum: In the sums.
    """

    stage: int = 0
    memory: int = 0
    parameter: int = 0
    sum: int = 0

    def skip(self, *groups: StageGroup) -> "StageOffsets":
        """Move past some groups.

        Args:
            *groups: Those that begin at these offsets.

        Returns:
            The offsets after the last of them.
        """
        offsets = self
        for group in groups:
            offsets = StageOffsets(
                stage=offsets.stage + group.stage_count,
                memory=offsets.memory + group.stage_count * group.memory_size,
                parameter=offsets.parameter + group.stage_count * group.parameter_count,
                sum=offsets.sum + group.stage_count * group.stride,
            )
        return offsets


class StageFunctions(NamedTuple):
    """Device functions. The first argument of each is a stage's index in its group; pass 0 to run all stages.

    Attributes:
        start: `(index, memory, parameters)` starts the rule.
        step: For filters `(index, thread, errors, noise, threshold, u, system)`, where `errors` holds s and takes
            each filter's excess error. For combiners `(index, thread, z, noise, threshold, regressor, outputs)`, where
            the last two are scratch. `thread` is the memory, the parameters, the sums, and a word with a bit for each
            diverged stage.
        close_slice: `(index, sums, totals, window_slice)` ends a window slice.
    """

    start: Callable[..., None]
    step: Callable[..., None]
    close_slice: Callable[..., None]


@synchronized_cache
def _make_parameter_reader(count: int) -> Any:
    """A function that reads a rule's parameters as a tuple, whose length Numba must know at compile time."""
    if not count:
        return lambda parameters: ()
    read_earlier = _make_parameter_reader(count - 1)
    return lambda parameters: (*read_earlier(parameters), parameters[FIRST_RULE_PARAMETER + count - 1])


def _accumulate_error(sums: ScalarView, error: Any, threshold: float, diverged_bits: ScalarView, stage: int) -> Any:
    """Add |error|². If it reaches `threshold`, set the stage's bit and return NaN in place of the error."""
    sums[layout.ERROR_SUM] += abs2(error)
    if not (abs2(error) < threshold if isinstance(error, complex) else abs(error) < math.sqrt(threshold)):
        diverged_bits[0] = to_word(diverged_bits[0]) | (1 << stage)
        return error + math.nan
    return error


@synchronized_cache
def _compile_stage(
    group: StageGroup, offsets: StageOffsets, taps: int, member_count: int, component_count: int
) -> StageFunctions:
    """The functions of one stage: a combiner of `member_count` members, or if that is 0, a filter."""
    start_rule = compile_rule(group.rule).start
    step_rule = compile_rule(group.rule).step
    step_combiner_rule = compile_combiner_step(group.rule, group.is_clipped)
    read_parameters = _make_parameter_reader(len(group.rule.keys))
    add_samples = compile_sampler(group.sampled_statistics)
    weight_count = group.weight_count
    memory_size = group.memory_size
    parameter_count = group.parameter_count
    stride = group.stride
    fused_count = stride - len(group.sampled_statistics)
    first_stage, memory_offset, parameter_offset, sum_offset = offsets
    is_affine = weight_count < member_count
    target_index = get_target_index(member_count, is_affine)

    def slice_stage(index: int, memory: ScalarView, parameters: ScalarView) -> tuple[ScalarView, ...]:
        offset = memory_offset + index * memory_size
        w = memory[offset : offset + weight_count]
        state = memory[offset + weight_count : offset + memory_size]
        return w, state, parameters[parameter_offset + index * parameter_count :]

    def start_stage(index: int, memory: ScalarView, thread_parameters: ScalarView) -> None:
        w, state, parameters = slice_stage(index, memory, thread_parameters)
        start_rule(w, state, *read_parameters(parameters))

    def step_filter(index: int, thread: Any, errors: Any, noise: Any, threshold: float, u: Any, system: Any) -> None:
        memory, thread_parameters, thread_sums, diverged_bits = thread
        w, state, parameters = slice_stage(index, memory, thread_parameters)
        sums = thread_sums[sum_offset + index * stride :]
        sums[layout.DEVIATION] += compute_squared_deviation(w, system, taps)
        error = step_rule(w, u[:weight_count], errors[0], noise, state, w, errors[0], read_parameters(parameters))
        add_samples(sums[fused_count:], error, noise)
        # The NaN of a divergence makes the filter's combiners diverge at the same step.
        errors[1 + first_stage + index] = _accumulate_error(sums, error, threshold, diverged_bits, first_stage + index)

    def step_combiner(
        index: int, thread: Any, z: Any, noise: Any, threshold: float, regressor: Any, outputs: Any
    ) -> None:
        memory, thread_parameters, thread_sums, diverged_bits = thread
        w, state, parameters = slice_stage(index, memory, thread_parameters)
        sums = thread_sums[sum_offset + index * stride :]
        target = z[target_index]
        # The compiler does this once for all of a thread's combiners.
        for i in range(member_count):
            regressor[i] = compute_regressor_entry(target, z[1 + i])
            outputs[i] = compute_regressor_entry(z[0], z[1 + i])
        accumulate_weights(sums, w, weight_count, 1, component_count, fused_count, 1)
        error = step_combiner_rule(
            w,
            regressor[:weight_count],
            target,
            noise,
            state,
            outputs[:member_count],
            z[0] + noise,
            read_parameters(parameters),
            (parameters[_MIN_WEIGHT], parameters[_MAX_WEIGHT], is_affine),
        )
        add_samples(sums[fused_count:], error, noise)
        _accumulate_error(sums, error, threshold, diverged_bits, first_stage + index)

    def close_slice(index: int, thread_sums: ScalarView, thread_totals: ScalarView, window_slice: WindowSlice) -> None:
        sums = thread_sums[sum_offset + index * stride :]
        totals = thread_totals[(first_stage + index) * TOTAL_COUNT :]
        accumulate_window(sums, totals, window_slice, sums[layout.ERROR_SUM], 1)

    return StageFunctions(start_stage, step_combiner if member_count else step_filter, close_slice)


def _chain(first: Any, second: Any, index_offset: int = 0) -> Any:
    def call_both(index: int, *arguments: Any) -> None:
        first(index, *arguments)
        second(index + index_offset, *arguments)

    return call_both


@synchronized_cache
def _unroll(function: Any, count: int) -> Any:
    """Call `function` for `count` indices. A loop that the compiler did not unroll would put the stages in memory."""
    if count == 1:
        return function
    half = count // 2
    return _chain(_unroll(function, half), _unroll(function, count - half), half)


def _do_nothing(index: int, *arguments: Any) -> None:
    pass


def compile_stages(
    groups: tuple[StageGroup, ...],
    offsets: StageOffsets,
    *,
    taps: int = 0,
    member_count: int = 0,
    component_count: int = 1,
) -> StageFunctions:
    """Build the functions that run all of a thread's filters, or all of its combiners.

    Args:
        groups: The stages.
        offsets: Where the first group begins.
        taps: For filters, the length of the system.
        member_count: For combiners, m.
        component_count: For combiners, 1 on a real signal and 2 on a complex one.

    Returns:
        The functions, to be called with the index 0.
    """
    if not groups:
        return StageFunctions(_do_nothing, _do_nothing, _do_nothing)
    group_functions = []
    for group in groups:
        functions = _compile_stage(group, offsets, taps, member_count, component_count)
        group_functions.append([_unroll(function, group.stage_count) for function in functions])
        offsets = offsets.skip(group)
    return StageFunctions(*(functools.reduce(_chain, functions) for functions in zip(*group_functions, strict=True)))
