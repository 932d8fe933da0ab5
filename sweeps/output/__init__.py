"""The output directory: the stored accumulators, the run's status, and the published cubes."""
