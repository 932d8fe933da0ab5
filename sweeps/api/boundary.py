"""`sweeps.boundary`."""

import os
import tempfile
from typing import Any

import xarray as xr

from sweeps.analysis.measures import Measures
from sweeps.analysis.selection import get_single_name
from sweeps.api.run import run
from sweeps.engine.boundary_search import BoundarySearch
from sweeps.engine.preflight import resolve_output_directory
from sweeps.engine.runner import StudyRunner
from sweeps.execution.connection import Resources
from sweeps.storage.paths import Location
from sweeps.study.document import Study, StudySource


def boundary(
    study: StudySource,
    axis: str,
    *,
    level: float = 0.01,
    group: str | None = None,
    resolution: int = 256,
    out: Location | None = None,
    client: Any = None,
    workers: int | None = None,
    progress: bool | None = None,
    tls: str | os.PathLike[str] | None = None,
    device: str = "cpu",
    trust_rules: bool = False,
) -> xr.Dataset:
    """Find where along one axis the fraction of diverged trials crosses `level`, for every setting of the other axes.

    A trial counts if it diverges within the study's `steps`, so a longer run lowers the boundary. The study's `trials`
    are spent only near a crossing. The accumulators are stored in `out`, so the search resumes like any run.

    Args:
        study: A study file's path, a bundled name such as "stability", a dict or a `Study`.
        axis: A numeric axis of the study, which is searched between its minimum and its maximum.
        level: The probability of divergence that defines the boundary.
        group: The filter or mixture. By default it is the one whose key the axis is, or else the only mixture, or else
            the only filter, that depends on the axis.
        resolution: The number of intervals between the ends of the axis.
        out: The output directory or s3:// prefix; by default `results/<study name>`.
        client: Where tasks run, as for `run`.
        workers: The number of cores, as for `run`.
        progress: Whether to show progress bars; by default, only in terminals and notebooks.
        tls: The directory of the certificates for a tls:// scheduler.
        device: "cpu" or "gpu".
        trust_rules: Whether Python source that is embedded in a stored study may run.

    Returns:
        A dataset over the other axes. `boundary` and its 95% interval, `boundary_low` to `boundary_high`, also have the
        dimension `crossing`, and are NaN where a setting has fewer crossings. `predicted` is the theory's boundary,
        `finding` describes the crossings, and `steps` and `trials_spent` give the simulation's size.

    Raises:
        InputError: The study or an argument is invalid, or another run is writing to `out`.
        SweepsError: A task failed on every attempt, the run was cancelled, or the cluster became unavailable.

    Example:
        >>> result = sweeps.boundary("stability", "mix_mu")
        >>> sweeps.plot_boundary(result)
    """
    loaded_study = Study.load(study, trust_rules=trust_rules)
    with loaded_study.prefix_errors():
        search = BoundarySearch(loaded_study, axis, get_single_name(group), level, resolution)
    output_directory = resolve_output_directory(loaded_study.name, out)
    runner = StudyRunner(loaded_study, output_directory, Resources(client, workers, tls, device), progress=progress)
    result = search.run(runner)
    return result.assign(predicted=_predict_boundary(search, workers if client is None else None))


def _predict_boundary(search: BoundarySearch, thread_count: int | None) -> xr.Variable:
    """Return the step size's bound if that is the axis, or else where any stage's step size first passes its bound."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        theory_cube = run(search.theory_study, temporary_directory, workers=thread_count, progress=False)
        measures = Measures(theory_cube, None, search.group_name, None)
        if search.axis == f"{search.group_name}_mu":
            return measures.compute_per_cell("mu_bound").variable.isel({search.axis: 0})
        return search.interpolate_predicted_boundary(measures.compute_per_cell("mu_ratio"))
