"""Custom rules, from a user's file."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import sweeps
from sweeps.views.text.summary import format_summary
from tests.support.cubes import assert_same_cube
from tests.support.paths import COMMAND, REPOSITORY_ROOT
from tests.support.reference import SYSTEM
from tests.support.signals import generate_white_signals
from tests.support.studies import make_small_study

EXAMPLE_RULES = "\n".join(re.findall(r"```python\n(.*?)```", (REPOSITORY_ROOT / "docs/rules.md").read_text(), re.S))
RULE_HEADER = "import math\nfrom mixture.rules import *\n\nclass Mine(Rule):\n"


@pytest.fixture(autouse=True)
def write_example_rules(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my_rules.py").write_text(EXAMPLE_RULES)


def test_documented_rules_run_as_filters_and_combiners_in_both_fields(run_study):
    both_fields = "signal.field=[real,complex]"
    huber_overrides = []
    for group in ("filters.fast", "mixtures.mix"):
        huber_overrides += [f"{group}.rule=my_rules.py:Huber", f"{group}.limit=1e9"]
    actual = run_study(make_small_study(both_fields, *huber_overrides))["mixtures/mix"]
    expected = run_study(make_small_study(both_fields))["mixtures/mix"]
    np.testing.assert_allclose(actual.emse, expected.emse, rtol=1e-12)

    overrides = ["filters.fast.limit=[0.1,1e9]", "filters.slow.rule=my_rules.py:Momentum"]
    cube = run_study(make_small_study(both_fields, *huber_overrides, *overrides))
    assert (cube["filters/fast"].emse.sel(t=20).diff("fast_limit") < 0).all()
    assert "Momentum μ=0.01 beta=0.5" in format_summary(cube)

    study = make_small_study(both_fields, "filters.slow.mu=0", mixtures={"mix": {"rule": "my_rules.py:Switch"}})
    assert (run_study(study)["mixtures/mix"].weight.isel(t=-1).sel(member="fast") > 0.99).all()


def test_combiner_rule_that_reads_outputs_and_target_matches_lms_in_runs_and_on_arrays(run_study):
    Path("mine.py").write_text(
        RULE_HEADER + "    def update(w, u, e, state, outputs, target, mu):\n"
        "        error = target - w[0] * outputs[0] - (1 - w[0]) * outputs[len(outputs) - 1]\n"
        "        w[0] += mu * error * conj(outputs[0] - outputs[1])\n"
    )
    actual = run_study(make_small_study("mixtures.mix.rule=mine.py:Mine", "window=3"))
    expected = run_study(make_small_study("mixtures.mix.rule=lms", "window=3"))
    np.testing.assert_allclose(actual["mixtures/mix"].emse, expected["mixtures/mix"].emse, rtol=1e-9)

    members = [sweeps.Filter("lms", 3, mu=mu) for mu in (0.1, 0.01)]
    x, d = np.random.default_rng(0).random((2, 99))
    actual_error = sweeps.Mixture(members, "mine.py:Mine", mu=0.1).process(x, d).error
    expected_error = sweeps.Mixture(members, "lms", mu=0.1).process(x, d).error
    np.testing.assert_allclose(actual_error, expected_error, atol=1e-12)


def test_every_math_function_on_lanes_matches_its_scalar_version(run_study):
    """`sweeps.Filter` uses the scalar functions of Python's standard library."""
    Path("mine.py").write_text(
        RULE_HEADER + "    def gain(e, energy, mu):\n        r = real(e) + imag(e)\n"
        "        a = exp(-energy) + log(1 + energy) + tanh(r) + tanh(1e-5 * r) + sqrt(energy) + math.exp(min(r, 1))\n"
        "        b = abs(e) ** 1.5 + r ** 2 + energy ** -1 + maximum(r, 0)\n"
        "        b += where((r > 0) & ~(r >= 1) | (r == 9) & ~(mu > 1), 1, r)\n"
        "        return mu * sign(e) * (a + b) / (1 + energy)\n"
    )
    for field in ("real", "complex"):
        signal = {"system": SYSTEM, "noise_variance": 0.1, "field": field}
        filters = {"one": {"rule": "mine.py:Mine", "mu": 0.02}}
        cube = run_study(sweeps.Study(trials=1, steps=60, window=1, signal=signal, filters=filters))
        u, noise = (samples[:, 0] for samples in generate_white_signals(1, 60, 7, field == "complex", 0.1))
        error = sweeps.Filter("mine.py:Mine", 7, mu=0.02).process(u, u @ SYSTEM + noise).error
        np.testing.assert_allclose(cube["filters/one"].emse, abs(error - noise) ** 2, rtol=1e-8)


