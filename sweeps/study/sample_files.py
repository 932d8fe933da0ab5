"""Load the recordings and system files that a study names.

A system's file is replaced by its numbers. A recording gets a `copy`, which a run stores beside the study.
"""

import io
import os.path
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mixture.signals.inputs import Recording
from mixture.signals.keys import MAX_TAPS
from sweeps.common.errors import InputError
from sweeps.samples.reader import read_samples, validate_samples
from sweeps.study import limits
from sweeps.study.values import format_value

RECORDINGS_DIRECTORY = "recordings"
COPY_PATH_PATTERN = re.compile(rf"{RECORDINGS_DIRECTORY}/[0-9a-f]{{24}}\.npy")
"""The path of a recording's copy, relative to the output directory. Its name is the digest of its samples."""

_MAX_POWER = 1e100


def inline_system(key_path: str, raw_value: Any, study_directory: Path) -> Any:
    """Replace a system's file by its numbers.

    Args:
        key_path: The dotted key that an error names.
        raw_value: One unvalidated system.
        study_directory: The directory that relative paths start from.

    Returns:
        A table with `name`, `real` and any `imag` and `rate` if `raw_value` names a file, and otherwise `raw_value`.

    Raises:
        InputError: If the file cannot be read as a system.
    """
    if isinstance(raw_value, str):
        raw_value = {"file": raw_value}
    if not isinstance(raw_value, dict) or "file" not in raw_value:
        return raw_value
    name, selection = _split_name(raw_value)
    samples = read_samples(key_path, selection, study_directory, MAX_TAPS, is_response=True)
    table: dict[str, Any] = {"name": name, "real": samples.values.real.tolist()}
    if np.iscomplexobj(samples.values):
        table["imag"] = samples.values.imag.tolist()
    if samples.rate:
        table["rate"] = samples.rate
    return table


@dataclass(frozen=True)
class RecordingLoader:
    """Loads a recording from an array, a file, or the copy that an earlier run stored.

    Attributes:
        study_directory: The directory that relative paths start from.
        read_stored_file: Reads a path relative to the study's output directory, and returns None if it is missing.
            None if the study has no such directory.
        detects_edits: Whether a stored copy is compared with its `file`, if that still exists.
        cache: Recordings that are already loaded, by the path of their copy.
    """

    study_directory: Path
    read_stored_file: Callable[[str], bytes | None] | None
    detects_edits: bool
    cache: Mapping[str, Recording]

    def load_recording(self, key_path: str, source: np.ndarray | dict[str, Any]) -> tuple[Recording, dict[str, Any]]:
        """Load one recording.

        Args:
            key_path: The dotted key that an error names.
            source: The samples, or a table with `file`, `copy` or both.

        Returns:
            The recording, and the table that replaces `source` in the document. That has `name` and `copy`.

        Raises:
            InputError: If the samples cannot be read, are silent or too large, or differ between `file` and `copy`.
        """
        table: dict[str, Any] = {}
        if isinstance(source, np.ndarray):
            recording = Recording.from_samples(validate_samples(key_path, source))
        else:
            recording, table = self._read_table(key_path, source)
        if not 0 < recording.power < _MAX_POWER:
            raise InputError(f"{key_path}: the recording is {'too large' if recording.power else 'silent'}.")
        return recording, {"name": f"array-{recording.digest[:6]}", **table, "copy": _get_copy_path(recording)}

    def _read_table(self, key_path: str, table: dict[str, Any]) -> tuple[Recording, dict[str, Any]]:
        """Read the recording from the cache, or else from its `copy`, or else from its `file`."""
        if "copy" in table:
            copy_path = str(table["copy"])
            if copy_path in self.cache:
                return self.cache[copy_path], table
            if (recording := self._read_copy(key_path, copy_path)) is not None:
                if self.detects_edits and "file" in table:
                    self._check_file_unedited(key_path, table, recording)
                return recording, table
        if "file" not in table:
            raise InputError(f"{key_path}: this recording was an array. Run the study.toml in its output directory.")
        return self._read_file(key_path, table)

    def _read_file(self, key_path: str, table: dict[str, Any]) -> tuple[Recording, dict[str, Any]]:
        """Read the `file` of `table`, and return the table with its name, absolute path and sample rate."""
        name, selection = _split_name({key: value for key, value in table.items() if key != "copy"})
        samples = read_samples(key_path, selection, self.study_directory, limits.MAX_SAMPLES)
        path = (self.study_directory / Path(selection["file"]).expanduser()).resolve()
        resolved_table = selection | {"name": name, "file": str(path)}
        if samples.rate:
            resolved_table["rate"] = samples.rate
        return Recording.from_samples(samples.values), resolved_table

    def _read_copy(self, key_path: str, copy_path: str) -> Recording | None:
        """Return the recording stored at `copy_path` beside the study, or None if there is no such file."""
        if not COPY_PATH_PATTERN.fullmatch(copy_path):
            raise InputError(
                f"{key_path}.copy: expected {RECORDINGS_DIRECTORY}/DIGEST.npy as a run writes it, "
                f"not {format_value(copy_path)}. Remove `copy`, and name the recording with `file`."
            )
        contents = self.read_stored_file(copy_path) if self.read_stored_file else None
        if contents is None:
            return None
        try:
            recording = Recording.from_samples(validate_samples(key_path, np.load(io.BytesIO(contents))))
        except Exception:  # NumPy raises many types for a damaged header.
            recording = None
        if recording is None or _get_copy_path(recording) != copy_path:
            raise InputError(
                f"{key_path}: {copy_path} was edited or damaged, so it does not match the digest in its name. "
                "Remove `copy`, and name the recording to use with `file`."
            )
        return recording

    def _check_file_unedited(self, key_path: str, table: dict[str, Any], stored_recording: Recording) -> None:
        """Raise `InputError` if the `file` of `table` still exists, but no longer gives `stored_recording`."""
        # Unlike pathlib's, these two raise nothing for an unknown ~name or an inaccessible directory.
        if not os.path.isfile(self.study_directory / os.path.expanduser(str(table["file"]))):  # noqa: PTH111, PTH113
            return
        copy_advice = f"To use the stored copy, remove `file` from {key_path}."
        try:
            recording, _ = self._read_file(key_path, table)
        except InputError as error:
            raise InputError(f"{error} {copy_advice}") from None
        if recording != stored_recording:
            raise InputError(
                f"{key_path}: {table['file']} differs from its stored copy, {table['copy']}. "
                f"To use the file, remove `copy` from {key_path}. {copy_advice}"
            )


def _get_copy_path(recording: Recording) -> str:
    return f"{RECORDINGS_DIRECTORY}/{recording.digest}.npy"


def _split_name(table: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return a file's label, and its table without `name`. The default label is the file with its selection."""
    selection = dict(table)
    if "name" in selection:
        return str(selection.pop("name")), selection
    label = str(selection["file"])
    for key in ("variable", "channel", "start", "length"):
        if key in selection:
            label += f"[{selection[key]}]"
    for key in ("skip_rows", "iq", "dtype", "source_rate"):
        if key in selection:
            value = str(selection[key]).lower() if isinstance(selection[key], bool) else selection[key]
            label += f"[{key}={value}]"
    return label, selection
