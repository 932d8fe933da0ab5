"""Fixtures that all tests share."""

import itertools
import subprocess
import uuid

import pytest
from hypothesis import settings

import sweeps
from mixture.backends.base import Backend
from tests.support.paths import COMMAND
from tests.support.processes import start_s3_server

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


@pytest.fixture
def run_study(tmp_path):
    """Run a study in an output directory of its own."""
    indices = itertools.count()
    return lambda study, **options: sweeps.run(study, tmp_path / f"run{next(indices)}", **options)


@pytest.fixture
def run_command(tmp_path):
    """Run the command line as a process."""

    def run_process(*arguments):
        return subprocess.run([*COMMAND, *map(str, arguments)], cwd=tmp_path, capture_output=True, text=True)

    return run_process


@pytest.fixture
def count_simulated_trials(monkeypatch):
    """A function that returns the trials simulated, summed over nodes, since it was last called."""
    counts = []
    simulate = Backend.simulate

    def simulate_and_count(backend, graph, output_nodes, timeline, trials):
        counts.append(len(output_nodes) * len(trials))
        return simulate(backend, graph, output_nodes, timeline, trials)

    monkeypatch.setattr(Backend, "simulate", simulate_and_count)
    return lambda: sum(counts.pop() for _ in range(len(counts)))


@pytest.fixture(scope="session")
def s3_settings(tmp_path_factory):
    with start_s3_server(tmp_path_factory.mktemp("s3")) as settings:
        yield settings


@pytest.fixture
def bucket(s3_settings, monkeypatch):
    """An empty prefix, with characters that a glob would read as a pattern."""
    for name, value in s3_settings.items():
        monkeypatch.setenv(name, value)
    return f"s3://studies/{uuid.uuid4().hex}/run [1]"
