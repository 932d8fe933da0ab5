"""Chunks are encoded and written independently of the writer, which completes a cube from their receipts."""

import pickle

import numpy as np
import pytest
import zarr

from sweeps.cube.checksums import is_cube_intact
from sweeps.cube.zarr_writer import ArraySpec, CubeWriter, encode_chunk, write_chunks
from sweeps.storage.paths import open_storage

ARRAY = ArraySpec("filters/f/emse", {"mu": 5, "t": 3}, (2, 3), np.dtype(float), {})
VALUES = np.arange(15.0).reshape(5, 3)


def make_writer(cube):
    writer = CubeWriter(cube)
    writer.add_group("filters/f", {})
    writer.add_array(ARRAY)
    return writer


def test_chunks_from_pickled_arguments_in_any_order_form_the_array(tmp_path):
    cube = open_storage(tmp_path)
    writer = make_writer(cube)
    worker_cube, worker_array = pickle.loads(pickle.dumps((cube, ARRAY)))
    # A partial chunk, a chunk of fill values, and a chunk that is written twice.
    for start, values in [(4, VALUES[4:]), (2, None), (0, VALUES[:2]), (0, VALUES[:2])]:
        (receipt,) = write_chunks(worker_cube, [encode_chunk(worker_array, (start,), values)])
        assert receipt.key == f"filters/f/emse/c.{start // 2}.0"
        assert receipt.size == (tmp_path / receipt.key).stat().st_size
        writer.add_receipts([receipt])
    writer.write_metadata({"name": "study"})
    expected = VALUES.copy()
    expected[2:4] = np.nan
    np.testing.assert_array_equal(zarr.open_group(tmp_path, mode="r")[ARRAY.path][:], expected)
    assert is_cube_intact(cube)


def test_cube_with_a_missing_receipt_is_not_completed(tmp_path):
    cube = open_storage(tmp_path)
    writer = make_writer(cube)
    writer.add_receipts(write_chunks(cube, [encode_chunk(ARRAY, (start,), None) for start in (0, 4)]))
    with pytest.raises(RuntimeError, match=r"filters/f/emse/c\.1\.0 was not written"):
        writer.write_metadata({"name": "study"})
    assert cube.read("zarr.json") is None
