"""From a study's grid to a graph of distinct nodes, and from those to tasks."""
