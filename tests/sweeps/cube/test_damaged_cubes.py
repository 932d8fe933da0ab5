"""A damaged cube is an error to read, and running its study again rebuilds it from the sums."""

import shutil

import pytest
import xarray as xr

import sweeps
from sweeps.cube.checksums import find_damaged_metadata
from sweeps.output.directory import OutputDirectory
from sweeps.storage.paths import open_storage
from tests.support.cubes import assert_same_cube
from tests.support.output_directories import make_location, on_disk_and_s3
from tests.support.studies import make_small_study

CHUNK = "mixtures/mix/emse/c.0"


def flip_bit(contents, bit_index):
    flipped = bytearray(contents)
    flipped[bit_index // 8] ^= 1 << bit_index % 8
    return bytes(flipped)


DAMAGES = [
    (CHUNK, lambda contents: flip_bit(contents, 4 * len(contents))),
    (CHUNK, lambda contents: contents[:-1]),
    (CHUNK, lambda contents: bytes(4)),
    (CHUNK, None),
    ("filters/fast/t/c.0", lambda contents: flip_bit(contents, 200)),
    ("zarr.json", lambda contents: contents.replace(b'"trials": 100', b'"trials": 101')),
    ("zarr.json", lambda contents: contents.replace(b'"little"', b'"big"')),
    ("zarr.json", lambda contents: contents[:100]),
    ("zarr.json", lambda contents: b"[]"),
    ("zarr.json", lambda contents: b""),
    ("zarr.json", None),
    ("mixtures/mix/emse/zarr.json", lambda contents: contents.replace(b"[20]", b"[21]")),
    ("mixtures/zarr.json", None),
]


@pytest.mark.parametrize(
    ("storage", "path", "damage"),
    [*(("disk", *case) for case in DAMAGES), *(("s3", *DAMAGES[index]) for index in (0, 3, 5))],
)
def test_damage_is_reported_and_rebuilt_without_simulating(request, count_simulated_trials, storage, path, damage):
    location = make_location(request, storage)
    expected = sweeps.run(make_small_study(), location)
    cube = OutputDirectory(location).get_current_cube()
    if damage is None:
        cube.remove(path)
    else:
        cube.write_many({path: damage(cube.read(path))})
    with pytest.raises(sweeps.SweepsError, match=r"(damaged|missing).*Run the study again"):
        sweeps.open(location).load()
    count_simulated_trials()
    assert_same_cube(expected, sweeps.run(make_small_study(), location), rtol=0)
    assert count_simulated_trials() == 0


def test_plain_xarray_verifies_each_chunk(tmp_path):
    sweeps.run(make_small_study(), tmp_path)
    chunk_file = tmp_path / "cube.zarr" / CHUNK
    chunk_file.write_bytes(flip_bit(chunk_file.read_bytes(), 800))
    with pytest.raises(ValueError, match="checksum"):
        xr.open_datatree(tmp_path / "cube.zarr", engine="zarr").load()


def test_every_bit_of_the_metadata_header_is_verified(tmp_path):
    sweeps.run(make_small_study(), tmp_path)
    cube = OutputDirectory(tmp_path).get_current_cube()
    root_metadata = cube.read("zarr.json")
    assert find_damaged_metadata(cube, root_metadata) is None
    for bit_index in range(8 * 64):
        assert find_damaged_metadata(cube, flip_bit(root_metadata, bit_index)) == "zarr.json"


def test_renamed_copy_of_a_cube_is_verified(tmp_path):
    sweeps.run(make_small_study(), tmp_path / "out")
    copy = open_storage(shutil.copytree(tmp_path / "out/cube.zarr", tmp_path / "copy.zarr"))
    copy.write("zarr.json", copy.read("zarr.json").replace(b'"steps": 200', b'"steps": 300'))
    with pytest.raises(sweeps.InputError, match="damaged"):
        sweeps.open(str(copy))


def test_export_through_xarray_opens(tmp_path):
    cube = sweeps.run(make_small_study(), tmp_path / "out")
    cube.to_zarr(tmp_path / "export.zarr", consolidated=False, write_empty_chunks=True)
    with pytest.warns(RuntimeWarning, match="consolidated"):
        exported = sweeps.open(tmp_path / "export.zarr")
    assert_same_cube(cube, exported, rtol=0)


@on_disk_and_s3
def test_intact_cube_of_many_chunks_is_not_rebuilt(request, monkeypatch, storage):
    monkeypatch.setattr("sweeps.cube.layout.BLOCK_BYTES", 40_000)
    location = make_location(request, storage)
    study = make_small_study("filters.fast.mu=[0.02,0.05,0.1]", "mixtures.mix.mu=[0.005,0.01,0.015,0.02,0.025]")
    sweeps.run(study, location)
    cube = OutputDirectory(location).get_current_cube()
    chunk_paths = sorted(path for path in cube.list_file_sizes() if path.startswith("mixtures/mix/emse/c"))
    assert len(chunk_paths) > 2
    sweeps.run(study, location)
    assert OutputDirectory(location).get_current_cube() == cube
    cube.remove(chunk_paths[-1])
    sweeps.run(study, location)
    assert OutputDirectory(location).get_current_cube() != cube
