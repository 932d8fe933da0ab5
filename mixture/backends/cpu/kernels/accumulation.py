"""Accumulate a stage's statistics over one window slice, for all lanes at once."""

import math
from collections.abc import Callable

from mixture.backends.cpu.descriptors import StageDescriptor
from mixture.graph.window_slices import Schedule, WindowSlice
from mixture.jit.compiler import jit_function, jit_inline, synchronized_cache
from mixture.simd import reduction, vectors
from mixture.simd.functions import abs2, where
from mixture.simd.instructions import compare_less
from mixture.simd.lanes import Lanes
from mixture.simd.reduction import accumulate, flush_partial_sums
from mixture.simd.scalars import ScalarView
from mixture.simd.vectors import VectorView
from mixture.statistics import layout
from mixture.statistics.accumulation import accumulate_window, compile_sampler
from mixture.statistics.schema import Statistic


@jit_inline
def sum_squares(errors: VectorView) -> Lanes:
    """Sum squared moduli over time.

    Args:
        errors: [step]; at least one.

    Returns:
        Σ|error|² of each trial.
    """
    total = abs2(errors[0])
    for t in range(1, len(errors)):
        total += abs2(errors[t])
    return total


@jit_inline
def accumulate_errors(
    partial_sums: VectorView,
    stage: StageDescriptor,
    window_slice: WindowSlice,
    errors: VectorView,
    error_sum: Lanes,
    schedule: Schedule,
    active_mask: int,
) -> int:
    """Detect divergence in a stage's excess errors, and add those of the other lanes.

    Args:
        partial_sums: One window of the stage's record.
        stage: The stage.
        window_slice: The steps that were just run.
        errors: [step of the slice].
        error_sum: `sum_squares(errors)`.
        schedule: The run's constants.
        active_mask: The lanes that had not diverged before the slice.

    Returns:
        The lanes that have still not diverged.
    """
    threshold = schedule.divergence_threshold
    # No single error can reach the threshold unless their sum has.
    if active_mask & ~compare_less(error_sum, threshold):
        remaining_steps = schedule.steps - window_slice.start
        active_mask = _record_divergence(stage.record, errors, remaining_steps, threshold, active_mask)
    accumulate(partial_sums, layout.ERROR_SUM, error_sum, active_mask)
    accumulate_window(partial_sums, stage.totals, window_slice, error_sum, active_mask)
    return active_mask


@jit_function  # Inlined, this rare case would take registers from the combiners' loop.
def _record_divergence(
    record: ScalarView, errors: VectorView, remaining_steps: int, threshold: float, active_mask: int
) -> int:
    """Add to `UNRUN_STEPS` for each lane that diverges in `errors`, and return the other lanes.

    The error that reaches `threshold` becomes NaN, so that a member's combiners diverge at that very step.
    """
    for t in range(len(errors)):
        squared_error = abs2(errors[t])
        diverged_mask = active_mask & ~compare_less(squared_error, threshold)
        active_mask &= ~diverged_mask
        errors[t] = where(squared_error < threshold, errors[t], math.nan)
        while diverged_mask:
            record[layout.UNRUN_STEPS] += remaining_steps - (t + 1)
            diverged_mask &= diverged_mask - 1
    return active_mask


@jit_inline
def flush_window(partial_sums: VectorView, count: int, stage: StageDescriptor, window: int) -> None:
    """Add partial sums to the start of one window of a stage's record, and reset them.

    Args:
        partial_sums: One window of the record.
        count: The number of sums.
        stage: The stage.
        window: The window's index.
    """
    flush_partial_sums(partial_sums, count, stage.record, layout.HEADER_LENGTH + window * stage.stride)


@synchronized_cache
def compile_sample_accumulator(statistics: tuple[Statistic, ...]) -> Callable[..., None]:
    """Build the accumulation of the sampled statistics, which end each window of a record.

    Args:
        statistics: The signal's sampled statistics.

    Returns:
        A function `(stage, window, errors, noises, active_mask)` for kernels. The views cover one window slice.
    """
    add_samples = compile_sampler(statistics)
    count = len(statistics)

    # This reaches intrinsics through their modules: Numba keys its cache on its pickle, which must be reproducible.
    @jit_inline
    def accumulate_samples(
        stage: StageDescriptor, window: int, errors: VectorView, noises: VectorView, active_mask: int
    ) -> None:
        sums = vectors.allocate_local_vectors(0.0)
        for index in range(count):
            sums[index] = 0.0
        for t in range(len(errors)):
            add_samples(sums, errors[t], noises[t])
        partial_sums = reduction.make_local_partial_sums(vectors.allocate_local_vectors(0.0))
        for index in range(count):
            reduction.accumulate(partial_sums, index, sums[index], active_mask)
        offset = layout.HEADER_LENGTH + (window + 1) * stage.stride - count
        reduction.flush_partial_sums(partial_sums, count, stage.record, offset)

    return accumulate_samples
