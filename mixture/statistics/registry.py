"""Every statistic, in the order in which a window of a record holds them."""

from mixture.signals.spec import Signal
from mixture.statistics.hermitian import compute_packed_length
from mixture.statistics.measured_error import MEASURED_ERROR
from mixture.statistics.schema import Results, Statistic, WindowMeans, compute_standard_error


def _finalize_excess_error(means: WindowMeans) -> Results:
    emse = means.values[..., 0]
    mean_square = means.values[..., 1] / means.window_lengths
    return {"emse": emse, "emse_se": compute_standard_error(emse, mean_square, means.survivor_counts[:, None])}


EXCESS_ERROR = Statistic(
    name="excess_error",
    variables=("emse", "emse_se", "mse"),
    finalize=_finalize_excess_error,
    get_length=lambda weight_count, is_complex: 2,
)
"""Σx and Σx² over trials, where x is a trial's |excess error|² summed over the window."""

SQUARED_DEVIATION = Statistic(
    name="squared_deviation",
    variables=("msd",),
    finalize=lambda means: {"msd": means.values[..., 0]},
)
"""A filter's Σ‖w_o − w‖²."""

WEIGHT_SUM = Statistic(
    name="weight_sum",
    variables=("weight",),
    get_length=lambda weight_count, is_complex: weight_count * (1 + is_complex),
)
"""A combiner's Σβ."""

WEIGHT_PRODUCTS = Statistic(
    name="weight_products",
    variables=("weight_variance", "gap"),
    get_length=compute_packed_length,
)
"""A combiner's Σβ*βᵀ, packed."""

FILTER_STATISTICS = (EXCESS_ERROR, SQUARED_DEVIATION)
COMBINER_STATISTICS = (EXCESS_ERROR, WEIGHT_SUM, WEIGHT_PRODUCTS)

SAMPLED_STATISTICS = (MEASURED_ERROR,)
"""Those in use follow the fused ones, for filters and combiners alike. Append a new one; at most 8 fit in registers."""


def _list_optional_statistics() -> list[Statistic]:
    return [statistic for statistic in SAMPLED_STATISTICS if statistic.is_required_by is None]


def list_optional_variables() -> list[str]:
    """Return the variables that a cube has only if its study's `keep` names them."""
    return [variable for statistic in _list_optional_statistics() for variable in statistic.variables]


def select_optional_statistics(requested_variables: frozenset[str] | None) -> tuple[Statistic, ...]:
    """Find the sampled statistics that a study asks for.

    Args:
        requested_variables: The study's `keep`, or `None`.

    Returns:
        Those that are off by default, and of which `requested_variables` names a variable.
    """
    if requested_variables is None:
        return ()
    optional = _list_optional_statistics()
    return tuple(statistic for statistic in optional if not requested_variables.isdisjoint(statistic.variables))


def select_sampled_statistics(signal: Signal, requested_variables: frozenset[str] | None) -> tuple[Statistic, ...]:
    """Find the sampled statistics of the stages on a signal.

    Args:
        signal: The signal.
        requested_variables: The study's `keep`, or `None`.

    Returns:
        Those that the signal requires, then those that the study asks for.
    """
    required = [
        statistic for statistic in SAMPLED_STATISTICS if statistic.is_required_by and statistic.is_required_by(signal)
    ]
    return (*required, *select_optional_statistics(requested_variables))
