"""Estimators of means, standard errors and confidence intervals, computed from the records of nodes.

A record holds one node's accumulators, summed over trials. Every `records` argument is float [node, entry].
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixture.graph.graph import SimulationGraph
from mixture.graph.timeline import Timeline
from mixture.statistics.hermitian import unpack_hermitian
from mixture.statistics.layout import (
    FINAL,
    FINAL_ERROR,
    FINAL_SQUARED,
    HEADER_LENGTH,
    SURVIVORS,
    TRIALS,
    UNRUN_STEPS,
)
from mixture.statistics.records import POWER, SQUARES, RecordLayout
from mixture.statistics.registry import WEIGHT_PRODUCTS, WEIGHT_SUM
from mixture.statistics.schema import Results, Statistic, WindowMeans, compute_standard_error
from mixture.statistics.tails import MAX_RELATIVE_VARIANCE, MIN_TRUSTED_TRIALS, is_heavy_tailed
from mixture.types import Floats, Indices

_NORMAL_QUANTILE_95 = 1.959963984540054
"""The half-width of a 95% normal interval, in standard errors."""

_MAX_TRUSTED_SCATTER = 0.5
"""The largest scatter, as `has_light_tails` defines it, at which a standard error is trusted."""

_MIN_EXPECTED_OUTLIERS = 30
"""In the last tenth of all trials together."""

# To stop early, the scatter must be below the coefficient divided by √trials, or below the minimum.
_STOPPING_SCATTER_COEFFICIENT = 4.5
_MIN_STOPPING_SCATTER = 0.08


def compute_bin_means(records: Floats, bin_edges: NDArray[np.int64]) -> Floats:
    """Convert the sums of member sets to means per step and surviving trial.

    Args:
        records: [member set, entry].
        bin_edges: [bin + 1]; the first step of each bin, then the step count.

    Returns:
        [member set, bin, entry]; the packed cross moments.
    """
    sample_counts = records[:, SURVIVORS, None] * np.diff(bin_edges)
    means: Floats = records[:, HEADER_LENGTH:].reshape(*sample_counts.shape, -1) / sample_counts[..., None]
    return means


def compute_trend_means(records: Floats, layout: RecordLayout) -> Floats:
    """Convert the trend of each record to means per step and surviving trial.

    Args:
        records: [node, entry]; of filters or combiners.
        layout: The layout of `records`.

    Returns:
        [node, trend row, span]; NaN if the timeline is too short to have a trend.
    """
    means: Floats = layout.compute_trend(records) / (get_span_length(layout) * records[:, SURVIVORS, None, None])
    return means


def get_span_length(layout: RecordLayout) -> float:
    """Get the length of one span of the trend.

    Args:
        layout: The layout of the records that hold the trend.

    Returns:
        A step count, or NaN if the timeline is too short to have a trend.
    """
    edges = layout.timeline.trend_edges
    return np.nan if edges is None else float(edges[1] - edges[0])


def compute_final_level(records: Floats) -> tuple[Floats, Floats]:
    """Estimate the excess error over the last tenth of the run.

    Args:
        records: [node, entry]; only the header is read.

    Returns:
        `emse_final` and its standard error, each [node].
    """
    survivor_counts = records[:, SURVIVORS]
    final = records[:, FINAL] / survivor_counts
    return final, compute_standard_error(final, records[:, FINAL_SQUARED] / survivor_counts, survivor_counts)


def compute_stage_statistics(
    records: Floats, trend: Floats, noise_power: Floats, layout: RecordLayout
) -> tuple[Results, dict[Statistic, Floats]]:
    """Estimate the variables that filters and combiners have in common.

    Args:
        records: [node, entry]; all of one form.
        trend: The result of `compute_trend_means` for `records`.
        noise_power: [node, window]; the total variance of the noise.
        layout: The layout of `records`.

    Returns:
        The variables; and by statistic, the means per step and trial as [node, window, entry]. Both omit the
        statistics that the records were stored without.
    """
    timeline = layout.timeline
    survivor_counts = records[:, SURVIVORS]
    trial_counts = records[:, TRIALS]
    window_lengths = np.diff(timeline.window_edges)
    sample_counts = (survivor_counts[:, None] * window_lengths)[..., None]
    means = {statistic: sums / sample_counts for statistic, sums in layout.get_sums(records).items()}
    final, final_se = compute_final_level(records)
    if layout.measures_error:
        mse_final = records[:, FINAL_ERROR] / survivor_counts
    else:
        mse_final = final + timeline.average_final_windows(noise_power)
    results = {
        "emse_final": final,
        "emse_final_se": final_se,
        "mse_final": mse_final,
        "se_trusted": has_light_tails(records, trend) & (trial_counts >= MIN_TRUSTED_TRIALS),
        **_compute_divergence_statistics(records, timeline.steps),
        "trials": trial_counts.astype(np.int64),
    }
    for statistic, values in means.items():
        if statistic.finalize is not None:
            results |= statistic.finalize(WindowMeans(values, survivor_counts, window_lengths))
    if means and not layout.measures_error:
        results["mse"] = results["emse"] + noise_power
    return results, means


def _compute_divergence_statistics(records: Floats, step_count: int) -> Results:
    """The fraction of trials that diverged and the divergences per step, each with its 95% interval."""
    trial_counts = records[:, TRIALS]
    diverged_counts = trial_counts - records[:, SURVIVORS]
    fraction_low, fraction_high = compute_wilson_interval(diverged_counts, trial_counts)
    count_low, count_high = compute_poisson_interval(diverged_counts)
    executed_steps = trial_counts * step_count - records[:, UNRUN_STEPS]
    return {
        "p_diverged": diverged_counts / trial_counts,
        "p_diverged_low": fraction_low,
        "p_diverged_high": fraction_high,
        "divergence_rate": diverged_counts / executed_steps,
        "divergence_rate_low": np.where(trial_counts > 0, count_low / executed_steps, np.nan),
        "divergence_rate_high": np.where(trial_counts > 0, count_high / executed_steps, np.nan),
    }


@np.errstate(divide="ignore", invalid="ignore")
def is_interval_within(headers: Floats, decibels: float) -> NDArray[np.bool_]:
    """Test whether `emse_final` has reached a requested precision.

    Args:
        headers: [node, entry]; records, or only their headers.
        decibels: The largest allowed distance from `emse_final` to either end of its nominal 95% interval.

    Returns:
        bool [node].
    """
    final, final_se = compute_final_level(headers)
    is_within: NDArray[np.bool_] = _NORMAL_QUANTILE_95 * final_se <= (1 - 10 ** (-decibels / 10)) * final
    return is_within


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def is_interval_reliable(records: Floats, layout: RecordLayout) -> NDArray[np.bool_]:
    """Test whether the interval of `emse_final` is reliable enough to stop a run early.

    This is stricter than `se_trusted`, because early stopping favors the samples that happen to contain no burst.

    Args:
        records: [node, entry]; of filters or combiners.
        layout: The layout of `records`.

    Returns:
        bool [node].
    """
    trial_counts = records[:, TRIALS]
    max_scatter = np.clip(
        _STOPPING_SCATTER_COEFFICIENT / np.sqrt(trial_counts), _MIN_STOPPING_SCATTER, _MAX_TRUSTED_SCATTER
    )
    is_light = has_light_tails(records, compute_trend_means(records, layout), max_scatter)
    return is_light & np.greater_equal(trial_counts, MIN_TRUSTED_TRIALS)


@np.errstate(divide="ignore", invalid="ignore")
def has_enough_outliers(
    graph: SimulationGraph, nodes: Indices, headers: Floats, timeline: Timeline
) -> NDArray[np.bool_]:
    """Test that the trials should hold enough of the noise's outliers, such as impulses, to estimate `emse_final`.

    A sample without an outlier looks light-tailed, so this must be judged from the noise's declared distribution.

    Args:
        graph: The graph.
        nodes: The indices of some filters or combiners.
        headers: [len(nodes), entry]; their records, or only the headers.
        timeline: The study's timeline.

    Returns:
        bool [len(nodes)]; also true if the outliers' power is negligible compared with the standard error.
    """
    final, final_se = compute_final_level(headers)
    sample_counts = headers[:, TRIALS] * (timeline.steps - timeline.final_start)
    is_rare = graph.get_signal_values("outlier_probability")[nodes] * sample_counts < _MIN_EXPECTED_OUTLIERS
    is_significant = graph.get_signal_values("outlier_power_fraction")[nodes] > final_se / final / 2
    is_undersampled: NDArray[np.bool_] = is_rare & is_significant
    return ~is_undersampled


def has_light_tails(
    records: Floats, trend: Floats, max_scatter: float | Floats = _MAX_TRUSTED_SCATTER
) -> NDArray[np.bool_]:
    """Test that no trial diverged, and that the end of the curve is not dominated by a few trials.

    Each span of the trend gives an estimate of the variance across trials. Under light tails the estimates agree.
    Under heavy tails they scatter at any trial count, even if the last tenth of the run happens to contain no burst.

    Args:
        records: [node, entry]; of filters or combiners.
        trend: The result of `compute_trend_means` for `records`.
        max_scatter: Scalar or [node]; the largest allowed standard deviation of the logarithms of those estimates.

    Returns:
        bool [node].
    """
    trial_counts = records[:, TRIALS]
    final, final_se = compute_final_level(records)
    relative_error = final_se / final
    relative_variance = trend[:, SQUARES] / trend[:, POWER] ** 2 - 1
    scatter = np.sqrt(np.mean(np.diff(np.log(relative_variance), axis=1) ** 2, axis=1) / 2)
    # Without a trend the scatter is NaN. The relative variance must then be at most 2, that of a squared Gaussian.
    is_light = np.where(np.isnan(scatter), ~(trial_counts * relative_error**2 > 2), scatter <= max_scatter)
    is_light &= ~is_heavy_tailed(relative_error, trial_counts)
    is_light &= ~(relative_variance.mean(axis=1) > MAX_RELATIVE_VARIANCE)
    is_light &= records[:, SURVIVORS] == trial_counts
    return is_light


def compute_poisson_interval(event_counts: Floats) -> tuple[Floats, Floats]:
    """Compute the exact 95% confidence interval of the mean of each Poisson count.

    Args:
        event_counts: [node]; the observed counts.

    Returns:
        The lower and the upper ends, each [node].
    """
    from scipy.special import gammaincinv

    distinct_counts, indices = np.unique(event_counts, return_inverse=True)
    low = np.where(distinct_counts > 0, gammaincinv(distinct_counts, 0.025), 0)
    high = gammaincinv(distinct_counts + 1, 0.975)
    return low[indices], high[indices]


def compute_wilson_interval(event_counts: Floats, trial_counts: Floats) -> tuple[Floats, Floats]:
    """Compute Wilson's 95% confidence interval of a probability, which is also valid for 0 events or all.

    Args:
        event_counts: The number of trials in which the event occurred.
        trial_counts: The number of trials, in the same shape.

    Returns:
        The lower and the upper ends, each in that shape.
    """
    z_squared = _NORMAL_QUANTILE_95**2
    denominator = trial_counts + z_squared
    center = (event_counts + z_squared / 2) / denominator
    count_variance = event_counts * (trial_counts - event_counts) / trial_counts
    half_width = _NORMAL_QUANTILE_95 * np.sqrt(count_variance + z_squared / 4) / denominator
    fraction = event_counts / trial_counts
    return np.where(fraction == 0, 0, center - half_width), np.where(fraction == 1, 1, center + half_width)


def compute_weight_moments(
    means: dict[Statistic, Floats], weight_count: int, is_complex: bool
) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """Estimate the moments of a combiner's adapted weights β, over a window's steps and the trials together.

    Args:
        means: The second result of `compute_stage_statistics`.
        weight_count: The length of β.
        is_complex: Whether β is complex.

    Returns:
        The mean as [combiner, window, weight], and the covariance E[β̃* β̃ᵀ] as [combiner, window, weight, weight].
        The covariance is None if the records do not hold the second moments.
    """
    mean = np.ascontiguousarray(means[WEIGHT_SUM]).view(complex if is_complex else float)
    if WEIGHT_PRODUCTS not in means:
        return mean, None
    second_moment = unpack_hermitian(means[WEIGHT_PRODUCTS], weight_count, is_complex)
    return mean, second_moment - mean.conj()[..., None] * mean[..., None, :]
