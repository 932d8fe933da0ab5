"""NumPy's .npy and .npz files. Shapes are read first, so that only the selected variable is loaded."""

import zipfile
from functools import partial
from pathlib import Path
from typing import Any

from numpy.lib import format as npy_format
from numpy.typing import NDArray

from sweeps.samples.channels import Channels
from sweeps.samples.selection import SampleSelection
from sweeps.samples.variables import ArrayIndex, StoredArray, read_array, read_variable


def read_npy(selection: SampleSelection, path: Path) -> Channels:
    """Read a .npy file through a memory map.

    Args:
        selection: The samples to read.
        path: The file's path.

    Returns:
        The selected samples and their source rate.

    Raises:
        InputError: If the file is invalid, or `selection` is ambiguous or out of range.
    """
    with selection.translate_read_errors("a .npy file of numbers (pickled objects are never loaded)"):
        array = StoredArray.from_array(npy_format.open_memmap(path, "r"))
        return read_array(selection, array, selection.source_rate)


def read_npz(selection: SampleSelection, path: Path) -> Channels:
    """Read one variable of a .npz archive.

    Args:
        selection: The samples to read.
        path: The archive's path.

    Returns:
        The selected samples and their source rate.

    Raises:
        InputError: If the file is invalid, or `selection` is ambiguous or out of range.
    """
    with selection.translate_read_errors("a .npz file"), zipfile.ZipFile(path) as archive:
        arrays = {}
        for name in archive.namelist():
            with archive.open(name) as member:
                if npy_format.read_magic(member) == (1, 0):
                    shape, _, dtype = npy_format.read_array_header_1_0(member)
                else:
                    shape, _, dtype = npy_format.read_array_header_2_0(member)
            if dtype.kind in "iufc":
                arrays[name.removesuffix(".npy")] = StoredArray(shape, partial(_read_member, archive, name))
        return read_variable(selection, arrays)


def _read_member(archive: zipfile.ZipFile, name: str, index: ArrayIndex) -> NDArray[Any]:
    with archive.open(name) as member:
        return npy_format.read_array(member, allow_pickle=False)[index]
