"""The contract of a statistic: what a stage sums in each window, and the cube variables that follow from the sums."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixture.signals.spec import Signal
from mixture.simd.lanes import Lanes
from mixture.types import Floats

Results = dict[str, NDArray[Any]]
"""Arrays by the name of their cube variable. The first axis is nodes."""


class WindowMeans(NamedTuple):
    """One statistic's sums, divided by the steps of each window and by the surviving trials.

    Attributes:
        values: [node, window, entry].
        survivor_counts: [node].
        window_lengths: [window].
    """

    values: Floats
    survivor_counts: Floats
    window_lengths: NDArray[np.int64]


@dataclass(frozen=True)
class Statistic:
    """Sums over the steps of a window and over trials. Sums of disjoint trials must add.

    A *sampled* statistic gives `compute_sample`, which every backend compiles; it needs no other code. The others are
    fused into the kernels.

    Attributes:
        name: An identifier. It is hashed and names compiled kernels, so rename a statistic whose meaning changes.
        variables: The cube variables over time that need it. A sampled statistic is accumulated if a study's `keep`
            lists one of them.
        finalize: Maps the means to [node, window] arrays by variable name. It is `None` if `mixture.results` reads
            the means together with other data.
        compute_sample: Maps one step's excess error and noise to the real number that is summed. It is scalar
            Python under the same restrictions as a rule, decorated with `jit_inline`.
        get_length: Maps the length of a combiner's β and whether the signal is complex to the number of entries.
        is_required_by: If given, the signal alone decides whether the statistic is accumulated, and `keep` does not.
    """

    name: str
    variables: tuple[str, ...]
    finalize: Callable[[WindowMeans], Results] | None = field(default=None, compare=False, repr=False)
    compute_sample: Callable[[Lanes, Lanes], Lanes] | None = field(default=None, compare=False, repr=False)
    get_length: Callable[[int, bool], int] = field(default=lambda *_: 1, compare=False, repr=False)
    is_required_by: Callable[[Signal], bool] | None = field(default=None, compare=False, repr=False)


def compute_standard_error(mean: Floats, mean_square: Floats, count: Floats) -> Floats:
    """Compute the standard error of a mean across trials. The arguments broadcast.

    Args:
        mean: The mean of the trials' values.
        mean_square: The mean of their squares.
        count: The number of trials.

    Returns:
        The standard error, which is NaN for fewer than two trials.
    """
    return np.sqrt(np.maximum(mean_square - mean**2, 0) / np.where(count > 1, count - 1, np.nan))
