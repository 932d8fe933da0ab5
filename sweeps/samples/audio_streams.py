"""Sequential decoding of audio whose header states no length, such as a file that was written to a pipe."""

import os
import shutil
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

_ID3_HEADER_BYTES = 10


def open_stream(source: Path | int) -> Any:
    """Open audio for sequential decoding.

    Args:
        source: A path, or a file descriptor that the result then owns.

    Returns:
        A `soundfile.SoundFile` that never seeks.
    """
    import soundfile

    class SequentialSoundFile(soundfile.SoundFile):  # type: ignore[misc]
        def seekable(self) -> bool:
            # Otherwise soundfile seeks after every read, which fails at the end of a stream of unknown length.
            return False

    return SequentialSoundFile(source)


def open_mp3_stream(path: Path) -> Any:
    """Open an MP3 file for sequential decoding from a pipe.

    If a file has no length header, libsndfile estimates the length from the first frame's bit rate and stops there.
    From a pipe, it reports the length as unknown and decodes every frame.

    Args:
        path: The file's path.

    Returns:
        A `soundfile.SoundFile` that never seeks.
    """
    read_descriptor, write_descriptor = os.pipe()
    threading.Thread(target=_copy_to_pipe, args=(path, write_descriptor), daemon=True).start()
    return open_stream(read_descriptor)


def _skip_id3_tags(file: BinaryIO) -> None:
    """Seek past the ID3 tags, since libsndfile cannot skip a long one, such as one with a picture, in a pipe."""
    header = file.read(_ID3_HEADER_BYTES)
    while header.startswith(b"ID3"):
        tag_bytes = 0
        for byte in header[-4:]:
            tag_bytes = 128 * tag_bytes + byte
        file.seek(tag_bytes, os.SEEK_CUR)
        header = file.read(_ID3_HEADER_BYTES)
    file.seek(-len(header), os.SEEK_CUR)


def _copy_to_pipe(path: Path, descriptor: int) -> None:
    # The decoder closes the pipe as soon as it has enough frames.
    with suppress(BrokenPipeError), os.fdopen(descriptor, "wb") as pipe, path.open("rb") as file:
        _skip_id3_tags(file)
        shutil.copyfileobj(file, pipe)
