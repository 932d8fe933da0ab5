"""A comparison of theory with simulation, as text and as a table."""

from collections import Counter

import numpy as np
import pandas as pd
import xarray as xr

from sweeps.analysis import patterns
from sweeps.analysis.reasons import AGREES, DIFFERS, VERDICTS, ReasonCode
from sweeps.common.formats import escape_controls, format_count, format_percentage, format_table
from sweeps.schema.labels import format_cell_labels, format_short_label
from sweeps.views.text import tables

_FAILED_ASSUMPTIONS = {
    "lag": "the paper assumes that the mean weight is at its optimum, but it lags behind",
    "variance": "the paper misestimates the weights' variance: it starts it at 1, and assumes Gaussian inputs",
    "coupling": "the paper assumes that the weights are independent of the members' outputs, but they are correlated",
}
"""The explanation of each term of the `paper` theory's gap."""

_GAP_HEADINGS = ("verdict", "RMS gap", "worst", "at step", "exceeds tolerance at")
_STEP_COLUMNS = ("worst_t", "parts_at", "blows_up_at")
_MAX_TRENDS = 4
_NEGLIGIBLE_GAP_DB = 0.1


def format_comparison(comparison: xr.DataTree, top: int) -> str:
    """Format what `sweeps compare` prints.

    Args:
        comparison: A result of `sweeps.compare`.
        top: How many of a group's worst cells to list.

    Returns:
        For a group of one cell, each theory's verdict and gap. For a larger group, the counts of the verdicts, their
        reasons, the worst cells, and the axes along which the gap grows.
    """
    settings = comparison.attrs
    heading = f"{escape_controls(settings['name'])}: simulation minus theory in {settings['on']}"
    if settings["start"]:
        heading += f", from step {settings['start']:,}"
    lines = [f"{heading}; tolerance {settings['tolerance']:g} dB"]
    for path in settings["groups"]:
        group = comparison[path].to_dataset()
        if group["p_diverged"].size == 1:
            lines += ["", path, *_format_single_cell(group.squeeze(group["p_diverged"].dims), settings["steps"])]
        else:
            cell_count = int((group["reason_code"].isel(theory=0) != ReasonCode.NO_MEMBER).sum())
            lines += ["", f"{path}: {format_count(cell_count, 'cell')}", *_format_multiple_cells(group, top)]
    return "\n".join(lines)


def build_comparison_frame(comparison: xr.DataTree) -> pd.DataFrame:
    """Flatten a comparison to a table, for CSV or JSON.

    Args:
        comparison: A result of `sweeps.compare`.

    Returns:
        A row for each group, cell and theory. `split_db` becomes a column for each term, such as `lag_db`.
    """
    groups = {}
    cell_axes: dict[object, None] = {}
    for path in comparison.attrs["groups"]:
        group = comparison[path].to_dataset().reset_coords(drop=True)
        if "split_db" in group:
            terms = group["split_db"].where(group["theory"] == "paper")
            term_columns = {f"{term}_db": terms.sel(term=term, drop=True) for term in group["term"].values.tolist()}
            group = group.drop_dims("term").assign(term_columns)
        groups[path.split("/")[1]] = group
        cell_axes |= dict.fromkeys(group["p_diverged"].dims)
    frame = tables.concatenate_results(groups)
    frame = frame[frame["reason_code"] != ReasonCode.NO_MEMBER].drop(columns="reason_code")
    frame = frame.astype(dict.fromkeys(_STEP_COLUMNS, "Int64"))
    label_columns = ["group", *cell_axes, "theory"]
    return frame[[*label_columns, *(column for column in frame if column not in label_columns)]]


def _format_single_cell(cell: xr.Dataset, step_count: int) -> list[str]:
    """Return a row for each theory, the terms of the paper's gap, and how many trials diverged."""
    rows = [["theory", *_GAP_HEADINGS, "why"]]
    for theory in cell["theory"].values:
        result = cell.sel(theory=theory)
        reason = ReasonCode(result["reason_code"].item())
        rows.append([theory, *_format_gap_columns(result), "" if reason.is_self_evident else reason.text])
    lines = format_table(rows, "  ")
    if "split_db" in cell and np.isfinite(cell["split_db"]).all():
        terms = dict(zip(cell["term"].values, cell["split_db"].values, strict=True))
        total = float(cell["split_db"].sum())
        listed_terms = ", ".join(f"{term} {value:+z.2f}" for term, value in terms.items())
        lines.append(f"  The paper's {total:.2f} dB splits into {listed_terms}.")
        if cell["verdict"].sel(theory="paper").item() != AGREES and total > _NEGLIGIBLE_GAP_DB:
            largest_term = _find_largest_term(cell)
            lines.append(f"  Mostly {largest_term}: {_FAILED_ASSUMPTIONS[largest_term]}.")
    fraction = cell["p_diverged"].item()
    if fraction > 0:
        lines.append(f"  {format_percentage(fraction)} of trials diverged within {step_count:,} steps.")
    return lines


