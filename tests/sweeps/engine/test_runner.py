"""`StudyRunner`, as its clients use it."""

import numpy as np
import pytest
import xarray as xr

import sweeps
from mixture.backends.registry import BACKENDS
from sweeps.engine import simulation
from sweeps.engine.points import Points
from sweeps.engine.runner import StudyRunner
from sweeps.execution.connection import Resources
from sweeps.output.directory import OutputDirectory
from sweeps.output.status import Status
from tests.support.cubes import assert_same_cube
from tests.support.studies import make_small_study


def make_runner(study, path, **options):
    return StudyRunner(study, OutputDirectory(path), Resources(None, 1), progress=False, **options)


def test_evaluate_at_new_axis_values_matches_a_run_and_reuses_stored_trials(
    tmp_path, run_study, count_simulated_trials
):
    step_sizes = [0.05, 0.33, 0.6]
    expected = 100 * run_study(make_small_study(f"filters.fast.mu={step_sizes}"))["filters/fast"].p_diverged
    assert expected[0] == 0 < expected[-1]
    count_simulated_trials()
    runner = make_runner(make_small_study("filters.fast.mu=[0.01,1]"), tmp_path / "out")
    points = Points("fast", {"fast_mu": xr.Variable("fast_mu", step_sizes)})
    with runner.start_search("search.toml"):
        runner.evaluate(points, 60)
        np.testing.assert_allclose(runner.evaluate(points, 100).count_diverged_trials(), expected)
        runner.evaluate(points, 100)
    assert count_simulated_trials() == 3 * 100
    assert (tmp_path / "out/search.toml").exists()
    assert sweeps.status(tmp_path / "out").state == "finished"


def test_evaluate_with_a_list_of_points_simulates_only_the_masked_ones(tmp_path, count_simulated_trials):
    runner = make_runner(make_small_study("filters.fast.mu=[0.01,1]", "mixtures.mix.mu=[0.01,1]"), tmp_path)
    axis_values = {
        "fast_mu": xr.Variable("fast_mu", [0.05, 0.1, 0.05]),
        "mix_mu": xr.Variable("fast_mu", [0.01, 0.01, 50]),
    }
    with runner.start_search("search.toml"):
        evaluation = runner.evaluate(Points("mix", axis_values, xr.Variable("fast_mu", [True, False, True])), 100)
    assert evaluation.count_diverged_trials().tolist() == [0, 100]
    assert count_simulated_trials() == 2 * 100


def test_search_leaves_the_current_cube_published(tmp_path):
    study = make_small_study("filters.fast.mu=[0.01,0.1]")
    expected = sweeps.run(study, tmp_path)
    runner = make_runner(study, tmp_path)
    with runner.start_search("search.toml"):
        runner.evaluate(Points("fast", {"fast_mu": xr.Variable("fast_mu", [0.05])}), 10)
    assert_same_cube(sweeps.open(tmp_path), expected)


def test_publish_before_and_after_the_simulation_marks_the_cube_unfinished_then_finished(tmp_path, run_study):
    runner = make_runner(make_small_study(), tmp_path / "out")
    with runner.start_run():
        assert not sweeps.open(str(runner.publish())).attrs["finished"]
        runner.simulate_grid()
        assert sweeps.open(str(runner.publish())).attrs["finished"]
    assert_same_cube(sweeps.open(tmp_path / "out"), run_study(make_small_study()))


def test_connect_writes_nothing_and_does_not_allow_publishing(tmp_path):
    runner = make_runner(make_small_study(), tmp_path / "out")
    with runner.connect(), pytest.raises(RuntimeError, match="start_run"):
        runner.publish()
    with pytest.raises(RuntimeError, match="connect"):
        _ = runner.executor
    assert not list(tmp_path.iterdir())


def test_device_comes_from_the_resources_and_not_from_the_status(tmp_path, monkeypatch):
    backends = set()
    make_simulation_task = simulation.make_simulation_task

    def record_backend(plan, tile, backend):
        backends.add(backend)
        return make_simulation_task(plan, tile, backend)

    monkeypatch.setattr(simulation, "make_simulation_task", record_backend)
    make_runner(make_small_study(), tmp_path, status=Status("study", "", device="gpu")).run_to_completion()
    assert backends == {BACKENDS["cpu"]}
