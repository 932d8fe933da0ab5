"""Write a cube's Zarr v3 files.

Zarr's own writer takes over a millisecond for each of a cube's hundreds of small arrays, which is longer than many
studies take to simulate. Every array here has the same codecs and is written in whole chunks, so its files are simple.

`encode_chunk` and `write_chunks` need only picklable arguments, so any process can call them. One `CubeWriter`
collects their receipts, and writes the metadata once every chunk has one.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numcodecs import Blosc, VLenUTF8
from numpy.typing import NDArray

from sweeps.cube import checksums
from sweeps.cube.chunks import format_chunk_key, list_chunk_keys
from sweeps.output.cubes import METADATA_FILE
from sweeps.storage.paths import StoragePath

_FILL_VALUE_BY_DTYPE_KIND = {"f": "NaN", "i": 0, "b": False, "O": "", "U": ""}
_BLOSC_OPTIONS = {"cname": "lz4", "clevel": 1, "blocksize": 0}


@dataclass(frozen=True)
class ArraySpec:
    """The description of one Zarr array.

    Attributes:
        path: Its path in the cube, such as `mixtures/mix/emse`.
        sizes: The length of each dimension, by name.
        chunk_shape: A chunk's length along each dimension.
        dtype: A float, signed integer, Boolean or string type. Objects are stored as strings.
        attributes: Its Zarr attributes.
    """

    path: str
    sizes: Mapping[Any, int]
    chunk_shape: tuple[int, ...]
    dtype: np.dtype[Any]
    attributes: Mapping[Any, Any]

    @property
    def is_text(self) -> bool:
        """Whether the elements are strings."""
        return self.dtype.kind in "OU"

    @property
    def fill_value(self) -> Any:
        """The value of an element that was not computed, as it appears in the metadata."""
        return _FILL_VALUE_BY_DTYPE_KIND[self.dtype.kind]

    def build_metadata(self) -> dict[str, Any]:
        """Return the array's Zarr metadata."""
        if self.is_text:
            data_type = "string"
            serializer = {"name": "vlen-utf8", "configuration": {}}
            item_bytes = 1
        else:
            data_type = self.dtype.name
            serializer = {"name": "bytes", "configuration": {"endian": "little"}}
            item_bytes = self.dtype.itemsize
        compressor = {"name": "blosc", "configuration": _BLOSC_OPTIONS | {"typesize": item_bytes, "shuffle": "shuffle"}}
        metadata = {
            "shape": list(self.sizes.values()),
            "data_type": data_type,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": self.chunk_shape}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},  # "/" needs directories.
            "fill_value": self.fill_value,
            "codecs": [serializer, compressor, checksums.CHECKSUM_CODEC],
            "attributes": self.attributes,
            "zarr_format": 3,
            "node_type": "array",
        }
        if self.sizes:
            metadata["dimension_names"] = list(self.sizes)
        return metadata


class EncodedChunk(NamedTuple):
    """A chunk that is ready to write.

    Attributes:
        key: The path of its file in the cube.
        contents: The compressed values and their checksum.
    """

    key: str
    contents: bytes


class ChunkReceipt(NamedTuple):
    """The confirmation that a chunk was written.

    Attributes:
        key: The path of its file in the cube.
        size: The file's size in bytes.
    """

    key: str
    size: int


