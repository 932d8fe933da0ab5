"""Compute `settled` for a batch of filters or combiners from their records.

`settling` extrapolates the learning curves. This module supplies its inputs, and adds the cases that a curve
cannot show.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixture.graph.graph import SimulationGraph
from mixture.graph.timeline import Timeline
from mixture.signals.spec import DIVERGENCE_RATIO
from mixture.statistics import settling
from mixture.statistics.estimators import compute_final_level, compute_trend_means, get_span_length, has_light_tails
from mixture.statistics.layout import SURVIVORS, TRIALS
from mixture.statistics.records import POWER, STATE, RecordLayout
from mixture.statistics.rounding import ROUNDING_FLOOR
from mixture.types import Floats

MAX_MEMBER_FRACTION = 0.1
"""The largest remaining transient of any member of a settled mixture, as a fraction of the mixture's final level."""

_MAX_STALLED_FRACTION = 0.01
"""The largest error above its floor of a settled filter whose state is constant, as a fraction of the desired power."""


class Convergence(NamedTuple):
    """How the learning curve of each node ends.

    Attributes:
        settled: bool [node]; whether a longer run would end at the same level.
        remaining: [node]; a bound on the distance from the steady state, as a power; 0 if settled, NaN if unknown.
    """

    settled: NDArray[np.bool_]
    remaining: Floats


def assess_convergence(
    records: Floats,
    trend: Floats,
    layout: RecordLayout,
    error_floors: Floats,
    divergence_thresholds: Floats,
    decay_rates: Floats | float = math.nan,
) -> Convergence:
    """Assess each filter or combiner from its own record alone.

    Args:
        records: [node, entry].
        trend: The result of `compute_trend_means` for `records`.
        layout: The layout of `records`.
        error_floors: [node]; a lower bound on the excess error.
        divergence_thresholds: [node]; of the node's signal. They give the scale of the desired signal's power.
        decay_rates: [node]; the decay rate per step of the slowest mode's power, or NaN if theory does not give it.

    Returns:
        The convergence of each node.
    """
    timeline = layout.timeline
    final, final_se = compute_final_level(records)
    span_length = get_span_length(layout)
    span_error = final_se * np.sqrt((timeline.steps - timeline.final_start) / span_length)
    state = trend[:, STATE]
    known_ratio = np.exp(-decay_rates * span_length)
    transient = settling.estimate_transient(trend[:, POWER], state, final, span_error, error_floors, known_ratio)
    is_known = has_light_tails(records, trend)
    desired_power = divergence_thresholds / DIVERGENCE_RATIO
    if not layout.weight_count:
        # A filter whose updates vanish in rounding cannot be told from one with a step size of 0.
        is_stalled = settling.is_constant(state) & (final - error_floors > _MAX_STALLED_FRACTION * desired_power)
        is_known &= ~is_stalled
    is_exact = (final <= ROUNDING_FLOOR * desired_power) & (records[:, SURVIVORS] == records[:, TRIALS])
    settled = (is_known & settling.is_settled(transient, final)) | is_exact
    remaining = np.where(is_known, abs(transient.excess) + transient.uncertainty, np.nan)
    return Convergence(settled, np.where(settled, 0, remaining))


def assess_filters(
    graph: SimulationGraph, records: Floats, trend: Floats, layout: RecordLayout, error_floors: Floats
) -> Convergence:
    """Assess all filters of a graph.

    Args:
        graph: Its signals must have the same tap count and change steps.
        records: [filter, entry].
        trend: The result of `compute_trend_means` for `records`.
        layout: The layout of `records`.
        error_floors: [filter]; a lower bound on the excess error.

    Returns:
        The convergence of each filter.
    """
    filters = graph.filters
    divergence_thresholds = graph.get_signal_values("divergence_threshold")[graph.filter_nodes]
    convergence = assess_convergence(records, trend, layout, error_floors, divergence_thresholds)
    # A random walk grows without bound, and so does the error of a filter that does not follow all of it.
    has_leakage = np.array([rule.has_leakage for rule in filters.rules])[filters.rule_index]
    is_leaky = has_leakage & (filters.parameters[:, 1] > 0)
    is_short = graph.filter_taps < graph.signals[0].taps
    has_drift = graph.get_signal_values("drift")[graph.filter_nodes] > 0
    is_unbounded = has_drift & (is_leaky | is_short)
    return Convergence(convergence.settled & ~is_unbounded, np.where(is_unbounded, np.inf, convergence.remaining))


def assess_members(graph: SimulationGraph, filter_records: Floats, timeline: Timeline, error_floors: Floats) -> Floats:
    """Find the largest remaining transient in each member set.

    A mixture's curve can be flat at the level of its fast member while a slow member is still converging.

    Args:
        graph: Its member sets must have one size, and its signals the same tap count and change steps.
        filter_records: [filter, entry].
        timeline: The study's timeline.
        error_floors: [filter]; a lower bound on the excess error.

    Returns:
        [member set]; the maximum of `Convergence.remaining` over the members.
    """
    layout = RecordLayout.for_node(graph, graph.filter_nodes[0], timeline)
    trend = compute_trend_means(filter_records, layout)
    convergence = assess_filters(graph, filter_records, trend, layout, error_floors)
    remaining: Floats = convergence.remaining[graph.member_sets].max(axis=1)
    return remaining
