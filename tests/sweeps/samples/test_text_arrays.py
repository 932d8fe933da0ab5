"""Arrays in the syntax of MATLAB, Python, C, R and .coe files."""

import re

import numpy as np
import pytest

from tests.support.sample_files import (
    INTEGERS,
    IQ_TAPS,
    TAPS,
    get_error_message,
    parse_table_syntax,
    read_text_values,
    read_values,
    write_text,
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (str(tuple(TAPS)), TAPS),
        ("h = (0.5, -0.25, 0.125,\n     0.0625, -0.03125,)\n", TAPS),
        ("((1+0.5j), (-0.25+0.125j), 0.5j)", IQ_TAPS),
        (str(list(np.array(TAPS))), TAPS),
        (str(tuple(np.array(IQ_TAPS))), IQ_TAPS),
        ("[\n 0.5, -0.25,  # early\n\n 0.125, 0.0625,\n -0.03125\n]", TAPS),
        ("100, -200, 300,\n-400, 500, -600\n", INTEGERS),
        ("Lowpass\r\n100,-200,300,-400,\r\n500,-600,\r\n", INTEGERS),
        ("const float h[5] = {0.5f, -0.25f, 0.125F, 6.25e-2f, -.03125f};", TAPS),
        (
            "/* Gain 1.5,\n * 2 bands */\n#include <stdint.h>\nstatic const int16_t h[N] =\n{\n"
            "  100, -200, /* 3 */ 300,\n  -400, 500L, -600, // end\n};\n#endif\n",
            INTEGERS,
        ),
        ("std::vector<double> h = {0.5, -0.25, 0.125, 0.0625, -0.03125};", TAPS),
        ("Radix = 10;\nCoefficient_Width = 16;\nCoefData=100,\n-200,\n300,\n-400,\n500,\n-600;\n", INTEGERS),
        (
            "; FIR\nmemory_initialization_radix=10;\nmemory_initialization_vector=100, -200, 300,\n-400, 500, -600;",
            INTEGERS,
        ),
        ("h =\n\n   1.0e+02 *\n\n    1.0000\n   -2.0000\n", [100, -200]),
        ("h =\n\n#  1.0e+02 *\n\n    1.0000\n   -2.0000\n", [100, -200]),
        ("h =\n\n 1.0e+02 *\n\n Columns 1 through 4\n\n 1 -2 3 -4\n\n Columns 5 through 6\n\n 5 -6\n", INTEGERS),
        ("0.5 # direct\n-0.25 # wall\n0.125\n# late\n0.0625\n-0.03125\n", TAPS),
    ],
)
def test_array_syntax_gives_its_values(tmp_path, text, expected):
    assert read_text_values(tmp_path, text) == expected


@pytest.mark.parametrize(
    "template",
    [
        "h = np.asarray([{}])",
        "torch.tensor([{}], dtype=torch.float64)",
        "h = single([{}]);",
        "h = int16([{}]);",
        "array([{}], dtype=int16)",
        "h = np.array(\n    [{}]\n)",
        "h <- c({})",
    ],
)
def test_value_preserving_function_is_accepted(tmp_path, template):
    assert read_values(write_text(tmp_path, template.format("100, -200"))) == [100, -200]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("h = db2mag([0 -3 -6 -9]);", "line 1 applies 'db2mag'"),
        ("exp([0 -1])", "line 1 applies 'exp'"),
        ("% taps\nh = fliplr ([1 2]);", "line 2 applies 'fliplr'"),
        ("h = conj([1+2i, 3-1i]);", "applies 'conj'"),
        ("h = np.exp(\n    [1, 2]\n)", "line 2 applies 'np.exp'"),
        ("np.flip(m=[1, 2])", "applies 'np.flip'"),
        ("h = np.flip(np.array([1, 2]))", "applies 'np.flip(np.array('"),
        ("h = filter(b, 1, [1 0 0]);", "applies 'filter(b, 1,'"),
        ("h = -[1 2 3];", "line 1 applies '-'"),
        ("h = -[\n1\n2\n];", "line 1 applies '-'"),
        ("h = 2 * ...\n[1 2];", "applies '*'"),
        ("h = (1/3) * [1 1 1];", "applies '(1/3) *'"),
        ("h = [1 2 3] / 32768;\n", "line 1 opens an array that is followed by '/ 32768;'"),
        ("h = [1\n2\n3] / 32768;", "followed by '/ 32768;'"),
        ("h = int16([0.5 2]);", "converts the values to int16"),
        ("h = uint8([1 -2]);", "converts the values to uint8"),
        ("np.array([0.5, 2], dtype=int)", "converts the values to int"),
    ],
)
def test_expression_is_rejected_without_advice_to_skip_samples(tmp_path, text, cause):
    message = get_error_message(write_text(tmp_path, text))
    assert cause in message
    assert "the computed values" in message
    assert not re.search("`start`|`skip_rows`|`length`", message)


