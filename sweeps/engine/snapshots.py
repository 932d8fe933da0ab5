"""A temporary cube of the stored accumulators, for a run that has not published all of them."""

import atexit
import shutil
import tempfile
from dataclasses import replace

from mixture.graph.timeline import Timeline
from sweeps.engine.runner import StudyRunner
from sweeps.execution.connection import Resources
from sweeps.output.accumulators import AccumulatorStore
from sweeps.output.directory import OutputDirectory
from sweeps.output.status import read_status
from sweeps.output.studies import load_stored_study
from sweeps.planning.plan import build_plan
from sweeps.storage.paths import StoragePath, open_storage
from sweeps.study.document import Study

_FORMAT_1_DEFAULT_EPS = 1e-6


def build_snapshot(output_directory: OutputDirectory) -> StoragePath:
    """Build a cube of the stored study. It runs no custom rule, and writes nothing in `output_directory`.

    Args:
        output_directory: A directory that holds study.toml and accumulators. A run may be writing to it.

    Returns:
        The cube's path, in a temporary directory that is deleted when this process exits.
    """
    study = load_stored_study(output_directory)
    status = read_status(output_directory)
    is_format_1 = status is not None and status.record_format == 1
    if is_format_1:
        study = _restore_format_1_defaults(study)
    plan = build_plan(study.grid)
    accumulators = AccumulatorStore(
        output_directory.shards_directory, plan, "watch_format_1" if is_format_1 else "watch"
    )

    temporary_directory = tempfile.mkdtemp(prefix="sweeps-")
    atexit.register(shutil.rmtree, temporary_directory, ignore_errors=True)
    cube = open_storage(temporary_directory) / "cube.zarr"
    runner = StudyRunner(study, output_directory, Resources())
    with runner.connect():
        runner.write_snapshot(cube, plan, accumulators)
    return cube


def _restore_format_1_defaults(study: Study) -> Study:
    """Return the study as releases up to 0.2.0 ran it: with a fixed default `eps`, and with regular windows only."""
    overrides = {}
    for name, table in study.to_dict()["filters"].items():
        rule_names = study.grid.filters[name].parameters["rule"].values.flat
        if "eps" not in table and any(study.grid.rules[rule_name].has_energy_eps for rule_name in rule_names):
            overrides[f"filters.{name}.eps"] = _FORMAT_1_DEFAULT_EPS
    restored = Study.load(study, overrides)
    timeline = restored.grid.timeline
    restored.grid = replace(restored.grid, timeline=Timeline(timeline.steps, timeline.window))
    return restored
