"""The CPU backend, which runs one trial in each SIMD lane."""