def encode_chunk(array: ArraySpec, origin: tuple[int, ...], values: NDArray[Any] | None) -> EncodedChunk:
    """Encode one chunk, without any I/O.

    Args:
        array: The array that contains the chunk.
        origin: The index of the chunk's first element along the leading dimensions. It is 0 along the others.
        values: The chunk's elements, or None for the fill value. A numeric chunk at the end of a dimension may be
            shorter than `array.chunk_shape`, and is padded. Strings must fill the chunk.

    Returns:
        The chunk's key and file contents.
    """
    if array.is_text:
        serialized = VLenUTF8().encode(np.asarray(values, object).ravel())
    elif values is not None and values.shape == array.chunk_shape:
        serialized = np.ascontiguousarray(values, array.dtype.name)
    else:
        serialized = np.full(array.chunk_shape or 1, array.fill_value, array.dtype.name)
        if values is not None:
            serialized[tuple(map(slice, values.shape))] = values
    chunk_indices = [0] * len(array.chunk_shape)
    for dimension, start in enumerate(origin):
        chunk_indices[dimension] = start // array.chunk_shape[dimension]
    compressed = Blosc(shuffle=Blosc.SHUFFLE, **_BLOSC_OPTIONS).encode(serialized)
    return EncodedChunk(format_chunk_key(array.path, chunk_indices), checksums.append_chunk_checksum(compressed))


def write_chunks(cube: StoragePath, chunks: Sequence[EncodedChunk]) -> list[ChunkReceipt]:
    """Write chunks in one batch. Writing a chunk again replaces it.

    Args:
        cube: The directory of a cube that is being built.
        chunks: The chunks.

    Returns:
        A receipt for each chunk, to pass to `CubeWriter.add_receipts`.
    """
    cube.write_many(dict(chunks))
    return [ChunkReceipt(chunk.key, len(chunk.contents)) for chunk in chunks]


class CubeWriter:
    """Collects the metadata and the chunk receipts of a cube, and completes it.

    Args:
        cube: The directory of the new cube.

    Attributes:
        arrays: The declared arrays, by path.
    """

    def __init__(self, cube: StoragePath) -> None:
        self._cube = cube
        self.arrays: dict[str, ArraySpec] = {}
        self._metadata_by_path: dict[str, dict[str, Any]] = {}
        self._written_keys: set[str] = set()

    def add_group(self, path: str, attributes: Mapping[str, Any]) -> None:
        """Declare a group, and its parent if that is new.

        Args:
            path: Its path in the cube, with at most two components, such as `mixtures/mix`.
            attributes: Its Zarr attributes.
        """
        self._metadata_by_path.setdefault(path.partition("/")[0], _build_group_metadata({}, {}))
        self._metadata_by_path[path] = _build_group_metadata(attributes, {})

    def add_array(self, array: ArraySpec) -> None:
        """Declare an array.

        Args:
            array: An array in a declared group.
        """
        self.arrays[array.path] = array
        self._metadata_by_path[array.path] = array.build_metadata()

    def add_receipts(self, receipts: Iterable[ChunkReceipt]) -> None:
        """Record that chunks were written.

        Args:
            receipts: Results of `write_chunks`.
        """
        self._written_keys.update(receipt.key for receipt in receipts)

    def write_metadata(self, attributes: Mapping[str, Any]) -> None:
        """Complete the cube. The root's metadata is written last, once every other file is durable.

        Args:
            attributes: The root's Zarr attributes; at least one.

        Raises:
            RuntimeError: A chunk has no receipt. Other Zarr readers would return the fill value for it.
        """
        for key in list_chunk_keys(self._metadata_by_path):
            if key not in self._written_keys:
                raise RuntimeError(f"Cannot complete the cube {self._cube}: the chunk {key} was not written.")
        metadata_files = {
            f"{path}/{METADATA_FILE}": checksums.encode_node_metadata(metadata)
            for path, metadata in self._metadata_by_path.items()
        }
        self._cube.write_many(metadata_files)
        self._cube.sync()
        paths = sorted(self._metadata_by_path, key=lambda path: (path.count("/"), path))
        root_metadata = _build_group_metadata(attributes, {path: self._metadata_by_path[path] for path in paths})
        self._cube.write(METADATA_FILE, checksums.encode_root_metadata(root_metadata))


def _build_group_metadata(attributes: Mapping[str, Any], metadata_by_path: dict[str, Any]) -> dict[str, Any]:
    consolidated = {"kind": "inline", "must_understand": False, "metadata": metadata_by_path}
    return {"attributes": attributes, "zarr_format": 3, "consolidated_metadata": consolidated, "node_type": "group"}
