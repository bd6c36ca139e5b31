"""What a successor knows, in virtual time."""

import base64
import json
import zlib

import pytest

from quotatree.core.ledger.holds import HOLD_SECONDS
from quotatree.engine.handover import record
from quotatree.engine.runtime.objects import Lease
from tests.engine.changes import birth


def crash(world):
    world.kill(world.leader)
    world.add_replica()


def slowly(world, requests, seconds=30):
    """Have writes admitted that a policy then keeps for between half of this time and all of it."""
    world.admission.policies = {request.key[0] or request.key[1]: seconds for request in requests}
    for request in requests:
        world.submit(request)
    world.clock.run(1)
    world.admission.policies = {}


def test_a_tree_with_room_has_verdicts_within_eight_seconds_of_each_crash(world, cap):
    cap({"pods": 1000})
    for _ in range(3):
        assert world.finish(*(world.pod("a") for _ in range(100))) == {201: 100}
        crash(world)
        crashed_at = world.clock.now
        assert world.finish(world.pod("a"), world.pod("b")) == {201: 2}
        assert world.clock.now - crashed_at < 8


def test_a_burst_under_a_roomy_cap_needs_few_writes_of_the_lease(world, cap):
    cap({"pods": 100_000})
    writes = world.lease_writes
    for _ in range(500):
        assert world.finish(world.pod("a"), world.pod("b")) == {201: 2}
    assert world.lease_writes - writes < 40


@pytest.mark.parametrize("edit", ["none", "lowered", "new below", "warn to deny"])
def test_what_was_admitted_stays_held_through_two_crashes_and_any_edit(world, cap, edit):
    cap({"pods": 20 if edit == "none" else 1000}, warn=edit == "warn to deny")
    assert world.finish(world.pod("a")) == {201: 1}
    slowly(world, [world.pod("a") for _ in range(19)], 33)
    crash(world)
    cap({"pods": 20}, "a" if edit == "new below" else "org")
    world.clock.run(7)
    crash(world)
    assert world.finish(world.pod("a")) == {429: 1}
    world.clock.run(HOLD_SECONDS + 10)
    assert world.finish(world.pod("a")) == {403: 1}


def test_a_handover_keeps_no_more_room_than_is_held(world, cap):
    cap({"pods": 100})
    assert world.finish(*(world.pod("a") for _ in range(50))) == {201: 50}
    world.clock.run(2)
    world.stop(world.leader)
    assert world.finish(*(world.pod("b") for _ in range(51))) == {201: 50, 403: 1}


def test_thousands_of_holds_fit_in_the_record_and_cost_other_trees_nothing(world, cap):
    cap({"pods": 3000})
    cap({"pods": 1}, "other")
    world.checker.deciding = lambda *_: None  # It would count all the others for each.
    world.admission.policies["a"] = "loses"
    assert world.finish(*(world.pod("a") for _ in range(2999))) == {504: 2999}
    world.clock.run(1.5)
    assert len(world.etcd.lease.record) < record.MAX_CHARACTERS
    crash(world)
    assert world.finish(world.pod("other")) == {201: 1}
    assert world.finish(world.pod("b"), world.pod("b")).keys() <= {201, 429}
    assert len(world.etcd.all("pods")) <= 2


def test_a_tree_whose_holds_cannot_be_summed_is_named_as_blind(world, cap):
    cap({"pods": 10})
    cap({"pods": 1}, "other")
    odd = {f"example.com/{world.rng.getrandbits(128):x}": 1 for _ in range(3000)}
    slowly(world, [world.pod("a", overhead=odd), birth(world, "newborn", "other")])
    assert record.unpack(world.etcd.lease.record).blind.tops == ["org"]
    crash(world)
    assert world.finish(world.pod("other")) == {201: 1}
    assert world.finish(world.pod("b")) == {429: 1}
    world.clock.run(HOLD_SECONDS)
    assert world.finish(world.pod("b")) == {201: 1}


