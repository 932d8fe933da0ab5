"""Add and verify a cube's checksums.

Each chunk ends in a CRC-32C, as Zarr's `crc32c` codec specifies. Zarr has no checksum for metadata, so the first root
attribute is a CRC-32 of the rest of the root's file, which also contains the metadata of every group and array.
"""

import json
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numcodecs import CRC32C
from numpy.typing import NDArray

from sweeps.cube.chunks import list_chunk_keys
from sweeps.output.cubes import METADATA_FILE
from sweeps.output.ownership import CUBE_NAME
from sweeps.storage.paths import StoragePath

CHECKSUM_CODEC = {"name": "crc32c"}
_CHECKSUM_BYTES = 4
_ATTRIBUTES_PREFIX = b'{"attributes": {'
_CHECKSUM_FIELD = b'"metadata_crc32": "%08x", '
_HEADER_LENGTH = len(_ATTRIBUTES_PREFIX + _CHECKSUM_FIELD % 0)


def append_chunk_checksum(chunk: bytes) -> bytes:
    """Apply the `crc32c` codec.

    Args:
        chunk: A compressed chunk.

    Returns:
        `chunk` followed by its checksum.
    """
    return chunk + _compute_chunk_checksum(np.frombuffer(chunk, np.uint8))


def is_chunk_valid(contents: bytes) -> bool:
    """Verify a chunk's checksum.

    Args:
        contents: The contents of the chunk's file.

    Returns:
        Whether they end in the checksum of the preceding bytes, of which there must be at least one.
    """
    chunk = np.frombuffer(contents, np.uint8)[:-_CHECKSUM_BYTES]
    return len(chunk) > 0 and contents[-_CHECKSUM_BYTES:] == _compute_chunk_checksum(chunk)


def _compute_chunk_checksum(chunk: NDArray[np.uint8]) -> bytes:
    return int(CRC32C.checksum(chunk)).to_bytes(_CHECKSUM_BYTES, "little")


def encode_root_metadata(metadata: Mapping[str, Any]) -> bytes:
    """Encode the metadata of the root group, with its checksum.

    Args:
        metadata: The Zarr metadata. Its first key must be `attributes`, with at least one attribute.

    Returns:
        The contents of the root's metadata file.
    """
    return _prepend_header(json.dumps(metadata).encode().removeprefix(_ATTRIBUTES_PREFIX))


def _prepend_header(body: bytes) -> bytes:
    return _ATTRIBUTES_PREFIX + _CHECKSUM_FIELD % zlib.crc32(body) + body


def encode_node_metadata(metadata: Mapping[str, Any]) -> bytes:
    """Encode the metadata of a group or an array below the root.

    Args:
        metadata: Its entry in the consolidated metadata.

    Returns:
        The contents of its metadata file.
    """
    return json.dumps({key: value for key, value in metadata.items() if key != "consolidated_metadata"}).encode()


def has_checksums(cube: StoragePath, root_metadata: bytes) -> bool:
    """Recognize a cube that this package wrote with checksums.

    Releases up to 0.2.0 wrote none. A user's export through xarray has the codec, but another name and indented JSON.

    Args:
        cube: The cube's directory.
        root_metadata: The contents of its root's metadata file.

    Returns:
        Whether its metadata and chunks can be verified.
    """
    is_original = CUBE_NAME.fullmatch(cube.name) is not None or root_metadata.startswith(b'{"')
    return is_original and b'"name": "crc32c"' in root_metadata


def find_damaged_metadata(cube: StoragePath, root_metadata: bytes) -> str | None:
    """Verify every metadata file of a cube.

    Args:
        cube: The directory of a cube that has checksums.
        root_metadata: The contents of its root's metadata file.

    Returns:
        The relative path of the first missing or altered file, or None.
    """
    if root_metadata != _prepend_header(root_metadata[_HEADER_LENGTH:]):
        return METADATA_FILE
    metadata_by_path = _parse_consolidated_metadata(root_metadata)
    file_paths = [f"{path}/{METADATA_FILE}" for path in metadata_by_path]
    file_contents = cube.read_many(file_paths)
    for file_path, metadata, contents in zip(file_paths, metadata_by_path.values(), file_contents, strict=True):
        if contents != encode_node_metadata(metadata):
            return file_path
    return None


def is_cube_intact(cube: StoragePath) -> bool:
    """Read and verify every file of a cube.

    Args:
        cube: The cube's directory.

    Returns:
        Whether all its files are present and match their checksums. It is False for a cube without checksums.
    """
    root_metadata = cube.read(METADATA_FILE) or b""
    if find_damaged_metadata(cube, root_metadata) is not None:
        return False
    chunks = cube.read_many(list_chunk_keys(_parse_consolidated_metadata(root_metadata)))
    return all(is_chunk_valid(contents or b"") for contents in chunks)


def _parse_consolidated_metadata(root_metadata: bytes) -> dict[str, Any]:
    return dict(json.loads(root_metadata)["consolidated_metadata"]["metadata"])
