"""`sweeps.open`, and the path handling that the other public functions share with it."""

import xarray as xr

from sweeps.cube.reader import read_cube
from sweeps.engine.cube_lookup import get_latest_cube
from sweeps.output.cubes import CUBE_LINK
from sweeps.output.directory import OutputDirectory
from sweeps.storage.paths import Location, open_storage

CubeSource = xr.DataTree | Location
"""An open cube, or a path that `open` accepts."""


def open(path: Location) -> xr.DataTree:
    """Open the results of a run. It runs no custom rule, and changes nothing in the output directory.

    If the run is still going or was interrupted, the cube holds the trials so far, and its `finished` attribute is
    false. The results of an earlier study in the same directory are never returned in place of the latest one's.

    Args:
        path: An output directory or s3:// prefix, or a `.zarr` cube.

    Returns:
        The cube, with a group for each filter and mixture. Values are read when they are used.

    Raises:
        InputError: There is no cube at `path`, or it is damaged.

    Example:
        >>> cube = sweeps.open("results/fig2")
        >>> cube["mixtures/mix_lms"].emse_final
    """
    output_directory = locate_output_directory(path)
    if not output_directory.is_initialized():
        return read_cube(output_directory.root, path)
    return read_cube(get_latest_cube(output_directory, path), path)


def resolve_cube(cube: CubeSource) -> xr.DataTree:
    """Open a cube unless it is open already.

    Args:
        cube: An open cube, or a path that `open` accepts.

    Returns:
        The cube.
    """
    return cube if isinstance(cube, xr.DataTree) else open(cube)


def locate_output_directory(path: Location) -> OutputDirectory:
    """Find the output directory that a path refers to.

    Args:
        path: Any path or s3:// prefix.

    Returns:
        OUT for `OUT/cube.zarr`, even on storage without links. Otherwise `path` itself, which may be uninitialized.
    """
    storage_path = open_storage(path)
    parent = OutputDirectory(str(storage_path.parent))
    if storage_path.name == CUBE_LINK and parent.is_initialized():
        return parent
    return OutputDirectory(path)
