"""Read a text file in blocks of whole lines, and separate its comments from its contents."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TextIO

from sweeps.common.errors import InputError
from sweeps.samples.selection import SampleSelection

BLOCK_CHARACTERS = 2**16
MIN_BLOCK_LINES = 32

# A spreadsheet's #N/A or #DIV/0! represents a sample, and 5% is not 5: neither starts a comment.
COMMENT = re.compile(r"(?:#(?!N/A|NV\b|[A-Z/0]+[!?])|%|//)(?:(?<![\d.].)(?<!\d %).*|(?<=\d %).+| +[^\W\d].*)")
NUMERIC_LINE = re.compile(r"^[ \t\"',;]*[-+.(]*\d.*", re.MULTILINE)
"""A line whose first non-empty cell starts like a number."""

_C_COMMENT = re.compile(r"(?:#|%|//).*|(?P<block>/\*(?s:.*?)(?:\*/|(?P<unclosed>\Z)))")
_DIGIT_BEFORE_COMMENT = re.compile(r"[^#%/]*\d")
_CODE_FENCE = re.compile("```.*")
_TO_ASCII = {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{NO-BREAK SPACE}": " ", "\x1a": ""}


@dataclass(frozen=True)
class Block:
    """Consecutive logical lines, without their comments.

    Attributes:
        lines: The text of each line. One that spans several of the file's lines contains newlines.
        line_numbers: The file's line number, counted from 1, at which each of `lines` starts.
        is_last: Whether the block ends the file.
        metadata_line_numbers: The lines whose comments suggest that they contain metadata, not samples.
    """

    lines: list[str]
    line_numbers: Sequence[int]
    is_last: bool
    metadata_line_numbers: frozenset[int] = frozenset()


def read_chunks(selection: SampleSelection, file: TextIO) -> Iterator[str]:
    """Read the rest of a file in chunks of whole lines.

    Every chunk but the last ends in a line with a number, so that empty cells at a chunk's end are at the file's end.

    Args:
        selection: The selection that errors name.
        file: The open file.

    Yields:
        The chunks, with typeset characters replaced by ASCII.

    Raises:
        InputError: If the file contains a null character.
    """
    while lines := file.readlines(BLOCK_CHARACTERS):
        while len(lines) < MIN_BLOCK_LINES or not _DIGIT_BEFORE_COMMENT.match(lines[-1]):
            line = file.readline()
            if not line:
                break
            lines.append(line)
        chunk = "".join(lines)
        if "\0" in chunk:
            raise build_encoding_error(selection)
        for typeset, replacement in _TO_ASCII.items():
            chunk = chunk.replace(typeset, replacement)
        yield chunk


def build_encoding_error(selection: SampleSelection) -> InputError:
    """Build the error for a file that is binary, or is text in an encoding other than UTF-8.

    Args:
        selection: The selection that the error names.

    Returns:
        The error, for the caller to raise.
    """
    return selection.build_error(
        "the file is not UTF-8 text. Save it as UTF-8 text, .wav, .npy or .mat or, if it contains raw PCM or IQ "
        'samples, give their type as `dtype`, such as "int16" or "complex64"'
    )


def remove_comments(text: str) -> str:
    """Remove comments and Markdown code fences.

    Args:
        text: Whole lines of a file.

    Returns:
        The remaining text, in which every line keeps its line number.
    """
    if "/*" in text:
        text = _C_COMMENT.sub(_blank_c_comment, text)
    if "```" in text:
        text = _CODE_FENCE.sub("", text)
    if "#" in text or "%" in text or "//" in text:
        text = COMMENT.sub("", text)
    return text


def _blank_c_comment(match: re.Match[str]) -> str:
    """Replace a closed /* */ comment with its newlines, and leave any other match unchanged."""
    if match["block"] is None or match["unclosed"] is not None:
        return match[0]
    return " " + "\n" * match[0].count("\n")
