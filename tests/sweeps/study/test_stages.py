"""Validating one filter, one mixture or the systems without a whole study."""

import numpy as np
import pytest

from mixture.rules import RULES
from sweeps import InputError
from sweeps.schema.cube_info import STRUCTURAL_KEYS
from sweeps.study.document import get_max_system_taps, load_raw_study
from sweeps.study.keys import FILTER_KEYS, MIXTURE_KEYS
from sweeps.study.stages import FilterSpec, resolve_filter_spec, resolve_mixture_spec


def test_filter_spec_omitted_key_takes_its_default():
    spec = resolve_filter_spec({"rule": "NLMS", "taps": np.int64(4), "mu": 0.5})
    assert spec == FilterSpec(RULES["nlms"], (0.5, 1e-6), 4)


def test_mixture_spec_convex_rule_is_affine_and_keeps_its_options():
    table = {"rule": "convex", "mu": 1, "constraint": "unconstrained", "start": np.array([0.9, 0.1])}
    spec = resolve_mixture_spec(table, 2)
    assert spec.is_affine
    assert spec.options.start == (0.9, 0.1)


@pytest.mark.parametrize("keys", [{"mu": [0.1, 0.2]}, {"mu": {"log": [0.1, 1], "num": 2}}, {"mu": 0.1, "count": 2}])
def test_filter_spec_with_several_values_is_refused(keys):
    with pytest.raises(InputError, match="give each key one value"):
        resolve_filter_spec({"rule": "lms", "taps": 4} | keys)


def test_mixture_spec_with_one_member_is_refused():
    with pytest.raises(InputError, match="needs at least 2 filters, but has 1"):
        resolve_mixture_spec({"rule": "lms", "mu": 0.1}, 1)


@pytest.mark.parametrize(
    "system", [[1, 2, 3], [[1], [1, 2, 3]], [1j, 2, 3], {"along": "room", "values": [[1, 2, 3], [1]]}]
)
def test_max_system_taps_any_form_gives_the_longest(system):
    assert get_max_system_taps(load_raw_study({"signal": {"system": system}})) == 3


def test_structural_keys_of_the_cube_equal_those_of_the_study():
    assert set(STRUCTURAL_KEYS) == {"rule", "of", *FILTER_KEYS, *MIXTURE_KEYS}
