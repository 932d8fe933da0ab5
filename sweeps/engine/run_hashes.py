"""The hashes that start a cube's name, and identify the run and the accumulators that it was built from."""

import hashlib

from sweeps.common.build_id import get_build_id
from sweeps.output.cubes import read_cube_attributes
from sweeps.output.directory import OutputDirectory
from sweeps.storage.paths import StoragePath
from sweeps.study.document import Study


def compute_run_hash(study: Study) -> str:
    """Hash a study together with the build of this package.

    Args:
        study: The study to run.

    Returns:
        16 hexadecimal digits that are equal for two runs only if they would publish the same cube.
    """
    return hashlib.sha256(f"{get_build_id()} {study.name} {study.to_toml()}".encode()).hexdigest()[:16]


def compute_progress_hash(output_directory: OutputDirectory, run_hash: str) -> str:
    """Hash a run together with the shards that are stored now.

    Args:
        output_directory: The run's output directory.
        run_hash: The result of `compute_run_hash`.

    Returns:
        The name prefix of an unfinished cube of these shards. It changes whenever the run stores more trials.
    """
    shard_names = sorted(output_directory.shards_directory.list_file_sizes())
    return "unfinished" + hashlib.sha256(f"{run_hash} {shard_names}".encode()).hexdigest()[:12]


def find_finished_cube(output_directory: OutputDirectory, run_hash: str) -> StoragePath | None:
    """Look for the finished cube of a run, without verifying its checksums.

    Args:
        output_directory: The run's output directory.
        run_hash: The result of `compute_run_hash`.

    Returns:
        The current cube if it is finished and belongs to this run, otherwise None.
    """
    cube = output_directory.get_current_cube()
    if cube is not None and cube.name.startswith(f"{run_hash}-") and read_cube_attributes(cube).get("finished"):
        return cube
    return None


def is_cube_up_to_date(cube: StoragePath, output_directory: OutputDirectory, run_hash: str) -> bool:
    """Check whether a cube includes every trial that a run has stored.

    Args:
        cube: A cube in `output_directory`.
        output_directory: The run's output directory.
        run_hash: The result of `compute_run_hash`.

    Returns:
        True if `cube` is the run's final cube, or was built from the shards that are stored now.
    """
    return cube.name.startswith((run_hash, compute_progress_hash(output_directory, run_hash)))
