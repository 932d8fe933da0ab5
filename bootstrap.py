"""Run a command in this project's virtual environment, which is created if needed. It requires only Python.

python3 bootstrap.py sweeps run fig2
python3 bootstrap.py pytest
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
EXTRAS_BY_COMMAND = {
    "sweeps": "",
    "pytest": "[test]",
    "ruff": "[lint]",
    "mypy": "[lint]",
    "lint-imports": "[lint]",
    "mkdocs": "[docs]",
}


def main():
    """Install what the command in `sys.argv` needs, unless that was done already, and run the command."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("mixture-sweeps needs Python 3.11 or later.")
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    environment_directory = ROOT / os.environ.get("SWEEPS_VENV", ".venv")
    scripts_directory = environment_directory / ("Scripts" if os.name == "nt" else "bin")
    extras = EXTRAS_BY_COMMAND.get(sys.argv[1], "[test,benchmark]")
    requirements = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    marker = environment_directory / f"installed-{hashlib.sha256(requirements + extras.encode()).hexdigest()[:12]}"
    if not marker.exists():
        print(f"Installing into {environment_directory} ...", file=sys.stderr)
        if not any(scripts_directory.glob("pip*")):
            venv.create(environment_directory, with_pip=True, symlinks=os.name != "nt")
        pip = [scripts_directory / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        exit_status = subprocess.call([*pip, "-c", "constraints.txt", "-e", f".{extras}"], cwd=ROOT, stdout=sys.stderr)
        if exit_status:
            sys.exit(exit_status)
        marker.touch()
    command = [str(scripts_directory / sys.argv[1]), *sys.argv[2:]]
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)


if __name__ == "__main__":
    main()
