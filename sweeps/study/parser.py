"""Parse a study's document in one pass. No value is evaluated here, so the order of the keys does not matter."""

import keyword
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from mixture.signals.keys import MAX_STEPS
from mixture.signals.registry import CHANGE_KEYS, SEED_KEY, SIGNAL_KEYS
from mixture.types import ParameterSpec
from sweeps.common.errors import InputError
from sweeps.schema.cube_info import get_coordinate_name
from sweeps.schema.variables import EXTRA_DIMENSIONS, FILTER_VARIABLES, MIXTURE_VARIABLES, WINDOW_STEPS
from sweeps.study import limits
from sweeps.study.assets import StudyAssets
from sweeps.study.axes import MEMBER_INDEX
from sweeps.study.expressions import CONSTANTS
from sweeps.study.forms import Sweep, is_sweep, parse_form, parse_names
from sweeps.study.groups import Rules
from sweeps.study.keys import FILTER_KEYS, MIXTURE_KEYS, build_rule_key_types, build_signal_key_types, collect_rules
from sweeps.study.settings import KeyType, ObjectType, Setting, SettingTable, parse_table
from sweeps.study.shapes import (
    TableModel,
    build_missing_key_error,
    make_number_validator,
    validate_shape,
    validate_table,
)
from sweeps.study.signal_values import SampleParser
from sweeps.study.values import check_distinct, validate_values

_TRIALS = ParameterSpec("trials", most=limits.MAX_TRIALS, whole=True)
_STEPS = ParameterSpec("steps", least=1, most=MAX_STEPS, whole=True)
_PRECISION = ParameterSpec("precision_db", least_allowed=False)
_GROUP_NAME_PATTERN = re.compile(r"[^\W_][\w-]{0,63}")
_RESERVED_AXIS_NAMES = frozenset(
    {MEMBER_INDEX, WINDOW_STEPS, "filters", "mixtures"}.union(
        CONSTANTS, EXTRA_DIMENSIONS, FILTER_VARIABLES, MIXTURE_VARIABLES
    )
)
_FILTER_ADVICE = 'Add one, such as [filters.first] with rule = "lms" and mu = 0.01.'


class _Document(TableModel):
    """The top level of a study. The keys within its tables depend on the rules and the signal components."""

    trials: Annotated[int, make_number_validator(_TRIALS)] = Field(
        description="Give the number of trials to average, such as trials = 1000."
    )
    steps: Annotated[int, make_number_validator(_STEPS)] = Field(
        description="Give the number of steps in a trial, such as steps = 3000."
    )
    window: Annotated[int | None, make_number_validator(_STEPS)] = None
    seed: Any = 0
    precision_db: Annotated[float, make_number_validator(_PRECISION)] | None = None
    keep: Any = None
    axes: dict[str, Any] = Field(default_factory=dict)
    signal: dict[str, Any] = Field(description="Add a [signal] table.")
    filters: dict[str, Any] = Field(default_factory=dict)
    mixtures: dict[str, Any] = Field(default_factory=dict)
    rules: dict[str, Any] = Field(default_factory=dict)


@dataclass(frozen=True)
class ParsedSignal:
    """The keys that define the signal.

    Attributes:
        seed: The top-level `seed`.
        table: The `[signal]` table without `change`.
        changes: The `[[signal.change]]` tables, in order.
    """

    seed: Setting
    table: SettingTable
    changes: list[SettingTable]


@dataclass(frozen=True)
class ParsedMixture:
    """A `[mixtures.NAME]` table.

    Attributes:
        table: Its keys without `of`.
        input_names: The value of `of`, or None if it is not given.
    """

    table: SettingTable
    input_names: list[str] | None


