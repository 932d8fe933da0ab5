"""Readers of impulse responses and recordings.

`reader.read_samples` is the entry point. It parses the study's value into a `SampleSelection`, passes that to the
reader of the file's format, and validates and resamples the `Channels` that the reader returns.
"""
