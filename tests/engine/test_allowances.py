"""How often a burst of creates must wait for the record. In virtual time."""

import pytest

from quotatree.engine.handover.recorder import Recorder
from tests.engine.owners import Owner

pytestmark = pytest.mark.usefixtures("by_hand")


@pytest.fixture
def unpaid(monkeypatch):
    """The namespace of each write that no allowance paid for."""
    found, spend = [], Recorder._spend

    def noting(self, slot, cost):
        if not (paid := spend(self, slot, cost)):
            found.append(slot[0])
        return paid

    monkeypatch.setattr(Recorder, "_spend", noting)
    return found


def test_only_the_first_pod_of_a_large_replica_set_waits(world, cap, unpaid):
    cap({"pods": 5000})
    replica_set = Owner(world, "ReplicaSet", "a", replicas=255)
    world.clock.run(0.5)
    for batch in (1, 2, 4, 8, 16, 32, 64, 128):
        assert world.finish(*(replica_set.pod() for _ in range(batch))) == {201: batch}
    assert unpaid == ["a"]


def test_a_workload_that_has_stopped_creating_leaves_the_allowances_to_others(world, cap, unpaid):
    cap({"pods": 500})
    huge = Owner(world, "ReplicaSet", "a", replicas=10**6)
    world.clock.run(0.5)
    assert huge.create() == [201]
    assert world.finish(world.pod("b")) == {201: 1}
    world.clock.run(4)
    unpaid.clear()
    assert world.finish(*(world.pod("b") for _ in range(10))) == {201: 10}
    assert unpaid == []
