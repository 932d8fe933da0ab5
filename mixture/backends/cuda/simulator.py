"""`CudaSimulator`: upload one signal's thread tasks, and launch their kernels segment by segment."""

import itertools
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import cuda
from numpy.typing import NDArray

from mixture.backends.cuda.arguments import FIRST_FILTER_CHANNEL, Launch, Segment, SharedArrays, TaskArrays
from mixture.backends.cuda.device_functions import IS_SIMULATED, WARP_SIZE, WARPS_PER_BLOCK
from mixture.backends.cuda.generator_parameters import make_specialization, upload_parameters
from mixture.backends.cuda.kernel import build_kernel
from mixture.backends.cuda.partition import LaunchGroup, partition_graph
from mixture.backends.cuda.stages import FIRST_RULE_PARAMETER, StageGroup
from mixture.backends.simulator import Masks, Simulator
from mixture.graph.graph import NodeKind, SimulationGraph
from mixture.graph.timeline import Timeline
from mixture.simd.lanes import LANE_COUNT
from mixture.statistics.accumulation import TOTAL_COUNT
from mixture.statistics.layout import HEADER_LENGTH
from mixture.types import Booleans, Indices

MAX_DEVICE_BYTES = 2**31
"""For the threads' state, and as much again for a segment's errors; at most an eighth of the device's memory."""

_MAX_TRIALS_PER_LAUNCH = 2**21
_MAX_STEPS_PER_LAUNCH = 4096
_MIN_STEPS_PER_LAUNCH = 64
_MAX_ACCUMULATOR_COPIES = 16
_MAX_COPIES_BYTES = 2**22

_device_lock = threading.Lock()


