"""Checks of the GPU's kernels. `test_cuda.py` runs each in a process of its own, on a card or in Numba's simulator."""

import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
from numba import cuda

import sweeps
from mixture.backends.cuda import simulator
from mixture.backends.cuda.device_functions import IS_SIMULATED
from mixture.backends.registry import BACKENDS
from sweeps.planning.plan import build_plan
from tests.mixture.rules.test_every_rule import FILTERS, MIXTURES
from tests.support.paths import REPOSITORY_ROOT
from tests.support.signals import ARMA
from tests.support.studies import make_small_study

CUSTOM_RULES = "\n".join(re.findall(r"```python\n(.*?)```", (REPOSITORY_ROOT / "docs/rules.md").read_text(), re.S))
CUSTOM_RULES += """
import numpy as np
from mixture.rules import *

class Guarded(Rule):
    def gain(e, energy, mu):
        root = where(real(e) > 0, sqrt(real(e)), -sqrt(-real(e)))
        return np.sqrt(mu * mu) * root * where(~(tanh(abs(e)) > 0.5) & ~(mu > 1), 1.0, 0.1) / (1 + exp(-1e4 * energy))
"""
CHANGES = [{"at": 7, "system": [0.5, -0.2]}, {"at": 12, "gain": -0.5, "noise_variance": 0.2}]
RECORDING = np.random.default_rng(0).standard_normal((2, 50))
SIGNAL = {"system": [0.6, -0.5, 0.3], "noise_variance": 0.1, "field": ["real", "complex"]}
TRIALS = 33 if IS_SIMULATED else 3000


def make_study(signal=None, **sections):
    return make_small_study(
        **{"trials": 3 if IS_SIMULATED else TRIALS, "steps": 20, "window": 6, "signal": SIGNAL | (signal or {})}
        | sections
    )


def make_rule_studies():
    Path("my_rules.py").write_text(
        CUSTOM_RULES.replace("> 0,", "> 1e-9,")
    )  # Rounding would decide the tie at the first step.
    custom = {name: {"rule": f"my_rules.py:{name}", "mu": 0.1} for name in ("Huber", "Momentum", "Guarded")}
    mixtures = {name: keys for name, keys in MIXTURES.items() if not name.endswith("2") or "convex" in name}
    yield make_study(filters=FILTERS | custom, mixtures=mixtures | {"custom": {"rule": "my_rules.py:Switch", "m": 2}})


def make_signal_studies():
    filters = {"short": {"rule": "lms", "mu": 0.05, "taps": 2}, "long": {"rule": "rls", "forgetting": 0.99, "taps": 10}}
    simulator.MAX_DEVICE_BYTES = 2**15 if IS_SIMULATED else 2**22  # Several segments.
    for signal in (
        {
            "regressor": ["independent", "delay_line"],
            "input_filter": ARMA,
            "drift": 1e-3,
            "change": CHANGES,
            "noise": "laplace",
        },
        {"regressor": "delay_line", "correlation": 0.5, "noise": ["uniform", "binary"], "field": "real"},
        {"input": RECORDING[0], "noise": RECORDING[1]},
        {"noise": "impulsive", "impulse_probability": 0.2, "impulse_variance": 3},
    ):
        yield make_study(signal, filters=filters)


def make_diverging_studies():
    filters = {"fast": {"rule": "lmf", "mu": 0.15}, "slow": {"rule": "lms", "mu": 0.01}}
    diverging = make_study({"field": "real"}, trials=TRIALS, steps=40, window=18, filters=filters)
    assert 0 < sweeps.run(diverging, "first")["mixtures/mix"].p_diverged < 1
    yield diverging
    yield sweeps.Study.load(diverging, {"keep": []})
    # In this one, a trial is still on its way to divergence at the last step.
    filters = {"fast": {"rule": "lms", "mu": 1.0}, "slow": {"rule": "lms", "mu": 0.01}}
    yield make_study({"field": "real"}, trials=4 if IS_SIMULATED else TRIALS, steps=12, filters=filters)


