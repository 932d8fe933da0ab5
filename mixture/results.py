"""Compute every reported variable, simulated and predicted, for a batch of filters or combiners.

All signals of a batch have the same `get_batch_signature`. All its combiners have the same constraint and member count.
Without records, the results are only the variables that need no simulation.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixture.graph.graph import SimulationGraph
from mixture.graph.stages import to_member_weights
from mixture.graph.timeline import Timeline
from mixture.statistics.convergence import MAX_MEMBER_FRACTION, assess_convergence, assess_filters, assess_members
from mixture.statistics.estimators import (
    compute_bin_means,
    compute_stage_statistics,
    compute_trend_means,
    compute_weight_moments,
    has_enough_outliers,
)
from mixture.statistics.hermitian import unpack_hermitian
from mixture.statistics.layout import SURVIVORS, TRIALS
from mixture.statistics.records import RecordLayout
from mixture.statistics.registry import WEIGHT_SUM
from mixture.statistics.schema import Results
from mixture.theory import step_bounds, transient
from mixture.theory.error_floors import compute_error_floors
from mixture.theory.model import predict_moments
from mixture.theory.normal_equations import WeightBasis
from mixture.types import Floats, Indices

# The labels along the cube's `theory`, `term` and `equation` dimensions.
FILTER_THEORIES = ("model",)
MIXTURE_THEORIES = ("paper", "trace", "lag", "model")
GAP_TERMS = ("lag", "variance", "coupling")
STEADY_STATE_EQUATIONS = (14, 15)

_CHUNK_BYTES = 2**22
"""The size of the moments that are processed at once, chosen so that they stay in the CPU cache."""


# NaN and inf are valid results: they mean that no trial survived, or that theory predicts divergence.
@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def compute_filter_results(graph: SimulationGraph, records: Floats | None, timeline: Timeline) -> Results:
    """Compute the variables of a batch of filters.

    Args:
        graph: The batch. It contains only filters.
        records: [filter, entry]; or None if no trial was simulated.
        timeline: The study's timeline.

    Returns:
        Arrays by variable name, whose first axis is filters.
    """
    signal = graph.signals[0]
    timeline = timeline.with_changes(signal.change_steps)
    bounds = step_bounds.compute_filter_bounds(graph)
    error_floors = compute_error_floors(graph)
    has_invalid_bound = graph.get_signal_values("delay_line") & step_bounds.assumes_independence(graph.filters)
    noise_power = timeline.average_regimes(graph.get_signal_values("noise_variances"))
    results = {
        "mu_bound": np.where(has_invalid_bound, np.nan, bounds),
        "mu_bound_independent": bounds,
        "emse_floor": error_floors,
        "noise_power": noise_power,
    }
    if graph.is_requested("emse_theory"):
        results["emse_theory"] = _predict_filter_curves(graph, timeline)
    if records is None:
        return results
    layout = RecordLayout.for_node(graph, graph.filter_nodes[0], timeline)
    trend = compute_trend_means(records, layout)
    statistics, _ = compute_stage_statistics(records, trend, noise_power, layout)
    results |= statistics
    is_stable = ~step_bounds.exceeds_bound(graph.filters, bounds)
    results["settled"] = assess_filters(graph, records, trend, layout, error_floors).settled & is_stable
    results["se_trusted"] &= is_stable  # Above the bound, the mean is dominated by bursts that no trial has shown.
    _distrust_missing_outliers(results, graph, graph.filter_nodes, records, timeline)
    results["se_conditional"] = _reuses_samples(graph.get_signal_values("shortest_recording_length"), records, timeline)
    return results


def _predict_filter_curves(graph: SimulationGraph, timeline: Timeline) -> Floats:
    """The learning curves of the `model` theory, as [filter, window, 1]."""
    curves = []
    for chunk in _split_into_chunks(len(graph.filters), 4 * timeline.bin_count):
        subgraph, _ = graph.select_subgraph(np.arange(chunk.start, chunk.stop))
        moments = predict_moments(subgraph, np.arange(len(subgraph))[:, None], timeline)
        curves.append(timeline.average_bins(moments[..., 1, 1].real))
    return np.concatenate(curves)[..., None]


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def compute_mixture_results(
    graph: SimulationGraph, records: tuple[Floats, Floats, Floats] | None, timeline: Timeline
) -> tuple[Results, Results]:
    """Compute the variables of a batch of combiners, and of the member sets that they combine.

    Args:
        graph: The batch, with its member sets and their filters.
        records: The records of the filters, the member sets and the combiners, each [node, entry]; or None if no
            trial was simulated.
        timeline: The study's timeline.

    Returns:
        Two sets of arrays by variable name. The first axis is member sets in the first, and combiners in the second.
    """
    timeline = timeline.with_changes(graph.signals[0].change_steps)
    member_set_chunks = []
    combiner_chunks = []
    moment_count = timeline.bin_count * (graph.member_sets.shape[1] + 1) ** 2
    for member_sets in _split_into_chunks(len(graph.member_sets), moment_count):
        first, end = np.searchsorted(graph.combiner_member_set, [member_sets.start, member_sets.stop])
        subgraph, _ = graph.select_subgraph(graph.combiner_nodes[first:end])
        chunk = _MixtureChunk(subgraph, None if records is None else records[1][member_sets], timeline)
        member_set_chunks.append(chunk.compute_member_set_results())
        combiner_chunks.append(chunk.compute_combiner_results(None if records is None else records[2][first:end]))
    results = _concatenate_results(combiner_chunks)
    if records is not None:
        filter_records, _, combiner_records = records
        member_transients = assess_members(graph, filter_records, timeline, compute_error_floors(graph))
        max_transients = MAX_MEMBER_FRACTION * results["emse_final"]
        results["settled"] &= member_transients[graph.combiner_member_set] <= max_transients
        _distrust_missing_outliers(results, graph, graph.combiner_nodes, combiner_records, timeline)
        recording_lengths = _get_combiner_signal_values(graph, "shortest_recording_length")
        results["se_conditional"] = _reuses_samples(recording_lengths, combiner_records, timeline)
    is_delay_line = _get_combiner_signal_values(graph, "delay_line")
    has_invalid_bound = is_delay_line & step_bounds.assumes_independence(graph.combiners)
    results["mu_bound_independent"] = results["mu_bound"]
    for name in ("mu_bound", "mu_bound_final"):
        results[name] = np.where(has_invalid_bound, np.nan, results[name])
    return _concatenate_results(member_set_chunks), results


def _split_into_chunks(node_count: int, floats_per_node: int) -> list[slice]:
    """Slices of nodes that each take about `_CHUNK_BYTES`."""
    length = max(1, _CHUNK_BYTES // (8 * floats_per_node))
    return [slice(start, min(node_count, start + length)) for start in range(0, node_count, length)]


def _concatenate_results(chunks: list[Results]) -> Results:
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


def _get_combiner_signal_values(graph: SimulationGraph, attribute: str) -> NDArray[Any]:
    return graph.get_signal_values(attribute)[graph.combiner_nodes]


def _distrust_missing_outliers(
    results: Results, graph: SimulationGraph, nodes: Indices, records: Floats, timeline: Timeline
) -> None:
    """Clear `se_trusted` and `settled`, in place, where the trials are too few to sample the noise's outliers."""
    is_sampled = has_enough_outliers(graph, nodes, records, timeline)
    results["se_trusted"] &= is_sampled
    results["settled"] &= is_sampled


