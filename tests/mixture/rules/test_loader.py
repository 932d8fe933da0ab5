"""Loading a custom rule from its source. No kernel is compiled here."""

import math
import pickle

import pytest

from mixture.rules import Key
from mixture.rules.loader import RuleError, load_rule, make_rule_stub

HUBER_SOURCE = """from mixture.rules import Rule, sign, where

class Huber(Rule):
    def gain(e, energy, mu, limit=1.0):
        return mu * where(abs(e) < limit, e, limit * sign(e))
"""


def load_class_body(body):
    return load_rule(f"from mixture.rules import *\nclass Custom(Rule):\n {body}\n", "custom.py", "Custom")


def test_digest_equals_that_of_earlier_releases():
    rule = load_rule(HUBER_SOURCE, "huber.py", "Huber")
    assert rule.digest == "97d8d5c64261c01a60a251e0e7f2d83d279247e6928ea6dbc97533829e96e67d"
    assert make_rule_stub(HUBER_SOURCE, "Huber", rule.keys, is_convex=False).digest == rule.digest


def test_undeclared_keys_are_inferred_from_the_arguments():
    rule = load_rule(HUBER_SOURCE, "huber.py", "Huber")
    assert rule.keys == (Key("mu", least=-math.inf), Key("limit", default=1.0, least=-math.inf))
    assert not rule.reads_members


def test_member_arguments_are_not_keys():
    rule = load_class_body("def update(w, u, e, state, outputs, target, memory): pass")
    assert [key.name for key in rule.keys] == ["memory"]
    assert rule.reads_members


def test_loaded_rule_survives_pickling():
    rule = load_rule(HUBER_SOURCE, "huber.py", "Huber")
    assert pickle.loads(pickle.dumps(rule)) is rule


def test_subclass_of_a_built_in_rule_has_no_theory():
    rule = load_rule("from mixture.rules.lms import Lms\nclass Custom(Lms): pass\n", "subclass.py", "Custom")
    assert rule.mixture_gain is None
    assert math.isnan(rule.step_bound)
    assert rule.compute_dynamics(None, None) is None


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def gain(e, energy, mu='fast'): pass", "line 3: the default of the key `mu` must be a number, not 'fast'"),
        ("def gain(e, energy, *keys): pass", "line 3: the argument `keys` is not valid"),
        ("def update(w, u, e, state, mu, target): pass", "line 3: the argument `target` is not valid"),
        ("keys = (Key('eps'),)\n def gain(e, energy, mu): pass", r"line 4: `keys` must be .* \['mu'\]"),
        ("def gain(e, energy): pass\n def update(w, u, e, state): pass", "not both"),
    ],
)
def test_invalid_declaration_is_reported(body, message):
    with pytest.raises(RuleError, match=message):
        load_class_body(body)


def test_missing_class_is_reported_with_the_defined_rules():
    with pytest.raises(RuleError, match=r"no `class Hubert\(Rule\)`. Its rules: Huber\."):
        load_rule(HUBER_SOURCE, "huber.py", "Hubert")
