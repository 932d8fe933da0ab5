"""Reduce an array literal of MATLAB, Python, C or R, or a sequence of `(re,im)` pairs, to rows of cells."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from sweeps.common.errors import InputError
from sweeps.samples.selection import SampleSelection
from sweeps.samples.text_blocks import NUMERIC_LINE
from sweeps.samples.text_cells import HALF_SPACED_COMPLEX
from sweeps.samples.text_lines import NumberedLine, get_line_number, list_lines_above, split_at_pattern, strip_row

LITERAL_OPENING = re.compile(
    r"^[ \t]*(?:[A-Za-z_][^=\n]{0,200}=[ \t]*)?"
    r"(?:(?P<expression>[^=\n\[{]{0,80}(?:[-+*/^(]|\([^()=\n\[{]{1,80},)[ \t]*)??[\[{]"
    r"|(?:(?:[\w.]+ *<- *)?c)?\((?=[^()]*,|\s*\(|np\.))(?=[\s\[{]*(?:[-+.(\d]|np\.|(?i:nan|inf)\b))",
    re.MULTILINE,
)
"""A line up to the opening bracket of a literal, with any assignment and any `expression` before the bracket."""

_MIN_NUMPY_LINE_LENGTH = 40
"""NumPy wraps a printed vector at 75 characters, so the first line of a wrapped one is longer than this."""
_NUMPY_SUMMARY_TOKEN_COUNT = 7
"""NumPy prints a long vector as three values, an ellipsis and three values."""
_MAX_PREFIX_LENGTH = 300

_CALL = re.compile(r"(?P<function>[\w.]+) *\(\s*(?:\.\.\.\s*|\w+ *=\s*)?\Z")
_CONTINUED_OPERATOR = re.compile(r"[-+*/^] *(?:\.\.\.|\\)\s*\Z")
_MODULE = r"(?:(?:np|numpy|jnp|cp|cupy|torch|tf|pd|pandas)\.)?"
_VALUE_PRESERVING_FUNCTION = re.compile(
    rf"{_MODULE}(?:array|Array|asarray|asanyarray|ascontiguousarray|matrix|[tT]ensor|as_tensor|(?:Float|Double)Tensor"
    r"|constant|Series|float(?:32|64)|complex(?:64|128)?|double|single|list|tuple|c)"
)
_INTEGER_TYPE = re.compile(rf"{_MODULE}(?P<unsigned>u?)int(?P<bits>8|16|32|64)?")
_CLOSING_BRACKETS = {"[": "]", "{": "}", "(": ")"}
_SUFFIX = re.compile(r"(?:,\s*dtype=(?P<dtype>[\w.]+))?(?P<parenthesis>\))?(?P<transpose>\.?')?\s*;?")
_NUMPY_SCALAR = re.compile(r"np\.(?:float|complex|u?int)\d+\(([^()]*)\)")
_C_TYPE_SUFFIX = re.compile(r"[fFlLuU](?<=[\d.].)[lL]{0,2}\b")
_C_OCTAL = re.compile(r"0(?<![\w.]0)(?<![eE][+-]0)0*[1-9]\d*(?![\w.])")
# The lookbehind excludes a complex value with a decimal comma, such as (0,5+1j).
_TUPLE = re.compile(r"\s*+[,;]?\s*+\((?P<values>[^(),]*,[^()]*)(?<![ijJ])\)")
_TEXT_AFTER_TUPLES = re.compile(r"\s*+[,;]?+\s*+(?P<text>.+)")


@dataclass(frozen=True)
class _Literal:
    """The location of a literal in the `text` of a file."""

    selection: SampleSelection
    text: str
    opening: re.Match[str]
    end_offset: int
    """The offset of the last closing bracket, or -1 if there is none."""

    @property
    def bracket(self) -> str:
        """The opening bracket."""
        return self.opening[0][-1]

    @property
    def line_number(self) -> int:
        """The line of the opening bracket."""
        return get_line_number(self.selection, self.text, self.opening.end())

    def build_error(self, problem: str) -> InputError:
        """Build the error for the opening line. It suggests `skip_rows` only if other samples follow that line."""
        next_offset = self.text.find("\n", self.opening.end()) + 1
        if self.end_offset < next_offset and next_offset and NUMERIC_LINE.search(self.text, next_offset):
            problem += f". If that line is a title, set `skip_rows` to {self.line_number}"
        return self.selection.build_error(f"line {self.line_number:,} {problem}")


def split_literal(selection: SampleSelection, text: str, opening: re.Match[str]) -> Iterator[NumberedLine]:
    """Split a file that contains one array literal.

    Args:
        selection: The samples to read.
        text: The whole file after the skipped lines, without comments.
        opening: The first match of `LITERAL_OPENING` in `text`.

    Yields:
        The titles above the literal, and then its rows.

    Raises:
        InputError: If the literal is malformed, or is part of an expression that may change its values.
    """
    literal = _Literal(selection, text, opening, text.rfind(_CLOSING_BRACKETS[opening[0][-1]]))
    _validate_no_number_above(literal)
    function = _parse_function(literal)
    suffix = _parse_suffix(literal, function)
    body = _normalize_values(selection, text[opening.end() : literal.end_offset], literal.bracket)
    for type_name in (function, suffix["dtype"]):
        if type_name and not _is_cast_exact(type_name, body):
            raise selection.build_error(
                f"line {literal.line_number:,} converts the values to {type_name}, but not all are written as "
                "integers in its range. Save the computed values"
            )
    if suffix["transpose"] == "'" and ("i" in body or "j" in body):
        raise selection.build_error("the ' after the bracket would conjugate the values. Write .' or omit it")
    yield from list_lines_above(selection, text, opening.start())
    yield from _split_body(literal, body)


def _validate_no_number_above(literal: _Literal) -> None:
    numeric_line = NUMERIC_LINE.search(literal.text, 0, literal.opening.start())
    if numeric_line is None:
        return
    line_number = get_line_number(literal.selection, literal.text, numeric_line.start())
    raise literal.selection.build_error(
        f"line {line_number:,} has a number outside the brackets that open on line {literal.line_number:,}. "
        f"If it is a sample, move it inside; if not, set `skip_rows` to {literal.line_number - 1}"
    )


def _parse_function(literal: _Literal) -> str | None:
    """Return the function called on the array, if any. Raise `InputError` for an expression that may change it."""
    bracket_offset = literal.opening.end() - 1
    prefix = literal.text[max(literal.opening.end() - _MAX_PREFIX_LENGTH, 0) : bracket_offset]
    expression = (literal.opening["expression"] or "").strip()
    call = _CALL.fullmatch(expression) if expression else _CALL.search(prefix)
    if call:
        expression = call["function"]
        if _VALUE_PRESERVING_FUNCTION.fullmatch(expression) or _INTEGER_TYPE.fullmatch(expression):
            return expression
    elif not expression and (operator := _CONTINUED_OPERATOR.search(prefix)):
        expression = operator[0][0]
    if not expression:
        return None
    raise literal.build_error(
        f"applies {expression!r} to the array, and expressions are not evaluated. Save the computed values"
    )


def _parse_suffix(literal: _Literal, function: str | None) -> re.Match[str]:
    """Match the text after the closing bracket, which may close the call of `function`."""
    if literal.end_offset < literal.opening.end():
        raise literal.build_error("opens a bracket that is never closed. Close it after the last value")
    suffix_text = literal.text[literal.end_offset + 1 :].strip()
    if suffix_text == "," and literal.bracket == "(":  # Every tuple of a sequence may end in a comma.
        suffix_text = ""
    suffix = _SUFFIX.fullmatch(suffix_text)
    if suffix is None or (suffix["parenthesis"] and function is None):
        raise literal.build_error(
            f"opens an array that is followed by {suffix_text[:40]!r}, which is not evaluated. "
            "Keep one array, and nothing after it. If that text changes the values, save the computed values"
        )
    return suffix


def _is_cast_exact(type_name: str, body: str) -> bool:
    """Return False if `type_name` is an integer type that may round, saturate or wrap a value in `body`."""
    integer_type = _INTEGER_TYPE.fullmatch(type_name)
    if integer_type is None:
        return True
    if re.search(r"\.\d*[1-9]|\d\.?[eE]|\d{21}", body):
        return False
    value_count = 2 ** int(integer_type["bits"] or 64)
    minimum = 0 if integer_type["unsigned"] else -value_count // 2
    return all(minimum <= int(match[0]) < minimum + value_count for match in re.finditer(r"-?\d+", body))


def _normalize_values(selection: SampleSelection, body: str, bracket: str) -> str:
    """Remove the syntax of Python, C and MATLAB from the values between brackets."""
    if "np." in body:
        body = _NUMPY_SCALAR.sub(r"\1", body)
    if bracket == "{":
        body = _C_TYPE_SUFFIX.sub("", body)
        if "." not in body and (octal := _C_OCTAL.search(body)):
            raise selection.build_error(f"{octal[0]!r} is octal in C. Write it in decimal, with no leading zero")
    if "j" in body:
        joined = HALF_SPACED_COMPLEX.sub("", body)
        if all(cell.endswith("j") for cell in re.findall(r"[^\s,\[\]]+", joined)):  # NumPy pads complex values so.
            body = joined
    return body


def _split_body(literal: _Literal, body: str) -> Iterator[NumberedLine]:
    """Split `body`, the normalized text between the outermost brackets, into rows."""
    line_number = literal.line_number
    if "]" in body or "}" in body:
        if re.search(r"[\]}][^=\[{]*=", body):
            raise literal.selection.build_error("the file has several arrays. Keep only one")
        yield from split_at_pattern(r"[\]}],?\s*[\[{]?|[\[{]", body, line_number)
    elif _TUPLE.match(body):
        yield from _split_tuples(literal.selection, body, line_number)
    elif literal.bracket == "(" and ")" in body and _TUPLE.match(f"({body}"):
        # No brackets enclose the tuples: the outermost parentheses belong to the first and the last.
        _validate_first_tuple_unlabeled(literal, body)
        yield from _split_tuples(literal.selection, f"({body})", line_number)
    elif _is_one_row(body):
        yield strip_row(line_number, body)
    else:
        yield from _split_rows(body, line_number)


def _validate_first_tuple_unlabeled(literal: _Literal, body: str) -> None:
    """Reject a labeled tuple on a line of its own above the others, which may be a title such as `shape = (3, 2)`."""
    has_label = literal.opening[0].strip() != "("
    if has_label and re.match(r"[^)]*\)[ \t;]*\n", body):
        raise literal.selection.build_error(
            f"line {literal.line_number:,} may contain the first sample. If it does, delete the label before the "
            f"parenthesis. If it is a title, set `skip_rows` to {literal.line_number}"
        )


def _split_tuples(selection: SampleSelection, text: str, line_number: int) -> Iterator[NumberedLine]:
    """Yield a row for each tuple in `text`, such as the `(re,im)` that C++ and Fortran print for a complex value."""
    offset = 0
    while match := _TUPLE.match(text, offset):
        line_number += text.count("\n", offset, match.start("values"))
        values = match["values"]
        if offset == 0 and values.count(",") == 1:
            _validate_pair_selection(selection, values, line_number)
        # The space marks the comma as a separator, not a decimal mark.
        yield strip_row(line_number, values.replace(",", ", "))
        line_number += values.count("\n")
        offset = match.end()
    if remainder := _TEXT_AFTER_TUPLES.match(text, offset):
        line_number += text.count("\n", offset, remainder.start("text"))
        raise selection.build_error(
            f"line {line_number:,} has {remainder['text'][:40]!r}, not a tuple in parentheses like those before it. "
            "If it contains samples, repair it; if not, delete it"
        )


def _validate_pair_selection(selection: SampleSelection, pair: str, line_number: int) -> None:
    """Require a key that states whether pairs are complex values or two channels."""
    if selection.iq or selection.channel is not None or selection.variable is not None:
        return
    raise selection.build_error(
        f"line {line_number:,} has a pair in parentheses, ({' '.join(pair.split())[:40]}). If the pairs are two "
        "channels, choose one with `channel`, counted from 0. If they are (re,im), join them with `iq`",
        iq=True,
    )


def _is_one_row(body: str) -> bool:
    """Return whether `body` is one line, or a vector that NumPy wrapped over several."""
    body = body.strip()
    if ";" in body:
        return False
    if "\n" not in body:
        return True
    first_line = body[: body.find("\n")]
    last_line = body[body.rfind("\n") + 1 :]
    is_last_shorter = len(last_line.split()) < len(first_line.split())
    return "..." not in first_line and len(first_line) > _MIN_NUMPY_LINE_LENGTH and is_last_shorter


def _split_rows(body: str, line_number: int) -> Iterator[NumberedLine]:
    """Split `body` at semicolons, and at newlines that follow neither a comma nor MATLAB's `...`."""
    if " \n" in body or "\t\n" in body:
        body = "\n".join(line.rstrip() for line in body.split("\n"))
    has_continuations = (
        "..." in body and len(body.split(maxsplit=_NUMPY_SUMMARY_TOKEN_COUNT)) > _NUMPY_SUMMARY_TOKEN_COUNT
    )
    if not has_continuations:
        yield from split_at_pattern(r";|\n(?<![,\n]\n)", body, line_number)
        return
    for row_line_number, row in split_at_pattern(r";|\n(?<![,\n]\n)(?<!\.\.\.\n)", body, line_number):
        yield strip_row(row_line_number, row.replace("...\n", "\n"))
