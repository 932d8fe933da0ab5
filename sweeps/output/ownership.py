"""Distinguish the files that this package wrote in an output directory from the user's, which are never changed."""

import re
import tomllib

import tomli_w

from sweeps.storage.local import TEMPORARY_PREFIX
from sweeps.storage.paths import StoragePath

CUBE_POINTER_FILE = "current"
README_FILE = "README.txt"
STATUS_FILE = "status.json"
CUBES_DIRECTORY = "cubes"
SHARDS_DIRECTORY = "sums"
README_TITLE = "Results of a mixture-sweeps study."
RECORDED_RUN_HASH = "recorded"
"""The run hash of every cube that `apply` publishes."""

RELEASE_0_1_CUBE_NAME = re.compile(r"[0-9a-f]{16}-\d+-[0-9a-f]{8}\.zarr")
_RUN_HASH = rf"[0-9a-f]{{16}}|unfinished[0-9a-f]{{12}}(?:-[0-9a-f]{{16}})?|{RECORDED_RUN_HASH}"
CUBE_NAME = re.compile(rf"(?:{_RUN_HASH})-[0-9a-f]{{8}}\.zarr|{RELEASE_0_1_CUBE_NAME.pattern}")
TEMPORARY_NAME = re.compile(rf"{re.escape(TEMPORARY_PREFIX)}(?:[0-9a-f]{{32}}|token-\d+)")
CUBE_FILE_PATH = re.compile(
    r"(?:(?:filters|mixtures)/(?:[^/]+/){0,2})?zarr\.json"
    r"|(?:filters|mixtures)/[^/]+/[^/]+/c(?:[./]\d+)*"
    rf"|{TEMPORARY_NAME.pattern}"
)
"""A cube's metadata, chunks and temporary files, relative to the cube."""

_STATUS_FIELDS = re.compile(rb'"identity": "\w*",\s*"run": "[0-9a-f]{32}"')
_FIGURE_TAG = re.compile(f"tEXtSource\0(?:{CUBE_NAME.pattern})".encode())


def parse_cube_pointer(contents: bytes | None) -> str | None:
    """Parse the file `current`.

    Args:
        contents: The file's contents, or None if it is absent.

    Returns:
        The name of the cube that it points to, or None if it names no cube in `cubes/`.
    """
    directory, _, name = (contents or b"").decode(errors="replace").strip().partition("/")
    if directory == CUBES_DIRECTORY and CUBE_NAME.fullmatch(name):
        return name
    return None


def has_output_files(directory: StoragePath) -> bool:
    """Recognize a copy of an output directory that lacks the marker, which is a dot file.

    Args:
        directory: Any directory.

    Returns:
        Whether it has at least two of an output directory's entries. A user may copy any single one elsewhere.
    """
    entries = set(directory.list_entries())
    contents = {name: directory.read(name) or b"" for name in entries & {README_FILE, STATUS_FILE, CUBE_POINTER_FILE}}
    matches = [
        contents.get(README_FILE, b"").startswith(README_TITLE.encode()),
        _STATUS_FIELDS.search(contents.get(STATUS_FILE, b"")) is not None,
        parse_cube_pointer(contents.get(CUBE_POINTER_FILE)) is not None,
        bool(entries & {SHARDS_DIRECTORY, CUBES_DIRECTORY}),
    ]
    return sum(matches) >= 2


def is_generated_figure(image: bytes) -> bool:
    """Recognize the figure of a run.

    Args:
        image: The contents of a PNG file.

    Returns:
        Whether a text chunk of `image` names a cube.
    """
    return _FIGURE_TAG.search(image) is not None


def is_generated_study(contents: bytes) -> bool:
    """Recognize a study file that the user has not annotated.

    Args:
        contents: The file's contents.

    Returns:
        Whether it has no comment or formatting that `Study.to_toml` would not write.
    """
    try:
        text = contents.decode()
        return tomli_w.dumps(tomllib.loads(text), multiline_strings=True) == text
    except (ValueError, RecursionError):
        return False


def list_cube_files(cube: StoragePath) -> dict[str, int]:
    """List the files of a cube, without those that a user added.

    Args:
        cube: The cube's directory.

    Returns:
        The size in bytes of each file, by relative path.
    """
    return {path: size for path, size in cube.list_file_sizes().items() if CUBE_FILE_PATH.fullmatch(path)}
