"""The mathematics of adaptive filters and their mixtures: arrays in, arrays out."""

NUMERICS_VERSION = 1
"""Part of every node hash. Raise it with any change to the random streams, the rules or the records' layout."""
