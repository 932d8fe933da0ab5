"""Numerical tolerances that several layers must agree on."""

LABEL_TOLERANCE = 1e-9
"""Two numbers are the same axis label if their relative difference is at most this."""
