"""Queries on `SimulationGraph`, against SciPy's graph search."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path

from mixture.graph.builder import GraphBuilder
from mixture.graph.graph import NodeKind
from mixture.signals.spec import Signal
from tests.support.graphs import add_affine_lms, build_nested_graph, make_stages


def build_random_graph(seed):
    """A graph of mixtures of mixtures, and whether each node [row] depends on each node [column]."""
    generator = np.random.default_rng(seed)
    builder = GraphBuilder((Signal((1.0,), 0.1),))
    stages = list(builder.add_filters(make_stages("lms", generator.random(5)), np.zeros(5, int), np.ones(5, int)))
    adjacency = np.zeros((17, 17))
    for _ in range(6):
        members = generator.choice(stages, generator.integers(2, 5))
        combiner = add_affine_lms(builder, members, generator.random())
        adjacency[combiner - 1, members] = 1
        adjacency[combiner, combiner - 1] = 1
        stages.append(combiner)
    return builder.build(), np.isfinite(shortest_path(adjacency))


@given(st.integers(0, 1000), st.lists(st.integers(0, 16), min_size=1, max_size=4))
def test_subgraph_has_the_ancestors_and_their_edges(seed, nodes):
    graph, depends_on = build_random_graph(seed)
    subgraph, subgraph_nodes = graph.select_subgraph(np.array(nodes))
    np.testing.assert_array_equal(subgraph_nodes, np.flatnonzero(depends_on[nodes].any(axis=0)))
    inputs = subgraph.get_inputs(np.arange(len(subgraph)))
    np.testing.assert_array_equal(np.where(inputs < 0, -1, subgraph_nodes[inputs]), graph.get_inputs(subgraph_nodes))
    np.testing.assert_array_equal(subgraph.stages.parameters, graph.stages.parameters[subgraph_nodes])


@given(st.integers(0, 1000))
def test_divergence_of_a_stage_reaches_all_its_descendants(seed):
    graph, depends_on = build_random_graph(seed)
    stages = np.flatnonzero(graph.is_stage)
    is_active = stages[:, None] != np.arange(len(graph))
    graph.propagate_divergence(is_active)
    np.testing.assert_array_equal(is_active, ~depends_on.T[stages])


@given(st.integers(0, 1000))
def test_values_propagate_to_all_ancestors(seed):
    graph, depends_on = build_random_graph(seed)
    values = np.random.default_rng(seed).permutation(len(graph))
    expected = np.where(depends_on, values[:, None], -1).max(axis=0)
    graph.propagate_to_ancestors(values, np.maximum)
    np.testing.assert_array_equal(values, expected)


def test_nested_graph_has_its_kinds_and_depths():
    graph = build_nested_graph(10)
    assert graph.kind.tolist() == [NodeKind.FILTER] * 3 + [NodeKind.MEMBER_SET, NodeKind.COMBINER] * 2
    assert graph.depth.tolist() == [0, 0, 0, 1, 2, 3, 4]
    assert graph.member_sets.tolist() == [[0, 1], [4, 2]]
    assert graph.combiner_member_set.tolist() == [0, 1]


def test_a_filter_after_a_member_set_is_refused():
    builder = GraphBuilder((Signal((1.0,), 0.1),))
    filter_arguments = (make_stages("lms", [0.1, 0.2]), np.zeros(2, int), np.ones(2, int))
    builder.add_member_sets(builder.add_filters(*filter_arguments)[None])
    with pytest.raises(ValueError, match="before add_member_sets"):
        builder.add_filters(*filter_arguments)
