"""What a chart over time shows for one cell, computed once for the static and the interactive renderer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from sweeps.analysis.reliability import describe_standard_error
from sweeps.analysis.selection import fill_missing_variables, get_noise_power, to_decibels
from sweeps.analysis.stability import has_unproven_bounds
from sweeps.schema.cube_info import CubeInfo

AXIS_LABELS = {
    "emse": "excess MSE (dB)",
    "mse": "MSE (dB)",
    "msd": "mean-square deviation (dB)",
    "weight": "mixture weight",
    "erle": "echo-return-loss enhancement (dB)",
}
"""The label of the y axis, for each variable that can be drawn over time."""

BAND_STANDARD_ERRORS = 1.96
"""The half-width of a 95% band."""

_MIN_BAND_RATIO = 1e-3
"""The least ratio of a band's lower edge to the mean. A power of 0 or less has no value in dB."""

_SERIES_DIMS = ("t", "series")


def build_curve_data(
    cell: xr.Dataset, show: str, theories: Sequence[str] = (), *, include_members: bool = False
) -> xr.Dataset:
    """Compute a cell's learning curve, its 95% band and its predictions, all in dB.

    Args:
        cell: One cell of a group from `select_groups`; for a family, optionally with all members.
        show: "emse", "mse" or "msd"; for a recording, "erle" or "mse".
        theories: The theories to include. Those that the group lacks are skipped.
        include_members: Whether to add the curves of a simulated mixture's members.

    Returns:
        A Dataset over `t`. Its `series` dimension has an entry for each member of a family, and otherwise just one.

        - `simulated` [t, series]: NaN where there is no result.
        - `band_low` and `band_high` [t, series], if `show` has a known standard error.
        - `predicted` [theory, t, series]: +inf from where a theory diverges, and NaN where it does not apply.
        - `has_prediction` bool [theory]: whether the theory predicts a finite power in any window.
        - `divergence_step` [theory]: the first step at which the theory diverges, or NaN.
        - `member_emse` [t, member], if requested.
        - `desired_power` [t], for the `mse` of a recording.

        Its attributes are `x_label` and `y_label`; `trials`, the largest trial count of any series; `is_mixture`;
        `is_recording`; `band_note`, which says what limits the band, if anything; and `is_stability_unknown`, which
        is true if there is neither a trial nor a valid step bound.
    """
    is_recording = CubeInfo.from_group(cell).is_recording
    is_mixture = CubeInfo.is_mixture(cell)
    cell = fill_missing_variables(cell)
    trials = int(cell["trials"].values.max())
    mean = to_series_columns(cell[show])
    theories = [theory for theory in theories if theory in cell["theory"].values.tolist()]

    coordinates = {"t": cell["t"].values, "theory": theories}
    variables: dict[str, Any] = {"simulated": (_SERIES_DIMS, mean if show == "erle" else to_decibels(mean))}
    variables |= _compute_predictions(cell, show, theories, mean.shape)
    band = {} if is_recording else _compute_band(cell, show, mean)
    variables |= band
    if is_recording and show == "mse":
        variables["desired_power"] = ("t", to_decibels(cell["desired_power"].values))
    if include_members and is_mixture and not is_recording:
        coordinates["member"] = cell["member"].values
        variables["member_emse"] = (("t", "member"), to_decibels(np.einsum("tii->ti", cell["cross_emse"].values)))

    attributes = {
        "x_label": "sample" if is_recording else "step",
        "y_label": AXIS_LABELS[show],
        "trials": trials,
        "is_mixture": is_mixture,
        "is_recording": is_recording,
        "band_note": describe_standard_error(cell, of_curve=True) if band else "",
        "is_stability_unknown": not is_recording and trials == 0 and has_unproven_bounds(cell),
    }
    return xr.Dataset(variables, coordinates, attributes)


def build_weight_data(cell: xr.Dataset) -> xr.Dataset:
    """Compute a mixture's weights over time.

    Args:
        cell: One cell of a mixture from `select_groups`.

    Returns:
        A Dataset of four variables [t, member], for the members that the cell uses: `simulated`, the mean weight;
        `band_low` and `band_high`, one standard deviation from it; and `optimal`. Unknown values are NaN: a recording
        has only `simulated`. The attribute `trials` is the cell's trial count.
    """
    cell = fill_missing_variables(cell)
    mean = to_series_columns(cell["weight"])
    if CubeInfo.from_group(cell).is_recording:
        deviation = np.full_like(mean, np.nan)
        optimal = np.full_like(mean, np.nan)
    else:
        deviation = to_series_columns(cell["weight_variance"]) ** 0.5
        optimal = to_series_columns(cell["weight_optimal"])
    is_used = ~(np.isnan(mean) & np.isnan(optimal)).all(axis=0)
    arrays = {"simulated": mean, "band_low": mean - deviation, "band_high": mean + deviation, "optimal": optimal}
    return xr.Dataset(
        {name: (("t", "member"), values[:, is_used]) for name, values in arrays.items()},
        {"t": cell["t"].values, "member": cell["member"].values[is_used]},
        {"trials": cell["trials"].item()},
    )


def to_series_columns(variable: xr.DataArray | xr.Variable) -> NDArray[np.float64]:
    """Flatten a variable to a column for each line of a chart.

    Args:
        variable: Values over `t` and any other dimensions, such as the members of a family.

    Returns:
        [t, series], where `series` runs over the other dimensions.
    """
    return variable.transpose("t", ...).values.reshape(variable.sizes["t"], -1)


def _compute_band(cell: xr.Dataset, show: str, mean: NDArray[np.float64]) -> dict[str, Any]:
    """Return the variables `band_low` and `band_high`, or nothing if `show` has no known standard error."""
    # The standard error is that of `emse`, which a measured `mse` does not share.
    if show == "msd" or (show == "mse" and CubeInfo.find_measured_mse(cell).any()):
        return {}
    half_width = BAND_STANDARD_ERRORS * to_series_columns(cell["emse_se"])
    if not np.isfinite(half_width).any():
        return {}
    return {
        "band_low": (_SERIES_DIMS, to_decibels(np.maximum(mean - half_width, _MIN_BAND_RATIO * mean))),
        "band_high": (_SERIES_DIMS, to_decibels(mean + half_width)),
    }


def _compute_predictions(
    cell: xr.Dataset, show: str, theories: list[str], series_shape: tuple[int, ...]
) -> dict[str, Any]:
    """Return the variables `predicted`, `has_prediction` and `divergence_step`."""
    power = np.empty((len(theories), *series_shape))
    for index, theory in enumerate(theories):
        power[index] = to_series_columns(cell["emse_theory"].sel(theory=theory))
        if show == "mse":
            power[index] += get_noise_power(cell).values.reshape(-1, 1)
    has_diverged = np.any(np.isinf(power), axis=2)
    first_steps = cell["t"].values[has_diverged.argmax(axis=1)]
    return {
        "predicted": (("theory", *_SERIES_DIMS), to_decibels(power)),
        "has_prediction": ("theory", np.isfinite(power).any(axis=(1, 2))),
        "divergence_step": ("theory", np.where(has_diverged.any(axis=1), first_steps, np.nan)),
    }
