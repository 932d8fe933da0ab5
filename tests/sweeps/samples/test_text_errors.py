"""Text files that are rejected: each error names the cause, and its advice gives the right samples."""

import re

import numpy as np
import pytest

from sweeps.common.errors import InputError
from tests.support.sample_files import (
    COLUMN,
    INDEXED,
    IQ_TAPS,
    TAPS,
    TRAILING_COMMAS,
    get_error_message,
    parse_table_syntax,
    read_file,
    read_text_values,
    read_values,
    write_text,
)

HEADER_VALUES = "0.75 // peak\n0 // peak index\n1.25E-4 // interval (seconds)\n"


@pytest.mark.parametrize(
    "first_cell", ["O.25", "0.25x", "0..25", "l5", "h=0.25", "-", "?", "N/A", "#N/A", "#DIV/0!", '""']
)
def test_damaged_first_number_is_not_a_header(tmp_path, first_cell):
    for header, line_number in [("", 1), ("h\n", 2)]:
        with pytest.raises(InputError, match=rf"sample 0 \(line {line_number}\)"):
            read_text_values(tmp_path, f"{header}{first_cell}\n-0.5\n0.125\n")


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("0,5\n0,25", {}, r"'0,5' could be one number.*decimal = \",\""),
        ("0,5\n0,25", {"channel": 0}, "`decimal`"),
        ("0,5 -0,25", {}, "`decimal`"),
        ("0,5,-0,25", {}, "`decimal`"),
        ("0.5, 0,25, 1", {}, "`decimal`"),
        ("1,234;5,678", {}, "`decimal`"),
        ("1.234\n0,5", {"decimal": ","}, "'1.234', not a number"),
        ("t,h\n0,0.5\n1,0.25", {}, r"2 columns \(t, h\).*channel = 1"),
        ("t,gain\n0,0.5\n1,0.25", {"variable": "gian"}, "Did you mean 'gain'"),
        ("h,h\n0,0.5\n1,0.25", {"variable": "h"}, "2 columns are named"),
        ("t,h\n0,0.5\n1,0.25", {"variable": "h", "channel": 0}, "only one"),
        ("0.5,,0.25", {}, r"sample 1 \(line 1\) is empty"),
        ("0.5\t\t0.25", {}, "is empty"),
        ("0\t0.5\n\t\n2\t0.25", {"channel": 1}, r"sample 1 \(line 2\) is empty"),
        ("0 0.5\n0.25\n2 0.125", {"channel": 0}, "line 2 has 1 of the 2"),
        ("x,0.5\n1,0.25\n2,1", {"channel": 0}, "'x', not a number"),
        ("taps: 0.5 0.25\n1 2", {}, "line 1 has 3 cells, but other lines have 2"),
        ("2.5e-03 *\n0.5\n0.25", {}, "line 1 has 2 cells"),
        ("0.5\nend\n0.25", {}, "line 2"),
        ("5%\n2%", {}, "'5%'"),
        ("1\n(0.5)", {}, "not a number"),
        ("1\n1_0", {}, "not a number"),
        ("1 -2j 3", {}, "'1 -2j' could be one value or two"),
        ("[1+2i 3]'", {}, "conjugate"),
        ("[0.5 0.25", {}, "bracket"),
        (str(np.arange(2000.0)), {}, r"'\.\.\.', not a number"),
        ("[1 2 3 ...\n 7 8 9]", {}, "line 2 has 3 of the 4"),
        ("1\n2\nNaN", {"start": 1}, "sample 2 .* is NaN"),
        ("1\n1e999", {}, "sample 1 .* is infinite"),
        ("# nothing\n", {}, "no samples"),
        ("1 2 3", {"start": 3}, "last sample is 2"),
        ("1 2 3", {"length": 4}, "only 3 samples"),
        ("1 2 3", {"max_samples": 2}, "length = 2"),
        ("1 2 3", {"chanel": 0}, r"system\.chanel: unknown key\. Did you mean 'channel'"),
        ("1 2 3", {"start": -1}, r"system\.start: expected an integer"),
        ("1 2 3", {"length": 1.5}, r"system\.length: expected"),
        ("1 2 3", {"channel": True}, r"system\.channel: expected"),
        ("1 2 3", {"rate": float("nan")}, r"system\.rate: expected"),
        ("1 2 3", {"decimal": ";"}, r"system\.decimal: expected"),
    ],
)
def test_ambiguous_or_damaged_text_is_rejected(tmp_path, text, keys, message):
    with pytest.raises(InputError, match=message):
        read_text_values(tmp_path, text, **keys)


