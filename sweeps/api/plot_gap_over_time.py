"""`sweeps.plot_gap_over_time`."""

from collections.abc import Iterable

from matplotlib.figure import Figure

from sweeps.analysis.selection import Selection
from sweeps.api.open import CubeSource, resolve_cube
from sweeps.views.static.gaps import plot_gap_curves


def plot_gap_over_time(
    cube: CubeSource,
    at: Selection | None = None,
    *,
    group: str | Iterable[str] | None = None,
    theory: str | Iterable[str] | None = None,
    on: str = "emse",
    tolerance: float = 0.5,
) -> Figure:
    """Draw simulation minus each theory over time, in dB, with the gap of the `paper` theory split by cause.

    Args:
        cube: An open cube, or anything that `sweeps.open` takes.
        at: For each axis, a label, a list of labels, or a slice of the least and the greatest to keep.
        group: The filters and mixtures to draw. The default is the mixtures, or the filters if there are none.
        theory: Any of "paper", "trace", "lag" and "model". The default is all.
        on: The variable to compare, "emse" or "mse".
        tolerance: The largest gap that counts as agreement, in dB. It is shaded, together with the 95% band.

    Returns:
        A Matplotlib figure with a panel for each cell.

    Raises:
        InputError: A name or label is unknown, the cube lacks a variable that the comparison needs, or the free axes
            need more than 12 panels.

    Example:
        >>> sweeps.plot_gap_over_time("results/fig2", group="mix_lms").savefig("gap.png")
    """
    return plot_gap_curves(resolve_cube(cube), at, group=group, theory=theory, on=on, tolerance=tolerance)
