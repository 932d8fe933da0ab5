"""The tagged union of a key's forms, and the key paths in its errors."""

import re

import pytest

from sweeps import InputError
from sweeps.study import limits
from sweeps.study.forms import Along, Range, Scalar, Text, ValueList, parse_form


@pytest.mark.parametrize(
    ("raw_value", "expected_form"),
    [
        (0.1, Scalar),
        ("span / 2", Text),
        ([1, 2], ValueList),
        ({"log": [1, 100], "num": 3}, Range),
        ({"along": "span", "values": [1, 2]}, Along),
        ({"along": "span", "values": {"linear": [0, 1], "num": 2}}, Along),
    ],
)
def test_parse_form_valid_value_selects_its_form(raw_value, expected_form):
    assert type(parse_form("mu", raw_value)) is expected_form


@pytest.mark.parametrize(
    ("raw_value", "expected_message"),
    [
        ({}, "mu: write a range as"),
        ({"log": [1, 2], "linear": [1, 2], "num": 2}, "mu: write a range as"),
        ({"log": 1, "num": 2}, "mu.log: expected a list, not 1."),
        ({"linear": [1, 2, 3], "num": 2}, "mu.linear: give the first and the last value, not 3 values."),
        ({"log": [1, 2], "num": 1.5}, "mu.num: must be a whole number, not 1.5."),
        ({"alng": "span"}, "mu.alng: unknown key. Did you mean 'along'?"),
        ({"values": [1]}, "mu.along: missing. Name an axis."),
        ({"along": "span", "value": [1]}, "mu.value: unknown key. Did you mean 'values'?"),
        ({"along": "span", "values": []}, "mu.values: the list is empty"),
        ({"along": "span", "values": {"log": [1, 2]}}, "mu.values.num: missing."),
        ({"along": "span", "values": {"lin": [1, 2], "num": 2}}, "mu.values.lin: unknown key. Did you mean 'linear'?"),
    ],
)
def test_parse_form_malformed_value_is_reported_by_key_path(raw_value, expected_message):
    with pytest.raises(InputError, match=f"^{re.escape(expected_message)}"):
        parse_form("mu", raw_value)


def test_parse_form_oversized_list_is_refused_before_its_items():
    with pytest.raises(InputError, match="mu: 1,000,001 values is past the limit of 1,000,000"):
        parse_form("mu", [None] * (limits.MAX_AXIS_VALUES + 1))
