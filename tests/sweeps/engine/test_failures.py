"""Tasks that fail on every attempt."""

import pytest

import sweeps
from mixture.backends.base import Backend
from tests.support.cubes import assert_same_cube
from tests.support.studies import make_small_study


def test_failing_simulation_is_retried_then_reported_while_other_cells_finish(
    tmp_path, run_study, run_command, monkeypatch
):
    study = make_small_study("signal.snr_db=[0,10,20]")
    simulate = Backend.simulate
    attempted_snrs = []

    def simulate_unreliably(backend, graph, *arguments, **options):
        """Fail always at an SNR of 10, and on the first attempt at any other."""
        snr = round(graph.signals[0].power / 0.3)
        attempted_snrs.append(snr)
        if snr == 10 or attempted_snrs.count(snr) == 1:
            raise MemoryError("out of memory")
        return simulate(backend, graph, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Backend, "simulate", simulate_unreliably)
        patch.setattr("sweeps.planning.tiles.MAX_TILE_BYTES", 1)
        with pytest.raises(sweeps.SweepsError, match=r"MemoryError: out of memory, in 1 cell of mix \(snr_db=10"):
            sweeps.run(study, tmp_path / "out")
    assert attempted_snrs.count(10) == 4 * 3
    assert sweeps.open(tmp_path / "out")["mixtures/mix"].computed.values.tolist() == [True, False, True]
    result = run_command("status", "out")
    assert result.returncode == 0, result.stderr
    assert "out of memory" in result.stdout
    assert_same_cube(sweeps.run(study, tmp_path / "out"), run_study(study))


def test_failing_analysis_leaves_its_cells_uncomputed_until_the_next_run(tmp_path, run_study, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sweeps.cube.tasks.compute_mixture_results", lambda *_: 1 / 0)
        with pytest.raises(sweeps.SweepsError, match="ZeroDivisionError"):
            sweeps.run(make_small_study(), tmp_path / "out")
    cube = sweeps.open(tmp_path / "out")
    assert not cube.attrs["finished"]
    assert not cube["mixtures/mix"].computed
    assert cube["filters/fast"].computed
    assert_same_cube(sweeps.run(make_small_study(), tmp_path / "out"), run_study(make_small_study()))
