"""`Study`: the validated contents of a study file."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

from sweeps.common.errors import InputError
from sweeps.study import limits
from sweeps.study.assets import StudyAssets
from sweeps.study.grid import build_grid
from sweeps.study.overrides import apply_override, parse_override
from sweeps.study.settings import ObjectType, parse_setting
from sweeps.study.signal_values import SampleParser
from sweeps.study.sources import read_study
from sweeps.study.toml_types import is_recording_key, to_toml_types

Overrides = Iterable[str] | Mapping[str, Any]
"""Changes to a document: `KEY=VALUE` strings as for `--set`, or values by dotted key."""


class RawStudy(NamedTuple):
    """A study that has not been validated.

    Attributes:
        name: The study's name, which determines the default output directory.
        origin: The file or name that prefixes its error messages.
        document: Its contents, in TOML's types.
        assets: How to read the files that it names.
    """

    name: str
    origin: str
    document: dict[str, Any]
    assets: StudyAssets


class Study:
    """A study, built from the same keys as its file: `Study(trials=1000, steps=3000, signal={...}, filters={...})`.

    Args:
        document: The study's keys, as a mapping.
        name: The study's name, which determines the default output directory.
        trust_rules: Whether Python source that is embedded in the document may run.
        **keys: More top-level keys. They replace those of `document`.

    Attributes:
        name: The study's name.
        assets: The recordings and custom rules that it uses.
        grid: Its parameters in every cell.

    Raises:
        InputError: If the study is invalid.
    """

    def __init__(
        self,
        document: Mapping[str, Any] | None = None,
        /,
        *,
        name: str = "study",
        trust_rules: bool = False,
        **keys: Any,
    ) -> None:
        assets = StudyAssets(Path.cwd(), trust_rules=trust_rules)
        self._initialize(RawStudy(name, name, to_toml_types({**(document or {}), **keys}), assets))

    def _initialize(self, raw_study: RawStudy) -> None:
        self.name = raw_study.name
        self._origin = raw_study.origin
        self._document = raw_study.document
        with self.prefix_errors():
            self.assets = raw_study.assets.inline_assets(self._document)
            self.grid = build_grid(self._document, self.assets)

    @classmethod
    def from_raw(cls, raw_study: RawStudy) -> "Study":
        """Validate a raw study.

        Args:
            raw_study: The study. Its document is modified in place, and the result keeps it.

        Returns:
            The validated study.

        Raises:
            InputError: If the study is invalid.
        """
        study = cls.__new__(cls)
        study._initialize(raw_study)
        return study

    @classmethod
    def load(cls, source: "StudySource", settings: Overrides = (), *, trust_rules: bool = False) -> "Study":
        """Load a study, and override some of its keys.

        Args:
            source: The path of a study file, the name of a bundled study, a mapping of keys, or a `Study`.
            settings: Strings as for `--set`, or a mapping such as `{"filters.fast.mu": [0.1, 0.2]}`, in which None
                removes a key.
            trust_rules: Whether Python source that is embedded in a stored study may run. A `Study` keeps the rules
                that it has loaded, and needs no flag for them.

        Returns:
            A new study. `source` is not modified.

        Raises:
            InputError: If `source` cannot be read, or an override or the resulting study is invalid.
        """
        return cls.from_raw(load_raw_study(source, settings, trust_rules=trust_rules))

    @contextmanager
    def prefix_errors(self) -> Iterator[None]:
        """Prefix the study's file or name to the message of any `InputError` that the `with` block raises."""
        with _prefix_errors(self._origin):
            yield

    def to_dict(self) -> dict[str, Any]:
        """Return a deep copy of the document, with systems and custom rules inlined."""
        return dict(to_toml_types(self._document))

    def to_toml(self) -> str:
        """Format the document as a study file, with systems and custom rules inlined.

        Returns:
            TOML source.

        Raises:
            InputError: If the text would be too large to load again.
        """
        text = tomli_w.dumps(self._document, multiline_strings=True)
        if len(text) > limits.MAX_STUDY_BYTES:
            raise InputError(
                f"{self._origin}: with its systems inlined, the study is past the limit of "
                f"{limits.MAX_STUDY_BYTES // 2**20} MiB. Split its systems among several studies."
            )
        return text

    def __repr__(self) -> str:
        axes = ", ".join(f"{axis}: {len(labels)}" for axis, labels in self.grid.axes.items())
        return f"<Study {self.name}: {self.grid.trials} trials of {self.grid.timeline.steps} steps; axes {{{axes}}}>"


StudySource = Study | Mapping[str, Any] | str | os.PathLike[str]


def load_raw_study(source: StudySource, settings: Overrides = (), *, trust_rules: bool = False) -> RawStudy:
    """Read a study and apply overrides, without validating it.

    Args:
        source: As for `Study.load`.
        settings: As for `Study.load`.
        trust_rules: As for `Study.load`.

    Returns:
        The raw study, whose document is a copy.

    Raises:
        InputError: If `source` cannot be read, or an override is malformed.
    """
    raw_study = _read_raw_study(source, trust_rules)
    for key_path, value in _iterate_overrides(settings):
        apply_override(raw_study.document, key_path, to_toml_types(value, key_path.rpartition(".")[2]))
        _discard_outdated_copy(raw_study.document, key_path)
    return raw_study


def get_max_system_taps(raw_study: RawStudy) -> int:
    """Measure the longest system in `signal.system`, ignoring all other keys.

    Args:
        raw_study: A study whose `[signal]` table has `system`.

    Returns:
        The number of taps.

    Raises:
        InputError: If a system is invalid or its file cannot be read.
    """
    signal = {"system": raw_study.document["signal"]["system"]}
    system_type = ObjectType(SampleParser(recordings={}, steps=0).parse_system)
    with _prefix_errors(raw_study.origin):
        raw_study.assets.inline_assets({"signal": signal})
        setting = parse_setting("signal.system", "system", signal["system"], system_type)
    assert setting.objects_by_label is not None
    return max(map(len, setting.objects_by_label.values()))


@contextmanager
def _prefix_errors(origin: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None


def _read_raw_study(source: StudySource, trust_rules: bool) -> RawStudy:
    if isinstance(source, Study):
        loaded_digests = frozenset(source.assets.get_rule_digests())
        assets = dataclasses.replace(source.assets, trust_rules=trust_rules, trusted_digests=loaded_digests)
        return RawStudy(source.name, source._origin, source.to_dict(), assets)
    if isinstance(source, Mapping):
        return RawStudy("study", "study", to_toml_types(source), StudyAssets(Path.cwd(), trust_rules=trust_rules))
    name, origin, document = read_study(source if isinstance(source, str) else Path(source))
    directory = Path(origin).absolute().parent
    assets = StudyAssets(directory, partial(_read_optional_file, directory), trust_rules=trust_rules)
    return RawStudy(name, origin, document, assets)


def _iterate_overrides(overrides: Overrides) -> Iterable[tuple[str, Any]]:
    if isinstance(overrides, Mapping):
        return overrides.items()
    return map(parse_override, [overrides] if isinstance(overrides, str) else overrides)


def _discard_outdated_copy(document: dict[str, Any], key_path: str) -> None:
    """If `key_path` changed which samples a recording's `file` gives, remove its `copy`, so that the file is read."""
    match key_path.split("."):
        case ["signal", signal_key, key] if is_recording_key(signal_key) and key not in ("copy", "name"):
            table = document["signal"][signal_key]
            if "file" in table:
                table.pop("copy", None)


def _read_optional_file(directory: Path, relative_path: str) -> bytes | None:
    path = directory / relative_path
    return path.read_bytes() if path.is_file() else None
