"""`sweeps.serve`."""

import os
from collections.abc import Hashable, Sequence
from typing import Any

import xarray as xr

from sweeps.api.open import locate_output_directory, resolve_cube
from sweeps.common.errors import InputError
from sweeps.storage.paths import Location
from sweeps.views.interactive.server import create_server


def serve(cubes: Location | Sequence[Location], port: int = 5006) -> Any:
    """Start the explorer in a thread: a page with a map to click, and the curves of the clicked cell.

    It listens on 127.0.0.1 only, without a password. It redraws as a running study publishes each unfinished cube.

    Args:
        cubes: One or more output directories, s3:// prefixes or `.zarr` cubes.
        port: The TCP port.

    Returns:
        The server's thread, whose `stop` method ends it.

    Raises:
        InputError: `cubes` is an open cube, one of its paths has no cube, or `port` is invalid or in use.

    Example:
        >>> server = sweeps.serve("results/stability")  # Open http://127.0.0.1:5006/
        >>> server.stop()
    """
    return create_server(PathCubeLoader(cubes), port, threaded=True)


class PathCubeLoader:
    """The explorer's `CubeLoader` for cubes on disk or in S3.

    Args:
        cubes: One or more output directories, s3:// prefixes or `.zarr` cubes.

    Attributes:
        names: Those paths, as strings.

    Raises:
        InputError: `cubes` is an open cube, or one of its paths is neither an output directory nor a cube.
    """

    def __init__(self, cubes: Location | Sequence[Location]) -> None:
        if isinstance(cubes, xr.DataTree):
            raise InputError("cubes: serve watches output directories, so give their paths and not an open cube.")
        paths = [cubes] if isinstance(cubes, str | os.PathLike) else cubes
        self.names = [os.fspath(path) for path in paths]
        for name in self.names:
            # An output directory may have no cube yet, but any other path must have one now.
            if not locate_output_directory(name).is_initialized():
                self.load(name)

    def read_version(self, name: str) -> Hashable:
        """Identify the present version of a cube.

        Args:
            name: One of `names`.

        Returns:
            The path of the published cube or, until there is one, whether any shard is stored.
        """
        output_directory = locate_output_directory(name)
        cube_path = output_directory.get_current_cube()
        if cube_path is None:
            return bool(output_directory.shards_directory.list_entries())
        return str(cube_path)

    def load(self, name: str) -> xr.DataTree:
        """Open the present version of a cube.

        Args:
            name: One of `names`.

        Returns:
            The cube, whose values are read when they are used.

        Raises:
            InputError: There is no cube there yet.
        """
        return resolve_cube(name)
