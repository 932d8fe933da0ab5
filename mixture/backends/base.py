"""`Backend`: the interface through which everything else simulates a graph."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

import numpy as np

from mixture.backends.costs import NodeCosts, estimate_cpu_costs
from mixture.backends.simulator import Simulator
from mixture.backends.trials import simulate_signal
from mixture.graph.graph import SimulationGraph
from mixture.graph.timeline import Timeline
from mixture.simd.lanes import LANE_COUNT
from mixture.types import Booleans, Floats, Indices

BLOCK_TRIALS = LANE_COUNT
"""Backends simulate blocks of this many trials, so a task should have a multiple of it."""


class Backend(ABC):
    """A way to run simulations. An instance has no state, so that tasks can pickle it.

    Every backend must draw the same random numbers and give the same records, up to rounding.

    Attributes:
        semaphore: A task holds it while it has a simulator.
        prefers_long_tasks: Whether each task has a fixed cost of tens of milliseconds.
    """

    semaphore: ClassVar[AbstractContextManager[Any]] = nullcontext()
    prefers_long_tasks: ClassVar[bool] = False

    @abstractmethod
    def create_simulator(self, graph: SimulationGraph, output_mask: Booleans, timeline: Timeline) -> Simulator:
        """Compile the kernels for the nodes on one signal, and allocate their memory.

        Args:
            graph: Nodes on a single signal.
            output_mask: [node]; the nodes whose records are needed.
            timeline: With the signal's changes.

        Returns:
            The simulator.
        """

    def find_unavailable_reason(self) -> str:
        """Return why the backend is unavailable, as words that follow "this machine", or an empty string."""
        return ""

    def get_startup_notice(self) -> str:
        """Return what a user should know before a run in this process, or an empty string."""
        return ""

    def estimate_costs(self, graph: SimulationGraph) -> NodeCosts:
        """Estimate the time and memory of each node, to size tasks. By default they are those of one CPU core.

        Args:
            graph: Nodes on any number of signals.

        Returns:
            The costs.
        """
        return estimate_cpu_costs(graph)

    def compile_stage(self, graph: SimulationGraph, node: int) -> None:  # noqa: B027
        """Compile one stage's rule ahead of a run, to find errors in a custom rule. By default this does nothing.

        Args:
            graph: Nodes on any number of signals.
            node: The index of a filter or a combiner.

        Raises:
            numba.core.errors.NumbaError: If the rule cannot be compiled.
        """

    def simulate(self, graph: SimulationGraph, output_nodes: Indices, timeline: Timeline, trials: range) -> Floats:
        """Simulate a range of trials, and sum over those that never diverge.

        Args:
            graph: Nodes on any number of signals.
            output_nodes: The nodes whose records are needed, sorted by signal and then by index.
            timeline: The study's timeline.
            trials: The indices of the trials.

        Returns:
            The stored records of `output_nodes`, end to end.
        """
        records = []
        signal_starts = np.flatnonzero(np.diff(graph.signal_index[output_nodes])) + 1
        for nodes in np.split(output_nodes, signal_starts):
            subgraph, subgraph_nodes = graph.select_subgraph(nodes)
            output_mask = np.zeros(len(subgraph), bool)
            output_mask[np.searchsorted(subgraph_nodes, nodes)] = True
            with self.semaphore:
                records.append(simulate_signal(self.create_simulator, subgraph, output_mask, timeline, trials))
        return records[0] if len(records) == 1 else np.concatenate(records)