@pytest.mark.parametrize(
    ("text", "keys", "cause"),
    [
        ("n,h\n", {"variable": "h"}, "the file contains no samples"),
        (COLUMN, {"skip_rows": 5}, "no samples after line 5"),
        (COLUMN, {"iq": True}, "the file has only one"),
        (INDEXED, {"iq": True, "channel": 1}, "column 1 is the last"),
        (COLUMN, {"iq": 1}, "iq: expected true or false"),
        (COLUMN, {"skip_rows": -1}, "skip_rows: expected an integer"),
        (COLUMN, {"source_rate": 0}, "source_rate: expected a number of hertz"),
        ("short h[] = {0x7fff, 0x8000};", {}, "'0x7fff', not a number"),
        (f"scale 1e-3\n{COLUMN}", {}, "line 1 has 2 cells"),
        ("taps: 1, 2,\n3, 4, 5,\n6\n", {}, "line 1 may contain the first sample"),
    ],
)
def test_invalid_text_or_key_is_reported(tmp_path, text, keys, cause):
    assert cause in get_error_message(write_text(tmp_path, text), **keys)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_encoding_other_than_utf8_is_rejected(tmp_path, encoding):
    (tmp_path / "h.csv").write_text("µ\n0.5\n" if encoding == "cp1252" else "0.5\n", encoding)
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_file(tmp_path / "h.csv")


@pytest.mark.parametrize(
    ("text", "keys", "cause", "expected"),
    [
        (f"* Export V5.31\n* Raw\n{HEADER_VALUES}* Data start\n{COLUMN}", {}, "line 1 ", TAPS),
        (f"# Export V5.31\n{HEADER_VALUES}# Data start\n{COLUMN}", {}, "line 2 has a comment", TAPS),
        (f"{HEADER_VALUES}{COLUMN}", {}, "line 1 has a comment", TAPS),
        (f"Rate,8000\nn,h\n{INDEXED}", {"channel": 1, "start": 2}, "line 1 starts with 'Rate'", TAPS[2:]),
        (f"# fs\n8000\n# taps\n{COLUMN}", {}, "line 2 has a comment", TAPS),
        (f"8000 % sample rate\n{COLUMN}", {}, "line 1 has a comment", TAPS),
        (f"{COLUMN}# fs\n8000\n", {}, "line 7 has a comment", TAPS),
        (f"Room at 3.5 m\n{COLUMN}", {}, "line 1 ", TAPS),
        (">> h * 2.5\nans =\n  1.0e+02 *\n  1.0\n  -2.0\n", {}, "line 1 ", [100, -200]),
        (f"X,CH1,Start,Increment,\nSequence,Volt,0.0,1.25e-04\n{TRAILING_COMMAS}", {"channel": 1}, "line 2 ", TAPS),
        (f";Device,Bench,A\n;Gain,2.5,dB\nSample,CH1\n{INDEXED}", {"variable": "CH1"}, "line 2 ", TAPS),
        (f"Rate,8000\nn,h\n{INDEXED}", {"variable": "h"}, "line 1 starts with 'Rate'", TAPS),
        (f"n,h\n{INDEXED}Total,0.40625\n", {"variable": "h"}, "line 7 starts with 'Total'", TAPS),
        (f"n,h\n{INDEXED}Total,0.40625\n", {"variable": "h", "start": 2}, "line 7 ", TAPS[2:]),
        ("path,h\ndirect,0.5\nwall,-0.25\nSum,0.25\n", {"variable": "h"}, "line 4 is labeled as a summary", TAPS[:2]),
        (f"{INDEXED}dtype: float64\n", {"channel": 1}, "line 6 ", TAPS),
        ("n,h,note\n0,0.5,a\n1,-0.25,b\n", {}, "3 columns", TAPS[:2]),
        (INDEXED, {}, "2 columns", TAPS),
        ("I,Q\n1,0.5\n-0.25,0.125\n0,0.5\n", {}, "`iq`", IQ_TAPS),
        ("0,1,0.5\n1,-0.25,0.125\n2,0,0.5\n", {"iq": True}, "index of I", IQ_TAPS),
        ("0,5\n-0,25\n", {}, "decimal comma", TAPS[:2]),
        ("1,125;2,250", {}, "decimal comma", [1.125, 2.25]),
        (COLUMN, {"max_samples": 3}, "exceeds the limit of 3", TAPS[:3]),
    ],
)
def test_table_in_message_gives_expected_samples(tmp_path, text, keys, cause, expected):
    path = write_text(tmp_path, text)
    message = get_error_message(path, **keys)
    assert cause in message
    assert read_values(path, **parse_table_syntax(message)) == expected


