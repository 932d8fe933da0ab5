"""The variables, dimensions and labels of a cube."""
