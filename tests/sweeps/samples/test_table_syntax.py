"""Validation of the keys that select samples from a file."""

import math

import pytest

from sweeps.common.errors import InputError
from sweeps.samples.selection import parse_selection
from sweeps.samples.table_syntax import SampleFileTable, parse_table


def get_table_error(raw_value):
    with pytest.raises(InputError) as raised:
        parse_table("input", raw_value)
    return str(raised.value)


@pytest.mark.parametrize("key", SampleFileTable.model_fields)
@pytest.mark.parametrize("value", [None, "", [1], {}, -1, 2**63, 1e19, math.nan, math.inf])
def test_invalid_value_is_reported_with_its_key(key, value):
    description = SampleFileTable.model_fields[key].description
    assert get_table_error({"file": "h.txt", key: value}) == f"input.{key}: expected {description}, not {value!r}."


@pytest.mark.parametrize("keys", [{"rate": "8000"}, {"rate": True}, {"start": "1"}, {"iq": "true"}, {"variable": 1}])
def test_value_of_another_type_is_not_coerced(keys):
    (key,) = keys
    assert get_table_error({"file": "h.txt", **keys}).startswith(f"input.{key}: expected")


@pytest.mark.parametrize("key", ["max_samples", "key_path", 3])
def test_key_outside_the_table_syntax_is_unknown(key):
    assert get_table_error({"file": "h.txt", key: 1}).startswith(f"input.{key}: unknown key.")


def test_first_invalid_key_is_reported_before_a_missing_file():
    assert "Did you mean 'file'" in get_table_error({"flie": "h.txt"})
    assert get_table_error({"length": 0, "channel": -1}).startswith("input.length:")


def test_path_that_is_not_utf8_is_accepted():
    assert parse_selection("input", "caf\udce9.wav", 10).file == "caf\udce9.wav"


def test_error_quotes_integers_as_integers_and_omits_defaults():
    selection = parse_selection("input", {"length": 1e3, "file": "h.txt", "rate": 8000, "start": 0}, 10)
    message = str(selection.build_error("problem", channel=1))
    assert message == 'input: h.txt: problem, as in { file = "h.txt", rate = 8000, length = 1000, channel = 1 }.'
