"""Estimate the cost of a study, by timing small samples of its own work on this machine."""

import dataclasses
import math
import tempfile
import time
from collections.abc import Callable, Collection
from functools import partial

import numpy as np
from numpy.typing import NDArray

from mixture.backends.base import BLOCK_TRIALS
from mixture.backends.registry import BACKENDS
from mixture.graph.graph import SimulationGraph
from mixture.graph.timeline import Timeline
from mixture.theory.modes import MAX_COLORED_TAPS
from mixture.types import Indices
from sweeps.common.build_id import DEFAULT_DEVICE
from sweeps.common.errors import InputError
from sweeps.cube.layout import MAX_CONCURRENT_BLOCKS, GroupLayout
from sweeps.cube.tasks import build_block_task, compute_batch_ids, make_result_task
from sweeps.engine import capacity
from sweeps.engine.preflight import build_validated_plan
from sweeps.engine.run_hashes import compute_run_hash, find_finished_cube
from sweeps.engine.simulation import make_simulation_task
from sweeps.engine.targets import compute_finished_mask
from sweeps.execution.connection import SLURM, Resources
from sweeps.output.accumulators import AccumulatorStore
from sweeps.output.directory import OutputDirectory
from sweeps.planning.estimate import CostEstimate
from sweeps.planning.plan import Plan
from sweeps.planning.tiles import Tile, partition_work
from sweeps.storage.paths import open_storage
from sweeps.study.document import Study

_BACKEND = BACKENDS[DEFAULT_DEVICE]
"""Estimates are for the CPU, whatever device the run will use."""

_SAMPLE_COUNT = 8
_SAMPLE_SECONDS = 0.1
_MAX_SAMPLE_BYTES = 2**23
_MAX_SAMPLE_STEPS = 100_000
_FIXED_SECONDS = 3.0
"""The imports, the cube's metadata files and the figure."""
_EIGENDECOMPOSITION_SECONDS_PER_TAP_CUBED = 5e-11
_DRIVER_SECONDS_PER_BYTE = 3e-9
"""The driver's serial work on each byte of accumulators or cube."""


def estimate_cost(study: Study, output_directory: OutputDirectory, worker_count: int | None) -> CostEstimate:
    """Estimate the work, time, memory and disk space of a run. Nothing is written to `output_directory`.

    Args:
        study: The study. Samples of it are simulated, so its custom rules run.
        output_directory: The directory whose stored trials would be reused.
        worker_count: The number of cores to assume, or None for those of this machine.

    Returns:
        The estimate. If this machine lacks the capacity for the run, nothing is timed, and `refusal` gives the error.

    Raises:
        InputError: `worker_count` or a custom rule is invalid, or the study is too large even to plan.
    """
    start_time = time.monotonic()
    Resources(SLURM, worker_count)  # Validates `worker_count` against the limit of a cluster, not of this machine.
    local_thread_count = Resources().local_thread_count
    core_count = worker_count or local_thread_count
    thread_count = min(core_count, local_thread_count)

    grid = study.grid
    with study.prefix_errors():
        capacity.check_planning(grid)
        plan = build_validated_plan(grid)
    accumulators = AccumulatorStore(output_directory.shards_directory, plan, "count")
    stored_trials = accumulators.trial_counts
    target_trials = np.where(compute_finished_mask(plan, accumulators), stored_trials, grid.trials)
    missing_tiles = partition_work(plan, stored_trials, target_trials, core_count, _BACKEND)
    all_tiles = partition_work(plan, np.zeros_like(target_trials), target_trials, core_count, _BACKEND)
    planning_seconds = time.monotonic() - start_time

    layouts = {path: GroupLayout(grid, group) for path, group in grid.get_groups().items()}
    accumulator_bytes = capacity.BYTES_PER_VALUE * int(plan.record_lengths.sum()) if grid.trials else 0
    cube_bytes = sum(layout.count_cube_bytes() for layout in layouts.values())
    capacity_error = _get_capacity_error(plan, stored_trials < target_trials, output_directory, thread_count)

    simulation_seconds = 0.0
    analysis_seconds = 0.0
    serial_seconds = 0.0
    if find_finished_cube(output_directory, compute_run_hash(study)) is None:
        simulation_seconds = _sum_nominal_seconds(missing_tiles)
        serial_seconds = planning_seconds + _DRIVER_SECONDS_PER_BYTE * (2 * accumulator_bytes + cube_bytes)
        if not capacity_error:
            simulation_seconds *= _measure_time_ratio(plan, missing_tiles)
            analysis_seconds = sum(_measure_analysis_seconds(plan, layout) for layout in layouts.values())
            serial_seconds += _estimate_eigendecomposition_seconds(plan.graph)
    parallel_seconds = simulation_seconds / _count_simulation_cores(missing_tiles, core_count)
    parallel_seconds += analysis_seconds / _count_analysis_cores(layouts.values(), grid.trials, core_count)

    return CostEstimate(
        name=study.name,
        cells={path: math.prod(layout.sizes.values()) for path, layout in layouts.items()},
        signals=len(plan.graph.signals),
        filters=len(plan.graph.filters),
        teams=len(plan.graph.member_sets),
        mixers=len(plan.graph.combiners),
        trials=grid.trials,
        stored_share=1 - _sum_nominal_seconds(missing_tiles) / _sum_nominal_seconds(all_tiles) if all_tiles else 0.0,
        is_adaptive=grid.precision_db is not None and bool(missing_tiles),
        workers=core_count,
        seconds=_FIXED_SECONDS + serial_seconds + parallel_seconds,
        simulation_core_seconds=simulation_seconds,
        analysis_core_seconds=analysis_seconds,
        memory_bytes=capacity.estimate_peak_memory(plan, thread_count),
        sums_bytes=accumulator_bytes,
        cube_bytes=cube_bytes,
        refusal=capacity_error,
    )


