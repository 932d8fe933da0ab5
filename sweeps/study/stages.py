"""Validate a single filter or mixture outside a study, with the same checks and messages."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from xarray import Variable

from mixture.graph.stages import CombinerOptions
from mixture.rules import Rule
from sweeps.common.errors import InputError
from sweeps.study.assets import StudyAssets
from sweeps.study.axes import Axes
from sweeps.study.filters import build_filter_group
from sweeps.study.groups import FilterGroup, Group, Rules
from sweeps.study.keys import build_rule_key_types, collect_rules
from sweeps.study.mixtures import build_mixture_group
from sweeps.study.parser import parse_filter, parse_mixture
from sweeps.study.settings import SettingTable
from sweeps.study.toml_types import to_toml_types


@dataclass(frozen=True)
class FilterSpec:
    """One validated filter.

    Attributes:
        rule: The adaptation rule.
        parameters: The rule's parameters, in the order of `rule.keys`.
        taps: The filter's length.
    """

    rule: type[Rule]
    parameters: tuple[float, ...]
    taps: int


@dataclass(frozen=True)
class MixtureSpec:
    """One validated mixture, without its members.

    Attributes:
        rule: The adaptation rule.
        parameters: The rule's parameters, in the order of `rule.keys`.
        is_affine: Whether the weights sum to 1, by the constraint or because the rule is convex.
        options: The initial weights and the clip limits.
    """

    rule: type[Rule]
    parameters: tuple[float, ...]
    is_affine: bool
    options: CombinerOptions


def resolve_filter_spec(table: Mapping[str, Any]) -> FilterSpec:
    """Validate the keys of one filter.

    Args:
        table: The keys of a `[filters.NAME]` table, as Python or NumPy values. It must include `taps`.

    Returns:
        The filter, with defaults applied.

    Raises:
        InputError: If a key is invalid or has several values.
    """
    raw_table, rules = _load_rules(table)
    parsed_table = parse_filter("filter", raw_table, build_rule_key_types(rules))
    axes = _build_empty_axes(parsed_table)
    group = build_filter_group(axes, "filter", parsed_table, rules, system_taps=Variable((), 1), input_power=None)
    rule, parameters = _get_rule(group, rules)
    return FilterSpec(rule, parameters, int(group.parameters["taps"].values.item()))


def resolve_mixture_spec(table: Mapping[str, Any], member_count: int) -> MixtureSpec:
    """Validate the keys of one mixture.

    Args:
        table: The keys of a `[mixtures.NAME]` table other than `of` and `m`, as Python or NumPy values.
        member_count: The number of members.

    Returns:
        The mixture, with defaults applied.

    Raises:
        InputError: If a key is invalid or has several values, or `member_count` is out of range.
    """
    raw_table, rules = _load_rules(table)
    parsed_table = parse_mixture("mixture", raw_table, build_rule_key_types(rules)).table
    inputs = [FilterGroup(f"filter{index}", {}, None) for index in range(member_count)]
    group = build_mixture_group(_build_empty_axes(parsed_table), "mixture", parsed_table, rules, inputs)
    rule, parameters = _get_rule(group, rules)
    (options,), _ = group.build_combiner_options({})
    return MixtureSpec(rule, parameters, bool(group.is_affine(rules).values.item()), options)


def _load_rules(table: Mapping[str, Any]) -> tuple[dict[str, Any], Rules]:
    """Return `table` in TOML's types, and the built-in rules with any custom rule that it names."""
    raw_table = to_toml_types(table)
    assets = StudyAssets(Path.cwd()).inline_assets({"filters": {"stage": raw_table}})
    return raw_table, collect_rules(assets.rules)


def _build_empty_axes(table: SettingTable) -> Axes:
    """Return the axes to evaluate `table` with, after checking that it defines none."""
    axes = Axes(table.settings.values())
    if axes.labels or "count" in table:
        raise InputError("give each key one value. To sweep, use `sweeps.apply`.")
    return axes


def _get_rule(group: Group, rules: Rules) -> tuple[type[Rule], tuple[float, ...]]:
    """Return the rule of a group that has one cell, and the rule's parameters."""
    rule = rules[group.parameters["rule"].values.item()]
    return rule, tuple(float(group.parameters[spec.name].values.item()) for spec in rule.keys)
