"""Evaluate the `rule` of a filter or mixture, and the keys that its rules declare."""

import numpy as np
from xarray import Variable

from mixture.types import ParameterSpec
from sweeps.common.errors import InputError, format_suggestion
from sweeps.schema.cube_info import STRUCTURAL_KEYS
from sweeps.study.axes import Axes, map_labels
from sweeps.study.groups import Rules
from sweeps.study.settings import SettingTable
from sweeps.study.shapes import build_missing_key_error
from sweeps.study.values import validate_values


def evaluate_rule_parameters(
    axes: Axes, table: SettingTable, rules: Rules, *, is_mixture: bool, member_mask: Variable | None = None
) -> dict[str, Variable]:
    """Evaluate `rule`, and every key that the rule of any cell declares.

    Args:
        axes: The study's axes.
        table: The table of the filter or mixture.
        rules: The rules that the study may name.
        is_mixture: Whether the table is a mixture's. This selects the defaults and allows mixture-only rules.
        member_mask: For a family of filters, whether each member exists.

    Returns:
        The values by key, `rule` first, with defaults applied.

    Raises:
        InputError: If a key is missing, out of a selected rule's bounds, or not used by any selected rule.
    """
    if "rule" not in table:
        raise build_missing_key_error(table.key_path, "rule", format_suggestion("", rules))
    rule_labels = axes.evaluate(table.get_setting("rule"), member_mask)
    selected_rules = {label: rules[label] for label in rule_labels.values.flat}

    specs_by_key: dict[str, dict[str, ParameterSpec]] = {}
    for label, rule in selected_rules.items():
        if (rule.is_convex or rule.reads_members) and not is_mixture:
            raise InputError(
                f"{table.key_path}.rule: {label} works on the outputs of filters, so it is for mixtures only."
            )
        for spec in rule.keys:
            specs_by_key.setdefault(spec.name, {})[label] = spec
    for key, setting in table.settings.items():
        if key not in specs_by_key and key not in STRUCTURAL_KEYS:
            raise InputError(
                f"{setting.key_path}: {' or '.join(selected_rules)} does not use this key. "
                f"Allowed: {', '.join(specs_by_key)}."
            )

    parameters = {"rule": rule_labels}
    for key, specs_by_rule in specs_by_key.items():
        defaults = {label: spec.get_default(mixture=is_mixture) for label, spec in specs_by_rule.items()}
        if key not in table:
            _check_defaults_exist(table.key_path, key, defaults)
        first_default = next(iter(defaults.values()))
        if key not in table and len(set(defaults.values())) > 1:
            # A rule that does not declare the key ignores its value.
            defaults = dict.fromkeys(selected_rules, first_default) | defaults
            parameters[key] = map_labels(rule_labels, defaults).astype(float)
            continue
        setting = table.get_setting(key, first_default)
        parameters[key] = axes.evaluate(setting, member_mask)
        _check_bounds(setting.key_path, parameters[key], rule_labels, specs_by_rule)
    return parameters


def _check_defaults_exist(table_path: str, key: str, defaults_by_rule: dict[str, float | None]) -> None:
    for label, default in defaults_by_rule.items():
        if default is None:
            raise build_missing_key_error(table_path, key, f"{label} needs it.")


def _check_bounds(
    key_path: str, parameter: Variable, rule_labels: Variable, specs_by_rule: dict[str, ParameterSpec]
) -> None:
    """Check a parameter against each rule's bounds, in the cells that select that rule."""
    shares_axis = not set(rule_labels.dims).isdisjoint(parameter.dims)
    for label, spec in specs_by_rule.items():
        values = parameter.where(rule_labels == label).values if shares_axis else parameter.values
        validate_values(key_path, values[~np.isnan(values)], spec)
