"""Split a grid of cells into blocks, and name the Zarr chunks that store them."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import xarray as xr

Block = dict[str, slice]
"""A rectangular range of cells: a slice with a start and a stop for each axis."""


def iterate_blocks(sizes: Mapping[str, int], block_sizes: Mapping[str, int]) -> Iterator[Block]:
    """Split a grid into blocks.

    Args:
        sizes: The grid's length along each axis.
        block_sizes: A block's length along each axis. The last block along an axis may be shorter.

    Returns:
        The blocks, in row-major order.
    """
    slices_by_axis = []
    for axis, size in sizes.items():
        block_size = block_sizes[axis]
        slices_by_axis.append([slice(start, min(start + block_size, size)) for start in range(0, size, block_size)])
    return (dict(zip(sizes, slices, strict=True)) for slices in itertools.product(*slices_by_axis))


def get_block_sizes(block: Block) -> dict[str, int]:
    """Get the shape of a block.

    Args:
        block: The block.

    Returns:
        Its length along each axis.
    """
    return {axis: axis_slice.stop - axis_slice.start for axis, axis_slice in block.items()}


def iterate_stored_blocks(variable: xr.DataArray, sizes: Mapping[str, int]) -> Iterator[Block]:
    """Split a grid along the chunk boundaries of a variable, so that reading one block takes little memory.

    Args:
        variable: A variable of a cube. If it has no stored chunks, the grid is one block.
        sizes: The grid's length along each axis.

    Returns:
        The blocks, in row-major order.
    """
    return iterate_blocks(sizes, {**sizes, **variable.encoding.get("preferred_chunks", {})})


def format_chunk_key(array_path: str, chunk_indices: Iterable[int]) -> str:
    """Format the key of a chunk, which is the path of its file in the cube.

    Args:
        array_path: The array's path in the cube.
        chunk_indices: The chunk's index along each dimension.

    Returns:
        A key such as `mixtures/mix/emse/c.2.0`.
    """
    return ".".join([f"{array_path}/c", *map(str, chunk_indices)])


def list_chunk_keys(metadata_by_path: Mapping[str, Any]) -> list[str]:
    """List the chunks of a complete cube.

    Args:
        metadata_by_path: The Zarr metadata of each group and array.

    Returns:
        The key of every chunk of every array.
    """
    keys: list[str] = []
    for path, metadata in metadata_by_path.items():
        if metadata["node_type"] != "array":
            continue
        chunk_shape = metadata["chunk_grid"]["configuration"]["chunk_shape"]
        index_ranges = [
            range(math.ceil(size / chunk_size)) for size, chunk_size in zip(metadata["shape"], chunk_shape, strict=True)
        ]
        keys.extend(format_chunk_key(path, chunk_indices) for chunk_indices in itertools.product(*index_ranges))
    return keys
