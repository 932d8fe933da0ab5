"""The largest mean-square stable step size of filters and combiners, from each rule's `step_bound`.

A combiner's regressor changes as its members converge, so its bound is the minimum over time. The minimum of many
noisy estimates is biased low. Simulated moments are therefore averaged over intervals of many lengths, and a short
interval is selected only if its bound is lower by more than its noise.
"""

import itertools
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixture.graph.graph import SimulationGraph
from mixture.graph.stages import StageTable
from mixture.graph.timeline import EXACT_STEPS, Timeline
from mixture.theory.modes import compute_eigenvalues
from mixture.theory.normal_equations import NormalEquations, compute_spectrum
from mixture.types import TINY, Floats

_INTERVALS_PER_OCTAVE = 4

_LEVEL_COUNT = 6
"""Level k joins 2ᵏ consecutive intervals into one."""

_NOISE_PENALTY = 4.0
"""The number of standard deviations of noise that is added to an interval's bound before the lowest is selected."""


def assumes_independence(stages: StageTable) -> NDArray[np.bool_]:
    """Test which stages have a bound that assumes independent regressors. On a delay line the true one is far lower.

    Args:
        stages: Filters or combiners.

    Returns:
        bool [stage]; whether the rule computes its bound from the regressor's eigenvalues.
    """
    return np.array([callable(rule.step_bound) for rule in stages.rules])[stages.rule_index]


def exceeds_bound(stages: StageTable, bounds: Floats) -> NDArray[np.bool_]:
    """Test which stages are predicted to be unstable.

    Args:
        stages: Filters or combiners. The step size of a rule that has a bound is its first parameter.
        bounds: [stage]; NaN if the rule has none.

    Returns:
        bool [stage].
    """
    return np.greater_equal(stages.parameters[:, 0], bounds)


def compute_filter_bounds(graph: SimulationGraph) -> Floats:
    """Compute the step bound of each filter, for independent regressors.

    Args:
        graph: It contains only filters, and its signals have the same field and input model.

    Returns:
        [filter]; NaN if the rule has no bound.
    """
    signal = graph.signals[0]
    variances, variance_index = np.unique(graph.get_signal_values("input_variance"), return_inverse=True)
    bounds = np.empty(len(graph.filters))
    for rule, has_rule in graph.filters.group_by_rule():
        if not callable(rule.step_bound):
            bounds[has_rule] = rule.step_bound
            continue
        for taps in np.unique(graph.filter_taps[has_rule]).tolist():
            mask = has_rule & (graph.filter_taps == taps)
            eigenvalues = variances[:, None] * compute_eigenvalues(signal.input_model, taps)
            bounds[mask] = rule.step_bound(eigenvalues, signal.is_complex)[variance_index[mask]]
    return bounds


def compute_combiner_bounds(graph: SimulationGraph, equations: NormalEquations, timeline: Timeline) -> Floats:
    """Compute the step bound of each combiner, minimized over time.

    Args:
        graph: Its signals have the same field.
        equations: Of the graph's member sets, for each bin or for a single time.
        timeline: With the changes of the graph's signals.

    Returns:
        [combiner]; NaN if the rule has no bound.
    """
    bounds = np.empty(len(graph.combiners))
    for rule, has_rule in graph.combiners.group_by_rule():
        if not callable(rule.step_bound):
            bounds[has_rule] = rule.step_bound
            continue
        compute_bound = partial(rule.step_bound, is_complex=graph.signals[0].is_complex)
        if equations.trial_counts is None:
            member_set_bounds = compute_bound(equations.eigenvalues).reshape(len(equations.eigenvalues), -1).min(axis=1)
        else:
            member_set_bounds = _estimate_minimum_bound(compute_bound, equations.covariance, timeline)
        bounds[has_rule] = member_set_bounds[graph.combiner_member_set[has_rule]]
    return bounds


def _estimate_minimum_bound(
    compute_bound: Callable[[Floats], Floats], covariance: NDArray[Any], timeline: Timeline
) -> Floats:
    """Estimate the minimum of the step bound over time from simulated moments.

    Args:
        compute_bound: Computes the bound from R's eigenvalues, which are on the last axis.
        covariance: [member set, bin, q, q]; the simulated R.
        timeline: With the changes of the member sets' signal.

    Returns:
        [member set].
    """
    interval_starts = _find_interval_starts(timeline)
    bin_lengths = np.diff(timeline.bin_edges)
    totals = [np.add.reduceat(covariance * bin_lengths[:, None, None], interval_starts, axis=1)]
    lengths = [np.add.reduceat(bin_lengths, interval_starts)]
    for level in range(_LEVEL_COUNT - 1):
        offset = 2**level
        totals.append(totals[-1][:, :-offset] + totals[-1][:, offset:])
        lengths.append(lengths[-1][:-offset] + lengths[-1][offset:])
    step_counts = np.concatenate(lengths)
    eigenvalues, _ = compute_spectrum(np.concatenate(totals, axis=1) / step_counts[:, None, None])
    bounds = compute_bound(eigenvalues)
    # The members' weights vary slowly, so the noise of a mean falls more slowly than the square root of its length.
    penalty = _NOISE_PENALTY * _estimate_step_noise(covariance)[:, None] / step_counts**0.25
    selected = (bounds * (1 + penalty)).argmin(axis=1)
    minimum_bounds: Floats = bounds[np.arange(len(bounds)), selected]
    return minimum_bounds


@lru_cache(maxsize=64)
def _find_interval_starts(timeline: Timeline) -> NDArray[np.intp]:
    """The first bins of intervals whose lengths grow in proportion to the time since the last change."""
    starts = []
    for first, end in itertools.pairwise(timeline.regime_edges.tolist()):
        exponents = np.arange(0, np.log2(end - first), 1 / _INTERVALS_PER_OCTAVE)
        starts.append(first + np.append(0, 2**exponents).astype(np.int64))
    return np.unique(np.searchsorted(timeline.bin_edges, np.concatenate(starts), side="right") - 1)


def _estimate_step_noise(covariance: NDArray[Any]) -> Floats:
    """The relative noise of tr R at a single step, from its differences between neighboring steps."""
    power = np.einsum("...ii->...", covariance[:, :EXACT_STEPS]).real
    differences = np.diff(power, axis=1) / (power[:, 1:] + power[:, :-1] + TINY)
    noise: Floats = np.sqrt(2 * np.vecdot(differences, differences) / max(1, differences.shape[1]))
    return noise
