"""Properties that the signatures of all public functions share."""

import pytest

import sweeps


@pytest.mark.parametrize(
    "function_name",
    [
        "run",
        "open",
        "plot",
        "compare",
        "plot_gap_map",
        "plot_gap_over_time",
        "query",
        "stability_map",
        "boundary",
        "report",
        "serve",
        "export",
    ],
)
def test_public_function_with_a_misspelled_keyword_raises_type_error(function_name):
    with pytest.raises(TypeError, match="unexpected keyword"):
        getattr(sweeps, function_name)("fig2", tolerence=1)
