"""Comparisons, queries and maps: an open cube in, labeled arrays out. Nothing here opens a path or draws."""
