"""Split a block of cells into batches of nodes with equal shapes, and scatter their results into the block's arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixture.graph.graph import SimulationGraph
from mixture.graph.timeline import Timeline
from mixture.results import compute_filter_results, compute_mixture_results
from mixture.statistics.schema import Results
from mixture.theory.model import get_batch_signature
from mixture.types import Booleans, Floats, Indices
from sweeps.cube.chunks import Block, get_block_sizes
from sweeps.cube.layout import GroupLayout
from sweeps.output.accumulators import AccumulatorStore
from sweeps.planning.plan import Plan
from sweeps.study.axes import broadcast_parameter

ResultTask = Callable[[], tuple[Results, Results]]
"""A picklable task that returns a batch's results: arrays [member set, …], and arrays [filter or combiner, …]."""

ResultTaskFactory = Callable[[SimulationGraph, Indices], ResultTask]
"""Makes a `ResultTask` on the driver, from a batch's subgraph and the index in the plan of each of its nodes."""


@dataclass(frozen=True)
class Batch:
    """The nodes of one block whose results are computed together.

    Attributes:
        compute_results: The task that computes them.
        combiner_member_set: [combiner]; the index of each combiner's member set in the batch.
        stage_indices: [cell]; the index in the batch of each cell's filter or combiner, or −1 if it is not in it.
    """

    compute_results: ResultTask
    combiner_member_set: Indices
    stage_indices: Indices


@dataclass(frozen=True)
class BlockTask:
    """A picklable task that computes the variables of one block. Cells are numbered in row-major order.

    Attributes:
        is_finished: [cell]; whether the cell has all its trials.
        batches: The batches, which partition the cells that have a node.
        member_positions: [cell, member label]; the member's position in the cell's member set, or −1 if it is absent.
        cells_by_variable: For each variable that the block writes, an array over the variable's axes of the cell
            from which each element is taken.
        extra_sizes_by_variable: For each of those variables, the length of each trailing dimension.
    """

    is_finished: Booleans
    batches: list[Batch]
    member_positions: Indices
    cells_by_variable: dict[str, Indices]
    extra_sizes_by_variable: dict[str, dict[str, int]]

    def __call__(self) -> Results:
        """Return an array [*axes, *extra dimensions] for each variable to which any batch contributes."""
        arrays: Results = {}
        for batch in self.batches:
            member_set_results, stage_results = batch.compute_results()
            for name, values in (member_set_results | stage_results).items():
                cells = self.cells_by_variable.get(name)
                if cells is None:
                    continue
                is_in_batch = batch.stage_indices[cells] >= 0
                if not is_in_batch.any():
                    continue
                batch_cells = cells[is_in_batch]
                value_indices = batch.stage_indices[batch_cells]
                if name in member_set_results:
                    value_indices = batch.combiner_member_set[value_indices]
                if name not in arrays:
                    arrays[name] = self._allocate_array(name, values.dtype)
                arrays[name][is_in_batch] = self._order_by_member_label(name, values[value_indices], batch_cells)
        arrays["computed"] = self.is_finished[self.cells_by_variable["computed"]]
        return arrays

    def _allocate_array(self, name: str, dtype: np.dtype[Any]) -> NDArray[Any]:
        shape = (*self.cells_by_variable[name].shape, *self.extra_sizes_by_variable[name].values())
        fill_value = np.nan if dtype == np.float64 else 0
        return np.full(shape, fill_value, dtype)

    def _order_by_member_label(self, name: str, values: NDArray[Any], cells: Indices) -> NDArray[Any]:
        """Reindex the member dimensions of `values` [cell, …] from position to label, with NaN for absent members."""
        positions = self.member_positions[cells]
        if (positions >= 0).all():
            return values
        for axis, dimension in enumerate(self.extra_sizes_by_variable[name], start=1):
            if dimension.startswith("member"):
                other_axes = [other_axis for other_axis in range(1, values.ndim) if other_axis != axis]
                indices = np.expand_dims(positions, other_axes)
                values = np.where(indices >= 0, np.take_along_axis(values, indices, axis), np.nan)
        return values


