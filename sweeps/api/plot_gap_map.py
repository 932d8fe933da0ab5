"""`sweeps.plot_gap_map`."""

import xarray as xr
from matplotlib.figure import Figure

from sweeps.views.static.gaps import plot_gap_panels


def plot_gap_map(comparison: xr.DataTree, x: str, y: str) -> Figure:
    """Draw the RMS gap between simulation and theory over two axes.

    Over any other free axes, the figure shows the worst cell.

    Args:
        comparison: A result of `sweeps.compare`.
        x: The horizontal axis.
        y: The vertical axis.

    Returns:
        A Matplotlib figure, with a panel for each group that has both axes and each theory that applies to it.

    Raises:
        InputError: `x` or `y` is not a free axis, they are the same, or no group has both of them and a theory.

    Example:
        >>> comparison = sweeps.compare("results/stability", theory="paper")
        >>> sweeps.plot_gap_map(comparison, "fast_mu", "mix_mu").savefig("gap.png")
    """
    return plot_gap_panels(comparison, x, y)
