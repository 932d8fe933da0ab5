"""Name, list and delete the cubes of an output directory."""

import json
import uuid
from typing import Any

from sweeps.common.errors import InputError
from sweeps.output.ownership import CUBE_FILE_PATH, CUBE_NAME, CUBES_DIRECTORY, list_cube_files, parse_cube_pointer
from sweeps.storage.paths import StoragePath

CUBE_LINK = "cube.zarr"
METADATA_FILE = "zarr.json"
"""Zarr's metadata file. That of a cube's root is written last and deleted first, so a cube that has it is complete."""


def make_cube_name(run_hash: str) -> str:
    """Make a unique name for a new cube.

    Args:
        run_hash: The hash of the run that publishes the cube.

    Returns:
        A directory name that starts with `run_hash`.
    """
    return f"{run_hash}-{uuid.uuid4().hex[:8]}.zarr"


def list_cubes(cubes_directory: StoragePath) -> list[StoragePath]:
    """List the cubes that this package wrote, complete or not.

    Args:
        cubes_directory: The `cubes/` directory of an output directory.

    Returns:
        The cubes, sorted by name. Symbolic links are not included.
    """
    cubes = [cubes_directory / name for name in sorted(cubes_directory.list_entries()) if CUBE_NAME.fullmatch(name)]
    return [cube for cube in cubes if not cube.is_link()]


def read_cube_attributes(cube: StoragePath) -> dict[str, Any]:
    """Read the root attributes of a cube, without verifying their checksum.

    Args:
        cube: The cube's directory.

    Returns:
        The attributes, or an empty dict if the metadata is absent or cannot be parsed.
    """
    try:
        return dict(json.loads(cube.read(METADATA_FILE) or b"")["attributes"])
    except (ValueError, KeyError, TypeError):
        return {}


def remove_cube(cube: StoragePath) -> None:
    """Delete the files of a cube. Any file that a user added to its directory stays.

    Args:
        cube: The cube's directory.
    """
    paths = list_cube_files(cube)
    if METADATA_FILE in paths:
        cube.remove(METADATA_FILE)
    cube.remove(*paths)
    cube.remove_empty_directories()


def remove_copied_link(root: StoragePath) -> None:
    """Delete `cube.zarr` if copying the output directory turned that link into a cube or a text file.

    Such a copy would be out of date after the next run.

    Args:
        root: The output directory.

    Raises:
        InputError: `cube.zarr` is, or contains, a file of the user's.
    """
    link = root / CUBE_LINK
    if CUBE_LINK not in root.list_entries() or link.is_link():
        return
    if link.is_file():
        if parse_cube_pointer(root.read(CUBE_LINK)):
            root.remove(CUBE_LINK)
            return
    elif _is_cube_copy(link, list_cubes(root / CUBES_DIRECTORY)):
        remove_cube(link)
        return
    raise InputError(f"{link}: a run needs this name, but it is not a link or an unmodified copy of a cube. Rename it.")


def _is_cube_copy(directory: StoragePath, cubes: list[StoragePath]) -> bool:
    """Return whether `directory` is a copy of one of `cubes` with nothing added, or a partly deleted copy."""
    if not all(CUBE_FILE_PATH.fullmatch(path) for path in directory.list_file_sizes()):
        return False
    root_metadata = directory.read(METADATA_FILE)
    return root_metadata is None or any(cube.read(METADATA_FILE) == root_metadata for cube in cubes)
