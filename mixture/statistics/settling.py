"""Decide from the end of a learning curve whether a longer run would end at the same level.

A flat curve does not show that, because a stage with a very small step size is flat far from its steady state. Its
state (a filter's squared deviation or a mixture's mean weight) then still changes by similar increments from one span
to the next, however small they are. The ratio of successive increments is the decay of the slowest visible mode. The
curve's own change, with its Monte Carlo error, is extrapolated at that ratio.

Readers of a cube import this module, so it depends only on NumPy.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixture.types import Floats

_MAX_ESTIMATED_DISTANCE = 10**0.055 - 1
"""The largest estimated distance of a settled curve from its steady state, as a fraction: 0.55 dB."""

_MAX_DISTANCE_BOUND = 10**0.1 - 1
"""The same limit for that distance plus its Monte Carlo error: 1 dB."""

_MIN_CORRELATIONS = {7: 0.8, 4: 0.95}
"""By the number of final increments tested, the lowest correlation of neighboring increments that is a trend."""

_DEFAULT_RATIO = 0.75
"""The decay per span that is assumed if noise hides any trend."""

# If the last increments are below this fraction of the largest, the transient has ended and this ratio is assumed.
_MAX_ENDED_FRACTION = 0.05
_ENDED_RATIO = 0.65

_MAX_FAST_RATIO = 0.7
"""A decay per span below this is measured on the last four spans only."""

_MAX_SLOW_DECORRELATION = 0.05
"""If 1 minus the correlation of successive spans is below this, the correlation is a lower bound on the ratio."""

_ROUNDING_TOLERANCE = 1e-13
"""A relative change up to this size is rounding error."""


class Transient(NamedTuple):
    """The distance of each curve's final level from its steady state, as a power.

    Attributes:
        excess: [node]; the estimate of the final level minus the steady state.
        uncertainty: [node]; about two standard errors of `excess`. Infinite or NaN if the run does not determine it.
    """

    excess: Floats
    uncertainty: Floats


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def estimate_transient(
    power: Floats,
    state: Floats,
    final: Floats,
    span_error: Floats,
    floor: Floats,
    known_ratio: Floats | float = math.nan,
) -> Transient:
    """Extrapolate learning curves to their steady states.

    Args:
        power: [node, span]; the mean excess error in each of the last `TREND_SPAN_COUNT` equal spans.
        state: [node, span]; the mean state in the same spans.
        final: [node]; the final level of the curve.
        span_error: [node]; the standard error of one span's `power`.
        floor: [node]; a lower bound on the excess error.
        known_ratio: [node]; the decay per span of the slowest mode, or NaN if theory does not give it.

    Returns:
        The distance of `final` from the steady state.
    """
    ratio = np.fmax(_choose_decay_ratio(power, state, span_error), known_ratio)
    # A fast decay is measured on the last spans alone. A slow one needs all spans to rise above the noise.
    is_fast = ratio < _MAX_FAST_RATIO
    span_count = np.where(is_fast, 2, 4)
    earlier = np.where(is_fast, power[:, -4:-2].mean(axis=1), power[:, :4].mean(axis=1))
    later = np.where(is_fast, power[:, -2:].mean(axis=1), power[:, -4:].mean(axis=1))
    decrease = earlier - later
    decrease_uncertainty = 2 * span_error * np.sqrt(2 / span_count)
    decay = ratio**span_count
    amplification = np.where(decay < 1, decay / (1 - decay), np.inf)
    excess = final - later + amplification * decrease
    uncertainty = amplification * decrease_uncertainty
    # However slowly it decays, a curve that is not rising ends between its final level and the floor.
    max_excess = np.maximum(final - floor, 0) + abs(decrease)
    is_bounded = (decrease > -decrease_uncertainty) & ~(abs(excess) + uncertainty <= max_excess)
    return Transient(np.where(is_bounded, max_excess, excess), np.where(is_bounded, 0, uncertainty))


def _choose_decay_ratio(power: Floats, state: Floats, span_error: Floats) -> Floats:
    """The slowest decay per span for which the data give evidence, or a default if they give none."""
    ratio = np.fmax(_estimate_increment_ratio(state), _estimate_increment_ratio(power))
    # If each trial stays correlated from span to span, as under drift, the stage's transient decays as slowly.
    increments = abs(np.diff(power, axis=1))
    decorrelation = np.mean(increments**2, axis=1) / (2 * span_error**2)
    ratio = np.fmax(ratio, np.where(decorrelation < _MAX_SLOW_DECORRELATION, 1 - decorrelation, np.nan))
    # A transient that ends within the first spans leaves no trend, only increments far larger than the later ones.
    has_ended = increments[:, -4:].max(axis=1) < _MAX_ENDED_FRACTION * increments.max(axis=1)
    default_ratio = np.where(has_ended, _ENDED_RATIO, _DEFAULT_RATIO)
    return np.where(np.isnan(ratio), default_ratio, ratio)


def _estimate_increment_ratio(series: Floats) -> Floats:
    """The ratio of each increment of `series[node, span]` to the previous one; NaN if the increments are noise."""
    increments = np.diff(series, axis=1)
    increments[abs(increments) <= _ROUNDING_TOLERANCE * abs(series[:, 1:])] = 0
    increments /= abs(increments).max(axis=1, keepdims=True)
    ratio = np.full(len(series), np.nan)
    for increment_count, min_correlation in _MIN_CORRELATIONS.items():
        before = increments[:, -increment_count:-1]
        after = increments[:, 1 - increment_count :]
        product = np.vecdot(before, after)
        energy = np.vecdot(before, before)
        is_trend = product > min_correlation * np.sqrt(energy * np.vecdot(after, after))
        # Noise biases a least-squares ratio downward, but not the ratio of the summed increments.
        summed_ratio = after.sum(axis=1) / before.sum(axis=1)
        ratio = np.fmax(ratio, np.where(is_trend, np.fmax(product / energy, summed_ratio), np.nan))
    return ratio


def is_constant(state: Floats) -> NDArray[np.bool_]:
    """Test whether each state is constant, up to rounding error.

    Args:
        state: [node, span]; the mean state in each span.

    Returns:
        bool [node].
    """
    is_flat: NDArray[np.bool_] = np.ptp(state, axis=1) <= _ROUNDING_TOLERANCE * abs(state[:, -1])
    return is_flat


@np.errstate(invalid="ignore")
def is_settled(transient: Transient, final: Floats) -> NDArray[np.bool_]:
    """Test whether each final level is near its steady state, and within 1 dB of it even after Monte Carlo error.

    Args:
        transient: The result of `estimate_transient`.
        final: [node]; the final level of the curve.

    Returns:
        bool [node].
    """
    lower_level = np.minimum(final, final - transient.excess)
    distance = abs(transient.excess)
    is_near: NDArray[np.bool_] = distance <= _MAX_ESTIMATED_DISTANCE * lower_level
    return is_near & (distance + transient.uncertainty <= _MAX_DISTANCE_BOUND * lower_level)
