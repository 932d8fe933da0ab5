"""Build a study's `Plan`: hash the node in every cell of its grid, and keep one node for each hash."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xarray import Variable

from mixture.graph.builder import GraphBuilder
from mixture.graph.graph import SimulationGraph
from mixture.graph.hashes import NodeHashes, hash_combiners, hash_filters, hash_member_sets, hash_options, hash_signal
from mixture.graph.stages import CombinerOptions, StageTable
from mixture.graph.timeline import Timeline
from mixture.statistics.records import compute_record_lengths
from mixture.statistics.registry import select_optional_statistics
from mixture.types import Booleans, Indices
from sweeps.study.axes import MEMBER, broadcast_parameter
from sweeps.study.grid import Grid, Sizes
from sweeps.study.groups import Group, MixtureGroup

_FILTERS_PER_NEIGHBORHOOD = 8


@dataclass(frozen=True)
class Plan:
    """A study as distinct work.

    Attributes:
        grid: The study's parameters.
        graph: Its distinct nodes.
        node_hashes: [node].
        record_lengths: [node]; the length of each stored record.
        cells: By group name, the node in each cell, or −1 past a family's count.
        noise_variance: σ² over the signal's axes.
    """

    grid: Grid
    graph: SimulationGraph
    node_hashes: NodeHashes
    record_lengths: Indices
    cells: dict[str, Variable]
    noise_variance: Variable

    def with_timeline(self, timeline: Timeline) -> "Plan":
        """Change the length of the run, to time a sample of the nodes.

        Args:
            timeline: The new timeline.

        Returns:
            The same nodes. Their hashes are no longer valid, so their records must not be stored for later.
        """
        grid = dataclasses.replace(self.grid, timeline=timeline)
        return dataclasses.replace(self, grid=grid, record_lengths=compute_record_lengths(self.graph, timeline))


class _Layer(NamedTuple):
    """Distinct signals, or distinct nodes of one kind."""

    hashes: NodeHashes
    cells: list[Variable]  # for each group, each cell's index into `hashes`


def build_plan(grid: Grid) -> Plan:
    """Find the distinct nodes of a grid.

    Args:
        grid: A validated study.

    Returns:
        The plan.
    """
    sizes = grid.get_signal_sizes()
    cell_signals = grid.signal.build_signals(sizes)
    statistic_names = [statistic.name for statistic in select_optional_statistics(grid.requested_variables)]
    hashes = np.array([hash_signal(signal, grid.timeline, statistic_names) for signal in cell_signals], np.uint64)
    distinct, (signal_cells,) = _deduplicate(hashes, [], [sizes])
    signals = tuple(cell_signals[index] for index in distinct)

    builder = GraphBuilder(signals)
    filters = _add_filters(builder, grid, _Layer(hashes[distinct], [signal_cells]))
    member_sets, member_set_nodes = _add_member_sets(builder, grid, filters)
    combiners, combiner_nodes = _add_combiners(builder, grid, member_sets, member_set_nodes)
    graph = builder.build(grid.requested_variables)

    cells = dict(zip(grid.filters, filters.cells, strict=True))
    for name, combiner_cells in zip(grid.mixtures, combiners.cells, strict=True):
        cells[name] = combiner_cells.copy(data=combiner_nodes[combiner_cells.values])
    noise_variances = np.array([signal.noise_variance for signal in signals])
    return Plan(
        grid=grid,
        graph=graph,
        node_hashes=np.concatenate([filters.hashes, member_sets.hashes, combiners.hashes]),
        record_lengths=compute_record_lengths(graph, grid.timeline),
        cells=cells,
        noise_variance=signal_cells.copy(data=noise_variances[signal_cells.values]),
    )


def _deduplicate(
    hashes: NodeHashes, sort_columns: list[Any], group_sizes: list[Sizes], is_present: Booleans | None = None
) -> tuple[Indices, list[Variable]]:
    """Keep one cell for each hash. All columns hold every group's cells, end to end.

    Returns the kept cells, sorted by `sort_columns`; and for each group, each cell's index into them, or −1.
    """
    present = np.arange(len(hashes)) if is_present is None else np.flatnonzero(is_present)
    _, first_positions, hash_index = np.unique(hashes[present], return_index=True, return_inverse=True)
    kept_cells = present[first_positions]
    order = np.lexsort([kept_cells, *(column[kept_cells] for column in reversed(sort_columns))])
    ranks = np.full(len(hashes), -1)
    ranks[present] = np.argsort(order)[hash_index]
    cells = []
    offset = 0
    for sizes in group_sizes:
        cell_count = math.prod(sizes.values())
        cells.append(Variable(tuple(sizes), ranks[offset : offset + cell_count].reshape(tuple(sizes.values()))))
        offset += cell_count
    return kept_cells[order], cells


def _flatten(parameters: list[Variable], group_sizes: list[Sizes], dtype: type) -> NDArray[Any]:
    """Each group's parameter in each of its cells, end to end."""
    columns = [
        broadcast_parameter(parameter, sizes).ravel() for parameter, sizes in zip(parameters, group_sizes, strict=True)
    ]
    return np.concatenate([np.empty(0, dtype), *columns], dtype=dtype)


