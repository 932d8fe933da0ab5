"""Validate custom rules before any work, so that an error is reported at its line in the user's file.

Compiled code checks no index, so a rule first takes a few steps in plain Python, on lists that do.
"""

import linecache
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numba.core.errors import NumbaError, NumbaWarning

from mixture.backends.recorded.stages import FilterStage
from mixture.backends.registry import BACKENDS
from mixture.graph.graph import NodeKind, SimulationGraph
from mixture.rules import Rule
from mixture.rules.compiler import RULE_FUNCTION_NAMES
from mixture.types import Indices
from sweeps.common.build_id import DEFAULT_DEVICE
from sweeps.common.errors import InputError
from sweeps.study.custom_rules import format_user_code_error

_MAX_DRY_RUN_TAPS = 32
_DRY_RUN_STEPS = 3


class _CheckedView:
    """A list that allows only what a compiled view does."""

    def __init__(self, name: str, values: Sequence[Any], *, is_writable: bool = True) -> None:
        self._name = name
        self._values = list(values)
        self._is_writable = is_writable

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, int | np.integer) or not 0 <= index < len(self):
            hint = "; `state_rows` sets its length" if self._name == "state" else ""
            raise IndexError(f"{self._name} takes integer indices from 0 to {len(self) - 1}, not {index}{hint}.")
        return self._values[index]

    def __iter__(self) -> Iterator[Any]:
        raise TypeError(f"loop over {self._name} with `for k in range(len({self._name}))`.")

    def __setitem__(self, index: Any, value: Any) -> None:
        if not self._is_writable:
            raise TypeError(f"{self._name} is shared with other stages, so it cannot be changed.")
        # The sum keeps the element complex if it was, as compiled storage does.
        self._values[index] = self[index] * 0 + value


def dry_run_rule(
    rule: type[Rule], weight_count: int, parameters: Sequence[float], member_count: int, is_complex: bool
) -> None:
    """Run a few steps of a rule in plain Python, with bounds checks.

    Args:
        rule: A custom rule.
        weight_count: The length of `w`.
        parameters: The values of its keys, with any padding.
        member_count: m, or 0 for a filter.
        is_complex: Whether the data are complex.

    Raises:
        InputError: If the rule raises an exception that compiled code would not turn into inf or NaN.
    """
    generator = np.random.default_rng(0)
    parameters = parameters[: len(rule.keys)]
    dtype = complex if is_complex else float

    def draw_normals(count: int) -> Any:
        return generator.standard_normal(2 * count if is_complex else count).view(dtype)

    try:
        with np.errstate(all="ignore"):
            w = _CheckedView("w", list(np.full(weight_count, 1 / weight_count, dtype)))
            state = _CheckedView("state", list(np.zeros(rule.compute_state_size(weight_count, parameters), dtype)))
            rule.start(w, state, *parameters)
            for error, target in draw_normals(2 * _DRY_RUN_STEPS).reshape(-1, 2):
                member_arguments: tuple[Any, ...] = ()
                if rule.reads_members:
                    member_arguments = (_CheckedView("outputs", draw_normals(member_count), is_writable=False), target)
                if rule.update:
                    u = _CheckedView("u", draw_normals(weight_count), is_writable=False)
                    rule.update(w, u, error, state, *member_arguments, *parameters)
                elif rule.gain and rule.gain(error, np.float64(1), *parameters) is None:
                    raise TypeError("`gain` must return its value.")
    except (ArithmeticError, ValueError):
        pass  # Where Python raises these, compiled code goes on with inf or NaN.
    except Exception as error:
        raise InputError(format_user_code_error(rule.origin[1], error)) from None


