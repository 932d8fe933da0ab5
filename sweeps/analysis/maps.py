"""A quantity over two axes, with the observed and the predicted stability of each cell."""

from typing import Any

import numpy as np
import xarray as xr

from sweeps.analysis.measures import Measures
from sweeps.analysis.reliability import CONDITIONAL_NOTE
from sweeps.analysis.selection import Selection
from sweeps.analysis.stability import UNPROVEN_BOUND_NOTE, has_unproven_bounds
from sweeps.analysis.windows import Span
from sweeps.common.errors import InputError
from sweeps.common.formats import escape_controls, format_run_size
from sweeps.schema.cube_info import CubeInfo, get_coordinate_name
from sweeps.schema.labels import format_at_options, format_cell_labels, get_typical_label, is_numeric

MAX_PANELS = 12
"""The most panels in a map, or in any other figure."""

DIVERGENCE_CRITERION = (
    "A trial diverges when its squared excess error reaches a million times the desired signal's power."
)
_RECORDED_CRITERION = "A filter diverges when its squared error reaches a million times the signals' peak power so far."

_QUANTITIES_OVER_THEORY = ("gap_db", "emse_theory", "emse_theory_db")
_REGULARIZATION_KEYS = ("eps", "delta")


def build_stability_map(
    cube: xr.DataTree,
    x: str,
    y: str,
    at: Selection | None = None,
    *,
    group: str | None = None,
    show: str | None = None,
    over: Span | None = None,
) -> xr.Dataset:
    """Map a quantity over two axes. This is `sweeps.stability_map` for an open cube.

    Args:
        cube: The root of a cube.
        x: The horizontal axis.
        y: The vertical axis.
        at: The labels to select, by axis.
        group: The filter or mixture; by default, the one that has both axes.
        show: A numeric quantity of `Measures`; the default depends on the cube's kind.
        over: The span over which to average a quantity that varies in time.

    Returns:
        `show`, `p_diverged`, `mu_ratio`, `trials`, `disagrees` and any variables that qualify `show`, each
        [panel axis (if any), y, x]. The attributes `title`, `criterion` and `settings` are texts for a figure.

    Raises:
        InputError: If an argument is invalid, or too many axes are free.
    """
    at = dict(at or {})
    if not isinstance(show, str | None):
        raise InputError(f"show: a map shows one quantity, not {show!r}.")
    if x == y:
        raise InputError(f"A map needs two different axes, but x and y are both {x!r}.")
    measures = Measures(cube, at, group, over, (x, y))
    show = show or _get_default_quantity(measures.info, over)
    if show in _QUANTITIES_OVER_THEORY and "theory" not in at:
        # Without trials only the last theory, `model`, has values.
        theory_index = 0 if measures.info.has_trials else -1
        at["theory"] = measures.group["theory"].values[theory_index]
        measures = Measures(cube, at, group, over, (x, y))
    panel_axes = _find_panel_axes(measures, x, y)

    dataset = _compute_variables(measures, show)
    dataset = dataset.sortby([axis for axis in (x, y) if is_numeric(dataset[axis])])
    single_label_axes = [axis for axis in measures.axes if axis not in (x, y, *panel_axes)]
    dataset = dataset.squeeze(single_label_axes, drop=True).transpose(*panel_axes, y, x)
    return dataset.assign_attrs(
        group=measures.name,
        show=show,
        x=x,
        y=y,
        title=_format_title(cube, measures, at, [x, y, *panel_axes]),
        criterion=_format_criterion(measures, has_trials=bool(dataset["trials"].any())),
        steps=cube.attrs["steps"],
        settings=_format_fixed_parameters(measures, cube.attrs["axes"]),
        study=cube.attrs["study"],
    )


def _get_default_quantity(info: CubeInfo, over: Span | None) -> str:
    if info.is_recording:
        return "erle" if over else "erle_final"
    return "p_diverged" if info.has_trials else "mu_ratio"


