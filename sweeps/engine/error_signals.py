"""The error signals that `apply` writes to the output directory.

A user's files may have the same names, so a manifest lists each signal's digest. Only a file that matches is replaced.
"""

import hashlib
import io
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweeps.common.errors import InputError
from sweeps.cube.checksums import has_checksums
from sweeps.output.cubes import METADATA_FILE, list_cubes, read_cube_attributes
from sweeps.output.directory import OutputDirectory
from sweeps.planning.plan import Plan

_MANIFEST_FILE = "signals.sha256"
_SIGNAL_NAME_PATTERN = re.compile(r"error-.+\.(wav|npy)")
_MAX_WAV_RATE = 2**30


def write_error_signals(
    output_directory: OutputDirectory, plan: Plan, error_signals: dict[int, NDArray[Any]], rate: float | None
) -> None:
    """Replace the error signals in `output_directory`.

    Args:
        output_directory: The output directory, whose write lock is held.
        plan: The plan that was applied.
        error_signals: The error signal of each node of `plan`; empty if the study has axes.
        rate: The sample rate in Hz, if known.

    Raises:
        InputError: A user's file has the name of one of the signals. Nothing is changed.
    """
    contents_by_name = {}
    for group_name, cells in plan.cells.items():
        if error_signals and not cells.ndim:
            suffix, contents = _encode_signal(error_signals[int(cells)], rate)
            contents_by_name[f"error-{group_name}.{suffix}"] = contents
    old_lines_by_name = _find_generated_signals(output_directory)
    conflicts = (contents_by_name.keys() & set(output_directory.root.list_entries())) - old_lines_by_name.keys()
    if conflicts:
        raise InputError(
            f"{output_directory.root / min(conflicts)}: `apply` did not write this file, or it was edited since, "
            "so it is not replaced. Rename it or choose another output directory, and apply the study again."
        )
    new_lines = [_format_manifest_line(name, contents) for name, contents in contents_by_name.items()]
    # Both generations are listed while the files change, in case this process is killed.
    _write_manifest(output_directory, [*old_lines_by_name.values(), *new_lines])
    output_directory.root.remove(*old_lines_by_name.keys() - contents_by_name.keys())
    for name, contents in contents_by_name.items():
        output_directory.root.write(name, contents)
    _write_manifest(output_directory, new_lines)


def list_error_signals(output_directory: OutputDirectory) -> list[str]:
    """List the error signals that the latest `apply` wrote.

    Args:
        output_directory: The output directory.

    Returns:
        Their file names, sorted.
    """
    return sorted(line.partition("  ")[2] for line in _read_manifest(output_directory))


def _encode_signal(error: NDArray[Any], rate: float | None) -> tuple[str, bytes]:
    """Return a suffix and a file's contents: floating-point WAV if it can represent `error`, otherwise .npy."""
    contents = io.BytesIO()
    if rate and rate == round(rate) and rate < _MAX_WAV_RATE and np.isrealobj(error) and np.isfinite(error[-1]):
        import soundfile

        soundfile.write(contents, error, round(rate), format="WAV", subtype="FLOAT")
        return "wav", contents.getvalue()
    np.save(contents, error)
    return "npy", contents.getvalue()


def _find_generated_signals(output_directory: OutputDirectory) -> dict[str, str]:
    """Return the manifest line of each error signal in `output_directory` that `apply` wrote, by file name."""
    manifest_lines = _read_manifest(output_directory)
    unlisted_names = [] if manifest_lines else _list_release_0_2_signals(output_directory)
    candidates = {*list_error_signals(output_directory), *unlisted_names} & set(output_directory.root.list_entries())
    lines = {}
    for name in filter(_SIGNAL_NAME_PATTERN.fullmatch, candidates):
        line = _format_manifest_line(name, output_directory.root.read(name) or b"")
        if line in manifest_lines or name in unlisted_names:
            lines[name] = line
    return lines


def _list_release_0_2_signals(output_directory: OutputDirectory) -> list[str]:
    """Release 0.2.0 wrote no manifest, but one signal for each group of a recording's cube without axes."""
    names = []
    for cube in list_cubes(output_directory.cubes_directory):
        attributes = read_cube_attributes(cube)
        if "recording" not in attributes or attributes["axes"] or has_checksums(cube, cube.read(METADATA_FILE) or b""):
            continue
        for group_path in attributes["groups"]:
            stem = f"error-{group_path.partition('/')[2]}"
            is_audio = attributes["rate"] and (output_directory.root / f"{stem}.wav").is_file()
            names.append(f"{stem}.wav" if is_audio else f"{stem}.npy")
    return names


def _format_manifest_line(name: str, contents: bytes) -> str:
    """Use the format of `sha256sum`."""
    return f"{hashlib.sha256(contents).hexdigest()}  {name}"


def _read_manifest(output_directory: OutputDirectory) -> list[str]:
    return (output_directory.root.read(_MANIFEST_FILE) or b"").decode(errors="replace").splitlines()


def _write_manifest(output_directory: OutputDirectory, lines: list[str]) -> None:
    if lines:
        output_directory.root.write(_MANIFEST_FILE, "".join(f"{line}\n" for line in lines).encode())
    else:
        output_directory.root.remove(_MANIFEST_FILE)
