"""Helpers that put an output directory, on disk or in a bucket, into a given state and inspect it."""

import os
from pathlib import Path

import pytest

import sweeps
from sweeps.output.directory import OutputDirectory
from sweeps.output.status import read_status, write_status
from sweeps.storage.paths import open_storage

RULE_SOURCE = """\
from mixture.rules import Rule


class Plain(Rule):
    def gain(e, energy, mu):
        return mu * e
"""

on_disk_and_s3 = pytest.mark.parametrize("storage", ["disk", "s3"])


def make_location(request, storage):
    """Return the location of a new output directory on `storage`."""
    if storage == "s3":
        return request.getfixturevalue("bucket")
    return str(request.getfixturevalue("tmp_path") / "out")


def write_traced_rule(path, trace_file):
    """Write a rule file that creates `trace_file` whenever its source runs."""
    path.write_text(f"{RULE_SOURCE}\nopen({str(trace_file)!r}, 'w').close()\n")


def read_files(location):
    """Return the contents of every file under `location`, by relative path."""
    directory = open_storage(location)
    return {path: directory.read(path) for path in directory.list_file_sizes()}


def describe_tree(root):
    """Return the modification time and the contents or link target of `root` and of every entry under it."""
    entries = {}
    for directory, directory_names, file_names in os.walk(root):
        for path in (Path(directory, name) for name in ["", *directory_names, *file_names]):
            contents = None
            if path.is_symlink():
                contents = path.readlink()
            elif path.is_file():
                contents = path.read_bytes()
            entries[path] = (path.lstat().st_mtime_ns, contents)
    return entries


def raise_keyboard_interrupt(*arguments, **options):
    """Replace a function with this one to simulate a Ctrl-C when it is called."""
    raise KeyboardInterrupt


def run_until_analysis(study, location):
    """Run `study`, with a Ctrl-C after all its records are stored and before a cube is published."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sweeps.cube.builder.write_layouts", raise_keyboard_interrupt)
        with pytest.raises(KeyboardInterrupt):
            sweeps.run(study, location)


def update_status(location, **fields):
    """Change some `fields` of the `Status` that is stored at `location`."""
    output_directory = OutputDirectory(location)
    status = read_status(output_directory)
    for name, value in fields.items():
        setattr(status, name, value)
    write_status(output_directory, status)
