"""The layout of an output directory, its write lock, and the atomic switch from one cube to the next."""

import errno
import hashlib
import io
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import numpy as np

from sweeps.common.errors import InputError, SweepsError
from sweeps.output import ownership
from sweeps.output.cubes import (
    CUBE_LINK,
    METADATA_FILE,
    list_cubes,
    make_cube_name,
    read_cube_attributes,
    remove_copied_link,
    remove_cube,
)
from sweeps.output.ownership import CUBE_POINTER_FILE, CUBES_DIRECTORY, README_FILE, SHARDS_DIRECTORY
from sweeps.storage.paths import Location, StoragePath, open_storage

if TYPE_CHECKING:
    from sweeps.study.document import Study

STUDY_FILE = "study.toml"
MARKER_FILE = ".mixture-sweeps"
FIGURE_FILE = "figure.png"

_README_TEXT = f"""\
{ownership.README_TITLE}

With OUT as the path of this directory:

    sweeps status OUT                    shows the progress of its run
    sweeps info OUT                      describes the cube
    sweeps run OUT/study.toml -o OUT     continues or extends the run

In Python: sweeps.open("OUT"), or with xarray alone:
xarray.open_datatree("OUT/cube.zarr", engine="zarr").

`current` names the newest cube in cubes/; on a disk, cube.zarr links to it. sums/ lets a run resume.
"""