@pytest.mark.parametrize(
    "text", ["100 -200 300 -400\n500 -600\n", "100 -200\n300 -400\n500 -600\n", "100, -200, 300,\n-400, 500, -600,\n"]
)
def test_ambiguous_wrapped_list_is_read_after_joining_its_lines(tmp_path, text):
    assert re.search("one wrapped list, join", get_error_message(write_text(tmp_path, text)))
    assert read_values(write_text(tmp_path, text.replace("\n", " "))) == INTEGERS


@pytest.mark.parametrize("text", ["x = [1, 2,\n\n  3, 4x,\n 5];", "\n1, 2,\n3, 4x,\n5", "t\n[1;\n4x]"])
def test_error_in_a_wrapped_array_names_the_line_of_the_file(tmp_path, text):
    assert "(line 3) is '4x'" in get_error_message(write_text(tmp_path, text))
    assert "(line 5) is '4x'" in get_error_message(write_text(tmp_path, f"a\nb\n{text}"), skip_rows=2)


@pytest.mark.parametrize(
    "text",
    [
        "(1,0.5)\n(-0.25,0.125)\n(0,0.5)\n",
        "(1,0.5),\r\n(-0.25,0.125),\r\n(0,0.5),\r\n",
        "(1,0.5) (-0.25,0.125) (0,0.5)",
        "(re,im)\n ( 1.0   , 0.5   )\n\n (-0.25  , 0.125 ) # echo\n ( 0.0   , 0.5   )\n",
        "h = (1, 0.5), (-0.25, 0.125), (0, 0.5)",
        "h = np.array([(1, 0.5),\n    (-0.25, 0.125), (0, 0.5)])",
        "((1, 0.5), (-0.25, 0.125), (0, 0.5))",
    ],
)
def test_pairs_in_parentheses_are_joined_with_iq(tmp_path, text):
    path = write_text(tmp_path, text)
    message = get_error_message(path)
    assert "If they are (re,im), join them with `iq`" in message
    assert read_values(path, **parse_table_syntax(message)) == IQ_TAPS
    assert read_values(path, channel=1) == [0.5, 0.125, 0.5]


def test_comma_in_a_pair_is_never_a_decimal_mark(tmp_path):
    assert read_text_values(tmp_path, "(0,5)\n(0,25)\n", iq=True, decimal=",") == [5j, 25j]
    assert read_text_values(tmp_path, "[(0,5+1j); (1,5+2j)]", decimal=",") == [0.5 + 1j, 1.5 + 2j]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(1,2)\n\n(3,4x)\n(5,6)\n", "sample 1 (line 3) is '4x'"),
        ("(1,2)\n(3,4\n(5,6)\n", "line 2 has '(3,4', not a tuple"),
        ("(1,2)\n3\n(5,6)\n", "line 2 has '3', not a tuple"),
        ("(1,2),,(5,6)\n", "line 1 has ',(5,6)', not a tuple"),
        ("(1,2)\n(3,4,0)\n(5,6)\n", "line 2 has 3 cells"),
        ("(nan,nan)\n(3,4)\n(5,6)\n", "sample 0 (counted from 0) is NaN"),
        ("shape = (2, 2)\n(3,4)\n(5,6)\n", "If it is a title, set `skip_rows` to 1"),
        ("0 (1,0.5)\n1 (3,4)\n2 (5,6)\n", "Pairs such as (re,im) are read only if"),
    ],
)
def test_irregular_pair_is_reported(tmp_path, text, cause):
    assert cause in get_error_message(write_text(tmp_path, text), iq=True)