def make_partitioned_studies():
    """Partly filled tasks in several launches, with divergence; then more sums than the reduction buffer holds."""
    simulator.MAX_DEVICE_BYTES = 2**14 if IS_SIMULATED else 2**20
    filters = {"fast": {"rule": "lmf", "mu": [0.01, 0.02, 0.15]}, "slow": {"rule": "lms", "mu": 0.01}}
    mixtures = {"mix": {"rule": "lms", "mu": [0.01, 0.1, 30]}}
    yield make_study({"field": "real"}, trials=TRIALS, filters=filters, mixtures=mixtures)
    bank = {"bank": {"count": 6, "rule": "lms", "mu": "0.1 / (1 + i)"}}
    yield make_study({"field": "complex"}, filters=bank)


def make_long_filter_studies():
    """Too long for a thread's own copy, on a delay line that is copied back up."""
    signal = {
        "system": RECORDING[0, :40] / 7,
        "field": "real",
        "regressor": ["independent", "delay_line"],
        "drift": 1e-5,
    }
    filters = {"long": {"rule": "nlms", "mu": 0.5, "taps": 150}, "short": {"rule": "lms", "mu": 0.01}}
    yield make_study(
        signal | {"input_filter": ARMA}, trials=1 if IS_SIMULATED else TRIALS, steps=170, window=50, filters=filters
    )


def assert_cubes_agree(actual, expected):
    for path in expected.attrs["groups"]:
        np.testing.assert_array_equal(actual[path].p_diverged, expected[path].p_diverged)
        np.testing.assert_allclose(actual[path].divergence_rate, expected[path].divergence_rate, rtol=1e-5)
        for name in {"emse", "emse_se", "mse", "msd", "weight", "weight_variance", "cross_emse", "emse_final"}:
            if name in expected[path]:
                scale = 1e-6 * float(abs(expected[path][name]).max())
                np.testing.assert_allclose(
                    actual[path][name], expected[path][name], 1e-5, scale, err_msg=f"{path} {name}"
                )


CASES = {
    "rules": make_rule_studies,
    "signals": make_signal_studies,
    "divergence": make_diverging_studies,
    "partitioned": make_partitioned_studies,
    "long_filters": make_long_filter_studies,
}


def compare_with_cpu(studies):
    for index, study in enumerate(studies):
        assert_cubes_agree(sweeps.run(study, f"gpu{index}", device="gpu"), sweeps.run(study, f"cpu{index}"))
    topped_up = sweeps.Study.load(study, {"trials": study.grid.trials + 2})
    assert_cubes_agree(sweeps.run(topped_up, f"cpu{index}", device="gpu"), sweeps.run(topped_up, "fresh"))


def compile_to_ptx(studies):
    """Without a GPU, take every launch as far as NVIDIA's compiler."""
    from numba.cuda import dispatcher

    compiled = {}

    class CompileOnlyKernel:
        def __init__(self, function, **options):
            self.function = function

        def __getitem__(self, _):
            return self.compile

        def compile(self, *arguments):
            key = (self.function, tuple(map(numba.typeof, arguments)))
            if key not in compiled:
                compiled[key] = cuda.compile_ptx(*key, cc=(9, 0))[0]

    class HostArray(np.ndarray):
        def copy_to_host(self, _=None):
            return self

    def make_host_array(array):
        return np.array(array).view(HostArray)

    dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=(9, 0))
    cuda.current_context = lambda: SimpleNamespace(get_memory_info=lambda: SimpleNamespace(total=2**36))
    cuda.jit = CompileOnlyKernel
    cuda.to_device = make_host_array
    simulator._allocate_zeros = lambda count, dtype: make_host_array(np.zeros(count, dtype))
    for study in studies:
        plan = build_plan(study.grid)
        nodes = np.argsort(plan.graph.signal_index, kind="stable")
        BACKENDS["gpu"].simulate(plan.graph, nodes, plan.grid.timeline, range(3))
    assert len(compiled) >= 4
    assert all(".entry" in ptx for ptx in compiled.values())
    assert any("bar.warp.sync" in ptx for ptx in compiled.values())


if __name__ == "__main__":
    check = {"compare": compare_with_cpu, "compile": compile_to_ptx}[sys.argv[1]]
    check(CASES[sys.argv[2]]())
