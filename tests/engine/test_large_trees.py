"""Quotas over many namespaces are linked a slice at a time, or all together at a start."""

import gc

from quotatree.core import names
from quotatree.core.costs import keys
from quotatree.core.ledger import links
from quotatree.core.ledger.budget import Budget
from quotatree.core.ledger.placement import Placement
from quotatree.core.quotas.quota import QuotaId
from quotatree.core.verdicts import moves
from quotatree.engine.watching.upkeep import keeps_what_it_should
from quotatree.service import loading
from tests.engine.changes import move


def test_moves_and_writes_between_the_slices_leave_the_totals_exact(world, cap, monkeypatch):
    monkeypatch.setattr(links, "SLICE", 2)
    children = [f"child-{n}" for n in range(160)]
    for name in children:
        world.put_namespace(name, "a")
        world.etcd.put(keys.PODS, world.pod(name).obj)
    cap({}, "b", guaranteed={"pods": 5})
    ledger = world.leader.state.ledger
    world.put_hrq("org", {"pods": 165})
    world.clock.run(0.011)
    assert ledger.linking
    for name in children[::16]:
        world.put_namespace(name, "other")
        world.etcd.put(keys.PODS, world.pod("a").obj)
    world.clock.run(0.011)
    assert ledger.linking
    world.clock.run(10)  # The list of the pods may be a slow one.
    budget = ledger.budgets[QuotaId(names.HRQS, "org", "limits")]
    assert (budget.used["pods"], len(budget.members), ledger.linking) == (160_000, 153, {})
    assert keeps_what_it_should(ledger)
    assert world.finish(world.pod("a")) == {403: 1}


def test_a_guarantee_keeps_nothing_until_its_use_is_known(world, cap, monkeypatch):
    monkeypatch.setattr(links, "SLICE", 2)
    for number in range(160):
        world.put_namespace(f"child-{number}", "a")
        world.etcd.put(keys.PODS, world.pod(f"child-{number}").obj)
    cap({"pods": 165})
    ledger = world.leader.state.ledger
    org = ledger.budgets[QuotaId(names.HRQS, "org", "limits")]
    world.put_hrq("a", {}, guaranteed={"pods": 162})
    world.clock.run(0.011)
    world.put_namespace("child-159", "child-0")  # A move links guarantees again.
    world.put_hrq("a", {}, guaranteed={"pods": 163})
    world.clock.run(0.011)
    assert ledger.linking
    assert org.kept_of("pods").stored == 0
    world.clock.run(1)
    assert keeps_what_it_should(ledger)
    assert [world.finish(world.pod("b")) for _ in range(3)] == [{201: 1}, {201: 1}, {403: 1}]


def test_new_keys_are_summed_without_linking_the_tree_again(world, cap, monkeypatch):
    cap({"pods": 9})
    cap({}, "b", guaranteed={"pods": 2, "cpu": 3})
    assert world.finish(world.pod("a", cpu=2), world.pod("b")) == {201: 2}
    ledger = world.leader.state.ledger
    with monkeypatch.context() as patch:
        patch.setattr(links.Links, "_link", None)
        cap({"cpu": 6})
    assert keeps_what_it_should(ledger)
    assert [world.finish(world.pod("a")) for _ in range(2)] == [{201: 1}, {403: 1}]


def test_new_keys_are_summed_in_place_while_a_move_is_held(world, cap, monkeypatch):
    cap({"pods": 9})
    assert world.finish(world.pod("a", cpu=2), world.pod("other", cpu=3)) == {201: 2}
    world.admission.policies["other"] = 30
    world.submit(move(world, "other", "org"))
    world.clock.run(1)
    ledger = world.leader.state.ledger
    with monkeypatch.context() as patch:
        patch.setattr(links.Links, "_link", None)
        cap({"cpu": 6})
    (budget,) = ledger.budgets.values()
    assert (list(budget.used.values()), list(budget.held.values())) == ([2000], [3000])


def test_a_new_project_quota_is_linked_in_slices_and_takes_no_member_for_a_joiner(
    world, monkeypatch
):
    monkeypatch.setattr(links, "SLICE", 2)
    for number in range(160):
        world.put_namespace(f"member-{number}", None, "shop")
        world.etcd.put(keys.RESOURCE_QUOTAS, world.resource_quota(f"member-{number}", 2, "own").obj)
    world.clock.run(1)
    ledger = world.leader.state.ledger
    world.put_project_quota("shop", {"cpu": 1})
    world.clock.run(0.011)
    [budget] = ledger.linking
    assert 0 < len(budget.members) < 159
    stays = Placement(parent="a", project="shop")
    joining = moves.joiners(ledger, "member-159", stays)
    assert not moves.judge_join(ledger, joining, "member-159", stays).breaches
    world.put_namespace("member-0", None, "other")
    world.put_namespace("member-158", None, "other")
    world.clock.run(1)
    assert (list(budget.used.values()), len(budget.members), ledger.linking) == ([316_000], 158, {})
    assert world.finish(world.resource_quota("member-159", 1, "more")) == {403: 1}


def test_a_start_posts_sums_to_the_budgets_and_not_each_pod(world, cap, monkeypatch):
    for number in range(100):
        world.etcd.put(keys.PODS, world.pod("a").obj)
        world.put_namespace(f"child-{number}", "org")
    cap({"pods": 103}, eachChild={"hard": {"pods": 101}})
    cap({}, "b", guaranteed={"pods": 2})
    world.clock.run(10)
    posts, post = [], Budget.post
    monkeypatch.setattr(Budget, "post", lambda *args, **kw: posts.append(post(*args, **kw)))
    heir = world.add_replica()
    while not heir.state.loaded:
        world.clock.run(0.001)
    assert len(posts) < 10
    ledger = heir.state.ledger
    assert ledger.budgets[QuotaId(names.HRQS, "org", "limits")].used["pods"] == 100_000
    assert (len(ledger.child_caps.by_id), ledger.is_linking) == (102, False)
    assert keeps_what_it_should(ledger)


def test_no_full_collection_goes_through_what_is_being_loaded():
    gc.freeze()  # Or the tests' own objects would put a full collection off.
    gc.collect()
    before, thresholds = gc.get_stats()[2]["collections"], gc.get_threshold()
    try:
        with loading():
            loaded = [[] for _ in range(200_000)]
        assert (gc.get_stats()[2]["collections"], gc.get_threshold()) == (before, thresholds)
        assert not any(each is loaded for each in gc.get_objects())
    finally:
        gc.unfreeze()
