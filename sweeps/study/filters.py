"""Evaluate a `[filters.NAME]` table."""

import numpy as np
import xarray as xr
from xarray import Variable

from mixture.rules import Rule
from sweeps.study.axes import MEMBER, Axes, map_labels
from sweeps.study.groups import FilterGroup, Rules
from sweeps.study.rule_parameters import evaluate_rule_parameters
from sweeps.study.settings import SettingTable

_RECORDED_EPS_FRACTION = 0.02
"""The default `eps` on a recorded input, as a fraction of the mean ‖u‖².

Recordings have pauses, in which a smaller `eps` lets the noise cause large weight errors.
"""


def build_filter_group(
    axes: Axes, name: str, table: SettingTable, rules: Rules, system_taps: Variable, input_power: Variable | None
) -> FilterGroup:
    """Evaluate a filter's table in every cell.

    Args:
        axes: The study's axes.
        name: The filter's name.
        table: Its parsed table.
        rules: The rules that the study may name.
        system_taps: The length of the system in each cell, which is the filter's default length.
        input_power: The mean power of the input in each cell if it is recorded, and otherwise None.

    Returns:
        The filter, or the family if the table has `count`.

    Raises:
        InputError: If a key is invalid.
    """
    count = None
    member_mask = None
    if "count" in table:
        count = axes.evaluate(table.get_setting("count"))
        member_mask = count > Variable(MEMBER, np.arange(count.values.max()))
    taps = axes.evaluate(table.get_setting("taps"), member_mask) if "taps" in table else None

    parameters = evaluate_rule_parameters(axes, table, rules, is_mixture=False, member_mask=member_mask)
    if taps is not None:
        parameters["taps"] = taps
    if count is not None:
        parameters["count"] = count
    if input_power is not None and "eps" in parameters and "eps" not in table:
        recorded_eps = _RECORDED_EPS_FRACTION * parameters.get("taps", system_taps) * input_power
        parameters["eps"] = _select_default_eps(parameters["rule"], rules, parameters["eps"], recorded_eps)
    return FilterGroup(name, parameters, member_mask)


def _select_default_eps(
    rule_labels: Variable, rules: Rules, declared_eps: Variable, recorded_eps: Variable
) -> Variable:
    """Use `recorded_eps`, except in the cells of a rule whose `eps` is not a term of ‖u‖², such as a custom rule."""
    keeps_default = map_labels(rule_labels, {label: _has_fixed_eps(rule) for label, rule in rules.items()})
    if keeps_default.values.all():
        return declared_eps
    if not keeps_default.values.any():
        return recorded_eps
    eps: Variable = xr.where(keeps_default, declared_eps, recorded_eps)
    return eps


def _has_fixed_eps(rule: type[Rule]) -> bool:
    return not rule.has_energy_eps and any(spec.name == "eps" for spec in rule.keys)
