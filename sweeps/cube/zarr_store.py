"""The read-only Zarr store over a cube's `StoragePath`."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from typing import Any

from zarr.buffer import default_buffer_prototype
from zarr.storage import MemoryStore

from sweeps.common.errors import InputError, SweepsError
from sweeps.cube.checksums import is_chunk_valid
from sweeps.output.cubes import METADATA_FILE
from sweeps.storage.local import LocalPath
from sweeps.storage.paths import StoragePath

REBUILD_ADVICE = "Run the study again to rebuild the cube."
_CHUNK_KEY = re.compile(r"/c([./]\d+)*$")
_SUPPORTED_CODECS = {"blosc", "bytes", "crc32c", "gzip", "sharding_indexed", "transpose", "vlen-utf8", "zstd"}


class CubeStore(MemoryStore):
    """A store in which a missing chunk is an error. Zarr would return the fill value, but a cube has every chunk.

    Args:
        cube: The cube's directory.
        has_checksums: Whether each chunk ends in a checksum.
    """

    def __init__(self, cube: StoragePath, *, has_checksums: bool) -> None:
        super().__init__(read_only=True)
        self._cube = cube
        self._has_checksums = has_checksums

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CubeStore) and other._cube == self._cube

    def __repr__(self) -> str:
        return str(self._cube)

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
        """Read and verify a file.

        Args:
            key: The file's path in the cube.
            prototype: Zarr's buffer prototype, or None for the default.
            byte_range: Zarr's request for a range of the file, or None for all of it.

        Returns:
            A Zarr buffer, or None if the file is absent and is not a chunk.

        Raises:
            SweepsError: The file is a missing or damaged chunk.
            InputError: The file is the metadata of an unsupported array.
        """
        if isinstance(self._cube, LocalPath):  # Switching threads takes longer than reading a small local file.
            contents = self._cube.read(key)
        else:
            contents = await asyncio.to_thread(self._cube.read, key)
        is_chunk = _CHUNK_KEY.search(key) is not None
        if contents is None:
            if is_chunk:
                raise self._make_missing_chunk_error(key)
            return None
        if key.endswith(METADATA_FILE):
            json.loads(contents, object_hook=self._check_codecs)
        # Zarr verifies the checksum too, but its error names neither the file nor the remedy.
        if is_chunk and self._has_checksums and not is_chunk_valid(contents):
            raise SweepsError(f"{self._cube}: {key} is damaged: its checksum does not match. {REBUILD_ADVICE}")
        buffer = (prototype or default_buffer_prototype()).buffer.from_bytes(contents)
        if byte_range is None:
            return buffer
        return await MemoryStore({key: buffer}).get(key, prototype, byte_range)

    def _make_missing_chunk_error(self, key: str) -> SweepsError:
        if (self._cube / METADATA_FILE).is_file():
            return SweepsError(f"{self._cube}: {key} is missing. {REBUILD_ADVICE}")
        return SweepsError(
            f"{self._cube}: later runs replaced this cube. Open it again, or `.load()` a cube to keep it."
        )

    def _check_codecs(self, json_object: dict[str, Any]) -> dict[str, Any]:
        """Return a JSON object of the metadata unchanged, unless decoding its array could run code.

        Zarr accepts a format 2 array inside a format 3 group, and such an array may name the `pickle` codec.
        """
        codecs = (*json_object.get("codecs", ()), *json_object.get("index_codecs", ()))
        codec_names = {codec["name"] for codec in codecs}
        if json_object.get("zarr_format", 3) != 3 or not codec_names <= _SUPPORTED_CODECS:
            raise InputError(f"{self._cube}: an array has an unsupported Zarr format or codec, so it is not read.")
        return json_object

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        """List a directory.

        Args:
            prefix: The directory's path in the cube.

        Yields:
            The name of each entry directly inside.
        """
        for name in (self._cube / prefix).list_entries():
            yield name