def test_edited_rule_invalidates_only_its_own_accumulators(tmp_path, count_simulated_trials):
    override = "mixtures.mix.rule=my_rules.py:Huber"
    before = sweeps.run(make_small_study(override), "out")
    Path("my_rules.py").write_text(EXAMPLE_RULES.replace("return mu *", "return 2 * mu *"))
    count_simulated_trials()
    after = sweeps.run(make_small_study(override), "out")
    assert count_simulated_trials() == 100
    assert after["mixtures/mix"].emse_final != before["mixtures/mix"].emse_final


def test_embedded_rule_runs_on_a_cluster_is_not_imported_by_readers_and_is_cached(tmp_path, run_study, run_command):
    marker = tmp_path / "imported"
    Path("my_rules.py").write_text(f"{EXAMPLE_RULES}\nopen({str(marker)!r}, 'w').close()\n")
    study = make_small_study("filters.fast.rule=my_rules.py:Huber")
    Path("my_rules.py").unlink()
    assert_same_cube(sweeps.run(study, "out", "local", workers=1), run_study(study))
    marker.unlink()
    for arguments in (["info"], ["prune"], ["plot", "-o", "a.png"]):
        assert run_command(*arguments, "out").returncode == 0
    assert not marker.exists()
    environment = os.environ | {"NUMBA_DEBUG_CACHE": "1"}
    cache_log = subprocess.check_output(
        [*COMMAND, "run", "out/study.toml", "-o", "again", "--trust-rules"], env=environment, text=True
    )
    assert "Huber" in cache_log
    assert "saved" not in cache_log


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "def gain(e, energy, mu):\n  if abs(e) > 1:\n   return mu * sign(e)\n  return mu * e",
            r"line 6 \(if abs.*where\(",
        ),
        ("def gain(e, energy, mu):\n  g = mu * e\n  return g if energy > 1 and mu > 0 else 0.0", r"line 7.*where\("),
        ("def gain(e, energy, mu):\n  return mu * math.erf(energy) * e", r"line 6.*cannot be compiled"),
        ("def gain(e, energy, mu):\n  return mu * eror", r"line 6.*NameError"),
        ("def gain(e, energy, mu)\n  return mu", r"line 5: expected ':'"),
        ("def gain(e, energy, mu):\n  mu * e", "must return"),
        ("def update(w, u, e, state, mu):\n  state[0] = e", r"line 6.*state_rows"),
        ("def update(w, u, e, state, mu):\n  w[-1] += e", r"line 6.*from 0 to 6"),
        ("def update(w, u, e, state, mu):\n  u[0] = e", "cannot be changed"),
        ("def update(w, u, e, state, mu):\n  w += mu * e * u", "line 6"),
        ("def update(self, w, u, e, state, mu):\n  pass", "no `self`"),
        ("def update(w, u, e, state, mu, taps=1):\n  pass", "another use for `taps`"),
        ("def gain(energy, e, mu):\n  return mu * e", r"write gain\(e, energy"),
        ("def gain(e, energy, mu):\n  return mu * e * (abs(e) > 1)", r"line 6.*where\("),
        ("from my_rules import Huber", "line 5: a rule cannot import my_rules"),
        ("pass", "needs either"),
    ],
)
def test_invalid_rule_is_reported_with_its_line_and_creates_no_output(tmp_path, body, message):
    Path("mine.py").write_text(f"{RULE_HEADER} {body}\n")
    with pytest.raises(sweeps.InputError, match=message):
        sweeps.run(make_small_study("filters.fast.rule=mine.py:Mine"), "out")
    assert not Path("out").exists()
