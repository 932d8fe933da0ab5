"""Files of named variables: NumPy, MATLAB and Octave."""

import struct

import h5py
import numpy as np
import pytest
import soundfile
from scipy.io import savemat

from sweeps.common.errors import InputError
from tests.support.sample_files import (
    COMPLEX_TAPS,
    IQ_SAMPLES,
    SHORT_TAPS,
    TAPS,
    get_error_message,
    parse_table_syntax,
    read_file,
    read_values,
    save_arrays,
    write_text,
)

OCTAVE_BANNER = "# Created by Octave 10.3.0, Mon Jan 04 10:00:00 2027 UTC\n"


def format_octave(name, value):
    """Return a variable in Octave's text format. A dict is a struct, and a tuple is a cell array."""
    header = f"# name: {name}\n# type: "
    if isinstance(value, dict):
        fields = "".join(format_octave(*field) for field in value.items())
        return f"{header}scalar struct\n# ndims: 2\n 1 1\n# length: {len(value)}\n{fields}\n\n"
    if isinstance(value, tuple):
        elements = "".join(format_octave("<cell-element>", element) for element in value)
        return f"{header}cell\n# rows: 1\n# columns: {len(value)}\n{elements}\n\n"
    if isinstance(value, str):
        return f"{header}string\n# elements: 1\n# length: {len(value)}\n{value}\n\n\n"
    if np.isscalar(value):
        return f"{header}scalar\n{value}\n\n\n"
    matrix = np.reshape(value, (len(value), -1))
    is_complex = np.iscomplexobj(matrix)
    cell_format = " ({0.real},{0.imag})" if is_complex else " {0}"
    rows = "\n".join("".join(map(cell_format.format, row)) for row in matrix.tolist())
    type_name = "complex matrix" if is_complex else "matrix"
    return f"{header}{type_name}\n# rows: {matrix.shape[0]}\n# columns: {matrix.shape[1]}\n{rows}\n\n\n"


def save_octave(path, variables):
    path.write_text(OCTAVE_BANNER + "".join(format_octave(*variable) for variable in variables.items()))


def save_hdf5_mat(path, variables):
    with h5py.File(path, "w", userblock_size=512) as root:
        write_hdf5_group(root, variables)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def write_hdf5_group(group, variables):
    for name, value in variables.items():
        if isinstance(value, dict):
            write_hdf5_group(group.create_group(name), value)
            class_name = "struct"
        elif isinstance(value, str):
            group[name] = np.array([[ord(character)] for character in value], np.uint16)
            class_name = "char"
        else:
            matrix = np.ascontiguousarray(np.atleast_2d(np.transpose(value)))
            group[name] = matrix.view([("real", float), ("imag", float)]) if np.iscomplexobj(matrix) else matrix
            class_name = "double"
        group[name].attrs["MATLAB_class"] = np.bytes_(class_name)


def pack_mat_element(type_code, payload):
    return struct.pack("<II", type_code, len(payload)) + payload + bytes(-len(payload) % 8)


@pytest.fixture(params=[save_octave, savemat, save_hdf5_mat])
def save_variables(request, tmp_path):
    def save(**variables):
        request.param(tmp_path / "data.mat", variables)
        return tmp_path / "data.mat"

    return save


@pytest.mark.parametrize("name", ["v.mat", "v.npz"])
def test_variable_of_any_shape_is_read_or_reported(tmp_path, name):
    for shape in ((3,), (1, 3), (3, 1)):
        samples = read_file(
            save_arrays(tmp_path / name, h=np.reshape(COMPLEX_TAPS, shape), Fs=8000, order=3, note="room")
        )
        assert (samples.values.tolist(), samples.rate) == (COMPLEX_TAPS, 8000)
    path = save_arrays(
        tmp_path / name,
        h=SHORT_TAPS,
        both=np.c_[COMPLEX_TAPS, SHORT_TAPS],
        wide=[COMPLEX_TAPS, SHORT_TAPS],
        cube=np.ones((2, 2, 2)),
    )
    for variable in ("both", "wide"):
        assert read_file(path, variable=variable, channel=1, start=1).values.tolist() == SHORT_TAPS[1:]
    for keys, message in [
        ({}, r'4 variables \(h, both, wide, cube\).*variable = "h"'),
        ({"variable": "boht"}, "Did you mean 'both'"),
        ({"variable": "both"}, "2 columns.*channel = 0"),
        ({"variable": "cube"}, r"shape \(2, 2, 2\)"),
    ]:
        with pytest.raises(InputError, match=message):
            read_file(path, **keys)
    with pytest.raises(InputError, match="fs must give one sample rate"):
        read_file(save_arrays(tmp_path / name, h=SHORT_TAPS, fs=0))
    with pytest.raises(InputError, match="no array of numbers"):
        read_file(save_arrays(tmp_path / name, room="text"))


def test_vector_is_read_with_the_rate_beside_it(save_variables):
    samples = read_file(save_variables(h=TAPS, fs=8000, note="a room", options={"band": [1.0, 2.0]}))
    assert (samples.values.tolist(), samples.rate) == (TAPS, 8000)
    assert read_values(save_variables(h=IQ_SAMPLES), start=1) == IQ_SAMPLES[1:]


def test_file_with_several_variables_requires_variable(save_variables):
    path = save_variables(d=TAPS, x=[1.0, 2.0])
    assert read_values(path, **parse_table_syntax(get_error_message(path))) == TAPS
    assert read_values(path, variable="x") == [1, 2]


