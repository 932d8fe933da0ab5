"""Tiles cover the missing work once, and share their filters."""

import numpy as np

from mixture.backends.registry import BACKENDS
from sweeps.planning.plan import build_plan
from sweeps.planning.tiles import partition_work
from tests.support.studies import make_small_study


def test_tiles_of_a_map_need_few_filters():
    axis = "{log=[0.001,0.1],num=128}"
    study = make_small_study(f"filters.fast.mu={axis}", f"filters.slow.mu={axis}", "steps=3000", "window=10")
    plan = build_plan(study.grid)
    tiles = partition_work(plan, np.zeros(len(plan.graph), int), np.full(len(plan.graph), 64), 2, BACKENDS["cpu"])
    subgraphs = [plan.graph.select_subgraph(tile.nodes)[0] for tile in tiles]
    assert sum(len(graph.filters) for graph in subgraphs) < 0.3 * sum(len(graph.member_sets) for graph in subgraphs)


def test_tasks_cover_each_missing_trial_once():
    plan = build_plan(make_small_study("filters.fast.mu=[0.05,0.1]", "signal.snr_db=[0,10]", "steps=100000").grid)
    stored_trials = np.random.default_rng(0).choice([0, 40, 1000], len(plan.graph))
    counts = np.zeros((len(plan.graph), 1000), int)
    for tile in partition_work(plan, stored_trials, np.full(len(plan.graph), 1000), 4, BACKENDS["cpu"]):
        for trials in tile.split_trials():
            counts[tile.nodes, trials.start : trials.stop] += 1
    np.testing.assert_array_equal(counts, np.arange(1000) >= stored_trials[:, None])
