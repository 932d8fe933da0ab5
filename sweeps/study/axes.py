"""A study's axes, and the evaluation of its settings as labeled arrays over them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xarray import Variable

from mixture.types import ParameterSpec
from sweeps.common.errors import InputError, format_suggestion
from sweeps.study import limits
from sweeps.study.expressions import Expression
from sweeps.study.forms import Along, Scalar, Sweep, Text
from sweeps.study.settings import Setting
from sweeps.study.values import check_distinct, format_value, is_number, round_labels, validate_values

MEMBER = "member"
"""The dimension of a family of filters."""

MEMBER_INDEX = "i"
"""The name of `MEMBER` in expressions and for `along`."""

_Scope = Mapping[str, NDArray[Any]]
"""The labels of the axes that a setting may refer to, by name."""


class Axes:
    """The axes of a study. All are known before any setting is evaluated, so a setting may refer to a later one.

    Args:
        settings: Every setting of the study. Each list or range makes an axis, in this order.
        probes: For some axes, values that replace their labels and that may vary along other axes.

    Attributes:
        labels: The labels of each axis, [label], by name.
        key_paths: The dotted key that defines each axis.
        used_names: The axes that the settings evaluated so far depend on.
        along_names: Those of them that a setting follows with `along`.

    Raises:
        InputError: If an axis has an invalid or repeated label, two axes have one name, or there are too many.
    """

    def __init__(self, settings: Iterable[Setting], probes: Mapping[str, Variable] | None = None) -> None:
        self.labels: dict[str, NDArray[Any]] = {}
        self.key_paths: dict[str, str] = {}
        self.used_names: set[str] = set()
        self.along_names: set[str] = set()
        self._probes = probes or {}
        self._constants: dict[str, float] = {}
        for setting in settings:
            form = setting.form
            if isinstance(form, Sweep):
                self._add_axis(setting, form)
            elif isinstance(form, Scalar) and is_number(form.root) and setting.objects_by_label is None:
                self._constants[setting.name] = float(form.root)

    def _add_axis(self, setting: Setting, sweep: Sweep) -> None:
        key_path = setting.key_path
        if setting.name in self.labels:
            raise InputError(
                f"{key_path}: this makes an axis {setting.name!r}, but there is one already. Rename one of them."
            )
        if len(self.labels) == limits.MAX_AXES:
            raise InputError(
                f"{key_path}: a study may have at most {limits.MAX_AXES} axes. Give some keys a single value."
            )
        labels = sweep.to_array()
        if setting.constraint is not None:
            labels = validate_values(key_path, labels, setting.constraint)
        check_distinct(key_path, labels)
        self.labels[setting.name] = labels
        self.key_paths[setting.name] = key_path

    def evaluate(self, setting: Setting, member_mask: Variable | None = None) -> Variable:
        """Compute the value of a setting in every cell, and validate it.

        Args:
            setting: A setting of this study, or a default.
            member_mask: For a key of a family of filters, whether each member exists; bool over `MEMBER` and the axes
                of `count`.

        Returns:
            The values over only the axes that they depend on. A number is NaN for a member that does not exist.
            For a setting of objects, the values are labels.

        Raises:
            InputError: If the setting refers to an unknown axis, or a value violates its constraint.
        """
        if setting.constraint is None:
            return self._evaluate_object_labels(setting)
        scope = self.labels
        if member_mask is not None:
            scope = scope | {MEMBER_INDEX: np.arange(member_mask.sizes[MEMBER])}
        variable = self._evaluate_form(setting, scope)
        if member_mask is None or MEMBER not in variable.dims or not isinstance(setting.constraint, ParameterSpec):
            return variable.copy(data=validate_values(setting.key_path, variable.values, setting.constraint))
        # An expression need not be valid for the members past the count.
        masked: Variable = variable.where(member_mask)
        existing_values = masked.values[broadcast_parameter(member_mask, dict(masked.sizes))]
        validate_values(setting.key_path, existing_values, setting.constraint)
        return masked

    def _evaluate_object_labels(self, setting: Setting) -> Variable:
        form = setting.form
        if isinstance(form, Along):
            return self._evaluate_along(setting.key_path, form, self.labels)
        if isinstance(form, Sweep):
            self.used_names.add(setting.name)
            return Variable(setting.name, self.labels[setting.name])
        assert isinstance(form, Scalar)
        return Variable((), form.to_array())

    def _evaluate_form(self, setting: Setting, scope: _Scope) -> Variable:
        key_path = setting.key_path
        name = setting.name
        form = setting.form
        if isinstance(form, Sweep) or (isinstance(form, Text) and form.root == name and name in scope):
            return self._use_axis(key_path, name, scope)
        if name in self.labels:
            raise InputError(f'{key_path}: [axes] also has {name!r}. Write "{name}" here, or rename that axis.')
        if isinstance(form, Along):
            return self._evaluate_along(key_path, form, scope)
        if isinstance(form, Scalar):
            return Variable((), form.to_array())
        if form.root in scope:
            return self._use_axis(key_path, form.root, scope)
        if isinstance(setting.constraint, ParameterSpec):
            return self._evaluate_expression(key_path, form.root, scope)
        return Variable((), np.array(form.root, object))

    def _use_axis(self, key_path: str, name: Any, scope: _Scope) -> Variable:
        """Return the values of the axis `name`, and record that it is used."""
        if not isinstance(name, str) or name not in scope:
            raise InputError(f"{key_path}: {format_value(name)} is not an axis. {format_suggestion(name, scope)}")
        self.used_names.add(name)
        if name in self._probes:
            return self._probes[name]
        return Variable(MEMBER if name == MEMBER_INDEX else name, scope[name])

    def _evaluate_along(self, key_path: str, form: Along, scope: _Scope) -> Variable:
        axis = self._use_axis(f"{key_path}.along", form.along, scope)
        values = form.values.to_array()
        if len(values) != axis.size:
            raise InputError(f"{key_path}.values: there are {len(values)}, but {form.along!r} has {axis.size} labels.")
        self.along_names.add(form.along)
        return Variable(axis.dims, values)

    def _evaluate_expression(self, key_path: str, text: str, scope: _Scope) -> Variable:
        expression = Expression(key_path, text)
        operands = {name: self._get_operand(key_path, name, scope) for name in expression.names}
        limits.check_cell_count(key_path, collect_sizes(operands.values()), limits.MAX_EXPRESSION_CELLS)
        result = expression.evaluate(operands)
        variable = result if isinstance(result, Variable) else Variable((), result)
        return variable.copy(data=round_labels(variable.values))

    def _get_operand(self, key_path: str, name: str, scope: _Scope) -> Variable:
        if name not in scope:
            if name in self._constants:
                return Variable((), self._constants[name])
            suggestion = format_suggestion(name, [*scope, *self._constants])
            raise InputError(f"{key_path}: {name!r} is neither an axis nor a key with a single number. {suggestion}")
        axis = self._use_axis(key_path, name, scope)
        if axis.dtype == object:
            raise InputError(
                f'{key_path}: the axis {name!r} holds strings. Write {{ along = "{name}", values = [...] }}.'
            )
        return axis.astype(float)


def collect_sizes(parameters: Iterable[Variable]) -> dict[str, int]:
    """Find the axes that some parameters depend on.

    Args:
        parameters: Labeled arrays over a study's axes.

    Returns:
        The length of each of those axes, in order of first appearance.
    """
    sizes = {}
    for parameter in parameters:
        for axis, size in parameter.sizes.items():
            sizes[str(axis)] = size
    return sizes


def broadcast_parameter(parameter: Variable, sizes: dict[Any, int]) -> NDArray[Any]:
    """Repeat a parameter over a grid, without copying it.

    Args:
        parameter: A labeled array.
        sizes: The length of each axis of the grid, in order. They include the axes of `parameter`.

    Returns:
        A read-only view whose shape is `sizes.values()`.
    """
    order = [parameter.dims.index(axis) for axis in sizes if axis in parameter.dims]
    shape = [size if axis in parameter.dims else 1 for axis, size in sizes.items()]
    return np.broadcast_to(parameter.values.transpose(order).reshape(shape), tuple(sizes.values()))


def map_labels(labels: Variable, values_by_label: Mapping[Any, Any]) -> Variable:
    """Replace each label of a parameter by a number or a boolean.

    Args:
        labels: A labeled array of labels.
        values_by_label: The replacement of each label that occurs.

    Returns:
        The replacements, over the axes of `labels`.
    """
    values = [values_by_label[label] for label in labels.values.ravel().tolist()]
    return labels.copy(data=np.reshape(values, labels.shape))
