"""The output directories that earlier releases wrote."""

import functools
import shutil
import tarfile
import tempfile
from pathlib import Path

from tests.support.paths import STORED_RELEASES

RELEASE_0_1_ARCHIVE = STORED_RELEASES / "format-1.tar.xz"
RELEASE_0_2_ARCHIVE = STORED_RELEASES / "release-0.2.0.tar.xz"


@functools.cache
def _extract_release_0_2_archive():
    """Extract it once in each process, since decompressing takes longer than most tests that use it."""
    directory = tempfile.TemporaryDirectory()
    with tarfile.open(RELEASE_0_2_ARCHIVE) as archive:
        archive.extractall(directory.name, filter="data")
    return directory


def extract_output_directory(name, destination):
    """Copy the output directory `name` of release 0.2.0 to `destination / name`, and return that path."""
    return shutil.copytree(Path(_extract_release_0_2_archive().name, name), destination / name, symlinks=True)


def extract_release_0_1(output_directory):
    """Extract the only output directory of release 0.1.0 as `output_directory`."""
    with tarfile.open(RELEASE_0_1_ARCHIVE) as archive:
        archive.extractall(output_directory, filter="data")
