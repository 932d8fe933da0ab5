"""The `StoragePath` of S3 or a compatible server, through fsspec. It reads AWS's usual credentials and endpoint."""

import functools
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any

from sweeps.common.errors import InputError, SweepsError
from sweeps.storage.lease import LEASE_TTL_SECONDS, Lease

_LEASE_FILE = ".lease"
_MAX_CONCURRENT_READS = 16
_MAX_KEYS_PER_DELETE = 1000
_INSTANCE_ROLE_SETTING = ("AWS_EC2_METADATA_DISABLED", "false")
_FAILED_CONDITION_CODES = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


@functools.cache
def _get_file_system(aws_variables: frozenset[tuple[str, str]]) -> Any:
    """Return one S3 file system for each distinct set of `AWS_*` environment variables."""
    try:
        import fsspec
        from aiobotocore.session import AioSession
    except ImportError:
        raise InputError('s3:// requires the s3 extra. In the project directory, run: pip install ".[s3]"') from None
    session = AioSession()
    if _INSTANCE_ROLE_SETTING not in aws_variables:
        # Otherwise missing credentials would send requests to a link-local address.
        session.get_component("credential_provider").remove("iam-role")
    return fsspec.filesystem("s3", session=session, use_listings_cache=False, skip_instance_cache=True)


