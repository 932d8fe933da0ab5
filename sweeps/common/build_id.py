"""Which code this process runs. Workers import this module before anything heavy."""

import functools
from importlib import metadata
from pathlib import Path

from mixture import NUMERICS_VERSION
from mixture.jit.fingerprint import compute_source_digest

DEFAULT_DEVICE = "cpu"


@functools.cache
def get_build_id() -> str:
    """Return the version with a digest of the source, since installs from different commits may share a version."""
    digest = compute_source_digest()[:6] + compute_source_digest(Path(__file__).parents[1])[:6]
    return f"{metadata.version('mixture-sweeps')} (numerics {NUMERICS_VERSION}, source {digest})"


def get_worker_capability(device: str) -> str:
    """Describe what this process can run.

    Args:
        device: The name of the study's backend.

    Returns:
        The build id, followed by the reason if the backend is unavailable. A worker is compatible if this equals the
        driver's build id.
    """
    if device == DEFAULT_DEVICE:  # It is always available, and the backends take a second to import.
        return get_build_id()
    from mixture.backends.registry import BACKENDS

    reason = BACKENDS[device].find_unavailable_reason()
    return f"{get_build_id()}, but {reason}" if reason else get_build_id()
