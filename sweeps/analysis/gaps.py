"""The gap between simulation and theory, in dB."""

import numpy as np
import xarray as xr

from mixture.statistics.rounding import ROUNDING_FLOOR
from mixture.types import Floats
from sweeps.analysis.selection import get_noise_power, require_variables, to_decibels
from sweeps.common.errors import InputError, format_suggestion
from sweeps.schema.cube_info import CubeInfo

DB_PER_RATIO = 10 / np.log(10)
"""The change in dB for a small relative change in a power."""

_COMPARABLE_VARIABLES = ("emse", "mse")


def compute_gap_db(group: xr.Dataset, on: str) -> xr.Variable:
    """Compute simulation minus theory in each window.

    Args:
        group: Cells with `emse` and `emse_theory`.
        on: `"emse"` or `"mse"`.

    Returns:
        The gap in dB, over the cell axes, `t` and `theory`; −inf where a theory predicts divergence.

    Raises:
        InputError: If `on` is invalid, or is `"mse"` under a recorded noise in a cube without `mse`.
    """
    predicted = group["emse_theory"].variable + _compute_offset(group, on)
    gap: xr.Variable = to_decibels(_compute_simulated_power(group, on)) - to_decibels(predicted)
    return gap


def compute_standard_error_db(group: xr.Dataset, on: str) -> xr.Variable:
    """Compute the standard error of the simulated curve in each window.

    Args:
        group: Cells with `emse` and `emse_se`.
        on: `"emse"` or `"mse"`.

    Returns:
        The standard error in dB, over the cell axes and `t`.
    """
    relative_error: xr.Variable = group["emse_se"].variable / _compute_simulated_power(group, on)
    if on == "mse":
        # A measured mse also has the sampling error of the noise power, which at worst is constant over a window.
        noise_error = (2 / group["trials"].variable) ** 0.5
        relative_error = relative_error + noise_error.where(CubeInfo.find_measured_mse(group), 0)
    error: xr.Variable = DB_PER_RATIO * relative_error
    return error


def compute_gap_terms_db(group: xr.Dataset, on: str) -> xr.Variable:
    """Split the gap of the theory `paper` among its terms, in proportion to their powers.

    Args:
        group: Cells of a mixture with `emse`, `emse_theory` and `gap`.
        on: `"emse"` or `"mse"`.

    Returns:
        dB over the cell axes, `t` and `term`. The sum over `term` is the gap.
    """
    offset = _compute_offset(group, on)
    simulated = _compute_simulated_power(group, on)
    relative_excess = (group["emse_theory"].sel(theory="paper").variable + offset) / simulated - 1
    with np.errstate(divide="ignore", invalid="ignore"):
        log_slope = xr.where(relative_excess == 0, 1, np.log1p(relative_excess) / relative_excess)
    # The part of a recorded noise that the weights cancel is one more way in which they depend on the signal.
    noise_coupling = (simulated - (group["emse"].variable + offset)) * (group["term"].variable == "coupling")
    terms: xr.Variable = DB_PER_RATIO * log_slope / simulated * (group["gap"].variable + noise_coupling)
    return terms


@np.errstate(invalid="ignore", divide="ignore")
def split_rms_gap_db(group: xr.Dataset, axes: list[str], on: str) -> Floats:
    """Split the RMS over time of the `paper` gap among its terms, by projecting each on the whole gap.

    Args:
        group: Cells of a mixture with `emse`, `emse_theory` and `gap`.
        axes: The cell axes, in the order of the result.
        on: `"emse"` or `"mse"`.

    Returns:
        dB, [*axes, term]. The sum over `term` is the RMS gap.
    """
    terms = compute_gap_terms_db(group, on).transpose(*axes, "term", "t").values
    total = terms.sum(axis=-2, keepdims=True)
    rms = np.sqrt((total**2).mean(axis=-1))
    projections: Floats = (terms * total).mean(axis=-1) / np.where(rms == 0, 1, rms)
    return projections


def _compute_offset(group: xr.Dataset, on: str) -> xr.Variable:
    """Compute what is added to both excess errors before they are compared: the rounding floor, and σ² for mse."""
    if on not in _COMPARABLE_VARIABLES:
        raise InputError(f"on: theory cannot be compared on {on!r}. {format_suggestion(on, _COMPARABLE_VARIABLES)}")
    # Without noise, a simulated error stops falling at rounding error, and a predicted one does not.
    floor = ROUNDING_FLOOR * group["emse"].variable.isel(t=0)
    return floor + get_noise_power(group) if on == "mse" else floor


def _compute_simulated_power(group: xr.Dataset, on: str) -> xr.Variable:
    """Compute the simulated `emse` or `mse`, plus the rounding floor."""
    simulated: xr.Variable = group["emse"].variable + _compute_offset(group, on)
    if on == "mse" and CubeInfo.find_measured_mse(group).any():
        require_variables(group, ["mse"], "Comparing on mse under a recorded noise")
        simulated = group["mse"].variable + _compute_offset(group, "emse")
    return simulated
