"""`status.json` keeps its keys, whatever the fields of `Status` are called."""

import json
import pickle

import pytest

from sweeps.output.directory import OutputDirectory
from sweeps.output.status import Status, read_status, write_status

STORED_STATUS = {
    "name": "study",
    "identity": "0123456789abcdef",
    "run": "f" * 32,
    "device": "gpu",
    "state": "finished",
    "stage": "Writing",
    "done": 0.5,
    "trials_per_second": 1000.0,
    "seconds_left": 7.0,
    "threads": 8,
    "waiting": "no workers",
    "notices": ["a notice"],
    "failures": ["a failure"],
    "cluster": "slurm",
    "job": "42",
    "restarts": 3,
    "fruitless_restarts": 1,
    "stored_at_restart": "unfinished0123456789ab",
    "host": "node1",
    "process": 1234,
    "seconds_silent": 0.0,
    "sums_format": 2,
}


def test_written_status_has_the_stored_keys_in_order(tmp_path):
    write_status(OutputDirectory(tmp_path), Status.from_dict(STORED_STATUS))
    assert list(json.loads((tmp_path / "status.json").read_text()).items()) == list(STORED_STATUS.items())


def test_stored_keys_are_readable_as_attributes():
    status = pickle.loads(pickle.dumps(Status.from_dict(STORED_STATUS)))
    assert {key: getattr(status, key) for key in STORED_STATUS} == STORED_STATUS
    assert (status.phase, status.completed_fraction, status.stalled_restart_count) == ("Writing", 0.5, 1)
    assert not hasattr(status, "unknown_field")


def test_status_of_another_release_ignores_unknown_keys_and_defaults_to_format_1(tmp_path):
    stored_status = STORED_STATUS | {"unknown_key": 1}
    del stored_status["sums_format"]
    (tmp_path / "status.json").write_text(json.dumps(stored_status))
    assert read_status(OutputDirectory(tmp_path)).record_format == 1


@pytest.mark.parametrize("contents", ["", "[]", "{}", '{"name": "study"'])
def test_invalid_status_file_reads_as_none(tmp_path, contents):
    (tmp_path / "status.json").write_text(contents)
    assert read_status(OutputDirectory(tmp_path)) is None
