"""The lease protocol, on an object in memory."""

import math

import pytest

from sweeps.common.errors import InputError, OutputLockedError
from sweeps.storage import lease
from sweeps.storage.lease import Lease


class MemoryLeaseObject:
    """A `LeaseObject` whose ETag is its contents."""

    def __init__(self, contents=None, age_seconds=0.0):
        self.contents = contents
        self.age_seconds = age_seconds

    def _get_etag(self):
        return None if self.contents is None else self.contents.decode()

    def compare_and_swap(self, expected_etag, contents):
        if expected_etag != self._get_etag():
            return None
        self.contents = contents
        self.age_seconds = 0.0
        return self._get_etag()

    def get_etag_and_age(self):
        if self.contents is None:
            raise FileNotFoundError
        return self._get_etag(), self.age_seconds

    def read(self):
        return self.contents

    def remove(self):
        self.contents = None


def test_expired_lease_is_acquired_and_released():
    lease_object = MemoryLeaseObject(b"dead holder", age_seconds=math.inf)
    new_lease = Lease(lease_object, "out")
    with new_lease.acquire():
        assert new_lease.is_held()
        assert lease_object.contents != b"dead holder"
    assert lease_object.contents is None


def test_renewed_lease_blocks_another_holder(monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_INTERVAL_SECONDS", 0.01)
    lease_object = MemoryLeaseObject()
    with Lease(lease_object, "out").acquire(), pytest.raises(OutputLockedError), Lease(lease_object, "out").acquire():
        pass


def test_renewal_whose_response_was_lost_keeps_the_lease(monkeypatch):
    monkeypatch.setattr(lease, "LEASE_TTL_SECONDS", -1)  # Every `is_held` renews.
    lease_object = MemoryLeaseObject()
    held_lease = Lease(lease_object, "out")
    with held_lease.acquire():
        lease_object.contents += b" renewed"
        assert held_lease.is_held()
        lease_object.contents = b"another holder"
        assert not held_lease.is_held()
    assert lease_object.contents == b"another holder"


def test_server_without_conditional_writes_is_rejected(monkeypatch):
    lease_object = MemoryLeaseObject()
    monkeypatch.setattr(lease_object, "compare_and_swap", lambda expected_etag, contents: "etag")
    with pytest.raises(InputError, match="ignores conditional writes"), Lease(lease_object, "out").acquire():
        pass
