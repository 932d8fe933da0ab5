"""The worst cells of a comparison, and the axes along which its gap grows."""

import sweeps
from sweeps.views.text.verdicts import format_comparison
from tests.support.studies import make_small_study


def test_comparison_of_many_cells_ranks_cells_and_axes(run_study):
    cube = run_study(make_small_study("trials=2000", "steps=1000", "mixtures.mix.mu=[0.001,0.1]", "seed=[0,1]"))
    text = format_comparison(sweeps.compare(cube), 2)
    worst_cells, trends = text.split("Worst cells for paper:")[1].split("grows most along:")
    assert worst_cells.count("mix_mu=0.001") == 2
    assert trends.split()[0] == "mix_mu:"


def test_trend_with_every_trial_diverged_ends_at_the_predicted_divergence(run_study):
    cube = run_study(make_small_study("mixtures.mix.mu=[0.01,1000]"))
    assert "at 0.01 to divergence at 1000" in format_comparison(sweeps.compare(cube), 2)
