"""Whether a cell's standard errors can be trusted, and the caveat to show beside them if not."""

import numpy as np
import xarray as xr

from mixture.statistics.tails import MIN_TRUSTED_TRIALS, is_heavy_tailed

CONDITIONAL_NOTE = "for this recording only"
_UNTRUSTED_NOTE = "not trusted"


def compute_se_trusted(group: xr.Dataset) -> xr.Variable:
    """Read `se_trusted`; or, in a cube of 0.2.0 or earlier, derive it from the last tenth of the run.

    Args:
        group: Any cells of a simulated group.

    Returns:
        bool, over the cell axes.
    """
    if "se_trusted" in group:
        return group["se_trusted"].variable.compute()
    trials = group["trials"].variable
    has_heavy_tails = is_heavy_tailed(group["emse_final_se"].variable / group["emse_final"].variable, trials)
    is_trusted: xr.Variable = (trials >= MIN_TRUSTED_TRIALS) & (group["p_diverged"].variable == 0) & ~has_heavy_tails
    return is_trusted


def compute_curve_se_trusted(group: xr.Dataset) -> xr.Variable:
    """Find the windows in which `emse_se` can be trusted. A transient can have heavy tails of its own.

    Args:
        group: Cells with `emse` and `emse_se`.

    Returns:
        bool, over the cell axes and `t`.
    """
    has_heavy_tails = is_heavy_tailed(group["emse_se"].variable / group["emse"].variable, group["trials"].variable)
    is_trusted: xr.Variable = ~has_heavy_tails & compute_se_trusted(group)
    return is_trusted


def describe_standard_error(cell: xr.Dataset, *, of_curve: bool = False) -> str:
    """State what limits the standard errors of a cell, or of any member of a family.

    Args:
        cell: One cell of a simulated group.
        of_curve: Whether it is `emse_se` that is shown, rather than `emse_final_se`.

    Returns:
        The caveats, separated by semicolons; empty if there are none.
    """
    is_trusted = compute_curve_se_trusted(cell) if of_curve else compute_se_trusted(cell)
    notes = []
    if (~is_trusted & (cell["trials"].variable > 0)).any():
        if of_curve and np.any(cell["p_diverged"] > 0):
            # A curve's label already gives the fraction of diverged trials.
            notes.append(_UNTRUSTED_NOTE)
        else:
            notes.append(f"{_UNTRUSTED_NOTE}: {_describe_untrusted_cause(cell)}")
    if "se_conditional" in cell and cell["se_conditional"].any():
        notes.append(CONDITIONAL_NOTE)
    return "; ".join(notes)


def _describe_untrusted_cause(cell: xr.Dataset) -> str:
    trials = cell["trials"].variable
    if np.any(cell["p_diverged"] > 0):
        return "trials diverged"
    if ((trials > 0) & (trials < MIN_TRUSTED_TRIALS)).any():
        return f"fewer than {MIN_TRUSTED_TRIALS} trials"
    if (compute_se_trusted(cell) | (trials == 0)).all():
        return "heavy tails in some windows"
    return "heavy tails"
