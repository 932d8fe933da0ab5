"""Classify the agreement of each theory with the simulation, for cells that are in memory."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mixture.statistics.tails import MIN_TRUSTED_TRIALS, is_heavy_tailed
from mixture.theory.modes import MAX_COLORED_TAPS
from mixture.types import Booleans, Floats
from sweeps.analysis import gaps
from sweeps.analysis.reasons import ReasonCode
from sweeps.schema.cube_info import CubeInfo

FALSE_ALARM_PROBABILITY = 1e-3
"""The probability, for one cell and theory, that noise alone gives `differs` when the true gap is the tolerance."""

_AGREEMENT_STANDARD_ERRORS = 2
"""A theory agrees if its gap is within the tolerance by this many standard errors."""


@np.errstate(invalid="ignore", divide="ignore")
def classify_agreement(
    cells: xr.Dataset, axes: list[str], theories: list[str], on: str, tolerance: float
) -> dict[str, NDArray[Any]]:
    """Measure the gap of each theory in each cell, and find the reason for its verdict.

    Args:
        cells: Cells of one group, in memory, with all of the group's theories.
        axes: The cell axes, in the order of the results.
        theories: The theories to classify.
        on: `"emse"` or `"mse"`.
        tolerance: The largest gap that counts as agreement, in dB.

    Returns:
        `reason_code`, `rms_db`, `worst_db`, `worst_t`, `parts_at` and `blows_up_at`, each [*axes, theory].
    """
    coverage_conditions = _evaluate_coverage(cells, axes, theories)
    cells = cells.sel(theory=theories)
    steps = cells["t"].values
    trials = _broadcast_scalars(cells["trials"].variable, axes)
    gap = _broadcast_curves(gaps.compute_gap_db(cells, on), axes)
    gap_size = abs(gap)
    error = _broadcast_curves(gaps.compute_standard_error_db(cells, on), axes)
    emse_error = error
    if on != "emse":
        emse_error = _broadcast_curves(gaps.compute_standard_error_db(cells, "emse"), axes)
    exceeds_tolerance = gap_size - _compute_critical_values(trials, len(steps))[..., None] * error > tolerance
    is_predicted_infinite = np.isposinf(_broadcast_curves(cells["emse_theory"].variable, axes))

    ever_exceeds_tolerance = exceeds_tolerance.any(axis=-1)
    predicts_divergence = is_predicted_infinite.any(axis=-1)
    p_diverged = _broadcast_scalars(cells["p_diverged"].variable, axes)
    has_enough_trials = trials >= MIN_TRUSTED_TRIALS
    has_heavy_tails = is_heavy_tailed(np.fmax.reduce(emse_error, axis=-1) / gaps.DB_PER_RATIO, trials)
    if "se_trusted" in cells:
        # The curves cannot show outliers that no trial has drawn, but `se_trusted` accounts for them.
        may_lack_outliers = CubeInfo.find_noise_outliers(cells) & ~cells["se_trusted"].variable
        has_heavy_tails = has_heavy_tails | _broadcast_scalars(may_lack_outliers, axes)
    assumes_independence = _broadcast_scalars(CubeInfo.find_delay_lines(cells), axes) & _find_model(theories)
    conditions = coverage_conditions | {
        ReasonCode.NO_MEMBER: (trials == 0) & _broadcast_scalars(cells["computed"].variable, axes),
        ReasonCode.NOT_COMPUTED: trials == 0,
        ReasonCode.PREDICTED_DIVERGENCE_ALL_DIVERGED: predicts_divergence & (p_diverged == 1),
        ReasonCode.PREDICTED_DIVERGENCE_SOME_DIVERGED: predicts_divergence & (p_diverged > 0),
        ReasonCode.PREDICTED_DIVERGENCE_HEAVY_TAILS: predicts_divergence & has_heavy_tails,
        ReasonCode.ALL_DIVERGED: (p_diverged == 1) & has_enough_trials,
        ReasonCode.DELAY_LINE_BURSTS: assumes_independence & has_enough_trials & (has_heavy_tails | (p_diverged > 0)),
        ReasonCode.SOME_DIVERGED: p_diverged > 0,
        ReasonCode.TOO_FEW_TRIALS: ~has_enough_trials,
        ReasonCode.HEAVY_TAILS: has_heavy_tails,
        ReasonCode.PREDICTED_DIVERGENCE_STABLE: predicts_divergence,
        ReasonCode.DELAY_LINE_EXCEEDS_TOLERANCE: assumes_independence & ever_exceeds_tolerance,
        ReasonCode.EXCEEDS_TOLERANCE: ever_exceeds_tolerance,
        # Agreement must hold in every window, so it needs no correction for their number.
        ReasonCode.WITHIN_TOLERANCE: (gap_size + _AGREEMENT_STANDARD_ERRORS * error <= tolerance).all(axis=-1),
        ReasonCode.MONTE_CARLO_ERROR: np.ones((), bool),
    }
    ordered_conditions = np.stack(np.broadcast_arrays(*(conditions[code] for code in ReasonCode)))

    rms_gap = np.sqrt((gap**2).mean(axis=-1))
    worst_window = gap_size.argmax(axis=-1)
    return {
        "reason_code": ordered_conditions.argmax(axis=0).astype(np.int8),
        "rms_db": np.where(predicts_divergence, np.inf, rms_gap),  # Also where every trial diverged.
        "worst_db": np.take_along_axis(gap, worst_window[..., None], axis=-1)[..., 0],
        "worst_t": np.where(np.isnan(rms_gap), np.nan, steps[worst_window]),
        "parts_at": np.where(ever_exceeds_tolerance, steps[exceeds_tolerance.argmax(axis=-1)], np.nan),
        "blows_up_at": np.where(predicts_divergence, steps[is_predicted_infinite.argmax(axis=-1)], np.nan),
    }


def _evaluate_coverage(cells: xr.Dataset, axes: list[str], theories: list[str]) -> dict[ReasonCode, Booleans]:
    """Evaluate the conditions under which a theory makes no prediction, each broadcastable to [*axes, theory]."""
    has_prediction = cells["emse_theory"].isel(t=0).notnull()
    is_missing = ~_broadcast_scalars(has_prediction.sel(theory=theories).variable, axes)
    has_model = _broadcast_scalars(has_prediction.sel(theory="model").variable, axes)
    # The other theories use simulated moments, so they need only the mixture's own rule to be covered.
    has_other_theory = _broadcast_scalars(has_prediction.drop_sel(theory="model").any("theory").variable, axes)
    if "emse_optimal" in cells:
        has_moments = ~np.isnan(_broadcast_scalars(cells["emse_optimal"].variable.isel(t=0), axes))
    else:
        has_moments = _broadcast_scalars(cells["trials"].variable, axes) > 0
    is_too_long = _broadcast_scalars(CubeInfo.from_group(cells).find_longer_than(cells, MAX_COLORED_TAPS), axes)
    is_missing_model = is_missing & _find_model(theories)
    return {
        ReasonCode.CLIPPED_WEIGHTS: is_missing & CubeInfo.has_clipped_weights(cells),
        ReasonCode.TOO_MANY_TAPS: is_missing_model & is_too_long,
        ReasonCode.UNSUPPORTED_MEMBERS: is_missing_model & has_other_theory,
        ReasonCode.UNSUPPORTED_RULE: is_missing & (has_moments | ~has_model),
        ReasonCode.NO_MOMENTS: is_missing,
    }


def _compute_critical_values(trials: NDArray[np.int64], window_count: int) -> Floats:
    """Compute the standard errors by which a gap must exceed the tolerance: Student's t, with Bonferroni's bound."""
    from scipy.special import stdtrit

    distinct_trials, indices = np.unique(trials, return_inverse=True)
    degrees_of_freedom = np.maximum(distinct_trials - 1, 1)
    critical_values: Floats = -stdtrit(degrees_of_freedom, FALSE_ALARM_PROBABILITY / (2 * window_count))
    return critical_values[indices.reshape(trials.shape)]


def _find_model(theories: list[str]) -> Booleans:
    """Mask the theory `model`, [theory]."""
    return np.array([theory == "model" for theory in theories])


def _broadcast_curves(variable: xr.Variable, axes: list[str]) -> NDArray[Any]:
    """Convert to an array that broadcasts to [*axes, theory, t]."""
    return np.asarray(variable.set_dims([*axes, "theory", "t"]))


def _broadcast_scalars(variable: xr.Variable, axes: list[str]) -> NDArray[Any]:
    """Convert to an array that broadcasts to [*axes, theory]."""
    return np.asarray(variable.set_dims([*axes, "theory"]))
