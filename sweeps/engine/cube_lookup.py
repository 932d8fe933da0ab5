"""Choose the cube that represents an output directory, whether its run is finished, running or interrupted.

The modules that load the simulator are imported only when needed, so that a finished run opens quickly.
"""

from sweeps.common.errors import InputError
from sweeps.output.cubes import METADATA_FILE, list_cubes
from sweeps.output.directory import STUDY_FILE, OutputDirectory
from sweeps.output.ownership import RECORDED_RUN_HASH
from sweeps.output.status import read_status
from sweeps.storage.paths import StoragePath


def get_latest_cube(output_directory: OutputDirectory, display_name: object) -> StoragePath:
    """Find or build a cube of the study that was last run or submitted, and never one of an earlier study.

    Args:
        output_directory: An initialized output directory. It is not modified.
        display_name: What error messages call it.

    Returns:
        The current cube or, if the stored accumulators are newer, a temporary snapshot.

    Raises:
        InputError: The latest run has stored no results, or the pointer to the current cube is damaged.
    """
    output_directory.check_cube_pointer()
    cube = _find_or_build_cube(output_directory)
    if cube is not None:
        return cube
    message = (
        f"{display_name}: there is no cube here yet, as the latest run has stored no results. See `sweeps status`."
    )
    earlier_cubes = [path for path in list_cubes(output_directory.cubes_directory) if (path / METADATA_FILE).is_file()]
    if earlier_cubes:
        message += f" Earlier results are in {', '.join(map(str, earlier_cubes))}."
    raise InputError(message)


def _find_or_build_cube(output_directory: OutputDirectory) -> StoragePath | None:
    status = read_status(output_directory)  # First, since a run publishes its cube before it reports "finished".
    cube = output_directory.get_current_cube()
    if status is not None and status.run_hash == RECORDED_RUN_HASH:
        return cube  # `apply` stores no accumulators.
    if cube is None:
        return _build_snapshot_if_possible(output_directory)
    if status is None or not status.run_hash or status.state == "finished":
        return cube
    is_from_latest_run = status.run_hash in cube.name
    if is_from_latest_run and status.is_active:
        return cube

    from sweeps.engine.run_hashes import is_cube_up_to_date

    if is_cube_up_to_date(cube, output_directory, status.run_hash):
        return cube
    snapshot = _build_snapshot_if_possible(output_directory)
    if snapshot is None and is_from_latest_run:
        return cube
    return snapshot


def _build_snapshot_if_possible(output_directory: OutputDirectory) -> StoragePath | None:
    if not output_directory.shards_directory.list_entries() or not (output_directory.root / STUDY_FILE).is_file():
        return None

    from sweeps.engine.snapshots import build_snapshot

    return build_snapshot(output_directory)
