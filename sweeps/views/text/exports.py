"""Results as files for other programs."""

import io
import re

import xarray as xr

from sweeps.common.errors import InputError, format_suggestion
from sweeps.storage.paths import Location, get_suffix, write_output_file
from sweeps.views.text import tables

ARRAY_SUFFIXES = (".nc", ".mat")
TABLE_SUFFIXES = (".csv", ".json")


def export(result: xr.Dataset, path: Location) -> None:
    """Write a result as a file for other programs.

    Args:
        result: A result of `sweeps.query`, `sweeps.stability_map` or `sweeps.boundary`.
        path: A local path or an s3:// URL, whose suffix gives the format. NetCDF (.nc) and MATLAB (.mat) keep the
            arrays' shapes; CSV (.csv) and JSON (.json) have a row for each combination of labels.

    Raises:
        InputError: `result` is not a Dataset or does not fit the format, or the suffix is unknown.

    Example:
        >>> sweeps.export(sweeps.query("results/stability", show="emse_final"), "final.mat")
    """
    if not isinstance(result, xr.Dataset):
        raise InputError(
            f"export writes one Dataset, but result is a {type(result).__name__}. "
            "From a cube or a comparison, choose a group: `tree[path].dataset`."
        )
    suffix = get_suffix(path)
    if suffix in TABLE_SUFFIXES:
        frame = tables.build_frame({result.attrs.get("group", ""): result})
        contents = f"{tables.FORMATTERS[suffix[1:]](frame)}\n".encode()
    elif suffix == ".nc":
        contents = bytes(_convert_dtypes(result).to_netcdf(engine="scipy"))
    elif suffix == ".mat":
        contents = _encode_matlab(_convert_dtypes(result))
    else:
        suggestion = format_suggestion(suffix, ARRAY_SUFFIXES + TABLE_SUFFIXES)
        raise InputError(f"{path}: the name must end in its format. {suggestion}")
    write_output_file(path, contents)


def _convert_dtypes(result: xr.Dataset) -> xr.Dataset:
    """Return `result` with only the dtypes that SciPy's writers accept."""
    variables = {name: _convert_variable(array.variable) for name, array in result.data_vars.items()}
    coordinates = {name: _convert_variable(array.variable) for name, array in result.coords.items()}
    return xr.Dataset(variables, coordinates, result.attrs)


def _convert_variable(variable: xr.Variable) -> xr.Variable:
    """Convert strings to objects, and integers that overflow NetCDF's 32 bits to floats."""
    values = variable.values
    if values.dtype.kind in "TU":
        values = values.astype(object)
    elif values.dtype.kind == "i" and abs(values).max(initial=0) >= 2**31:
        values = values.astype(float)
    return xr.Variable(variable.dims, values, variable.attrs)


def _encode_matlab(result: xr.Dataset) -> bytes:
    """Return a MAT file of the variables, with their dimensions in `dims.NAME` and the attributes in `about`."""
    from scipy.io import savemat

    arrays = {}
    dimensions = {}
    for name, variable in result.variables.items():
        identifier = _to_matlab_identifier(name)
        if identifier in arrays or identifier in ("dims", "about"):
            raise InputError(
                f"Two names would be the same in MATLAB: {name!r} becomes {identifier!r}, which is in use. "
                "Rename an axis, or export NetCDF."
            )
        arrays[identifier] = variable.values
        dimensions[identifier] = " ".join(map(_to_matlab_identifier, variable.dims))
    buffer = io.BytesIO()
    savemat(buffer, arrays | {"dims": dimensions, "about": dict(result.attrs)}, long_field_names=True, oned_as="column")
    return buffer.getvalue()


def _to_matlab_identifier(name: object) -> str:
    """Replace "-" by "_" and any other invalid character by its code point, and make the name start with a letter."""
    identifier = re.sub(r"\W", lambda match: f"u{ord(match[0]):x}", str(name).replace("-", "_"), flags=re.ASCII)
    return identifier if identifier[0].isalpha() else f"x{identifier}"
