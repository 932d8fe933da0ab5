"""Predict the members' moments Z without simulation, for independent Gaussian regressors.

Z is a sum of terms P over the regressor's modes. For a mode with eigenvalue λ and n directions, and for two filters
that update along u* with the gains g_i(‖u‖²) and g_j(‖u‖²),

    P_ij ← [1 − λ E(g_i + g_j) + (1 + c) λ² h] P_ij + n λ² [h Z_ij + E(g_i g_j) σ²] + drift

where h is the mean of g_i g_j weighted by ‖u‖⁴. That is exact for LMS, and on a white input also for NLMS and for
pairs of the two. On a colored input, the means are taken for each mode. A mode that a short filter cannot adapt acts
on it as noise. A cubic error enters through its moments, as if it were independent of ‖u‖².

The recursion runs on an extended vector z. Its *entries* are the output s, each member's excess error, and the output
of the system of each later regime. The outputs count as filters that never adapt, so that a change of the system is a
linear map of the entries. Only s and the members are reported.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixture.graph.graph import SimulationGraph
from mixture.graph.timeline import Timeline
from mixture.rules.contract import InputStatistics
from mixture.signals.spec import Signal
from mixture.theory.modes import MAX_COLORED_TAPS, QUADRATURE_POINT_COUNT, Modes, build_energy_quadrature, compute_modes
from mixture.theory.moment_kernels import (
    AMPLITUDE,
    BIAS,
    DECAY,
    MISADJUSTMENT,
    SERIES_COUNT,
    FilterTable,
    MemberSetTable,
    advance_moments,
)
from mixture.types import TINY, Booleans, Floats, Indices

_FIXED_FILTER = -1
"""The index of the last row of a `FilterTable`, which describes a filter that never adapts."""


def get_batch_signature(signal: Signal) -> tuple[Any, ...]:
    """Get the properties that signals must share for their results to be computed in one batch.

    Args:
        signal: The signal.

    Returns:
        A hashable value that is equal for compatible signals.
    """
    return signal.is_complex, signal.taps, signal.input_model, signal.change_steps, signal.measures_error


def predict_moments(graph: SimulationGraph, member_sets: Indices, timeline: Timeline) -> NDArray[Any]:
    """Predict Z = E[z* zᵀ], where z = (s, e_1, …, e_m).

    Args:
        graph: Its signals have the same `get_batch_signature`.
        member_sets: [member set, m]; indices of the graph's filters.
        timeline: With the changes of the graph's signals.

    Returns:
        [member set, bin, m + 1, m + 1]; +inf from the bin in which a member is predicted to diverge, and NaN if the
        theory does not apply.
    """
    signal = graph.signals[0]
    size = member_sets.shape[1] + 1
    dtype = complex if signal.is_complex and (signal.changes or signal.input_model) else float
    moments = np.zeros((len(member_sets), timeline.bin_count, size, size), dtype)
    tap_patterns, pattern_index = np.unique(graph.filter_taps[member_sets], axis=0, return_inverse=True)
    for index, member_taps in enumerate(tap_patterns):
        mask = pattern_index == index
        modes = compute_modes(signal.input_model, signal.taps, tuple(sorted(set(member_taps.tolist()))))
        if modes is None:
            moments[mask] = np.nan
        elif len(tap_patterns) == 1:  # The usual case needs no copy.
            _fill_moments(graph, member_sets, member_taps, modes, timeline, moments)
        else:
            pattern_moments = moments[mask]
            _fill_moments(graph, member_sets[mask], member_taps, modes, timeline, pattern_moments)
            moments[mask] = pattern_moments
    return moments


def _fill_moments(
    graph: SimulationGraph,
    member_sets: Indices,
    member_taps: Indices,
    modes: Modes,
    timeline: Timeline,
    moments: NDArray[Any],
) -> None:
    """Run the recursion into the zeroed `moments`, for member sets whose members have the lengths `member_taps`."""
    signal_index = graph.filter_signal_index[member_sets[:, 0]]
    first_signal = graph.signals[0]
    change_count = len(timeline.changes)
    gains, filters = _tabulate_filters(graph, timeline)
    filter_index = np.pad(member_sets, [(0, 0), (1, change_count)], constant_values=_FIXED_FILTER)
    entry_taps = np.pad(member_taps, (1, change_count))
    state = _compute_initial_state(graph.signals, signal_index, modes, len(member_taps), change_count)
    state = np.ascontiguousarray(state if np.iscomplexobj(moments) else state.real)
    is_adapted = (modes.min_taps <= entry_taps[:, None]).astype(float)
    is_whitened = (filters.forgetting[filter_index] > 0) & (first_signal.input_model is not None)
    decay, self_coupling, output_coupling, input_coupling, noise_gain = _compute_coefficients(
        gains[filter_index], entry_taps, is_whitened, is_adapted, modes, first_signal
    )
    drift_powers = np.array([signal.input_variance * signal.drift for signal in graph.signals])
    table = MemberSetTable(
        filter_index=filter_index,
        taps=entry_taps,
        is_adapted=is_adapted,
        decay=decay,
        self_coupling=self_coupling,
        output_coupling=output_coupling,
        input_coupling=input_coupling,
        noise_gain=noise_gain,
        drift=np.outer(drift_powers[signal_index], modes.drift_gains),
        initial_power=state[:, 0, 0].real.copy(),
        noise_variances=np.array([signal.noise_variances for signal in graph.signals])[signal_index],
        noise_cumulants=np.array([signal.noise_cumulants for signal in graph.signals], float)[signal_index],
        divergence_thresholds=np.array([signal.divergence_threshold for signal in graph.signals])[signal_index],
    )
    for regime in range(change_count + 1):
        if regime > 0:
            state = _apply_change(state, [graph.signals[index] for index in signal_index], regime, len(member_taps))
        advance_moments(filters, table, first_signal.is_complex, timeline, regime, state, moments)
    moments[np.isnan(gains[filter_index]).any(axis=(1, 2))] = np.nan


def _compute_initial_state(
    signals: tuple[Signal, ...], signal_index: Indices, modes: Modes, member_count: int, change_count: int
) -> NDArray[Any]:
    """P at step 0, as [member set, entry, entry, mode]."""
    systems = []
    for signal in signals:
        later_systems = [change.system for change in signal.changes[:change_count]]
        systems.append([signal.pad_system(system) for system in (signal.system, *later_systems)])
    input_variances = np.array([signal.input_variance for signal in signals])
    cross_powers = input_variances[:, None, None, None] * modes.compute_cross_powers(np.array(systems))
    # The weights start at 0, so each member's error starts as s, the output of system 0.
    system_index = np.r_[np.zeros(member_count + 1, int), 1 + np.arange(change_count)]
    state: NDArray[Any] = cross_powers[signal_index][:, system_index][:, :, system_index]
    return state


def _apply_change(state: NDArray[Any], signals: list[Signal], regime: int, member_count: int) -> NDArray[Any]:
    """P at the start of `regime`: the new system's output minus the old one's is added to s and to every error."""
    transforms = np.tile(np.eye(state.shape[1]), (len(state), 1, 1))
    for transform, signal in zip(transforms, signals, strict=True):
        change = signal.changes[regime - 1]
        new_output_entry = 0 if change.system is None else member_count + regime
        transform[: member_count + 1, 0] -= 1
        transform[: member_count + 1, new_output_entry] += change.gain
    is_lower = np.tril(np.ones(state.shape[1:3], bool))[..., None]
    hermitian = np.where(is_lower, state, state.conj().swapaxes(1, 2))
    return np.ascontiguousarray(np.einsum("nia,nabk,njb->nijk", transforms, hermitian, transforms, optimize=True))


def _tabulate_filters(graph: SimulationGraph, timeline: Timeline) -> tuple[Floats, FilterTable]:
    """Evaluate the `compute_dynamics` of each filter's rule.

    Returns:
        The gains times the input variance as [filter + 1, quadrature point], which are NaN for a rule without a
        theory; and the rest of the dynamics.
    """
    row_count = len(graph.filters) + 1
    signal = graph.signals[0]
    input_variances = graph.get_signal_values("input_variance")[:, None]
    power_gain = 1.0 if signal.input_model is None else signal.input_model.compute_autocorrelation(1)[0].real
    gains = np.zeros((row_count, QUADRATURE_POINT_COUNT))
    series = np.zeros((row_count, 1, SERIES_COUNT))
    is_cubic = np.zeros(row_count, bool)
    forgetting = np.zeros(row_count)
    for rule, has_rule in graph.filters.group_by_rule():
        for taps in np.unique(graph.filter_taps[has_rule]).tolist():
            rows = np.flatnonzero(has_rule & (graph.filter_taps == taps))
            input_model = signal.input_model if taps <= MAX_COLORED_TAPS else None
            energies, _ = build_energy_quadrature(input_model, taps, signal.is_complex)
            statistics = InputStatistics(
                taps=taps,
                variance=power_gain * input_variances[rows],
                energies=input_variances[rows] * energies,
                bin_edges=timeline.bin_edges.astype(np.float64),
            )
            dynamics = rule.compute_dynamics(statistics, graph.filters.parameters[rows])
            if dynamics is None:
                gains[rows] = np.nan
                continue
            gains[rows] = dynamics.gain * input_variances[rows]
            is_cubic[rows] = dynamics.is_cubic
            if np.ndim(dynamics.amplitude) and series.shape[1] == 1:
                series = series.repeat(timeline.bin_count, axis=1)
            series[rows, :, AMPLITUDE] = dynamics.amplitude
            if dynamics.least_squares is not None:
                series[rows, :, DECAY] = dynamics.least_squares.decay
                series[rows, :, BIAS] = dynamics.least_squares.bias
                series[rows, :, MISADJUSTMENT] = dynamics.least_squares.misadjustment
                forgetting[rows] = dynamics.least_squares.forgetting[:, 0]
    return gains, FilterTable(series, is_cubic, forgetting)


def _compute_coefficients(
    gains: Floats, taps: Indices, is_whitened: Booleans, is_adapted: Floats, modes: Modes, signal: Signal
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Average the gains over the distribution of ‖u‖².

    Args:
        gains: [member set, entry, quadrature point].
        taps: [entry]; 0 for an entry that never adapts.
        is_whitened: [member set, entry]; whether the entry is a least-squares filter on a colored input.
        is_adapted: [entry, mode]; 1 if the entry adapts the mode, and otherwise 0.
        modes: The modes of the regressor.
        signal: Any signal of the batch.

    Returns:
        The `decay`, `self_coupling`, `output_coupling`, `input_coupling` and `noise_gain` of a `MemberSetTable`.
    """
    member_set_count, entry_count, _ = gains.shape
    mode_count = len(modes.eigenvalues)
    pair_shape = (member_set_count, entry_count, entry_count)
    mean_gain = np.zeros((member_set_count, entry_count, mode_count))  # E(g_i)
    second_moment = np.ones((*pair_shape, mode_count))  # E(g_i g_j)
    fourth_moment = np.ones((*pair_shape, mode_count))  # h
    output_coupling = np.ones((*pair_shape, mode_count))
    has_joint_moments = np.zeros((*pair_shape, 1), bool)
    for length in np.unique(taps[taps > 0]).tolist():
        energies, weights = build_energy_quadrature(signal.input_model, length, signal.is_complex)
        if signal.input_model is not None:  # The mode that no filter adapts has no weights of its own.
            weights = np.pad(weights, [(0, 0), (0, mode_count - weights.shape[1])], "edge")
        entries = np.flatnonzero(taps == length)
        pairs = (slice(None), entries[:, None], entries)
        entry_gains = gains[:, entries]
        gain_products = entry_gains[:, :, None] * entry_gains[:, None]
        energy_weights = energies[:, None] * weights
        mean_gain[:, entries] = entry_gains @ weights
        second_moment[pairs] = gain_products @ weights
        fourth_moment[pairs] = gain_products @ (energy_weights / energy_weights.sum(axis=0))
        mode_weights = (modes.multiplicities * modes.eigenvalues * is_adapted[entries[0]]) * energy_weights.sum(axis=0)
        mean_fourth_moment = fourth_moment[pairs] @ (mode_weights / mode_weights.sum())
        output_coupling[pairs] = fourth_moment[pairs] / (mean_fourth_moment + TINY)[..., None]
        has_joint_moments[pairs] = True
    # A least-squares filter removes the same fraction of the error in every mode.
    whitened_gain = 1 / (np.maximum(taps, 1)[:, None] * modes.eigenvalues)
    mean_gain = np.where(is_whitened[..., None], whitened_gain, mean_gain) * is_adapted
    # The gains of a whitened filter and any other, or of filters of different lengths, are treated as independent.
    has_joint_moments &= ~(is_whitened[:, :, None] | is_whitened[:, None])[..., None]
    independent_moment = mean_gain[:, :, None] * mean_gain[:, None]
    both_adapt = is_adapted[:, None] * is_adapted
    second_moment = np.where(has_joint_moments, second_moment * both_adapt, independent_moment)
    fourth_moment = np.where(has_joint_moments, fourth_moment * both_adapt, independent_moment)
    output_coupling = np.where(has_joint_moments, output_coupling, 1) * both_adapt
    squared_eigenvalues = modes.eigenvalues**2
    decay = mean_gain * modes.eigenvalues
    self_coupling = (1 if signal.is_complex else 2) * squared_eigenvalues * fourth_moment * output_coupling
    input_coupling = modes.multiplicities * squared_eigenvalues * fourth_moment
    noise_gain = modes.multiplicities * squared_eigenvalues * second_moment
    return decay, self_coupling, output_coupling, input_coupling, noise_gain
