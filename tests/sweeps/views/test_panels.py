"""No cell of a selection is dropped from a figure."""

import pytest

import sweeps
from sweeps.views.text.contents import format_contents
from tests.support.studies import make_small_study


@pytest.fixture(scope="module")
def prefixed_cube(tmp_path_factory):
    """A mixture `lms` whose members' names start with its own."""
    filters = {"lms_fast": {"rule": "lms", "mu": [0.05, 0.1]}, "lms_slow": {"rule": "lms", "mu": 0.01}}
    study = make_small_study(filters=filters, mixtures={"lms": {"rule": "lms", "mu": [0.02, 0.04]}})
    return sweeps.run(study, tmp_path_factory.mktemp("prefixed"))


def test_too_many_panels_are_rejected_with_a_selection_that_fits(run_study):
    cube = run_study(make_small_study("signal.snr_db=[0,5,10,15]", "filters.fast.mu=[0.02,0.04,0.06,0.08]"))
    with pytest.raises(sweeps.InputError, match=r"16 panels.*--at fast_mu=0.06"):
        sweeps.plot(cube)
    figure = sweeps.plot(cube, {"fast_mu": 0.06000000000000001, "snr_db": [0, 15]})
    assert [axes.get_title() for axes in figure.axes] == ["snr_db=0", "snr_db=15"]
    assert "fast_mu=0.06" in figure.get_suptitle()


def test_mixture_whose_name_prefixes_a_member_keeps_every_panel(prefixed_cube):
    expected = [
        "lms_fast_mu=0.05\nlms: LMS μ=0.02",
        "lms_fast_mu=0.05\nlms: LMS μ=0.04",
        "lms_fast_mu=0.1\nlms: LMS μ=0.02",
        "lms_fast_mu=0.1\nlms: LMS μ=0.04",
    ]
    for figure in (sweeps.plot(prefixed_cube, show="weight"), sweeps.plot_gap_over_time(prefixed_cube)):
        assert [axes.get_title() for axes in figure.axes] == expected


def test_mixture_whose_name_prefixes_a_member_labels_every_curve(prefixed_cube):
    figure = sweeps.plot(prefixed_cube, {"lms_mu": 0.02}, group="lms")
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    assert labels[0].startswith("lms: LMS μ=0.02, lms_fast_mu=0.05")
    assert labels[1].startswith("lms: LMS μ=0.02, lms_fast_mu=0.1")


def test_mixture_whose_name_prefixes_a_member_lists_only_its_own_keys(prefixed_cube):
    (row,) = [line for line in format_contents(prefixed_cube).splitlines() if line.startswith("mixtures/lms")]
    assert "rule=lms" in row
    assert "slow_mu" not in row
