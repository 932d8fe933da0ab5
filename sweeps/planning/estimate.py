"""The result of `sweeps.plan`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CostEstimate:
    """The expected work, time, memory and disk space of a run. The field names are the keys of `plan --json`.

    Attributes:
        name: The study's name.
        cells: The number of cells, by group path, such as "mixtures/mix".
        signals: The number of distinct signals.
        filters: The number of distinct filters.
        teams: The number of distinct member sets: the ordered sets of filters that mixtures combine.
        mixers: The number of distinct combiners: mixture settings on one member set.
        trials: The study's `trials`.
        stored_share: The fraction of the simulation time whose results the output directory already holds.
        is_adaptive: Whether `precision_db` may stop cells early, so that the times are upper bounds.
        workers: The number of cores that `seconds` assumes.
        seconds: The wall-clock time of the run.
        simulation_core_seconds: The time of the remaining simulation on one core.
        analysis_core_seconds: The time to compute the cube's variables on one core; 0 if `refusal` is set.
        memory_bytes: The peak memory use on this machine.
        sums_bytes: The size of the stored accumulators.
        cube_bytes: The size of the cube before compression.
        refusal: The capacity error that a run on this machine would raise, or "" if the study fits.
    """

    name: str
    cells: dict[str, int]
    signals: int
    filters: int
    teams: int
    mixers: int
    trials: int
    stored_share: float
    is_adaptive: bool
    workers: int
    seconds: float
    simulation_core_seconds: float
    analysis_core_seconds: float
    memory_bytes: int
    sums_bytes: int
    cube_bytes: int
    refusal: str
