"""Data and helpers for the tests of sample files."""

import re
import tomllib

import numpy as np
import pytest
from scipy.io import savemat

from sweeps.common.errors import InputError
from sweeps.samples.reader import read_samples

TAPS = [0.5, -0.25, 0.125, 0.0625, -0.03125]
SHORT_TAPS = [0.25, -0.5, 0.125]
COMPLEX_TAPS = [1 + 2j, -0.5 - 0.25j, 3j]
IQ_SAMPLES = [0.5 - 0.5j, -0.25 + 0.125j, 0.5j]
INTERLEAVED_IQ = np.array(IQ_SAMPLES).view(float)
COLUMN = "".join(f"{tap}\n" for tap in TAPS)
INDEXED = "".join(f"{index},{tap}\n" for index, tap in enumerate(TAPS))
TRAILING_COMMAS = INDEXED.replace("\n", ",\n")
INTEGERS = [100, -200, 300, -400, 500, -600]
IQ_TAPS = [1 + 0.5j, -0.25 + 0.125j, 0.5j]
NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, 3000)


def read_file(path, max_samples=10**6, is_response=True, **keys):
    """Return the `Samples` that `keys` of the table syntax select from `path`, under the key `signal.system`."""
    raw_value = {"file": path.name, **keys} if keys else path.name
    return read_samples("signal.system", raw_value, path.parent, max_samples, is_response=is_response)


def read_values(path, **keys):
    """Return the values of `read_file` as a list."""
    return read_file(path, **keys).values.tolist()


def write_text(directory, text, name="h.txt"):
    """Write `text` as UTF-8 without translating its line endings, and return the path."""
    path = directory / name
    path.write_bytes(text.encode())
    return path


def save_arrays(path, **variables):
    """Write a .mat or a .npz file, as the suffix of `path` selects, and return `path`."""
    if path.suffix == ".mat":
        savemat(path, variables)
    else:
        np.savez_compressed(path, **variables)
    return path


def read_text_values(directory, text, **keys):
    """Write `text` to a file in `directory`, and return its samples as a list."""
    return read_values(write_text(directory, text), **keys)


def get_error_message(path, **keys):
    """Return the message of the `InputError` that `read_file` must raise."""
    with pytest.raises(InputError) as raised:
        read_file(path, **keys)
    return str(raised.value)


def parse_table_syntax(message):
    """Return the keys of the inline table that ends `message`, or None if it has none."""
    table = re.search(r"\{ file = .*\}(?=\.$)", message)
    if table is None:
        return None
    return tomllib.loads(f"keys = {table[0]}")["keys"]
