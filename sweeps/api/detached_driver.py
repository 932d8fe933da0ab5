"""The parts of a submitted run's driver that need the views: its entry point in a batch job, and its figure."""

from collections.abc import Sequence

from sweeps.api.open import resolve_cube
from sweeps.engine.detached_driver import SubmittedRun, run_driver_in_job
from sweeps.execution.connection import SLURM
from sweeps.output.directory import OutputDirectory
from sweeps.views.overview import save_overview


def drive_slurm_job(location: str, run_id: str, rule_digests: Sequence[str], worker_count: int | None) -> None:
    """Drive a submitted run from its SLURM job. This is the command `sweeps drive`.

    Args:
        location: The output directory's absolute path or s3:// prefix.
        run_id: The id in the status that `submit` wrote.
        rule_digests: The digests of the submitted custom rules. No other embedded source may run.
        worker_count: The number of cores to request for the workers, or None for one job.
    """
    run_driver_in_job(SubmittedRun(location, run_id, tuple(rule_digests), save_run_overview), SLURM, worker_count)


def save_run_overview(output_directory: OutputDirectory) -> None:
    """Save figure.png for a finished run.

    Args:
        output_directory: The run's output directory.
    """
    save_overview(resolve_cube(str(output_directory)), output_directory)
