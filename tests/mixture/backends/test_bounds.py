"""The CPU kernels, compiled with a bounds check on every view."""

import os
import subprocess
import sys

import pytest

from tests.support.paths import REPOSITORY_ROOT


def run_with_bounds_checks(case):
    command = [sys.executable, "-m", "tests.support.bounds_cases", case]
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    return subprocess.run(command, cwd=REPOSITORY_ROOT, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("case", ["real", "complex"])
def test_kernels_stay_within_their_buffers(case):
    result = run_with_bounds_checks(case)
    # An exception in a cfunc cannot propagate, so it shows only on standard error.
    assert (result.returncode, result.stderr[-2000:]) == (0, "")


def test_a_short_buffer_is_reported():
    assert "IndexError: view index out of bounds" in run_with_bounds_checks("fault").stderr
