"""Each kind of CPU has compile cache files of its own, but the same build id."""

import os
import subprocess
import sys

from tests.support.paths import REPOSITORY_ROOT

SCRIPT = """\
import sys

from llvmlite import binding

if len(sys.argv) > 1:
    binding.get_host_cpu_name = lambda: sys.argv[1]

from mixture.jit.compiler import compile_kernel
from sweeps.common.build_id import get_build_id


def double(x):
    return 2 * x


assert compile_kernel(double)(21) == 42
print(get_build_id())
"""


def test_cache_files_depend_on_the_cpu_and_the_build_id_does_not(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": str(REPOSITORY_ROOT)}
    machines = [
        ({}, []),
        ({}, []),
        ({}, ["generic"]),
        ({"NUMBA_CPU_NAME": "generic"}, []),
        ({"NUMBA_CPU_FEATURES": ""}, []),
        ({"NUMBA_BOUNDSCHECK": "1"}, []),
    ]
    build_ids = set()
    index_counts = []
    for overrides, host_name in machines:
        command = [sys.executable, tmp_path / "script.py", *host_name]
        build_ids.add(subprocess.check_output(command, env=environment | overrides))
        index_counts.append(len(list(tmp_path.glob("cache/**/script.double*.nbi"))))
    assert index_counts == [1, 1, 2, 3, 4, 5]
    assert len(build_ids) == 1
