"""Types and constants that every layer shares."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Booleans = NDArray[np.bool_]

TINY = 1e-150
"""A floor for denominators: far below any signal, and far above underflow."""


@dataclass(frozen=True)
class ParameterSpec:
    """A numeric key of a study, and the values that it may take. Rules know this class as `Key`.

    The field names are stored in `study.toml` and are public, so they must not change.

    Attributes:
        name: The key's name in a study file.
        default: The value if the study gives none. `None` makes the key required.
        mixture_default: The default when the rule adapts a mixture, if it differs.
        least: The lower bound.
        most: The upper bound.
        least_allowed: Whether the lower bound itself is valid.
        most_allowed: Whether the upper bound itself is valid.
        whole: Whether the value must be an integer.
    """

    name: str
    default: float | None = None
    mixture_default: float | None = None
    least: float = 0.0
    most: float = math.inf
    least_allowed: bool = True
    most_allowed: bool = True
    whole: bool = False

    def get_default(self, *, mixture: bool) -> float | None:
        """Look up the default.

        Args:
            mixture: Whether the rule adapts a mixture, and not a filter.

        Returns:
            The default value, or `None` if the key is required.
        """
        if mixture and self.mixture_default is not None:
            return self.mixture_default
        return self.default


def compute_offsets(lengths: Indices) -> Indices:
    """Lay items end to end.

    Args:
        lengths: [item].

    Returns:
        [item]; the offset at which each item starts.
    """
    offsets: Indices = lengths.cumsum() - lengths
    return offsets