# Each case is the text, the keys, the advice, and the text and the new keys after following that advice.
PROSE_ADVICE = [
    ("h=100\n-200\n", {}, "line 1 may contain the first sample.*delete the label", "100\n-200\n", {}),
    ("taps: 100\n\n-200\n", {}, "line 1 may contain.*delete the label", "100\n\n-200\n", {}),
    ("taps,100\n-200\n", {}, "line 1 may contain.*delete the label", "100\n-200\n", {}),
    ("gain = 3\n100\n-200\n", {}, "a title, set `skip_rows` to 1", None, {"skip_rows": 1}),
    ("gain = 0.5\n100\n-200\n", {}, "start after line 1, set `skip_rows` to 1", None, {"skip_rows": 1}),
    ("1OO\n-200\n", {}, r"sample 0 \(line 1\).*repair it", "100\n-200\n", {}),
    ("100\n-2OO\n", {}, r"sample 1 \(line 2\).*repair it", "100\n-200\n", {}),
    ("100\n-200\nd =\n7\n", {}, "end above it, set `length` to 2", None, {"length": 2}),
    ("7\nd =\n100\n-200\n", {}, "start after line 2, set `skip_rows` to 2", None, {"skip_rows": 2}),
    ("n,h\n0,100\n1,-200\n,-100\n", {"channel": 1}, "line 4.*a total.*`length` to 2", None, {"length": 2}),
    ("100 -200\nend\n", {}, "line 2.*delete it", "100 -200\n", {}),
    ("h,100,-200", {}, "sample 0.*a label, set `start` to 1", None, {"start": 1}),
    ("100,-2OO", {}, r"sample 1.*Repair it\.$", "100,-200", {}),
    ("h = {\n#if A\n100, -200,\n#else\n1,\n#endif\n};", {}, "line 4.*only one branch", "h = {100, -200,};", {}),
    ("radix=16;\ncoefdata=\n0064,\nff38;", {}, "radix to 16.*radix 10", "radix=10;\ncoefdata=\n100,\n-200;", {}),
    ("# radix=2;\n01,\n10;", {}, "line 1 sets the radix to 2", "# radix=10;\n100,\n-200;", {}),
    ("int h[] = {0144, -200};", {}, "octal.*in decimal", "int h[] = {100, -200};", {}),
    ("7\n1.0e+02 *\n1\n-2\n", {}, "line 2 is a scale factor.*only one array", "1.0e+02 *\n1\n-2\n", {}),
    ("h = [100 -200];\nd = [1 2];", {}, "several arrays. Keep only one", "h = [100 -200];", {}),
    ("h = [100 -200] / 2;", {}, "Keep one array, and nothing after it", "h = [100 -200]", {}),
    ("band = [0, 1]\n100\n-200\n", {}, "a title, set `skip_rows` to 1", None, {"skip_rows": 1}),
    ("100\n[-200]", {}, "line 1 has a number outside.*move it inside", "[100\n-200]", {}),
    ("2\n[100 -200]", {}, "if not, set `skip_rows` to 1", None, {"skip_rows": 1}),
    ("Columns 1 and 2\n1 2\n3 4\nColumn 3\n5\n", {}, "differ in row count", "Columns 1 and 2\n100 -200\n", {}),
    ("[100+0i -200]'", {}, "Write .' or omit it", "[100+0i -200].'", {}),
    ("100 -0j -200", {}, "Remove the space", "100-0j -200", {}),
    ("1,000.5;2", {}, "thousands separators", "100;-200", {}),
    (
        "h,h\n1,100\n2,-200\n",
        {"variable": "h"},
        "Replace `variable` with `channel`",
        None,
        {"variable": None, "channel": 1},
    ),
    ("1 100\n2 -200\n", {"variable": "h"}, "use `channel`", None, {"variable": None, "channel": 1}),
    ("n,h\n1,100\n2,-200\n", {"variable": "h", "channel": 1}, "Give only one", None, {"channel": None}),
    ("n,gain\n1,100\n2,-200\n", {"variable": "gian"}, "Did you mean 'gain'", None, {"variable": "gain"}),
    ("1,100,\n2,-200,\n", {}, "a table, choose one with `channel`", None, {"channel": 1}),
    ("100+0j 1\n-200 2\n", {"iq": True}, "already complex. Remove `iq`", None, {"iq": None, "channel": 0}),
    ("100\n-200\nnan\n", {}, "sample 2.*exclude it", None, {"length": 2}),
]


