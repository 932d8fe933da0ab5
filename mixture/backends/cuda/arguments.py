"""What a kernel is given. Every array is flat and on the device."""

from typing import Any, NamedTuple

from mixture.backends.cuda.generator_parameters import SignalParameters
from mixture.graph.window_slices import Schedule

# The channels of the buffer through which filters pass their errors to other threads' combiners.
NOISE_CHANNEL = 0
OUTPUT_CHANNEL = 1  # the system's output s
FIRST_FILTER_CHANNEL = 2


class TaskArrays(NamedTuple):
    """The thread tasks of one kernel. State that outlasts a segment is laid out as [warp of the grid, entry, lane].

    Attributes:
        nodes: [task, entry]; its stages, then its member set's members.
        parameters: [task, entry]; each stage's clip limits and rule parameters.
        initial_memory: [task, entry]; the combiners' weights and state at the first step.
        scatter_table: [task, sum, field]; for its stages' windows, its member set's bins, and its stages' headers.
        stream_words: The state of the random streams.
        memory: The state of the generator, then of the filters, then of the combiners.
        totals: Each stage's running sums of squared errors.
        task_count: The number of tasks.
    """

    nodes: Any
    parameters: Any
    initial_memory: Any
    scatter_table: Any
    stream_words: Any
    memory: Any
    totals: Any
    task_count: int


class SharedArrays(NamedTuple):
    """What all the kernels of one signal share.

    Attributes:
        window_edges: `Timeline.window_edges`.
        bins: [step]; the bin of each.
        masks: [block of trials, node]; the active trials.
        suspect_masks: [block of trials, node].
        node_count: The length of a row of the masks.
        accumulators: [copy, entry]. With several copies, warps seldom add to one address at once.
        copy_count: A power of two.
        copy_length: The length of one copy.
        errors: [warp of trials, step of the segment, channel, lane].
        channel_count: 0 if no errors are passed between threads.
    """

    window_edges: Any
    bins: Any
    masks: Any
    suspect_masks: Any
    node_count: int
    accumulators: Any
    copy_count: int
    copy_length: int
    errors: Any
    channel_count: int


class Segment(NamedTuple):
    """The trials and the steps of one launch.

    Attributes:
        first_trial: The index of the first trial.
        first_block: Its row in the masks.
        warp_count: The number of warps of trials.
        start: The first step.
        end: The step after the last.
        opens_regime: Whether `start` is the first step of a regime.
        window: The window of step `start`.
    """

    first_trial: int
    first_block: int
    warp_count: int
    start: int
    end: int
    opens_regime: bool
    window: int


class Launch(NamedTuple):
    """A kernel's one argument.

    Attributes:
        tasks: Its own arrays.
        shared: Those of all kernels.
        signal_parameters: Those of the segment's regime.
        schedule: The constants of the run.
        segment: What to run.
    """

    tasks: TaskArrays
    shared: SharedArrays
    signal_parameters: SignalParameters
    schedule: Schedule
    segment: Segment
