"""MATLAB's .mat files: versions 4 to 7 through SciPy, and version 7.3, which is HDF5, through h5py."""

import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from sweeps.samples.channels import Channels
from sweeps.samples.selection import SampleSelection
from sweeps.samples.variables import ArrayIndex, StoredArray, read_variable

_FORMAT_NAME = "a MATLAB file as save(..., '-v7') or '-v7.3' writes it"
_NUMERIC_CLASSES = ("double", "single", "int", "uint")
_HDF5_MAJOR_VERSION = 2


def read_mat(selection: SampleSelection, path: Path) -> Channels:
    """Read one variable of a binary .mat file.

    Args:
        selection: The samples to read.
        path: The file's path.

    Returns:
        The selected samples and their source rate.

    Raises:
        InputError: If the file is invalid, or `selection` is ambiguous or out of range.
    """
    from scipy.io.matlab import matfile_version

    with selection.translate_read_errors(_FORMAT_NAME), path.open("rb") as file:
        if matfile_version(file)[0] != _HDF5_MAJOR_VERSION:
            return read_variable(selection, _list_scipy_arrays(file))
        import h5py

        with h5py.File(file, "r") as root:
            return read_variable(selection, _list_hdf5_arrays(root, ""))


def _list_scipy_arrays(file: BinaryIO) -> dict[str, StoredArray]:
    from scipy.io import whosmat

    try:
        variables = whosmat(file)
    except TypeError:  # whosmat fails on an object, such as a string or a table, which loadmat tolerates.
        return _list_loaded_arrays(_load_variables(file, None), "")
    arrays = {}
    for name, shape, class_name in variables:
        if class_name.startswith(_NUMERIC_CLASSES) and not name.startswith("_"):
            arrays[name] = StoredArray(shape, partial(_read_scipy_array, file, name))
        elif class_name == "struct" and shape == (1, 1):
            arrays |= _list_loaded_arrays(_load_variables(file, [name]), "")
    return arrays


def _load_variables(file: BinaryIO, names: list[str] | None) -> dict[str, Any]:
    from scipy.io import loadmat

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", 'Duplicate variable name "None"')  # SciPy gives every object that name.
        return dict(loadmat(file, variable_names=names))


def _read_scipy_array(file: BinaryIO, name: str, index: ArrayIndex) -> NDArray[Any]:
    return np.asarray(_load_variables(file, [name])[name][index])


def _list_loaded_arrays(variables: Mapping[str, Any], prefix: str) -> dict[str, StoredArray]:
    """Return the numeric arrays in `variables` and in their scalar structs, by `prefix` and dotted name."""
    arrays = {}
    for name, value in variables.items():
        # SciPy returns objects and function handles as subclasses of ndarray.
        if type(value) is not np.ndarray or name.startswith("_"):
            continue
        if value.dtype.kind in "iufc":
            arrays[prefix + name] = StoredArray.from_array(value)
        elif value.dtype.names and value.size == 1:
            fields = dict(zip(value.dtype.names, value.item(), strict=True))
            arrays |= _list_loaded_arrays(fields, f"{prefix}{name}.")
    return arrays


def _list_hdf5_arrays(group: Any, prefix: str) -> dict[str, StoredArray]:
    """Return the numeric arrays in `group` and in its structs, by `prefix` and dotted name."""
    import h5py

    arrays: dict[str, StoredArray] = {}
    for name in group:
        # MATLAB writes neither links nor external storage, and both can point into other files.
        if not isinstance(group.get(name, getlink=True), h5py.HardLink):
            continue
        node = group[name]
        class_name = np.bytes_(node.attrs.get("MATLAB_class", "")).decode()
        if isinstance(node, h5py.Group):
            if class_name == "struct":
                arrays |= _list_hdf5_arrays(node, f"{prefix}{name}.")
        elif class_name.startswith(_NUMERIC_CLASSES) and not (node.external or node.is_virtual):
            # An empty array's dataset holds its dimensions.
            shape = (0, 0) if node.attrs.get("MATLAB_empty") else node.shape[::-1]
            arrays[prefix + name] = StoredArray(shape, partial(_read_hdf5_array, node))
    return arrays


def _read_hdf5_array(dataset: Any, index: ArrayIndex) -> NDArray[Any]:
    values = np.asarray(dataset[index[::-1]]).T  # MATLAB is column-major, so HDF5 lists its dimensions in reverse.
    if values.dtype.names:
        return np.asarray(values["real"] + 1j * values["imag"])
    return values