@dataclass(frozen=True)
class ParsedStudy:
    """A study whose keys are all known and whose values are all well formed.

    Attributes:
        trials: The number of trials.
        steps: The number of steps in a trial.
        window: The number of steps in a window, or None for the default.
        precision_db: The precision at which a cell stops early, or None.
        requested_variables: The value of `keep`, or None for all variables.
        rules: The rules that the study may name, by label.
        named_axes: The entries of `[axes]`.
        signal: The signal's keys.
        filters: The filters' tables, by name.
        mixtures: The mixtures' tables, by name.
    """

    trials: int
    steps: int
    window: int | None
    precision_db: float | None
    requested_variables: frozenset[str] | None
    rules: Rules
    named_axes: list[Setting]
    signal: ParsedSignal
    filters: dict[str, SettingTable]
    mixtures: dict[str, ParsedMixture]

    def iterate_settings(self) -> Iterator[Setting]:
        """Yield every setting that may make an axis, in the order of the cube's axes."""
        yield from self.named_axes
        yield self.signal.seed
        mixture_tables = [mixture.table for mixture in self.mixtures.values()]
        for table in (self.signal.table, *self.signal.changes, *self.filters.values(), *mixture_tables):
            yield from table.settings.values()


def parse_study(raw_document: dict[str, Any], assets: StudyAssets) -> ParsedStudy:
    """Check the keys and the shape of a document, and parse its values.

    Args:
        raw_document: A document whose files `assets` has inlined.
        assets: Its recordings and custom rules.

    Returns:
        The parsed study.

    Raises:
        InputError: If a key is unknown or missing, a name is invalid, or a value is malformed.
    """
    document = validate_shape("", raw_document, _Document)
    named_axes = [_parse_named_axis(name, raw_value) for name, raw_value in document.axes.items()]
    signal = _parse_signal(document, named_axes, assets)

    rules = collect_rules(assets.rules)
    rule_key_types = build_rule_key_types(rules)
    _check_unique_group_names(document)
    filters = {name: parse_filter(name, table, rule_key_types) for name, table in document.filters.items()}
    mixtures = {name: parse_mixture(name, table, rule_key_types) for name, table in document.mixtures.items()}
    if not filters:
        raise build_missing_key_error("", "filters", _FILTER_ADVICE)

    return ParsedStudy(
        trials=document.trials,
        steps=document.steps,
        window=document.window,
        precision_db=document.precision_db,
        requested_variables=_parse_keep(document.keep) if "keep" in document.model_fields_set else None,
        rules=rules,
        named_axes=named_axes,
        signal=signal,
        filters=filters,
        mixtures=mixtures,
    )


def parse_filter(name: str, raw_table: Any, rule_key_types: Mapping[str, KeyType]) -> SettingTable:
    """Parse a `[filters.NAME]` table.

    Args:
        name: The filter's name.
        raw_table: The unvalidated table.
        rule_key_types: The result of `build_rule_key_types`.

    Returns:
        The parsed table.

    Raises:
        InputError: If the name is invalid, a key is unknown, or a value is malformed.
    """
    key_types = {**rule_key_types, **FILTER_KEYS}
    _check_group_name("filters", name, raw_table, key_types)
    return parse_table(f"filters.{name}", get_coordinate_name(name, ""), raw_table, key_types)


def parse_mixture(name: str, raw_table: Any, rule_key_types: Mapping[str, KeyType]) -> ParsedMixture:
    """Parse a `[mixtures.NAME]` table.

    Args:
        name: The mixture's name.
        raw_table: The unvalidated table.
        rule_key_types: The result of `build_rule_key_types`.

    Returns:
        The parsed table.

    Raises:
        InputError: If the name is invalid, a key is unknown, or a value is malformed.
    """
    key_path = f"mixtures.{name}"
    key_types = {**rule_key_types, **MIXTURE_KEYS}
    _check_group_name("mixtures", name, raw_table, key_types)
    raw_values = dict(validate_table(key_path, raw_table, [*key_types, "of"]))
    input_names = None
    if "of" in raw_values:
        names = parse_names(f"{key_path}.of", raw_values.pop("of"))
        check_distinct(f"{key_path}.of", names)
        input_names = names.tolist()
    return ParsedMixture(parse_table(key_path, get_coordinate_name(name, ""), raw_values, key_types), input_names)


