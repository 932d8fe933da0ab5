"""`sweeps.plot`."""

from collections.abc import Iterable

from matplotlib.figure import Figure

from sweeps.analysis.selection import Selection
from sweeps.api.open import CubeSource, resolve_cube
from sweeps.views.static.curves import plot_curves


def plot(
    cube: CubeSource,
    at: Selection | None = None,
    *,
    show: str | None = None,
    group: str | Iterable[str] | None = None,
    theory: str | Iterable[str] | None = None,
) -> Figure:
    """Draw learning curves or mixture weights, with theory beside simulation.

    The axes that `at` leaves free become curves or panels, and are never averaged.

    Args:
        cube: An open cube, or anything that `sweeps.open` takes.
        at: For each axis, a label, a list of labels, or a slice of the least and the greatest to keep.
        show: "emse", "mse", "msd" (of filters), "weight" (of mixtures) or "erle" (of a recording). The default is
            "emse", or "erle" for a recording.
        group: The filters and mixtures to draw. The default is all that have `show`.
        theory: Any of "paper", "trace", "lag" and "model", or "none". The default is "paper" and "lag" if they cover
            a simulated mixture of the selection, and otherwise "model".

    Returns:
        A Matplotlib figure.

    Raises:
        InputError: A name or label is unknown, the cube lacks `show`, or the free axes need more than 12 panels.

    Example:
        >>> sweeps.plot("results/fig2", show="weight").savefig("weights.svg")
    """
    return plot_curves(resolve_cube(cube), at, show=show, group=group, theory=theory)
