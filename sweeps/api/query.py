"""`sweeps.query`."""

from collections.abc import Iterable

import xarray as xr

from sweeps.analysis.queries import query_cube
from sweeps.analysis.selection import Selection
from sweeps.analysis.windows import Span
from sweeps.api.open import CubeSource, resolve_cube


def query(
    cube: CubeSource,
    at: Selection | None = None,
    *,
    group: str | None = None,
    show: str | Iterable[str] | None = None,
    where: str | None = None,
    over: Span | None = None,
    minimize: str | None = None,
    maximize: str | None = None,
    front: bool = False,
    by: str | Iterable[str] | None = None,
) -> xr.Dataset:
    """Read quantities of one filter or mixture, filter its cells, and find the best of them.

    A quantity is a variable of the cube, a parameter, a power in dB such as `emse_final_db`, or a derived measure:
    `steps_to_converge`, `settled_in_span`, `gain_db`, `gap_db`, `mu_ratio` or `emse_se_trusted`.

    Give at most one of `minimize`, `maximize` and `front`. An unfinished cell is never the best. Neither is a cell with
    diverged trials, on a quantity that excludes them, nor a cell that has not settled, on `steps_to_converge`.

    Args:
        cube: An open cube, or the path of a cube or of an output directory.
        at: For each axis to restrict, a label, a list of labels, or an inclusive range such as `"0.01:0.1"`. It may
            also fix `t`, `theory`, `member` or `term`.
        group: The filter or mixture. The default is the only mixture, or else the only filter, that has the axes and
            quantities named in the other arguments.
        show: The quantities to return, as a list or separated by commas; or `"all"`. The default is the final error.
        where: A condition that cells must satisfy, such as `"p_diverged == 0 and settled"`. It is parsed, never run.
        over: The steps `(first, end)` over which to average whatever varies in time. `end` is excluded, and None is
            the start or the end of the run. Only windows that lie wholly within the span count.
        minimize: Return the cells with the minimum of this quantity.
        maximize: Return the cells with the maximum of this quantity.
        front: Return the Pareto front of `steps_to_converge` and `emse_final`.
        by: The axes for each of whose labels the best cells are found separately, or `"none"`. The default is the
            signal's axes.

    Returns:
        The quantities over the group's free axes; or, after `where`, `minimize`, `maximize` or `front`, over the
        dimension `cell`. Variables that qualify them, such as `p_diverged` and `se_trusted`, are included. The
        attribute `note` has any caveats.

    Raises:
        InputError: If a name, a label, the span or the condition is invalid, if the group is ambiguous, or if the
            result would exceed 2 GB.

    Examples:
        >>> best = sweeps.query("results/stability", minimize="emse", over=(0, 500))
        >>> sweeps.export(best, "best.csv")
    """
    return query_cube(
        resolve_cube(cube),
        at,
        group=group,
        show=show,
        where=where,
        over=over,
        minimize=minimize,
        maximize=maximize,
        front=front,
        by=by,
    )
