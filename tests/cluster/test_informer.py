"""Faults between the service and the API server."""

import json

import pytest

from quotatree.cluster.listing import PAGE_SIZE
from quotatree.core import names
from tests.support import manifests as m
from tests.support.api import at_once, codes, eventually, ok, refusal, unique
from tests.support.fleet import Load, metric, peak_memory


@pytest.fixture
def replica(fleet, faults):
    return fleet.start(server=faults.url)


def relist(replica, faults, resource):
    lists = metric(replica, "quotatree_cache_lists_total", kind=resource)
    faults.gone.add(resource)
    faults.cut(resource)
    eventually(lambda: metric(replica, "quotatree_cache_lists_total", kind=resource), lists + 1)


def test_a_relist_frees_what_vanished_and_keeps_what_was_admitted(replica, faults, admin):
    quota, _, a, b = admin.tree({"configmaps": "3"})
    doomed, _ = admin.make(m.config_map(), a), admin.make(m.config_map(), b)
    admin.used_becomes(quota, {"configmaps": "2"})
    faults.delayed.add("configmaps")
    ok(admin.delete(doomed))
    admin.make(m.config_map(), a)
    refusal(admin.create(m.config_map(), b), 429)
    relist(replica, faults, "configmaps")
    admin.make(m.config_map(), b)  # Only the relist can have freed this room.
    assert "used: configmaps=3" in refusal(admin.create(m.config_map(), b), 429)
    admin.used_becomes(quota, {"configmaps": "2"})


def test_verdicts_go_on_during_a_long_relist(replica, faults, admin):
    _, _, a, _ = admin.tree({"configmaps": "1"})
    faults.delayed.add("configmaps")
    elsewhere = admin.namespace()
    at_once(lambda _: admin.make(m.config_map(), elsewhere), range(PAGE_SIZE + 1), 8)
    faults.slow_later_pages.add("configmaps")
    lists = faults.seen["list", "configmaps"]
    faults.gone.add("configmaps")
    faults.cut("configmaps")
    eventually(lambda: faults.seen["list", "configmaps"], lists + 2)
    assert codes(admin.create(m.config_map(), a) for _ in range(2)) == {201: 1, 429: 1}


def test_a_silent_watch_is_noticed_and_holds_outlive_the_relist(replica, faults, admin):
    quota, org, a, b = admin.tree({"configmaps": "2"})
    doomed = admin.make(m.config_map(), a)
    admin.used_becomes(quota, {"configmaps": "1"})
    with admin.rival_webhook(b, "configmaps"):
        refusal(admin.create(m.config_map(), b), 500)
    faults.delayed.add("configmaps")
    faults.gone.add("configmaps")
    ok(admin.delete(doomed))
    admin.used_becomes(quota, {"configmaps": "0"})
    assert "watch went silent" in replica.process.log.read_text()
    assert metric(replica, "quotatree_hierarchical_quota", namespace=org, type="held") == 1


def test_a_hold_whose_write_landed_unseen_does_not_lapse(replica, faults, admin):
    _, _, a, b = admin.tree({"configmaps": "1"})
    faults.delayed.add("configmaps")
    admin.make(m.config_map(), a)
    eventually(lambda: faults.seen["GET", "configmaps"] >= 1, seconds=60)
    refusal(admin.create(m.config_map(), b), 429)


@pytest.mark.parametrize(("cap", "code"), [("0", 403), ("1", 201)])
def test_a_child_whose_events_are_delayed(replica, faults, admin, cap, code):
    _, org = admin.tree({"pods": cap}, children=0)
    faults.delayed.add("namespaces")
    grandchild = admin.namespace(parent=admin.namespace(parent=org))
    assert [admin.create(m.pod(), grandchild).status_code for _ in range(2)] == [code, 403]


def test_a_join_sees_resource_quotas_that_no_watch_or_review_has_shown(replica, faults, admin):
    _, _, member = admin.project({"pods": "1"}, members=1)
    outsider = admin.namespace()
    faults.delayed.add("resourcequotas")
    as_us = {
        "Impersonate-User": "system:serviceaccount:quotatree-system:quotatree"
    }  # Never reviewed.
    ok(
        admin.http.post(
            f"/api/v1/namespaces/{outsider}/resourcequotas",
            json=m.resource_quota({"pods": "2"}),
            headers=as_us,
        )
    )
    assert "requested: pods=2" in refusal(admin.move(outsider, member))


def test_a_kind_whose_list_fails_holds_up_only_itself(replica, faults, admin):
    group = f"{unique('g')}.example.com"
    admin.install_crd(m.crd(group, "Gadget"))
    faults.failing.add("gadgets")
    org = admin.namespace()
    child = admin.namespace(parent=org)
    quota = admin.make(m.hrq({"pods": "1", f"count/gadgets.{group}": "1"}), org)
    eventually(lambda: admin.condition(quota, "Ready").get("reason"), "KindUnavailable")
    assert f"gadgets.{group}" in admin.condition(quota, "Ready")["message"]
    eventually(
        lambda: admin.create(m.manifest(f"{group}/v1", "Gadget"), child, dry_run=True).status_code,
        503,
    )
    assert codes(admin.create(m.pod(), child) for _ in range(2)) == {201: 1, 403: 1}

    # HNC's kind has no condition Ready, so it shows no use until every key is counted.
    crd = m.old_quota_crd(names.HNC_HRQS)
    admin.install_crd(crd)
    try:
        theirs = admin.make(m.hrq({"pods": "1"}, kind=names.HNC_HRQS), org)
        admin.used_becomes(theirs, {"pods": "1"})
        ok(admin.set_hard(theirs, quota["spec"]["hard"]))
        eventually(lambda: admin.status(theirs), {"hard": quota["spec"]["hard"]})
    finally:
        ok(admin.delete(crd))
    admin.used_becomes(quota, {"pods": "1"})
    faults.failing.clear()
    admin.ready(quota)
    admin.make(m.manifest(f"{group}/v1", "Gadget"), child)


