"""The file format of a shard: an immutable file with the records of some nodes, summed over trials 0 … n − 1.

A shard is one NumPy array of 64-bit words: the number of nodes, their hashes, the lengths of their records, and then
the records. Its name gives n, a digest of the node hashes, a checksum, and the record format. Releases up to 0.2.0
wrote format 1, and omitted it from the name. A checkpoint is a shard that one with more trials will replace.
"""

import hashlib
import io
import re
import zlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from mixture.graph.hashes import NodeHashes
from mixture.types import Booleans, Floats, Indices, compute_offsets
from sweeps.storage.paths import StoragePath

WORD_BYTES = 8

_SHARD_NAME = re.compile(r"\d+-[0-9a-f]{16}-[0-9a-f]{8}(\.v2)?\.(sums|checkpoint)\.npy")
_NPY_HEADER_BYTES = 128
_MAX_GAP_WORDS = 2**17
"""Records that are separated by at most this many words are read in one request."""


@dataclass(eq=False)
class Shard:
    """One shard file.

    Attributes:
        directory: The directory that contains it.
        name: Its file name.
        size: Its size in bytes.
    """

    directory: StoragePath
    name: str
    size: int
    _cached_contents: bytes | None = None

    @property
    def trial_count(self) -> int:
        """The number of trials that each record sums."""
        return int(self.name.split("-")[0])

    @property
    def is_checkpoint(self) -> bool:
        """Whether a run wrote it before reaching its number of trials."""
        return self.name.endswith(".checkpoint.npy")

    @property
    def is_format_1(self) -> bool:
        """Whether a release up to 0.2.0 wrote it."""
        return ".v2." not in self.name

    def cache_contents(self) -> None:
        """Read the whole file into memory, so that it stays readable if a writer deletes it."""
        self._cached_contents = bytes(self.directory.read_range(self.name, 0, self.size))

    def read_node_table(self) -> tuple[NodeHashes, Indices]:
        """Read which records the shard contains.

        Returns:
            The hash and the record length of each node, both [node], in the order of the records.

        Raises:
            ValueError: The table does not match the size of the file.
        """
        node_count = int(self._read_words(0, 1)[0])
        table_end = _count_table_words(node_count)
        node_hashes, record_lengths = self._read_words(1, table_end).reshape(2, node_count)
        expected_size = _NPY_HEADER_BYTES + WORD_BYTES * (table_end + int(record_lengths.sum()))
        if expected_size != self.size:
            raise ValueError(f"Shard {self.name} has {self.size} bytes, but its node table implies {expected_size}.")
        return node_hashes.copy(), record_lengths.astype(np.intp)

    def is_intact(self) -> bool:
        """Read the whole file, and return whether it matches the checksum in its name."""
        words = self._read_words(0, (self.size - _NPY_HEADER_BYTES) // WORD_BYTES)
        return f"-{zlib.crc32(words.data):08x}." in self.name

    def read_records(self, offsets: Indices, length: int) -> Floats:
        """Read records, or their first entries.

        Args:
            offsets: [record]; the word offset of each, in nondecreasing order.
            length: The number of entries to read at each offset.

        Returns:
            [record, length].
        """
        request_starts = np.flatnonzero(np.diff(offsets) > length + _MAX_GAP_WORDS) + 1
        batches = []
        for request_offsets in np.split(offsets, request_starts):
            entries = self._read_words(int(request_offsets[0]), int(request_offsets[-1]) + length).view("<f8")
            batches.append(sliding_window_view(entries, length)[request_offsets - request_offsets[0]])
        return batches[0] if len(batches) == 1 else np.concatenate(batches)

    def _read_words(self, start: int, stop: int) -> NDArray[np.uint64]:
        start_byte = _NPY_HEADER_BYTES + WORD_BYTES * start
        stop_byte = _NPY_HEADER_BYTES + WORD_BYTES * stop
        if not start_byte < stop_byte <= self.size:
            raise ValueError(f"Shard {self.name} has {self.size} bytes, so it lacks bytes {start_byte}:{stop_byte}.")
        if self._cached_contents is not None:
            return np.frombuffer(memoryview(self._cached_contents)[start_byte:stop_byte], "<u8")
        return np.frombuffer(self.directory.read_range(self.name, start_byte, stop_byte), "<u8")


class ShardIndex(NamedTuple):
    """The locations in one shard of the records of some nodes of a plan.

    Attributes:
        shard: The shard.
        nodes: [record]; indices into the plan's nodes.
        offsets: [record]; word offsets in the shard.
        lengths: [record]; the stored lengths, which may differ from the plan's.
    """

    shard: Shard
    nodes: Indices
    offsets: Indices
    lengths: Indices

    def select_records(self, mask: Booleans) -> "ShardIndex":
        """Restrict the index to some records.

        Args:
            mask: [record]; which to include.

        Returns:
            The index of those records.
        """
        return ShardIndex(self.shard, self.nodes[mask], self.offsets[mask], self.lengths[mask])


def _count_table_words(node_count: int) -> int:
    return 1 + 2 * node_count


def compute_record_offsets(record_lengths: Indices) -> Indices:
    """Locate the records of a shard.

    Args:
        record_lengths: [node]; of all the records in the shard.

    Returns:
        [node]; the word offset of each record.
    """
    return _count_table_words(len(record_lengths)) + compute_offsets(record_lengths)


def list_shards(directory: StoragePath) -> list[Shard]:
    """List the shards in a directory, without reading them.

    Args:
        directory: The `sums/` directory of an output directory.

    Returns:
        Each file whose name is that of a shard.
    """
    file_sizes = directory.list_file_sizes()
    return [Shard(directory, name, size) for name, size in file_sizes.items() if _SHARD_NAME.fullmatch(name)]


def write_shard(
    directory: StoragePath,
    node_hashes: NodeHashes,
    record_lengths: Indices,
    trial_count: int,
    records: Floats,
    *,
    checkpoint: bool,
) -> Shard:
    """Write a shard atomically.

    Args:
        directory: The `sums/` directory of an output directory.
        node_hashes: [node].
        record_lengths: [node].
        trial_count: The number of trials that each record sums.
        records: [record_lengths.sum()]; the concatenated records.
        checkpoint: Whether a shard with more trials is expected to replace it.

    Returns:
        The new shard.
    """
    node_count = np.array([len(node_hashes)])
    node_table = np.concatenate([node_count, node_hashes, record_lengths], dtype="<u8", casting="unsafe")
    entries = records.astype("<f8", copy=False)
    digest = hashlib.blake2b(node_hashes.tobytes(), digest_size=8).hexdigest()
    checksum = zlib.crc32(entries.data, zlib.crc32(node_table.data))
    extension = "checkpoint" if checkpoint else "sums"
    name = f"{trial_count}-{digest}-{checksum:08x}.v2.{extension}.npy"
    npy_header = io.BytesIO()
    array_description = {"descr": "<u8", "fortran_order": False, "shape": (len(node_table) + len(entries),)}
    np.lib.format.write_array_header_1_0(npy_header, array_description)
    directory.write(name, npy_header.getvalue(), node_table.data, entries.data)
    return Shard(directory, name, _NPY_HEADER_BYTES + node_table.nbytes + entries.nbytes)
