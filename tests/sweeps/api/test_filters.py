"""The interface of `sweeps.Filter` and `sweeps.Mixture`. The tests of the rules check their numbers."""

import numpy as np
import pytest

import sweeps
from tests.support.reference import SYSTEM


def make_members():
    return [sweeps.Filter("nlms", 7, mu=mu) for mu in (0.5, 0.1)]


def test_filter_with_assigned_weights_starts_from_them(recordings):
    x, _ = recordings
    adaptive_filter = sweeps.Filter("nlms", 7, mu=0.5)
    adaptive_filter.weights = SYSTEM
    assert abs(adaptive_filter.process(x, np.convolve(x, SYSTEM)[: len(x)]).error).max() < 1e-12


def test_invalid_assignment_is_rejected():
    adaptive_filter = sweeps.Filter("nlms", 7, mu=0.5)
    with pytest.raises(AttributeError):
        adaptive_filter.mu = 0
    with pytest.raises(sweeps.InputError, match="each of the 7 taps, not 2"):
        adaptive_filter.weights = [1, 0]
    with pytest.raises(sweeps.InputError, match="Pass `start`"):
        sweeps.Mixture(make_members(), "convex", mu=1).weights = [1, 0]


@pytest.mark.parametrize(
    ("construct", "message"),
    [
        (lambda: sweeps.Filter("nlms", 7, mu=[0.1, 0.2]), "^Filter: .*one value"),
        (lambda: sweeps.Filter("nlms", 7, mu=-1), "^Filter: .*mu: must be at least 0"),
        (lambda: sweeps.Mixture(make_members()[:1], "convex", mu=1), "^Mixture: .*at least 2"),
        (lambda: sweeps.Mixture(make_members(), "convex", mu=1, m=2), "^Mixture: `of` and `m`"),
        (lambda: sweeps.Mixture(["nlms", "lms"], "convex", mu=1), "^Mixture: .*`Filter` objects"),
    ],
)
def test_constructor_with_an_invalid_argument_names_the_class(construct, message):
    with pytest.raises(sweeps.InputError, match=message):
        construct()


def test_process_with_an_invalid_custom_rule_reports_its_line(tmp_path):
    rule_file = tmp_path / "mine.py"
    rule_file.write_text(
        "from mixture.rules import Rule\nclass Mine(Rule):\n    def update(w, u, e, state, mu):\n        w[7] += e\n"
    )
    mixture = sweeps.Mixture([sweeps.Filter(f"{rule_file}:Mine", 7, mu=0.1), *make_members()], "lms", mu=0.1)
    with pytest.raises(sweeps.InputError, match=r"line 4.*from 0 to 6"):
        mixture.process(np.ones(10), np.ones(10))
