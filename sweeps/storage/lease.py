"""A lock made of one stored object and conditional writes.

The holder rewrites the object periodically, so the lease of a process that has died expires.
"""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from sweeps.common.errors import InputError, OutputLockedError, SweepsError

RENEWAL_INTERVAL_SECONDS = 2.0
LEASE_TTL_SECONDS = 20.0
_TRUSTED_TTL_FRACTION = 0.75
"""The holder verifies its lease after this fraction of the TTL, well before another process may acquire it."""


class LeaseObject(Protocol):
    """The stored object that represents a lease."""

    def compare_and_swap(self, expected_etag: str | None, contents: bytes) -> str | None:
        """Write the object if it is in the expected state.

        Args:
            expected_etag: The ETag that the object must have, or None if it must be absent.
            contents: The new contents.

        Returns:
            The new ETag, or None if the condition failed.
        """

    def get_etag_and_age(self) -> tuple[str, float]:
        """Return the object's ETag and its age in seconds, or raise `FileNotFoundError`."""

    def read(self) -> bytes | None:
        """Return the object's contents, or None if it is absent."""

    def remove(self) -> None:
        """Delete the object."""


class Lease:
    """An exclusive lock that expires unless it is renewed.

    Args:
        lease_object: The stored object.
        display_name: The locked path, for error messages.
    """

    def __init__(self, lease_object: LeaseObject, display_name: str) -> None:
        self._object = lease_object
        self._display_name = display_name
        self._holder_id = uuid.uuid4().hex.encode()
        self._renewal_lock = threading.Lock()
        self._etag: str | None = None
        self._renewal_time = 0.0

    def is_held(self) -> bool:
        """Return whether this process holds the lease, after renewing it if it is about to expire."""
        if time.monotonic() - self._renewal_time > _TRUSTED_TTL_FRACTION * LEASE_TTL_SECONDS:
            self._renew()
        return self._etag is not None

    @contextmanager
    def acquire(self) -> Iterator[None]:
        """Hold the lease for the duration of the context, and renew it in a background thread.

        If the object exists, this waits until it is either renewed or expired.

        Raises:
            OutputLockedError: Another process is renewing the lease.
            InputError: The server ignores conditional writes.
        """
        self._wait_and_acquire()
        self._check_conditional_writes()
        stop_event = threading.Event()
        renewal_thread = threading.Thread(target=self._renew_periodically, args=(stop_event,), daemon=True)
        renewal_thread.start()
        try:
            yield
        finally:
            stop_event.set()
            renewal_thread.join()
            with suppress(OSError, SweepsError):
                if self.is_held():
                    self._object.remove()

    def _wait_and_acquire(self) -> None:
        first_etag = None
        while not self._try_write(None):
            with suppress(FileNotFoundError):  # The holder has just released it.
                etag, age_seconds = self._object.get_etag_and_age()
                if age_seconds > LEASE_TTL_SECONDS and self._try_write(etag):
                    return
                if first_etag is None:
                    first_etag = etag
                elif etag != first_etag:
                    raise OutputLockedError(self._display_name)
                time.sleep(RENEWAL_INTERVAL_SECONDS / 4)

    def _check_conditional_writes(self) -> None:
        """The object exists by now, so a write that requires its absence must fail."""
        if self._object.compare_and_swap(None, b"") is not None:
            self._object.remove()
            raise InputError(
                f"{self._display_name}: the server ignores conditional writes, so the output directory cannot be "
                "locked. Use a server that supports If-Match and If-None-Match."
            )

    def _renew_periodically(self, stop_event: threading.Event) -> None:
        while self._etag is not None and not stop_event.wait(RENEWAL_INTERVAL_SECONDS):
            with suppress(OSError, SweepsError):  # If the server stays unreachable, `is_held` ends the run.
                self._renew()

    def _renew(self) -> None:
        with self._renewal_lock:
            while self._etag is not None and not self._try_write(self._etag):
                # After a stall, a write may have succeeded although its response was lost.
                self._etag = self._get_etag_if_holder()

    def _get_etag_if_holder(self) -> str | None:
        """Return the object's ETag if this process wrote it last, and otherwise None."""
        with suppress(FileNotFoundError):
            etag, _ = self._object.get_etag_and_age()
            if (self._object.read() or b"").startswith(self._holder_id):
                return etag
        return None

    def _try_write(self, expected_etag: str | None) -> bool:
        request_time = time.monotonic()
        # The random suffix gives each renewal a different ETag.
        new_etag = self._object.compare_and_swap(expected_etag, self._holder_id + uuid.uuid4().hex.encode())
        if new_etag is None:
            return False
        self._etag = new_etag
        self._renewal_time = request_time
        return True
