"""Evaluate a `[mixtures.NAME]` table, and select the mixture's members in each cell."""

from collections.abc import Mapping, Sequence

import numpy as np
from xarray import Variable

from sweeps.common.errors import InputError, format_suggestion
from sweeps.study import limits
from sweeps.study.axes import Axes, broadcast_parameter, collect_sizes
from sweeps.study.combiner_options import OPTION_KEYS, check_options
from sweeps.study.groups import FilterGroup, Group, Member, MixtureGroup, Rules
from sweeps.study.rule_parameters import evaluate_rule_parameters
from sweeps.study.settings import SettingTable


def build_mixture_group(
    axes: Axes, name: str, table: SettingTable, rules: Rules, inputs: Sequence[FilterGroup]
) -> MixtureGroup:
    """Evaluate a mixture's table in every cell.

    Args:
        axes: The study's axes.
        name: The mixture's name.
        table: Its parsed table.
        rules: The rules that the study may name.
        inputs: The groups that supply its members, in order.

    Returns:
        The mixture.

    Raises:
        InputError: If a key is invalid, or any cell has too few or too many members.
    """
    parameters = evaluate_rule_parameters(axes, table, rules, is_mixture=True)
    parameters["constraint"] = axes.evaluate(table.get_setting("constraint", "affine"))
    for key in OPTION_KEYS:
        if key in table:
            parameters[key] = axes.evaluate(table.get_setting(key))
    parameters["m"] = _evaluate_member_count(axes, table, inputs)
    mixture = MixtureGroup(name, parameters, _select_members(inputs, parameters["m"]))
    _check_options(table.key_path, mixture, rules)
    return mixture


def find_inputs(key_path: str, names: Sequence[str] | None, candidates: Mapping[str, FilterGroup]) -> list[FilterGroup]:
    """Look up the groups that a mixture's `of` names.

    Args:
        key_path: The dotted key of the mixture's table.
        names: The value of `of`, or None if the table has none.
        candidates: The groups that may supply members, by name.

    Returns:
        The named groups in order, or by default all candidates.

    Raises:
        InputError: If a name is not a candidate.
    """
    if names is None:
        return list(candidates.values())
    for name in names:
        if name not in candidates:
            raise InputError(f"{key_path}.of: there is no filter {name!r}. {format_suggestion(name, candidates)}")
    return [candidates[name] for name in names]


def _get_output_count(group: Group) -> Variable:
    """Return the number of members that `group` supplies in each cell."""
    return group.parameters.get("count", Variable((), 1))


def _evaluate_member_count(axes: Axes, table: SettingTable, inputs: Sequence[Group]) -> Variable:
    """Return `m` in each cell. By default it is the number of outputs of `inputs`."""
    key_path = table.key_path
    available_count = sum(map(_get_output_count, inputs), Variable((), 0))
    if available_count.values.min() < 2:
        raise InputError(f"{key_path}: a mixture needs at least 2 filters, but has {available_count.values.min()}.")
    member_count = axes.evaluate(table.get_setting("m")) if "m" in table else available_count
    excess = member_count - available_count
    if excess.values.max() > 0:
        worst_cell = dict(zip(excess.dims, np.unravel_index(excess.values.argmax(), excess.shape), strict=True))
        requested = int(member_count.isel(worst_cell, missing_dims="ignore"))
        available = int(available_count.isel(worst_cell, missing_dims="ignore"))
        raise InputError(
            f"{key_path}.m: {requested} is more than the {available} filters to mix. Lower it, or add filters."
        )
    if member_count.values.max() > limits.MAX_MEMBERS:
        raise InputError(
            f"{key_path}: {member_count.values.max()} members is past the limit of {limits.MAX_MEMBERS}. "
            "Set `m` or `of`."
        )
    return member_count


def _select_members(inputs: Sequence[FilterGroup], member_count: Variable) -> list[Member]:
    """Return the outputs of `inputs` that are among the first `member_count` in any cell."""
    members = []
    offset = Variable((), 0)
    for group in inputs:
        output_count = _get_output_count(group)
        for index in range(min(output_count.values.max(), limits.MAX_MEMBERS)):
            output_index = offset + index
            is_member = (index < output_count) & (output_index < member_count)
            if not is_member.values.any():
                continue
            output_indices = broadcast_parameter(output_index, dict(is_member.sizes))
            position = is_member.copy(data=np.where(is_member.values, output_indices, -1))
            if group.member_mask is None:
                members.append(Member(group.name, group, None, position))
            else:
                members.append(Member(f"{group.name}[{index}]", group, index, position))
        offset = offset + output_count
    return members


def _check_options(key_path: str, mixture: MixtureGroup, rules: Rules) -> None:
    """Check `start` and `clip` once for each distinct combination with the member count and the constraint."""
    option_parameters = [mixture.parameters[key] for key in OPTION_KEYS if key in mixture.parameters]
    if not option_parameters:
        return
    properties = [mixture.parameters["m"], mixture.is_affine(rules), mixture.is_convex(rules)]
    sizes = collect_sizes([*properties, *option_parameters])
    limits.check_cell_count(key_path, sizes, limits.MAX_SIGNALS)
    options, option_indices = mixture.build_combiner_options(sizes)
    columns = [broadcast_parameter(parameter, sizes).ravel().tolist() for parameter in properties]
    for option_index, member_count, is_affine, is_convex in set(zip(option_indices.tolist(), *columns, strict=True)):
        check_options(key_path, options[option_index], member_count, is_affine, is_convex)
