"""Find and read a study's text. This module imports nothing heavy, so any command may use it."""

import re
import tomllib
from importlib import resources
from pathlib import Path
from typing import Any

from sweeps.common.errors import InputError, format_suggestion
from sweeps.study import limits
from sweeps.study.nesting import load_toml

TEMPLATE = "template"
"""The name of the commented study that `sweeps new` copies."""

_MAX_QUOTED_LINE_LENGTH = 80


def read_bundled_study(name: str) -> str:
    """Read a study that is installed with the package.

    Args:
        name: `TEMPLATE`, or a name from `list_bundled_studies`.

    Returns:
        Its TOML source.
    """
    return resources.files("sweeps.data").joinpath(f"{name}.toml").read_text(encoding="utf-8")


def list_bundled_studies() -> list[str]:
    """Return the sorted names of the studies that are installed with the package, without `TEMPLATE`."""
    file_names = [file.name for file in resources.files("sweeps.data").iterdir()]
    names = [file_name.removesuffix(".toml") for file_name in file_names if file_name.endswith(".toml")]
    return sorted(name for name in names if name != TEMPLATE)


def read_study(source: str | Path) -> tuple[str, str, dict[str, Any]]:
    """Read and parse a study file or a bundled study. A file takes precedence.

    Args:
        source: A path, with or without ".toml", or the name of a bundled study.

    Returns:
        The study's name, the file's path or else the bundled name, and the unvalidated document.

    Raises:
        InputError: If there is no such study, or it is too large, unreadable or not valid TOML.
    """
    path = Path(source).expanduser()
    try:
        file = _find_study_file(source, path)
        text = read_bundled_study(str(source)) if file is None else _read_study_file(source, file)
    except OSError as error:
        raise InputError(f"{source}: cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{source}: this is not UTF-8 text. Save it as UTF-8.") from None
    return path.resolve().name.removesuffix(".toml"), str(file or source), parse_study_text(text, source)


def _find_study_file(source: str | Path, path: Path) -> Path | None:
    """Return the file that `source` names, or None if it names a bundled study."""
    for candidate in (path, Path(f"{path}.toml")):
        if candidate.is_file():
            return candidate
    bundled_names = list_bundled_studies()
    if source in bundled_names:
        return None
    if (path / "study.toml").is_file():
        raise InputError(f"{source}: this is an output directory. Give its study: {path / 'study.toml'} -o {path}")
    raise InputError(f"{source}: no such file, and no such bundled study. {format_suggestion(source, bundled_names)}")


def _read_study_file(source: str | Path, file: Path) -> str:
    byte_count = file.stat().st_size
    if byte_count > limits.MAX_STUDY_BYTES:
        raise InputError(
            f"{source}: its size of {byte_count:,} bytes is past the limit of "
            f"{limits.MAX_STUDY_BYTES // 2**20} MiB for a study file."
        )
    return file.read_text(encoding="utf-8-sig")


def parse_study_text(text: str, origin: object) -> dict[str, Any]:
    """Parse a study's TOML source.

    Args:
        text: The source.
        origin: The file that an error names.

    Returns:
        The unvalidated document.

    Raises:
        InputError: If `text` is not valid TOML, or is nested too deeply.
    """
    try:
        return load_toml(text, origin)
    except tomllib.TOMLDecodeError as error:
        message = f"{origin}: this is not valid TOML: {error}."
        # Before Python 3.14, the error has no attribute for its line number.
        if match := re.search(r"line (\d+)", str(error)):
            line = text.split("\n")[int(match[1]) - 1]
            # `repr` makes an invisible character visible.
            message += f" The line is {line[:_MAX_QUOTED_LINE_LENGTH]!r}."
        raise InputError(message) from None
