"""Load a custom rule from its source. A loaded rule is pickled as that source, which is how workers receive it."""

import ast
import copyreg
import hashlib
import inspect
import linecache
import math
import sys
import types
from collections.abc import Sequence
from typing import Any

from mixture.jit.compiler import jit_inline, synchronized_cache
from mixture.rules.contract import Rule
from mixture.types import ParameterSpec

_LEADING_ARGUMENTS = {"gain": ("e", "energy"), "update": ("w", "u", "e", "state")}
_MEMBER_ARGUMENTS = ["outputs", "target"]
_ALLOWED_PACKAGES = {"mixture", "numba", "numpy", "scipy", *sys.stdlib_module_names}

_THEORY_ATTRIBUTES = ("mixture_gain", "step_bound", "compute_dynamics")
"""A custom rule has the defaults of these, because the theory of a built-in rule does not hold for a subclass."""


class RuleError(Exception):
    """The source of a custom rule does not follow the `Rule` contract."""


class _CustomRuleType(type):
    """The metaclass of loaded rules, for which pickling by source is registered."""

    origin: tuple[str, str, str]


def compute_rule_digest(source: str, name: str) -> str:
    """Compute the digest that identifies a custom rule. Node hashes include it, so it must never change.

    Args:
        source: The text of the rule's file.
        name: The name of the rule's class.

    Returns:
        A hexadecimal SHA-256 digest.
    """
    return hashlib.sha256(f"{name} {source}".encode()).hexdigest()


@synchronized_cache
def load_rule(source: str, file: str, name: str) -> type[Rule]:
    """Execute the source of a custom rule, and validate the rule's declaration.

    Args:
        source: The text of the rule's file. Any exception that it raises is propagated.
        file: The file name to show in error messages and tracebacks. The file is not read.
        name: The name of the rule's class.

    Returns:
        A subclass of that class, with `keys`, `reads_members`, `digest` and `origin` set.

    Raises:
        RuleError: `source` imports a package that is not allowed, has no rule `name`, or declares it incorrectly.
    """
    declared_class = _find_rule_class(_execute_module(source, file), file, name)
    function_names = [function_name for function_name in _LEADING_ARGUMENTS if getattr(declared_class, function_name)]
    if len(function_names) != 1:
        raise RuleError(f"{name} needs either `gain(e, energy, …)` or `update(w, u, e, state, …)`, and not both.")
    function = getattr(declared_class, function_names[0])
    location = f"{file}, line {function.__code__.co_firstlineno}"
    keys, reads_members = _parse_signature(function, function_names[0], location)
    if "keys" in vars(declared_class):
        _validate_declared_keys(declared_class.keys, [key.name for key in keys], location)
        keys = tuple(declared_class.keys)
    attributes = {attribute: vars(Rule)[attribute] for attribute in _THEORY_ATTRIBUTES}
    attributes |= {
        "keys": keys,
        "reads_members": reads_members,
        "digest": compute_rule_digest(source, name),
        "origin": (source, file, name),
    }
    rule: Any = _CustomRuleType(name, (declared_class,), attributes)
    return rule  # type: ignore[no-any-return]


def make_rule_stub(source: str, name: str, keys: Sequence[ParameterSpec], *, is_convex: bool) -> type[Rule]:
    """Make a stand-in for a custom rule without executing its source.

    Args:
        source: The text of the rule's file.
        name: The name of the rule's class.
        keys: The keys that the rule declared when it was stored.
        is_convex: The rule's `is_convex` at that time.

    Returns:
        A rule that is sufficient to find and analyze stored results, but cannot be simulated.
    """
    attributes = {"keys": tuple(keys), "digest": compute_rule_digest(source, name), "is_convex": is_convex}
    return type(name, (Rule,), attributes)


@synchronized_cache
def _execute_module(source: str, file: str) -> types.ModuleType:
    """Execute `source` as a new module, and make its functions callable from kernels."""
    _validate_imports(source, file)
    # The name is unique because Numba's cache finds a function again by the name of its module.
    module = types.ModuleType(f"sweeps_rule_{compute_rule_digest(source, file)[:16]}")
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    sys.modules[module.__name__] = module
    exec(compile(source, file, "exec"), module.__dict__)
    for value in module.__dict__.values():
        if isinstance(value, types.FunctionType) and value.__module__ == module.__name__:
            jit_inline(value)
    return module


def _validate_imports(source: str, file: str) -> None:
    for node in ast.walk(ast.parse(source, file)):
        if isinstance(node, ast.Import):
            module_names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module_names = [node.module or "."]
        else:
            continue
        for module_name in module_names:
            if module_name.partition(".")[0] not in _ALLOWED_PACKAGES:
                raise RuleError(
                    f"{file}, line {node.lineno}: a rule cannot import {module_name}, because an edit to that module "
                    "would not invalidate stored results, and workers may not have it. "
                    "Move the code that the rule needs into this file."
                )


def _find_rule_class(module: types.ModuleType, file: str, name: str) -> type[Rule]:
    rules = {key: value for key, value in vars(module).items() if inspect.isclass(value) and issubclass(value, Rule)}
    if name not in rules:
        defined_names = [key for key, rule in rules.items() if rule.__module__ == module.__name__]
        raise RuleError(f"{file} has no `class {name}(Rule)`. Its rules: {', '.join(defined_names) or 'none'}.")
    return rules[name]


def _parse_signature(function: Any, function_name: str, location: str) -> tuple[tuple[ParameterSpec, ...], bool]:
    """Return the keys that the arguments of `gain` or `update` imply, and whether it takes `outputs, target`."""
    leading_names = _LEADING_ARGUMENTS[function_name]
    leading_text = ", ".join(leading_names)
    arguments = list(inspect.signature(function).parameters.values())
    if tuple(argument.name for argument in arguments[: len(leading_names)]) != leading_names:
        raise RuleError(
            f"{location}: write {function_name}({leading_text}, …), with exactly these arguments first, and no `self`."
        )
    arguments = arguments[len(leading_names) :]
    reads_members = function_name == "update" and [argument.name for argument in arguments[:2]] == _MEMBER_ARGUMENTS
    if reads_members:
        arguments = arguments[2:]
    keys = []
    for argument in arguments:
        if argument.name in _MEMBER_ARGUMENTS or argument.kind != argument.POSITIONAL_OR_KEYWORD:
            raise RuleError(
                f"{location}: the argument `{argument.name}` is not valid here. After {leading_text}, write one "
                "ordinary argument for each key. Only `update` may take `outputs, target`: both, before the keys."
            )
        default = None if argument.default is argument.empty else argument.default
        if not isinstance(default, int | float | None):
            raise RuleError(f"{location}: the default of the key `{argument.name}` must be a number, not {default!r}.")
        keys.append(ParameterSpec(argument.name, default, least=-math.inf))
    return tuple(keys), reads_members


def _validate_declared_keys(keys: object, argument_names: list[str], location: str) -> None:
    if not isinstance(keys, tuple | list) or [getattr(key, "name", None) for key in keys] != argument_names:
        raise RuleError(f"{location}: `keys` must be a tuple with a Key for each of {argument_names}, in that order.")


copyreg.pickle(_CustomRuleType, lambda rule: (load_rule, rule.origin))  # type: ignore[arg-type, return-value]
