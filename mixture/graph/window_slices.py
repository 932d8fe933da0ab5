"""Window slices: the steps that one segment and one window share. Statistics are accumulated slice by slice."""

from typing import Any, NamedTuple

from mixture.graph.timeline import Timeline
from mixture.jit.compiler import jit_inline
from mixture.signals.spec import Signal

WATCHED_STEPS = 8
"""The last steps of a run, from which a trial is judged to be diverging."""


class Schedule(NamedTuple):
    """The constants of a run that kernels need.

    Attributes:
        divergence_threshold: The squared excess error at which a trial diverges.
        steps: The length of the run.
        window: The length of a regular window.
        final_start: The first step of the last tenth.
        watch_start: The first of the last `WATCHED_STEPS` steps.
    """

    divergence_threshold: float
    steps: int
    window: int
    final_start: int
    watch_start: int


class WindowSlice(NamedTuple):
    """Consecutive steps of one window. The flags are 0 or 1.

    Attributes:
        start: The first step.
        steps: The number of steps.
        window: The window's index.
        opens_window: Whether the slice holds the window's first step.
        closes_window: Whether it holds the window's last step.
        is_final: Whether it lies in the last tenth of the run.
        is_watched: Whether it lies in the last `WATCHED_STEPS` steps.
    """

    start: int
    steps: int
    window: int
    opens_window: int
    closes_window: int
    is_final: int
    is_watched: int


def make_schedule(timeline: Timeline, signal: Signal) -> Schedule:
    """Collect the constants of a run.

    Args:
        timeline: The run's timeline.
        signal: The simulated signal.

    Returns:
        The schedule.
    """
    return Schedule(
        divergence_threshold=signal.divergence_threshold,
        steps=timeline.steps,
        window=timeline.window,
        final_start=timeline.final_start,
        watch_start=max(0, timeline.steps - WATCHED_STEPS),
    )


@jit_inline
def find_window_slice(schedule: Schedule, window_edges: Any, window: int, start: int, end: int) -> WindowSlice:
    """Find the next window slice of a segment.

    Args:
        schedule: The run's constants.
        window_edges: `Timeline.window_edges`.
        window: The index of the window that holds step `start`.
        start: The slice's first step.
        end: The step after the segment's last.

    Returns:
        The longest slice that begins at `start`.
    """
    window_end = window_edges[window + 1]
    stop = min(end, window_end)
    is_watched = start >= schedule.watch_start
    if not is_watched:
        stop = min(stop, schedule.watch_start)
    opens_window = start == window_edges[window]
    closes_window = stop == window_end
    is_final = start >= schedule.final_start
    return WindowSlice(
        start, stop - start, window, int(opens_window), int(closes_window), int(is_final), int(is_watched)
    )
