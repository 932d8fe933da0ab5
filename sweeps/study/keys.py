"""The type of every key that may be an axis, for each table of a study.

A rule declares its own keys in `Rule.keys`, and a signal component in `mixture.signals.registry`. This module adds
those that any filter or mixture has.
"""

import math
from collections.abc import Mapping
from functools import partial

from mixture.rules import RULES
from mixture.signals.keys import MAX_TAPS, SignalKey, ValueType
from mixture.types import ParameterSpec
from sweeps.common.errors import InputError
from sweeps.schema.cube_info import STRUCTURAL_KEYS
from sweeps.study import limits
from sweeps.study.combiner_options import OPTION_KEYS
from sweeps.study.groups import Rules
from sweeps.study.settings import KeyType, ObjectType
from sweeps.study.signal_values import SampleParser, parse_input_filter

FILTER_KEYS: dict[str, KeyType] = {
    "taps": ParameterSpec("taps", least=1, most=MAX_TAPS, whole=True),
    "count": ParameterSpec("count", least=1, most=limits.MAX_FAMILY_SIZE, whole=True),
}
"""The keys of a filter, besides `rule` and the rule's keys."""

MIXTURE_KEYS: dict[str, KeyType] = {
    "constraint": ("affine", "unconstrained"),
    "m": ParameterSpec("m", least=2, most=limits.MAX_MEMBERS, whole=True),
    **OPTION_KEYS,
}
"""The keys of a mixture, besides `of`, `rule` and the rule's keys."""


def collect_rules(custom_rules: Rules) -> Rules:
    """Add a study's custom rules to the built-in ones.

    Args:
        custom_rules: The custom rules, by label.

    Returns:
        All rules that the study may name, by label.

    Raises:
        InputError: If a custom rule declares a key that every filter or mixture has.
    """
    for label, rule in custom_rules.items():
        for spec in rule.keys:
            if spec.name in STRUCTURAL_KEYS:
                raise InputError(f"{label}: a study has another use for `{spec.name}`. Rename this key.")
    return RULES | custom_rules


def build_rule_key_types(rules: Rules) -> dict[str, KeyType]:
    """Merge the keys of some rules into one table.

    Args:
        rules: The rules that the study may name.

    Returns:
        The type of `rule` and of every key of any rule. The numbers are unbounded, since their bounds depend on each
        cell's rule. A key is a whole number only if it is one in every rule.
    """
    is_whole_by_key: dict[str, bool] = {}
    for rule in rules.values():
        for spec in rule.keys:
            is_whole_by_key[spec.name] = spec.whole and is_whole_by_key.get(spec.name, True)
    specs = {key: ParameterSpec(key, least=-math.inf, whole=is_whole) for key, is_whole in is_whole_by_key.items()}
    return {"rule": tuple(rules), **specs}


def build_signal_key_types(signal_keys: Mapping[str, SignalKey], sample_parser: SampleParser) -> dict[str, KeyType]:
    """Derive the types of signal keys from their declarations.

    Args:
        signal_keys: A table of `mixture.signals.registry`.
        sample_parser: The study's parser of systems and recordings.

    Returns:
        The type of each key.
    """
    return {name: _build_signal_key_type(key, sample_parser) for name, key in signal_keys.items()}


def _build_signal_key_type(key: SignalKey, sample_parser: SampleParser) -> KeyType:
    match key.value_type:
        case ValueType.NUMBER:
            assert key.spec is not None
            return key.spec
        case ValueType.CHOICE:
            return key.choices
        case ValueType.SYSTEM:
            return ObjectType(sample_parser.parse_system)
        case ValueType.INPUT_FILTER:
            return ObjectType(parse_input_filter)
        case ValueType.RECORDING | ValueType.CHOICE_OR_RECORDING:
            return ObjectType(partial(sample_parser.parse_recording, choices=key.choices))
