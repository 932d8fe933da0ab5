"""`sweeps.cancel`."""

from sweeps.engine.run_control import cancel_run
from sweeps.output.directory import OutputDirectory
from sweeps.output.status import Status
from sweeps.storage.paths import Location


def cancel(out: Location) -> Status:
    """Stop the run in an output directory, and wait up to a minute for it. Its completed trials stay stored.

    Args:
        out: The output directory or s3:// prefix.

    Returns:
        The run's status. If it is still active, the run will stop when its current tasks end.

    Raises:
        InputError: `out` is not an output directory, or no run has written a status to it.

    Example:
        >>> sweeps.cancel("results/grid").state
        'cancelled'
    """
    return cancel_run(OutputDirectory(out))