def _flatten_stages(grid: Grid, groups: Sequence[Group], group_sizes: list[Sizes]) -> tuple[StageTable, list[str]]:
    """The stage in each cell, and the names of the table's rules."""
    name_parameters = [group.parameters["rule"] for group in groups]
    rule_names = list(dict.fromkeys(name for parameter in name_parameters for name in parameter.values.flat))
    rules = tuple(grid.rules[name] for name in rule_names)
    find_rule_index = np.vectorize(rule_names.index)
    index_parameters = [parameter.copy(data=find_rule_index(parameter.values)) for parameter in name_parameters]
    rule_index = _flatten(index_parameters, group_sizes, np.intp)
    values = np.zeros((len(rule_index), max((len(rule.keys) for rule in rules), default=0)))
    for index, rule in enumerate(rules):
        mask = rule_index == index
        for key_index, key in enumerate(rule.keys):
            parameters = [group.parameters.get(key.name, Variable((), np.nan)) for group in groups]
            # Adding 0.0 turns −0.0 into 0.0.
            values[mask, key_index] = _flatten(parameters, group_sizes, float)[mask] + 0.0
    return StageTable(rules, rule_index, values), rule_names


def _add_filters(builder: GraphBuilder, grid: Grid, signals: _Layer) -> _Layer:
    groups = list(grid.filters.values())
    group_sizes = [grid.get_cell_sizes(group) for group in groups]
    signal_index = _flatten(signals.cells * len(groups), group_sizes, np.intp)
    presence = [Variable((), True) if group.member_mask is None else group.member_mask for group in groups]
    taps = _flatten([grid.get_filter_taps(group) for group in groups], group_sizes, np.intp)
    default_taps = _flatten([grid.signal.compute_taps()] * len(groups), group_sizes, np.intp)
    stages, rule_names = _flatten_stages(grid, groups, group_sizes)
    hashes = hash_filters(signals.hashes[signal_index], stages, rule_names, taps, default_taps)
    distinct, cells = _deduplicate(hashes, [signal_index], group_sizes, _flatten(presence, group_sizes, bool))
    builder.add_filters(stages[distinct], signal_index[distinct], taps[distinct])
    return _Layer(hashes[distinct], cells)


def _list_members(mixture: MixtureGroup, sizes: Sizes, filter_cells: dict[str, Variable], max_members: int) -> Indices:
    """[cell, member]; the members' nodes in each cell of a mixture, padded with −1."""
    members = np.full((math.prod(sizes.values()), max_members), -1)
    for member in mixture.members:
        cells = filter_cells[member.group.name]
        if member.index is not None:
            cells = cells.isel({MEMBER: member.index})
        nodes = broadcast_parameter(cells, sizes).ravel()
        positions = broadcast_parameter(member.position, sizes).ravel()
        used_cells = np.flatnonzero(positions >= 0)
        members[used_cells, positions[used_cells]] = nodes[used_cells]
    return members


def _add_member_sets(builder: GraphBuilder, grid: Grid, filters: _Layer) -> tuple[_Layer, Indices]:
    groups = list(grid.mixtures.values())
    group_sizes = [grid.get_sizes(grid.get_member_set_parameters(group)) for group in groups]
    filter_cells = dict(zip(grid.filters, filters.cells, strict=True))
    max_members = max((int(group.parameters["m"].values.max()) for group in groups), default=1)
    tables = [np.empty((0, max_members), np.intp)]
    for group, sizes in zip(groups, group_sizes, strict=True):
        tables.append(_list_members(group, sizes, filter_cells, max_members))
    members = np.concatenate(tables)
    hashes = hash_member_sets(members, filters.hashes)
    # Adjacent member sets then share their filters, so a task runs few filters for many member sets.
    distinct, cells = _deduplicate(hashes, list(members.T // _FILTERS_PER_NEIGHBORHOOD), group_sizes)
    return _Layer(hashes[distinct], cells), builder.add_member_sets(members[distinct])


def _add_combiners(
    builder: GraphBuilder, grid: Grid, member_sets: _Layer, member_set_nodes: Indices
) -> tuple[_Layer, Indices]:
    groups = list(grid.mixtures.values())
    group_sizes = [grid.get_cell_sizes(group) for group in groups]
    set_index = _flatten(member_sets.cells, group_sizes, np.intp)
    member_counts = _flatten([group.parameters["m"] for group in groups], group_sizes, np.intp)
    is_affine = _flatten([group.is_affine(grid.rules) for group in groups], group_sizes, bool)
    options: list[CombinerOptions] = []
    index_columns = [np.empty(0, np.intp)]
    for group, sizes in zip(groups, group_sizes, strict=True):
        group_options, group_index = group.build_combiner_options(sizes)
        index_columns.append(len(options) + group_index)
        options += group_options
    options_index = np.concatenate(index_columns)
    options_hashes = np.array([hash_options(value) for value in options], np.uint64)[options_index]
    stages, rule_names = _flatten_stages(grid, groups, group_sizes)
    hashes = hash_combiners(member_sets.hashes[set_index], stages, rule_names, member_counts, is_affine, options_hashes)
    distinct, cells = _deduplicate(hashes, [set_index], group_sizes)
    nodes = builder.add_combiners(
        stages[distinct],
        member_set_nodes[set_index[distinct]],
        is_affine[distinct],
        tuple(options),
        options_index[distinct],
    )
    return _Layer(hashes[distinct], cells), nodes
