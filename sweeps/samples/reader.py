"""Produce one validated vector of samples, from a file or from an array."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sweeps.common.errors import InputError, format_suggestion
from sweeps.samples import audio, matlab, numpy_files, octave, raw, sigmf_files, text
from sweeps.samples.channels import Channels
from sweeps.samples.selection import SampleSelection, parse_selection

_COMMON_KEYS = ("file", "channel", "iq", "start", "source_rate", "rate", "length")


@dataclass(frozen=True)
class Samples:
    """A validated signal.

    Attributes:
        values: float64 or complex128 [sample]; contiguous, finite and not empty.
        rate: The sample rate in Hz, if the file or a key states one.
        source_rate: The rate before resampling, if the file or the `source_rate` key states one.
        is_scaled: Whether full scale is ±1, as in audio.
    """

    values: NDArray[Any]
    rate: float | None
    source_rate: float | None = None
    is_scaled: bool = False


@dataclass(frozen=True)
class _FileFormat:
    """A format's reader, its description in messages, and the keys that it accepts beyond `_COMMON_KEYS`."""

    read_channels: Callable[[SampleSelection, Path], Channels]
    description: str
    extra_keys: tuple[str, ...] = ()


def read_samples(
    key_path: str, raw_value: str | dict[str, Any], directory: Path, max_samples: int, *, is_response: bool = False
) -> Samples:
    """Read, validate and resample the samples that a path or a table selects.

    Args:
        key_path: The dotted study key or the option that errors name.
        raw_value: A path, or a dict in the table syntax (see `SampleFileTable`).
        directory: The base directory of a relative path.
        max_samples: The limit on the number of samples, after resampling.
        is_response: Whether resampling preserves an impulse response's gain, instead of a recording's amplitude.

    Returns:
        The samples and their rate.

    Raises:
        InputError: If the file is missing, damaged or ambiguous, or has too many samples.
    """
    selection = parse_selection(key_path, raw_value, max_samples)
    path = _resolve_path(selection, directory)
    file_format = _select_format(selection, path)
    _validate_format_keys(selection, file_format)
    channels = file_format.read_channels(selection, path)
    values = _join_channels(selection, channels.values)
    values = _resample(selection, values, channels.rate, is_response)
    rate = selection.rate or channels.rate
    return Samples(values, None if rate is None else float(rate), channels.rate, channels.is_scaled)


def validate_samples(key_path: str, values: ArrayLike) -> NDArray[Any]:
    """Convert an array to a vector of samples. Integers are not scaled.

    Args:
        key_path: The dotted study key or the parameter that errors name.
        values: A vector, or a matrix with one row or one column.

    Returns:
        Contiguous float64 or complex128 [sample]. It is a view of `values` if no conversion is needed.

    Raises:
        InputError: If `values` is empty, has another shape, or has a masked, non-numeric or non-finite element.
    """
    expectation = f"{key_path}: expected one row or column of numbers"
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{expectation}, not rows of unequal lengths.") from error
    if not array.size:
        raise InputError(f"{key_path}: there are no samples.")
    if not array.ndim:
        raise InputError(f"{expectation}, not {values!r:.60}.")
    if array.size not in array.shape:
        raise InputError(f"{expectation}, not an array of shape {array.shape}. Pass one channel.")
    if np.ma.is_masked(values):
        masked_index = np.argmax(np.ma.getmask(values))
        raise InputError(f"{key_path}: sample {masked_index:,} is masked. Fill it or exclude it.")
    return _convert_to_finite_floats(key_path, array.reshape(-1), 0)


def _resolve_path(selection: SampleSelection, directory: Path) -> Path:
    # Unlike pathlib's, these two functions raise no exception for an unknown ~user or an invalid path.
    path = directory / os.path.expanduser(selection.file)  # noqa: PTH111
    if not os.path.isfile(path):  # noqa: PTH113
        raise selection.build_error(f"there is no file at {path}")
    if not os.access(path, os.R_OK):
        raise selection.build_error("no permission to read the file")
    return path


def _select_format(selection: SampleSelection, path: Path) -> _FileFormat:
    suffix = path.suffix.lower()
    description = f"a {path.suffix} file"
    if suffix in audio.SUFFIXES:
        return _FileFormat(audio.read_audio, description)
    if suffix == ".npy":
        return _FileFormat(numpy_files.read_npy, description)
    if suffix == ".npz":
        return _FileFormat(numpy_files.read_npz, description, ("variable",))
    if selection.dtype is not None and suffix not in (".mat", ".sigmf", ".sigmf-meta"):
        return _FileFormat(raw.read_raw, "a raw file", ("dtype",))
    if suffix in sigmf_files.SUFFIXES:
        return _FileFormat(sigmf_files.read_sigmf, description)
    if octave.is_octave_text(path):
        return _FileFormat(octave.read_octave, "a file in Octave's text format", ("variable", "decimal"))
    if suffix == ".mat":
        return _FileFormat(matlab.read_mat, description, ("variable",))
    return _FileFormat(text.read_text, "a text file", ("variable", "decimal", "skip_rows"))


def _validate_format_keys(selection: SampleSelection, file_format: _FileFormat) -> None:
    allowed_keys = (*_COMMON_KEYS, *file_format.extra_keys)
    for key in selection.get_non_default_keys():
        if key not in allowed_keys:
            problem = f"does not apply to {file_format.description}"
            raise InputError(f"{selection.key_path}.{key}: {problem}. {format_suggestion('', allowed_keys)}")


def _join_channels(selection: SampleSelection, channels: NDArray[Any]) -> NDArray[Any]:
    """Return the only column of `channels` or, with `iq`, I + jQ, as a validated vector."""
    label = f"{selection.key_path}: {selection.file}"
    in_phase = _convert_to_finite_floats(label, channels[:, 0], selection.start)
    if not selection.iq:
        return in_phase
    if np.iscomplexobj(in_phase):
        raise selection.build_error("the samples are already complex. Remove `iq`")
    quadrature = _convert_to_finite_floats(label, channels[:, 1], selection.start)
    return np.asarray(in_phase + 1j * quadrature)


def _resample(
    selection: SampleSelection, values: NDArray[Any], source_rate: float | None, is_response: bool
) -> NDArray[Any]:
    ratio = selection.compute_resampling_ratio(source_rate)
    if ratio == 1:
        return values
    from scipy.signal import resample_poly

    resampled = resample_poly(values, ratio.numerator, ratio.denominator)[: selection.length]
    if is_response:
        resampled = resampled / float(ratio)
    return validate_samples(f"{selection.key_path}: {selection.file}, resampled", resampled)


def _convert_to_finite_floats(label: str, values: NDArray[Any], first_index: int) -> NDArray[Any]:
    """Return `values` as float64 or complex128. Errors start with `label`, and count samples from `first_index`."""
    if values.dtype.kind not in "iufc":
        raise InputError(f"{label}: expected numbers, not values of type {values.dtype}.")
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.ascontiguousarray(values, np.complex128 if values.dtype.kind == "c" else np.float64)
        if np.isfinite(values.sum()):  # Unlike a mask, the sum allocates no memory.
            return values
    finite_mask = np.isfinite(values)
    if finite_mask.all():  # Only the sum overflowed.
        return values
    index = int(finite_mask.argmin())
    problem = "NaN" if np.isnan(values[index]) else "infinite"
    raise InputError(f"{label}: sample {first_index + index:,} (counted from 0) is {problem}. Repair it or exclude it.")
