"""The mean-square error as measured, for signals on which it is not the excess error plus the noise's power."""

from mixture.jit.compiler import jit_inline
from mixture.simd.functions import abs2
from mixture.simd.lanes import Lanes
from mixture.statistics.schema import Results, Statistic, WindowMeans


@jit_inline
def _compute_sample(error: Lanes, noise: Lanes) -> Lanes:
    return abs2(error + noise)


def _finalize(means: WindowMeans) -> Results:
    return {"mse": means.values[..., 0]}


MEASURED_ERROR = Statistic(
    name="measured_error",
    variables=("mse",),
    finalize=_finalize,
    compute_sample=_compute_sample,
    is_required_by=lambda signal: signal.measures_error,
)
