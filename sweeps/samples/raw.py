"""Raw PCM and IQ files, which hold samples of the type `dtype` and no header."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweeps.common.errors import InputError
from sweeps.samples.channels import Channels
from sweeps.samples.selection import SampleSelection

# "i8" and "float" are omitted: they are 64 bits wide in NumPy, but 8 and 32 bits wide in most other programs.
_TYPE_CODES = ("i1", "i2", "i4", "u1", "u2", "u4", "f2", "f4", "f8", "c8", "c16")
_DTYPES = {
    **{np.dtype(code).name: np.dtype(f"<{code}") for code in _TYPE_CODES},
    **{code: np.dtype(f"<{code}") for code in _TYPE_CODES},
    **{byte_order + code: np.dtype(byte_order + code) for byte_order in "<>=|" for code in _TYPE_CODES},
}


def read_raw(selection: SampleSelection, path: Path) -> Channels:
    """Read a raw file, with integers scaled to ±1. With `iq`, I and Q are interleaved.

    Args:
        selection: The samples to read.
        path: The file's path.

    Returns:
        The selected samples and their source rate.

    Raises:
        InputError: If the file is invalid, or `selection` is ambiguous or out of range.
    """
    if selection.dtype not in _DTYPES:
        names = ", ".join(np.dtype(code).name for code in _TYPE_CODES)
        raise InputError(
            f"{selection.key_path}.dtype: expected one of {names}, or its NumPy code with a byte order, "
            f'such as "<i2" or ">f4", not {selection.dtype!r:.60}.'
        )
    dtype = _DTYPES[selection.dtype]
    channel_count = selection.selected_channel_count
    selection.select_channels(channel_count, "channel")
    frame_bytes = channel_count * dtype.itemsize
    file_bytes = path.stat().st_size
    if file_bytes % frame_bytes:
        raise selection.build_error(
            f"the size of {file_bytes:,} bytes is not a multiple of the sample size, {frame_bytes} bytes. "
            "The file is truncated, or `dtype` is wrong"
        )
    span = selection.select_span(file_bytes // frame_bytes, selection.source_rate)
    frames = np.memmap(path, dtype, "r").reshape(-1, channel_count)
    return Channels(scale_samples(frames[span]), selection.source_rate, is_scaled=dtype.kind in "iu")


def scale_samples(values: NDArray[Any]) -> NDArray[Any]:
    """Scale integer samples to ±1. The zero of an unsigned type is the middle of its range.

    Args:
        values: Samples of any shape and numeric type.

    Returns:
        A copy of the same shape: float64 for integers, and otherwise of the same type.
    """
    if values.dtype.kind not in "iu":
        return np.array(values)
    scaled = np.array(values, np.float64)
    scaled /= 2 ** (8 * values.dtype.itemsize - 1)
    if values.dtype.kind == "u":
        scaled -= 1
    return scaled
