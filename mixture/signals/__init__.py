"""The signal model, as components that every backend compiles.

A `spec.Signal` holds the values of one cell's [signal] keys. They select one component for each role:

    inputs.py      the input: white, filtered or recorded
    noise/         the noise: one module for each distribution
    systems.py     the unknown system: fixed or drifting
    scenarios.py   how those three form the regressor, the desired signal and the reference weights

`registry` lists the study keys, `builder` makes a `Signal` from their values, and `generation` tells a backend what
to allocate and call. Only `generation`, `random` and `filtering` import Numba, so reading a cube does not load it.
"""
