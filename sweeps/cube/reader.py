"""Open a cube so that reading it gives correct values or a clear error, whatever is written later."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from sweeps.common.errors import InputError
from sweeps.cube import checksums
from sweeps.cube.zarr_store import REBUILD_ADVICE, CubeStore
from sweeps.output.cubes import METADATA_FILE, read_cube_attributes
from sweeps.output.ownership import CUBE_NAME
from sweeps.schema.variables import FORMAT_VERSION
from sweeps.storage.paths import StoragePath

_MAX_LOADED_BYTES = 32 * 2**20


def read_cube(cube: StoragePath, display_name: object) -> xr.DataTree:
    """Open a cube lazily. Its metadata is verified now, and each chunk when its values are read.

    Args:
        cube: The cube's directory, or a link to it.
        display_name: The path that error messages name.

    Returns:
        The cube, with a node for each filter group and each mixture group.

    Raises:
        InputError: The cube is absent, damaged, from another program, or of a newer format.
    """
    cube = cube.resolve()
    root_metadata = _read_root_metadata(cube, display_name)
    has_checksums = checksums.has_checksums(cube, root_metadata)
    if has_checksums and (damaged_path := checksums.find_damaged_metadata(cube, root_metadata)):
        _check_format_version(read_cube_attributes(cube), display_name)  # A later format may have other checksums.
        raise InputError(f"{display_name}: the cube is damaged: {damaged_path} is missing or altered. {REBUILD_ADVICE}")
    store: Any = CubeStore(cube, has_checksums=has_checksums)
    try:
        tree = xr.open_datatree(store, engine="zarr", chunks=None, zarr_format=3)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, OSError) as error:
        raise InputError(
            f"{display_name}: this cube is damaged and cannot be read: {error}. {REBUILD_ADVICE}"
        ) from None
    if not isinstance(tree.attrs.get("format_version"), int) or "study" not in tree.attrs:
        raise InputError(f"{display_name}: this Zarr store was not written by mixture-sweeps.")
    _check_format_version(tree.attrs, display_name)
    return tree


def _read_root_metadata(cube: StoragePath, display_name: object) -> bytes:
    """Return the metadata file of `cube`, or raise `InputError` if `cube` is not the root of a Zarr store."""
    root_metadata = cube.read(METADATA_FILE)
    if root_metadata is None:
        if CUBE_NAME.fullmatch(cube.name):
            raise InputError(
                f"{display_name}: the cube is damaged or deleted: {cube / METADATA_FILE} is missing. {REBUILD_ADVICE}"
            )
        raise InputError(f"{display_name}: there is no cube here. Give the output directory of `sweeps run`.")
    if cube.parent != cube and (cube.parent / METADATA_FILE).is_file():
        raise InputError(f"{display_name}: this is a part of a cube. Give the whole cube, and choose groups from it.")
    return root_metadata


def _check_format_version(attributes: Mapping[Any, Any], display_name: object) -> None:
    version = attributes.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{display_name}: format_version={version} is newer than this release reads ({FORMAT_VERSION}). "
            "Upgrade mixture-sweeps."
        )


def load_if_small(cube: xr.DataTree) -> xr.DataTree:
    """Load a cube of at most 32 MiB into memory, so that it stays readable after later runs delete its files.

    Args:
        cube: A lazily opened cube.

    Returns:
        The same cube.
    """
    if cube.nbytes <= _MAX_LOADED_BYTES:
        return cube.load()
    return cube
