"""The compiled recursions of `transient`, with one combiner in each SIMD lane.

A block is a set of combiners that fills the lanes once. Matrices are stored as in `matrices`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixture.jit.compiler import compile_kernel, jit_inline, synchronized_cache
from mixture.simd.functions import abs2, conj, maximum, real, where
from mixture.simd.instructions import compare_less
from mixture.simd.lanes import NARROW_LANE_COUNT, Lanes
from mixture.simd.vectors import VectorView, gather_lanes, make_packed_view, slice_vectors
from mixture.theory.matrices import invert_matrix, multiply_matrices, subtract_and_clip
from mixture.types import Floats, Indices

_RELATIVE_RIDGE = 1e-9
"""Regularizes Φ. Its inverse enters V twice, so in much weaker directions rounding error would make V diverge."""

# The columns of `pack_settings`. The rate is μ or λ.
_RATE, _DELTA, _DIVERGENCE_THRESHOLD, _FIRST_NOISE_VARIANCE = range(4)

# The terms of each bin in the trace kernel's table.
_TRACE, _TRACE_OF_SQUARE, _OPTIMAL_ERROR, _SQUARED_DRIFT, _TERM_COUNT = range(5)


class RecursionContext(NamedTuple):
    """The first argument of each kernel.

    Attributes:
        combiner_indices: [block, lane], in ascending order; rows of `settings`.
        member_set_indices: [block, lane], in ascending order; rows of the kernel's other tables.
        settings: The result of `pack_settings`.
        real_indicator: c; 1 for real data and 0 for complex data.
        bin_edges: [bin + 1]; the first step of each bin, then the step count.
        first_bins: [window + 1]; the first bin of each window, then the bin count.
        bin_regimes: [bin]; the regime of each bin.
        workspace_address: Of aligned memory for `WORKSPACE_MATRIX_COUNT` complex q × q matrices in each lane.
        window_sums_address: Of the aligned result [block, window, lane]: the excess error summed over each window.
    """

    combiner_indices: Indices
    member_set_indices: Indices
    settings: Floats
    real_indicator: float
    bin_edges: Indices
    first_bins: Indices
    bin_regimes: Indices
    workspace_address: int
    window_sums_address: int


class _Workspace(NamedTuple):
    """The state and the intermediate results of one block: seven q × q matrices, then four vectors of length q."""

    regressor_covariance: VectorView  # R
    weight_covariance: VectorView  # V
    phi: VectorView  # Φ
    gain: VectorView  # G
    decay: VectorView  # GR
    decayed_covariance: VectorView  # GRV
    noise_gain: VectorView  # GRG
    input_vector: VectorView  # p or Δ
    mean_weights: VectorView  # b
    gradient: VectorView  # h = p − Rb
    mean_increment: VectorView  # Gh


WORKSPACE_MATRIX_COUNT = len(_Workspace._fields)


def get_lane_count(has_one_weight: bool) -> int:
    """Get the number of combiners in a block.

    Matrices must fit in the L1 cache. A scalar recursion needs more lanes, to hide the latency of each step.

    Args:
        has_one_weight: Whether q = 1.

    Returns:
        The lane count.
    """
    return NARROW_LANE_COUNT if has_one_weight else NARROW_LANE_COUNT // 2


def pack_settings(
    parameters: Floats, divergence_thresholds: Floats, noise_variances: Floats, initial_weights: Floats
) -> Floats:
    """Build the table from which the kernels read each combiner's settings.

    Args:
        parameters: [combiner, parameter]; at least two columns, of which the first is μ or λ and the second δ.
        divergence_thresholds: [combiner].
        noise_variances: [combiner, regime].
        initial_weights: [combiner, q].

    Returns:
        [combiner, column], contiguous.
    """
    return np.ascontiguousarray(np.c_[parameters[:, :2], divergence_thresholds, noise_variances, initial_weights])


@jit_inline
def _split_workspace(buffer: VectorView, size: int) -> _Workspace:
    def get_matrix(index: int) -> VectorView:
        return slice_vectors(buffer, index * size * size, size * size)

    return _Workspace(
        get_matrix(0),
        get_matrix(1),
        get_matrix(2),
        get_matrix(3),
        get_matrix(4),
        get_matrix(5),
        get_matrix(6),
        get_matrix(7),
        get_matrix(8),
        get_matrix(9),
        get_matrix(10),
    )


@jit_inline
def _clamp_error(emse: Lanes, divergence_threshold: Lanes) -> Lanes:
    """`emse`, raised to at least 0; +inf if it is NaN or has reached `divergence_threshold`."""
    return where(emse < divergence_threshold, maximum(emse, 0.0), np.inf)


@jit_inline
def _compute_error(workspace: _Workspace, size: int, base_error: Lanes, tracks_mean: bool) -> Lanes:
    """Return the excess error at this step, and store h in `workspace.gradient`."""
    emse = base_error
    for i in range(size):
        gradient = workspace.input_vector[i]
        for j in range(size):
            gradient -= workspace.regressor_covariance[i * size + j] * workspace.mean_weights[j]
            emse += real(workspace.regressor_covariance[i * size + j] * workspace.weight_covariance[j * size + i])
        workspace.gradient[i] = gradient
        if tracks_mean:
            emse -= real(conj(workspace.mean_weights[i]) * (workspace.input_vector[i] + gradient))
    return emse


@jit_inline
def _advance_moments(workspace: _Workspace, size: int, mse: Lanes, real_indicator: float, tracks_mean: bool) -> None:
    """Advance V by one step, without the term −ΔΔᴴ. Also advance b if `tracks_mean`."""
    covariance = workspace.weight_covariance
    decay = workspace.decay
    decayed = workspace.decayed_covariance
    mean_increment = workspace.mean_increment
    multiply_matrices(decay, covariance, decayed, size)
    if tracks_mean:
        for i in range(size):
            increment = workspace.gain[i * size] * workspace.gradient[0]
            for j in range(1, size):
                increment += workspace.gain[i * size + j] * workspace.gradient[j]
            workspace.mean_weights[i] += increment
            mean_increment[i] = increment
    for i in range(size):
        for j in range(size):
            index = i * size + j
            quadratic = decayed[i * size] * conj(decay[j * size])  # An entry of GRV (GR)ᴴ.
            for k in range(1, size):
                quadratic += decayed[i * size + k] * conj(decay[j * size + k])
            # Taking the Hermitian part below turns 2 GRV into GRV + (GRV)ᴴ.
            change = (1 + real_indicator) * quadratic - 2 * decayed[index] + mse * workspace.noise_gain[index]
            if tracks_mean:
                change = change + real_indicator * mean_increment[i] * conj(mean_increment[j])
            covariance[index] += change
    # Copying one triangle to the other would move rounding error from R's weak directions to its strong ones.
    for i in range(size):
        for j in range(i):
            average = (covariance[i * size + j] + conj(covariance[j * size + i])) * 0.5
            covariance[i * size + j] = average
            covariance[j * size + i] = conj(average)
        covariance[i * size + i] = real(covariance[i * size + i])


@jit_inline
def _initialize_block(
    workspace: _Workspace, size: int, settings: Floats, combiners: Indices, tracks_mean: bool
) -> None:
    """Set V, Φ, G and b to their values at step 0."""
    covariance = workspace.weight_covariance
    for k in range(size * size):
        covariance[k] = 0.0
        workspace.phi[k] = 0.0
        workspace.gain[k] = 0.0
    for i in range(size):
        covariance[i * size + i] = 0.0 if tracks_mean else 1 / size
        workspace.gain[i * size + i] = gather_lanes(settings, combiners, _RATE, covariance)
        workspace.phi[i * size + i] = gather_lanes(settings, combiners, _DELTA, covariance)
        workspace.mean_weights[i] = gather_lanes(settings, combiners, settings.shape[1] - size + i, covariance)


@jit_inline
def _update_gain(workspace: _Workspace, size: int, has_inverse_gain: bool, rate: Lanes) -> None:
    """Compute GR and GRG. If `has_inverse_gain`, first advance Φ and set G = Φ⁻¹. `rate` is then λ, otherwise μ."""
    covariance = workspace.regressor_covariance
    if not has_inverse_gain:
        for k in range(size * size):
            entry = covariance[k]
            workspace.decay[k] = rate * entry
            workspace.noise_gain[k] = rate * rate * entry
        return
    for k in range(size * size):
        workspace.phi[k] = rate * workspace.phi[k] + covariance[k]
    invert_matrix(workspace.phi, workspace.gain, size, _RELATIVE_RIDGE if size > 1 else 0.0)
    multiply_matrices(workspace.gain, covariance, workspace.decay, size)
    multiply_matrices(workspace.decay, workspace.gain, workspace.noise_gain, size)


@synchronized_cache
def compile_covariance_kernel(is_complex: bool, has_one_weight: bool) -> Any:
    """Compile the recursion of the `paper` and `lag` theories.

    Args:
        is_complex: Whether the moments are complex.
        has_one_weight: Whether to specialize the kernel for q = 1.

    Returns:
        The kernel `run_covariance`.
    """
    dtype_tag = 0j if is_complex else 0.0
    lane_count = get_lane_count(has_one_weight)

    def run_covariance(
        context: RecursionContext,
        covariances: NDArray[Any],
        input_vectors: NDArray[Any],
        base_errors: Floats,
        weight_count: int,
        tracks_mean: bool,
        has_inverse_gain: bool,
    ) -> None:
        """Write the curve of each combiner to `context.window_sums_address`.

        Args:
            context: The combiners, the timeline and the buffers.
            covariances: [member set, bin · q · q]; R.
            input_vectors: [member set, bin · q]; p if `tracks_mean`, otherwise Δ.
            base_errors: [member set, bin]; D if `tracks_mean`, otherwise J_o.
            weight_count: q.
            tracks_mean: True for `lag`, and False for `paper`.
            has_inverse_gain: True if G = Φ⁻¹, and False if G = μI.
        """
        size = 1 if has_one_weight else weight_count
        window_count = len(context.first_bins) - 1
        workspace = _split_workspace(make_packed_view(context.workspace_address, 0, dtype_tag, lane_count), size)
        sums = make_packed_view(context.window_sums_address, 0, 0.0, lane_count)
        for block in range(len(context.combiner_indices)):
            combiners = context.combiner_indices[block]
            member_sets = context.member_set_indices[block]
            rate = gather_lanes(context.settings, combiners, _RATE, sums)
            divergence_threshold = gather_lanes(context.settings, combiners, _DIVERGENCE_THRESHOLD, sums)
            _initialize_block(workspace, size, context.settings, combiners, tracks_mean)
            window_sum = 0.0 * rate
            noise_variance = rate  # Only its type matters: the first bin sets its value.
            regime = -1
            for window in range(window_count):
                first_bin = context.first_bins[window]
                # Skip the window if every lane has diverged.
                end_bin = context.first_bins[window + 1] if compare_less(window_sum, np.inf) else first_bin
                for bin_index in range(first_bin, end_bin):
                    if context.bin_regimes[bin_index] != regime:
                        regime = context.bin_regimes[bin_index]
                        noise_variance = gather_lanes(context.settings, combiners, _FIRST_NOISE_VARIANCE + regime, sums)
                    for k in range(size * size):
                        column = bin_index * size * size + k
                        workspace.regressor_covariance[k] = gather_lanes(covariances, member_sets, column, sums)
                    for i in range(size):
                        workspace.input_vector[i] = gather_lanes(input_vectors, member_sets, bin_index * size + i, sums)
                    base_error = gather_lanes(base_errors, member_sets, bin_index, sums)
                    for _ in range(context.bin_edges[bin_index], context.bin_edges[bin_index + 1]):
                        emse = _compute_error(workspace, size, base_error, tracks_mean)
                        window_sum += _clamp_error(emse, divergence_threshold)
                        _update_gain(workspace, size, has_inverse_gain, rate)
                        _advance_moments(workspace, size, emse + noise_variance, context.real_indicator, tracks_mean)
                        if has_one_weight:
                            variance = real(workspace.weight_covariance[0])
                            if not tracks_mean:
                                variance = variance - abs2(workspace.input_vector[0])
                            workspace.weight_covariance[0] = maximum(0.0, variance)
                        elif not tracks_mean:
                            # The last two views are no longer needed at this step, and serve as scratch memory.
                            subtract_and_clip(
                                workspace.weight_covariance,
                                workspace.input_vector,
                                workspace.mean_increment,
                                workspace.decayed_covariance,
                                size,
                            )
                sums[block * window_count + window] = window_sum
                window_sum = where(window_sum < np.inf, 0.0, window_sum)  # A diverged lane stays infinite.

    return compile_kernel(run_covariance, is_complex, has_one_weight)


@synchronized_cache
def compile_trace_kernel() -> Any:
    """Compile the recursion of the `trace` theory, and return the kernel `run_trace`."""
    lane_count = get_lane_count(True)

    def run_trace(context: RecursionContext, terms: Floats) -> None:
        """Write the curve of each combiner to `context.window_sums_address`.

        Args:
            context: The combiners, the timeline and the buffers.
            terms: [member set, bin · 4]; tr R, tr R², J_o and ‖Δ‖² of each bin.
        """
        window_count = len(context.first_bins) - 1
        sums = make_packed_view(context.window_sums_address, 0, 0.0, lane_count)
        for block in range(len(context.combiner_indices)):
            combiners = context.combiner_indices[block]
            member_sets = context.member_set_indices[block]
            mu = gather_lanes(context.settings, combiners, _RATE, sums)
            divergence_threshold = gather_lanes(context.settings, combiners, _DIVERGENCE_THRESHOLD, sums)
            variance = 1 + 0.0 * mu
            window_sum = 0.0 * mu
            noise_variance = mu  # Only its type matters: the first bin sets its value.
            regime = -1
            for window in range(window_count):
                for bin_index in range(context.first_bins[window], context.first_bins[window + 1]):
                    if context.bin_regimes[bin_index] != regime:
                        regime = context.bin_regimes[bin_index]
                        noise_variance = gather_lanes(context.settings, combiners, _FIRST_NOISE_VARIANCE + regime, sums)
                    offset = _TERM_COUNT * bin_index
                    trace = gather_lanes(terms, member_sets, offset + _TRACE, sums)
                    trace_of_square = gather_lanes(terms, member_sets, offset + _TRACE_OF_SQUARE, sums)
                    optimal_error = gather_lanes(terms, member_sets, offset + _OPTIMAL_ERROR, sums)
                    growth = (
                        1 - 2 * mu * trace + mu * mu * (trace * trace + (1 + context.real_indicator) * trace_of_square)
                    )
                    gradient_noise = mu * mu * trace * (optimal_error + noise_variance)
                    forcing = gradient_noise - gather_lanes(terms, member_sets, offset + _SQUARED_DRIFT, sums)
                    for _ in range(context.bin_edges[bin_index], context.bin_edges[bin_index + 1]):
                        window_sum += _clamp_error(optimal_error + variance * trace, divergence_threshold)
                        variance = maximum(0.0, growth * variance + forcing)
                sums[block * window_count + window] = window_sum
                window_sum = where(window_sum < np.inf, 0.0, window_sum)  # A diverged lane stays infinite.

    return compile_kernel(run_trace)
