"""Matplotlib figures, for files and notebooks."""
