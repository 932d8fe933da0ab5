"""Compute every block of a cube, and write the cube to a new directory."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from importlib import metadata
from typing import Any, Protocol

import numpy as np
from xarray import Dataset

from mixture import NUMERICS_VERSION
from mixture.statistics.schema import Results
from mixture.types import Booleans, Indices
from sweeps.common.tasks import Task
from sweeps.cube.chunks import Block, get_block_sizes, iterate_blocks
from sweeps.cube.layout import MAX_CONCURRENT_BLOCKS, GroupLayout
from sweeps.cube.tasks import ResultTaskFactory, build_block_task, compute_batch_ids, make_result_task
from sweeps.cube.zarr_writer import ArraySpec, CubeWriter, EncodedChunk, encode_chunk, write_chunks
from sweeps.output.accumulators import AccumulatorStore
from sweeps.planning.plan import Plan
from sweeps.schema.variables import FORMAT_VERSION
from sweeps.storage.paths import StoragePath
from sweeps.study.document import Study

_VERSIONED_PACKAGES = ("mixture-sweeps", "numpy", "numba", "xarray", "zarr")


class TaskRunner(Protocol):
    """The part of an executor that building a cube needs."""

    def run_tasks(self, tasks: Iterable[Task], max_concurrent_tasks: int | None, /) -> None:
        """Run tasks, and call exactly one callback of each in this process, one callback at a time.

        Args:
            tasks: The tasks. Producing one reads its records, so they should be consumed lazily.
            max_concurrent_tasks: The limit on the tasks in progress, or None for the executor's own.
        """


class BuildListener(Protocol):
    """Receives the progress and the failures of building a cube."""

    def advance_progress(self, fraction: float, /) -> None:
        """Report that a block was written.

        Args:
            fraction: The block's fraction of the cube's size.
        """

    def record_failure(self, nodes: Indices, reason: str, /) -> None:
        """Report that computing a block failed, so that it holds fill values.

        Args:
            nodes: The index in the plan of the node of each cell in the block.
            reason: The error message.
        """


def write_cube(
    cube: StoragePath,
    study: Study,
    plan: Plan,
    accumulators: AccumulatorStore,
    is_finished: Booleans,
    task_runner: TaskRunner,
    listener: BuildListener,
) -> None:
    """Write the cube of a simulated study.

    Args:
        cube: A new directory for the cube.
        study: The study.
        plan: Its plan.
        accumulators: The plan's stored records.
        is_finished: [node]; whether each node has all its trials.
        task_runner: Runs the task of each block.
        listener: Receives progress and failures.
    """
    layouts = {group_path: GroupLayout(plan.grid, group) for group_path, group in plan.grid.get_groups().items()}
    task_factory = partial(make_result_task, plan, accumulators)
    write_layouts(cube, build_cube_attributes(study), layouts, plan, task_factory, is_finished, task_runner, listener)


def write_layouts(
    cube: StoragePath,
    attributes: dict[str, Any],
    layouts: Mapping[str, GroupLayout],
    plan: Plan,
    task_factory: ResultTaskFactory,
    is_finished: Booleans,
    task_runner: TaskRunner,
    listener: BuildListener,
) -> None:
    """Write a cube with any layouts and any source of results.

    Args:
        cube: A new directory for the cube.
        attributes: Its root attributes, to which `finished` is added.
        layouts: The layout of each group, by its path in the cube.
        plan: The study's plan.
        task_factory: Makes the task of each batch of nodes.
        is_finished: [node]; whether each node has all its trials.
        task_runner: Runs the task of each block.
        listener: Receives progress and failures.
    """
    writer = CubeWriter(cube)
    coordinate_chunks = []
    for group_path, layout in layouts.items():
        coordinate_chunks += _declare_group(writer, group_path, layout, layout.build_coordinates(plan.noise_variance))
    writer.add_receipts(write_chunks(cube, coordinate_chunks))

    total_bytes = sum(layout.count_cube_bytes() for layout in layouts.values())
    batch_ids = compute_batch_ids(plan.graph)
    is_cube_finished = bool(is_finished.all())

    def write_block(group_path: str, block: Block, results: Results) -> None:
        layout = layouts[group_path]
        chunks = []
        for name in layout.list_block_variables(block):
            origin = tuple(block[axis].start for axis in layout.get_axis_sizes(name))
            chunks.append(encode_chunk(writer.arrays[f"{group_path}/{name}"], origin, results.get(name)))
        writer.add_receipts(write_chunks(cube, chunks))
        listener.advance_progress(layout.count_cube_bytes(get_block_sizes(block)) / total_bytes)

    def write_failed_block(group_path: str, block: Block, reason: str) -> None:
        nonlocal is_cube_finished
        is_cube_finished = False
        write_block(group_path, block, {})
        cell_nodes = plan.cells[layouts[group_path].group.name].isel(block).values
        listener.record_failure(cell_nodes[cell_nodes >= 0], reason)

    def generate_tasks() -> Iterator[Task]:
        for group_path, layout in layouts.items():
            for block in iterate_blocks(layout.sizes, layout.block_sizes):
                yield Task(
                    compute=build_block_task(plan, batch_ids, task_factory, is_finished, layout, block),
                    on_success=partial(write_block, group_path, block),
                    on_failure=partial(write_failed_block, group_path, block),
                    estimated_seconds=math.inf,
                )

    task_runner.run_tasks(generate_tasks(), MAX_CONCURRENT_BLOCKS if plan.grid.trials else None)
    writer.write_metadata(attributes | {"finished": is_cube_finished})


def build_cube_attributes(study: Study) -> dict[str, Any]:
    """Build the root attributes of a cube.

    Args:
        study: The cube's study.

    Returns:
        The study's text and main settings, and the versions of the format and of the software.
    """
    grid = study.grid
    package_versions = {name: metadata.version(name) for name in _VERSIONED_PACKAGES}
    attributes = {
        "format_version": FORMAT_VERSION,
        "name": study.name,
        "study": study.to_toml(),
        "versions": package_versions | {"numerics": NUMERICS_VERSION},
        "trials": grid.trials,
        "steps": grid.timeline.steps,
        "window": grid.timeline.window,
        "axes": list(grid.axes),
        "groups": list(grid.get_groups()),
    }
    if grid.precision_db:
        attributes["precision_db"] = grid.precision_db
    return attributes


def _declare_group(
    writer: CubeWriter, group_path: str, layout: GroupLayout, coordinates: Dataset
) -> list[EncodedChunk]:
    """Declare a group and all its arrays, and return the single chunk of each array of `coordinates`."""
    writer.add_group(group_path, _build_group_attributes(layout, coordinates))
    chunks = []
    for name, variable in coordinates.variables.items():
        array = ArraySpec(f"{group_path}/{name}", variable.sizes, variable.shape, variable.dtype, variable.attrs)
        writer.add_array(array)
        chunks.append(encode_chunk(array, (), variable.values))
    for name, spec in layout.variables.items():
        axis_sizes = layout.get_axis_sizes(name)
        extra_sizes = layout.get_extra_sizes(name)
        chunk_shape = (*(layout.block_sizes[axis] for axis in axis_sizes), *extra_sizes.values())
        attributes = {"long_name": spec.long_name.format(steps=layout.grid.timeline.steps), "units": spec.units}
        writer.add_array(
            ArraySpec(f"{group_path}/{name}", axis_sizes | extra_sizes, chunk_shape, np.dtype(spec.dtype), attributes)
        )
    return chunks


def _build_group_attributes(layout: GroupLayout, coordinates: Dataset) -> dict[str, Any]:
    """Return xarray's list of the non-dimension coordinates, and the parameter names of each custom rule."""
    attributes: dict[str, Any] = {
        "coordinates": " ".join(str(name) for name in coordinates.coords if name not in coordinates.dims)
    }
    parameter_names_by_rule = {}
    for rule_name in layout.group.parameters["rule"].values.flat:
        rule = layout.grid.rules[rule_name]
        if rule.digest:
            parameter_names_by_rule[rule_name] = [parameter.name for parameter in rule.keys]
    if parameter_names_by_rule:
        attributes["rule_keys"] = parameter_names_by_rule
    return attributes
