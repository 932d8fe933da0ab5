"""The worked examples of docs/inside.md run as written.

They are registered in this process, because an edit under mixture/ would recompile every kernel.
"""

import importlib.util
import re
import sys

import numpy as np
import pytest
from scipy import stats

import sweeps
from mixture.backends.registry import BACKENDS
from mixture.rules import RULES
from mixture.signals import scenarios
from mixture.signals.noise import NOISE_DISTRIBUTIONS
from mixture.signals.spec import Signal
from mixture.statistics import registry
from sweeps.schema import variables
from tests.support import reference
from tests.support.cubes import assert_same_cube
from tests.support.paths import REPOSITORY_ROOT
from tests.support.signals import generate_white_signals, run_generator
from tests.support.studies import make_small_study

PAGE = (REPOSITORY_ROOT / "docs/inside.md").read_text(encoding="utf-8")
SIGNAL = {"system": reference.SYSTEM, "noise_variance": 0.2}


@pytest.fixture
def import_example(tmp_path, monkeypatch):
    """Import the code block that follows "Create `path`:" as the module of that path."""

    def import_module(path):
        source = re.search(rf"`{re.escape(path)}`:\s+```python\n(.*?)```", PAGE, re.DOTALL)[1]
        name = path.removesuffix(".py").replace("/", ".")
        (tmp_path / f"{name}.py").write_text(source, encoding="utf-8")
        spec = importlib.util.spec_from_file_location(name, tmp_path / f"{name}.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, name, module)
        spec.loader.exec_module(module)
        return module

    return import_module


def test_example_rule_follows_its_equation(import_example, monkeypatch):
    monkeypatch.setitem(RULES, "log_lms", import_example("mixture/rules/log_lms.py").LogLms)
    result = sweeps.Filter("log_lms", taps=1, mu=0.5).process([2.0], [3.0])
    assert result.weights == pytest.approx([0.5 * 3 * 9 / 10 * 2])


def test_example_noise_is_triangular(import_example, monkeypatch):
    noise_class = import_example("mixture/signals/noise/triangular.py").TriangularNoise
    monkeypatch.setitem(NOISE_DISTRIBUTIONS, "triangular", noise_class)
    samples = run_generator(Signal((1.0,), 0.2, noise="triangular", steps=1000)).noises.ravel()
    half_width = (6 * 0.2) ** 0.5
    distribution = stats.triang(0.5, -half_width, 2 * half_width)
    assert stats.kstest(samples, distribution.cdf).pvalue > 0.01
    assert noise_class.real_cumulants[0] == pytest.approx(distribution.stats("k"))


def test_example_scenario_targets_the_delayed_input_and_measures_its_error(monkeypatch):
    namespace = dict(vars(scenarios))
    exec(re.search(r"scenarios.py`:\s+```python\n(.*?)```", PAGE, re.DOTALL)[1], namespace)
    monkeypatch.setitem(scenarios.SCENARIOS, "equalization", namespace["Equalization"])
    signal = Signal((1.0,), 0.1, delay_line=True, scenario="equalization", parameters=(("delay", 2),))
    scenario = signal.scenario_component
    regressor = [0.0]
    result = scenario.make_sample_generator()([5.0, 6.0, 7.0], 3.0, 0.5, regressor, (), scenario.compute_sizes())
    assert (result, regressor, scenario.input_length) == ((7.0, 0.0), [3.5], 3)
    assert signal.measures_error


def test_example_statistic_is_recorded_only_on_request(import_example, monkeypatch, tmp_path):
    statistic = import_example("mixture/statistics/absolute_error.py").ABSOLUTE_ERROR
    monkeypatch.setattr(registry, "SAMPLED_STATISTICS", (*registry.SAMPLED_STATISTICS, statistic))
    for table in (variables.FILTER_VARIABLES, variables.MIXTURE_VARIABLES):
        monkeypatch.setitem(table, "mean_absolute_error", variables.VariableSpec("mean absolute error", "1", ("t",)))
    assert "mean_absolute_error" not in sweeps.run(make_small_study(signal=SIGNAL), tmp_path / "out")["filters/fast"]

    # The records of the first run are longer, but must not be read as holding the statistic.
    study = make_small_study(signal=SIGNAL, keep=["mean_absolute_error"])
    cube = sweeps.run(study, tmp_path / "out")
    u, noise = generate_white_signals(100, 200, 7, False, 0.2)
    z = reference.simulate_members(study.to_dict()["filters"].values(), reference.SYSTEM, u, noise)
    mixture_errors, _ = reference.simulate_mixture({"rule": "lms", "mu": 0.02}, z, noise)
    for path, errors in (("filters/fast", z[..., 1]), ("mixtures/mix", mixture_errors)):
        expected = reference.average_windows(abs(errors).mean(axis=1), 10)
        np.testing.assert_allclose(cube[path].mean_absolute_error, expected, rtol=1e-9)


def test_example_backend_equals_the_cpu(import_example, monkeypatch, run_study):
    monkeypatch.setitem(BACKENDS, "blockwise", import_example("mixture/backends/blockwise.py").BlockwiseBackend())
    study = make_small_study("filters.fast.mu=[0.1,0.3]")
    assert_same_cube(run_study(study, device="blockwise"), run_study(study))