def _check_group_name(section: str, name: str, raw_table: Any, key_types: Mapping[str, KeyType]) -> None:
    if name in key_types and not isinstance(raw_table, dict):
        raise InputError(f"{section}.{name}: keys belong in a named table, such as [{section}.first].")
    if not _GROUP_NAME_PATTERN.fullmatch(name):
        raise InputError(
            f"{section}.{name}: a name has up to 64 letters, digits, _ or -, and starts with a letter or digit."
        )


def _check_unique_group_names(document: _Document) -> None:
    """Names become directories of the cube, and some file systems ignore case."""
    name_counts = Counter(name.casefold() for name in (*document.filters, *document.mixtures))
    for section, tables in (("filters", document.filters), ("mixtures", document.mixtures)):
        for name in tables:
            if name_counts[name.casefold()] > 1:
                raise InputError(f"{section}.{name}: another filter or mixture has this name.")


def _parse_named_axis(name: str, raw_value: Any) -> Setting:
    key_path = f"axes.{name}"
    if not name.isidentifier() or name.startswith("_") or keyword.iskeyword(name):
        raise InputError(f"{key_path}: expressions cannot use this name. Use an identifier, such as `span`.")
    if name in _RESERVED_AXIS_NAMES:
        raise InputError(f"{key_path}: this name has another meaning in a cube or an expression. Rename it.")
    return Setting(key_path, name, parse_form(key_path, raw_value if is_sweep(raw_value) else [raw_value]))


def _parse_keep(raw_value: Any) -> frozenset[str]:
    if isinstance(raw_value, list) and not raw_value:
        return frozenset()
    variable_names = tuple(FILTER_VARIABLES | MIXTURE_VARIABLES)
    return frozenset(validate_values("keep", parse_names("keep", raw_value), variable_names))


def _parse_signal(document: _Document, named_axes: list[Setting], assets: StudyAssets) -> ParsedSignal:
    sample_parser = SampleParser(assets.recordings, document.steps)
    key_types = build_signal_key_types(SIGNAL_KEYS, sample_parser)
    raw_values = dict(validate_table("signal", document.signal, [*key_types, "change"]))
    raw_changes = raw_values.pop("change", [])
    for key, raw_value in raw_values.items():
        if isinstance(key_types[key], ObjectType):
            raw_values[key] = _expand_axis_reference(raw_value, named_axes)

    signal = ParsedSignal(
        seed=Setting("seed", SEED_KEY.name, parse_form("seed", document.seed), SEED_KEY.spec),
        table=parse_table("signal", "", raw_values, key_types),
        changes=_parse_changes(raw_changes, build_signal_key_types(CHANGE_KEYS, sample_parser)),
    )
    sample_parser.check_sample_rates()
    return signal


def _expand_axis_reference(raw_value: Any, named_axes: list[Setting]) -> Any:
    """Rewrite the name of an axis as `along` that axis, so that each of its labels is parsed as an object."""
    for axis in named_axes:
        if isinstance(raw_value, str) and raw_value == axis.name:
            assert isinstance(axis.form, Sweep)
            return {"along": axis.name, "values": axis.form.to_array().tolist()}
    return raw_value


def _parse_changes(raw_value: Any, key_types: Mapping[str, KeyType]) -> list[SettingTable]:
    """Parse `signal.change`. Its settings are named `change_at`, …, or with several changes `change1_at`, …."""
    raw_tables = raw_value if isinstance(raw_value, list) else [raw_value]
    if len(raw_tables) > limits.MAX_CHANGES:
        raise InputError(f"signal.change: {len(raw_tables)} changes is past the limit of {limits.MAX_CHANGES}.")
    changes = []
    for number, raw_table in enumerate(raw_tables, start=1):
        if len(raw_tables) == 1:
            change = parse_table("signal.change", "change_", raw_table, key_types)
        else:
            change = parse_table(f"signal.change.{number}", f"change{number}_", raw_table, key_types)
        if "at" not in change:
            raise build_missing_key_error(change.key_path, "at", "Give its step.")
        if len(change.settings) == 1:
            other_keys = ", ".join(f"`{key}`" for key in key_types if key != "at")
            raise InputError(f"{change.key_path}: say what changes, with any of {other_keys}.")
        changes.append(change)
    return changes
