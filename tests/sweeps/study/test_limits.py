"""Limits on a study's size and nesting."""

import numpy as np
import pytest

import sweeps
from mixture.signals.keys import MAX_TAPS
from sweeps.study import limits
from sweeps.study.expressions import Condition, Expression
from tests.support.studies import SMALL_STUDY, make_small_study

NESTING_MESSAGE = "nested past the limit of 32 levels"


def make_step_size_ranges(count):
    return [
        f"{key}={{log=[0.001,0.1],num={count}}}" for key in ("filters.fast.mu", "filters.slow.mu", "mixtures.mix.mu")
    ]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (make_step_size_ranges(10**4), "1,000,000,000,000 cells .* past the limit"),
        ([*make_step_size_ranges(400), "steps=1e6", "window=1"], "of disk.*Raise `window`"),
        (["signal.system=", "signal.taps=1e6"], "at most 65,536"),
        (
            [
                "signal.system=",
                "signal.taps=60000",
                "filters.fast={rule='rls',forgetting=0.9}",
                "signal.field=complex",
            ],
            "of memory.*fewer taps",
        ),
    ],
)
def test_run_oversized_study_is_refused_with_its_size(tmp_path, overrides, message):
    with pytest.raises(sweeps.InputError, match=message):
        sweeps.run(make_small_study(*overrides), tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_study_with_too_many_axes_is_refused():
    axes = {f"axis{index}": [1, 2] for index in range(limits.MAX_AXES + 1)}
    with pytest.raises(sweeps.InputError, match=r"axes\.axis24: a study may have at most 24 axes"):
        make_small_study(axes=axes)


@pytest.mark.parametrize("depth", [33, 400, 100_000])
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ("{ a = ", " }")])
def test_deep_toml_value_is_refused(tmp_path, depth, opening, closing):
    value = opening * depth + "1" + closing * depth
    (tmp_path / "deep.toml").write_text(f"trials = {value}")
    with pytest.raises(sweeps.InputError, match=rf"deep\.toml: .*{NESTING_MESSAGE}"):
        sweeps.Study.load(tmp_path / "deep.toml")
    with pytest.raises(sweeps.InputError, match=rf"--set trials: .*{NESTING_MESSAGE}"):
        make_small_study(f"trials={value}")


def test_value_at_the_nesting_limit_reaches_validation():
    with pytest.raises(sweeps.InputError, match="trials: expected one whole number"):
        make_small_study("trials=" + "[" * 32 + "1" + "]" * 32)


@pytest.mark.parametrize("line", ["{} = 1", "[{}]", "signal = {{ {} = 1 }}"])
def test_deep_dotted_key_is_refused(tmp_path, line):
    key = ".".join(["a"] * 100_000)
    (tmp_path / "deep.toml").write_text(line.format(key))
    with pytest.raises(sweeps.InputError, match=NESTING_MESSAGE):
        sweeps.Study.load(tmp_path / "deep.toml")
    with pytest.raises(sweeps.InputError, match=NESTING_MESSAGE):
        make_small_study(f"{key}=1")


def test_deep_list_of_unquoted_strings_is_refused():
    with pytest.raises(sweeps.InputError, match=NESTING_MESSAGE):
        make_small_study("filters.fast.rule=" + "[" * 200 + "lms" + "]" * 200)


def test_deep_or_circular_python_value_is_refused():
    deep = [0.1]
    for _ in range(5000):
        deep = [deep]
    circular = {}
    circular["mu"] = circular
    for value in (deep, circular):
        with pytest.raises(sweeps.InputError, match=f"mu: .*{NESTING_MESSAGE}"):
            sweeps.Study(SMALL_STUDY | {"filters": {"fast": {"rule": "lms", "mu": value}}})
        with pytest.raises(sweeps.InputError, match=NESTING_MESSAGE):
            sweeps.Study.load(SMALL_STUDY, {"filters.fast.mu": value})


def test_huge_range_is_refused_without_listing_it():
    with pytest.raises(sweeps.InputError, match=r"taps: range.*past the limit of 1,000,000"):
        sweeps.Study.load(SMALL_STUDY, {"filters.fast.taps": range(1, 10**30)})


@pytest.mark.parametrize(
    "text", ["-" * 499 + "1", "1" + "+1" * 249, "(" * 249 + "1" + ")" * 249, "~" * 400 + "1", "not " * 120 + "True"]
)
def test_deep_expression_is_refused(text):
    with pytest.raises(sweeps.InputError, match=r"filters\.fast\.mu: .*at most 100 levels deep"):
        make_small_study(f'filters.fast.mu="{text}"')
    with pytest.raises(sweeps.InputError, match=r"where: .*at most 100 levels deep"):
        Condition("where", text)


def test_expression_at_the_depth_limit_is_evaluated_or_reported():
    assert Expression("mu", "x" + "+x" * 100).evaluate({"x": 2}) == 202
    assert Condition("where", "-" * 99 + "x < 0").evaluate_mask({"x": np.array(2)})
    with pytest.raises(sweeps.InputError, match="is not allowed in an expression"):
        Condition("where", "~" * 100 + "1").evaluate_mask({})


def test_large_study_file_is_refused_without_reading_it(tmp_path):
    with (tmp_path / "large.toml").open("wb") as file:
        file.truncate(limits.MAX_STUDY_BYTES + 1)
    with pytest.raises(sweeps.InputError, match="268,435,457 bytes is past the limit of 256 MiB"):
        sweeps.Study.load(tmp_path / "large.toml")


def test_stored_study_with_the_longest_system_loads(tmp_path):
    system = np.random.default_rng(0).standard_normal(2 * MAX_TAPS).view(complex)
    study = sweeps.Study.load(SMALL_STUDY, {"signal.system": system})
    (tmp_path / "study.toml").write_text(study.to_toml())
    assert sweeps.Study.load(tmp_path / "study.toml").to_dict() == study.to_dict()
