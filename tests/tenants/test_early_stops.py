"""SIGTERM at any moment of starting is a clean exit, and the replica never takes the Lease."""

from pathlib import Path

import pytest

from tests.support import manifests as m
from tests.support.api import eventually


def loading_libraries(faults):
    """The interpreter has started, and our code has begun to import its dependencies."""
    return lambda pid: "site-packages" in Path(f"/proc/{pid}/maps").read_text()


def first_request(faults):
    faults.cut_off = True
    return lambda _: bool(faults.seen)


def listing_namespaces(faults):
    faults.slow_lists.add("namespaces")

    def is_listing(_):
        if began := faults.seen["list", "namespaces"] > 0:
            faults.slow_reads.add("leases")
        return began

    return is_listing


def reading_the_lease(faults):
    """This is the read after the lists, which would be followed by taking it."""
    is_listing = listing_namespaces(faults)

    def is_reading(pid):
        if is_listing(pid):
            faults.slow_lists.clear()
        return faults.late_answers["leases"] > 0

    return is_reading


@pytest.mark.parametrize(
    "pause_at", [loading_libraries, first_request, listing_namespaces, reading_the_lease]
)
def test_sigterm_while_starting(faults, fleet, admin, pause_at):
    fleet.start()
    fleet.stop_all()  # Now the Lease is free for the taking.
    lease = admin.get(m.LEASE)
    has_got_there = pause_at(faults)
    process = fleet.start("--shutdown-seconds=2", server=faults.url, wait=False).process
    eventually(lambda: has_got_there(process.popen.pid), seconds=60)
    process.popen.terminate()
    faults.cut_off = False
    faults.slow_lists.clear()
    faults.slow_reads.clear()
    assert process.popen.wait(30) == 0, process.log.read_text()  # The kubelet allows 30 s.
    assert admin.get(m.LEASE) == lease