class OutputDirectory:
    """The directory or S3 prefix of one study's results. Methods that write require `acquire_write_lock`.

    Args:
        location: Its path or URL. It need not exist yet.

    Attributes:
        root: The directory itself.
        shards_directory: `sums/`, the shards of accumulators from which a run resumes.
        cubes_directory: `cubes/`, the current cube and the previous one.
        recordings_directory: `recordings/`, copies of the recordings that the study reads.
    """

    def __init__(self, location: Location) -> None:
        self.root = open_storage(location)
        self.shards_directory = self.root / SHARDS_DIRECTORY
        self.cubes_directory = self.root / CUBES_DIRECTORY
        self.recordings_directory = self.root / "recordings"

    def __str__(self) -> str:
        return str(self.root)

    def is_initialized(self) -> bool:
        """Return whether this is an existing output directory, or a copy of one without its dot files."""
        return self.root.read(MARKER_FILE) is not None or ownership.has_output_files(self.root)

    def check_usable(self) -> None:
        """Raise `InputError` unless the location is absent, empty, or an existing output directory."""
        if self.is_initialized():
            return
        if self.root.is_file():
            raise InputError(f"{self}: this is a file. Choose a directory for the output.")
        if set(self.root.list_entries()) - {MARKER_FILE, "lost+found"}:
            raise InputError(f"{self}: this directory contains other files. Choose an empty or a new one.")

    def check_initialized(self) -> None:
        """Raise `InputError` unless the location is an existing output directory."""
        if not self.is_initialized():
            raise InputError(f"{self}: this is not the output directory of a study.")

    @contextmanager
    def acquire_write_lock(self) -> Iterator[None]:
        """Create and lock the directory for the duration of the context, and delete a killed writer's partial files.

        Raises:
            OutputLockedError: Another process holds the lock.
            InputError: The directory cannot be written, or `sums/` or `cubes/` is a symbolic link.
            SweepsError: The disk becomes full inside the context.
        """
        with ExitStack() as exit_stack:
            try:
                self.shards_directory.check_no_links()
                self.cubes_directory.check_no_links()
                if self.root.read(MARKER_FILE) is None:
                    self.root.write_many({MARKER_FILE: b""})
                exit_stack.enter_context(self.root.acquire_lock())
            except OSError as error:
                raise InputError(f"{self}: cannot write here: {str(error.strerror or error).rstrip('.')}.") from None
            self._remove_partial_files()
            try:
                yield
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
                raise SweepsError(
                    f"{self}: the disk is full. The saved results are intact: free some space, and run again to "
                    "continue."
                ) from None

    def _remove_partial_files(self) -> None:
        """Delete temporary files, and cubes without root metadata."""
        for directory in (self.root, self.shards_directory, self.recordings_directory):
            if directory is self.root or not directory.is_link():
                directory.remove(*filter(ownership.TEMPORARY_NAME.fullmatch, directory.list_entries()))
        for cube in list_cubes(self.cubes_directory):
            if not (cube / METADATA_FILE).is_file():
                remove_cube(cube)

    def begin_study(self, study: "Study") -> None:
        """Save a study as `study.toml`, and unpublish the results of a different study.

        Args:
            study: The study that is about to run. A change of `trials` alone leaves the current cube published.
        """
        self._save_recordings(study)
        cube = self.get_current_cube()
        if cube is None or not _differs_only_in_trials(study, cube):
            self.unpublish_results()
        else:
            remove_copied_link(self.root)
            self.link_current_cube()
            self._remove_untagged_figure(cube)
        self._save_study_file(study, STUDY_FILE)

    def save_study(self, study: "Study", name: str) -> None:
        """Save all that is needed to run a study again, without changing the published results.

        Args:
            study: The study.
            name: The name of the TOML file for its text.
        """
        self._save_recordings(study)
        self._save_study_file(study, name)

    def _save_recordings(self, study: "Study") -> None:
        for copy_path, recording in study.assets.recordings.items():
            contents = io.BytesIO()
            np.save(contents, recording.samples)
            if self.root.read(copy_path) != contents.getvalue():
                path = self.root / copy_path
                path.parent.write(path.name, contents.getbuffer())

    def _save_study_file(self, study: "Study", name: str) -> None:
        """Write the study's text, after backing up a file that the user has edited. Add the README if it is absent."""
        contents = study.to_toml().encode()
        previous_contents = None if (self.root / name).is_link() else self.root.read(name)
        if previous_contents != contents:
            if previous_contents and not ownership.is_generated_study(previous_contents):
                digest = hashlib.sha256(previous_contents).hexdigest()[:8]
                self.root.write(f"{name.removesuffix('.toml')}-edited-{digest}.toml", previous_contents)
            self.root.write(name, contents)
        if self.root.read(README_FILE) is None:
            self.root.write(README_FILE, _README_TEXT.encode())

    def unpublish_results(self) -> None:
        """Delete the pointers to the current cube, and its figure. The cube stays in `cubes/` for open readers."""
        remove_copied_link(self.root)
        cube = self.get_current_cube()
        if cube is not None:
            self.remove_cubes(keep=[cube])
            self._remove_untagged_figure(cube)
        self.remove_figure()
        self.root.remove(CUBE_LINK, CUBE_POINTER_FILE)

    def remove_figure(self) -> None:
        """Delete `figure.png`, unless it is the user's."""
        if ownership.is_generated_figure(self.root.read(FIGURE_FILE) or b""):
            self.root.remove(FIGURE_FILE)

    def _remove_untagged_figure(self, cube: StoragePath) -> None:
        """Release 0.1.0 did not name the cube in `figure.png`, so its figure is recognizable only by its `cube`."""
        is_release_0_1 = ownership.RELEASE_0_1_CUBE_NAME.fullmatch(cube.name) is not None
        if is_release_0_1 and b"Matplotlib" in (self.root.read(FIGURE_FILE) or b""):
            self.root.remove(FIGURE_FILE)

    def get_current_cube(self) -> StoragePath | None:
        """Return the cube that the file `current` names, or None if that file is absent or invalid."""
        name = ownership.parse_cube_pointer(self.root.read(CUBE_POINTER_FILE))
        return None if name is None else self.cubes_directory / name

    def check_cube_pointer(self) -> None:
        """Raise `InputError` if the file `current` exists but does not name a cube in `cubes/`."""
        contents = self.root.read(CUBE_POINTER_FILE)
        if contents is not None and ownership.parse_cube_pointer(contents) is None:
            raise InputError(
                f"{self.root / CUBE_POINTER_FILE}: this file is damaged: it names no cube in cubes/. "
                "Run the study again."
            )

    @contextmanager
    def publish_cube(self, run_hash: str) -> Iterator[StoragePath]:
        """Provide the path for a new cube, and make that cube current if the context exits without an exception.

        Of the older cubes, only the one that was current is retained.

        Args:
            run_hash: The prefix of the cube's name.

        Yields:
            The directory in which to write the cube.
        """
        remove_copied_link(self.root)
        cube = self.cubes_directory / make_cube_name(run_hash)
        previous_cube = self.get_current_cube()
        try:
            yield cube
        except Exception:  # Ctrl-C must exit promptly, so it leaves the partial cube to the next writer.
            remove_cube(cube)
            raise
        self.root.write(CUBE_POINTER_FILE, f"{CUBES_DIRECTORY}/{cube.name}\n".encode())
        self.link_current_cube()
        if previous_cube is not None:  # Otherwise `unpublish_results` has left only the previous cube.
            self.remove_cubes(keep=[cube, previous_cube])

    def remove_cubes(self, keep: list[StoragePath]) -> None:
        """Delete the cubes that this package wrote in `cubes/`.

        Args:
            keep: The cubes to exclude from deletion.
        """
        for cube in list_cubes(self.cubes_directory):
            if cube not in keep:
                remove_cube(cube)

    def link_current_cube(self) -> None:
        """Point `cube.zarr` to the current cube, if the storage backend has links."""
        if cube := self.get_current_cube():
            self.root.create_link(CUBE_LINK, f"{CUBES_DIRECTORY}/{cube.name}")


def _differs_only_in_trials(study: "Study", cube: StoragePath) -> bool:
    """Return whether `study` differs at most in `trials` from the study of `cube`."""
    stored_text = read_cube_attributes(cube).get("study")
    text = study.to_toml()
    if stored_text == text:
        return True
    try:
        return tomllib.loads(str(stored_text)) | {"trials": 0} == tomllib.loads(text) | {"trials": 0}
    except tomllib.TOMLDecodeError:
        return False