def test_a_restart_with_a_slow_list_is_unready_and_never_publishes_zero(
    replica, faults, admin, fleet
):
    quota, _, a, _ = admin.tree({"configmaps": "1"})
    admin.make(m.config_map(), a)
    admin.used_becomes(quota, {"configmaps": "1"})
    full = admin.get(quota)
    fleet.stop_all()
    faults.slow_lists.add("configmaps")
    lists = faults.seen["list", "configmaps"]
    restarted = fleet.start(server=faults.url, wait=False)
    eventually(lambda: faults.seen["list", "configmaps"] > lists)
    assert admin.writes_since(full, seconds=2) == 0
    assert restarted.get("/healthz")
    assert not restarted.get("/readyz")
    refusal(admin.create(m.config_map(), a), 500)
    faults.slow_lists.clear()
    restarted.wait_until_ready()
    refusal(admin.create(m.config_map(), a))
    assert admin.writes_since(full) == 0


def test_large_objects_are_listed_in_small_pages(fleet, admin):
    replica = fleet.start()
    org = admin.namespace()
    annotated = {"annotations": {"large": "x" * 250_000}}
    at_once(
        lambda _: admin.make(m.manifest("v1", "ServiceAccount", metadata=annotated), org),
        range(400),
        4,
    )
    before = peak_memory(replica)
    quota = admin.enforce(m.hrq({"count/serviceaccounts": "1000"}), org)
    assert quota["status"]["used"] == {"count/serviceaccounts": "401"}
    assert peak_memory(replica) - before < 400 * 250_000
    ok(admin.delete(m.namespace(org)))


def test_only_limited_kinds_are_watched(replica, faults, admin):
    quota, *_ = admin.tree({"services": "1"})
    assert metric(replica, "quotatree_cache_age_seconds", kind="services") is not None
    ok(admin.delete(quota))
    eventually(lambda: metric(replica, "quotatree_cache_age_seconds", kind="services"), None)
    assert faults.seen["list", "pods"] == 0


def test_one_odd_object_costs_nothing_else(replica, faults, admin):
    group = f"{unique('g')}.example.com"
    admin.install_crd(m.crd(group, "Thing"))
    elsewhere = admin.namespace()
    deep = json.dumps(m.manifest(f"{group}/v1", "Thing", spec="X")).replace(
        '"X"', '{"a":' * 3000 + "1" + "}" * 3000
    )
    path = f"/apis/{group}/v1/namespaces/{elsewhere}/things"
    assert (
        admin.http.post(
            path, content=deep, headers={"Content-Type": "application/json"}
        ).status_code
        == 201
    )
    quota, _, a, _ = admin.tree({"cpu": "2", f"count/things.{group}": "1"})
    admin.make(m.pod(requests={"cpu": "1e1000"}), elsewhere)
    odd = m.pod(requests={"cpu": "private-text"})
    odd["metadata"]["namespace"] = a
    faults.injected["pods"] = json.dumps({"type": "ADDED", "object": odd}).encode() + b"\n"
    eventually(lambda: "skipped an unreadable object" in replica.process.log.read_text())
    admin.make(m.pod(requests={"cpu": "1"}), a)
    admin.used_becomes(quota, {"cpu": "1", f"count/things.{group}": "0"})
    assert "private-text" not in replica.process.log.read_text()
    ok(admin.delete(m.crd(group, "Thing")))


def test_cut_watches_410s_and_429s_under_load(replica, faults, admin):
    quota, _, *children = admin.tree({"configmaps": "10"})
    with Load(admin, children) as load:
        for resource in ("configmaps", "namespaces", "hierarchicalresourcequotas"):
            faults.cut(resource)
            load.see_creates(5)
        for resource in ("configmaps", "namespaces", "resourcequotas"):
            relist(replica, faults, resource)
            load.see_creates(5)
        faults.throttled = True
        watches = faults.seen["watch", "configmaps"]
        faults.cut("configmaps")
        eventually(lambda: faults.seen["watch", "configmaps"] > watches + 3)
        faults.throttled = False
        load.see_creates()
    assert load.errors == []
    assert load.peak() == 10
    admin.used_becomes(quota, {"configmaps": str(load.count())})


def test_pages_grow_only_before_a_replica_answers_reviews(fleet, faults, admin):
    faults.first_page["namespaces"] = 1
    replica = fleet.start(server=faults.url)
    assert faults.last_limit["namespaces"] > PAGE_SIZE
    relist(replica, faults, "namespaces")
    assert faults.last_limit["namespaces"] == PAGE_SIZE