def _find_panel_axes(measures: Measures, x: str, y: str) -> list[str]:
    """Find the free axis other than `x` and `y`, as a list of at most one."""
    free_axes = [axis for axis, size in measures.axes.items() if axis not in (x, y) and size > 1]
    if len(free_axes) > 1 or any(measures.axes[axis] > MAX_PANELS for axis in free_axes):
        example = format_at_options({axis: get_typical_label(measures.group[axis]) for axis in free_axes})
        verb = "are" if len(free_axes) > 1 else "is"
        raise InputError(
            f"Besides {x} and {y}, a map can show one axis of up to {MAX_PANELS} panels, but "
            f"{', '.join(free_axes)} {verb} free. Fix values, for example: {example}"
        )
    return free_axes


def _compute_variables(measures: Measures, show: str) -> xr.Dataset:
    """Compute a map's variables over all of the group's axes."""
    names = [show, "p_diverged", "mu_ratio", "trials"]
    if measures.info.is_recording:
        names = [show, "p_diverged", "trials"]
    names = [name for name in dict.fromkeys(names) if name not in measures.axes]
    dataset = xr.Dataset({name: measures.compute_per_cell(name) for name in names})
    if show not in dataset or dataset[show].dtype.kind not in "iufb":
        raise InputError(f"show: {show} cannot be shown as a color, because it is an axis or is not a number.")
    if show == "steps_to_converge":
        dataset["settled"] = dataset["trials"].copy(data=measures.find_converged_cells()).drop_attrs(deep=False)
    if show in ("emse_se", "emse_final_se"):
        has_windows = show == "emse_se" and "emse" in measures.group
        dataset["se_trusted"] = measures.compute_per_cell("emse_se_trusted" if has_windows else "se_trusted")
        if "se_conditional" in measures.group and measures.group["se_conditional"].any():
            dataset["se_conditional"] = measures.compute_per_cell("se_conditional")
            dataset[show].attrs["long_name"] += f", {CONDITIONAL_NOTE}"
    if measures.info.is_recording:  # It has no theory.
        dataset["mu_ratio"] = xr.full_like(dataset["p_diverged"], np.nan)
    diverges_under_bound = (dataset["mu_ratio"] < 1) & (dataset["p_diverged"] > 0)
    is_stable_over_bound = (dataset["mu_ratio"] >= 1) & (dataset["p_diverged"] == 0)
    dataset["disagrees"] = diverges_under_bound | is_stable_over_bound
    return dataset


def _format_title(cube: xr.DataTree, measures: Measures, at: dict[str, Any], shown_axes: list[str]) -> str:
    """Name the study, the group, the run's size, and each label that the selection fixes."""
    group = measures.group
    fixed_axes = [
        axis
        for axis in (*cube.attrs["axes"], "member")
        if axis in group.coords and group[axis].size == 1 and axis not in shown_axes
    ]
    clauses = [f"{cube.attrs['name']}, {measures.name}: {format_run_size(cube.attrs)}"]
    if fixed_axes:
        clauses.append(format_cell_labels(group, fixed_axes))
    for axis, selector in at.items():
        if axis not in (*fixed_axes, *shown_axes) and np.ndim(selector) == 0:
            clauses.append(f"{axis}={selector}")
    return escape_controls(", ".join(clauses))


def _format_criterion(measures: Measures, *, has_trials: bool) -> str:
    """State what counts as divergence, and where stability is not predicted."""
    sentences = []
    if measures.info.is_recording:
        sentences.append(_RECORDED_CRITERION)
    elif has_trials:
        sentences.append(DIVERGENCE_CRITERION)
    if has_unproven_bounds(measures.group):
        sentences.append(UNPROVEN_BOUND_NOTE)
    return " ".join(sentences)


def _format_fixed_parameters(measures: Measures, study_axes: list[str]) -> str:
    """List the parameters that the study itself fixes, without those that rarely matter."""
    group = measures.group
    omitted_names = {*study_axes, "member", "seed"}
    for stage_name in measures.info.stage_names:
        omitted_names.update(get_coordinate_name(stage_name, key) for key in _REGULARIZATION_KEYS)
    if "input" in group.coords:
        omitted_names.add("input_variance")
    parameters = {*map(str, group.coords), "noise_variance"} - omitted_names
    names = [name for name in sorted(parameters) if name in group.variables and not group[name].ndim]
    return format_cell_labels(group, names)