def _reuses_samples(recording_lengths: Floats, records: Floats, timeline: Timeline) -> NDArray[np.bool_]:
    """Whether trials must overlap in a recording, so that their variance omits that between recordings."""
    return np.greater(records[:, TRIALS] * timeline.steps, recording_lengths)


class _MixtureChunk:
    """Some member sets and all of their combiners, with the normal equations that those combiners share.

    Args:
        graph: The member sets, with their filters and combiners.
        member_set_records: [member set, entry]; or None to use predicted moments in place of simulated ones.
        timeline: With the changes of the graph's signals.
    """

    def __init__(self, graph: SimulationGraph, member_set_records: Floats | None, timeline: Timeline) -> None:
        self._graph = graph
        self._timeline = timeline
        self._member_set_index = graph.combiner_member_set
        signal = graph.signals[0]
        basis = WeightBasis(graph.member_sets.shape[1], bool(graph.combiner_is_affine[0]))
        self._basis = basis
        self._layout = RecordLayout.for_node(graph, graph.combiner_nodes[0], timeline)
        self._combiners = transient.CombinerBatch(
            member_set_index=self._member_set_index,
            gain_kind=transient.get_gain_kinds(graph.combiners, graph.combiner_clip_limits),
            parameters=graph.combiners.parameters,
            noise_variances=_get_combiner_signal_values(graph, "noise_variances")[:, : len(timeline.changes) + 1],
            divergence_thresholds=_get_combiner_signal_values(graph, "divergence_threshold"),
            initial_weights=basis.to_initial_coordinates(graph.combiner_initial_weights[:, : basis.weight_count]),
            is_complex=signal.is_complex,
        )
        # `_equations` come from the simulated moments if there are any, and otherwise from the predicted ones.
        if member_set_records is None or graph.is_requested("emse_theory"):
            moments = predict_moments(graph, graph.member_sets, timeline)
            self._predicted_equations = basis.build_normal_equations(moments)
            self._equations = self._predicted_equations
        if member_set_records is not None:
            packed_moments = compute_bin_means(member_set_records, timeline.bin_edges)
            moments = unpack_hermitian(packed_moments, basis.member_count + 1, signal.is_complex)
            self._equations = basis.build_normal_equations(moments, member_set_records[:, SURVIVORS])
        self._optimal_error = timeline.average_bins(self._equations.optimal_error)
        self._window_moments = timeline.average_bins(moments)
        self._final_equations = basis.build_normal_equations(timeline.average_final_windows(self._window_moments))
        self._final_optimal_error = timeline.average_final_windows(self._optimal_error)[self._member_set_index]

    def compute_member_set_results(self) -> Results:
        """Return the variables that depend only on the members. The first axis is member sets."""
        cross_emse = self._window_moments[..., 1:, 1:].real
        optimal_weights = self._timeline.average_bins(self._equations.optimal_weights)
        return {
            "cross_emse": cross_emse,
            "emse_best_member": np.diagonal(cross_emse, axis1=-2, axis2=-1).min(axis=-1),
            "emse_optimal": self._optimal_error,
            "weight_optimal": self._basis.compute_member_weights(optimal_weights),
        }

    def compute_combiner_results(self, records: Floats | None) -> Results:
        """Compute the variables of the combiners.

        Args:
            records: [combiner, entry]; or None if no trial was simulated.

        Returns:
            Arrays by variable name, whose first axis is combiners. `settled` does not yet account for the members.
        """
        stages = self._graph.combiners
        curves = self._predict_curves(is_simulated=records is not None)
        noise_power = self._timeline.average_regimes(self._combiners.noise_variances)
        results: Results = {"emse_theory": curves, "noise_power": noise_power}
        for name, equations in (("mu_bound", self._equations), ("mu_bound_final", self._final_equations)):
            results[name] = step_bounds.compute_combiner_bounds(self._graph, equations, self._timeline)
        results["emse_steady_state"] = self._predict_steady_state()
        if records is None:
            return results
        trend = compute_trend_means(records, self._layout)
        statistics, means = compute_stage_statistics(records, trend, noise_power, self._layout)
        is_stable = ~step_bounds.exceeds_bound(stages, results["mu_bound_final"])
        results["settled"] = self._find_settled(records, trend) & is_stable
        if WEIGHT_SUM in means:
            mean, covariance = compute_weight_moments(means, self._basis.weight_count, self._layout.is_complex)
            results["weight"] = self._compute_mean_weights(mean)
            if covariance is not None:
                paper_curve = curves[..., MIXTURE_THEORIES.index("paper")]
                results["weight_variance"] = self._compute_weight_variances(covariance)
                results["gap"] = self._decompose_gap(statistics["emse"], paper_curve, mean, covariance)
        return results | statistics

    def _predict_curves(self, *, is_simulated: bool) -> Floats:
        """`emse_theory` as [combiner, window, theory]; NaN for a theory that is not requested or does not apply."""
        theories = {}
        if self._graph.is_requested("emse_theory"):
            theories["model"] = (transient.predict_lag, self._predicted_equations)
            if is_simulated:
                theories["trace"] = (transient.predict_trace, self._equations)
                theories["lag"] = (transient.predict_lag, self._equations)
        if is_simulated and self._graph.is_requested("emse_theory", "gap"):
            theories["paper"] = (transient.predict_paper, self._equations)
        curves = np.full((len(self._member_set_index), self._timeline.window_count, len(MIXTURE_THEORIES)), np.nan)
        for name, (predict_curve, equations) in theories.items():
            lacks_moments = np.isnan(equations.target_power[self._member_set_index, 0])
            gain_kind = np.where(lacks_moments, transient.NO_GAIN, self._combiners.gain_kind)
            combiners = self._combiners._replace(gain_kind=gain_kind)
            curves[..., MIXTURE_THEORIES.index(name)] = predict_curve(equations, combiners, self._timeline)
        return curves

    def _predict_steady_state(self) -> Floats:
        """`emse_steady_state` as [combiner, equation]; NaN with more than one adapted weight."""
        if self._basis.weight_count > 1:
            return np.full((len(self._member_set_index), len(STEADY_STATE_EQUATIONS)), np.nan)
        regressor_power = self._final_equations.eigenvalues[self._member_set_index, 0]
        return transient.predict_steady_state(regressor_power, self._final_optimal_error, self._combiners)

    def _find_settled(self, records: Floats, trend: Floats) -> NDArray[np.bool_]:
        """Whether each combiner's own weights have settled."""
        eigenvalues = self._final_equations.eigenvalues[self._member_set_index]
        step_sizes = self._combiners.step_sizes
        # Along R's weakest direction, an LMS mixture can move too slowly for its mean weight to show it.
        decay_rates = 2 * step_sizes * eigenvalues[:, 0]
        optimal_mse = self._final_optimal_error + self._combiners.noise_variances[:, -1]
        gradient_noise = np.nan_to_num(step_sizes * eigenvalues.sum(axis=1) * optimal_mse / 2)
        error_floors = self._final_optimal_error + gradient_noise
        thresholds = self._combiners.divergence_thresholds
        return assess_convergence(records, trend, self._layout, error_floors, thresholds, decay_rates).settled

    def _compute_mean_weights(self, mean: NDArray[Any]) -> Floats:
        """`weight` as [combiner, window, member], from the mean of β."""
        weights: Floats = to_member_weights(mean, self._basis.is_affine).real
        limits = self._graph.combiner_clip_limits
        if np.isfinite(limits).any():  # Rounding can put the last weight just outside its limits.
            weights = weights.clip(limits[:, 0, None, None], limits[:, 1, None, None])
        return weights

    def _compute_weight_variances(self, covariance: NDArray[Any]) -> Floats:
        """`weight_variance` as [combiner, window, member], from the covariance of β."""
        variances: Floats = np.diagonal(covariance, axis1=-2, axis2=-1).real
        if self._basis.is_affine:
            last_variance = covariance.real.sum(axis=(-2, -1))
            variances = np.concatenate([variances, last_variance[..., None]], axis=-1)
        return np.maximum(variances, 0)

    def _decompose_gap(self, emse: Floats, paper_curve: Floats, mean: NDArray[Any], covariance: NDArray[Any]) -> Floats:
        """`emse` minus `paper_curve` as [combiner, window, term], from the mean and the covariance of β."""
        equations = self._basis.build_normal_equations(self._window_moments)
        optimal_error = self._optimal_error[self._member_set_index]
        mean, covariance = self._basis.transform_moments(mean, covariance)
        error_at_mean = np.maximum(equations.compute_error(mean, self._member_set_index), optimal_error)
        variance_error = np.einsum("...ij,...ij->...", equations.covariance[self._member_set_index], covariance).real
        lag_term = error_at_mean - optimal_error
        variance_term = variance_error - (paper_curve - optimal_error)
        coupling_term = emse - error_at_mean - variance_error
        terms = np.stack([lag_term, variance_term, coupling_term], axis=-1)
        return np.where(np.isnan(paper_curve)[..., None], np.nan, terms)
