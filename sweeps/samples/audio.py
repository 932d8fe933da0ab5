"""Audio files, read through libsndfile, with integer samples scaled to ±1."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np

from sweeps.samples import audio_streams
from sweeps.samples.channels import Channels
from sweeps.samples.selection import SampleSelection

SUFFIXES = (".wav", ".flac", ".aif", ".aifc", ".aiff", ".au", ".caf", ".mp3", ".ogg", ".opus", ".rf64", ".w64")

_FORMAT_NAME = "audio that libsndfile reads"
_UNKNOWN_FRAME_COUNT = 2**63 - 1
_BLOCK_FRAMES = 2**16
_TRUNCATION_MESSAGE = "the file is shorter than its header states. Copy or export it again"
_MAX_HEADER_BYTES = 8192
_PLACEHOLDER_SIZES = (0x7F000000, 0x7FFF0000, 0x7FFFF000, 0x80000000, 0xFFFFFFFF)
"""The sizes that SoX, GStreamer, arecord and FFmpeg write to a pipe, to within the size of a header."""
_PLACEHOLDER_TOLERANCE = 1024


def read_audio(selection: SampleSelection, path: Path) -> Channels:
    """Read an audio file, with integers scaled to ±1.

    Args:
        selection: The samples to read.
        path: The file's path.

    Returns:
        The selected samples and their source rate.

    Raises:
        InputError: If the file is invalid, or `selection` is ambiguous or out of range.
    """
    import soundfile

    with selection.translate_read_errors(_FORMAT_NAME), soundfile.SoundFile(_repair_wav_sizes(path)) as sound_file:
        _validate_header(selection, path, sound_file)
        if sound_file.format == "MP3":
            with audio_streams.open_mp3_stream(path) as stream:
                if stream.frames == _UNKNOWN_FRAME_COUNT:
                    return _read_stream(selection, stream)
        if sound_file.frames == _UNKNOWN_FRAME_COUNT:
            with audio_streams.open_stream(path) as stream:
                return _read_stream(selection, stream)
        source_rate = selection.resolve_source_rate(sound_file.samplerate)
        channel_indices = selection.select_channels(sound_file.channels, "channel")
        span = selection.select_span(sound_file.frames, source_rate)
        if span.start:
            sound_file.seek(span.start)
        frames = sound_file.read(span.stop - span.start, always_2d=True)
        if len(frames) < span.stop - span.start:
            raise selection.build_error(_TRUNCATION_MESSAGE)
        return Channels(frames[:, channel_indices[0] : channel_indices[-1] + 1], source_rate, is_scaled=True)


def _repair_wav_sizes(path: Path) -> Path | io.BytesIO:
    """Return `path` or, if it is a WAV file whose writer left both sizes at 0, a copy that marks them as unknown."""
    with path.open("rb") as file:
        head = file.read(_MAX_HEADER_BYTES)
    header = re.match(rb"(?s)RIFF(?P<riff_size>....)WAVE.*?data(?P<data_size>....)", head)
    if header is None or any(header["data_size"]):
        return path
    if int.from_bytes(header["riff_size"], "little") > header.end():
        return path  # Another chunk follows the empty data chunk.
    contents = io.BytesIO(path.read_bytes())
    for size_name in ("riff_size", "data_size"):
        contents.seek(header.start(size_name))
        contents.write(b"\xff" * 4)
    contents.seek(0)
    return contents


def _read_stream(selection: SampleSelection, stream: Any) -> Channels:
    """Decode audio of unknown length until it ends or enough frames are read."""
    source_rate = selection.resolve_source_rate(stream.samplerate)
    channel_indices = selection.select_channels(stream.channels, "channel")
    stop_index = selection.compute_stop_index(source_rate)
    blocks = []
    frame_count = 0
    while frame_count < stop_index:
        block = stream.read(min(_BLOCK_FRAMES, stop_index - frame_count), always_2d=True)
        if not len(block):
            break
        blocks.append(block[max(selection.start - frame_count, 0) :, channel_indices])
        frame_count += len(block)
    selection.select_span(frame_count, source_rate, is_exact=frame_count < stop_index)
    return Channels(np.concatenate(blocks), source_rate, is_scaled=True)


def _validate_header(selection: SampleSelection, path: Path, sound_file: Any) -> None:
    if sound_file.format == "RAW":  # libsndfile reads an unrecognized .au file as µ-law samples.
        raise selection.build_error(f"the file is damaged, or is not {_FORMAT_NAME}")
    if _is_truncated(sound_file.extra_info):
        raise selection.build_error(_TRUNCATION_MESSAGE)
    has_unread_samples = not sound_file.frames and path.stat().st_size > _MAX_HEADER_BYTES
    # In a Wave64 stream, SoX repeats the header among the samples.
    if has_unread_samples or "\nriff : 0 " in sound_file.extra_info:
        raise selection.build_error(
            "the header states a size of 0, as in a file that was never closed. Export it again as WAV"
        )


def _is_truncated(log: str) -> bool:
    """Detect truncation from libsndfile's `log`, the only place in which it reports wrong chunk sizes."""
    is_file_short = _is_chunk_short(log, "RIFF|RIFX|FORM|riff|Riff size")
    is_data_short = _is_chunk_short(log, "data|SSND|Data Size")
    # Some writers get one of the two sizes wrong, but truncation contradicts both.
    if re.search(r"^(?:RIFF|RIFX|FORM) : \d+$", log, re.MULTILINE):
        return False
    # The log has a fixed size, so after long tags it may omit the data chunk.
    has_data_size = re.search(r"^RIFF :", log, re.MULTILINE) and "\ndata :" in log
    return is_data_short or (is_file_short and not has_data_size)


def _is_chunk_short(log: str, chunk_names: str) -> bool:
    """Return whether a chunk that matches the pattern `chunk_names` is smaller than its declared size."""
    for match in re.finditer(rf"^ *(?:{chunk_names}) *: (\d+) \(should be (\d+)\)", log, re.MULTILINE):
        declared_size = int(match[1])
        is_placeholder = any(abs(declared_size - size) <= _PLACEHOLDER_TOLERANCE for size in _PLACEHOLDER_SIZES)
        if int(match[2]) < declared_size and not is_placeholder:
            return True
    return False
