"""The public functions, one module each. They document their arguments, open paths, and call the lower layers."""
