"""The interface to a directory on a file system or a prefix in an S3 bucket."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath
from typing import Any, Protocol

from sweeps.common.errors import InputError
from sweeps.storage.local import LocalPath

Location = str | os.PathLike[str]
"""A file system path or an `s3://BUCKET/PREFIX` URL, as the user gives it."""


class StoragePath(Protocol):
    """A path on a storage backend. `str` returns it as the user wrote it, and `/` appends a relative path.

    Every `name` argument is a path relative to this one, with `/` as the separator. The location that was passed to
    `open_storage` may be a symbolic link, but no write or deletion follows a link below it.
    """

    @property
    def name(self) -> str:
        """The last component of the path."""

    @property
    def parent(self) -> "StoragePath":
        """The directory that contains this path."""

    def __truediv__(self, name: str) -> "StoragePath": ...

    def resolve(self) -> "StoragePath":
        """Return an equivalent path that depends neither on the working directory nor on symbolic links."""

    def is_file(self) -> bool:
        """Return whether this path is a file."""

    def is_link(self) -> bool:
        """Return whether this path is a symbolic link."""

    def check_no_links(self, names: Iterable[str] = ()) -> None:
        """Check that writing here follows no symbolic link.

        Args:
            names: Files that are about to be written, whose parent directories are checked too.

        Raises:
            InputError: A directory below the opened location is a symbolic link.
        """

    def list_entries(self) -> list[str]:
        """Return the names of the files and directories directly inside, or [] if this is not a directory."""

    def list_file_sizes(self) -> dict[str, int]:
        """Return the size in bytes of every file at any depth, by relative path."""

    def read(self, name: str) -> bytes | None:
        """Read a file.

        Args:
            name: The file.

        Returns:
            Its contents, or None if there is no such file.
        """

    def read_many(self, names: Sequence[str]) -> Iterator[bytes | None]:
        """Read several files, with concurrent requests where that is faster.

        Args:
            names: The files.

        Returns:
            The result of `read` for each of `names`, in order.
        """

    def read_range(self, name: str, start: int, stop: int) -> Any:
        """Read a range of bytes from a file.

        Args:
            name: The file.
            start: The offset of the first byte.
            stop: The offset after the last byte.

        Returns:
            A read-only object that supports the buffer protocol.

        Raises:
            FileNotFoundError: There is no such file.
        """

    def get_age_seconds(self, name: str) -> float:
        """Get the age of a file.

        Args:
            name: An existing file.

        Returns:
            The seconds since it was last written.
        """

    def write(self, name: str, *buffers: Any) -> None:
        """Write a file atomically and durably: after a kill or a power failure it is complete or unchanged.

        Args:
            name: A file directly inside this directory, which is created if it is absent.
            *buffers: Bytes-like objects, whose concatenation is the contents.
        """

    def write_many(self, files: Mapping[str, Any]) -> None:
        """Write several files quickly. They need not be atomic, and are durable only after `sync`.

        Args:
            files: Bytes-like contents, by relative path.
        """

    def sync(self) -> None:
        """Make every file inside this directory durable."""

    def remove(self, *names: str) -> None:
        """Delete files or links. The contents of a directory are never deleted.

        Args:
            *names: The files or links. Those that do not exist are ignored.
        """

    def remove_empty_directories(self) -> None:
        """Delete this directory and each one inside it, unless it contains a file."""

    def create_link(self, name: str, target: str) -> None:
        """Create or replace a symbolic link. This does nothing on a backend without links.

        Args:
            name: The link.
            target: The directory that it points to, relative to the link's parent.
        """

    def acquire_lock(self) -> AbstractContextManager[None]:
        """Lock this directory exclusively. The lock of a process that has died does not block.

        Returns:
            A context manager that holds the lock.

        Raises:
            OutputLockedError: A running process holds the lock.
        """

    def get_free_bytes(self) -> float:
        """Return the space that is available here, which may be infinite."""


def open_storage(location: Location) -> StoragePath:
    """Select the storage backend of a location, without accessing it.

    Args:
        location: A file system path or an S3 URL.

    Returns:
        The path on that backend.

    Raises:
        InputError: `location` is a URL with another scheme.
    """
    location_text = os.fspath(location)
    if location_text.lower().startswith("s3:"):
        from sweeps.storage.s3 import S3Path

        return S3Path(location_text[3:].strip("/"))  # A `Path` has merged the two slashes.
    if "://" in location_text:
        raise InputError(f"{location_text}: unsupported URL scheme. Give a directory or s3://BUCKET/PREFIX.")
    return LocalPath(Path(location_text).expanduser())


def get_suffix(location: Location) -> str:
    """Get the file extension of a location.

    Args:
        location: A file system path or an S3 URL.

    Returns:
        The extension in lower case with its dot, or "" if there is none.
    """
    return PurePosixPath(location).suffix.lower()


def write_output_file(location: Location, contents: bytes) -> None:
    """Atomically write a file that the user requested, such as a figure or an export.

    Args:
        location: The file's path or S3 URL.
        contents: The file's contents.

    Raises:
        InputError: The file cannot be written.
    """
    path = open_storage(location)
    try:
        path.parent.write(path.name, contents)
    except OSError as error:
        raise InputError(f"{location}: cannot write here: {error.strerror or error}.") from None
