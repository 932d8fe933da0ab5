"""Rough costs of each node on one CPU core, for sizing tasks and for refusing what will not fit in memory."""

from typing import NamedTuple

import numpy as np

from mixture.graph.graph import SimulationGraph
from mixture.simd.vectors import VECTOR_BYTES
from mixture.statistics.layout import compute_strides
from mixture.types import Floats, Indices

# Nanoseconds for one step of one trial on an AVX2 core.
_NS_PER_RANDOM_NUMBER = 0.9
_NS_PER_WEIGHT = 0.25
_NS_PER_STATE_ENTRY = 0.3
_NS_PER_SUM = 0.1
_NS_PER_DELAY_LINE_TAP = 0.05
_COMPLEX_FACTOR = 2.8


class NodeCosts(NamedTuple):
    """Estimated costs. Times are for one step of one trial.

    Attributes:
        seconds: [node]; without its signal.
        signal_seconds: [node]; of its signal, which a task generates once for all its nodes.
        state_bytes: [node]; the memory of its weights and rule state, for one block of trials.
    """

    seconds: Floats
    signal_seconds: Floats
    state_bytes: Indices


def compute_regressor_lengths(graph: SimulationGraph) -> Indices:
    """Find the longest system or filter on each signal.

    Args:
        graph: The graph.

    Returns:
        [signal]; its number of taps.
    """
    lengths = np.array([signal.taps for signal in graph.signals])
    np.maximum.at(lengths, graph.filter_signal_index, graph.filter_taps)
    return lengths


def estimate_cpu_costs(graph: SimulationGraph) -> NodeCosts:
    """Estimate each node's costs on one CPU core.

    Args:
        graph: The graph.

    Returns:
        The costs.
    """
    is_complex = graph.get_signal_values("is_complex")
    state_sizes = np.zeros(len(graph), np.intp)
    state_sizes[graph.is_stage] = graph.stages[graph.is_stage].compute_state_sizes(graph.weight_counts[graph.is_stage])
    scale = 1e-9 * np.where(is_complex, _COMPLEX_FACTOR, 1)
    adaptation_seconds = scale * (_NS_PER_WEIGHT * graph.weight_counts + _NS_PER_STATE_ENTRY * state_sizes)
    accumulation_seconds = 1e-9 * _NS_PER_SUM * compute_strides(graph)

    is_delay_line = np.array([signal.delay_line for signal in graph.signals])
    is_drifting = np.array([signal.drift > 0 for signal in graph.signals])
    ns_per_tap = np.where(is_delay_line, _NS_PER_DELAY_LINE_TAP, _NS_PER_RANDOM_NUMBER)
    ns_per_tap[is_drifting] += _NS_PER_RANDOM_NUMBER
    signal_ns = _NS_PER_RANDOM_NUMBER + ns_per_tap * compute_regressor_lengths(graph)
    return NodeCosts(
        seconds=adaptation_seconds + accumulation_seconds,
        signal_seconds=scale * signal_ns[graph.signal_index],
        state_bytes=(graph.weight_counts + state_sizes) * (1 + is_complex) * VECTOR_BYTES,
    )
