"""How a run's steps are grouped: into windows for curves, and into bins for the members' moments."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixture.graph.last_tenth import find_last_tenth
from mixture.jit.compiler import compile_kernel, synchronized_cache

EXACT_STEPS = 4096
"""Up to here a bin is one step. Later it is at most 1/2048 of the time since the signal last changed."""

REFINEMENT = 64
"""A refined window is at most 1/64 of the time since the last split, or one step."""

DEFAULT_WINDOW_COUNT = 300
"""Of regular windows, in a study that gives no `window`."""

TREND_SPAN_COUNT = 8
_SPANS_PER_REGIME = 20


@dataclass(frozen=True)
class Timeline:
    """The windows of a study, which all of its cells share, and the changes of one signal.

    Attributes:
        steps: Length of the run.
        window: Length of a regular window. Every multiple of it starts a window.
        changes: Steps at which this signal changes.
        splits: Steps at which any signal of the study changes. Each starts a window.
        is_refined: Whether the windows after step 0 and after each split are halved down to `REFINEMENT`.
    """

    steps: int
    window: int
    changes: tuple[int, ...] = ()
    splits: tuple[int, ...] = ()
    is_refined: bool = False

    @lru_cache(maxsize=256)  # noqa: B019
    def with_changes(self, changes: tuple[int, ...]) -> "Timeline":
        """Specialize the study's timeline for one signal.

        Args:
            changes: The steps at which the signal changes. Those past the end of the run are dropped.

        Returns:
            A timeline with the same windows.
        """
        return replace(self, changes=tuple(step for step in changes if step < self.steps))

    @cached_property
    def regime_edges(self) -> NDArray[np.int64]:
        """The first step of each regime, then `steps`. A regime is the steps between two changes."""
        return np.array([0, *self.changes, self.steps])

    @cached_property
    def extra_edges(self) -> NDArray[np.int64]:
        """The first steps of windows that are not multiples of `window`, in ascending order."""
        edges = np.array(self.splits, np.int64)
        if self.is_refined:
            edges = _refine_edges(np.union1d(self._regular_edges, edges), np.append(0, edges))[:-1]
        return np.extract(edges % self.window != 0, edges)

    @property
    def _regular_edges(self) -> NDArray[np.int64]:
        return np.append(np.arange(0, self.steps, self.window), self.steps)

    @property
    def _regular_count(self) -> int:
        return -(-self.steps // self.window)

    @cached_property
    def window_edges(self) -> NDArray[np.int64]:
        """The first step of each window, then `steps`."""
        regular = self._regular_edges
        return np.insert(regular, np.searchsorted(regular, self.extra_edges), self.extra_edges)

    @property
    def window_count(self) -> int:
        """The number of windows."""
        return self._regular_count + len(self.extra_edges)

    @property
    def final_start(self) -> int:
        """The first step of the last tenth of the run, in whole regular windows."""
        return find_last_tenth(0, self.steps, self.window)

    @cached_property
    def final_window_count(self) -> int:
        """The number of windows in the last tenth of the run."""
        return self.window_count - int(np.searchsorted(self.window_edges, self.final_start))

    @cached_property
    def trend_edges(self) -> NDArray[np.int64] | None:
        """The edges of `TREND_SPAN_COUNT` equal spans of whole windows that end the last regime.

        A span is about a twentieth of that regime. None if the regime has fewer regular windows than spans.
        """
        end = self.steps // self.window
        available = end - math.ceil(self.regime_edges[-2] / self.window)
        if available < TREND_SPAN_COUNT:
            return None
        length = max(1, available // _SPANS_PER_REGIME)
        return self.window * (end - length * np.arange(TREND_SPAN_COUNT, -1, -1))

    @cached_property
    def bin_edges(self) -> NDArray[np.int64]:
        """The first step of each bin, then `steps`. No bin spans two windows, or two regimes."""
        edges = [self.window_edges]
        for first, length in zip(self.regime_edges, np.diff(self.regime_edges), strict=False):
            edges.append(first + np.arange(min(length, EXACT_STEPS)))
            start = EXACT_STEPS
            width = 2
            while start < length:
                edges.append(first + np.arange(start, min(2 * start, length), width))
                start *= 2
                width *= 2
        return np.unique(np.concatenate(edges))

    @cached_property
    def bin_regimes(self) -> NDArray[np.int64]:
        """[bin]; the regime of each."""
        return np.searchsorted(self.changes, self.bin_edges[:-1], side="right")

    def average_regimes(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Average a quantity that is constant in each regime over each window.

        Args:
            values: [node, regime].

        Returns:
            [node, window].
        """
        if not self.changes:
            return np.broadcast_to(values[:, :1], (len(values), self.window_count))
        clipped_edges = np.clip(self.window_edges, self.regime_edges[:-1, None], self.regime_edges[1:, None])
        means: NDArray[np.float64] = values[:, : len(clipped_edges)] @ (
            np.diff(clipped_edges) / np.diff(self.window_edges)
        )
        return means

    @property
    def bin_count(self) -> int:
        """The number of bins."""
        return len(self.bin_edges) - 1

    @cached_property
    def first_bins(self) -> NDArray[np.int64]:
        """The first bin of each window, then the number of bins."""
        return np.searchsorted(self.bin_edges, self.window_edges)

    def average_bins(self, binned: NDArray[Any]) -> NDArray[Any]:
        """Average bins over each window, weighted by their lengths.

        Args:
            binned: [node, bin, …]; real or complex.

        Returns:
            [node, window, …].
        """
        flat = np.ascontiguousarray(binned).reshape(*binned.shape[:2], -1)
        means = np.zeros((len(flat), self.window_count, flat.shape[2]), flat.dtype)
        _compile_averaging_kernel()(flat.view(float), self.bin_edges, self.first_bins, means.view(float))
        return means.reshape(*means.shape[:2], *binned.shape[2:])

    def average_final_windows(self, curves: NDArray[Any]) -> NDArray[Any]:
        """Average windows over the last tenth of the run, weighted by their lengths.

        Args:
            curves: [node, window, …].

        Returns:
            [node, …].
        """
        lengths = np.diff(self.window_edges)[-self.final_window_count :]
        means: NDArray[Any] = np.einsum("nw...,w->n...", curves[:, -self.final_window_count :], lengths / lengths.sum())
        return means


def _refine_edges(edges: NDArray[np.int64], origins: NDArray[np.int64]) -> NDArray[np.int64]:
    """Halve windows until each is short compared with the time since the latest of `origins`."""
    while True:
        starts = edges[:-1]
        lengths = np.diff(edges)
        elapsed = starts - origins[np.searchsorted(origins, starts, side="right") - 1]
        too_long = lengths > np.maximum(1, elapsed // REFINEMENT)
        if not too_long.any():
            return edges
        edges = np.union1d(edges, starts[too_long] + lengths[too_long] // 2)


@synchronized_cache
def _compile_averaging_kernel() -> Any:
    def average_bins(binned: NDArray[Any], bin_edges: Any, first_bins: Any, means: NDArray[Any]) -> None:
        for node in range(len(means)):
            for window in range(means.shape[1]):
                first_bin = first_bins[window]
                end_bin = first_bins[window + 1]
                step_fraction = 1 / (bin_edges[end_bin] - bin_edges[first_bin])
                for bin_index in range(first_bin, end_bin):
                    fraction = step_fraction * (bin_edges[bin_index + 1] - bin_edges[bin_index])
                    for entry in range(means.shape[2]):
                        means[node, window, entry] += fraction * binned[node, bin_index, entry]

    return compile_kernel(average_bins)