def test_matrix_has_channels_along_its_shorter_dimension(save_variables):
    matrix = np.c_[[7, 8, 9], np.real(IQ_SAMPLES), np.imag(IQ_SAMPLES)]
    path = save_variables(tall=np.r_[matrix, [[0, 0, 0]]], wide=matrix[:, 1:].T)
    assert read_values(path, variable="tall", channel=1, iq=True, length=3) == IQ_SAMPLES
    assert read_values(path, variable="wide", iq=True) == IQ_SAMPLES
    assert read_values(path, variable="wide", channel=1, start=1) == [0.125, 0.5]


def test_struct_field_takes_the_nearest_rate(save_variables):
    path = save_variables(fs=8000, room={"h": TAPS, "fs": 16000, "mic": {"x": IQ_SAMPLES}}, hall={"h": [1.0, 2.0]})
    for variable, expected, rate in [
        ("room.h", TAPS, 16000),
        ("room.mic.x", IQ_SAMPLES, 16000),
        ("hall.h", [1, 2], 8000),
    ]:
        samples = read_file(path, variable=variable)
        assert (samples.values.tolist(), samples.rate) == (expected, rate)
    assert "Did you mean 'room.h'" in get_error_message(path, variable="room")
    assert read_values(save_variables(order=4, room={"h": TAPS})) == TAPS


@pytest.mark.parametrize("metadata", [{"info": {"fs": 48000}}, {"sampling_rate": 48000}])
def test_uncertain_rate_requires_source_rate(save_variables, tmp_path, metadata):
    response = np.random.default_rng(0).uniform(-0.5, 0.5, 300)
    soundfile.write(tmp_path / "response.wav", response, 48000, "DOUBLE")
    path = save_variables(h=response, **metadata)
    resampled = read_values(path, **parse_table_syntax(get_error_message(path, rate=16000)))
    assert len(resampled) == 100
    assert resampled == read_values(tmp_path / "response.wav", rate=16000)
    assert read_file(path).rate is None


def test_source_rate_must_agree_with_the_file(save_variables):
    path = save_variables(h=TAPS, fs=8000)
    assert "states 8000 Hz. Remove `source_rate`" in get_error_message(path, source_rate=16000)
    assert read_file(path).rate == read_file(path, source_rate=8000).rate == 8000


def test_octave_integers_and_ranges_are_read_and_nested_variables_ignored(tmp_path):
    text = (
        format_octave("cells", ([1, 2], [3, 4], {"fs": 1}))
        + "# name: f\n# type: function handle\n@<anonymous>\n@(x) x + fs\n# length: 1\n"
        + format_octave("fs", 2)
        + "# name: counts\n# type: int16 matrix\n# ndims: 2\n 2 3\n 1\n 4\n 2\n 5\n 3\n 6\n\n\n"
        + "# name: t\n# type: double_range\n# base, limit, increment\n0 0.3 0.1\n\n\n"
    )
    path = write_text(tmp_path, text.replace("\n", "\r\n"))
    assert "2 variables (counts, t)" in get_error_message(path)
    samples = read_file(path, variable="counts", channel=1)
    assert (samples.values.tolist(), samples.rate) == ([4, 5, 6], None)
    assert read_values(path, variable="t") == pytest.approx([0, 0.1, 0.2, 0.3])


@pytest.mark.parametrize(
    ("replacement", "cause"),
    [
        ("", "does not have the 5 values"),
        (" 0.125\n 1\n", "does not have the 5 values"),
        (" 0.1x5\n", "line 7 has '0.1x5'"),
        (" NA\n", "sample 2 (counted from 0) is NaN"),
        (format_octave("h", TAPS), "two variables named 'h'"),
    ],
)
def test_damaged_octave_text_is_reported(tmp_path, replacement, cause):
    text = format_octave("h", TAPS).replace(" 0.125\n", replacement)
    assert cause in get_error_message(write_text(tmp_path, text))


def test_mat_file_with_objects_gives_its_numeric_variable(tmp_path):
    savemat(tmp_path / "ids.mat", {"i": np.uint32([[0xDD000000, 2, 1, 1, 1, 1]])})
    opaque_class_flags = pack_mat_element(6, struct.pack("<II", 17, 0))
    names = b"".join(pack_mat_element(1, name) for name in (b"label", b"MCOS", b"string"))
    string_object = pack_mat_element(14, opaque_class_flags + names + (tmp_path / "ids.mat").read_bytes()[128:])
    path = tmp_path / "object.mat"
    savemat(path, {"h": TAPS, "fs": 8000})
    path.write_bytes(path.read_bytes() + 2 * string_object)
    samples = read_file(path)
    assert (samples.values.tolist(), samples.rate) == (TAPS, 8000)


def test_hdf5_mat_file_is_read_only_where_selected(tmp_path):
    path = tmp_path / "large.mat"
    save_hdf5_mat(tmp_path / "other.mat", {"h": TAPS})
    save_hdf5_mat(path, {})
    with h5py.File(path, "r+") as root:
        root.create_dataset("x", (1, 10**11), float, chunks=(1, 1000)).attrs["MATLAB_class"] = np.bytes_("double")
        root["x"][0, 10**10 : 10**10 + 5] = TAPS
        root["link"] = h5py.ExternalLink("other.mat", "h")
    assert "exceeds the limit" in get_error_message(path)
    assert read_values(path, start=10**10, length=5) == TAPS


def test_pickle_and_damaged_hdf5_mat_file_are_rejected(tmp_path):
    np.save(tmp_path / "objects.npy", np.array(SHORT_TAPS, object))
    with pytest.raises(InputError, match="pickled"):
        read_file(tmp_path / "objects.npy")
    (tmp_path / "new.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + bytes(400))
    with pytest.raises(InputError, match=r"damaged.*'-v7\.3'"):
        read_file(tmp_path / "new.mat")
