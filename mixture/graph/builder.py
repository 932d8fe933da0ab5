"""Assemble a `SimulationGraph` from batches of nodes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixture.graph.graph import NodeKind, SimulationGraph
from mixture.graph.stages import CombinerOptions, StageTable
from mixture.rules import Rule
from mixture.signals.spec import Signal
from mixture.types import Booleans, Floats, Indices

_MIN_PARAMETER_COLUMNS = 2
"""The theories read a stage's first two parameters, whatever its rule."""

_COLUMN_DTYPES = {
    "kind": np.int8,
    "depth": np.int16,
    "signal_index": np.intp,
    "input_counts": np.intp,
    "weight_counts": np.intp,
    "is_affine": np.bool_,
    "options_index": np.intp,
    "rule_index": np.intp,
}


class GraphBuilder:
    """Add the filters first, then each member set and combiner after its inputs. Nodes are not deduplicated.

    Args:
        signals: The distinct signals.
    """

    def __init__(self, signals: tuple[Signal, ...]) -> None:
        self._signals = signals
        self._columns: dict[str, NDArray[Any]] = {name: np.empty(0, dtype) for name, dtype in _COLUMN_DTYPES.items()}
        self._inputs = [np.empty(0, np.intp)]
        self._parameters: list[Floats] = []
        self._rules: list[type[Rule]] = []
        self._options: list[CombinerOptions] = []

    def add_filters(self, stages: StageTable, signal_index: Indices, taps: Indices) -> Indices:
        """Add filters.

        Args:
            stages: [filter].
            signal_index: [filter]; into the builder's signals.
            taps: [filter].

        Returns:
            [filter]; their node indices.

        Raises:
            ValueError: If a node of another kind has already been added.
        """
        if (self._columns["kind"] != NodeKind.FILTER).any():
            raise ValueError("add_filters must be called before add_member_sets and add_combiners.")
        return self._append(NodeKind.FILTER, stages, depth=0, signal_index=signal_index, weight_counts=taps)

    def add_member_sets(self, members: Indices) -> Indices:
        """Add member sets.

        Args:
            members: [member set, member]; the node indices of filters or combiners on one signal, padded with −1.

        Returns:
            [member set]; their node indices.
        """
        is_present = members >= 0
        self._inputs.append(members[is_present])
        no_stages = StageTable((), np.full(len(members), -1), np.empty((len(members), 0)))
        return self._append(
            NodeKind.MEMBER_SET,
            no_stages,
            depth=1 + np.where(is_present, self._columns["depth"][members], 0).max(axis=1),
            signal_index=self._columns["signal_index"][members[:, 0]],
            input_counts=is_present.sum(axis=1),
        )

    def add_combiners(
        self,
        stages: StageTable,
        member_set_nodes: Indices,
        is_affine: Booleans,
        options: tuple[CombinerOptions, ...],
        options_index: Indices,
    ) -> Indices:
        """Add combiners.

        Args:
            stages: [combiner].
            member_set_nodes: [combiner]; in ascending order, also from one call to the next.
            is_affine: [combiner].
            options: The distinct options of these combiners.
            options_index: [combiner]; into `options`.

        Returns:
            [combiner]; their node indices.
        """
        self._inputs.append(member_set_nodes)
        first_options_index = len(self._options)
        self._options += options
        return self._append(
            NodeKind.COMBINER,
            stages,
            depth=1 + self._columns["depth"][member_set_nodes],
            signal_index=self._columns["signal_index"][member_set_nodes],
            input_counts=1,
            weight_counts=self._columns["input_counts"][member_set_nodes] - is_affine,
            is_affine=is_affine,
            options_index=first_options_index + options_index,
        )

    def build(self, requested_variables: frozenset[str] | None = None) -> SimulationGraph:
        """Finish the graph.

        Args:
            requested_variables: The variables over time that the study keeps, or `None` for the default ones.

        Returns:
            All the nodes, in the order in which they were added.
        """
        columns = dict(self._columns)
        width = max(_MIN_PARAMETER_COLUMNS, *(table.shape[1] for table in self._parameters))
        parameters = np.concatenate(
            [np.pad(table, [(0, 0), (0, width - table.shape[1])]) for table in self._parameters]
        )
        return SimulationGraph(
            signals=self._signals,
            options=tuple(self._options),
            inputs=np.concatenate(self._inputs),
            stages=StageTable(tuple(self._rules), columns.pop("rule_index"), parameters),
            requested_variables=requested_variables,
            **columns,
        )

    def _append(self, kind: NodeKind, stages: StageTable, **values: Any) -> Indices:
        """Append one node for each of `stages`. A value is a column or a scalar; an omitted one has its default."""
        rule_index = np.where(stages.rule_index < 0, -1, len(self._rules) + stages.rule_index)
        self._rules += stages.rules
        self._parameters.append(stages.parameters)
        values = {"kind": kind, "rule_index": rule_index, "options_index": -1} | values
        first_node = len(self._columns["kind"])
        for name, column in self._columns.items():
            new_values = np.full(len(stages), values.get(name, 0), column.dtype)
            self._columns[name] = np.concatenate([column, new_values])
        return first_node + np.arange(len(stages))
