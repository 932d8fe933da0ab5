"""`SimulationGraph`: the distinct filters, member sets and combiners of a study, as one table of nodes."""

import dataclasses
import enum
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixture.graph.stages import CombinerOptions, StageTable
from mixture.signals.spec import Signal
from mixture.types import Booleans, Floats, Indices, compute_offsets


class NodeKind(enum.IntEnum):
    """What a node computes.

    Attributes:
        FILTER: Adapts to a signal. It has no inputs.
        MEMBER_SET: Sums the cross moments of its inputs, an ordered set of filters or combiners.
        COMBINER: Mixes the members of its one input, a member set.
    """

    FILTER = 0
    MEMBER_SET = 1
    COMBINER = 2


@dataclass(frozen=True)
class SimulationGraph:
    """A table of nodes in topological order. Build one with `GraphBuilder`.

    Filters come first, so a filter's node index is also its index in `filters`. Combiners are sorted by member set.
    The fields are indexed by node. The properties named after one kind of node are indexed by the nodes of that kind.

    Attributes:
        signals: The distinct signals.
        options: The distinct options of combiners.
        kind: [node]; a `NodeKind`.
        depth: [node]; 0 for a filter, otherwise one more than the depth of its deepest input.
        signal_index: [node]; into `signals`.
        input_counts: [node].
        inputs: The node indices of every node's inputs, end to end.
        stages: [node]; a member set has the rule index −1.
        weight_counts: [node]; a filter's taps, the length of a combiner's β, or 0 for a member set.
        is_affine: [node]; whether it is a combiner whose members' weights add up to 1.
        options_index: [node]; into `options`, or −1 if it is not a combiner.
        requested_variables: The variables over time that the study keeps, or `None` for the default ones.
    """

    signals: tuple[Signal, ...]
    options: tuple[CombinerOptions, ...]
    kind: NDArray[np.int8]
    depth: NDArray[np.int16]
    signal_index: Indices
    input_counts: Indices
    inputs: Indices
    stages: StageTable
    weight_counts: Indices
    is_affine: Booleans
    options_index: Indices
    requested_variables: frozenset[str] | None = None

    def __len__(self) -> int:
        return len(self.kind)

    def is_requested(self, *names: str) -> bool:
        """Tell whether a result must be computed.

        Args:
            *names: Names of default variables over time.

        Returns:
            Whether the study keeps any of them.
        """
        return self.requested_variables is None or not self.requested_variables.isdisjoint(names)

    def get_signal_values(self, attribute: str) -> NDArray[Any]:
        """Read an attribute of each node's signal.

        Args:
            attribute: The name of an attribute of `Signal`.

        Returns:
            [node, …].
        """
        values: NDArray[Any] = np.array([getattr(signal, attribute) for signal in self.signals])[self.signal_index]
        return values

    # Queries on the edges.

    @cached_property
    def _input_offsets(self) -> Indices:
        return compute_offsets(self.input_counts)

    def _list_inputs(self, nodes: Indices) -> Indices:
        """The inputs of some nodes, end to end."""
        counts = self.input_counts[nodes]
        shifts = (self._input_offsets[nodes] - compute_offsets(counts)).repeat(counts)
        inputs: Indices = self.inputs[np.arange(len(shifts)) + shifts]
        return inputs

    def get_inputs(self, nodes: Indices) -> Indices:
        """Look up the inputs of some nodes.

        Args:
            nodes: Node indices.

        Returns:
            [len(nodes), input]; node indices, padded with −1 to the most inputs of any, and to at least 1.
        """
        counts = self.input_counts[nodes]
        is_present = np.arange(counts.max(initial=1)) < counts[:, None]
        inputs = np.full(is_present.shape, -1)
        inputs[is_present] = self._list_inputs(nodes)
        return inputs

    def get_ancestors(self, nodes: Indices) -> Indices:
        """Find all that some nodes depend on. The time does not grow with the rest of the graph.

        Args:
            nodes: Node indices, in any order and with any repeats.

        Returns:
            Those nodes and their ancestors, sorted and distinct.
        """
        generations = [nodes]
        while len(inputs := self._list_inputs(generations[-1])):
            generations.append(np.unique(inputs))
        return np.unique(np.concatenate(generations))

    def propagate_divergence(self, masks: NDArray[Any]) -> None:
        """Clear, in place, each bit of a member set and of its combiners that is clear for one of its members.

        Args:
            masks: Integers or booleans, whose last axis is nodes.
        """
        # Repeating the first member pads a row without changing its conjunction.
        members = np.where(self.member_sets < 0, self.member_sets[:, :1], self.member_sets)
        # Each pass reaches one more level of combiners, and a level takes two depths.
        for _ in range(-(-int(self.depth.max()) // 2)):
            member_masks = np.bitwise_and.reduce(masks[..., members], axis=-1)
            masks[..., self.member_set_nodes] &= member_masks
            masks[..., self.combiner_nodes] &= member_masks[..., self.combiner_member_set]

    def propagate_to_ancestors(self, values: NDArray[Any], combine: np.ufunc) -> None:
        """Merge, in place, each node's value into those of all its ancestors.

        Args:
            values: An array whose first axis is nodes.
            combine: How to merge two values, such as `np.maximum` or `np.bitwise_or`.
        """
        consumers = np.repeat(np.arange(len(self)), self.input_counts)
        for depth in range(int(self.depth.max()), 0, -1):
            edges = self.depth[consumers] == depth
            combine.at(values, self.inputs[edges], values[consumers[edges]])

    def select_subgraph(self, nodes: Indices) -> tuple["SimulationGraph", Indices]:
        """Extract some nodes and their ancestors.

        Args:
            nodes: Node indices, in any order and with any repeats.

        Returns:
            The subgraph, and for each of its nodes the index in this graph, in ascending order.
        """
        nodes = self.get_ancestors(nodes)
        signals, signal_index = np.unique(self.signal_index[nodes], return_inverse=True)
        options_index = self.options_index[nodes]
        is_combiner = options_index >= 0
        options, options_index[is_combiner] = np.unique(options_index[is_combiner], return_inverse=True)
        subgraph = dataclasses.replace(
            self,
            signals=tuple(self.signals[index] for index in signals),
            options=tuple(self.options[index] for index in options),
            kind=self.kind[nodes],
            depth=self.depth[nodes],
            signal_index=signal_index,
            input_counts=self.input_counts[nodes],
            inputs=np.searchsorted(nodes, self._list_inputs(nodes)),
            stages=self.stages[nodes],
            weight_counts=self.weight_counts[nodes],
            is_affine=self.is_affine[nodes],
            options_index=options_index,
        )
        return subgraph, nodes

    # The nodes of each kind.

    @cached_property
    def is_stage(self) -> Booleans:
        """[node]; whether it is a filter or a combiner."""
        return np.not_equal(self.kind, NodeKind.MEMBER_SET)

    @cached_property
    def is_member(self) -> Booleans:
        """[node]; whether it is a member of any member set."""
        is_input = np.zeros(len(self), bool)
        is_input[self.inputs] = True
        return is_input & self.is_stage

    @cached_property
    def filter_nodes(self) -> Indices:
        """[filter]; the node index of each."""
        return np.flatnonzero(self.kind == NodeKind.FILTER)

    @cached_property
    def member_set_nodes(self) -> Indices:
        """[member set]; the node index of each."""
        return np.flatnonzero(self.kind == NodeKind.MEMBER_SET)

    @cached_property
    def combiner_nodes(self) -> Indices:
        """[combiner]; the node index of each."""
        return np.flatnonzero(self.kind == NodeKind.COMBINER)

    @cached_property
    def filters(self) -> StageTable:
        """[filter]; their rules and parameters."""
        return self.stages[self.filter_nodes]

    @cached_property
    def filter_signal_index(self) -> Indices:
        """[filter]; into `signals`."""
        return self.signal_index[self.filter_nodes]

    @cached_property
    def filter_taps(self) -> Indices:
        """[filter]; the length of each."""
        return self.weight_counts[self.filter_nodes]

    @cached_property
    def member_sets(self) -> Indices:
        """[member set, member]; the node index of each member, padded with −1."""
        return self.get_inputs(self.member_set_nodes)

    @cached_property
    def member_counts(self) -> Indices:
        """[member set]; m."""
        return self.input_counts[self.member_set_nodes]

    @cached_property
    def combiners(self) -> StageTable:
        """[combiner]; their rules and parameters."""
        return self.stages[self.combiner_nodes]

    @cached_property
    def combiner_input_nodes(self) -> Indices:
        """[combiner]; the node index of its member set."""
        return self.inputs[self._input_offsets[self.combiner_nodes]]

    @cached_property
    def combiner_member_set(self) -> Indices:
        """[combiner]; the index of its member set in `member_sets`, in ascending order."""
        return np.searchsorted(self.member_set_nodes, self.combiner_input_nodes)

    @cached_property
    def combiner_is_affine(self) -> Booleans:
        """[combiner]; whether its members' weights add up to 1."""
        return self.is_affine[self.combiner_nodes]

    @cached_property
    def combiner_weight_counts(self) -> Indices:
        """[combiner]; the length of its β."""
        return self.weight_counts[self.combiner_nodes]

    @cached_property
    def combiner_options_index(self) -> Indices:
        """[combiner]; into `options`."""
        return self.options_index[self.combiner_nodes]

    @cached_property
    def combiner_initial_weights(self) -> Floats:
        """[combiner, member]; β(0), padded with zeros."""
        max_members = self.member_sets.shape[1]
        codes = (self.combiner_options_index * (max_members + 1) + self.combiner_weight_counts) * 2
        _, examples, code_index = np.unique(codes + self.combiner_is_affine, return_index=True, return_inverse=True)
        distinct_weights = np.zeros((len(examples), max_members))
        for row, node in enumerate(self.combiner_nodes[examples]):
            weight_count = int(self.weight_counts[node])
            is_affine = bool(self.is_affine[node])
            options = self.options[self.options_index[node]]
            distinct_weights[row, :weight_count] = options.compute_initial_weights(weight_count + is_affine, is_affine)
        return distinct_weights[code_index]

    @cached_property
    def combiner_clip_limits(self) -> Floats:
        """[combiner, 2]; the lower and the upper limit of its weights, which are infinite without `clip`."""
        limits: Floats = np.reshape([options.clip_limits for options in self.options], (-1, 2))
        return limits[self.combiner_options_index]

    @cached_property
    def combiner_is_clipped(self) -> Booleans:
        """[combiner]; whether it has `clip`."""
        return np.array([options.clip is not None for options in self.options], bool)[self.combiner_options_index]
