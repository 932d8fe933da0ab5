"""Helpers that the tests of the engine share."""

STEP_SIZE_AXES = ("filters.fast.mu=[0.02,0.1,0.2]", "mixtures.mix.mu=[0.005,0.02]")
"""Overrides that give the small study a grid of 3 × 2 step sizes."""


def count_shard_bytes(output_directory):
    return sum(shard.stat().st_size for shard in (output_directory / "sums").iterdir())
