"""The compiled accumulation of a stage's statistics, shared by all backends.

Each function adds to `partial_sums`, which are laid out as one window of a record, or as its header. On the CPU a
value holds many lanes, and `active_mask` says which of them count. On a GPU it is one trial's, and the mask is 1.
"""

from collections.abc import Callable
from typing import Any

from mixture.graph.window_slices import Schedule, WindowSlice
from mixture.jit.compiler import jit_inline, synchronized_cache
from mixture.simd.functions import abs2, conj
from mixture.simd.lanes import Lanes
from mixture.simd.reduction import accumulate
from mixture.simd.vectors import VectorView
from mixture.statistics import layout
from mixture.statistics.schema import Statistic
from mixture.statistics.suspects import compute_suspect_threshold

# A stage's `totals`: each trial's running sums of |excess error|² over three spans of time.
OPEN_WINDOW_TOTAL = 0
WATCHED_TOTAL = 1
FINAL_TOTAL = 2
TOTAL_COUNT = 3


@jit_inline
def accumulate_window(
    partial_sums: VectorView, totals: VectorView, window_slice: WindowSlice, error_sum: Lanes, active_mask: int
) -> None:
    """Carry a slice's squared errors to the end of its window, and there add the square of the window's sum.

    Args:
        partial_sums: One window of the stage's record.
        totals: The stage's running sums, which are updated.
        window_slice: The steps that were just run.
        error_sum: Each trial's |excess error|², summed over those steps.
        active_mask: The lanes to add.
    """
    if window_slice.is_final | window_slice.is_watched:
        totals[WATCHED_TOTAL] += window_slice.is_watched * error_sum
        totals[FINAL_TOTAL] += window_slice.is_final * error_sum
    if not window_slice.opens_window:
        error_sum += totals[OPEN_WINDOW_TOTAL]
    if not window_slice.closes_window:
        totals[OPEN_WINDOW_TOTAL] = error_sum
        return
    accumulate(partial_sums, layout.ERROR_SUM_SQUARED, error_sum * error_sum, active_mask)


@jit_inline
def compute_suspect_margin(totals: VectorView, schedule: Schedule) -> Lanes:
    """Judge whether each trial may be diverging as the run ends. Call this before `accumulate_header`.

    Args:
        totals: The stage's running sums after the last step.
        schedule: The run's constants.

    Returns:
        A value that is negative for a suspect trial.
    """
    final_steps = schedule.steps - schedule.final_start
    watched_sum = totals[WATCHED_TOTAL]
    threshold = compute_suspect_threshold(watched_sum, totals[FINAL_TOTAL], final_steps, schedule.divergence_threshold)
    return threshold - watched_sum


@jit_inline
def accumulate_header(partial_sums: VectorView, totals: VectorView, schedule: Schedule, active_mask: int) -> None:
    """Add each trial's mean over the last tenth, and reset the totals for the next block of trials.

    Args:
        partial_sums: The header of the stage's record.
        totals: The stage's running sums after the last step.
        schedule: The run's constants.
        active_mask: The lanes to add.
    """
    final_mean = totals[FINAL_TOTAL] / (schedule.steps - schedule.final_start)
    accumulate(partial_sums, layout.FINAL, final_mean, active_mask)
    accumulate(partial_sums, layout.FINAL_SQUARED, final_mean * final_mean, active_mask)
    totals[WATCHED_TOTAL] = 0.0
    totals[FINAL_TOTAL] = 0.0


@jit_inline
def accumulate_weights(
    partial_sums: VectorView,
    history: VectorView,
    weight_count: int,
    step_count: int,
    component_count: int,
    entry_count: int,
    active_mask: int,
) -> None:
    """Add a combiner's Σβ, and its packed Σβ*βᵀ if the window has entries for that.

    Args:
        partial_sums: One window of the combiner's record.
        history: [step, weight], flat; β before each step.
        weight_count: The length of β.
        step_count: The number of steps in `history`.
        component_count: 1 if β is real, 2 if it is complex.
        entry_count: The length of the window without its sampled statistics.
        active_mask: The lanes to add.
    """
    products_offset = layout.WEIGHTS + weight_count * component_count
    offset = products_offset
    for i in range(weight_count):
        # One sum at a time: two would not fit in AVX2's registers.
        total = history[i]
        for t in range(1, step_count):
            total += history[t * weight_count + i]
        accumulate(partial_sums, layout.WEIGHTS + i * component_count, total, active_mask)
        if entry_count == products_offset:
            continue
        square = abs2(history[i])
        for t in range(1, step_count):
            square += abs2(history[t * weight_count + i])
        accumulate(partial_sums, offset, square, active_mask)
        offset += 1
        for j in range(i + 1, weight_count):
            product = conj(history[i]) * history[j]
            for t in range(1, step_count):
                product += conj(history[t * weight_count + i]) * history[t * weight_count + j]
            accumulate(partial_sums, offset, product, active_mask)
            offset += component_count


@jit_inline
def _add_no_samples(sums: Any, error: Lanes, noise: Lanes) -> None:
    pass


@synchronized_cache
def compile_sampler(statistics: tuple[Statistic, ...]) -> Callable[[Any, Lanes, Lanes], None]:
    """Compose the scalar functions of the sampled statistics.

    Args:
        statistics: Each has a `compute_sample`.

    Returns:
        A function `(sums, error, noise)` for kernels, which adds one step's sample of statistic i to `sums[i]`.
    """
    if not statistics:
        return _add_no_samples
    add_earlier_samples = compile_sampler(statistics[:-1])
    compute_sample: Any = statistics[-1].compute_sample
    index = len(statistics) - 1

    @jit_inline
    def add_samples(sums: Any, error: Lanes, noise: Lanes) -> None:
        add_earlier_samples(sums, error, noise)
        sums[index] += compute_sample(error, noise)

    return add_samples
