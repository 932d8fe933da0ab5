"""What the charts of the gap between simulation and theory show."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from sweeps.analysis import gaps
from sweeps.analysis.reasons import NOT_APPLICABLE
from sweeps.analysis.reliability import describe_standard_error
from sweeps.analysis.selection import Groups
from sweeps.common.errors import InputError, format_suggestion
from sweeps.schema.labels import is_numeric
from sweeps.views.curve_data import BAND_STANDARD_ERRORS, to_series_columns


def build_gap_data(cell: xr.Dataset, theories: Sequence[str], on: str, tolerance: float) -> xr.Dataset:
    """Compute a cell's simulation minus each theory over time, in dB.

    Args:
        cell: One cell of a simulated group from `select_groups`; for a family, optionally with all members.
        theories: The theories to include. Those that the group lacks are skipped.
        on: The variable to compare, "emse" or "mse".
        tolerance: The largest gap that counts as agreement, in dB.

    Returns:
        A Dataset over `t`, whose attribute `band_note` says what limits the band, if anything. Its variables are:

        - `gap` [t, series, theory]: NaN where a theory does not apply, and -inf from where it diverges.
        - `half_width` [t]: `tolerance` plus the half-width of the simulation's 95% band.
        - `gap_terms` [t, term]: the gap of the `paper` theory by cause, if it is included and known.
    """
    available_theories = cell["theory"].values.tolist()
    theories = [theory for theory in theories if theory in available_theories]
    theory_indices = [available_theories.index(theory) for theory in theories]
    gap = gaps.compute_gap_db(cell, on).transpose("t", ..., "theory").values
    gap = gap.reshape(cell.sizes["t"], -1, len(available_theories))[..., theory_indices]
    standard_error = np.fmax.reduce(to_series_columns(gaps.compute_standard_error_db(cell, on)), axis=1)

    coordinates = {"t": cell["t"].values, "theory": theories}
    variables: dict[str, Any] = {
        "gap": (("t", "series", "theory"), gap),
        "half_width": ("t", tolerance + BAND_STANDARD_ERRORS * standard_error),
    }
    if "paper" in theories:
        terms = to_series_columns(gaps.compute_gap_terms_db(cell, on))
        if np.isfinite(terms).any():
            coordinates["term"] = cell["term"].values
            variables["gap_terms"] = (("t", "term"), terms)
    return xr.Dataset(variables, coordinates, {"band_note": describe_standard_error(cell, of_curve=True)})


def build_gap_map_panels(groups: Groups, x: str, y: str) -> list[xr.Dataset]:
    """Compute the RMS gap over two axes, for each group that has both and each theory that applies to it.

    Args:
        groups: The groups of a result of `sweeps.compare`, by name.
        x: The horizontal axis.
        y: The vertical axis.

    Returns:
        A Dataset for each panel, with `rms_db` and `p_diverged` [y, x], each the maximum over any other axes. The
        attributes are `group`, its group's name, and `title`.

    Raises:
        InputError: `x` or `y` is not a free axis, they are the same, or there is no panel to draw.
    """
    free_axes = dict.fromkeys(axis for group in groups.values() for axis in group["p_diverged"].dims)
    for axis in (x, y):
        if axis not in free_axes:
            raise InputError(f"{axis!r} is not a free axis of this comparison. {format_suggestion(axis, free_axes)}")
    if x == y:
        raise InputError(f"A map needs two different axes, but x and y are both {x!r}.")
    panels = []
    for name, group in groups.items():
        if not {x, y} <= set(group["p_diverged"].dims):
            continue
        for theory in group["theory"].values:
            cells = group.sel(theory=theory)
            if (cells["verdict"] != NOT_APPLICABLE).any():
                panels.append(_build_gap_map_panel(name, cells, x, y))
    if not panels:
        raise InputError(f"No selected group both varies over x={x!r} and y={y!r} and has a theory.")
    return panels


def _build_gap_map_panel(name: str, cells: xr.Dataset, x: str, y: str) -> xr.Dataset:
    """Reduce one group's comparison with one theory to its worst cell at each x and y."""
    other_axes = [str(axis) for axis in cells["p_diverged"].dims if axis not in (x, y)]
    title = f"{name}: {cells['theory'].item()}"
    varying_axes = [axis for axis in other_axes if cells.sizes[axis] > 1]
    if varying_axes:
        title += f"\nworst over {', '.join(varying_axes)}"
    ordered = cells[["rms_db", "p_diverged"]].sortby([axis for axis in (x, y) if is_numeric(cells[axis])])
    return ordered.max(other_axes).transpose(y, x).assign_attrs(group=name, title=title)
