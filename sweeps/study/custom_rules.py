"""Decide which source of a custom rule may run, and load it.

A study's table `[rules."FILE.py:Name"]` embeds the rule's `source`, the `file` that it came from, and its declaration:
`keys` and `convex`. A file that a study names runs without a flag. Embedded source may be anyone's, so it needs one.
"""

import os.path
import traceback
from collections.abc import Collection
from pathlib import Path
from typing import Any

from mixture.rules import Rule
from mixture.rules.loader import RuleError, compute_rule_digest, load_rule, make_rule_stub
from mixture.types import ParameterSpec
from sweeps.common.errors import InputError


def select_source(
    label: str, table: dict[str, Any], study_directory: Path, trusted_digests: Collection[str], trust_rules: bool
) -> dict[str, Any]:
    """Choose the source to run for a rule, without running any.

    Args:
        label: The rule as the study names it, "FILE.py:Name".
        table: The study's table for `label`; empty if it has none.
        study_directory: The directory that relative paths start from.
        trusted_digests: Digests of rules that the user has already loaded. Their embedded source is used as it is.
        trust_rules: Whether any other embedded source may run.

    Returns:
        A table with `source` and, if known, the absolute path of its `file`.

    Raises:
        InputError: The embedded source is not trusted, or differs from a file that the study names.
    """
    named_file, _, class_name = label.rpartition(":")
    if not named_file.lower().endswith(".py"):
        raise InputError(f'rule: write a custom rule as "FILE.py:ClassName", not {label!r}.')
    original_file = table.get("file", named_file)
    if not isinstance(original_file, str) or not original_file.lower().endswith(".py"):
        raise InputError(f'rules."{label}".file: expected the path of a .py file.')
    named_path = _locate_file(study_directory, named_file)
    original_path = _locate_file(study_directory, original_file)
    if "source" not in table:
        return {"file": str(original_path), "source": _read_source(original_path)}
    source = table["source"]
    if not isinstance(source, str):
        raise InputError(f'rules."{label}".source: expected Python source in quotes.')
    selected: dict[str, Any] = {key: table[key] for key in ("file", "source") if key in table}
    if compute_rule_digest(source, class_name) in trusted_digests:
        return selected
    existing_paths = [path for path in (named_path, original_path) if os.path.isfile(path)]  # noqa: PTH113
    for path in existing_paths:
        if _read_source(path) != source:
            raise InputError(
                f'rule: {path} differs from the source embedded in [rules."{label}"]. To run the file, remove `source` '
                f"from that table and set file = '{path}' in it. To run the embedded source, move the file away and "
                "pass --trust-rules (trust_rules=True in Python)."
            )
    if not trust_rules and named_path not in existing_paths:
        raise InputError(
            f'rule: {label} would run the Python source embedded in [rules."{label}"]. '
            "Read it, and if you trust it, pass --trust-rules (trust_rules=True in Python)."
        )
    return selected


def _locate_file(study_directory: Path, file: str) -> Path:
    # Unlike pathlib's, this raises nothing for an unknown ~name.
    return (study_directory / os.path.expanduser(file)).absolute()  # noqa: PTH111


def _read_source(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"rule: {path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"rule: {path} is not UTF-8 text. Save it as UTF-8.") from None


def execute_rule(label: str, source: str) -> type[Rule]:
    """Run a custom rule's source.

    Args:
        label: The rule as the study names it, "FILE.py:Name".
        source: The Python source that `select_source` chose.

    Returns:
        The class that `label` names.

    Raises:
        InputError: If the source raises an exception or does not define a valid rule of that name.
    """
    file, _, class_name = label.rpartition(":")
    try:
        return load_rule(source, file, class_name)
    except RuleError as error:
        raise InputError(str(error)) from None
    except Exception as error:
        raise InputError(format_user_code_error(file, error)) from None


def serialize_declaration(rule: type[Rule]) -> dict[str, Any]:
    """Record what `declare_rule` needs of a rule.

    Args:
        rule: A loaded custom rule.

    Returns:
        The `keys` and `convex` of the rule's table, in TOML's types.
    """
    return {"keys": [_serialize_spec(spec) for spec in rule.keys], "convex": rule.is_convex}


def _serialize_spec(spec: ParameterSpec) -> dict[str, Any]:
    return {name: value for name, value in vars(spec).items() if value is not None}


def declare_rule(label: str, table: dict[str, Any]) -> type[Rule]:
    """Make a stub of a custom rule from its stored declaration. No source runs.

    Args:
        label: The rule as the study names it, "FILE.py:Name".
        table: The study's table for `label`.

    Returns:
        A class that is sufficient to find and analyze the rule's stored accumulators, but not to simulate it.

    Raises:
        InputError: If `table` lacks the source or the declaration.
    """
    try:
        specs = [ParameterSpec(**fields) for fields in table["keys"]]
        return make_rule_stub(table["source"], label.rpartition(":")[2], specs, is_convex=bool(table["convex"]))
    except (KeyError, TypeError):
        raise InputError(
            f'the table [rules."{label}"] is missing or incomplete, and reading results does not run a rule. '
            "Run the study again to store that table."
        ) from None


def format_user_code_error(file: str, error: Exception) -> str:
    """Format an exception that a custom rule's source raised.

    Args:
        file: The file name that the source was compiled with.
        error: The exception.

    Returns:
        A message that quotes the innermost line of `file` in the traceback, if there is one.
    """
    if isinstance(error, SyntaxError):
        return f"{file}, line {error.lineno}: {error.msg}."
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    location = f", line {frames[-1].lineno} ({frames[-1].line})" if frames else ""
    return f"{file}{location}: {type(error).__name__}: {error}"
