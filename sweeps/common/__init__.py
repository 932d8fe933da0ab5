"""Errors, text formats and other small definitions that every layer may import."""