@contextmanager
def translate_compile_errors(rule: type[Rule], is_complex: bool) -> Iterator[None]:
    """Turn Numba's failure to compile a custom rule into a message about the user's line.

    Args:
        rule: The rule that the block compiles.
        is_complex: Whether the data are complex.

    Raises:
        InputError: In place of Numba's exception.
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NumbaWarning)
            yield
    except (NumbaError, NotImplementedError) as error:
        if not rule.digest:
            raise
        raise InputError(_explain_compile_error(str(error), rule.origin[1], is_complex)) from None


def _explain_compile_error(report: str, file_name: str, is_complex: bool) -> str:
    """Numba gives the failed types and the line only as text, with the innermost failure first."""
    match = re.search(rf'{re.escape(file_name)}(?:", line | \()(\d+)', report)
    line = linecache.getline(file_name, int(match[1])).strip() if match else ""
    location = f"{file_name}, line {match[1]} ({line})" if match else file_name
    converts_lanes_to_bool = re.search(r"bool\W*\(Lanes|<class 'bool'>.*Lanes\(|not_\W*\(Lanes", report, re.DOTALL)
    if converts_lanes_to_bool and re.search(r"\b(if|elif|while|and|or|not)\b", line):
        return (
            f"{location}: many trials run at once, so a rule cannot branch on its data. "
            "Write where(condition, a, b), and join conditions with &, | and ~."
        )
    if "Lanes(bool" in report:
        return f"{location}: a comparison is not a number. Write where(condition, a, b)."
    if "Lanes(complex128" in report and is_complex and re.search(r"[<>]|\b(max|min|sqrt|exp|log|tanh)", line):
        return f"{location}: this needs a real value, but the data are complex. Take abs(x) or real(x), of state too."
    names = ", ".join(RULE_FUNCTION_NAMES)
    return (
        f"{location}: this cannot be compiled. A rule may use arithmetic, comparisons, loops over range, abs, {names}."
    )


def validate_recorded_rule(
    rule: type[Rule], weight_count: int, parameters: Sequence[float], member_count: int, is_complex: bool
) -> None:
    """Dry-run a rule, and compile it for a given signal. A built-in rule needs no validation.

    Args:
        rule: Any rule.
        weight_count: The length of `w`.
        parameters: The values of its keys, with any padding.
        member_count: m, or 0 for a filter.
        is_complex: Whether the data are complex.

    Raises:
        InputError: If the rule fails.
    """
    if not rule.digest:
        return
    dry_run_rule(rule, _limit_dry_run_size(weight_count, member_count), parameters, member_count, is_complex)
    with translate_compile_errors(rule, is_complex):
        no_samples = np.empty(0, complex if is_complex else float)
        FilterStage(rule, parameters, np.zeros(weight_count)).process_delay_line(no_samples, no_samples, np.empty(0))


def _limit_dry_run_size(weight_count: int, member_count: int) -> int:
    return weight_count if member_count else min(weight_count, _MAX_DRY_RUN_TAPS)


def _find_extreme_custom_stages(graph: SimulationGraph) -> Iterator[int]:
    """For each custom rule, kind of stage and number field, the nodes with the extremes of its size and of each key."""
    is_complex = graph.get_signal_values("is_complex")
    for kind_nodes in (graph.filter_nodes, graph.combiner_nodes):
        for rule, mask in graph.stages[kind_nodes].group_by_rule():
            if not rule.digest:
                continue
            rule_nodes: Indices = kind_nodes[mask]
            for field_is_complex in np.unique(is_complex[rule_nodes]):
                nodes = rule_nodes[is_complex[rule_nodes] == field_is_complex]
                table = np.c_[graph.weight_counts[nodes], graph.stages.parameters[nodes]]
                yield from nodes[np.unique([table.argmin(axis=0), table.argmax(axis=0)])].tolist()


def validate_custom_rules(graph: SimulationGraph, *, is_recorded: bool = False) -> None:
    """Dry-run and compile each custom rule of a study, at the extremes of its parameters.

    Args:
        graph: The study's nodes.
        is_recorded: Whether they will run on a given signal, and not on simulated ones.

    Raises:
        InputError: If a rule fails. The message names the file and the line.
    """
    for node in _find_extreme_custom_stages(graph):
        rule = graph.stages.get_rule(node)
        parameters = graph.stages.parameters[node].tolist()
        weight_count = int(graph.weight_counts[node])
        member_count = weight_count + int(graph.is_affine[node]) if graph.kind[node] == NodeKind.COMBINER else 0
        is_complex = graph.signals[graph.signal_index[node]].is_complex
        if is_recorded:
            validate_recorded_rule(rule, weight_count, parameters, member_count, is_complex)
            continue
        dry_run_rule(rule, _limit_dry_run_size(weight_count, member_count), parameters, member_count, is_complex)
        # Every backend compiles the same source, and the driver may have no GPU.
        with translate_compile_errors(rule, is_complex):
            BACKENDS[DEFAULT_DEVICE].compile_stage(graph, node)
