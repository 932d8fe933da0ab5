"""`sweeps.status`."""

from sweeps.engine.run_control import get_status
from sweeps.output.directory import OutputDirectory
from sweeps.output.status import Status
from sweeps.storage.paths import Location


def status(out: Location) -> Status:
    """Read the status of the latest run in an output directory, from any machine that can access it.

    Args:
        out: The output directory or s3:// prefix.

    Returns:
        The run's state, progress, rate, remaining time and failures.

    Raises:
        InputError: `out` is not an output directory, or no run has written a status to it.

    Example:
        >>> sweeps.status("results/grid").state
        'running'
    """
    return get_status(OutputDirectory(out))
