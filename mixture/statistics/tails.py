"""Criteria for trusting a standard error across trials.

Readers of a cube import this module, so it depends only on NumPy.
"""

from typing import Any

import numpy as np

MIN_TRUSTED_TRIALS = 30
"""The smallest trial count at which a standard error is trusted."""

MAX_RELATIVE_VARIANCE = 25
"""The variance across trials, divided by the squared mean, above which a distribution counts as heavy-tailed."""


def is_heavy_tailed(relative_error: Any, trials: Any) -> Any:
    """Test whether a few trials dominate a mean.

    Args:
        relative_error: The standard error divided by the mean; a number, a NumPy array or an xarray object.
        trials: The trial count, which broadcasts against `relative_error`.

    Returns:
        Booleans in the broadcast shape; False where `relative_error` is NaN.
    """
    return trials * relative_error**2 > np.minimum(MAX_RELATIVE_VARIANCE, trials / 4)
