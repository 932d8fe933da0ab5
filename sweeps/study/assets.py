"""The files that a study names. Each is read once, and the document is rewritten so that it no longer depends on them.

This step precedes validation, so it skips any part of the document that is malformed.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mixture.rules import Rule
from mixture.signals.inputs import Recording
from mixture.signals.keys import SignalKey, ValueType
from mixture.signals.registry import CHANGE_KEYS, SIGNAL_KEYS
from sweeps.study import custom_rules
from sweeps.study.overrides import GROUP_SECTIONS
from sweeps.study.sample_files import RecordingLoader, inline_system
from sweeps.study.shapes import validate_table
from sweeps.study.values import is_number


@dataclass
class StudyAssets:
    """How to read a study's files, and the recordings and custom rules that have been read.

    Attributes:
        study_directory: The directory that relative paths start from.
        read_stored_file: Reads a path relative to the output directory that the study came from, and returns None
            if it is missing. None if the study has no such directory.
        executes_rules: If false, no custom rule's source runs, and each rule is only declared.
        trust_rules: Whether any embedded source may run.
        trusted_digests: The digests of embedded rules that may run without further checks.
        detects_edits: Whether a recording's `copy` is compared with its `file`.
        is_for_recording: Whether a recorded input and desired signal have replaced the study's own signal.
        recordings: The loaded recordings, by the path of their copy.
        rules: The loaded custom rules, by label.
    """

    study_directory: Path
    read_stored_file: Callable[[str], bytes | None] | None = None
    executes_rules: bool = True
    trust_rules: bool = False
    trusted_digests: frozenset[str] = frozenset()
    detects_edits: bool = True
    is_for_recording: bool = False
    recordings: dict[str, Recording] = field(default_factory=dict)
    rules: dict[str, type[Rule]] = field(default_factory=dict)

    def get_rule_digests(self) -> list[str]:
        """Return the digests of the custom rules that are loaded."""
        return [rule.digest for rule in self.rules.values()]

    def copy_for_recording(self) -> "StudyAssets":
        """Return a copy with `is_for_recording` set."""
        return dataclasses.replace(self, is_for_recording=True)

    def inline_assets(self, document: dict[str, Any]) -> "StudyAssets":
        """Read the files that a document names, and rewrite it in place.

        A system becomes its numbers, a recording gets a `copy`, and a custom rule gets a table under `rules`.

        Args:
            document: An unvalidated document.

        Returns:
            A copy of these assets that holds exactly the recordings and rules that `document` uses.

        Raises:
            InputError: If a file cannot be read, or a rule's source is untrusted or invalid.
        """
        used_assets = dataclasses.replace(self, recordings={}, rules={})
        signal = document.get("signal")
        if isinstance(signal, dict):
            self._inline_signal_table("signal", signal, SIGNAL_KEYS, used_assets.recordings)
            changes = signal.get("change", [])
            for change in changes if isinstance(changes, list) else [changes]:
                if isinstance(change, dict):
                    self._inline_signal_table("signal.change", change, CHANGE_KEYS, used_assets.recordings)

        stored_tables = validate_table("rules", document.pop("rules", {}))
        rule_tables = {}
        for label in _find_custom_rule_labels(document):
            stored_table = validate_table(f"rules.{label}", stored_tables.get(label, {}))
            used_assets.rules[label], rule_tables[label] = self._load_rule(label, stored_table)
        if rule_tables:
            document["rules"] = rule_tables
        return used_assets

    def _inline_signal_table(
        self, table_path: str, table: dict[str, Any], keys: dict[str, SignalKey], recordings: dict[str, Recording]
    ) -> None:
        """Inline the systems and recordings of `table`, and add the latter to `recordings`."""
        for name, key in keys.items():
            if name not in table:
                continue
            key_path = f"{table_path}.{name}"
            if key.value_type is ValueType.SYSTEM:
                inline_value = partial(inline_system, key_path, study_directory=self.study_directory)
                table[name] = _map_values(table[name], inline_value)
            elif key.value_type in (ValueType.RECORDING, ValueType.CHOICE_OR_RECORDING):
                table[name] = _map_values(table[name], partial(self._inline_recording, key_path, key, recordings))

    def _inline_recording(self, key_path: str, key: SignalKey, recordings: dict[str, Recording], raw_value: Any) -> Any:
        """Return the table that replaces `raw_value`, or `raw_value` itself if it is not a recording."""
        # For a key that also takes labels, only a string with a suffix is a file.
        if isinstance(raw_value, str) and ("." in raw_value or key.value_type is ValueType.RECORDING):
            raw_value = {"file": raw_value}
        is_file_table = isinstance(raw_value, dict) and ("file" in raw_value or "copy" in raw_value)
        if not is_file_table and not isinstance(raw_value, np.ndarray):
            return raw_value
        loader = RecordingLoader(self.study_directory, self.read_stored_file, self.detects_edits, self.recordings)
        recording, table = loader.load_recording(key_path, raw_value)
        recordings[table["copy"]] = recording
        return table

    def _load_rule(self, label: str, stored_table: dict[str, Any]) -> tuple[type[Rule], dict[str, Any]]:
        """Return the custom rule `label`, and the table that embeds it in the document."""
        if not self.executes_rules:
            return custom_rules.declare_rule(label, stored_table), stored_table
        table = custom_rules.select_source(
            label, stored_table, self.study_directory, self.trusted_digests, self.trust_rules
        )
        rule = custom_rules.execute_rule(label, table["source"])
        return rule, table | custom_rules.serialize_declaration(rule)


def _list_values(raw_value: Any) -> list[Any] | None:
    """Return the values of a list or of an `along` table, or None if `raw_value` is a single value."""
    if isinstance(raw_value, dict) and "along" in raw_value:
        raw_value = raw_value.get("values")
    # A list of numbers is one system.
    if isinstance(raw_value, list) and not all(map(is_number, raw_value)):
        return raw_value
    return None


def _map_values(raw_value: Any, convert: Callable[[Any], Any]) -> Any:
    """Apply `convert` to a single value, or to each value of a list or of an `along` table."""
    values = _list_values(raw_value)
    if values is None:
        return convert(raw_value)
    converted_values = [convert(value) for value in values]
    if isinstance(raw_value, dict):
        return raw_value | {"values": converted_values}
    return converted_values


def _find_custom_rule_labels(document: dict[str, Any]) -> list[str]:
    """Return the distinct values of `rule` that look like "FILE.py:Name", in order of appearance."""
    named_axes = validate_table("axes", document.get("axes", {}))
    labels = []
    for section in GROUP_SECTIONS:
        for table in validate_table(section, document.get(section, {})).values():
            raw_value = table.get("rule") if isinstance(table, dict) else None
            if isinstance(raw_value, str):
                raw_value = named_axes.get(raw_value, raw_value)
            labels += _list_values(raw_value) or [raw_value]
    return list(dict.fromkeys(filter(_is_custom_rule_label, labels)))


def _is_custom_rule_label(label: Any) -> bool:
    return isinstance(label, str) and (":" in label or label.endswith(".py"))
