"""`sweeps.run`."""

import os
from typing import Any

import xarray as xr

from sweeps.cube.reader import load_if_small, read_cube
from sweeps.engine.preflight import resolve_output_directory
from sweeps.engine.runner import StudyRunner
from sweeps.execution.connection import Resources
from sweeps.storage.paths import Location
from sweeps.study.document import Study, StudySource


def run(
    study: StudySource,
    out: Location | None = None,
    client: Any = None,
    *,
    workers: int | None = None,
    progress: bool | None = None,
    tls: str | os.PathLike[str] | None = None,
    device: str = "cpu",
    trust_rules: bool = False,
) -> xr.DataTree:
    """Run or continue a study. Trials that the output directory already holds are not simulated again.

    Args:
        study: A study file's path, a bundled name such as "fig2", a dict or a `Study`.
        out: The output directory or s3:// prefix; by default `results/<study name>`.
        client: Where tasks run: None for threads, "local" for processes, "slurm", a `distributed.Client`, or a Dask
            scheduler's address or file.
        workers: The number of cores for threads, "local" or "slurm"; by default every core, or one SLURM job.
        progress: Whether to show progress bars; by default, only in terminals and notebooks.
        tls: The directory of the certificates for a tls:// scheduler.
        device: "cpu" or "gpu".
        trust_rules: Whether Python source that is embedded in a stored study may run.

    Returns:
        The cube, with a group for each filter and mixture. A small cube is loaded into memory, and a large one is read
        when its values are used.

    Raises:
        InputError: The study or an argument is invalid, the study is too large, or another run is writing to `out`.
        SweepsError: A task failed on every attempt, the run was cancelled, or the cluster became unavailable. Completed
            trials are stored, so the same call continues the run.

    Example:
        >>> cube = sweeps.run("fig2")
        >>> cube["mixtures/mix_lms"].emse.sel(t=1000)
    """
    loaded_study = Study.load(study, trust_rules=trust_rules)
    output_directory = resolve_output_directory(loaded_study.name, out)
    runner = StudyRunner(loaded_study, output_directory, Resources(client, workers, tls, device), progress=progress)
    return load_if_small(read_cube(runner.run_to_completion(), output_directory))
