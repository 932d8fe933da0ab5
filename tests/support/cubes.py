"""Assertions on cubes."""

import numpy as np


def assert_same_cube(left, right, rtol=1e-9):
    assert left.attrs["groups"] == right.attrs["groups"]
    for path in left.attrs["groups"]:
        assert_same_group(left[path], right[path], rtol)


def assert_same_as_released(released, cube, rtol=1e-7):
    """Compare a cube of 0.2.0 or earlier with one of today, in every variable whose definition is the same."""
    for path in released.attrs["groups"]:
        redefined = ["settled"]
        if path.startswith("mixtures/"):
            redefined += ["mu_bound", "emse_optimal", "gap", "emse_steady_state", "emse_theory"]
            if "emse_theory" in cube[path]:
                theories = [tree[path].emse_theory.sel(theory=["lag", "model"]) for tree in (released, cube)]
                np.testing.assert_allclose(*theories, rtol=rtol)
        if "mu_bound_independent" in cube[path]:
            redefined += ["mu_bound", "mu_bound_final"]
        assert_same_group(released[path].to_dataset().drop_vars(redefined, errors="ignore"), cube[path], rtol)


def assert_same_group(left, right, rtol=1e-9):
    for name, variable in left.data_vars.items():
        np.testing.assert_allclose(variable, right[name], rtol=rtol, atol=1e-9, err_msg=name)
