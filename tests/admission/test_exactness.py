"""Races, retries and failures after we have said yes."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from quotatree.core import names
from tests.support import manifests as m
from tests.support.api import at_once, codes, eventually, ok, refusal
from tests.support.fleet import metric
from tests.support.reviews import post, review


def held(service, namespace):
    return metric(service, "quotatree_hierarchical_quota", namespace=namespace, type="held")


@pytest.mark.parametrize(("cap", "children", "creates"), [(50, 16, 256), (10, 2, 40)])
def test_racing_writers_fill_the_cap_exactly(api, cap, children, creates):
    quota, _, *below = api.tree({"configmaps": str(cap)}, children)
    made = at_once(lambda n: api.create(m.config_map(), below[n % children]), range(creates))
    assert codes(made) == {201: cap, 403: creates - cap}
    api.used_becomes(quota, {"configmaps": str(cap)})


def test_racing_writers_in_the_root_too(api):
    _, org, a, _ = api.tree({"configmaps": "20"})
    assert codes(at_once(lambda n: api.create(m.config_map(), (org, a)[n % 2]), range(64))) == {
        201: 20,
        403: 44,
    }


def test_a_child_born_into_a_full_tree_gets_nothing(api):
    _, org = api.tree({"configmaps": "0"}, children=0)
    first_requests = at_once(
        lambda _: api.create(m.config_map(), api.namespace(parent=org)), range(20), 4
    )
    assert codes(first_requests) == {403: 20}


def test_a_dry_run_gets_the_true_verdict_and_holds_nothing(api):
    _, _, a, b = api.tree({"configmaps": "1"})
    assert codes(api.create(m.config_map(), a, dry_run=True) for _ in range(5)) == {201: 5}
    api.make(m.config_map(), b)
    assert "exceeded hierarchical quota" in refusal(api.create(m.config_map(), a, dry_run=True))


@pytest.mark.parametrize("where", ["root", "child"])
def test_duplicates_cost_nothing(api, where):
    quota, org, a, _ = api.tree({"configmaps": "3"})
    home = org if where == "root" else a
    mirror = m.resource_quota({}, names.MIRROR)
    eventually(lambda: "used" in (api.get(mirror, org) or {}).get("status", {}))
    made = at_once(lambda _: api.create(m.config_map("same"), home), range(50))
    assert codes(made) == {201: 1, 409: 49}
    assert {response.json().get("reason") for response in made} == {None, "AlreadyExists"}
    assert codes(api.create(m.config_map(), home) for _ in range(3)) == {201: 2, 403: 1}
    assert (
        refusal(api.create(m.config_map("same"), home), 409) == 'configmaps "same" already exists'
    )
    ok(api.delete(m.config_map("same"), home))
    api.used_becomes(quota, {"configmaps": "2"})
    api.make(m.config_map(), home)


@pytest.mark.parametrize("fields", [{}, {"data": {"a": "b"}}], ids=["no field", "a field"])
def test_racing_applies_of_one_object_all_succeed(api, fields):
    """An apply that sets no field has no managed fields, which are what shows it to be one."""
    _, _, a, _ = api.tree({"configmaps": "1"})
    same = m.config_map("same") | fields
    with api.rival_webhook(a, "configmaps", delay=1):  # So that all are reviewed as creates.
        assert codes(at_once(lambda _: api.apply(same, a), range(16))) == {201: 1, 200: 15}


def test_a_late_apply_of_a_name_that_was_taken_meanwhile_is_let_through(api, service):
    _, _, a, _ = api.tree({"configmaps": "1"})
    api.make(m.config_map("same"), a)
    for options, allowed in (({"fieldManager": "tests"}, True), ({}, False)):
        late = review(m.config_map("same"), a, options=options)
        assert ok(post(api, service.port, late))["response"]["allowed"] is allowed


def test_deleting_and_creating_in_a_full_root_leaves_no_dead_hold(api, service):
    _, org = api.tree({"configmaps": "1"}, children=0)
    for _ in range(20):
        ok(api.delete(api.make(m.config_map(), org)))
        eventually(
            lambda: metric(service, "quotatree_hierarchical_quota", namespace=org, type="used"), 0
        )
    assert held(service, org) == 0


@pytest.mark.parametrize("where", ["root", "child"])
def test_what_a_native_quota_refuses_costs_the_tree_nothing(api, where):
    _, org, a, b = api.tree({"configmaps": "5"})
    home = org if where == "root" else a
    api.native(home, {"configmaps": "2"}, name="own")
    made = at_once(lambda _: api.create(m.config_map(), home), range(30))
    assert codes(made) == {201: 2, 403: 28}
    assert all(
        "exceeded quota: own, requested: configmaps=1" in r.text
        for r in made
        if r.status_code == 403
    )
    assert codes(api.create(m.config_map(), b) for _ in range(4)) == {201: 3, 403: 1}


def test_a_native_must_specify_costs_the_tree_nothing(api):
    _, _, a, b = api.tree({"pods": "1"})
    api.native(a, {"cpu": "1"}, name="own")
    assert refusal(api.create(m.pod(), a)) == "failed quota: own: must specify cpu for: app"
    api.make(m.pod(), b)


def test_our_denials_leave_native_quotas_untouched(api):
    _, _, a, _ = api.tree({"configmaps": "0"})
    own = api.native(a, {"configmaps": "5"})
    before = api.get(own)
    assert codes(at_once(lambda _: api.create(m.config_map(), a), range(20))) == {403: 20}
    assert api.get(own) == before


def test_a_hold_lapses_when_another_webhook_refused_and_never_shows_as_used(api, service):
    quota, org, a, b = api.tree({"configmaps": "1"})
    with api.rival_webhook(a, "configmaps"):
        assert "rival" in refusal(api.create(m.config_map(), a), 500)
    assert "configmaps=1 is set aside for admitted requests" in refusal(
        api.create(m.config_map(), b), 429
    )

    def held_while_unused():
        assert api.status(quota)["used"] == {"configmaps": "0"}
        return held(service, org)

    eventually(held_while_unused, 0, seconds=60)
    api.make(m.config_map(), b)


def test_a_deployment_whose_pods_are_refused_holds_half_of_the_room_at_most(api, service):
    _, org, a, b = api.tree({"pods": "10"})

    def delayed():
        return metric(service, "quotatree_decisions_total", endpoint="usage", verdict="delayed")

    with api.rival_webhook(a, "pods"):
        before = delayed()
        api.make(m.workload(replicas=10), a)
        eventually(lambda: delayed() >= before + 2)
        assert held(service, org) == 5
        assert codes(api.create(m.pod(), b) for _ in range(5)) == {201: 5}
        ok(api.delete(m.workload(), a))


def test_a_healthy_deployment_is_never_throttled(api):
    quota, _, a, _ = api.tree({"pods": "100"})
    deployment = api.make(m.workload(replicas=100), a)
    api.used_becomes(quota, {"pods": "100"})
    assert [event for event in api.list("events", a) if event["reason"] == "FailedCreate"] == []
    ok(api.delete(deployment))


def test_rival_growths_of_a_claim_hold_the_larger_and_not_the_sum(api, service):
    quota, org, a, _ = api.tree({"requests.storage": "10"})
    api.make(
        m.manifest(
            "storage.k8s.io/v1",
            "StorageClass",
            org,
            provisioner="example.com/x",
            allowVolumeExpansion=True,
        )
    )
    claim = api.make(m.claim("1", storageClassName=org), a)
    volume = {
        "capacity": {"storage": "1"},
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": org,
        "csi": {"driver": "example.com", "volumeHandle": org},
        "claimRef": {"namespace": a, "name": claim["metadata"]["name"]},
    }
    api.make(m.manifest("v1", "PersistentVolume", spec=volume))
    eventually(lambda: api.status(claim)["phase"], "Bound")

    def grow(size):
        return api.patch(claim, {"spec": {"resources": {"requests": {"storage": size}}}})

    with api.rival_webhook(a, "persistentvolumeclaims"):
        assert codes(grow("5") for _ in range(3)) == {500: 3}
        assert held(service, org) == 4
        assert codes([grow("8"), grow("6")]) == {500: 2}
        assert held(service, org) == 7
    assert "requested: requests.storage=10, used: requests.storage=1," in refusal(grow("11"))
    ok(grow("2"))
    api.used_becomes(quota, {"requests.storage": "2"})
    assert held(service, org) == 0


def test_a_move_with_a_request_in_flight(api, service):
    source, org, a, _ = api.tree({"configmaps": "5"})
    target, other = api.tree({"configmaps": "2"}, children=0)
    child = api.namespace(parent=a)
    api.make(m.config_map(), a)
    with api.rival_webhook(child, "configmaps", delay=3), ThreadPoolExecutor() as pool:
        slow = pool.submit(api.create, m.config_map(), child)
        eventually(lambda: held(service, org), 1)
        ok(api.move(a, other))
        refusal(api.create(m.config_map(), other))
        ok(slow.result())
    api.used_becomes(source, {"configmaps": "0"})
    api.used_becomes(target, {"configmaps": "2"})
    assert held(service, org) == held(service, other) == 0
