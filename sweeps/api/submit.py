"""`sweeps.submit`."""

import os
from typing import Any

from sweeps.api.detached_driver import save_run_overview
from sweeps.engine.submission import submit_study
from sweeps.execution.connection import Resources
from sweeps.output.status import Status
from sweeps.storage.paths import Location
from sweeps.study.document import Study, StudySource


def submit(
    study: StudySource,
    out: Location | None,
    client: Any,
    *,
    workers: int | None = None,
    tls: str | os.PathLike[str] | None = None,
    device: str = "cpu",
    trust_rules: bool = False,
) -> Status:
    """Start a study on a cluster, and return at once. Follow it with `status`, and stop it with `cancel`.

    The driver runs on the cluster, as a Dask task or a SLURM job, and is restarted if it dies.

    Args:
        study: A study file's path, a bundled name such as "grid", a dict or a `Study`.
        out: The output directory or s3:// prefix, or None for `results/<study name>`. Both the cluster and this machine
            must be able to write to it.
        client: "slurm", a `distributed.Client`, or a Dask scheduler's address or file.
        workers: The number of cores for "slurm"; by default those of one job.
        tls: The directory of the certificates for a tls:// scheduler.
        device: "cpu" or "gpu".
        trust_rules: Whether Python source that is embedded in a stored study may run.

    Returns:
        The status of the queued run.

    Raises:
        InputError: The study or an argument is invalid, another run is active in `out`, or a worker cannot write to it.

    Example:
        >>> sweeps.submit("grid", "/shared/grid", "slurm", workers=256).state
        'queued'
    """
    loaded_study = Study.load(study, trust_rules=trust_rules)
    return submit_study(loaded_study, out, Resources(client, workers, tls, device), save_run_overview)
