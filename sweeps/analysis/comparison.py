"""Compare every theory in every cell of a cube with the simulation, one stored block of cells at a time."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from sweeps.analysis import gaps
from sweeps.analysis.agreement import classify_agreement
from sweeps.analysis.reasons import ReasonCode
from sweeps.analysis.selection import Selection, get_cell_axes, require_variables, select_groups
from sweeps.analysis.windows import merge_short_windows
from sweeps.common.errors import InputError, format_suggestion
from sweeps.cube.chunks import iterate_stored_blocks
from sweeps.schema.cube_info import CubeInfo

COMPARISON_VARIABLES = ("emse", "emse_se", "emse_theory")
"""The curves that a cube must hold to be compared with theory."""

_VARIABLE_ATTRIBUTES: dict[str, dict[str, Any]] = {
    "reason_code": {
        "long_name": "code of the reason",
        "flag_values": [int(code) for code in ReasonCode],
        "flag_meanings": " ".join(code.name.lower() for code in ReasonCode),
    },
    "rms_db": {"long_name": "RMS over time of the gap", "units": "dB"},
    "worst_db": {"long_name": "simulation minus theory where they are furthest apart", "units": "dB"},
    "worst_t": {"long_name": "the step of worst_db", "units": "steps"},
    "parts_at": {
        "long_name": "first step at which the gap exceeds the tolerance by more than Monte Carlo error",
        "units": "steps",
    },
    "blows_up_at": {"long_name": "first step at which the theory predicts divergence", "units": "steps"},
    "split_db": {"long_name": "rms_db of the paper's theory, split among the assumptions that fail", "units": "dB"},
}


def compare_with_theory(
    cube: xr.DataTree,
    at: Selection | None = None,
    *,
    group: str | Iterable[str] | None = None,
    theory: str | Iterable[str] | None = None,
    on: str = "emse",
    tolerance: float = 0.5,
    start: int = 0,
) -> xr.DataTree:
    """Compare theory with simulation. This is `sweeps.compare` for an open cube.

    Args:
        cube: A simulated cube.
        at: The labels to select, by axis.
        group: The groups to compare; by default, all.
        theory: The theories to compare; by default, all.
        on: `"emse"` or `"mse"`.
        tolerance: The largest gap that counts as agreement, in dB.
        start: Windows that begin before this step are excluded.

    Returns:
        A tree with a group for each one that has any of the theories, over its cell axes and `theory`.

    Raises:
        InputError: If the cube has no trials or lacks `COMPARISON_VARIABLES`, or an argument is invalid.
    """
    groups = list(select_groups(cube, at, group).values())
    for dataset in groups:
        require_variables(dataset, COMPARISON_VARIABLES, "Comparing with theory")
    if not CubeInfo(cube).has_trials:
        raise InputError("This cube has trials = 0, so there is no simulation to compare its theory with.")
    if not 0 <= tolerance < math.inf:
        raise InputError(f"tolerance: must be a finite number of dB, at least 0, not {tolerance}.")
    available_theories = max((dataset["theory"].values.tolist() for dataset in groups), key=len)
    requested_theories = select_theories(theory, available_theories)

    comparisons = {}
    for dataset in groups:
        last_window_start = int(dataset["t"][-1])
        if start > last_window_start:
            raise InputError(f"start: the last window begins at step {last_window_start}, before {start}.")
        theories = [name for name in requested_theories if name in dataset["theory"].values.tolist()]
        if theories:
            cells = dataset.sel(t=slice(start, None))
            comparisons[dataset.attrs["path"]] = _compare_group(cells, theories, on, tolerance)
    attributes = {key: cube.attrs[key] for key in ("name", "trials", "steps", "finished", "axes")}
    attributes |= {"on": on, "tolerance": tolerance, "start": start, "groups": list(comparisons)}
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attributes), **comparisons})


def select_theories(theory: str | Iterable[str] | None, available_theories: list[str]) -> list[str]:
    """Validate a `theory` argument.

    Args:
        theory: One name, several, or None for all.
        available_theories: The theories that the selected groups hold.

    Returns:
        The distinct names, in the order given.

    Raises:
        InputError: If a name is not available.
    """
    if isinstance(theory, str):
        theory = [theory]
    names = list(dict.fromkeys(theory or available_theories))
    for name in names:
        if name not in available_theories:
            suggestion = format_suggestion(name, available_theories)
            raise InputError(f"There is no theory {name!r} for these groups. {suggestion}")
    return names


def _compare_group(group: xr.Dataset, theories: list[str], on: str, tolerance: float) -> xr.Dataset:
    sizes = get_cell_axes(group)
    arrays = _classify_blocks(group, theories, on, tolerance)
    dimensions = (*sizes, "theory")
    verdicts = np.array([code.verdict for code in ReasonCode], object)[arrays["reason_code"]]
    reasons = np.array([code.text for code in ReasonCode], object)[arrays["reason_code"]]
    coordinates = {name: labels for name, labels in group.coords.items() if set(labels.dims) <= sizes.keys()}
    comparison = xr.Dataset({"verdict": (dimensions, verdicts), "reason": (dimensions, reasons)}, coordinates)
    for name, values in arrays.items():
        last_dimension = "term" if name == "split_db" else "theory"
        comparison[name] = xr.Variable((*sizes, last_dimension), values, _VARIABLE_ATTRIBUTES[name])
    comparison["p_diverged"] = group["p_diverged"].variable.compute()
    comparison.coords["theory"] = np.array(theories, object)
    if "split_db" in comparison:
        comparison.coords["term"] = group["term"].values
    return comparison


def _classify_blocks(group: xr.Dataset, theories: list[str], on: str, tolerance: float) -> dict[str, NDArray[Any]]:
    """Compute the arrays of a comparison, reading one stored block of the group at a time."""
    sizes = get_cell_axes(group)
    axes = list(sizes)
    optional_names = ["noise_power", "emse_optimal", "se_trusted"]
    if on == "mse":
        optional_names.append("mse")
    if "paper" in theories:
        optional_names.append("gap")
    names = [*COMPARISON_VARIABLES, "noise_variance", "p_diverged", "trials", "computed"]
    inputs = group[names + [name for name in optional_names if name in group]]

    arrays: dict[str, NDArray[Any]] = {}
    for block in iterate_stored_blocks(group["emse"], sizes):
        cells = merge_short_windows(inputs.isel(block).compute())
        block_arrays = classify_agreement(cells, axes, theories, on, tolerance)
        if "gap" in cells:
            block_arrays["split_db"] = gaps.split_rms_gap_db(cells, axes, on)
        for name, values in block_arrays.items():
            if name not in arrays:
                arrays[name] = np.empty((*sizes.values(), values.shape[-1]), values.dtype)
            arrays[name][tuple(block.values())] = values
    return arrays
