"""Paths in the repository."""

import sys
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
STORED_RELEASES = REPOSITORY_ROOT / "tests" / "stored"
COMMAND = [sys.executable, "-m", "sweeps"]
