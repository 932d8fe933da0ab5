"""SigMF recordings: a .sigmf-meta and a .sigmf-data file, or a .sigmf archive of both."""

import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from sweeps.samples.channels import Channels
from sweeps.samples.raw import scale_samples
from sweeps.samples.selection import SampleSelection

SUFFIXES = (".sigmf", ".sigmf-meta", ".sigmf-data")


def read_sigmf(selection: SampleSelection, path: Path) -> Channels:
    """Read a SigMF recording, with integers scaled to ±1.

    Args:
        selection: The samples to read.
        path: The path of the metadata file, the data file or the archive.

    Returns:
        The selected samples and their source rate.

    Raises:
        InputError: If the file is invalid, or `selection` is ambiguous or out of range.
    """
    from sigmf import sigmffile

    with selection.translate_read_errors("a SigMF recording"):
        recording = _open_recording(selection, path)
        file_rate = recording.get_global_field("core:sample_rate")
        if file_rate is not None and not 0 < file_rate < math.inf:
            raise selection.build_error(f"core:sample_rate must be above 0, not {file_rate}")
        source_rate = selection.resolve_source_rate(file_rate)
        channel_indices = selection.select_channels(recording.num_channels, "channel")
        span = selection.select_span(recording.sample_count, source_rate)
        if selection.length is None and recording.get_global_field("core:sha512"):
            sigmffile.fromfile(path, skip_checksum=False)  # It raises an exception if the checksum differs.

        # The library's own reader rounds to float32, so the samples are mapped from the offset that it finds.
        sample_type = sigmffile.dtype_info(recording.get_global_field("core:datatype"))
        component_count = 2 if sample_type["is_complex"] else 1
        shape = (recording.sample_count, recording.num_channels, component_count)
        frames = np.memmap(recording.data_file, sample_type["component_dtype"], "r", recording.data_offset, shape)
        components = scale_samples(frames[span, channel_indices])
        values = components[..., 0]
        if sample_type["is_complex"]:
            values = np.ascontiguousarray(components, np.float64).view(np.complex128)[..., 0]
        return Channels(values, source_rate, is_scaled=sample_type["is_fixedpoint"])


def _open_recording(selection: SampleSelection, path: Path) -> Any:
    from sigmf import sigmffile

    metadata_path = path.with_suffix(".sigmf-meta")
    if path.suffix == ".sigmf-data" and not metadata_path.is_file():
        raise selection.build_error(
            f"the metadata file, {metadata_path.name}, is missing. Copy that file too, or give `dtype`"
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Data source")  # The library only warns of a truncated data file.
        recording = sigmffile.fromfile(path, skip_checksum=True)
    if recording.data_file is None:
        data_path = path.with_suffix(".sigmf-data")
        raise selection.build_error(f"the data file, {data_path.name}, is missing. Copy that file too")
    header_sizes = [capture.get("core:header_bytes", 0) for capture in recording.get_captures()]
    if any(header_sizes[1:]) or sum(header_sizes) > recording.data_offset:
        raise selection.build_error("the captures have core:header_bytes between the samples. Export only the samples")
    return recording
