"""Parse TOML within the limit on nesting, so that no later step can exhaust the stack."""

import re
import tomllib
from typing import Any

from sweeps.study import limits

_KEY_PART = r"""(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')"""
_DEEP_KEY_PATTERN = re.compile(rf"[\n{{,][ \t\[]*+(?:{_KEY_PART}[ \t]*+\.[ \t]*+){{{limits.MAX_NESTING_DEPTH + 1}}}")


def load_toml(text: str, origin: object) -> dict[str, Any]:
    """Parse a TOML document.

    Args:
        text: TOML source.
        origin: The file or option that an error names.

    Returns:
        The top-level table.

    Raises:
        InputError: If arrays and tables are nested deeper than `limits.NESTING_DEPTH`.
        tomllib.TOMLDecodeError: If `text` is not valid TOML.
    """
    # tomllib's time and memory grow with the square of a dotted key's length, so that is checked first.
    if _DEEP_KEY_PATTERN.search("\n" + text):
        raise limits.build_nesting_error(origin)
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise limits.build_nesting_error(origin) from None
    containers: list[Any] = [document]
    for _ in range(limits.MAX_NESTING_DEPTH + 1):
        containers = _list_child_containers(containers)
    if containers:
        raise limits.build_nesting_error(origin)
    return document


def _list_child_containers(containers: list[Any]) -> list[Any]:
    """Return the arrays and tables that are direct children of any of `containers`."""
    child_containers = []
    for container in containers:
        children = container.values() if isinstance(container, dict) else container
        child_containers += [child for child in children if isinstance(child, dict | list)]
    return child_containers
