"""The `StoragePath` of a file system."""

import os
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sweeps.common.errors import InputError, OutputLockedError

TEMPORARY_PREFIX = ".unfinished-"
"""The name prefix of a file that is being written. The next writer deletes those that a killed process left."""
_LOCK_FILE = ".lock"
_SYNC_THREAD_COUNT = 8


@dataclass(frozen=True)
class LocalPath:
    """A path on a file system. `StoragePath` documents the arguments and results of its methods.

    Attributes:
        path: The file system path.
        depth: The number of trailing components of `path` that must not be symbolic links.
    """

    path: Path
    depth: int = field(default=0, compare=False)

    def __str__(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        """The last component of the path."""
        return self.path.name

    @property
    def parent(self) -> "LocalPath":
        """The directory that contains this path."""
        return LocalPath(self.path.parent, max(0, self.depth - 1))

    def __truediv__(self, name: str) -> "LocalPath":
        return LocalPath(self.path / name, self.depth + len(Path(name).parts))

    def resolve(self) -> "LocalPath":
        """Return the absolute path, with symbolic links resolved."""
        return LocalPath(self.path.resolve())

    def is_file(self) -> bool:
        """Return whether this is a file, or a link to one."""
        return self.path.is_file()

    def is_link(self) -> bool:
        """Return whether this is a symbolic link."""
        return self.path.is_symlink()

    def check_no_links(self, names: Iterable[str] = ()) -> None:
        """Check the last `depth` components of the path, and every parent directory of the files `names`."""
        directories = {*[self.path, *self.path.parents][: self.depth]}
        for directory_name in {name.rpartition("/")[0] for name in names}:
            while directory_name:
                directories.add(self.path / directory_name)
                directory_name = directory_name.rpartition("/")[0]
        for directory in directories:
            _check_not_link(directory)

    def list_entries(self) -> list[str]:
        """Return the names of the files and directories directly inside."""
        if not self.path.is_dir():
            return []
        return [entry.name for entry in self.path.iterdir()]

    def list_file_sizes(self) -> dict[str, int]:
        """Return the size in bytes of every file at any depth, by relative path."""
        file_sizes = {}
        for directory, _, file_names in os.walk(self.path):
            relative_directory = Path(directory).relative_to(self.path)
            for name in file_names:
                with suppress(FileNotFoundError):  # A concurrent writer may have deleted it.
                    file_sizes[(relative_directory / name).as_posix()] = Path(directory, name).stat().st_size
        return file_sizes

    def read(self, name: str) -> bytes | None:
        """Return the contents of the file `name`, or None if there is no such file."""
        try:
            return (self.path / name).read_bytes()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None

    def read_many(self, names: Sequence[str]) -> Iterator[bytes | None]:
        """Read the files `names` sequentially."""
        return map(self.read, names)

    def read_range(self, name: str, start: int, stop: int) -> Any:
        """Return a memory map of the bytes `start:stop` of the file `name`."""
        return np.memmap(self.path / name, np.uint8, "r", start, stop - start)

    def get_age_seconds(self, name: str) -> float:
        """Return the time since the file `name` was modified."""
        return time.time() - (self.path / name).stat().st_mtime

    def write(self, name: str, *buffers: Any) -> None:
        """Write `buffers` to a temporary file, sync it, and rename it to `name`."""
        self.check_no_links([name])
        self.path.mkdir(parents=True, exist_ok=True)
        with self._make_temporary_path() as temporary_path:
            with temporary_path.open("wb") as file:
                file.writelines(buffers)
            _sync_path(temporary_path)
            temporary_path.replace(self.path / name)
        _sync_path(self.path)

    @contextmanager
    def _make_temporary_path(self) -> Iterator[Path]:
        path = self.path / f"{TEMPORARY_PREFIX}{uuid.uuid4().hex}"
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    def write_many(self, files: Mapping[str, Any]) -> None:
        """Create `files` and their parent directories, without syncing them."""
        self.check_no_links(files)
        for name, contents in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with path.open("xb") as file:
                    file.write(contents)
            except FileExistsError:  # It may be a link, so replace it instead of truncating it.
                self.write(name, contents)

    def sync(self) -> None:
        """Call fsync on this directory, its parent, and every entry inside it."""
        paths = [self.path.parent]
        for directory, _, file_names in os.walk(self.path):
            paths.extend(Path(directory, name) for name in file_names)
            paths.append(Path(directory))

        def sync_subset(thread_index: int) -> None:
            for path in paths[thread_index::_SYNC_THREAD_COUNT]:
                _sync_path(path)

        with ThreadPoolExecutor(_SYNC_THREAD_COUNT) as pool:
            list(pool.map(sync_subset, range(_SYNC_THREAD_COUNT)))

    def remove(self, *names: str) -> None:
        """Delete those of `names` that are files or links."""
        self.check_no_links(names)
        for name in names:
            path = self.path / name
            if path.is_symlink() or not path.is_dir():
                path.unlink(missing_ok=True)

    def remove_empty_directories(self) -> None:
        """Delete this directory and each one inside it, unless it contains a file."""
        self.check_no_links()
        for directory, _, _ in os.walk(self.path, topdown=False):
            with suppress(OSError):  # It is not empty.
                Path(directory).rmdir()

    def create_link(self, name: str, target: str) -> None:
        """Atomically make `name` a symbolic link to the directory `target`."""
        self.check_no_links([name])
        with suppress(OSError), self._make_temporary_path() as link:  # Not every file system has links.
            link.symlink_to(target, target_is_directory=True)
            link.replace(self.path / name)

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Hold a file lock, which the operating system releases if this process dies."""
        from filelock import FileLock, Timeout

        _check_not_link(self.path / _LOCK_FILE)
        try:
            acquired_lock = FileLock(self.path / _LOCK_FILE).acquire(blocking=False)
        except Timeout:
            raise OutputLockedError(self) from None
        with acquired_lock:
            yield

    def get_free_bytes(self) -> float:
        """Return the free space on the file system of the nearest existing ancestor."""
        path = self.path.absolute()
        existing_path = next(ancestor for ancestor in (path, *path.parents) if ancestor.exists())
        return shutil.disk_usage(existing_path).free


def _check_not_link(path: Path) -> None:
    if path.is_symlink():
        raise InputError(
            f"{path}: this is a symbolic link, and sweeps does not write through links in an output directory. "
            "Replace it with a copy of its target, or delete the link. The output directory itself may be a link."
        )


def _sync_path(path: Path) -> None:
    # Windows cannot open a directory, or flush a file that is open for reading.
    with suppress(PermissionError):
        descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
