"""The compiled recursion of `model`, which defines the terms *entry*, *mode*, P and Z.

Only the lower triangle (j ≤ i) of an array with two entry axes is updated. Between two least-squares filters of the
same length, Z is mostly a closed form from their `LeastSquaresDynamics`. The recursion then carries only what drift
and changes add to it.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixture.graph.timeline import Timeline
from mixture.jit.compiler import compile_kernel, jit_inline, synchronized_cache
from mixture.theory.semidefinite import clip_eigenvalues
from mixture.types import Booleans, Floats, Indices

# The last axis of `FilterTable.series`. The names are those of `Dynamics` and `LeastSquaresDynamics`.
AMPLITUDE, DECAY, BIAS, MISADJUSTMENT, SERIES_COUNT = range(5)


class FilterTable(NamedTuple):
    """The dynamics of each filter. One more row describes a filter that never adapts.

    Attributes:
        series: [filter, bin, `SERIES_COUNT`]; with a single bin if no filter varies over time.
        is_cubic: [filter]; whether the update is cubic in the error.
        forgetting: [filter]; λ of a least-squares filter, and otherwise 0.
    """

    series: Floats
    is_cubic: Booleans
    forgetting: Floats


class MemberSetTable(NamedTuple):
    """The coefficients of the recursion, for member sets whose members have the same lengths.

    Attributes:
        filter_index: [member set, entry]; rows of the `FilterTable`.
        taps: [entry]; 0 for an entry that never adapts.
        is_adapted: [entry, mode]; 1 if the entry adapts the mode, and otherwise 0.
        decay: [member set, entry, mode]; the fraction of the mode's mean error that one step removes.
        self_coupling: [member set, entry, entry, mode]; the gain from a mode's P to its own gradient noise.
        output_coupling: The same shape; the gain from a mode's P to the error that drives all modes.
        input_coupling: The same shape; the gain from that error to a mode's P.
        noise_gain: The same shape; the gain from the noise variance to a mode's P.
        drift: [member set, mode]; the power that drift adds at each step.
        initial_power: [member set, mode]; the power of s at step 0.
        noise_variances: [member set, regime]; σ².
        noise_cumulants: [member set, regime, 2]; the fourth and the sixth cumulant of the noise, at unit variance.
        divergence_thresholds: [member set].
    """

    filter_index: Indices
    taps: Indices
    is_adapted: Floats
    decay: Floats
    self_coupling: Floats
    output_coupling: Floats
    input_coupling: Floats
    noise_gain: Floats
    drift: Floats
    initial_power: Floats
    noise_variances: Floats
    noise_cumulants: Floats
    divergence_thresholds: Floats


class _Workspace(NamedTuple):
    """The intermediate results of one step of one member set."""

    z: NDArray[Any]  # [entry, entry]
    amplitudes: Floats  # [entry]
    amplitude_products: Floats  # [entry, entry]
    growth: Floats  # [entry, entry, mode]; the factor of P
    forcing: NDArray[Any]  # [entry, entry, mode]; the term that does not depend on P
    scratch: NDArray[Any]  # [m + 1, m + 1]; its length is also the number of reported entries


def advance_moments(
    filters: FilterTable,
    table: MemberSetTable,
    is_complex: bool,
    timeline: Timeline,
    regime: int,
    state: NDArray[Any],
    moments: NDArray[Any],
) -> None:
    """Run the recursion through one regime.

    Args:
        filters: The dynamics of the filters.
        table: The coefficients of the member sets.
        is_complex: Whether the signal is complex.
        timeline: With the changes of the signals.
        regime: The index of the regime.
        state: [member set, entry, entry, mode]; P at the start of the regime. If another regime follows, it is
            advanced in place to the end of this one.
        moments: [member set, bin, m + 1, m + 1]; the mean Z of each of the regime's bins is added to it.
    """
    _, _, entry_count, mode_count = state.shape
    reported_count = moments.shape[-1]
    workspace = _Workspace(
        z=np.zeros((entry_count, entry_count), state.dtype),
        amplitudes=np.zeros(entry_count),
        amplitude_products=np.zeros((entry_count, entry_count)),
        growth=np.zeros((entry_count, entry_count, mode_count)),
        forcing=np.zeros((entry_count, entry_count, mode_count), state.dtype),
        scratch=np.zeros((reported_count, reported_count), state.dtype),
    )
    is_time_varying = bool(filters.is_cubic.any() or filters.series.shape[1] > 1 or filters.forgetting.any())
    first_bin, end_bin = np.searchsorted(timeline.bin_regimes, [regime, regime + 1])
    bin_edges = timeline.bin_edges[first_bin : end_bin + 1]
    if not is_time_varying and mode_count == 1 and entry_count == reported_count and not np.iscomplexobj(state):
        flat_moments = moments.reshape(*moments.shape[:2], -1)
        _compile_constant_kernel()(filters, table, is_complex, bin_edges, workspace, state, flat_moments)
    else:
        kernel = _compile_general_kernel(np.iscomplexobj(state))
        kernel(filters, table, is_complex, is_time_varying, bin_edges, first_bin, regime, workspace, state, moments)


@jit_inline
def _sum_geometric_series(ratio: float, term_count: int) -> float:
    """Σ ratioᵏ over 0 ≤ k < `term_count`."""
    return term_count if ratio == 1 else (1 - ratio**term_count) / (1 - ratio)


@jit_inline
def _has_closed_form(filters: FilterTable, table: MemberSetTable, member_set: int, i: int, j: int) -> Any:
    """Whether entries i and j are least-squares filters of the same length."""
    forgetting_i = filters.forgetting[table.filter_index[member_set, i]]
    forgetting_j = filters.forgetting[table.filter_index[member_set, j]]
    return forgetting_i * forgetting_j > 0 and table.taps[i] == table.taps[j]


@jit_inline
def _split_initial_power(table: MemberSetTable, member_set: int, i: int) -> tuple[float, float]:
    """The initial power of the desired signal that entry i can model, and the rest, which acts on it as noise."""
    modeled_power = 0.0
    noise_power = table.noise_variances[member_set, 0]
    for k in range(table.initial_power.shape[1]):
        modeled_power += table.is_adapted[i, k] * table.initial_power[member_set, k]
        noise_power += (1 - table.is_adapted[i, k]) * table.initial_power[member_set, k]
    return modeled_power, noise_power


@jit_inline
def _evaluate_closed_form(
    filters: FilterTable, table: MemberSetTable, member_set: int, i: int, j: int, bin_index: int, step: int
) -> float:
    """Z_ij of two least-squares filters. Their errors correlate through the noise in the samples that both weight."""
    row_i = table.filter_index[member_set, i]
    row_j = table.filter_index[member_set, j]
    modeled_power, noise_power = _split_initial_power(table, member_set, i)
    if step == 0:
        return modeled_power
    forgetting_i = filters.forgetting[row_i]
    forgetting_j = filters.forgetting[row_j]
    correlation = 1.0
    if forgetting_i != forgetting_j:
        energy_i = _sum_geometric_series(forgetting_i * forgetting_i, step)
        energy_j = _sum_geometric_series(forgetting_j * forgetting_j, step)
        correlation = _sum_geometric_series(forgetting_i * forgetting_j, step) / (energy_i * energy_j) ** 0.5
    series = filters.series
    bias = (series[row_i, bin_index, BIAS] * series[row_j, bin_index, BIAS]) ** 0.5
    misadjustment = (series[row_i, bin_index, MISADJUSTMENT] * series[row_j, bin_index, MISADJUSTMENT]) ** 0.5
    return float(modeled_power * bias + noise_power * correlation * misadjustment)


@jit_inline
def _compute_nonlinear_term(
    filters: FilterTable, table: MemberSetTable, member_set: int, i: int, j: int, z: Any, regime: int, is_complex: bool
) -> Any:
    """E[f_i(e_i)* f_j(e_j)] − E[f_i′] E[f_j′] E[e_i* e_j], which is 0 unless an error function f is cubic."""
    is_cubic_i = filters.is_cubic[table.filter_index[member_set, i]]
    is_cubic_j = filters.is_cubic[table.filter_index[member_set, j]]
    noise_variance = table.noise_variances[member_set, regime]
    fourth_cumulant = table.noise_cumulants[member_set, regime, 0] * noise_variance**2
    sixth_cumulant = table.noise_cumulants[member_set, regime, 1] * noise_variance**3
    cross_power = z[i, j] + noise_variance
    power_sum = (z[i, i] + z[j, j]).real + 2 * noise_variance
    if is_cubic_i and is_cubic_j:
        gaussian_factor, power_factor, cross_factor = (2, 2, 5) if is_complex else (6, 3, 9)
        return (
            gaussian_factor * cross_power * (cross_power.conjugate() * cross_power).real
            + fourth_cumulant * (power_factor * power_sum + cross_factor * cross_power)
            + sixth_cumulant
        )
    linear_row = table.filter_index[member_set, j if is_cubic_i else i]
    is_mixed_pair = (is_cubic_i or is_cubic_j) and filters.series[linear_row, 0, AMPLITUDE] != 0
    return 0 * cross_power + (fourth_cumulant if is_mixed_pair else 0.0)  # The first term sets the type.


@jit_inline
def _update_coefficients(
    filters: FilterTable,
    table: MemberSetTable,
    member_set: int,
    bin_index: int,
    regime: int,
    workspace: _Workspace,
    mode_count: int,
    is_complex: bool,
) -> None:
    """Set the amplitudes, the growth and the forcing in `workspace` for the next step, from `workspace.z`."""
    noise_variance = table.noise_variances[member_set, regime]
    series = filters.series
    series_bin = min(bin_index, series.shape[1] - 1)
    reported_count = len(workspace.scratch)
    for i in range(len(workspace.z)):
        row_i = table.filter_index[member_set, i]
        workspace.amplitudes[i] = series[row_i, series_bin, AMPLITUDE]
        if filters.is_cubic[row_i]:  # Multiply by the mean slope E[f′(e)].
            workspace.amplitudes[i] *= (2.0 if is_complex else 3.0) * (workspace.z[i, i].real + noise_variance)
        for j in range(i + 1):
            row_j = table.filter_index[member_set, j]
            amplitude_product = workspace.amplitudes[i] * workspace.amplitudes[j]
            workspace.amplitude_products[i, j] = amplitude_product
            remaining_noise = noise_variance
            if _has_closed_form(filters, table, member_set, i, j):  # That form includes the initial noise.
                remaining_noise -= _split_initial_power(table, member_set, i)[1]
            nonlinear_term = _compute_nonlinear_term(filters, table, member_set, i, j, workspace.z, regime, is_complex)
            excitation = (
                amplitude_product * remaining_noise
                + nonlinear_term * series[row_i, series_bin, AMPLITUDE] * series[row_j, series_bin, AMPLITUDE]
            )
            for k in range(mode_count):
                growth = 1 + amplitude_product * table.self_coupling[member_set, i, j, k]
                for entry, row in ((i, row_i), (j, row_j)):
                    if filters.forgetting[row]:
                        growth -= series[row, series_bin, DECAY] * table.is_adapted[entry, k]
                    else:
                        growth -= workspace.amplitudes[entry] * table.decay[member_set, entry, k]
                if mode_count == 1:  # The coupling between modes is then a part of the growth.
                    input_coupling = table.input_coupling[member_set, i, j, 0]
                    growth += amplitude_product * input_coupling * table.output_coupling[member_set, i, j, 0]
                workspace.growth[i, j, k] = growth
                drift = table.drift[member_set, k] if i < reported_count else 0.0
                workspace.forcing[i, j, k] = table.noise_gain[member_set, i, j, k] * excitation + drift


@jit_inline
def _advance_coupled_modes(
    table: MemberSetTable, member_set: int, i: int, j: int, workspace: _Workspace, powers: NDArray[Any]
) -> None:
    """Advance `powers`, which is P_ij as [mode], by one step."""
    coupled_power = 0 * powers[0]
    unadapted_power = coupled_power
    for k in range(len(powers)):
        coupled_power += table.output_coupling[member_set, i, j, k] * powers[k]
        unadapted_power += (1 - table.is_adapted[i, k] * table.is_adapted[j, k]) * powers[k]
    coupled_power = workspace.amplitude_products[i, j] * coupled_power
    unadapted_power = workspace.amplitude_products[i, j] * unadapted_power
    for k in range(len(powers)):
        gradient_noise = (
            table.input_coupling[member_set, i, j, k] * coupled_power
            + table.noise_gain[member_set, i, j, k] * unadapted_power
        )
        powers[k] = workspace.growth[i, j, k] * powers[k] + gradient_noise + workspace.forcing[i, j, k]


@synchronized_cache
def _compile_constant_kernel() -> Any:
    """Compile the most common case: one mode, one regime, and real, constant coefficients. Z is a flat vector."""

    def run_constant_recursion(
        filters: FilterTable,
        table: MemberSetTable,
        is_complex: bool,
        bin_edges: Indices,
        workspace: _Workspace,
        state: Floats,
        moments: Floats,
    ) -> None:
        size = len(workspace.z)
        z = np.empty(size * size)
        growth = np.empty(size * size)
        forcing = np.empty(size * size)
        for member_set in range(len(moments)):
            _update_coefficients(filters, table, member_set, 0, 0, workspace, 1, is_complex)
            for index in range(len(z)):
                i = max(index // size, index % size)
                j = min(index // size, index % size)
                z[index] = state[member_set, i, j, 0]
                growth[index] = workspace.growth[i, j, 0]
                forcing[index] = workspace.forcing[i, j, 0]
            for bin_index in range(moments.shape[1]):
                step_count = bin_edges[bin_index + 1] - bin_edges[bin_index]
                step_weight = 1.0 if step_count == 1 else 1 / step_count
                is_bounded = True
                for _ in range(step_count):
                    for index in range(len(z)):
                        is_bounded &= z[index] < table.divergence_thresholds[member_set]
                        moments[member_set, bin_index, index] += step_weight * z[index]
                        z[index] = growth[index] * z[index] + forcing[index]
                if not is_bounded:
                    moments[member_set, bin_index:].fill(np.inf)
                    break

    return compile_kernel(run_constant_recursion, allocates=True)


@synchronized_cache
def _compile_general_kernel(has_complex_state: bool) -> Any:
    """Compile the recursion for any modes and dynamics. The kernel's `bin_edges` are those of one regime."""

    def run_general_recursion(
        filters: FilterTable,
        table: MemberSetTable,
        is_complex: bool,
        is_time_varying: bool,
        bin_edges: Indices,
        first_bin: int,
        regime: int,
        workspace: _Workspace,
        state: NDArray[Any],
        moments: NDArray[Any],
    ) -> None:
        z = workspace.z
        entry_count = len(z)
        reported_count = len(workspace.scratch)
        mode_count = state.shape[3]
        for member_set in range(len(moments)):
            for bin_index in range(first_bin, first_bin + len(bin_edges) - 1):
                first_step = bin_edges[bin_index - first_bin]
                end_step = bin_edges[bin_index - first_bin + 1]
                step_weight = 1 / (end_step - first_step)
                is_bounded = True
                for step in range(first_step, end_step):
                    # Sum P over the modes to get Z.
                    for i in range(entry_count):
                        for j in range(i + 1):
                            has_closed_form = is_time_varying and _has_closed_form(filters, table, member_set, i, j)
                            total = state[member_set, i, j, 0] * 0
                            for k in range(mode_count):
                                if has_closed_form and step == 0:  # That form includes the adapted modes' start.
                                    state[member_set, i, j, k] *= 1 - table.is_adapted[i, k]
                                total += state[member_set, i, j, k]
                            if has_closed_form:
                                total += _evaluate_closed_form(filters, table, member_set, i, j, bin_index, step)
                            z[i, j] = total
                    if step == bin_edges[0] or is_time_varying:
                        _update_coefficients(
                            filters, table, member_set, bin_index, regime, workspace, mode_count, is_complex
                        )
                    # Add Z to the mean of its bin, and advance P.
                    for i in range(entry_count):
                        is_bounded &= z[i, i].real < table.divergence_thresholds[member_set] or i >= reported_count
                        for j in range(i + 1):
                            if i < reported_count:
                                mean = moments[member_set, bin_index, i, j] + step_weight * z[i, j]
                                moments[member_set, bin_index, i, j] = mean
                                moments[member_set, bin_index, j, i] = mean.conjugate()
                            if mode_count == 1:
                                state[member_set, i, j, 0] = (
                                    workspace.growth[i, j, 0] * state[member_set, i, j, 0] + workspace.forcing[i, j, 0]
                                )
                            else:
                                _advance_coupled_modes(table, member_set, i, j, workspace, state[member_set, i, j])
                if not is_bounded:
                    moments[member_set, bin_index:].fill(np.inf)
                    state[member_set].fill(np.inf)
                    break
                if is_time_varying and reported_count > 2:
                    # Entries that are approximated separately need not form a covariance matrix.
                    clip_eigenvalues(moments[member_set, bin_index], workspace.scratch)

    return compile_kernel(run_general_recursion, has_complex_state, allocates=True)
