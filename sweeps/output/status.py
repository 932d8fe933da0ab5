"""The status file of a run, and the request that cancels it."""

import dataclasses
import json
import os
import socket
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Self

from sweeps.output.directory import OutputDirectory
from sweeps.output.ownership import STATUS_FILE

HEARTBEAT_TIMEOUT_SECONDS = 30.0
"""A run that has not written its status for this long is considered dead."""

_CANCEL_FILE = "cancel"

_JSON_KEY_BY_FIELD = {
    "run_hash": "identity",
    "run_id": "run",
    "phase": "stage",
    "completed_fraction": "done",
    "remaining_seconds": "seconds_left",
    "thread_count": "threads",
    "wait_reason": "waiting",
    "job_id": "job",
    "restart_count": "restarts",
    "stalled_restart_count": "fruitless_restarts",
    "restart_progress_hash": "stored_at_restart",
    "process_id": "process",
    "heartbeat_age_seconds": "seconds_silent",
    "record_format": "sums_format",
}
"""The fields of `Status` that have another name in `status.json` and in `sweeps status --json`."""
_FIELD_BY_JSON_KEY = {json_key: field_name for field_name, json_key in _JSON_KEY_BY_FIELD.items()}

State = Literal["queued", "running", "finished", "failed", "cancelled", "interrupted"]


@dataclass
class Status:
    """The state and progress of a run. Each key of `sweeps status --json` can also be read as an attribute.

    Attributes:
        name: The name of the study.
        run_hash: The prefix of the name of the cube that the run will publish, or "" if it publishes none.
        run_id: A random identifier of this run, which a restart preserves.
        device: "cpu" or "gpu".
        state: "queued", "running", "finished", "failed", "cancelled" or "interrupted".
        phase: A description of the current phase, such as "Simulating".
        completed_fraction: The completed fraction of the simulation, from 0 to 1.
        trials_per_second: The rate, summed over the distinct filters and mixtures, or None if it is unknown.
        remaining_seconds: The estimated time to the end of the current phase, or None if it is unknown.
        thread_count: The number of worker threads.
        wait_reason: What the run is waiting for, or "".
        notices: The latest messages to the user.
        failures: The error messages of the run or of its failed tasks.
        cluster: The cluster to which the run was submitted, or "".
        job_id: The driver's job in a batch queue, or "".
        restart_count: The number of restarts of the driver.
        stalled_restart_count: The number of consecutive restarts between which no shard was stored.
        restart_progress_hash: A hash of the shards that were stored at the last restart.
        host: The driver's host name.
        process_id: The driver's process on that host.
        heartbeat_age_seconds: The time since the status was written, as of `read_status`.
        record_format: The format of the records that the run writes. Releases up to 0.2.0 wrote format 1.
    """

    name: str
    run_hash: str
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    device: str = "cpu"
    state: State = "running"
    phase: str = "Starting"
    completed_fraction: float = 0.0
    trials_per_second: float | None = None
    remaining_seconds: float | None = None
    thread_count: int = 0
    wait_reason: str = ""
    notices: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    cluster: str = ""
    job_id: str = ""
    restart_count: int = 0
    stalled_restart_count: int = 0
    restart_progress_hash: str = ""
    host: str = field(default_factory=socket.gethostname)
    process_id: int = field(default_factory=os.getpid)
    heartbeat_age_seconds: float = 0.0
    record_format: int = 2

    if not TYPE_CHECKING:  # A type checker would otherwise accept any attribute.

        def __getattr__(self, name):
            if name in _FIELD_BY_JSON_KEY:
                return getattr(self, _FIELD_BY_JSON_KEY[name])
            raise AttributeError(f"'Status' object has no attribute {name!r}")

    @property
    def is_active(self) -> bool:
        """Whether the run is queued or running."""
        return self.state in ("queued", "running")

    def to_dict(self) -> dict[str, Any]:
        """Return the fields by their keys in `status.json` and `sweeps status --json`."""
        return {_JSON_KEY_BY_FIELD.get(name, name): value for name, value in dataclasses.asdict(self).items()}

    @classmethod
    def from_dict(cls, json_fields: Mapping[str, Any]) -> Self:
        """Convert the contents of `status.json`.

        Args:
            json_fields: The parsed file. Unknown keys, which a later release may write, are ignored.

        Returns:
            The status as it was written.

        Raises:
            TypeError: A required key is absent.
        """
        arguments: dict[str, Any] = {"record_format": 1}  # Releases up to 0.2.0 did not write this key.
        for json_key, value in json_fields.items():
            field_name = _FIELD_BY_JSON_KEY.get(json_key, json_key)
            if field_name in cls.__dataclass_fields__:
                arguments[field_name] = value
        return cls(**arguments)


def write_status(output_directory: OutputDirectory, status: Status) -> None:
    """Write `status.json` atomically. Its modification time is the run's heartbeat.

    Args:
        output_directory: The run's output directory.
        status: The status to write.
    """
    output_directory.root.write(STATUS_FILE, json.dumps(status.to_dict(), indent=1).encode())


def read_status(output_directory: OutputDirectory) -> Status | None:
    """Read `status.json`, and correct the state of a run that died or was cancelled before it could report that.

    Args:
        output_directory: The run's output directory.

    Returns:
        The current status, or None if the file is absent or invalid.
    """
    try:
        status = Status.from_dict(json.loads(output_directory.root.read(STATUS_FILE) or b""))
    except (ValueError, TypeError, AttributeError):
        return None
    status.heartbeat_age_seconds = max(0.0, output_directory.root.get_age_seconds(STATUS_FILE))
    has_timed_out = status.heartbeat_age_seconds > HEARTBEAT_TIMEOUT_SECONDS
    if status.state == "running" and (has_timed_out or _has_process_exited(status)):
        status.state = "interrupted"
    if status.state in ("queued", "interrupted") and is_cancellation_requested(output_directory, status):
        status.state = "cancelled"
    return status


def _has_process_exited(status: Status) -> bool:
    """Return whether the driver ran on this host and has exited."""
    import psutil

    if status.host != socket.gethostname():
        return False
    try:
        return bool(psutil.Process(status.process_id).status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True


def request_cancellation(output_directory: OutputDirectory, status: Status) -> None:
    """Ask a run to stop. The request contains its `run_id`, so it cannot stop a later run.

    Args:
        output_directory: The run's output directory.
        status: The run's status.
    """
    output_directory.root.write_many({_CANCEL_FILE: status.run_id.encode()})


def is_cancellation_requested(output_directory: OutputDirectory, status: Status) -> bool:
    """Check for a cancellation request.

    Args:
        output_directory: The run's output directory.
        status: The run's status.

    Returns:
        Whether `request_cancellation` was called for this run.
    """
    return output_directory.root.read(_CANCEL_FILE) == status.run_id.encode()
