"""`sweeps.compare`."""

from collections.abc import Iterable

import xarray as xr

from sweeps.analysis.comparison import compare_with_theory
from sweeps.analysis.selection import Selection
from sweeps.api.open import CubeSource, resolve_cube


def compare(
    cube: CubeSource,
    at: Selection | None = None,
    *,
    group: str | Iterable[str] | None = None,
    theory: str | Iterable[str] | None = None,
    on: str = "emse",
    tolerance: float = 0.5,
    start: int = 0,
) -> xr.DataTree:
    """Compare each theory with the simulation in each cell, and give a verdict.

    The gap is simulation minus theory, in dB. A theory `agrees` if the gap is within `tolerance` in every window, and
    `differs` if it exceeds `tolerance` by more than Monte Carlo error in any window.

    Args:
        cube: An open cube, or the path of a cube or of an output directory.
        at: For each axis to restrict, a label, a list of labels, or an inclusive range such as `"0.01:0.1"`.
        group: The filters and mixtures to compare. The default is all of them.
        theory: Any of `"paper"`, `"trace"`, `"lag"` and `"model"`. The default is all that a group has.
        on: `"emse"`, or `"mse"`, in which the noise floor hides most gaps.
        tolerance: The largest gap that counts as agreement, in dB.
        start: Windows that begin before this step are excluded.

    Returns:
        A tree with the paths of the cube's groups. Each group has these variables, over its axes and `theory`:

            - `verdict`: `"agrees"`, `"differs"`, `"inconclusive"` or `"not applicable"`.
            - `reason`, `reason_code`: why, as text, and as an integer that the attribute `flag_meanings` names.
            - `rms_db`: the RMS of the gap over time.
            - `worst_db`, `worst_t`: the largest gap, and its step.
            - `parts_at`: the first step at which the gap exceeds the tolerance by more than Monte Carlo error.
            - `blows_up_at`: the first step at which the theory predicts divergence.
            - `split_db`: for a mixture, the `rms_db` of `paper` split by cause, over `term` instead of `theory`.
            - `p_diverged`: the fraction of trials that diverged, without `theory`.

    Raises:
        InputError: If the cube comes from `apply`, has no trials, or lacks `emse`, `emse_se` or `emse_theory`; or if
            an argument is invalid.

    Examples:
        >>> comparison = sweeps.compare("results/fig2", group="mix_lms")
        >>> comparison["mixtures/mix_lms"].verdict.sel(theory="paper").item()
        'differs'
    """
    return compare_with_theory(
        resolve_cube(cube), at, group=group, theory=theory, on=on, tolerance=tolerance, start=start
    )
