"""Select the format 1 records, which releases up to 0.2.0 wrote, that a run may extend.

A record is reusable if this release simulates its node in the same way, and if it shows no trial that diverged or was
about to, since divergence at the end of a run is now detected differently. The second test is statistical: it bounds
every trial by the mean and variance of the last windows, because a record holds no individual trials.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from mixture.graph.graph import NodeKind
from mixture.graph.grouping import group_equal_rows
from mixture.statistics import migration
from mixture.statistics.layout import SURVIVORS
from mixture.statistics.records import RecordLayout
from mixture.types import Booleans, Floats, Indices
from sweeps.output.shards import ShardIndex
from sweeps.planning.plan import Plan


class RecordCatalog(Protocol):
    """The part of `AccumulatorStore` that the selection reads and updates. That class documents each member."""

    trial_counts: Indices
    layouts: list[RecordLayout]
    layout_indices: Indices

    def read_headers(self, nodes: Indices) -> Floats:
        """Return the header of the registered record of each of `nodes`, as [node, HEADER_LENGTH]."""

    def register_records(self, shard_index: ShardIndex) -> None:
        """Register those records of `shard_index` that have more trials than the ones registered so far."""


def register_reusable_records(catalog: RecordCatalog, plan: Plan, shard_indices: Sequence[ShardIndex]) -> None:
    """Register the format 1 records that pass the tests in this module's docstring.

    Args:
        catalog: Receives the records. Those of the current format must be registered already.
        plan: The plan to which the node indices refer.
        shard_indices: The plan's records in each format 1 shard, by descending number of trials.
    """
    graph = plan.graph
    is_unchanged = migration.find_unchanged_nodes(graph)
    candidates = [shard_index.select_records(is_unchanged[shard_index.nodes]) for shard_index in shard_indices]
    divergence_thresholds = graph.get_signal_values("divergence_threshold")

    def register_selected(shard_index: ShardIndex, node_mask: Booleans) -> None:
        has_more_trials = catalog.trial_counts[shard_index.nodes] < shard_index.shard.trial_count
        selected = shard_index.select_records(node_mask[shard_index.nodes] & has_more_trials)
        is_current = _find_current_records(catalog, selected, divergence_thresholds)
        is_long_enough = selected.lengths >= plan.record_lengths[selected.nodes]
        catalog.register_records(selected.select_records(is_current & is_long_enough))

    is_filter = graph.kind == NodeKind.FILTER
    for shard_index in candidates:
        register_selected(shard_index, is_filter)

    # A member set or a combiner loses every trial in which a member diverges, so it depends on its members' records.
    filters = graph.filter_nodes
    survivor_counts = catalog.read_headers(filters)[:, SURVIVORS]
    stable_trial_counts = np.where(survivor_counts == catalog.trial_counts[filters], survivor_counts, 0)
    for shard_index in candidates:
        has_stable_members = np.ones(len(graph), bool)
        has_stable_members[filters] = stable_trial_counts >= shard_index.shard.trial_count
        graph.propagate_divergence(has_stable_members)
        register_selected(shard_index, has_stable_members & ~is_filter)


def _find_current_records(catalog: RecordCatalog, shard_index: ShardIndex, divergence_thresholds: Floats) -> Booleans:
    """Return [record]: whether each record has every required entry and shows no sign of divergence."""
    layout_indices = catalog.layout_indices[shard_index.nodes]
    is_current = layout_indices < 0  # A member set has no test of its own.
    for (layout_index, length), group_mask in group_equal_rows(layout_indices, shard_index.lengths):
        if layout_index >= 0:
            records = shard_index.shard.read_records(shard_index.offsets[group_mask], length)
            thresholds = divergence_thresholds[shard_index.nodes[group_mask]]
            is_current[group_mask] = migration.are_records_current(records, catalog.layouts[layout_index], thresholds)
    return is_current
