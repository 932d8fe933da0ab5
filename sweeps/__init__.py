"""Sweeps of adaptive filters and their mixtures, with theory beside simulation.

>>> cube = sweeps.run("fig2")
>>> cube["mixtures/mix_lms"].emse.sel(t=1000)
"""

import lazy_loader

# The public names are listed in __init__.pyi. Each is imported on first use, so that the command line starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
