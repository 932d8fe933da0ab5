"""Run every kind of CPU kernel. `test_bounds.py` runs this in a process with bounds checks, and reads its errors."""

import sys

import numpy as np

from mixture.backends.cpu import arena
from mixture.backends.cpu.kernels import selection
from mixture.backends.registry import BACKENDS
from mixture.graph.timeline import Timeline
from sweeps.planning.plan import build_plan
from tests.support.graphs import build_nested_graph
from tests.support.studies import make_small_study

RECORDING = np.random.default_rng(0).standard_normal(230)
CHANGES = [{"at": 33, "system": [0.5, -0.2]}, {"at": 70, "gain": -0.5}]
SIGNAL = {"system": RECORDING[:25] / 5, "noise_variance": 0.1}
FILTERS = {"short": {"rule": "nlms", "mu": [0.5, 5], "taps": 11}, "long": {"rule": "nlms", "mu": 0.1, "taps": [21, 30]}}


def simulate(study):
    plan = build_plan(study.grid)
    nodes = np.argsort(plan.graph.signal_index, kind="stable")
    BACKENDS["cpu"].simulate(plan.graph, nodes, plan.grid.timeline, range(40))


def run_real_kernels():
    # The step-by-step, gain and long-filter kernels, with combiners of one and two weights, on each kind of signal.
    mixtures = {"mix": {"rule": "lms", "mu": [0.01, 0.1, 30], "constraint": ["affine", "unconstrained"]}}
    signal = SIGNAL | {"regressor": ["independent", "delay_line"], "change": CHANGES, "drift": [0, 1e-4]}
    for window, keep in ((1, ["emse"]), (7, ["weight_variance", "msd"]), (45, [])):
        simulate(make_small_study(window=window, keep=keep, signal=signal, filters=FILTERS, mixtures=mixtures))
    filtered = signal | {"input_filter": {"b": [1, 0.5, 0.2], "a": [1, -0.6]}, "noise": "laplace"}
    simulate(make_small_study(signal=filtered, filters=FILTERS, mixtures=mixtures))
    simulate(make_small_study(signal=SIGNAL | {"input": RECORDING, "noise": RECORDING[::-1]}, filters=FILTERS))
    BACKENDS["cpu"].simulate(build_nested_graph(100), np.arange(7), Timeline(100, 10), range(40))
    # A rule with state, one lane at a time.
    selection.MAX_LANE_SLICE_BYTES = 1
    simulate(make_small_study(filters={"rls": {"rule": "rls", "forgetting": 0.99}}, mixtures={}))


def run_complex_kernels():
    filters = {"bank": {"count": 3, "rule": "nlms", "mu": "0.5 / (1 + i)", "taps": 21}}
    signal = SIGNAL | {"field": "complex", "regressor": "delay_line"}
    simulate(make_small_study(window=7, signal=signal, filters=filters, mixtures={"mix": {"rule": "convex", "mu": 1}}))


def run_with_short_buffers():
    """A planted fault, which the checks must report."""
    allocate = arena.BufferArena.allocate_real_vectors
    arena.BufferArena.allocate_real_vectors = lambda self, count: allocate(self, count)._replace(length=count - 1)
    simulate(make_small_study(signal=SIGNAL | {"change": CHANGES}, filters=FILTERS))


if __name__ == "__main__":
    {"real": run_real_kernels, "complex": run_complex_kernels, "fault": run_with_short_buffers}[sys.argv[1]]()
