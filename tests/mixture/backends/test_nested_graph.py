"""A combiner can be a member of another, against a NumPy simulation."""

import numpy as np

from mixture.backends.recorded.simulator import run_recording
from mixture.backends.registry import BACKENDS
from mixture.graph.timeline import Timeline
from mixture.statistics.layout import SURVIVORS
from mixture.statistics.records import RecordLayout, compute_record_lengths
from mixture.statistics.registry import EXCESS_ERROR
from tests.support import reference
from tests.support.graphs import NOISE_VARIANCE, build_nested_graph
from tests.support.signals import generate_white_signals

FILTERS = [{"rule": "lmf", "mu": 0.03}, {"rule": "lms", "mu": 0.01}, {"rule": "lms", "mu": 0.05}]
TIMELINE = Timeline(steps=150, window=10)


def simulate_nested_mixture(u, noise):
    """The [step, trial] excess errors of the three filters, the inner mixture and the outer mixture."""
    z = reference.simulate_members(FILTERS, reference.SYSTEM, u, noise)
    inner, _ = reference.simulate_mixture({"rule": "lms", "mu": 0.8}, z[..., :3], noise)
    outer, _ = reference.simulate_mixture(
        {"rule": "lms", "mu": 0.02}, np.stack([z[..., 0], inner, z[..., 3]], -1), noise
    )
    return z[..., 1], z[..., 2], z[..., 3], inner, outer


def test_cpu_mixture_of_a_mixture_matches_numpy():
    graph = build_nested_graph(TIMELINE.steps)
    records = BACKENDS["cpu"].simulate(graph, np.arange(len(graph)), TIMELINE, range(75))
    outer_record = records[None, -compute_record_lengths(graph, TIMELINE)[-1] :]
    errors = simulate_nested_mixture(*generate_white_signals(75, TIMELINE.steps, 7, False, NOISE_VARIANCE))
    threshold = graph.signals[0].divergence_threshold
    survivors = reference.find_survivors(threshold, *errors)
    assert 0 < outer_record[0, SURVIVORS] == survivors.sum() < reference.find_survivors(threshold, *errors[:3]).sum()
    error_sums = RecordLayout.for_node(graph, 6, TIMELINE).get_sums(outer_record)[EXCESS_ERROR][0, :, 0]
    np.testing.assert_allclose(error_sums, (errors[-1][:, survivors] ** 2).reshape(15, -1).sum(axis=1), rtol=1e-7)


def test_recorded_mixture_of_a_mixture_matches_numpy():
    inputs, noise = 0.3 * np.random.default_rng(0).standard_normal((2, TIMELINE.steps))
    u = np.lib.stride_tricks.sliding_window_view(np.pad(inputs, (6, 0)), 7)[:, None, ::-1]
    desired = u[:, 0] @ reference.SYSTEM + noise
    results = run_recording(build_nested_graph(TIMELINE.steps), inputs, desired, TIMELINE, True)
    expected = simulate_nested_mixture(u, noise[:, None])[-1][:, 0] + noise
    np.testing.assert_allclose(results["error"][6], expected, rtol=1e-9)
