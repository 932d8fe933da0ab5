"""Predict a mixture's learning curve from its normal equations.

With G the rule's gain matrix, the covariance V of the weights follows

    V ← (I − GR) V (I − GR)ᴴ + G [R (emse + σ²) + c R V R] G + extra

    paper   emse = J_o + tr(RV);   V(0) = I/q;  extra = −ΔΔᴴ, then clipped    (10), (12), (16), (17)
    lag     emse = J(b) + tr(RV);  V(0) = 0;    extra = c G h hᴴ G,  h = p − Rb,  b ← b + G h
    trace   `paper` with V as one number and tr(AB) as tr(A) tr(B)             (18)

A curve is +inf from the window in which it reaches the divergence threshold, and NaN if the rule has no G.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixture.graph.stages import StageTable
from mixture.graph.timeline import Timeline
from mixture.simd.lanes import LANE_COUNT
from mixture.simd.vectors import allocate_vectors
from mixture.theory import mixture_kernels
from mixture.theory.normal_equations import NormalEquations
from mixture.types import Floats, Indices

# The kinds of gain matrix: none, G = μI, and G = Φ⁻¹.
NO_GAIN, STEP_GAIN, INVERSE_GAIN = range(3)

_GAIN_KINDS = {None: NO_GAIN, "step": STEP_GAIN, "inverse": INVERSE_GAIN}


class CombinerBatch(NamedTuple):
    """Combiners with the same field, constraint and member count.

    Attributes:
        member_set_index: [combiner], in ascending order; the index into the first axis of the normal equations.
        gain_kind: [combiner]; `NO_GAIN`, `STEP_GAIN` or `INVERSE_GAIN`.
        parameters: [combiner, parameter]; starts with μ for `STEP_GAIN`, and with λ and δ for `INVERSE_GAIN`.
        noise_variances: [combiner, regime]; σ².
        divergence_thresholds: [combiner].
        initial_weights: [combiner, q]; as coordinates of the equations' basis.
        is_complex: Whether the signal is complex.
    """

    member_set_index: Indices
    gain_kind: Indices
    parameters: Floats
    noise_variances: Floats
    divergence_thresholds: Floats
    initial_weights: Floats
    is_complex: bool

    @property
    def real_indicator(self) -> float:
        """The c of the equations: 1 for real data and 0 for complex data."""
        return 0.0 if self.is_complex else 1.0

    @property
    def step_sizes(self) -> Floats:
        """μ as [combiner]; NaN unless G = μI."""
        return np.where(self.gain_kind == STEP_GAIN, self.parameters[:, 0], np.nan)


def get_gain_kinds(stages: StageTable, clip_limits: Floats) -> Indices:
    """Get the kind of gain matrix of each combiner.

    Args:
        stages: The combiners.
        clip_limits: [combiner, 2]; the limits of the weights. The recursions do not cover finite limits.

    Returns:
        [combiner]; `NO_GAIN`, `STEP_GAIN` or `INVERSE_GAIN`.
    """
    gain_kinds = np.array([_GAIN_KINDS[rule.mixture_gain] for rule in stages.rules])[stages.rule_index]
    return np.where(np.isinf(clip_limits).all(axis=1), gain_kinds, NO_GAIN)


def predict_paper(equations: NormalEquations, combiners: CombinerBatch, timeline: Timeline) -> Floats:
    """Predict learning curves with the `paper` theory, which assumes that the mean weight is β_o.

    Args:
        equations: Of each member set and bin.
        combiners: The combiners on those member sets.
        timeline: With the changes of their signals.

    Returns:
        [combiner, window]; the excess error.
    """
    drift = equations.compute_weight_drift(timeline)
    return _run_covariance_recursion(
        equations.covariance, drift, equations.optimal_error, combiners, timeline, tracks_mean=False
    )


def predict_lag(equations: NormalEquations, combiners: CombinerBatch, timeline: Timeline) -> Floats:
    """Predict learning curves with the `lag` theory, which tracks the mean weight from its initial value.

    Args:
        equations: Of each member set and bin.
        combiners: The combiners on those member sets.
        timeline: With the changes of their signals.

    Returns:
        [combiner, window]; the excess error.
    """
    return _run_covariance_recursion(
        equations.covariance, equations.cross_correlation, equations.target_power, combiners, timeline, tracks_mean=True
    )


def predict_trace(equations: NormalEquations, combiners: CombinerBatch, timeline: Timeline) -> Floats:
    """Predict learning curves with the `trace` theory, the scalar approximation of `paper`.

    Args:
        equations: Of each member set and bin.
        combiners: The combiners on those member sets.
        timeline: With the changes of their signals.

    Returns:
        [combiner, window]; the excess error. NaN unless G = μI.
    """
    eigenvalues = equations.eigenvalues
    squared_drift = (abs(equations.compute_weight_drift(timeline)) ** 2).sum(axis=-1)
    terms = [eigenvalues.sum(axis=-1), (eigenvalues**2).sum(axis=-1), equations.optimal_error, squared_drift]
    curves = np.full((len(combiners.member_set_index), timeline.window_count), np.nan)
    indices = np.flatnonzero(combiners.gain_kind == STEP_GAIN)
    if len(indices):
        table = _flatten_rows(np.stack(terms, axis=-1))
        curves[indices] = _run_kernel(mixture_kernels.compile_trace_kernel(), 1, combiners, indices, timeline, table)
    return curves


def predict_steady_state(regressor_power: Floats, optimal_error: Floats, combiners: CombinerBatch) -> Floats:
    """Predict the steady state of combiners with one adapted weight: J_o + μR (J_o + σ²) / (2 − kμR).

    Args:
        regressor_power: [combiner]; the final R.
        optimal_error: [combiner]; the final J_o.
        combiners: The combiners.

    Returns:
        [combiner, 2]; equation (14), with k = 2 + c, and equation (15), with k = 1. A value is +inf if the denominator
        is not positive, and NaN unless G = μI.
    """
    rate = (combiners.step_sizes * regressor_power)[:, None]
    denominator = 2 - np.array([2 + combiners.real_indicator, 1]) * rate
    optimal_mse = optimal_error[:, None] + combiners.noise_variances[:, -1:]
    return np.where(denominator <= 0, np.inf, optimal_error[:, None] + rate * optimal_mse / denominator)


def _run_covariance_recursion(
    covariance: NDArray[Any],
    input_vectors: NDArray[Any],
    base_errors: Floats,
    combiners: CombinerBatch,
    timeline: Timeline,
    *,
    tracks_mean: bool,
) -> Floats:
    """Run `lag` on R, p and D if `tracks_mean`, and otherwise `paper` on R, Δ and J_o."""
    curves = np.full((len(combiners.member_set_index), timeline.window_count), np.nan)
    weight_count = input_vectors.shape[-1]
    tables = [_flatten_rows(array) for array in (covariance, input_vectors, base_errors)]
    for gain_kind in (STEP_GAIN, INVERSE_GAIN):
        indices = np.flatnonzero(combiners.gain_kind == gain_kind)
        if len(indices):
            kernel = mixture_kernels.compile_covariance_kernel(np.iscomplexobj(input_vectors), weight_count == 1)
            arguments = (*tables, weight_count, tracks_mean, gain_kind == INVERSE_GAIN)
            curves[indices] = _run_kernel(kernel, weight_count, combiners, indices, timeline, *arguments)
    return curves


def _flatten_rows(array: NDArray[Any]) -> NDArray[Any]:
    """A contiguous table with one row for each member set."""
    return np.ascontiguousarray(array).reshape(len(array), -1)


def _allocate_aligned(length: int) -> Floats:
    """`length` zeros at an address that is aligned for SIMD access."""
    vector_count = (length + LANE_COUNT - 1) // LANE_COUNT
    return allocate_vectors(vector_count).ravel()[:length]


def _run_kernel(
    kernel: Any, weight_count: int, combiners: CombinerBatch, indices: Indices, timeline: Timeline, *arguments: Any
) -> Floats:
    """Call `kernel(context, *arguments)` on the combiners `indices`, and return their curves as [index, window]."""
    lane_count = mixture_kernels.get_lane_count(weight_count == 1)
    # The last combiner is repeated in the unused lanes of the last block.
    lane_combiners = np.pad(indices, (0, -len(indices) % lane_count), "edge").reshape(-1, lane_count)
    window_sums = _allocate_aligned(lane_combiners.size * timeline.window_count)
    workspace = _allocate_aligned(2 * mixture_kernels.WORKSPACE_MATRIX_COUNT * weight_count**2 * lane_count)
    settings = mixture_kernels.pack_settings(
        combiners.parameters, combiners.divergence_thresholds, combiners.noise_variances, combiners.initial_weights
    )
    context = mixture_kernels.RecursionContext(
        combiner_indices=lane_combiners,
        member_set_indices=combiners.member_set_index[lane_combiners],
        settings=settings,
        real_indicator=combiners.real_indicator,
        bin_edges=timeline.bin_edges,
        first_bins=timeline.first_bins,
        bin_regimes=timeline.bin_regimes,
        workspace_address=workspace.ctypes.data,
        window_sums_address=window_sums.ctypes.data,
    )
    kernel(context, *arguments)
    block_sums = window_sums.reshape(len(lane_combiners), -1, lane_count)
    combiner_sums = block_sums.transpose(0, 2, 1).reshape(lane_combiners.size, -1)
    curves: Floats = combiner_sums[: len(indices)] / np.diff(timeline.window_edges)
    return curves
