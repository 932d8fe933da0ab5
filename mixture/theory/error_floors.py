"""The excess error that remains when a filter is shorter than the system that it identifies."""

import numpy as np

from mixture.graph.graph import SimulationGraph
from mixture.signals.spec import Signal
from mixture.theory.modes import compute_modes
from mixture.types import TINY, Floats

_RELATIVE_RIDGE = 1e-12
"""Keeps the Toeplitz system of a narrow-band input solvable."""


def compute_error_floors(graph: SimulationGraph) -> Floats:
    """Compute the excess error of the optimal weights of each filter's length, at the end of the run.

    Args:
        graph: Its signals have the same tap count.

    Returns:
        [filter]; 0 for a filter that is at least as long as the system.
    """
    floors = np.zeros(len(graph.filters))
    for taps in np.unique(graph.filter_taps).tolist():
        if taps < graph.signals[0].taps:
            mask = graph.filter_taps == taps
            signal_floors = [
                _compute_truncation_error(signal, taps) + _compute_drift_error(signal, taps) for signal in graph.signals
            ]
            floors[mask] = np.array(signal_floors)[graph.filter_signal_index[mask]]
    return floors


def _compute_truncation_error(signal: Signal, taps: int) -> float:
    """The output power of the last regime's system that `taps` weights cannot model. `taps` < `signal.taps`."""
    system = signal.compute_regime_systems()[-1]
    if signal.input_model is None:
        return signal.compute_output_power(system[taps:])
    from scipy.linalg import matmul_toeplitz, solve_toeplitz

    # On a colored input, the first taps can predict a part of the output of the later ones.
    autocorrelation = signal.input_model.compute_autocorrelation(len(system))
    residual = np.r_[np.zeros(taps), system[taps:]]
    regularized = np.r_[autocorrelation[0] * (1 + _RELATIVE_RIDGE) + TINY, autocorrelation[1:taps]]
    residual[:taps] = -solve_toeplitz(regularized, matmul_toeplitz(autocorrelation, residual)[:taps])
    return signal.compute_output_power(residual)


def _compute_drift_error(signal: Signal, taps: int) -> float:
    """The mean output power of the accumulated drift that `taps` weights cannot model. `taps` < `signal.taps`."""
    if not signal.drift:
        return 0.0
    modes = compute_modes(signal.input_model, signal.taps, (taps,))
    if modes is None:
        return np.nan
    accumulated_steps = 0.0  # The variance at `last_change`, in units of one step's drift.
    last_change = 0
    for change in signal.changes:
        if change.system is None:
            accumulated_steps = (accumulated_steps + change.step - last_change) * change.gain**2
        else:
            accumulated_steps = 0.0
        last_change = change.step
    power_per_step = modes.drift_gains[-1] * signal.drift * signal.input_variance
    return float(power_per_step * (accumulated_steps + signal.steps - last_change))
