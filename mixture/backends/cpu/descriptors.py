"""What the CPU's kernels read: one descriptor for each kind of node, and the context that all nodes share."""

from typing import Annotated, Any, NamedTuple

from mixture.graph.window_slices import Schedule, WindowSlice
from mixture.simd.descriptors import Doubles, FieldScalars, FieldVectors, Integers, RealVectors, describe_table

# Indices into `SignalBuffers.cursor`.
REGRESSOR_OFFSET = 0
REGRESSOR_STRIDE = 1
SYSTEM_OFFSET = 2
SYSTEM_STRIDE = 3
CURSOR_LENGTH = 4


class SignalBuffers(NamedTuple):
    """One segment of a signal, as its generator leaves it. Step `t` counts from the segment's start.

    Attributes:
        taps: The length of the system.
        cursor: Where the segment lies in the buffers below.
        regressors: The regressor of step `t` starts at `cursor[REGRESSOR_OFFSET] + t * cursor[REGRESSOR_STRIDE]`.
        systems: A fixed system starts at `cursor[SYSTEM_OFFSET]`, and is padded with zeros to any filter's length.
        drifting_systems: If `cursor[SYSTEM_STRIDE]` is not 0, the system of step `t` starts at `t` times that.
        outputs: [t]; the system's output s, padded to a multiple of 4 steps.
        noises: [t].
    """

    taps: int
    cursor: Integers
    regressors: FieldVectors
    systems: FieldScalars
    drifting_systems: FieldVectors
    outputs: FieldVectors
    noises: FieldVectors


class StageDescriptor(NamedTuple):
    """What filters and combiners have in common.

    Attributes:
        node: The stage's index in the graph.
        kernel_address: The cfunc that advances it.
        record: Its accumulators, with the padding that `flush_partial_sums` needs.
        stride: The length of one window in `record`.
        weight_count: The number of adapted weights.
        memory: The weights, then the rule's state.
        parameters: The values of the rule's keys.
        totals: Its running sums of squared errors; see `statistics.accumulation`.
        errors: Output; the excess error at each step.
    """

    node: int
    kernel_address: int
    record: Doubles
    stride: int
    weight_count: int
    memory: FieldVectors
    parameters: Doubles
    totals: RealVectors
    errors: FieldVectors


class FilterDescriptor(NamedTuple):
    """A filter.

    Attributes:
        stage: Its `errors` hold a whole segment.
        is_output: Whether its record is requested, so that it must compute ‖w_o − w‖².
    """

    stage: StageDescriptor
    is_output: int


class CombinerDescriptor(NamedTuple):
    """A combiner. Those of one member set are adjacent in their table, sorted by constraint and kernel.

    Attributes:
        stage: Unless `is_member`, its `errors` are scratch that holds only the present window slice.
        is_member: Whether another combiner reads its errors.
        is_affine: Whether the members' weights add up to 1.
        batch_size: How many combiners, from this one on, share its member set, constraint and kernel.
        min_weight: The lower limit of `clip`.
        max_weight: The upper limit of `clip`.
        initial_weights: β(0).
    """

    stage: StageDescriptor
    is_member: int
    is_affine: int
    batch_size: int
    min_weight: float
    max_weight: float
    initial_weights: Doubles


class SourceDescriptor(NamedTuple):
    """One entry of a member set's z = (s, e_1, …, e_m).

    Attributes:
        node: The member's index in the graph, or −1 for s.
        cache_index: Its index in `MomentBuffers.cached_masks`.
        values: [t], padded to a multiple of 4 steps.
    """

    node: int
    cache_index: int
    values: FieldVectors


class MemberSetDescriptor(NamedTuple):
    """A member set.

    Attributes:
        node: Its index in the graph.
        record: Its accumulators.
        stride: The length of one bin in `record`.
        sources: s, then each member.
        first_combiner: The index of its first combiner in `KernelContext.combiners`.
        combiner_count: The number of its combiners.
        is_output: Whether its record is requested.
        needs_member_outputs: Whether a rule of its combiners reads the members' outputs.
    """

    node: int
    record: Doubles
    stride: int
    sources: Annotated[Any, describe_table(SourceDescriptor)]
    first_combiner: int
    combiner_count: int
    is_output: int
    needs_member_outputs: int


class MomentBuffers(NamedTuple):
    """Scratch for the member sets' moments. A series holds one real sum across lanes for each step of a segment.

    Attributes:
        series_length: The longest segment, padded to a multiple of 4 steps.
        series: `SERIES_PER_SOURCE` series for each source, then those of the present member set's pairs of members.
        cached_masks: For each source, the lanes over which its series were summed, or 0 if they are stale.
        series_offsets: For each entry of the present member set's packed z*zᵀ, the offset of its series.
        bins: [t]; the bin of each step.
    """

    series_length: int
    series: Doubles
    cached_masks: Integers
    series_offsets: Integers
    bins: Integers


class CombinerBuffers(NamedTuple):
    """Scratch for the combiners of one member set.

    Attributes:
        regressors: [t, weight]; κ.
        member_outputs: [t, member + 1]; the members' outputs, then the desired signal.
        weight_history: [t, weight]; β before each step of the present window slice.
        expanded_masks: The active lanes of the two combiners that run at a time.
    """

    regressors: FieldVectors
    member_outputs: FieldVectors
    weight_history: FieldVectors
    expanded_masks: RealVectors


class KernelContext(NamedTuple):
    """Everything about one signal's simulation. Every kernel takes the address of this.

    Attributes:
        schedule: The timeline's constants.
        max_segment_length: The most steps that the buffers hold.
        deviation_start: The first step at which filters need ‖w_o − w‖².
        generator_address: The cfunc that generates a segment of the signal.
        generator_descriptor_address: Its first argument.
        signal: Its output.
        filters: In graph order.
        member_sets: In graph order.
        combiners: Grouped by member set.
        active_masks: [node]; the lanes of the present block that have not diverged.
        window_slices: Those of the present segment.
        deviations: [t]; ‖w_o − w‖² of the filter that last ran.
        partial_sums: Scratch for one window of any record.
        moment_buffers: Scratch.
        combiner_buffers: Scratch.
    """

    schedule: Schedule
    max_segment_length: int
    deviation_start: int
    generator_address: int
    generator_descriptor_address: int
    signal: SignalBuffers
    filters: Annotated[Any, describe_table(FilterDescriptor)]
    member_sets: Annotated[Any, describe_table(MemberSetDescriptor)]
    combiners: Annotated[Any, describe_table(CombinerDescriptor)]
    active_masks: Integers
    window_slices: Annotated[Any, describe_table(WindowSlice)]
    deviations: RealVectors
    partial_sums: RealVectors
    moment_buffers: MomentBuffers
    combiner_buffers: CombinerBuffers
