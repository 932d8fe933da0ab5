"""Which surviving trials may be diverging as the run ends. Those run on, unrecorded, to find out.

A trial is a suspect if its squared excess errors over the last `WATCHED_STEPS` steps are large compared with the
desired signal's power, and either far above the trial's own recent level or very large. The first condition excludes
converged filters that merely fluctuate, and the second excludes those that never converged.
"""

from mixture.graph.window_slices import WATCHED_STEPS
from mixture.jit.compiler import jit_inline
from mixture.signals.spec import DIVERGENCE_RATIO
from mixture.simd.functions import maximum, minimum
from mixture.simd.lanes import Lanes

MIN_SUSPECT_FRACTION = 1 / DIVERGENCE_RATIO
_MAX_SUSPECT_FRACTION = 50 / DIVERGENCE_RATIO
"""Of the divergence threshold, so 1 and 50 times the desired signal's power."""

_SUSPECT_GROWTH = 8


@jit_inline
def compute_suspect_threshold(
    watched_sum: Lanes, final_sum: Lanes, final_steps: int, divergence_threshold: float
) -> Lanes:
    """Compute the `watched_sum` above which a trial is a suspect.

    Args:
        watched_sum: The trial's squared excess errors, summed over the last `WATCHED_STEPS` steps.
        final_sum: The same, summed over the last tenth of the run.
        final_steps: The length of that tenth.
        divergence_threshold: Of the signal.

    Returns:
        The threshold of each trial.
    """
    upper_limit = _MAX_SUSPECT_FRACTION * divergence_threshold
    earlier_steps = max(final_steps - WATCHED_STEPS, 1)
    threshold = (final_sum - watched_sum) * (_SUSPECT_GROWTH * WATCHED_STEPS / earlier_steps)
    # A tenth that is hardly longer than the watched steps gives no recent level.
    lower_limit = MIN_SUSPECT_FRACTION * divergence_threshold if earlier_steps >= WATCHED_STEPS else upper_limit
    return minimum(maximum(threshold, lower_limit), upper_limit)
