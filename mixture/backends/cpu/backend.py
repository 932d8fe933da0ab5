"""`CpuBackend`."""

from mixture.backends.base import Backend
from mixture.backends.cpu.kernels.combiners import compile_combiner
from mixture.backends.cpu.kernels.selection import FilterShape, build_filter_kernel
from mixture.backends.cpu.simulator import CpuSimulator
from mixture.graph.graph import NodeKind, SimulationGraph
from mixture.graph.timeline import Timeline
from mixture.types import Booleans


class CpuBackend(Backend):
    """Runs each task on one core."""

    def create_simulator(self, graph: SimulationGraph, output_mask: Booleans, timeline: Timeline) -> CpuSimulator:
        """See `Backend.create_simulator`."""
        return CpuSimulator(graph, output_mask, timeline)

    def compile_stage(self, graph: SimulationGraph, node: int) -> None:
        """See `Backend.compile_stage`."""
        rule = graph.stages.get_rule(node)
        signal = graph.signals[graph.signal_index[node]]
        weight_count = int(graph.weight_counts[node])
        if graph.kind[node] == NodeKind.FILTER:
            state_size = rule.compute_state_size(weight_count, graph.stages.parameters[node].tolist())
            build_filter_kernel(FilterShape(rule, weight_count, state_size, signal))
        else:
            is_clipped = graph.options[graph.options_index[node]].clip is not None
            compile_combiner(rule, signal.is_complex, weight_count == 1, is_clipped, False, ())
