"""`sweeps.stability_map`."""

import xarray as xr

from sweeps.analysis.maps import build_stability_map
from sweeps.analysis.selection import Selection
from sweeps.analysis.windows import Span
from sweeps.api.open import CubeSource, resolve_cube


def stability_map(
    cube: CubeSource,
    x: str,
    y: str,
    at: Selection | None = None,
    *,
    group: str | None = None,
    show: str | None = None,
    over: Span | None = None,
) -> xr.Dataset:
    """Map a quantity over two axes, with the observed and the predicted stability of each cell.

    One more axis, of up to 12 labels, may be left free, and gives the panels. `plot_map` draws the result.

    Args:
        cube: An open cube, or the path of a cube or of an output directory.
        x: The horizontal axis.
        y: The vertical axis.
        at: For each axis to restrict, a label, a list of labels, or an inclusive range such as `"0.01:0.1"`.
        group: The filter or mixture. The default is the only mixture, or else the only filter, that has both axes.
        show: Any numeric quantity of `query`. The default is `p_diverged`; `mu_ratio` in a cube without trials; and
            the ERLE in a cube from `apply`.
        over: The steps `(first, end)` over which to average a quantity that varies in time. The default is the run.

    Returns:
        These variables, over the panel axis if there is one, then `y` and `x`:

            - the quantity that `show` names;
            - `p_diverged` and `trials`, as in the cube;
            - `mu_ratio`: the largest step size over its predicted mean-square bound, which is 1 on the boundary;
            - `disagrees`: true where trials diverged although `mu_ratio` < 1, or none did although `mu_ratio` ≥ 1.

    Raises:
        InputError: If a name, a label or the span is invalid, if the group is ambiguous, or if too many axes are free.

    Examples:
        >>> stability = sweeps.stability_map("results/stability", "fast_mu", "mix_mu")
        >>> sweeps.plot_map(stability).savefig("map.png")
    """
    return build_stability_map(resolve_cube(cube), x, y, at, group=group, show=show, over=over)
