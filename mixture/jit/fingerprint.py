"""A digest of source code, by which caches and workers tell one build from another."""

import functools
import hashlib
from pathlib import Path

_MIXTURE_DIRECTORY = Path(__file__).parents[1]


@functools.cache
def compute_source_digest(directory: Path = _MIXTURE_DIRECTORY) -> str:
    """Digest all the Python source of a package, whatever its line endings.

    Args:
        directory: The package's directory; by default, that of `mixture`.

    Returns:
        12 hexadecimal digits.
    """
    paths = sorted(directory.rglob("*.py"), key=Path.as_posix)
    source = "".join(path.read_text(encoding="utf-8") for path in paths if path.parent.name != "data")
    return hashlib.sha256(source.encode()).hexdigest()[:12]
