"""Read the records of releases up to 0.2.0, and tell which of them still mean what a new record would.

Those records have the same windows, but their header lacks `UNRUN_STEPS` and `FINAL_ERROR`, their windows lack the
measured error, a trimmed one has no trend, and a trial that was diverging as the run ended counted as a survivor.
"""

import numpy as np

from mixture.graph.graph import SimulationGraph
from mixture.graph.window_slices import WATCHED_STEPS
from mixture.signals.inputs import Recording
from mixture.statistics.layout import (
    ERROR_SUM,
    ERROR_SUM_SQUARED,
    FINAL_ERROR,
    HEADER_LENGTH,
    SURVIVORS,
    TRIALS,
    UNRUN_STEPS,
)
from mixture.statistics.records import RecordLayout
from mixture.statistics.suspects import MIN_SUSPECT_FRACTION
from mixture.types import Booleans, Floats

_MAX_RELATIVE_VARIANCE = 4
"""Of a window across trials. A trial on its way to divergence raises it far past this."""

_OLD_LONG_FILTER_MIN_TAPS = 20
"""The length from which those releases used the long-filter kernel."""


def _get_old_windows(old_records: Floats, window_count: int) -> Floats:
    stride = (old_records.shape[1] - HEADER_LENGTH) // window_count
    return old_records[:, HEADER_LENGTH:].reshape(len(old_records), window_count, stride)


def upgrade_records(old_records: Floats, layout: RecordLayout, length: int) -> Floats:
    """Convert old records to a present form.

    Args:
        old_records: [node, entry]; of like filters or combiners.
        layout: Of their present form.
        length: The length of that form.

    Returns:
        [node, length], with NaN for what the old records lack.
    """
    window_count = layout.timeline.window_count
    old_windows = _get_old_windows(old_records, window_count)
    old_stride = old_windows.shape[2]
    stride = max(
        old_stride + len(layout.sampled_statistics),
        layout.shortest_full_window.stride,
        layout.get_window_layout(length).stride,
    )
    windows = np.full((len(old_records), window_count, stride), np.nan)
    windows[..., :old_stride] = old_windows
    records = np.hstack([old_records[:, :HEADER_LENGTH], windows.reshape(len(windows), -1)])
    records[:, UNRUN_STEPS] = np.where(records[:, SURVIVORS] == records[:, TRIALS], 0, np.nan)
    records[:, FINAL_ERROR] = np.nan if layout.measures_error else 0
    return layout.trim_records(records, length)


def find_unchanged_nodes(graph: SimulationGraph) -> Booleans:
    """Find the nodes that those releases simulated as this one does, apart from divergence at the end of the run.

    Args:
        graph: The graph.

    Returns:
        [node].
    """
    is_unchanged = np.ones(len(graph), bool)
    # Some builds of the long-filter kernel lost its sliding sums to rounding after a recording fell quiet.
    is_recorded = np.array([isinstance(signal.input_model, Recording) for signal in graph.signals])
    has_gain = np.array([rule.gain is not None for rule in graph.filters.rules])[graph.filters.rule_index]
    is_long = graph.filter_taps >= _OLD_LONG_FILTER_MIN_TAPS
    is_unchanged[graph.filter_nodes] = ~(is_recorded[graph.filter_signal_index] & has_gain & is_long)
    # `clip` did not limit the last weight of an affine mixture.
    lower, upper = graph.combiner_clip_limits.T
    bounds_last_weight = (graph.combiner_weight_counts == 1) & (lower == 1 - upper)
    is_unchanged[graph.combiner_nodes] = ~(graph.combiner_is_clipped & graph.combiner_is_affine & ~bounds_last_weight)
    graph.propagate_divergence(is_unchanged)
    return is_unchanged


def are_records_current(old_records: Floats, layout: RecordLayout, divergence_thresholds: Floats) -> Booleans:
    """Find the old records that hold all that a new one would, and show no trial that diverged or was about to.

    Args:
        old_records: [node, entry]; of like filters or combiners.
        layout: Of their present form.
        divergence_thresholds: [node]; of each one's signal.

    Returns:
        [node].
    """
    timeline = layout.timeline
    windows = _get_old_windows(old_records, timeline.window_count)
    if layout.sampled_statistics or windows.shape[2] < layout.shortest_full_window.stride:
        return np.zeros(len(old_records), bool)
    first_watched = np.searchsorted(timeline.window_edges, max(0, timeline.steps - WATCHED_STEPS), side="right") - 1
    trials = old_records[:, TRIALS, None]
    mean = windows[:, first_watched:, ERROR_SUM] / trials
    deviation = np.maximum(windows[:, first_watched:, ERROR_SUM_SQUARED] - trials * mean**2, 0)
    # No trial can lie further from the mean than the root of the summed squared deviations.
    has_no_suspect = (mean + np.sqrt(deviation)).sum(axis=1) < MIN_SUSPECT_FRACTION * divergence_thresholds
    # An error on the scale of the desired signal, alike in all trials, is a filter that has not converged yet.
    lengths = np.diff(timeline.window_edges)[first_watched:]
    is_small = mean < 2 * MIN_SUSPECT_FRACTION * divergence_thresholds[:, None] * lengths
    has_no_burst = (is_small & (deviation <= _MAX_RELATIVE_VARIANCE * trials * mean**2)).all(axis=1)
    is_current: Booleans = old_records[:, SURVIVORS] == old_records[:, TRIALS]
    is_current &= has_no_suspect | has_no_burst
    return is_current
