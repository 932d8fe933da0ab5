"""`sweeps.prune`."""

from sweeps.engine.pruning import estimate_unused_bytes, remove_unused_data
from sweeps.output.directory import OutputDirectory
from sweeps.storage.paths import Location


def prune(out: Location, *, dry_run: bool = False) -> int:
    """Delete the accumulators, old cubes and copies of recordings that the study last run in `out` does not use.

    Files that this package did not write are kept.

    Args:
        out: The output directory or s3:// prefix.
        dry_run: Whether only to estimate the result, and change nothing.

    Returns:
        The number of bytes freed or, with `dry_run`, approximately the number that would be.

    Raises:
        InputError: `out` is not the output directory of a study, or another run is writing to it.

    Example:
        >>> if sweeps.prune("results/grid", dry_run=True) > 10**9:
        ...     sweeps.prune("results/grid")
    """
    output_directory = OutputDirectory(out)
    output_directory.check_initialized()
    if dry_run:
        return estimate_unused_bytes(output_directory)
    return remove_unused_data(output_directory)
