"""The Zarr cube: its layout, how it is built from accumulators, and how it is read."""