def leave_in_lease(world, text):
    for replica in list(world.replicas):
        world.kill(replica)
    world.etcd.write_lease(Lease(None, None, 6, text, world.etcd.lease.version))
    world.add_replica()


def packed(document):
    return base64.b64encode(zlib.compress(json.dumps(document).encode())).decode()


def test_the_handover_of_release_0_1_0_opens_whole(world, cap):
    """Spelled out here, so that no change to the code can change what users have stored."""
    cap({"pods": 2})
    traits = ["pods", [["NotTerminating", ""], ["NotBestEffort", ""]], []]
    pod = [["pods", "a", "web"], "u1", 0, 20.0, "pods/a/o", None, {"pods": 1000}, traits]
    placement = {"parent": "org", "project": None, "terminating": False}
    move = [["namespaces", "", "other"], "u2", 10**6, 20.0, "", placement, {}, None]
    leave_in_lease(world, packed({"holds": [pod, move], "versions": {"pods": 1}}))
    world.clock.run(1)
    assert world.finish(world.pod("b")) == {201: 1}
    assert world.finish(world.pod("other")) == {429: 1}


@pytest.mark.parametrize(
    "text",
    [
        "not base64",
        packed([]),
        packed({"holds": [[["pods", "a", "x"], "u", 0, 9, "", None, {}, None]], "versions": {}}),
        packed({"holds": [], "versions": {}, "reserved": [["a", 9, {"pods": -1}, ["pods"]]]}),
        packed({"holds": [], "versions": {}, "reserved": [["a", 1e300, {"pods": 9000}, ["pods"]]]}),
    ],
)
def test_a_spoilt_record_delays_and_never_crashes(world, cap, text):
    cap({"pods": 2})
    leave_in_lease(world, text)
    assert world.finish(world.pod("a")) == {429: 1}
    world.clock.run(2 * HOLD_SECONDS)
    assert world.finish(world.pod("a")) == {201: 1}


def test_a_lease_that_came_and_went_unseen_makes_no_second_leader(world, cap):
    cap({"pods": 100})
    world.kill(world.leader)
    (absent,) = world.replicas
    world.etcd.lease = None
    world.clock.run(1)
    absent.frozen = []
    other = world.add_replica()
    world.clock.run(10)
    assert other.leading
    other.frozen, world.etcd.lease = [], None
    absent.thaw()
    while other.leading:
        assert not absent.leading
        world.clock.run(0.05)
    world.clock.run(8)
    assert absent.leading


def test_a_leader_that_loses_the_lease_keeps_none_of_its_reserves(world, cap):
    cap({"pods": 1000})
    assert world.finish(world.pod("a")) == {201: 1}
    crash(world)
    world.clock.run(8)
    heir = world.leader
    assert heir.term.in_flight.reserves
    heir.frozen = []
    world.clock.run(8)
    heir.thaw()
    world.clock.run(5)
    assert (heir.term, heir.state.ledger.accounts_in_flight) == (None, {})


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_kind_that_got_its_first_limit_while_no_replica_ran_is_listed_once(world, end):
    for replica in list(world.replicas):
        getattr(world, end)(replica)
    world.clock.run(10)
    world.etcd.put("pods", world.pod("a").obj)
    world.put_hrq("org", {"pods": 2})
    heir = world.add_replica()
    world.clock.run(10)
    assert world.finish(world.pod("a"), world.pod("b")) == {201: 1, 403: 1}
    assert heir.state.caches["pods"].lists == 1


def test_a_list_from_before_a_record_does_not_stand_in_for_its_version(world, cap):
    cap({"pods": 1})
    world.kill(world.leader)
    (heir,) = world.replicas
    heir.watch_faults["pods"] = 10
    world.etcd.put("pods", world.pod("a").obj)
    text = packed({"holds": [], "versions": {}})
    world.etcd.write_lease(Lease(None, None, 6, text, world.etcd.lease.version))
    assert world.finish(world.pod("b")) == {403: 1}
