"""Titles and labels that figures, pages and text share."""

from typing import Any

import numpy as np
import xarray as xr

from sweeps.analysis.selection import Groups
from sweeps.common.formats import escape_controls, format_count, format_percentage, format_run_size, format_trials
from sweeps.schema.cube_info import CubeInfo, get_coordinate_name
from sweeps.schema.labels import format_cell_labels, format_short_label

_SYMBOLS = {"mu": "μ", "forgetting": "λ", "eps": "ε", "delta": "δ", "leakage": "γ", "smoothing": "η", "alpha": "α"}
_OPTIONAL_KEYS = ("taps", "start", "clip")


def format_headline(cube: xr.DataTree) -> str:
    """Format a cube's name and size.

    Args:
        cube: A whole cube.

    Returns:
        Text such as "fig2: 1,000 trials, 3,000 steps".
    """
    return f"{escape_controls(cube.attrs['name'])}: {format_run_size(cube.attrs)}"


def format_figure_title(cube: xr.DataTree, groups: Groups) -> str:
    """Format the title of a figure of some groups.

    Args:
        cube: A cube or a comparison.
        groups: The selected cells of the groups that the figure shows.

    Returns:
        The study's name, its trial count, and the label of each axis that the selection fixes.
    """
    fixed_labels = {}
    for axis in cube.attrs["axes"]:
        for group in groups.values():
            if axis in group.coords and group[axis].ndim == 0:
                fixed_labels[axis] = format_cell_labels(group, [axis])
    return ", ".join([f"{escape_controls(cube.attrs['name'])}: {format_trials(cube.attrs)}", *fixed_labels.values()])


def format_stage(stage_name: str, cell: xr.Dataset) -> str:
    """Format the rule of a filter or mixture, with those of its parameters that differ from their defaults.

    Args:
        stage_name: The name of the filter or mixture.
        cell: One cell of its group; for a family, optionally with all members.

    Returns:
        Text such as "LMS μ=0.1". A family's parameter runs from its first member's value to its last member's.
    """
    rule_names = list(dict.fromkeys(_get_values(stage_name, "rule", cell)))
    fragments = [", ".join(_format_rule_name(rule_name) for rule_name in rule_names)]
    defaults = _get_parameter_defaults(rule_names[0], cell) if len(rule_names) == 1 else {}
    optional_keys = [key for key in _OPTIONAL_KEYS if get_coordinate_name(stage_name, key) in cell]
    for key in [*defaults, *optional_keys]:
        # NaN, which differs from itself, stands for a member that this cell lacks.
        values = [value for value in _get_values(stage_name, key, cell) if value == value]
        end_values = list(dict.fromkeys(values[:1] + values[-1:]))
        if end_values and end_values != [defaults.get(key)]:
            fragments.append(f"{_SYMBOLS.get(key, key)}={' to '.join(map(format_short_label, end_values))}")
    if CubeInfo.is_mixture(cell):
        (constraint,) = _get_values(stage_name, "constraint", cell)
        if constraint != "affine" and rule_names != ["convex"]:
            fragments.append(constraint)
        if cell.sizes["member"] > 2:
            (member_count,) = _get_values(stage_name, "m", cell)
            fragments.append(f"m={member_count}")
    return " ".join(fragments)


def append_divergence_note(label: str, cell: xr.Dataset) -> str:
    """Add to a curve's label how many trials diverged, because the curve excludes them.

    Args:
        label: The curve's label.
        cell: One cell of a group; for a family, optionally with all members.

    Returns:
        `label`, followed by a note in parentheses if any trial diverged.
    """
    fractions = cell["p_diverged"].values
    max_fraction = np.max(fractions, initial=0, where=~np.isnan(fractions))
    if max_fraction == 0:
        return label
    if CubeInfo.from_group(cell).is_recording:
        return f"{label} (diverged at sample {float(cell['diverged_at'].min()):,.0f})"
    qualifier = "up to " if fractions.ndim else ""
    run_length = format_count(cell.attrs["steps"], "step")
    return f"{label} ({qualifier}{format_percentage(max_fraction)} diverged in {run_length})"


def _get_values(stage_name: str, key: str, cell: xr.Dataset) -> list[Any]:
    """Return the value of a stage's key for each member of a family, or its only value."""
    return list(cell[get_coordinate_name(stage_name, key)].values.ravel().tolist())


def _format_rule_name(rule_name: str) -> str:
    """Return a built-in rule's name in capitals, or a custom rule's class name."""
    from mixture.rules import RULES

    if rule_name in RULES:
        return rule_name.upper().replace("_", "-")
    return rule_name.rpartition(":")[2]


def _get_parameter_defaults(rule_name: str, cell: xr.Dataset) -> dict[str, Any]:
    """Return each parameter's default; None for those of a custom rule, which reading a cube never imports."""
    from mixture.rules import RULES

    if rule_name not in RULES:
        return dict.fromkeys(cell.attrs.get("rule_keys", {}).get(rule_name, []))
    return {spec.name: spec.get_default(mixture=CubeInfo.is_mixture(cell)) for spec in RULES[rule_name].keys}
