"""Find where a probability crosses a level along a sequence of points, with trials at as few points as possible."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mixture.statistics.estimators import compute_wilson_interval
from mixture.types import Floats

SCAN_POINT_COUNT = 17
"""The number of equally spaced points in the initial scan."""

_SCAN_TRIAL_DIVISOR = 8
"""The initial scan runs the full trial count divided by this."""

EventCounter = Callable[[NDArray[np.bool_], int], Floats]
"""Takes a mask [setting, point] and a trial count. Returns the event count at each selected point, in C order."""


@dataclass(frozen=True)
class Crossing:
    """A position at which the probability crosses the level, as a fractional point index.

    Attributes:
        at: The estimate.
        low: The lower end of its 95% interval; NaN if that lies before the first point.
        high: The upper end; NaN if that lies after the last point.
    """

    at: float
    low: float
    high: float


def compute_min_trials(level: float) -> int:
    """Compute the smallest trial count whose 95% interval can lie entirely on either side of a level.

    Args:
        level: A probability, strictly between 0 and 1.

    Returns:
        The trial count.
    """
    return int(1.96**2 * (1 / min(level, 1 - level) - 1)) + 1


def search_crossings(
    count_events: EventCounter, setting_count: int, point_count: int, level: float, max_trials: int
) -> tuple[Floats, Floats]:
    """Count events at the points that are needed to locate every crossing.

    A coarse scan with few trials brackets the crossings. Bisection then finds where the estimated probability, and
    each end of its interval, crosses the level.

    Args:
        count_events: Runs the trials.
        setting_count: The number of independent sequences, which are searched together.
        point_count: The length of each sequence.
        level: The probability whose crossings are sought.
        max_trials: The trial count at each point that the bisection visits.

    Returns:
        The event counts and the trial counts, each [setting, point]. Both are 0 at a point that was not visited.
    """
    event_counts = np.zeros((setting_count, point_count))
    trial_counts = np.zeros((setting_count, point_count))
    pending = np.zeros((setting_count, point_count), bool)
    pending[:, np.linspace(0, point_count - 1, SCAN_POINT_COUNT).round().astype(int)] = True
    trial_count = min(max_trials, max(compute_min_trials(level), max_trials // _SCAN_TRIAL_DIVISOR))
    while pending.any():
        event_counts[pending] = count_events(pending, trial_count)
        trial_counts[pending] = trial_count
        trial_count = max_trials
        pending = np.zeros_like(pending)
        for setting in range(setting_count):
            pending[setting, _select_next_points(event_counts[setting], trial_counts[setting], level)] = True
        pending &= trial_counts < max_trials
    return event_counts, trial_counts


def _select_next_points(event_counts: Floats, trial_counts: Floats, level: float) -> NDArray[np.intp]:
    """The points whose interval contains `level`, and those that bisect or bound a bracket."""
    visited, reaches_level = _compare_with_level(event_counts, trial_counts, level)
    ambiguous = visited[reaches_level[1] != reaches_level[2]]
    brackets = np.flatnonzero((reaches_level[:, 1:] != reaches_level[:, :-1]).any(axis=0))
    left = visited[brackets]
    right = visited[brackets + 1]
    return np.concatenate([ambiguous, (left + right) // 2, right[right == left + 1]])


def _compare_with_level(
    event_counts: Floats, trial_counts: Floats, level: float
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """The visited points, and as [3, visited point] whether the estimate, its lower and its upper end reach `level`."""
    visited = np.flatnonzero(trial_counts)
    estimate = event_counts[visited] / trial_counts[visited]
    low, high = compute_wilson_interval(event_counts[visited], trial_counts[visited])
    return visited, np.stack([estimate, low, high]) >= level


def find_crossings(event_counts: Floats, trial_counts: Floats, level: float) -> list[Crossing]:
    """Locate the crossings of one sequence. Repeated crossings within Monte Carlo error count as one.

    Args:
        event_counts: [point]; one row of the first result of `search_crossings`.
        trial_counts: [point]; the same row of its second result.
        level: The probability whose crossings are sought.

    Returns:
        The crossings, in ascending order.
    """
    visited, (is_above, is_low_above, is_high_above) = _compare_with_level(event_counts, trial_counts, level)
    is_certain = is_low_above == is_high_above
    bracket_edges = np.union1d(np.flatnonzero(is_certain), [0, len(visited) - 1])
    crossings = []
    for first, last in itertools.pairwise(bracket_edges):
        if is_above[first] != is_above[last]:
            transitions = first + np.flatnonzero(is_above[first:last] != is_above[first + 1 : last + 1])
            low = float(visited[first]) if is_certain[first] else np.nan
            high = float(visited[last]) if is_certain[last] else np.nan
            crossings.append(Crossing(float(np.median(visited[transitions] + 0.5)), low, high))
    return crossings