@dataclass(frozen=True)
class S3Path:
    """A key or a prefix in a bucket. `StoragePath` documents the arguments and results of its methods.

    Attributes:
        path: `BUCKET/KEY`, without the scheme.
        leases: The leases that every write verifies first. Derived paths share this list, and pickling drops it.
    """

    path: str
    leases: list[Lease] = field(default_factory=list, compare=False)

    def __str__(self) -> str:
        return f"s3://{self.path}"

    def __reduce__(self) -> Any:
        return S3Path, (self.path,)

    @property
    def name(self) -> str:
        """The last component of the path."""
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> "S3Path":
        """The prefix that contains this path. A bucket is its own parent."""
        return S3Path(self.path.rpartition("/")[0] or self.path, self.leases)

    def __truediv__(self, name: str) -> "S3Path":
        return S3Path(f"{self.path}/{name}", self.leases)

    def resolve(self) -> "S3Path":
        """Return this path, which is already absolute."""
        return self

    def is_file(self) -> bool:
        """Return whether an object has this key."""
        with _connect(self) as s3, suppress(FileNotFoundError):
            return bool(s3.info(self.path)["type"] == "file")
        return False

    def is_link(self) -> bool:
        """Return False, since S3 has no links."""
        return False

    def check_no_links(self, names: Iterable[str] = ()) -> None:
        """Do nothing, since S3 has no links."""

    def list_entries(self) -> list[str]:
        """Return the names of the objects and prefixes directly inside."""
        with _connect(self) as s3, suppress(FileNotFoundError):
            names = (path[len(self.path) :].strip("/") for path in s3.ls(f"{self.path}/", detail=False))
            return [name for name in names if name]
        return []

    def list_file_sizes(self) -> dict[str, int]:
        """Return the size in bytes of every object under this prefix but directory markers, by relative path."""
        file_sizes = {}
        with _connect(self) as s3, suppress(FileNotFoundError):
            for path, details in s3.find(self.path, detail=True).items():
                relative_path = path[len(self.path) + 1 :]
                if relative_path and not relative_path.endswith("/"):
                    file_sizes[relative_path] = details["size"]
        return file_sizes

    def read(self, name: str) -> bytes | None:
        """Return the contents of the object `name`, or None if there is no such object."""
        with _connect(self) as s3, suppress(FileNotFoundError):
            return bytes(s3.cat_file(f"{self.path}/{name}", max_concurrency=1))
        return None

    def read_many(self, names: Sequence[str]) -> Iterator[bytes | None]:
        """Read the objects `names` concurrently, in batches that bound the memory."""
        with ThreadPoolExecutor(_MAX_CONCURRENT_READS) as pool:
            for start in range(0, len(names), _MAX_CONCURRENT_READS):
                yield from pool.map(self.read, names[start : start + _MAX_CONCURRENT_READS])

    def read_range(self, name: str, start: int, stop: int) -> Any:
        """Return the bytes `start:stop` of the object `name`."""
        with _connect(self, verify_leases=True) as s3:  # A process that acquired the lease may have deleted it.
            return s3.cat_file(f"{self.path}/{name}", start=start, end=stop)

    def get_age_seconds(self, name: str) -> float:
        """Return the time since the object `name` was written, by the server's clock."""
        _, age_seconds = _get_etag_and_age(self, name)
        return age_seconds

    def write(self, name: str, *buffers: Any) -> None:
        """Upload the concatenated `buffers` as the object `name`. An upload is atomic."""
        self.write_many({name: b"".join(buffers)})

    def write_many(self, files: Mapping[str, Any]) -> None:
        """Upload `files` concurrently."""
        with _connect(self, verify_leases=True) as s3:
            s3.pipe({f"{self.path}/{name}": bytes(contents) for name, contents in files.items()})

    def sync(self) -> None:
        """Do nothing, since a finished upload is already durable."""

    def remove(self, *names: str) -> None:
        """Delete the objects `names` by exact key. fsspec's `rm` would read * or [ in the prefix as a pattern."""
        bucket = self.path.partition("/")[0]
        objects = [{"Key": _get_object_address(self, name)["Key"]} for name in names]
        with _connect(self, verify_leases=True) as s3:
            for start in range(0, len(objects), _MAX_KEYS_PER_DELETE):
                batch = objects[start : start + _MAX_KEYS_PER_DELETE]
                s3.call_s3("delete_objects", Bucket=bucket, Delete={"Objects": batch, "Quiet": True})

    def remove_empty_directories(self) -> None:
        """Delete the key of this prefix if it has no objects. Some servers list the prefix until then."""
        if not self.list_file_sizes():
            self.parent.remove(self.name)

    def create_link(self, name: str, target: str) -> None:
        """Do nothing, since S3 has no links."""

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Hold a lease, which expires if this process dies."""
        lease = Lease(_S3LeaseObject(self), str(self))
        with lease.acquire():
            self.leases.append(lease)
            try:
                yield
            finally:
                self.leases.remove(lease)

    def get_free_bytes(self) -> float:
        """Return infinity, since a bucket has no capacity limit."""
        return math.inf


@dataclass(frozen=True)
class _S3LeaseObject:
    """The `LeaseObject` that locks `directory`."""

    directory: S3Path

    def compare_and_swap(self, expected_etag: str | None, contents: bytes) -> str | None:
        condition = {"IfNoneMatch": "*"} if expected_etag is None else {"IfMatch": expected_etag}
        address = _get_object_address(self.directory, _LEASE_FILE)
        with _connect(self.directory) as s3:
            try:
                return str(s3.call_s3("put_object", Body=contents, **address, **condition)["ETag"])
            except OSError as error:
                error_code = getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")
                if error_code not in _FAILED_CONDITION_CODES:
                    raise
        return None

    def get_etag_and_age(self) -> tuple[str, float]:
        return _get_etag_and_age(self.directory, _LEASE_FILE)

    def read(self) -> bytes | None:
        return self.directory.read(_LEASE_FILE)

    def remove(self) -> None:
        self.directory.remove(_LEASE_FILE)


@contextmanager
def _connect(path: S3Path, *, verify_leases: bool = False) -> Iterator[Any]:
    """Yield the S3 file system, and translate its exceptions into errors that name `path`."""
    s3 = _get_file_system(frozenset(item for item in os.environ.items() if item[0].startswith("AWS_")))
    from botocore import exceptions  # After `_get_file_system`, which reports a missing extra.

    if verify_leases and not all(lease.is_held() for lease in path.leases):
        raise SweepsError(
            f"{path}: lost the write lease on the output directory: it was not renewed within "
            f"{LEASE_TTL_SECONDS:g} s and another process acquired it."
        )
    try:
        yield s3
    except exceptions.NoCredentialsError:
        raise InputError(
            f"{path}: there are no credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE. "
            f"To use the role of an EC2 instance, set {'='.join(_INSTANCE_ROLE_SETTING)}."
        ) from None
    except (PermissionError, exceptions.ParamValidationError) as error:
        raise InputError(f"{path}: {error}") from None
    except exceptions.BotoCoreError as error:
        raise SweepsError(f"{path}: {error}") from None


def _get_object_address(directory: S3Path, name: str) -> dict[str, str]:
    """Return the `Bucket` and `Key` arguments of a request for the object `name` in `directory`."""
    bucket, _, key = f"{directory.path}/{name}".partition("/")
    return {"Bucket": bucket, "Key": key}


def _get_etag_and_age(directory: S3Path, name: str) -> tuple[str, float]:
    """Return an object's ETag and age in seconds. Both timestamps are the server's, so clock skew has no effect."""
    with _connect(directory) as s3:
        response = s3.call_s3("head_object", **_get_object_address(directory, name))
    date_header = response["ResponseMetadata"]["HTTPHeaders"]["date"]
    server_time = parsedate_to_datetime(date_header.partition("GMT")[0] + "GMT")
    return response["ETag"], (server_time - response["LastModified"]).total_seconds()
