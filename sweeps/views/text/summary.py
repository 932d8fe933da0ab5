"""The summary that ends a run or `sweeps apply`."""

import numpy as np
import xarray as xr

from sweeps.analysis.gaps import DB_PER_RATIO
from sweeps.analysis.reliability import describe_standard_error
from sweeps.analysis.selection import fill_missing_variables, get_cell_axes, select_groups, to_decibels
from sweeps.analysis.stability import UNPROVEN_BOUND_NOTE, has_unproven_bounds
from sweeps.common.formats import format_count, format_percentage, format_table
from sweeps.schema.cube_info import CubeInfo, get_coordinate_name
from sweeps.schema.labels import format_cell_labels
from sweeps.views.captions import format_headline, format_stage

_MAX_LISTED_CELLS = 4
_COLUMNS = ("group", "setting", "cell", "final", "diverged", "settled", "reliability")
_HEADINGS = {
    "setting": "setting",
    "cell": "cell",
    "diverged": "diverged",
    "settled": "settled",
    "reliability": "the s.e. is",
}
_FINAL_HEADINGS = {"emse": "final EMSE ± s.e.", "emse_theory": "last predicted EMSE", "erle": "final ERLE"}
"""By the cube's default variable."""

_Row = dict[str, str]
"""The text of some of `_COLUMNS`."""


def format_summary(cube: xr.DataTree) -> str:
    """Summarize the final error of every group.

    Args:
        cube: A whole cube: a simulation, theory only, or a recording.

    Returns:
        A headline, a table and notes. A group of up to 4 cells has a row for each, and a larger one has a row of
        ranges and a note on its best cell. Columns that are empty for this kind of cube are left out.
    """
    info = CubeInfo(cube)
    rows = [_HEADINGS | {"final": _FINAL_HEADINGS[info.default_variable]}]
    notes = []
    groups = select_groups(cube)
    for name, group in groups.items():
        results = _load_final_results(name, group, info)
        if results["is_present"].sum() <= _MAX_LISTED_CELLS:
            for indices in np.argwhere(results["is_present"].values):
                indexer = dict(zip(get_cell_axes(group), indices, strict=True))
                rows.append(_build_cell_row(name, group.isel(indexer), results.isel(indexer), list(indexer), info))
        else:
            rows.append(_build_range_row(name, results, info))
            notes += _describe_best_cell(name, results, info)
        notes += _describe_error_floor(name, group)
        if not info.has_trials and has_unproven_bounds(group):
            notes.append(UNPROVEN_BOUND_NOTE)

    if info.is_recording:
        notes = [*cube.attrs.get("notices", []), *notes, *_describe_silence(next(iter(groups.values())))]
    elif any((group["p_diverged"].values > 0).any() for group in groups.values()):
        steps = cube.attrs["steps"]
        notes.insert(
            0, f"Where trials diverged within the {steps:,} steps, the curves average only those that did not."
        )

    table = [[row.get(column, "") for column in _COLUMNS] for row in rows]
    lines = [format_headline(cube), "", *format_table(table)]
    if notes:
        lines += ["", *dict.fromkeys(notes)]
    return "\n".join(lines)


def _load_final_results(name: str, group: xr.Dataset, info: CubeInfo) -> xr.Dataset:
    """Read, for each cell, `final`, its divergence, and `is_present`: whether it has a result to report."""
    if info.is_recording:
        results = group[["diverged_at"]].assign(final=group["erle_final"], is_present=group["trials"] > 0)
    elif info.has_trials:
        results = group[["p_diverged", "settled"]].assign(final=group["emse_final"]).compute()
        results["is_present"] = results["p_diverged"].notnull()
    else:
        final = fill_missing_variables(group)["emse_theory"].sel(theory="model").isel(t=-1)
        results = group[["p_diverged", "settled"]].assign(final=final, is_present=_find_existing_members(name, group))
    return results.compute()


def _find_existing_members(name: str, group: xr.Dataset) -> xr.DataArray:
    """Return a mask of the cells, without those of a family that lie beyond its `count`."""
    mask = xr.ones_like(group["computed"])
    count_name = get_coordinate_name(name, "count")
    if count_name in group and "member" in mask.dims:
        return mask & (group["member"] < group[count_name])
    return mask