def _format_multiple_cells(group: xr.Dataset, top: int) -> list[str]:
    """Return the verdicts of every theory, then details of the first: `paper` for a mixture, by default."""
    lines = _format_verdict_counts(group)
    results = group.isel(theory=0)
    if (results["verdict"] == AGREES).all():
        return lines
    for section in (_format_worst_cells(results, top), _format_trends(results), _format_largest_terms(results)):
        if section:
            lines += ["", *section]
    return lines


def _format_verdict_counts(group: xr.Dataset) -> list[str]:
    """Return a table of each theory's verdicts, and a line for each reason that says more than its verdict."""
    rows = [["theory", *VERDICTS, "median RMS gap"]]
    reason_lines = []
    for theory in group["theory"].values:
        results = group.sel(theory=theory)
        code_counts = Counter(results["reason_code"].values.ravel().tolist())
        del code_counts[ReasonCode.NO_MEMBER]
        verdict_counts = Counter[str]()
        for code, count in code_counts.most_common():
            reason = ReasonCode(code)
            verdict_counts[reason.verdict] += count
            if not reason.is_self_evident:
                reason_lines.append(f"  {theory}, {format_count(count, 'cell')}: {reason.text}.")
        median_gap = _format_gap(patterns.compute_median(results["rms_db"]))
        rows.append([theory, *(f"{verdict_counts[verdict]:,}" for verdict in VERDICTS), median_gap])
    return [*format_table(rows, "  "), *reason_lines]


def _format_worst_cells(results: xr.Dataset, count: int) -> list[str]:
    """Return a table of the cells in which one theory has the largest gap."""
    theory = results["theory"].item()
    axes = [str(axis) for axis in results["rms_db"].dims]
    rows = []
    for cell in patterns.iterate_worst_cells(results, count):
        fraction = cell["p_diverged"].item()
        diverged = format_percentage(fraction) if fraction > 0 else ""
        has_terms = theory == "paper" and np.isfinite(cell["split_db"]).all()
        largest_term = _find_largest_term(cell) if has_terms else ""
        rows.append([*_format_gap_columns(cell), diverged, largest_term, format_cell_labels(cell, axes)])
    if not rows:
        return []
    headings = [*_GAP_HEADINGS, "diverged", "mostly", "cell"]
    return [f"  Worst cells for {theory}:", *format_table([headings, *rows], "    ")]


def _format_trends(results: xr.Dataset) -> list[str]:
    """Return a line for each axis along which one theory's median gap varies, the largest variation first."""
    lines = []
    for medians in patterns.find_gap_trends(results["rms_db"])[:_MAX_TRENDS]:
        (axis,) = medians.dims
        labels = medians[axis].values.tolist()
        ends = []
        for index in (medians.values.argmin(), medians.values.argmax()):
            ends.append(f"{_format_gap(medians.values[index])} at {format_short_label(labels[index])}")
        lines.append(f"    {axis}: from {' to '.join(ends)}")
    if not lines:
        return []
    return [f"  The median gap of {results['theory'].item()} grows most along:", *lines]


def _format_largest_terms(results: xr.Dataset) -> list[str]:
    """Return, for the `paper` theory, in how many of the cells that differ each term is the largest."""
    if results["theory"].item() != "paper":
        return []
    terms = results["split_db"].values[(results["verdict"] == DIFFERS).values]
    terms = terms[np.isfinite(terms).all(axis=-1)]
    if not len(terms):
        return []
    lines = ["  Where paper differs, the largest term of its gap is:"]
    for term, count in Counter(results["term"].values[terms.argmax(axis=-1)].tolist()).most_common():
        lines.append(f"    {term} in {format_count(count, 'cell')}: {_FAILED_ASSUMPTIONS[term]}.")
    return lines


def _find_largest_term(cell: xr.Dataset) -> str:
    return str(cell["term"].values[cell["split_db"].values.argmax()])


def _format_gap_columns(result: xr.Dataset) -> list[str]:
    """Return the entries under `_GAP_HEADINGS`, for one cell and theory."""
    return [
        result["verdict"].item(),
        _format_gap(result["rms_db"].item()),
        _format_gap(result["worst_db"].item(), sign="+"),
        _format_step(result["worst_t"].item()),
        _format_step(result["parts_at"].item()),
    ]


def _format_gap(gap_db: float, sign: str = "") -> str:
    if np.isnan(gap_db):
        return ""
    return "divergence" if np.isinf(gap_db) else f"{gap_db:{sign}z.2f} dB"


def _format_step(step: float) -> str:
    return "" if np.isnan(step) else f"{step:,.0f}"
