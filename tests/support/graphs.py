"""Graphs that are built directly, without a study."""

import numpy as np

from mixture.graph.builder import GraphBuilder
from mixture.graph.stages import CombinerOptions, StageTable
from mixture.rules import RULES
from mixture.signals.spec import Signal
from tests.support.reference import SYSTEM

NOISE_VARIANCE = 0.2


def make_stages(rule_name, step_sizes):
    return StageTable((RULES[rule_name],), np.zeros(len(step_sizes), int), np.array(step_sizes, float)[:, None])


def add_affine_lms(builder, members, step_size):
    """Add a member set with one combiner, and return the combiner's node."""
    member_set = builder.add_member_sets(np.array([members]))
    stages = make_stages("lms", [step_size])
    return builder.add_combiners(stages, member_set, np.array([True]), (CombinerOptions(),), np.array([0]))[0]


def build_nested_graph(steps):
    """Filters 0, 1 and 2; combiner 4 of (0, 1); combiner 6 of (4, 2). Nodes 0 and 4 sometimes diverge."""
    builder = GraphBuilder((Signal(tuple(SYSTEM), NOISE_VARIANCE, steps=steps),))
    builder.add_filters(make_stages("lmf", [0.03]), np.array([0]), np.array([7]))
    builder.add_filters(make_stages("lms", [0.01, 0.05]), np.array([0, 0]), np.array([7, 7]))
    inner = add_affine_lms(builder, [0, 1], 0.8)
    add_affine_lms(builder, [inner, 2], 0.02)
    return builder.build()