def _build_cell_row(name: str, cell: xr.Dataset, results: xr.Dataset, axes: list[str], info: CubeInfo) -> _Row:
    final = results["final"].item()
    row = {
        "group": name,
        "setting": format_stage(name, cell),
        "cell": format_cell_labels(cell, axes),
        "final": _format_final_value(final, info),
    }
    if info.is_recording:
        sample = results["diverged_at"].item()
        row["diverged"] = "no" if np.isnan(sample) else f"at sample {sample:,.0f}"
    elif info.has_trials:
        row["diverged"] = format_percentage(results["p_diverged"].item())
        row["settled"] = "yes" if results["settled"] else "no"
        standard_error = cell["emse_final_se"].values.item()
        if not np.isnan(standard_error):
            row["reliability"] = describe_standard_error(cell)
            if final > 0:
                row["final"] += f" ± {DB_PER_RATIO * standard_error / final:.3f}"
    return row


def _build_range_row(name: str, results: xr.Dataset, info: CubeInfo) -> _Row:
    row = {"group": name, "setting": format_count(int(results["is_present"].sum()), "cell"), "final": "none"}
    final = results["final"]
    if final.count():
        minimum = _format_final_value(float(final.min()), info)
        row["final"] = f"{minimum} to {_format_final_value(float(final.max()), info)}"
    if info.is_recording:
        samples = results["diverged_at"]
        row["diverged"] = "no"
        if samples.count():
            cells = format_count(int(samples.count()), "cell")
            row["diverged"] = f"in {cells}, first at sample {float(samples.min()):,.0f}"
    elif info.has_trials:
        fractions = results["p_diverged"]
        row["diverged"] = "0%"
        if fractions.max() > 0:
            cells = format_count(int((fractions > 0).sum()), "cell")
            row["diverged"] = f"in {cells}, up to {format_percentage(float(fractions.max()))}"
        row["settled"] = f"{int(results['settled'].sum()):,}"
    return row


def _describe_best_cell(name: str, results: xr.Dataset, info: CubeInfo) -> list[str]:
    """Return a note on the cell with the highest ERLE, or with the lowest EMSE and no divergence, if there is one."""
    final = results["final"]
    if info.is_recording:
        cost = -final
        subject = f"Highest for {name}"
    else:
        cost = final.where(~(results["p_diverged"] > 0) & np.isfinite(final))
        subject = f"Lowest for {name}, {'with no divergence' if info.has_trials else 'as predicted'}"
    if cost.isnull().all():
        return []
    best = results.isel(cost.argmin(...))
    labels = format_cell_labels(best, map(str, final.dims))
    note = f"{subject}: {_format_final_value(best['final'].item(), info)} at {labels}"
    if info.has_trials and not info.is_recording and not best["settled"]:
        note += " (not settled)"
    return [note]


def _describe_error_floor(name: str, group: xr.Dataset) -> list[str]:
    """Return a note if the filter is shorter than the system in some cell."""
    if "emse_floor" not in group:
        return []
    all_floors = group["emse_floor"].values
    floors = all_floors[all_floors > 0]
    if not len(floors):
        return []
    levels = " to ".join(dict.fromkeys([_format_power(floors.min()), _format_power(floors.max())]))
    condition = "shorter than the system"
    if floors.size < all_floors.size:
        condition = f"where it is {condition}"
    return [f"{name}, {condition}, has an error floor of {levels}: the tail that it cannot model."]


def _describe_silence(group: xr.Dataset) -> list[str]:
    """Return a note if the desired signal is 0 throughout the windows that `erle_final` averages."""
    if group["desired_power"].isel(t=slice(-group.sizes["t"] // 10, None)).any():
        return []
    return ["The recording's last tenth is silent. Choose a span with `sweeps query --over`."]


def _format_final_value(value: float, info: CubeInfo) -> str:
    """Format a recording's ERLE, which is in dB, or else an EMSE, which is a power."""
    if np.isnan(value):
        return "none"
    return f"{value:.2f} dB" if info.is_recording else _format_power(value)


def _format_power(power: float) -> str:
    return "divergence" if power == np.inf else f"{to_decibels(power):.2f} dB"
