"""Text files that are read: their dialects, titles, headers and sizes."""

import time
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweeps.common.errors import InputError
from tests.support.sample_files import (
    COLUMN,
    COMPLEX_TAPS,
    INDEXED,
    IQ_TAPS,
    SHORT_TAPS,
    TAPS,
    TRAILING_COMMAS,
    get_error_message,
    read_text_values,
    read_values,
    write_text,
)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A directory for Hypothesis, which does not accept a fixture of function scope."""
    return tmp_path_factory.mktemp("samples")


@pytest.mark.parametrize(
    "text",
    [
        "0.25\n-0.5\n0.125",
        "0.25,-0.5,0.125\n",
        " 0.25  -0.5 0.125 \n",
        "0.25\t-0.5\t0.125\t\n",
        "0.25; -0.5; 0.125;",
        "0.25, -0.5, 0.125;",
        "0.25,\n-0.5,\n0.125\n",
        "\t0.25\n\t-0.5\n\t\n\t0.125\n",
        ",0.25\n,-0.5\n,0.125\n,\n",
        "\ufeffgain\r\n0.25\r\n\r\n-0.5\r\n0.125\r\n\r\n",
        "0.25\r-0.5\r0.125\r",
        "Room 3 response\nfs = 16000\n-----\nh[n] (V)\n0.25\n-0.5\n0.125\n",
        "Title,,\n,,\n0.25,-0.5,0.125\n",
        "h0,h1,h2\n0.25,-0.5,0.125\n",
        "# 3 taps\n% 1.5\n0.25 // first\n-0.5# second\n0.125\t% third\n",
        '"0.25","-0.5","0.125"',
        "'0.25' '-0.5' '0.125'",
        "+.25 −5e−1 1.25D-01",
        "0,25;-0,5;0,125",
        '"0,25"\n"-0,5"\n"0,125"\n',
        "fs = 8000;\nh = [0.25 -0.5 0.125]';",
        "[0.25; -0.5; 0.125]",
        "h = [\n 0.25\n -0.5\n 0.125\n];",
        "h =\n\n    0.2500   -0.5000    0.1250\n",
        "np.array([0.25, -0.5,\n   0.125], dtype=float32)",
        "[[ 0.25 ]\n [-0.5  ]\n [ 0.125]]",
        "double h[3] = {0.25, -0.5, 0.125};",
        "```text\n0.25\n-0.5\n0.125\n```\n",
    ],
)
def test_text_in_any_dialect_gives_its_values(tmp_path, text):
    assert read_text_values(tmp_path, text) == SHORT_TAPS


@pytest.mark.parametrize(
    "text",
    [
        "1+2j\n-0.5-0.25J\n3j",
        "1+2i,-0.5-0.25i,3i",
        " (1e+00+2e+00j)\n (-5e-01-2.5e-01j)\n (0+3j)\n",
        "1.00 + 2.00i  -0.50 - 0.25i   0.00 + 3.00 i",
        '"1 + 2i"\n"-0.5 - 0.25i"\n"3i"',
        "1 +2j, -0.5 -0.25j, 3j",
        "1+2i;-0,5-0,25i;3i",
        str(np.array(COMPLEX_TAPS)),
        repr(np.array(COMPLEX_TAPS)),
        str(COMPLEX_TAPS),
    ],
)
def test_complex_text_gives_its_values(tmp_path, text):
    assert read_text_values(tmp_path, text) == COMPLEX_TAPS


@pytest.mark.parametrize(
    ("text", "keys", "expected"),
    [
        ("0,25\n-0,5\n0,125", {"decimal": ","}, SHORT_TAPS),
        ("0,25, -0,5, 0,125", {"decimal": ","}, SHORT_TAPS),
        ("0,25\n1,5\n2,125", {"decimal": ".", "channel": 0}, [0, 1, 2]),
        ("0,25\n1,5\n2,125", {"channel": 1}, [25, 5, 125]),
        ("x,d\n0,25\n1,5\n2,125", {"variable": "d"}, [25, 5, 125]),
        ("1,0,-1", {}, [1, 0, -1]),
        ('Title,,\n,,\nn,"Gain, V",note\n0,0.25,a\n1,-0.5,\n2,0.125,c', {"variable": "gain, v"}, SHORT_TAPS),
        ("n;h\n0;0,25\n1;-0,5\n2;0,125", {"channel": 1}, SHORT_TAPS),
        (",0\n0,0.25\n1,-0.5\n2,0.125", {"channel": 1}, SHORT_TAPS),
        ("[1 2 3; 0.25 -0.5 0.125]", {"channel": 1}, SHORT_TAPS),
        ("[1 2 3 4 ...\n 5 6 7 8]", {}, [1, 2, 3, 4, 5, 6, 7, 8]),
        (str(np.arange(41) / 8), {}, list(np.arange(41) / 8)),
        ("nan 0.25 -0.5 0.125 7", {"start": 1, "length": 3}, SHORT_TAPS),
    ],
)
def test_keys_select_samples(tmp_path, text, keys, expected):
    assert read_text_values(tmp_path, text, **keys) == expected


@pytest.mark.parametrize(
    ("text", "keys", "expected"),
    [
        ("I,Q\n1,0.5\n-0.25,0.125\n0,0.5\n", {"iq": True}, IQ_TAPS),
        ("Q,note,I\n0.5,a,1\n0.125,b,-0.25\n0.5,c,0\n", {"iq": True}, IQ_TAPS),
        ("Q,I\n0.5,1\n0.125,-0.25\n0.5,0\n", {"iq": True, "variable": "I"}, IQ_TAPS),
        ("t,a,b\n0,1,0.5\n1,-0.25,0.125\n2,0,0.5\n", {"iq": True, "variable": "a"}, IQ_TAPS),
        ("1 -0.25 0\n0.5 0.125 0.5\n", {"iq": True}, IQ_TAPS),
        ("1,5\n2,7\n", {"iq": True}, [1 + 5j, 2 + 7j]),
        ("1,0.5\n", {"iq": True}, IQ_TAPS[:1]),
        (f"n,h\ncount,volts\n{INDEXED}", {"variable": "h"}, TAPS),
        (f"X,CH1,Start\nSequence,Volt,0.0\n{TRAILING_COMMAS}", {"variable": "CH1", "skip_rows": 2}, TAPS),
        ("0,0.5,a\tb\n1,-0.25,c\n2,0.125,d\n", {"channel": 1}, TAPS[:3]),
        ("h,x\n0.5,1\n,2\n,3\n", {"variable": "x"}, [1, 2, 3]),
        ("Columns 1 and 2:\n1 2\n4 5\nColumn 3:\n3\n6\n", {"channel": 1}, [4, 5, 6]),
        ("int h[2][3] = {{1, 2, 3},\n {4, 5, 6}};", {"channel": 1}, [4, 5, 6]),
    ],
)
def test_keys_select_columns(tmp_path, text, keys, expected):
    assert read_text_values(tmp_path, text, **keys) == expected


@pytest.mark.parametrize(
    "title",
    [
        "Room 3",
        "fs = 16000",
        "Sample rate: 48000",
        "Sample rate,8000",
        "N = 512",
        "taps = 5",
        "Date: 2024-01-05",
        "Time: 14:22",
        "Column 1",
        "Filter length: 5",
        "Experiment: 7\nh",
        ">> h\nh =",
        "# name: h\n# type: lowpass",
    ],
)
def test_title_is_not_a_sample(tmp_path, title):
    assert read_text_values(tmp_path, f"{title}\n{COLUMN}") == TAPS


@pytest.mark.parametrize("text", ["0,1\n1,2\n", "0.0,1.0\n0.5,2\n", "n,h\n0,1\n0.5,2\n", "[0, 1; 0.5, 2]"])
def test_first_row_that_is_not_an_index_header_is_read(tmp_path, text):
    assert read_text_values(tmp_path, text, channel=1) == [1, 2]


@pytest.mark.parametrize(("header", "delimiter"), [("n h", " "), ("n,h", ","), ("n h", ","), ("Room 3\nn, h", " ")])
def test_variable_selects_column_of_commented_header(tmp_path, header, delimiter):
    path = tmp_path / "taps.txt"
    np.savetxt(path, np.c_[np.arange(len(TAPS)), TAPS], header=header, delimiter=delimiter)
    assert read_values(path, variable="h") == TAPS


@pytest.mark.parametrize("text", [f"# 16 kHz\n{COLUMN}", f"# fs = 16000, cutoff 4 kHz\n{COLUMN}", f"{COLUMN}# 4 kHz\n"])
def test_frequency_that_does_not_contradict_rate_is_accepted(tmp_path, text):
    assert read_text_values(tmp_path, text, rate=16000) == TAPS


@settings(max_examples=60)
@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=8)
    | st.lists(st.complex_numbers(allow_nan=False, allow_infinity=False), min_size=1, max_size=8),
    st.sampled_from(["\n", "\r\n", "\n\n", ",", ", ", ";", " ", "\t"]),
    st.sampled_from(["{}", "\ufeff{}\n", "taps\n{}", "# 1, 2\n{} % end", "h = [{}];"]),
)
def test_formatted_numbers_round_trip(directory, values, separator, layout):
    assert read_text_values(directory, layout.format(separator.join(map(repr, values))), decimal=".") == values


@settings(max_examples=60)
@given(st.integers(0, 3), st.sampled_from(["", "x", "..", "e", "-"]), st.sampled_from([",", ";", "\t", "\n"]))
def test_damaged_cell_is_reported_with_its_index(directory, index, damage, separator):
    cells = ["0.5", "-1.5", "2.5", "3.5", "4.5"]
    cells[index] = cells[index] + damage if damage else '""'
    with pytest.raises(InputError, match=f"sample {index} "):
        read_text_values(directory, separator.join(cells))


@settings(max_examples=200)
@given(st.text('01.,;-+ \t\n"[]()#%jeh=', max_size=16))
def test_arbitrary_text_gives_samples_or_an_input_error(directory, text):
    try:
        values = read_text_values(directory, text)
    except InputError as error:
        assert str(error).startswith("signal.system: h.txt: ")
    else:
        assert values and np.isfinite(values).all()


@pytest.mark.parametrize("separator", ["\n", '","', " "])
def test_long_text_is_parsed_within_time_limit(tmp_path, separator):
    text = separator.join(["-0.25"] * 30_000)
    if "," in separator:
        text = f'"{text}"'
    start_time = time.process_time()
    assert read_text_values(tmp_path, text) == [-0.25] * 30_000
    assert time.process_time() - start_time < 3


@pytest.mark.parametrize(
    ("row_format", "keys"),
    [
        ("{value}", {}),
        ("{index},{value},", {"channel": 1}),
        ("{index};{comma_value}", {"channel": 1}),
        ("{index}\t{value}\tnote", {"channel": 1}),
        ("{value} # sample {index}\n", {}),
    ],
)
def test_table_of_many_blocks_gives_every_sample(tmp_path, row_format, keys):
    expected = [0] * 40_000 + (np.arange(1, 20_000) / 8).tolist()
    lines = [
        row_format.format(index=index, value=value, comma_value=str(value).replace(".", ","))
        for index, value in enumerate(expected)
    ]
    path = write_text(tmp_path, "\n".join(lines))
    assert read_values(path, **keys) == expected
    assert read_values(path, start=45_000, length=9000, **keys) == expected[45_000:54_000]


def test_wide_table_of_many_blocks_has_a_row_for_each_channel(tmp_path):
    matrix = np.arange(100 * 500).reshape(100, 500) / 4
    np.savetxt(tmp_path / "wide.txt", matrix)
    assert read_values(tmp_path / "wide.txt", channel=99) == matrix[99].tolist()


@pytest.mark.parametrize(
    ("layout", "separator", "sample_count", "max_memory_ratio"),
    [("{}", "\n", 10**7, 0.25), ("{}", ",", 10**7, 5), ("h = [{}];", ",\n", 10**6, 8)],
)
def test_large_text_is_parsed_only_as_far_as_needed(tmp_path, layout, separator, sample_count, max_memory_ratio):
    path = write_text(tmp_path, layout.format(separator.join(["0.5"] * sample_count)))
    start_time = time.process_time()
    assert "exceeds the limit of 65,536" in get_error_message(path, max_samples=65_536)
    assert time.process_time() - start_time < 4
    tracemalloc.start()
    values = read_values(path, length=3)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert values == [0.5] * 3
    assert peak_bytes < max_memory_ratio * path.stat().st_size
