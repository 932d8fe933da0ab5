"""`CudaBackend`. Importing this module does not import CUDA."""

import functools
import importlib.util
import os
import threading

import numpy as np

from mixture.backends.base import Backend
from mixture.backends.costs import NodeCosts, compute_regressor_lengths, estimate_cpu_costs
from mixture.backends.simulator import Simulator
from mixture.graph.graph import SimulationGraph
from mixture.graph.timeline import Timeline
from mixture.simd.vectors import VECTOR_BYTES
from mixture.types import Booleans, Floats

# About how many CPU cores an H100 is worth, for a stage whose numbers fit in a thread's registers and for a larger one.
_SPEEDUP_IN_REGISTERS = 400
_SPEEDUP_IN_MEMORY = 20
_MAX_REGISTER_NUMBERS = 64


class CudaBackend(Backend):
    """Runs each task on the process's GPU, which its threads share."""

    semaphore = threading.Semaphore(3)  # Enough to keep the GPU busy. More would only hold memory.
    prefers_long_tasks = True

    def create_simulator(self, graph: SimulationGraph, output_mask: Booleans, timeline: Timeline) -> Simulator:
        """See `Backend.create_simulator`."""
        from mixture.backends.cuda.simulator import CudaSimulator

        return CudaSimulator(graph, output_mask, timeline)

    def find_unavailable_reason(self) -> str:
        """See `Backend.find_unavailable_reason`."""
        error = _find_cuda_error()
        return f"cannot use a GPU: {error}" if error else ""

    def get_startup_notice(self) -> str:
        """See `Backend.get_startup_notice`."""
        return "NUMBA_ENABLE_CUDASIM is set, so a very slow simulator replaces the GPU." if _is_simulated() else ""

    def estimate_costs(self, graph: SimulationGraph) -> NodeCosts:
        """See `Backend.estimate_costs`."""
        costs = estimate_cpu_costs(graph)
        component_counts = 1 + graph.get_signal_values("is_complex")
        regressor_numbers = compute_regressor_lengths(graph)[graph.signal_index] * component_counts
        return costs._replace(
            seconds=costs.seconds / _estimate_speedup(costs.state_bytes / VECTOR_BYTES),
            signal_seconds=costs.signal_seconds / _estimate_speedup(regressor_numbers),
        )


def _estimate_speedup(number_counts: Floats) -> Floats:
    return np.where(number_counts <= _MAX_REGISTER_NUMBERS, _SPEEDUP_IN_REGISTERS, _SPEEDUP_IN_MEMORY)


def _is_simulated() -> bool:
    return os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"


@functools.cache
def _find_cuda_error() -> str:
    if _is_simulated():
        return ""
    if importlib.util.find_spec("numba_cuda") is None:
        return 'it needs an NVIDIA card and the `gpu` extra (in the project\'s directory: pip install ".[gpu]")'
    from numba import cuda

    return "" if cuda.is_available() else "no NVIDIA GPU with a working driver was found"