class CudaSimulator(Simulator):
    """See `Simulator`."""

    def __init__(self, graph: SimulationGraph, output_mask: Booleans, timeline: Timeline) -> None:
        super().__init__(graph, output_mask, timeline)
        self._dtype = np.dtype(complex if self.signal.is_complex else float)
        self._specialization = make_specialization(self.signal, int(graph.filter_taps.max()))
        self._launch_groups = partition_graph(graph, self._specialization)

    def run_blocks(self, masks: Masks, first_trial: int) -> Masks:
        """See `Simulator.run_blocks`."""
        # The extra entry answers for the index −1, which means no node.
        is_active = np.append(masks.any(axis=0), False)
        groups = []
        for group in self._launch_groups:
            task_mask = is_active[group.stages].any(axis=1) | is_active[group.member_sets]
            if task_mask.any():
                groups.append(group.select_tasks(task_mask))
        if not groups:
            return np.zeros_like(masks)
        with _device_lock, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Grid size|(overflow|invalid value|divide by zero) encountered")
            surviving_masks, suspect_masks = self._launch(groups, masks, first_trial)
        if not np.array_equal(surviving_masks, masks):
            masks[:] = surviving_masks
            self.graph.propagate_divergence(masks)
        return suspect_masks & masks

    def _launch(self, groups: list[LaunchGroup], masks: Masks, first_trial: int) -> tuple[Masks, Masks]:
        """Run all the trials and steps. Returns the surviving trials and the suspect ones."""
        trial_count = (len(masks) - 1) * LANE_COUNT + int(np.bitwise_or.reduce(masks[-1])).bit_length()
        channel_count = FIRST_FILTER_CHANNEL + len(self.graph.filter_nodes) if groups[0].spec.shares_errors else 0
        launch_trials, launch_steps = self._choose_launch_size(groups, trial_count, channel_count)
        values = self.accumulators.values
        max_copies = int(np.clip(_MAX_COPIES_BYTES // values.nbytes, 1, _MAX_ACCUMULATOR_COPIES))
        copy_count = 1 << (max_copies.bit_length() - 1)
        shared = SharedArrays(
            window_edges=_upload(self.timeline.window_edges),
            bins=_upload(np.repeat(np.arange(self.timeline.bin_count), np.diff(self.timeline.bin_edges))),
            masks=_upload(masks),
            suspect_masks=_allocate_zeros(masks.size, np.int64),
            node_count=len(self.graph),
            accumulators=_allocate_zeros(copy_count * len(values), float),
            copy_count=copy_count,
            copy_length=len(values),
            # A kernel loads one step ahead.
            errors=_allocate_zeros((launch_trials * launch_steps + WARP_SIZE) * channel_count, self._dtype),
            channel_count=channel_count,
        )
        kernels = [(build_kernel(group.spec), self._upload_tasks(group, launch_trials)) for group in groups]
        regime_parameters = upload_parameters(self.signal, self._specialization.length)
        for trial_offset in range(0, trial_count, launch_trials):
            warp_count = -(-min(launch_trials, trial_count - trial_offset) // WARP_SIZE)
            for regime, *steps in self._list_segments(launch_steps):
                segment = Segment(first_trial + trial_offset, trial_offset // LANE_COUNT, warp_count, *steps)
                for kernel, tasks in kernels:
                    block_count = -(-warp_count * tasks.task_count // WARPS_PER_BLOCK)
                    launch = Launch(tasks, shared, regime_parameters[regime], self.schedule, segment)
                    kernel[block_count, WARPS_PER_BLOCK * WARP_SIZE](launch)
        for copy in shared.accumulators.copy_to_host().reshape(copy_count, -1):
            values += copy
        surviving_masks = shared.masks.copy_to_host().reshape(masks.shape)
        return surviving_masks, shared.suspect_masks.copy_to_host().reshape(masks.shape)

    def _choose_launch_size(self, groups: list[LaunchGroup], trial_count: int, channel_count: int) -> tuple[int, int]:
        """The trials and the steps of one launch, so that its state and its errors each fit in memory."""
        capacity = MAX_DEVICE_BYTES
        if not IS_SIMULATED:
            capacity = min(capacity, cuda.current_context().get_memory_info().total // 8)
        max_steps = min(_MAX_STEPS_PER_LAUNCH, self.timeline.steps)
        step_bytes = channel_count * self._dtype.itemsize
        state_bytes = 0
        for group in groups:
            task_bytes = self._dtype.itemsize * group.spec.memory_size + 4 * group.spec.word_count
            state_bytes += len(group.stages) * task_bytes + 8 * TOTAL_COUNT * group.stages.size
        trial_bytes = max(1, state_bytes, step_bytes * min(max_steps, _MIN_STEPS_PER_LAUNCH))
        max_blocks = int(np.clip(capacity // trial_bytes, LANE_COUNT, _MAX_TRIALS_PER_LAUNCH)) // LANE_COUNT
        block_count = -(-trial_count // LANE_COUNT)
        launch_count = -(-block_count // max_blocks)
        launch_trials = -(-block_count // launch_count) * LANE_COUNT
        return launch_trials, int(np.clip(capacity // max(1, step_bytes * launch_trials), 1, max_steps))

    def _list_segments(self, max_steps: int) -> Iterator[tuple[Any, ...]]:
        """Each segment's regime, followed by the fields of `Segment` from `start` on."""
        length = max_steps // self.timeline.window * self.timeline.window or max_steps
        for regime, (regime_start, regime_end) in enumerate(itertools.pairwise(self.timeline.regime_edges.tolist())):
            for start in range(regime_start, regime_end, length):
                window = int(np.searchsorted(self.timeline.window_edges, start, side="right")) - 1
                yield regime, start, min(start + length, regime_end), start == regime_start, window

    def _upload_tasks(self, group: LaunchGroup, trial_count: int) -> TaskArrays:
        graph = self.graph
        spec = group.spec
        task_count = len(group.stages)
        column_groups = [stages for stages in (*spec.filters, *spec.combiners) for _ in range(stages.stage_count)]
        parameters = [np.zeros((task_count, 0))]
        initial_memory = [np.zeros((task_count, 0))]
        for stages, nodes in zip(column_groups, group.stages.T, strict=True):
            clip_limits = np.zeros((task_count, FIRST_RULE_PARAMETER))
            if graph.kind[nodes[0]] == NodeKind.COMBINER:
                combiners = np.searchsorted(graph.combiner_nodes, nodes)
                clip_limits = graph.combiner_clip_limits[combiners]
                initial_memory.append(graph.combiner_initial_weights[combiners, : stages.weight_count])
                initial_memory.append(np.zeros((task_count, stages.state_size)))
            parameters.append(clip_limits)
            parameters.append(graph.stages.parameters[nodes, : len(stages.rule.keys)])
        thread_count = task_count * trial_count
        return TaskArrays(
            nodes=_upload(np.hstack([group.stages, group.members])),
            parameters=_upload(np.hstack(parameters)),
            initial_memory=_upload(np.hstack(initial_memory)),
            scatter_table=_upload(self._build_scatter_table(group, column_groups)),
            stream_words=_allocate_zeros(thread_count * spec.word_count, np.uint32),
            memory=_allocate_zeros(thread_count * spec.memory_size, self._dtype),
            totals=_allocate_zeros(thread_count * TOTAL_COUNT * len(column_groups), float),
            task_count=task_count,
        )

    def _build_scatter_table(self, group: LaunchGroup, column_groups: list[StageGroup]) -> Indices:
        """[task, sum, field]; see `TaskArrays.scatter_table`."""
        write_offsets = self.accumulators.write_offsets

        def build_entries(nodes: Indices, record_offset: int, count: int, stride: int) -> Indices:
            is_needed = (nodes >= 0) & (write_offsets[nodes] < self.accumulators.output_length)
            owners = np.where(is_needed, nodes, -1)[:, None]
            offsets = write_offsets[nodes, None] + record_offset + np.arange(count)
            return np.stack(np.broadcast_arrays(owners, offsets, stride), axis=-1)

        is_repeat = np.diff(group.stages, prepend=-1) == 0
        columns = np.where(is_repeat, -1, group.stages).T
        entries = []
        for stages, nodes in zip(column_groups, columns, strict=True):
            entries.append(build_entries(nodes, HEADER_LENGTH, stages.stride, stages.stride))
        entries.append(
            build_entries(group.member_sets, HEADER_LENGTH, group.spec.moment_count, group.spec.moment_count)
        )
        for nodes in columns:
            entries.append(build_entries(nodes, 0, HEADER_LENGTH, 0))
        return np.hstack(entries)


def _upload(array: NDArray[Any]) -> Any:
    return cuda.to_device(array.ravel())


def _allocate_zeros(count: int, dtype: Any) -> Any:
    if IS_SIMULATED:
        return cuda.to_device(np.zeros(count, dtype))
    from numba.cuda.cudadrv.driver import device_memset

    array = cuda.device_array(max(1, count), dtype)
    device_memset(array, 0, array.nbytes)
    return array
