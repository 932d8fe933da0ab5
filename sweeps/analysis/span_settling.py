"""Whether a curve has settled by the end of a span that stops before the run does."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from mixture.graph.last_tenth import find_last_tenth
from mixture.graph.timeline import Timeline
from mixture.statistics import settling
from mixture.statistics.records import project_weights
from mixture.types import Floats
from sweeps.analysis.windows import average_windows


def find_settled_in_span(cells: xr.Dataset, edges: NDArray[np.int64]) -> xr.Variable:
    """Find the cells in which a longer span without a change would end at the same level.

    Args:
        cells: With `emse`, `emse_final` and `emse_final_se`, and with `msd` or `weight` if the cube has them.
        edges: The edges of the windows of `cells`, which make up the span, [window + 1].

    Returns:
        bool, over the cell axes. It is false if the span has too few windows to show a trend.
    """
    window = cells.attrs["window"]
    steps = cells.attrs["steps"]
    relative_error = cells["emse_final_se"].variable / cells["emse_final"].variable
    trend_edges = Timeline(int(edges[-1]), window, changes=(int(edges[0]),)).trend_edges
    if trend_edges is None:
        return relative_error.copy(data=np.zeros(relative_error.shape, bool))

    def compute_trend(curve: xr.Variable) -> Floats:
        """Average a curve over the trend's spans, [cell, span]."""
        means = average_windows(curve, edges, trend_edges).transpose(*relative_error.dims, "t")
        return means.values.reshape(relative_error.size, -1)

    state = cells["msd" if "msd" in cells else "emse"].variable
    if "weight" in cells:
        weights = cells["weight"].variable.fillna(0).transpose(..., "member")
        state = xr.Variable(weights.dims[:-1], project_weights(weights.values, is_affine=False))
    power = compute_trend(cells["emse"].variable)
    level = power[:, -2:].mean(axis=1)
    spans_per_last_tenth = (steps - find_last_tenth(0, steps, window)) / (trend_edges[1] - trend_edges[0])
    span_error = level * relative_error.values.ravel() * np.sqrt(spans_per_last_tenth)
    transient = settling.estimate_transient(power, compute_trend(state), level, span_error, np.zeros_like(level))
    return relative_error.copy(data=settling.is_settled(transient, level).reshape(relative_error.shape))
