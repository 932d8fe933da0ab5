"""The edges of a timeline's windows, and its last tenth."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mixture.graph.last_tenth import find_last_tenth
from mixture.graph.timeline import Timeline


@given(st.integers(1, 5000), st.integers(1, 400), st.lists(st.integers(1, 5000), max_size=4), st.booleans())
def test_windows_start_at_every_multiple_and_every_split(steps, window, splits, is_refined):
    splits = tuple(sorted({step for step in splits if step < steps}))
    timeline = Timeline(steps, min(window, steps), splits=splits, is_refined=is_refined)
    edges = timeline.window_edges
    assert len(edges) == timeline.window_count + 1
    assert (np.diff(edges) > 0).all()
    assert {*range(0, steps, timeline.window), *splits, steps} <= set(edges.tolist())
    assert edges[-1 - timeline.final_window_count] == timeline.final_start
    assert timeline.final_start == find_last_tenth(0, steps, timeline.window)
    if is_refined:
        origins = np.array([0, *splits])
        elapsed = np.array([start - origins[origins <= start].max() for start in edges[:-1]])
        assert (np.diff(edges) <= np.maximum(1, elapsed / 64)).all()


@pytest.mark.parametrize(("first_step", "end_step", "expected"), [(0, 405, 360), (200, 400, 380), (395, 400, 395)])
def test_last_tenth_of_a_range_is_whole_windows_within_it(first_step, end_step, expected):
    assert find_last_tenth(first_step, end_step, 10) == expected
