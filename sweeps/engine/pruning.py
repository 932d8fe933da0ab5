"""Delete the accumulators, cubes and copies of recordings that an output directory's current study does not use."""

from sweeps.engine.capacity import BYTES_PER_VALUE
from sweeps.output.accumulators import AccumulatorStore
from sweeps.output.cubes import list_cubes, remove_cube
from sweeps.output.directory import OutputDirectory
from sweeps.output.ownership import list_cube_files
from sweeps.output.shards import list_shards
from sweeps.output.studies import load_stored_study
from sweeps.planning.plan import build_plan
from sweeps.storage.paths import StoragePath
from sweeps.study.document import Study
from sweeps.study.sample_files import COPY_PATH_PATTERN, RECORDINGS_DIRECTORY

_INDEX_VALUES_PER_RECORD = 2
"""A shard stores each record's node hash and length beside it."""


def remove_unused_data(output_directory: OutputDirectory) -> int:
    """Delete what the current study does not use. Files that this package did not write are kept.

    Args:
        output_directory: An initialized output directory.

    Returns:
        The number of bytes freed.

    Raises:
        InputError: The directory holds no study, or another run holds the write lock.
    """
    with output_directory.acquire_write_lock():
        study = load_stored_study(output_directory)
        bytes_before = _count_shard_bytes(output_directory) + _count_unused_file_bytes(output_directory, study)
        output_directory.root.remove(*_list_unused_copies(output_directory, study))
        for cube in _list_old_cubes(output_directory):
            remove_cube(cube)
        AccumulatorStore(output_directory.shards_directory, build_plan(study.grid)).prune()
        return bytes_before - _count_shard_bytes(output_directory)


def estimate_unused_bytes(output_directory: OutputDirectory) -> int:
    """Predict the result of `remove_unused_data`, without locking or modifying the directory.

    Args:
        output_directory: An initialized output directory.

    Returns:
        The approximate number of bytes that would be freed.

    Raises:
        InputError: The directory holds no study.
    """
    study = load_stored_study(output_directory)
    plan = build_plan(study.grid)
    is_stored = AccumulatorStore(output_directory.shards_directory, plan, "count").trial_counts > 0
    used_bytes = BYTES_PER_VALUE * int((plan.record_lengths[is_stored] + _INDEX_VALUES_PER_RECORD).sum())
    return _count_shard_bytes(output_directory) - used_bytes + _count_unused_file_bytes(output_directory, study)


def _count_shard_bytes(output_directory: OutputDirectory) -> int:
    return sum(shard.size for shard in list_shards(output_directory.shards_directory))


def _count_unused_file_bytes(output_directory: OutputDirectory, study: Study) -> int:
    total_bytes = sum(_list_unused_copies(output_directory, study).values())
    for cube in _list_old_cubes(output_directory):
        total_bytes += sum(list_cube_files(cube).values())
    return total_bytes


def _list_old_cubes(output_directory: OutputDirectory) -> list[StoragePath]:
    current_cube = output_directory.get_current_cube()
    if current_cube is None:
        return []  # The one cube that remains is the newest.
    return [cube for cube in list_cubes(output_directory.cubes_directory) if cube != current_cube]


def _list_unused_copies(output_directory: OutputDirectory, study: Study) -> dict[str, int]:
    """Return the size of each copy of a recording that `study` does not use, by its path in `output_directory`."""
    if output_directory.recordings_directory.is_link():
        return {}
    sizes_by_path = {}
    for name, size in output_directory.recordings_directory.list_file_sizes().items():
        path = f"{RECORDINGS_DIRECTORY}/{name}"
        if COPY_PATH_PATTERN.fullmatch(path) and path not in study.assets.recordings:
            sizes_by_path[path] = size
    return sizes_by_path