@pytest.mark.parametrize(("text", "keys", "advice", "new_text", "new_keys"), PROSE_ADVICE)
def test_prose_advice_gives_expected_samples(tmp_path, text, keys, advice, new_text, new_keys):
    message = get_error_message(write_text(tmp_path, text), **keys)
    assert re.search(advice, message), message
    assert parse_table_syntax(message) is None  # Pasting one would drop what may be a sample.
    assert "start it with #" not in message
    all_keys = {key: value for key, value in (keys | new_keys).items() if value is not None}
    assert read_text_values(tmp_path, new_text or text, **all_keys) == [100, -200]


def test_sample_with_a_metadata_comment_is_read_after_deleting_the_comment(tmp_path):
    assert "delete the comment" in get_error_message(write_text(tmp_path, "100 # length\n-200\n"))
    assert read_values(write_text(tmp_path, "100\n-200\n")) == [100, -200]


@pytest.mark.parametrize(
    "title", ["fs = 48000", "# Sample rate: 48 kHz", "# fs (kHz): 48", "# Sampling frequency: 48,000 Hz"]
)
def test_rate_in_a_title_is_not_silently_overridden(tmp_path, title):
    path = write_text(tmp_path, f"{title}\n" + "1\n" * 300 + "End\n")
    new_keys = parse_table_syntax(get_error_message(path, rate=16000))
    assert new_keys["source_rate"] == 48000
    new_keys = parse_table_syntax(get_error_message(path, **new_keys))
    samples = read_file(path, **new_keys)
    assert (len(samples.values), samples.rate) == (100, 16000)
    np.testing.assert_allclose(samples.values[20:80], 3, rtol=1e-3)
    assert read_file(path, rate=48000, length=300).values.tolist() == [1] * 300


@pytest.mark.parametrize(
    "title",
    ["# sampled at 48 kHz", "# sampled at 48000 Hz", "# 48 kHz", "Room 3, 48 kHz", "# 4 kHz lowpass, room_48kHz.wav"],
)
def test_frequency_in_heading_requires_source_rate(tmp_path, title):
    path = write_text(tmp_path, f"{title}\n" + "1\n" * 300)
    message = get_error_message(path, rate=16000)
    assert "line 1 has" in message
    assert parse_table_syntax(message)["source_rate"] == 48000
    values = read_values(path, **parse_table_syntax(message))
    assert len(values) == 100
    np.testing.assert_allclose(values[20:80], 3, rtol=1e-3)
    assert read_values(path, rate=16000, source_rate=16000) == [1] * 300


@pytest.mark.parametrize("bad_line", ["Total,5", "7", "7,0.5,1", ",", "7,0.5x"])
def test_irregular_line_in_a_later_block_is_reported(tmp_path, bad_line):
    path = write_text(tmp_path, "7,0.5\n" * 50_000 + f"{bad_line}\n" + "7,0.5\n" * 20_000)
    assert "line 50,001" in get_error_message(path, channel=1)
    assert read_values(path, channel=1, length=50_000) == [0.5] * 50_000


def test_header_of_column_indices_requires_skip_rows(tmp_path):
    path = write_text(tmp_path, "0,1\n" + "".join(f"{2 * tap},{tap}\n" for tap in TAPS))
    message = get_error_message(path, channel=1)
    assert "line 1 may be a header of column indices" in message
    assert read_values(path, **parse_table_syntax(message)) == TAPS
    assert read_values(path, channel=1, skip_rows=0) == [1, *TAPS]
    assert parse_table_syntax(get_error_message(path, skip_rows=0))["skip_rows"] == 0


def test_comment_with_another_word_count_is_not_a_header(tmp_path):
    path = write_text(tmp_path, f"# h against n\n{INDEXED}")
    assert "Remove `variable` and use `channel`" in get_error_message(path, variable="h")
    assert read_values(path, channel=1) == TAPS
