"""Partition one signal's nodes into thread tasks. A thread runs one task for one trial.

A small graph is one task, which never leaves the registers. Otherwise tasks of like filters write their errors to a
buffer, and tasks of like combiners on one member set read them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mixture.backends.cuda.generator_parameters import SignalSpecialization
from mixture.backends.cuda.stages import StageGroup, StageOffsets
from mixture.graph.graph import SimulationGraph
from mixture.graph.grouping import group_equal_rows
from mixture.statistics.hermitian import compute_packed_length
from mixture.statistics.layout import compute_strides
from mixture.statistics.registry import select_sampled_statistics
from mixture.types import Booleans, Indices

_MAX_STAGES_PER_TASK = 8
_MAX_FUSED_STAGES = 16
_MAX_FUSED_GROUPS = 6

# The numbers that a task's stages may hold and still stay in registers.
_FILTER_CAPACITY = 48
_COMBINER_CAPACITY = 64

_LARGE_FILTERS_PER_TASK = 4
"""Filters that do not fit in registers still gain from sharing independent regressors, which are costly to draw."""

_MAX_LOCAL_NUMBERS = 320
"""A thread works on its own copy of up to this many numbers: in registers if they fit, or else in the first cache."""

_GroupNodes = tuple[StageGroup, Indices]


class KernelSpec(NamedTuple):
    """What one kernel is compiled for.

    Attributes:
        is_complex: Whether the signal is complex.
        specialization: The signal's constants, if the task has filters.
        filters: Its filters.
        members: Each member's index among those filters; without filters, 0 … m − 1.
        combiners: Its combiners, all on that member set.
        shares_errors: Whether its filters write their errors for other tasks.
    """

    is_complex: bool
    specialization: SignalSpecialization | None = None
    filters: tuple[StageGroup, ...] = ()
    members: tuple[int, ...] = ()
    combiners: tuple[StageGroup, ...] = ()
    shares_errors: bool = False

    @property
    def end_offsets(self) -> StageOffsets:
        """The totals over all its stages."""
        return StageOffsets().skip(*self.filters, *self.combiners)

    @property
    def moment_count(self) -> int:
        """The length of the member set's packed z*zᵀ."""
        return int(compute_packed_length(len(self.members) + 1, self.is_complex)) if self.members else 0

    @property
    def generator_size(self) -> int:
        """The numbers in the generator's state."""
        return self.specialization.state_size if self.specialization else 0

    @property
    def word_count(self) -> int:
        """The 32-bit words in the state of the random streams."""
        return self.specialization.word_count if self.specialization else 0

    @property
    def memory_size(self) -> int:
        """A thread's numbers: its generator's, its filters', and then its combiners'."""
        return self.generator_size + self.end_offsets.memory

    @property
    def has_local_filters(self) -> bool:
        """Whether a thread works on a local copy of its generator and filters, as it always does of its combiners."""
        return self.fits_locally(self.generator_size + StageOffsets().skip(*self.filters).memory)

    def fits_locally(self, memory_size: int) -> bool:
        """Tell whether a thread can hold a local copy of some state, together with its random streams.

        Args:
            memory_size: The real or complex numbers in that state.

        Returns:
            Whether it fits.
        """
        return memory_size * (1 + self.is_complex) + self.word_count // 2 <= _MAX_LOCAL_NUMBERS


class LaunchGroup(NamedTuple):
    """All the thread tasks of one kernel.

    Attributes:
        spec: The kernel.
        stages: [task, stage]; node indices. A task that is short of stages repeats its last.
        member_sets: [task]; the node whose moments the task adds, or −1.
        members: [task, member]; node indices.
    """

    spec: KernelSpec
    stages: Indices
    member_sets: Indices
    members: Indices

    def select_tasks(self, mask: Booleans) -> "LaunchGroup":
        """Keep some of the tasks.

        Args:
            mask: [task].

        Returns:
            The same kernel with those tasks.
        """
        return LaunchGroup(self.spec, self.stages[mask], self.member_sets[mask], self.members[mask])


def _group_stages(graph: SimulationGraph, nodes: Indices, is_clipped: Booleans) -> list[_GroupNodes]:
    """Split filters or combiners into groups of one rule and shape."""
    stages = graph.stages[nodes]
    weight_counts = graph.weight_counts[nodes]
    sampled_statistics = select_sampled_statistics(graph.signals[0], graph.requested_variables)
    shapes = group_equal_rows(
        stages.rule_index,
        weight_counts,
        stages.compute_state_sizes(weight_counts),
        compute_strides(graph)[nodes],
        is_clipped,
        graph.is_affine[nodes],
    )
    groups = []
    for (rule_index, weight_count, state_size, stride, has_clip, _), mask in shapes:
        rule = stages.rules[rule_index]
        group = StageGroup(rule, weight_count, state_size, stride, bool(has_clip), int(mask.sum()), sampled_statistics)
        groups.append((group, nodes[mask]))
    return groups


def _count_fitting_stages(group: StageGroup, capacity: int, is_complex: bool) -> int:
    return capacity // (group.memory_size * (1 + is_complex) + group.stride + len(group.rule.keys))


