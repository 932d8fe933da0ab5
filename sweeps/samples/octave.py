"""The text format that Octave's `save` writes by default: for each variable, a header of comments, then its values."""

import itertools
import math
import mmap
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweeps.samples.channels import Channels
from sweeps.samples.selection import SampleSelection
from sweeps.samples.variables import ArrayIndex, StoredArray, read_variable

_SIGNATURE_BYTES = 4096
_HEADER = re.compile(
    rb"# name: (?P<name>\S+)\s+# type: (?:global )?(?P<type>(?:\w+ )*\w+)\s+"
    rb"(?:# rows: (?P<rows>\d+)\s+# columns: (?P<columns>\d+)\s+|# ndims: \d+\s+(?P<dimensions>[\d ]+)\s+)?"
    rb"(?:# length: (?P<field_count>\d+)\s+|# base, limit, increment\s+)?"
)
_NUMERIC_TYPE = re.compile(r"(?:float |u?int\d+ )?(?:complex )?(?:scalar|matrix)")
_TOKEN_OR_COMMENT = re.compile(rb"[#%].*|(?P<token>[^\s#%]+)")


@dataclass(frozen=True)
class _Variable:
    """A variable's header, and the offset in the file's `contents` at which its values end."""

    header: re.Match[bytes]
    contents: mmap.mmap
    end_offset: int

    @property
    def name(self) -> str:
        """The variable's name, without that of an enclosing struct."""
        return self.header["name"].decode()

    @property
    def type_name(self) -> str:
        """Octave's name for the type, such as "complex matrix"."""
        return self.header["type"].decode()

    @property
    def shape(self) -> tuple[int, ...]:
        """The dimensions in the header, or (1, 1) if it has none."""
        if self.header["dimensions"]:
            return tuple(map(int, self.header["dimensions"].split()))
        return (int(self.header["rows"] or 1), int(self.header["columns"] or 1))

    def iterate_tokens(self) -> Iterator[re.Match[bytes]]:
        """Return an iterator over the text of the values, without comments."""
        matches = _TOKEN_OR_COMMENT.finditer(self.contents, self.header.end(), self.end_offset)
        return (match for match in matches if match["token"])


def is_octave_text(path: Path) -> bool:
    """Detect Octave's text format, whatever the file's suffix.

    Args:
        path: The file's path.

    Returns:
        Whether the file begins with variables in that format.
    """
    with path.open("rb") as file:
        header = _HEADER.search(file.read(_SIGNATURE_BYTES))
    # Any text file may have comments that give a name and a type, so an Octave keyword must confirm it.
    octave_keywords = rb"Created by Octave|# type: .*(?:scalar|matrix|range|struct|cell|string|bool)"
    return header is not None and re.search(octave_keywords, header.string) is not None


def read_octave(selection: SampleSelection, path: Path) -> Channels:
    """Read one variable of a file in Octave's text format.

    Args:
        selection: The samples to read.
        path: The file's path.

    Returns:
        The selected samples and their source rate.

    Raises:
        InputError: If the file is invalid, or `selection` is ambiguous or out of range.
    """
    with selection.translate_read_errors("Octave's text format"):
        with path.open("rb") as file:
            contents = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        headers = list(_HEADER.finditer(contents))
        end_offsets = [header.start() for header in headers[1:]] + [len(contents)]
        variables = (_Variable(header, contents, end) for header, end in zip(headers, end_offsets, strict=True))
        return read_variable(selection, _list_arrays(selection, variables, len(headers), ""))


def _list_arrays(
    selection: SampleSelection, variables: Iterator[_Variable], count: int, prefix: str
) -> dict[str, StoredArray]:
    """Consume `count` variables, each with the variables nested in it, and return the numeric ones by name."""
    arrays = {}
    for variable in itertools.islice(variables, count):
        name = prefix + variable.name
        if _NUMERIC_TYPE.fullmatch(variable.type_name):
            if name in arrays and variable.name != "<cell-element>":
                raise selection.build_error(
                    f"the file has two variables named {name!r}. Save it again without '-append'"
                )
            arrays[name] = StoredArray(variable.shape, partial(_read_values, selection, variable))
        elif variable.type_name in ("range", "double_range"):
            arrays[name] = _read_range(variable)
        else:
            fields = _list_arrays(selection, variables, _count_children(variable), f"{name}.")
            if variable.type_name == "scalar struct":
                arrays |= fields
    return arrays


def _count_children(variable: _Variable) -> int:
    """Return the number of variables that are directly nested in `variable`."""
    if variable.type_name == "cell":
        return math.prod(variable.shape)
    if variable.type_name in ("function handle", "class"):  # Their counts follow the source code or the class name.
        match = re.search(rb"# length: (\d+)", variable.contents[variable.header.end() : variable.end_offset])
        return int(match[1]) if match else 0
    if variable.type_name.endswith("struct"):
        return int(variable.header["field_count"] or 0)
    return 0


def _read_range(variable: _Variable) -> StoredArray:
    base, limit, increment = (float(token[0]) for token in variable.iterate_tokens())
    rounding_margin = 1 + 4 * np.finfo(float).eps  # 0:0.1:0.3 includes its limit, though 0.3 / 0.1 < 3.
    count = max(math.floor((limit - base) / increment * rounding_margin) + 1, 0)
    return StoredArray((count,), lambda index: base + increment * np.arange(index[0].start, index[0].stop))


def _read_values(selection: SampleSelection, variable: _Variable, index: ArrayIndex) -> NDArray[Any]:
    """Parse the values as far as the last one that `index` selects."""
    size = math.prod(variable.shape)
    is_column_major = variable.header["dimensions"] is not None
    coordinates = np.ix_(*(np.arange(span.start, span.stop) for span in index))
    offsets = np.ravel_multi_index(coordinates, variable.shape, order="F" if is_column_major else "C")
    count = int(offsets.max()) + 1
    tokens = variable.iterate_tokens()
    numbers = (_parse_token(selection, token) for token in itertools.islice(tokens, count))
    values = np.fromiter(numbers, complex if "complex" in variable.type_name else float)
    if len(values) < count or (count == size and next(tokens, None)):
        raise selection.build_error(
            f"{variable.name} does not have the {size:,} values that its header states. Save it again"
        )
    return values[offsets]


def _parse_token(selection: SampleSelection, token: re.Match[bytes]) -> complex:
    text = token[0].replace(b"NA", b"NaN")
    try:
        if text.startswith(b"(") and text.endswith(b")"):
            real, imaginary = text[1:-1].split(b",")
            return complex(float(real), float(imaginary))
        return float(text)
    except ValueError:
        line_number = token.string[: token.start()].count(b"\n") + 1
        raise selection.build_error(
            f"line {line_number:,} has {token[0].decode()[:40]!r}, not a number. Repair it"
        ) from None
