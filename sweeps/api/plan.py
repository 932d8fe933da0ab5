"""`sweeps.plan`."""

from sweeps.engine.cost_estimation import estimate_cost
from sweeps.engine.preflight import resolve_output_directory
from sweeps.planning.estimate import CostEstimate
from sweeps.storage.paths import Location
from sweeps.study.document import Study, StudySource


def plan(
    study: StudySource, out: Location | None = None, *, workers: int | None = None, trust_rules: bool = False
) -> CostEstimate:
    """Estimate the cells, distinct work, time, memory and disk space of a study. Nothing is written to `out`.

    It times small samples of the study on this machine, so it takes a few seconds.

    Args:
        study: A study file's path, a bundled name such as "fig2", a dict or a `Study`.
        out: The output directory or s3:// prefix whose stored trials would be reused; by default
            `results/<study name>`.
        workers: The number of cores to assume, which may be a cluster's; by default those of this machine.
        trust_rules: Whether Python source that is embedded in a stored study may run, as the samples require.

    Returns:
        The estimate.

    Raises:
        InputError: The study or an argument is invalid, or the study is too large even to plan.

    Example:
        >>> estimate = sweeps.plan("grid", workers=64)
        >>> estimate.seconds, estimate.memory_bytes
    """
    loaded_study = Study.load(study, trust_rules=trust_rules)
    return estimate_cost(loaded_study, resolve_output_directory(loaded_study.name, out), workers)
