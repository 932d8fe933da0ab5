"""The limit that rounding sets on a simulated error. Readers of a cube use this, so it imports nothing."""

ROUNDING_FLOOR = 1e-26
"""Without noise, a simulated excess error stops falling below this fraction of the signal's power."""
