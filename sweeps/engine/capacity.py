"""Reject, before it starts, a study that needs more memory or disk space than this machine has free."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import psutil
from numpy.typing import NDArray
from rich.filesize import decimal

from mixture.backends.costs import estimate_cpu_costs
from mixture.statistics.layout import compute_simulated_lengths
from sweeps.common.errors import InputError
from sweeps.cube.layout import MAX_CONCURRENT_BLOCKS, GroupLayout
from sweeps.planning.plan import Plan
from sweeps.planning.tiles import MAX_TILE_BYTES
from sweeps.storage.paths import StoragePath
from sweeps.study.grid import Grid

BYTES_PER_VALUE = 8
"""The size of one float64 in a record."""

_PLAN_BYTES_PER_CELL = 250
_PLAN_BYTES_PER_TAP = 40
_BLOCK_COPY_COUNT = 3
_MOMENT_COPY_COUNT = 8
_BASELINE_BYTES = 270e6
"""The interpreter, the imported libraries and the compiled kernels."""
_CGROUP_MEMORY_LIMIT_FILE = Path("/sys/fs/cgroup/memory.max")


def get_free_memory() -> int:
    """Return the bytes of memory that are available, within the limit of a container or a batch job."""
    free_bytes = int(psutil.virtual_memory().available)
    if _CGROUP_MEMORY_LIMIT_FILE.exists():
        limit = _CGROUP_MEMORY_LIMIT_FILE.read_text().strip()
        if limit.isdigit():
            return min(free_bytes, int(limit))
    return free_bytes


def estimate_peak_memory(plan: Plan, thread_count: int) -> int:
    """Estimate the memory that a run needs.

    Args:
        plan: The plan of the run.
        thread_count: The number of tasks that run concurrently on this machine.

    Returns:
        The peak size in bytes.
    """
    analysis_bytes = _estimate_analysis_bytes(plan.grid, thread_count)
    simulation_bytes = _estimate_simulation_bytes(plan, thread_count)
    return int(_BASELINE_BYTES + _estimate_planning_bytes(plan.grid) + max(analysis_bytes, simulation_bytes))


def check_planning(grid: Grid) -> None:
    """Check that a grid can be planned at all.

    Args:
        grid: The grid to plan.

    Raises:
        InputError: Its curves or its cells need more memory than is free.
    """
    # This uses the window count, since laying out the bins may itself exhaust the memory.
    _check_analysis_memory(grid, _estimate_moment_bytes(grid, grid.timeline.window_count))
    _check_memory(_estimate_planning_bytes(grid), f"planning {_count_cells(grid):,} cells", "Use fewer axis values.")


def check_grid(grid: Grid, output_root: StoragePath, thread_count: int) -> None:
    """Check that a grid can be planned, analyzed and stored. It uses only shapes, so it is fast for any grid.

    Args:
        grid: The grid to run.
        output_root: The root of the output directory.
        thread_count: The number of tasks that run concurrently on this machine.

    Raises:
        InputError: The grid needs more memory or disk space than is free.
    """
    _check_disk_space(grid, output_root, accumulator_bytes=0)
    check_planning(grid)
    _check_analysis_memory(grid, _estimate_analysis_bytes(grid, thread_count))


def check_recorded_grid(grid: Grid, layouts: Sequence[GroupLayout], output_root: StoragePath) -> None:
    """Check that a grid can run on a recording, for which all results are held in memory.

    Args:
        grid: The grid to run.
        layouts: The cube layout of each of its groups.
        output_root: The root of the output directory.

    Raises:
        InputError: The results need more memory or disk space than is free.
    """
    check_planning(grid)
    cube_bytes = sum(layout.count_cube_bytes() for layout in layouts)
    advice = "Raise `window`, or use fewer axis values."
    _check_memory(cube_bytes, f"a cube with {_describe_size(grid)}", advice)
    if cube_bytes > output_root.get_free_bytes():
        raise InputError(f"{_describe_size(grid)} need about {decimal(cube_bytes)} of disk. {advice}")


def check_plan(plan: Plan, missing_mask: NDArray[np.bool_], output_root: StoragePath, thread_count: int) -> None:
    """Check that a plan's missing trials can be simulated and stored.

    Args:
        plan: The plan to run.
        missing_mask: bool [node]; whether the node needs more trials.
        output_root: The root of the output directory.
        thread_count: The number of tasks that run concurrently on this machine.

    Raises:
        InputError: The simulation needs more memory or disk space than is free.
    """
    _check_disk_space(plan.grid, output_root, BYTES_PER_VALUE * int(plan.record_lengths[missing_mask].sum()))
    if missing_mask.any():
        _check_memory(
            _estimate_simulation_bytes(plan, thread_count),
            f"simulating filters of {plan.graph.filter_taps.max():,} taps",
            "Use fewer taps or workers; rls needs taps² of state.",
        )


def _check_memory(required_bytes: int, activity: str, advice: str) -> None:
    free_bytes = get_free_memory()
    if required_bytes > free_bytes:
        raise InputError(
            f"{activity} needs about {decimal(required_bytes)} of memory, but {decimal(free_bytes)} is free. {advice}"
        )


def _check_analysis_memory(grid: Grid, required_bytes: int) -> None:
    activity = f"analysing curves of {grid.timeline.window_count:,} points"
    _check_memory(required_bytes, activity, "Raise `window`, or use fewer members or workers.")


def _check_disk_space(grid: Grid, output_root: StoragePath, accumulator_bytes: int) -> None:
    required_bytes = accumulator_bytes + sum(layout.count_cube_bytes() for layout in _build_layouts(grid))
    free_bytes = output_root.get_free_bytes()
    if required_bytes > free_bytes:
        raise InputError(
            f"{_describe_size(grid)} need about {decimal(required_bytes)} of disk, but {decimal(int(free_bytes))} is "
            "free. Raise `window`, `keep` fewer variables, or choose another output directory."
        )


def _describe_size(grid: Grid) -> str:
    return f"{_count_cells(grid):,} cells of {grid.timeline.window_count:,} points"


def _build_layouts(grid: Grid) -> list[GroupLayout]:
    return [GroupLayout(grid, group) for group in grid.get_groups().values()]


def _count_cells(grid: Grid) -> int:
    return sum(math.prod(layout.sizes.values()) for layout in _build_layouts(grid))


def _estimate_planning_bytes(grid: Grid) -> int:
    signal_count = math.prod(grid.get_signal_sizes().values())
    system_tap_count = signal_count * int(grid.signal.compute_taps().values.mean())
    return _count_cells(grid) * _PLAN_BYTES_PER_CELL + system_tap_count * _PLAN_BYTES_PER_TAP


def _estimate_moment_bytes(grid: Grid, point_count: int) -> int:
    """Estimate the size of one member set's cross moments at `point_count` times, with their working copies."""
    max_member_count = max(1, *(len(layout.members) for layout in _build_layouts(grid)))
    return _MOMENT_COPY_COUNT * BYTES_PER_VALUE * point_count * (max_member_count + 1) ** 2