def _get_capacity_error(
    plan: Plan, missing_mask: NDArray[np.bool_], output_directory: OutputDirectory, thread_count: int
) -> str:
    """Return the message with which a run on this machine would be rejected, or "" if it would start."""
    try:
        capacity.check_grid(plan.grid, output_directory.root, thread_count)
        capacity.check_plan(plan, missing_mask, output_directory.root, thread_count)
    except InputError as error:
        return str(error)
    return ""


def _count_simulation_cores(tiles: list[Tile], core_count: int) -> int:
    """Count the cores that the simulation can use. The smallest task is one block of lanes of one tile."""
    max_task_count = sum(math.ceil(len(tile.trials) / BLOCK_TRIALS) for tile in tiles)
    return max(1, min(core_count, max_task_count))


def _count_analysis_cores(layouts: Collection[GroupLayout], trials: int, core_count: int) -> int:
    """Count the cores that the analysis can use. Each task is one block of cells."""
    block_count = 0.0
    for layout in layouts:
        block_count += layout.estimate_block_bytes(layout.sizes) / layout.estimate_block_bytes(layout.block_sizes)
    max_concurrent_blocks = MAX_CONCURRENT_BLOCKS if trials else core_count
    return min(core_count, math.ceil(block_count), max_concurrent_blocks)


def _estimate_eigendecomposition_seconds(graph: SimulationGraph) -> float:
    """Estimate the one-time cost of colored inputs, which a timed sample misses because its result is cached."""
    rule_needs_spectrum = np.array(
        [graph.is_requested("emse_theory") or callable(rule.step_bound) for rule in graph.filters.rules]
    )
    filter_mask = rule_needs_spectrum[graph.filters.rule_index] & (graph.filter_taps <= MAX_COLORED_TAPS)
    signals_and_taps = np.column_stack([graph.filter_signal_index, graph.filter_taps])[filter_mask]
    spectra = set()
    for signal_index, taps in np.unique(signals_and_taps, axis=0).tolist():
        input_model = graph.signals[signal_index].input_model
        if input_model is not None:
            spectra.add((input_model, taps))
    return _EIGENDECOMPOSITION_SECONDS_PER_TAP_CUBED * float(sum(taps**3 for _, taps in spectra))


