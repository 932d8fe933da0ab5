"""Compilation of kernels with Numba, and their disk cache."""
