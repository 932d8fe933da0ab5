"""What a comparison shows across cells: the worst of them, and the axes along which the gap grows."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

# An axis has a trend if its largest median gap exceeds its smallest by this factor, plus this many dB.
_MIN_TREND_RATIO = 1.1
_MIN_TREND_DB = 0.02


def compute_median(values: xr.DataArray) -> float:
    """Compute the median of the cells that have a value.

    Args:
        values: An array of any shape, which may hold NaN and inf.

    Returns:
        The median of the values that are not NaN; NaN if there are none.
    """
    sorted_values = np.sort(values.values[~np.isnan(values.values)], axis=None)
    count = len(sorted_values)
    if not count:
        return np.nan
    return float(sorted_values[[(count - 1) // 2, count // 2]].mean())


def iterate_worst_cells(comparison: xr.Dataset, count: int) -> Iterator[xr.Dataset]:
    """Iterate over the cells with the largest gaps.

    Args:
        comparison: One group of a comparison, for one theory.
        count: The maximum number of cells.

    Yields:
        Cells in descending order of `rms_db`, without those that have none or only repeat another's result.
    """
    rms_gap = comparison["rms_db"]
    flat_gaps = np.where(np.isnan(rms_gap.values), -1, rms_gap.values).ravel()
    divergence_steps = np.nan_to_num(comparison["blows_up_at"].values).ravel()
    _, distinct_indices = np.unique(np.stack([flat_gaps, divergence_steps]), axis=1, return_index=True)
    for flat_index in distinct_indices[::-1][:count]:
        if flat_gaps[flat_index] >= 0:
            indices = np.unravel_index(flat_index, rms_gap.shape)
            yield comparison.isel(dict(zip(rms_gap.dims, indices, strict=True)))


def find_gap_trends(rms_gap: xr.DataArray) -> list[xr.DataArray]:
    """Find the axes along which the gap changes.

    Args:
        rms_gap: The `rms_db` of one theory, over the cell axes.

    Returns:
        For each such axis, the median gap at each of its labels. The axis with the widest range comes first.
    """
    trends = []
    for axis in rms_gap.dims:
        gaps_by_label = np.moveaxis(rms_gap.values, rms_gap.get_axis_num(axis), 0)
        values = [compute_median(xr.DataArray(gaps)) for gaps in gaps_by_label]
        medians = xr.DataArray(values, {axis: rms_gap[axis].values}).dropna(axis)
        if len(medians) > 1 and medians.max() > _MIN_TREND_RATIO * medians.min() + _MIN_TREND_DB:
            trends.append(medians)
    return sorted(trends, key=lambda medians: float(medians.min() - medians.max()))
