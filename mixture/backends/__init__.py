"""The backends that simulate a graph."""