def _estimate_analysis_bytes(grid: Grid, thread_count: int) -> int:
    block_bytes = max(layout.estimate_block_bytes(layout.block_sizes) for layout in _build_layouts(grid))
    concurrent_blocks = min(thread_count, MAX_CONCURRENT_BLOCKS) if grid.trials else thread_count
    return concurrent_blocks * (_BLOCK_COPY_COUNT * block_bytes + _estimate_moment_bytes(grid, grid.max_bin_count))


def _estimate_simulation_bytes(plan: Plan, thread_count: int) -> int:
    """Estimate, for each thread, the largest indivisible node plus two copies of a tile's records."""
    graph = plan.graph
    state_bytes = estimate_cpu_costs(graph).state_bytes
    member_state_bytes = np.where(graph.member_sets >= 0, state_bytes[graph.member_sets], 0).sum(axis=1)
    record_lengths = compute_simulated_lengths(graph, plan.grid.timeline)
    max_state_bytes = int(max(state_bytes.max(), member_state_bytes.max(initial=0)))
    max_node_bytes = max_state_bytes + BYTES_PER_VALUE * int(record_lengths.max())
    tile_bytes = min(MAX_TILE_BYTES, BYTES_PER_VALUE * int(record_lengths.sum()))
    return thread_count * (max_node_bytes + 2 * tile_bytes)
