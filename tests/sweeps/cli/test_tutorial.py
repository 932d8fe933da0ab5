"""The commands and scripts of docs/tutorial.md."""

import re
import subprocess
import sys

from tests.support.paths import REPOSITORY_ROOT

CODE_BLOCK_PATTERN = re.compile(r"```(\w+)\n(.*?)```", re.DOTALL)
COMMAND_AND_OUTPUT_PATTERN = re.compile(r"^\$ sweeps (.*)\n((?:(?!\$).*\n)*)", re.MULTILINE)


def test_tutorial_runs_and_prints_the_documented_output(tmp_path):
    page = (REPOSITORY_ROOT / "docs/tutorial.md").read_text()
    for language, block in CODE_BLOCK_PATTERN.findall(page):
        if language == "python":
            subprocess.run([sys.executable, "-c", block], cwd=tmp_path, check=True)
            continue
        for arguments, expected_output in COMMAND_AND_OUTPUT_PATTERN.findall(block.replace("\\\n", "")):
            command = f'"{sys.executable}" -m sweeps {arguments}'
            result = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
            assert result.returncode == 0, result.stderr
            for expected_line in expected_output.splitlines():
                assert expected_line.strip() in result.stdout, result.stdout