def compute_batch_ids(graph: SimulationGraph) -> Indices:
    """Determine which nodes can be in one batch.

    Args:
        graph: The plan's graph.

    Returns:
        [node]; an id that is equal for nodes with the same signal signature, number of weights and constraint.
    """
    shape_ids = np.zeros(len(graph), np.intp)
    shape_ids[graph.combiner_nodes] = 2 * graph.combiner_weight_counts + graph.combiner_is_affine
    id_by_signature: dict[Any, int] = {}
    signature_ids = [
        id_by_signature.setdefault(get_batch_signature(signal), len(id_by_signature)) for signal in graph.signals
    ]
    batch_ids: Indices = np.array(signature_ids)[graph.signal_index] * (shape_ids.max() + 1) + shape_ids
    return batch_ids


def make_result_task(plan: Plan, accumulators: AccumulatorStore, graph: SimulationGraph, nodes: Indices) -> ResultTask:
    """Read a batch's records, and bind them to the computation of its statistics and theory.

    With `plan` and `accumulators` bound, this is the `ResultTaskFactory` of a simulated study.

    Args:
        plan: The study's plan.
        accumulators: The plan's stored records. They are not read if the study has no trials.
        graph: The batch's subgraph.
        nodes: [node of `graph`]; its index in the plan.

    Returns:
        The task that computes the results of the combiners of `graph`, or of its filters if it has none.
    """
    timeline = plan.grid.timeline
    filters = nodes[graph.filter_nodes]
    member_sets = nodes[graph.member_set_nodes]
    combiners = nodes[graph.combiner_nodes]
    filter_records = accumulators.read_records(filters) if plan.grid.trials else None
    if not len(combiners):
        return partial(_compute_filter_batch, graph, filter_records, timeline)
    records = None
    if filter_records is not None:
        records = (filter_records, accumulators.read_records(member_sets), accumulators.read_records(combiners))
    return partial(compute_mixture_results, graph, records, timeline)


def _compute_filter_batch(
    graph: SimulationGraph, records: Floats | None, timeline: Timeline
) -> tuple[Results, Results]:
    return {}, compute_filter_results(graph, records, timeline)


def build_block_task(
    plan: Plan,
    batch_ids: Indices,
    task_factory: ResultTaskFactory,
    is_finished: Booleans,
    layout: GroupLayout,
    block: Block,
) -> BlockTask:
    """Collect all that a worker needs to compute one block.

    Args:
        plan: The study's plan.
        batch_ids: [node]; the result of `compute_batch_ids` for the plan's graph.
        task_factory: Makes the task of each batch.
        is_finished: [node]; whether each node has all its trials.
        layout: The layout of the block's group.
        block: The cells to compute.

    Returns:
        The task.
    """
    block_sizes = get_block_sizes(block)
    cell_nodes = plan.cells[layout.group.name].isel(block).values.ravel()
    has_node = cell_nodes >= 0

    batches = []
    for batch_id in np.unique(batch_ids[cell_nodes[has_node]]):
        is_in_batch = has_node & (batch_ids[cell_nodes] == batch_id)
        subgraph, nodes = plan.graph.select_subgraph(cell_nodes[is_in_batch])
        stages = nodes[subgraph.combiner_nodes if layout.members else subgraph.filter_nodes]
        stage_indices = np.where(is_in_batch, np.searchsorted(stages, cell_nodes), -1)
        batches.append(Batch(task_factory(subgraph, nodes), subgraph.combiner_member_set, stage_indices))

    member_positions = np.empty((len(cell_nodes), len(layout.members)), np.intp)
    for label_index, member in enumerate(layout.members):
        block_positions = member.position.isel(block, missing_dims="ignore")
        member_positions[:, label_index] = broadcast_parameter(block_positions, block_sizes).ravel()

    cell_indices = np.arange(len(cell_nodes)).reshape(tuple(block_sizes.values()))
    cells_by_variable = {}
    for name in layout.list_block_variables(block):
        variable_axes = layout.get_axis_sizes(name)
        selector = tuple(slice(None) if axis in variable_axes else 0 for axis in block)
        cells_by_variable[name] = np.array(cell_indices[selector])

    return BlockTask(
        is_finished=~has_node | is_finished[cell_nodes],
        batches=batches,
        member_positions=member_positions,
        cells_by_variable=cells_by_variable,
        extra_sizes_by_variable={name: layout.get_extra_sizes(name) for name in cells_by_variable},
    )
