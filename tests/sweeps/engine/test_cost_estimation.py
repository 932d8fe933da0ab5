"""The estimate of `sweeps.plan`, and its capacity checks."""

import pytest

import sweeps
from sweeps.views.text.runs import format_cost_estimate
from tests.support.studies import make_small_study
from tests.sweeps.engine.helpers import STEP_SIZE_AXES, count_shard_bytes


def test_plan_counts_the_work_and_writes_nothing(tmp_path):
    study = make_small_study(*STEP_SIZE_AXES, "mixtures.mix.rule=[lms,rls]", "mixtures.mix.forgetting=0.9")
    out = tmp_path / "out"
    estimate = sweeps.plan(study, out)
    assert estimate.cells == {"filters/fast": 3, "filters/slow": 1, "mixtures/mix": 12}
    assert (estimate.filters, estimate.teams, estimate.mixers, estimate.stored_share) == (4, 3, 9, 0)
    assert not list(tmp_path.iterdir())
    cube = sweeps.run(study, out)
    assert estimate.sums_bytes == pytest.approx(count_shard_bytes(out), abs=400)  # Node hashes and a header.
    assert estimate.cube_bytes == pytest.approx(cube.nbytes, rel=0.05)
    assert sweeps.plan(sweeps.Study.load(study, {"trials": 400}), out).stored_share == pytest.approx(0.25)


def test_plan_without_enough_disk_space_reports_the_capacity_error(tmp_path, monkeypatch):
    monkeypatch.setattr("sweeps.storage.local.LocalPath.get_free_bytes", lambda _: 1000)
    estimate = sweeps.plan(make_small_study(*STEP_SIZE_AXES), tmp_path / "out")
    assert "of disk" in estimate.refusal
    assert "would refuse it" in format_cost_estimate(estimate)


def test_plan_without_enough_memory_to_plan_raises(monkeypatch):
    monkeypatch.setattr("sweeps.engine.capacity.get_free_memory", lambda: 10**9)
    with pytest.raises(sweeps.InputError, match="curves of 100,000,000 points"):
        sweeps.plan(make_small_study("window=1", "steps=1e8"))
