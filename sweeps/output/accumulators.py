"""Read, write and compact the stored records of a plan's nodes.

Each node is read from exactly one shard, so no trial can be counted twice.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mixture.graph.hashes import NodeHashes
from mixture.statistics import migration
from mixture.statistics.layout import HEADER_LENGTH
from mixture.statistics.records import RecordLayout, find_layouts
from mixture.types import Booleans, Floats, Indices, compute_offsets
from sweeps.output.format_1 import register_reusable_records
from sweeps.output.shards import WORD_BYTES, Shard, ShardIndex, compute_record_offsets, list_shards, write_shard
from sweeps.planning.plan import Plan
from sweeps.planning.tiles import MAX_TILE_BYTES
from sweeps.storage.paths import StoragePath

_MAX_CONCURRENT_REQUESTS = 8

Purpose = Literal["write", "count", "watch", "watch_format_1"]


class AccumulatorStore:
    """The stored record of each node of a plan: the one with the most trials that has the required detail.

    Records with more trials than the plan's are ignored. A damaged shard is ignored too, so its nodes are simulated
    again.

    Args:
        directory: The `sums/` directory of an output directory.
        plan: The plan whose nodes to find. Every `nodes` argument is an array of indices into them.
        purpose: "write" for the run that holds the write lock. "count" skips the checksums, for a caller that needs
            only `trial_counts`. "watch" caches checkpoints in memory, since a concurrent run may delete them.
            "watch_format_1" also accepts every format 1 record, including those that a run would simulate again.

    Attributes:
        trial_counts: [node]; the number of trials in each node's record, or 0 if it has none.
        layouts: The distinct record layouts of the plan's filters and combiners.
        layout_indices: [node]; an index into `layouts`, or −1 for a member set.
    """

    def __init__(self, directory: StoragePath, plan: Plan, purpose: Purpose = "write") -> None:
        self._directory = directory
        self._plan = plan
        self._purpose = purpose
        node_count = len(plan.node_hashes)
        self.trial_counts: Indices = np.zeros(node_count, np.intp)
        self.layouts, self.layout_indices = find_layouts(plan.graph, plan.grid.timeline)
        self._shards: list[Shard] = []
        # The location of each node's record, or −1: an index into `_shards`, a word offset, and the stored length.
        self._shard_ids = np.full(node_count, -1)
        self._offsets = np.full(node_count, -1)
        self._stored_lengths = np.full(node_count, -1)
        # The nodes of each shard that holds only this plan's records, at this plan's lengths. No other study loses
        # detail if such a shard is replaced.
        self._nodes_by_owned_shard: dict[Shard, Indices] = {}
        self._scan_shards()

    def _scan_shards(self) -> None:
        """Register the best stored record of each node."""
        plan = self._plan
        shards = [shard for shard in list_shards(self._directory) if shard.trial_count <= plan.grid.trials]
        shards.sort(key=lambda shard: (-shard.trial_count, shard.is_checkpoint, shard.name))
        with ThreadPoolExecutor(_MAX_CONCURRENT_REQUESTS) as pool:
            node_tables = list(pool.map(self._read_node_table, shards))
        hash_order = np.argsort(plan.node_hashes)
        sorted_hashes = plan.node_hashes[hash_order]
        format_1_indices = []
        for shard, (node_hashes, lengths) in zip(shards, node_tables, strict=True):
            nodes = hash_order[np.searchsorted(sorted_hashes, node_hashes).clip(max=len(hash_order) - 1)]
            is_in_plan = plan.node_hashes[nodes] == node_hashes
            shard_index = ShardIndex(shard, nodes, compute_record_offsets(lengths), lengths)
            if shard.is_format_1:
                format_1_indices.append(shard_index.select_records(is_in_plan))
            else:
                self.register_records(shard_index.select_records(is_in_plan & (lengths >= plan.record_lengths[nodes])))
            if (is_in_plan & (lengths == plan.record_lengths[nodes])).all():
                self._nodes_by_owned_shard[shard] = nodes
        if self._purpose == "watch_format_1":
            for shard_index in format_1_indices:
                self.register_records(shard_index)
        elif format_1_indices:
            register_reusable_records(self, plan, format_1_indices)

    def _read_node_table(self, shard: Shard) -> tuple[NodeHashes, Indices]:
        """Return the node table of `shard`, or an empty one if the shard is damaged or has been deleted."""
        try:
            if self._purpose in ("watch", "watch_format_1") and shard.is_checkpoint:
                shard.cache_contents()
            return shard.read_node_table()
        except (ValueError, FileNotFoundError):
            return np.empty(0, np.uint64), np.empty(0, np.intp)

    def register_records(self, shard_index: ShardIndex) -> None:
        """Read some nodes from a shard from now on, if it is intact and has more trials than their present records.

        Args:
            shard_index: The candidate records.
        """
        shard = shard_index.shard
        improved = shard_index.select_records(self.trial_counts[shard_index.nodes] < shard.trial_count)
        if len(improved.nodes) and (self._purpose == "count" or shard.is_intact()):
            self._set_locations(improved)

    def _set_locations(self, shard_index: ShardIndex) -> None:
        nodes = shard_index.nodes
        self._shard_ids[nodes] = len(self._shards)
        self._offsets[nodes] = shard_index.offsets
        self._stored_lengths[nodes] = shard_index.lengths
        self.trial_counts[nodes] = shard_index.shard.trial_count
        self._shards.append(shard_index.shard)

    def get_checkpoint_mask(self) -> Booleans:
        """Return [node]: whether each node's record is in a checkpoint."""
        return self._find_nodes_in_shards(lambda shard: shard.is_checkpoint)

    def _find_nodes_in_shards(self, predicate: Callable[[Shard], bool]) -> Booleans:
        """Return [node]: whether each node's record is in a shard that satisfies `predicate`."""
        return np.isin(self._shard_ids, [shard_id for shard_id, shard in enumerate(self._shards) if predicate(shard)])

    def read_headers(self, nodes: Indices) -> Floats:
        """Read the trial counts and the steady-state sums, which have the same offsets in every record format.

        Args:
            nodes: [node].

        Returns:
            [node, HEADER_LENGTH]; zero for a node without a record.
        """
        headers = np.zeros((len(nodes), HEADER_LENGTH))
        for shard, indices in self._group_by_shard(nodes):
            headers[indices] = shard.read_records(self._offsets[nodes[indices]], HEADER_LENGTH)
        return headers

    def read_records(self, nodes: Indices) -> Floats:
        """Read records, converted to the current format and trimmed to the plan's length.

        Args:
            nodes: [node]; at least one, all with the same record length in the plan.

        Returns:
            [node, entry]; zero for a node without a record.
        """
        length = int(self._plan.record_lengths[nodes[0]])
        records = np.zeros((len(nodes), length))
        for shard, indices in self._group_by_shard(nodes):
            first_node = nodes[indices[0]]
            stored_records = shard.read_records(self._offsets[nodes[indices]], int(self._stored_lengths[first_node]))
            layout_index = self.layout_indices[first_node]
            if layout_index < 0:
                records[indices] = stored_records
            elif shard.is_format_1:
                records[indices] = migration.upgrade_records(stored_records, self.layouts[layout_index], length)
            else:
                records[indices] = self.layouts[layout_index].trim_records(stored_records, length)
        return records

    def _group_by_shard(self, nodes: Indices) -> Iterator[tuple[Shard, Indices]]:
        """Yield indices into those `nodes` that have a record, grouped by shard, length and layout, in file order."""
        group_keys = np.stack([self.layout_indices[nodes], self._stored_lengths[nodes], self._shard_ids[nodes]])
        order = np.lexsort((self._offsets[nodes], *group_keys))
        order = order[self._shard_ids[nodes[order]] >= 0]
        if not len(order):
            return
        group_starts = np.flatnonzero(np.diff(group_keys[:, order]).any(axis=0)) + 1
        for indices in np.split(order, group_starts):
            yield self._shards[self._shard_ids[nodes[indices[0]]]], indices

    def split_into_batches(self, nodes: Indices) -> Iterator[tuple[RecordLayout, Indices]]:
        """Split nodes into batches whose records `read_records` can hold in memory.

        Args:
            nodes: [node]; filters and combiners.

        Yields:
            A record layout, and some of the `nodes` that have it.
        """
        for layout_index in np.unique(self.layout_indices[nodes]):
            layout_nodes = nodes[self.layout_indices[nodes] == layout_index]
            record_bytes = WORD_BYTES * int(self._plan.record_lengths[layout_nodes[0]])
            batch_size = max(1, MAX_TILE_BYTES // record_bytes)
            for start in range(0, len(layout_nodes), batch_size):
                yield self.layouts[layout_index], layout_nodes[start : start + batch_size]

    def read_concatenated_records(self, nodes: Indices) -> Floats:
        """Read records of any lengths.

        Args:
            nodes: [node].

        Returns:
            [entry]; their records at the plan's lengths, concatenated in the order of `nodes`.
        """
        lengths = self._plan.record_lengths[nodes]
        offsets = compute_offsets(lengths)
        concatenated = np.empty(lengths.sum())
        for length in np.unique(lengths):
            has_length = lengths == length
            record_views = sliding_window_view(concatenated, length, writeable=True)
            record_views[offsets[has_length]] = self.read_records(nodes[has_length])
        return concatenated

    def write_records(self, nodes: Indices, trial_count: int, records: Floats, *, checkpoint: bool) -> None:
        """Write records as a new shard, and delete the checkpoints that it makes obsolete.

        Args:
            nodes: [node].
            trial_count: Each record sums the trials 0 … `trial_count` − 1.
            records: [entry]; their records at the plan's lengths, concatenated in the order of `nodes`.
            checkpoint: Whether a shard with more trials is expected to replace this one.
        """
        lengths = self._plan.record_lengths[nodes]
        node_hashes = self._plan.node_hashes[nodes]
        shard = write_shard(self._directory, node_hashes, lengths, trial_count, records, checkpoint=checkpoint)
        previous_shards = [self._shards[shard_id] for shard_id in np.unique(self._shard_ids[nodes]) if shard_id >= 0]
        self._set_locations(ShardIndex(shard, nodes, compute_record_offsets(lengths), lengths))
        self._nodes_by_owned_shard[shard] = nodes
        self._remove_shards([previous for previous in previous_shards if self._is_obsolete_checkpoint(previous)])

    def _is_obsolete_checkpoint(self, shard: Shard) -> bool:
        """Return whether `shard` is a checkpoint in which every node has been superseded by more trials."""
        if not shard.is_checkpoint or shard not in self._nodes_by_owned_shard:
            return False
        return bool((self.trial_counts[self._nodes_by_owned_shard[shard]] > shard.trial_count).all())

    def _remove_shards(self, shards: list[Shard]) -> None:
        for shard in shards:
            self._directory.remove(shard.name)
            self._nodes_by_owned_shard.pop(shard, None)

    def finalize_checkpoints(self) -> None:
        """At the end of a run, rewrite the records that are still read from its checkpoints as final shards."""
        self._compact_shards([shard for shard in self._nodes_by_owned_shard if shard.is_checkpoint])

    def prune(self) -> None:
        """Delete every record that this plan does not read, and trim the others to the plan's lengths."""
        fully_used_names = set()
        for shard_id, shard in enumerate(self._shards):
            nodes = self._nodes_by_owned_shard.get(shard)
            if nodes is not None and (self._shard_ids[nodes] == shard_id).all():
                fully_used_names.add(shard.name)
        self._compact_shards([shard for shard in list_shards(self._directory) if shard.name not in fully_used_names])

    def _compact_shards(self, shards: list[Shard]) -> None:
        """Copy the records that are read from `shards` to new final shards, and then delete `shards`."""
        if not shards:
            return
        old_names = {shard.name for shard in shards}
        needs_copy = self._find_nodes_in_shards(lambda shard: shard.name in old_names)
        first_new_id = len(self._shards)
        for trial_count in np.unique(self.trial_counts[needs_copy]).tolist():
            nodes = np.flatnonzero(needs_copy & (self.trial_counts == trial_count))
            batch_ids = np.cumsum(WORD_BYTES * self._plan.record_lengths[nodes]) // MAX_TILE_BYTES
            for batch in np.split(nodes, np.flatnonzero(np.diff(batch_ids)) + 1):
                self.write_records(batch, trial_count, self.read_concatenated_records(batch), checkpoint=False)
        # A name depends only on the contents, so a new shard may have replaced an old one.
        new_names = {shard.name for shard in self._shards[first_new_id:]}
        self._remove_shards([shard for shard in shards if shard.name not in new_names])