def _sum_nominal_seconds(tiles: list[Tile]) -> float:
    return sum(tile.seconds for tile in tiles)


def _measure_seconds(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def _shorten_plan(plan: Plan, steps: int) -> Plan:
    return plan.with_timeline(Timeline(steps, min(steps, plan.grid.timeline.window)))


def _measure_time_ratio(plan: Plan, tiles: list[Tile]) -> float:
    """Return the ratio of measured to nominal time, over tiles that are sampled in proportion to their cost."""
    if not tiles:
        return 1.0
    cumulative_seconds = np.cumsum([tile.seconds for tile in tiles])
    quantiles = (np.arange(_SAMPLE_COUNT) + 0.5) / _SAMPLE_COUNT
    sampled_indices = np.searchsorted(cumulative_seconds, quantiles * cumulative_seconds[-1])
    tile_indices, sample_counts = np.unique(sampled_indices, return_counts=True)
    ratios = [_measure_tile_time_ratio(plan, tiles[index]) for index in tile_indices]
    return float(np.average(ratios, weights=sample_counts))


def _measure_tile_time_ratio(plan: Plan, tile: Tile) -> float:
    """Time a few blocks of lanes. If one block would take over ten times `_SAMPLE_SECONDS`, it runs fewer steps."""
    steps = plan.grid.timeline.steps
    block_count = _SAMPLE_SECONDS / (BLOCK_TRIALS * tile.seconds_per_trial)
    trials = next(tile.split_trials())[: BLOCK_TRIALS * math.ceil(block_count)]
    sample_steps = math.ceil(min(1.0, 10 * block_count) * steps)
    make_simulation_task(_shorten_plan(plan, 1), tile, _BACKEND)(range(1))  # Compiles the kernels.
    simulate_trials = make_simulation_task(_shorten_plan(plan, sample_steps), tile, _BACKEND)
    nominal_seconds = len(trials) * tile.seconds_per_trial * sample_steps / steps
    return _measure_seconds(partial(simulate_trials, trials)) / nominal_seconds


def _measure_analysis_seconds(plan: Plan, layout: GroupLayout) -> float:
    """Extrapolate a group's analysis time from a small block at its center, simulated for a few trials."""
    steps = plan.grid.timeline.steps
    sample_steps = min(steps, _MAX_SAMPLE_STEPS)
    sample_plan = _shorten_plan(plan, sample_steps)
    sample_grid = dataclasses.replace(sample_plan.grid, trials=min(plan.grid.trials, BLOCK_TRIALS))
    sample_plan = dataclasses.replace(sample_plan, grid=sample_grid)
    sample_layout = GroupLayout(sample_grid, layout.group)
    block_sizes = sample_layout.choose_block_sizes(_MAX_SAMPLE_BYTES)
    block = {}
    for axis, size in block_sizes.items():
        start = (layout.sizes[axis] - size) // 2
        block[axis] = slice(start, start + size)

    block_nodes: Indices = plan.cells[layout.group.name].isel(block).values
    _, required_nodes = plan.graph.select_subgraph(block_nodes[block_nodes >= 0])
    target_trials = np.zeros(len(plan.node_hashes), np.intp)
    target_trials[required_nodes] = sample_grid.trials
    with tempfile.TemporaryDirectory() as temporary_directory:
        accumulators = AccumulatorStore(open_storage(temporary_directory), sample_plan)
        for tile in partition_work(sample_plan, accumulators.trial_counts, target_trials, 1, _BACKEND):
            records = make_simulation_task(sample_plan, tile, _BACKEND)(tile.trials)
            accumulators.write_records(tile.nodes, tile.trials.stop, records, checkpoint=False)
        task_factory = partial(make_result_task, sample_plan, accumulators)
        batch_ids = compute_batch_ids(sample_plan.graph)
        task = build_block_task(sample_plan, batch_ids, task_factory, target_trials > 0, sample_layout, block)
    sample_seconds = min(_measure_seconds(task) for _ in range(2))  # The first call compiles.
    cell_ratio = math.prod(layout.sizes.values()) / math.prod(block_sizes.values())
    return sample_seconds * cell_ratio * steps / sample_steps