def _choose_task_size(stage_count: int, max_size: int) -> int:
    """A power of two, so that few sizes are ever compiled."""
    rounded_up_count = 1 << (stage_count - 1).bit_length()
    rounded_down_max = 1 << (max(1, max_size).bit_length() - 1)
    return min(rounded_up_count, rounded_down_max, _MAX_STAGES_PER_TASK)


def _split_into_tasks(nodes: Indices, keys: Indices, task_size: int) -> Indices:
    """[task, task_size]; consecutive `nodes` that have equal `keys`, which must be sorted."""
    _, key_starts, key_counts = np.unique(keys, return_index=True, return_counts=True)
    positions = np.arange(len(nodes)) - np.repeat(key_starts, key_counts)
    task_starts = np.flatnonzero(positions % task_size == 0)
    last_with_key = np.repeat(key_starts + key_counts - 1, key_counts)
    tasks: Indices = nodes[np.minimum(task_starts[:, None] + np.arange(task_size), last_with_key[task_starts, None])]
    return tasks


def _fuse_graph(
    graph: SimulationGraph,
    specialization: SignalSpecialization,
    filters: list[_GroupNodes],
    combiners: list[_GroupNodes],
) -> LaunchGroup | None:
    """The whole graph as one task, or `None` if it is too large."""
    groups, group_nodes = zip(*filters, *combiners, strict=True)
    stages = np.concatenate(group_nodes)
    if len(graph.member_sets) != 1 or len(groups) > _MAX_FUSED_GROUPS or len(stages) > _MAX_FUSED_STAGES:
        return None
    members = tuple(stages.tolist().index(member) for member in graph.member_sets[0])
    spec = KernelSpec(
        specialization.is_complex, specialization, groups[: len(filters)], members, groups[len(filters) :]
    )
    if not spec.fits_locally(spec.memory_size):
        return None
    return LaunchGroup(spec, stages[None], graph.member_set_nodes, graph.member_sets)


def _partition_filters(
    graph: SimulationGraph, specialization: SignalSpecialization, group: StageGroup, nodes: Indices
) -> LaunchGroup:
    max_size = _count_fitting_stages(group, _FILTER_CAPACITY, specialization.is_complex)
    if not max_size and not specialization.delay_line:
        max_size = _LARGE_FILTERS_PER_TASK
    task_size = _choose_task_size(len(nodes), max_size)
    stages = _split_into_tasks(nodes, np.zeros_like(nodes), task_size)
    filters = (group._replace(stage_count=task_size),)
    spec = KernelSpec(specialization.is_complex, specialization, filters, shares_errors=len(graph.member_sets) > 0)
    return LaunchGroup(spec, stages, np.full(len(stages), -1), stages[:, :0])


def _partition_combiners(graph: SimulationGraph, combiners: list[_GroupNodes]) -> Iterator[LaunchGroup]:
    """A member set's moments are added by the first task that reads its errors, or else by a task of their own."""
    is_complex = graph.signals[0].is_complex
    lacks_moments = np.ones(len(graph.member_sets), bool)

    def make_launch_group(groups: tuple[StageGroup, ...], stages: Indices, set_indices: Indices) -> LaunchGroup:
        member_count = graph.member_counts[set_indices[0]]
        adds_moments = lacks_moments[set_indices] & (np.diff(set_indices, prepend=-1) != 0)
        lacks_moments[set_indices] = False
        spec = KernelSpec(is_complex, members=tuple(range(member_count)), combiners=groups)
        member_set_nodes = np.where(adds_moments, graph.member_set_nodes[set_indices], -1)
        return LaunchGroup(spec, stages, member_set_nodes, graph.member_sets[set_indices, :member_count])

    set_index_by_node = np.full(len(graph), -1)
    set_index_by_node[graph.combiner_nodes] = graph.combiner_member_set
    for group, nodes in combiners:
        max_size = _count_fitting_stages(group, _COMBINER_CAPACITY, is_complex)
        task_size = _choose_task_size(int(np.bincount(set_index_by_node[nodes]).max()), max_size)
        stages = _split_into_tasks(nodes, set_index_by_node[nodes], task_size)
        yield make_launch_group((group._replace(stage_count=task_size),), stages, set_index_by_node[stages[:, 0]])
    for member_count in np.unique(graph.member_counts[lacks_moments]):
        set_indices = np.flatnonzero(lacks_moments & (graph.member_counts == member_count))
        yield make_launch_group((), np.empty((len(set_indices), 0), np.intp), set_indices)


def partition_graph(graph: SimulationGraph, specialization: SignalSpecialization) -> list[LaunchGroup]:
    """Assign every node to a thread task.

    Args:
        graph: Nodes on a single signal.
        specialization: That signal's constants.

    Returns:
        The launch groups, in the order in which they must run.

    Raises:
        NotImplementedError: If a member set has a combiner as a member.
    """
    if (graph.depth[graph.member_set_nodes] > 1).any():
        raise NotImplementedError("The CUDA backend supports only filters as the members of a member set.")
    filters = _group_stages(graph, graph.filter_nodes, np.zeros(len(graph.filter_nodes), bool))
    combiners = _group_stages(graph, graph.combiner_nodes, graph.combiner_is_clipped)
    if fused := _fuse_graph(graph, specialization, filters, combiners):
        return [fused]
    filter_groups = [_partition_filters(graph, specialization, group, nodes) for group, nodes in filters]
    return [*filter_groups, *_partition_combiners(graph, combiners)]
