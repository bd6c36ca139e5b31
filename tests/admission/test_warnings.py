"""What kubectl says before anything fails."""

import pytest

from quotatree.core import names
from tests.support import manifests as m
from tests.support.api import at_once, codes, eventually, ok, refusal, warnings
from tests.support.fleet import metric


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "ReplicaSet", "Job", "CronJob"])
def test_a_workload_that_will_not_fit_is_admitted_with_a_warning(api, kind):
    _, org, a, b = api.tree({"cpu": "4", "pods": "9"})
    api.make(m.pod(requests={"cpu": "1"}), b)
    assert warnings(api.create(m.workload(kind, 3, {"cpu": "1"}), a, dry_run=True)) == []
    assert warnings(api.create(m.workload(kind, 5, {"cpu": "1"}), a))[0] == (
        f"{kind} {a}/web: only 3 of 5 pods will fit: "
        f"HRQ {org}/limits has cpu=3 left of 4, and each pod needs 1"
    )
    ok(api.delete(m.workload(kind), a))


def test_limit_range_defaults_and_native_quotas_count(api):
    _, _, a, _ = api.tree({"cpu": "4"})
    assert "must specify cpu for: app" in warnings(api.create(m.workload(), a, dry_run=True))[0]
    api.make(m.limit_range(default={"cpu": "2"}), a)
    assert "only 2 of 3" in warnings(api.create(m.workload(replicas=3), a, dry_run=True))[0]
    api.native(a, {"pods": "1"}, name="own")
    assert (
        f"only 1 of 3 pods will fit: ResourceQuota {a}/own"
        in warnings(api.create(m.workload(replicas=3), a, dry_run=True))[0]
    )


def test_scaling_and_rolling_allow_for_the_pods_it_has(api, plane):
    quota, _, a, _ = api.tree({"cpu": "3"})
    deployment = api.make(m.workload(replicas=2, requests={"cpu": "1"}), a)
    api.used_becomes(quota, {"cpu": "2"})

    def kubectl(*args):
        done = plane.run("kubectl", *args, "-n", a)
        assert done.returncode == 0, done.stderr
        return done.stderr

    assert kubectl("set", "image", "deployment/web", "app=next", "--dry-run=server") == ""
    assert kubectl("scale", "deployment/web", "--replicas=3") == ""
    api.used_becomes(quota, {"cpu": "3"})
    assert "no room for an extra pod, so it will stall" in kubectl(
        "set", "image", "deployment/web", "app=next", "--dry-run=server"
    )
    assert "only 1 of 3" in kubectl(
        "set", "resources", "deployment/web", "--requests=cpu=2", "--dry-run=server"
    )
    said = kubectl("scale", "deployment/web", "--replicas=8")
    assert "only 3 of 8 pods will fit" in said
    assert "no room to surge" in said
    ok(api.delete(deployment))


def test_a_stateful_sets_claims_count(api):
    _, _, a, _ = api.tree({"requests.storage": "10Gi"})
    api.make(m.claim("4Gi", "data-web-0"), a)
    fitting, too_many = (
        m.workload("StatefulSet", n, volumeClaimTemplates=[m.claim("4Gi", "data")]) for n in (2, 3)
    )
    assert warnings(api.create(fitting, a, dry_run=True)) == []
    assert "only 2 of 3 pods will fit" in warnings(api.create(too_many, a, dry_run=True))[0]


def test_all_that_controllers_will_create_counts(api, nodes, tidy):
    quota, _, a, _ = api.tree({"pods": "2", "requests.storage": "10Gi", "memory": "1Gi"})
    small = {"memory": "1Mi"}

    def said(obj):
        return " ".join(warnings(api.create(obj, a, dry_run=True)))

    assert "only 2 of 3 pods" in said(m.workload("DaemonSet", requests=small))
    scratch = m.with_pod(m.workload(replicas=2, requests=small), volumes=m.ephemeral("8Gi"))
    assert "only 1 of 2 pods" in said(scratch)
    overhead = {"handler": "vm", "overhead": {"podFixed": {"memory": "1Gi"}}}
    runtime = api.make(m.manifest("node.k8s.io/v1", "RuntimeClass", **overhead))["metadata"]["name"]
    assert "no pod will fit" in said(
        m.with_pod(m.workload(requests=small), runtimeClassName=runtime)
    )
    api.make(m.workload(replicas=1, requests=small), a)
    eventually(lambda: api.status(quota)["used"]["pods"], "1")
    assert f"Deployment {a}/web: only 2 of 4 pods" in said(m.autoscaler(4, 9))
    assert "at its autoscaler's maximum, only 2 of 9 pods" in said(m.autoscaler(1, 9))


def test_a_move_that_overfills_a_tree(api):
    source, _, a, _ = api.tree({"secrets": "9"})
    _, other = api.tree({"secrets": "1"}, children=0)
    for _ in range(2):
        api.make(m.secret(), a)
    api.used_becomes(source, {"secrets": "2"})
    (said,) = warnings(api.move(a, other))
    assert f"takes HRQ {other}/limits over its limit, to secrets=2 of 1" in said


def test_a_quota_that_only_warns_says_would(api):
    _, _, a, _ = api.tree({"pods": "1"}, warn=True)
    (said,) = warnings(api.create(m.workload(replicas=2), a, dry_run=True))
    assert "only 1 of 2 pods would fit if this were enforced" in said


def test_a_request_that_passes_ninety_percent(api):
    _, org, a, _ = api.tree({"memory": "10Gi"})
    assert warnings(api.create(m.pod(requests={"memory": "9Gi"}), a)) == []
    assert warnings(api.create(m.pod(requests={"memory": "512Mi"}), a)) == [
        f"HRQ {org}/limits is at 95% of memory (9.5Gi of 10Gi)"
    ]


def test_an_hrq_that_only_warns(api, service):
    quota, org, a, _ = api.tree({"configmaps": "0"}, warn=True)
    for name in (org, a):
        assert (
            f"HRQ {org}/limits only warns, but would refuse this"
            in warnings(api.create(m.config_map(), name))[0]
        )
    assert metric(service, "quotatree_quota_refusals_total", namespace=org, enforcement="warn") == 2
    api.used_becomes(quota, {"configmaps": "2"})
    ok(api.patch(quota, {"metadata": {"annotations": {names.ENFORCEMENT: None}}}))
    eventually(lambda: api.condition(quota, "Ready")["reason"], "Enforced")
    refusal(api.create(m.config_map(), a))


def test_a_project_quota_that_only_warns(api):
    _, name, a, _ = api.project({"pods": "1"}, warn=True)
    assert "would refuse this" in warnings(api.create(m.resource_quota({"pods": "2"}), a))[0]
    outsider = api.namespace()
    api.make(m.resource_quota({"pods": "2"}), outsider)
    assert "would refuse this" in warnings(api.move(outsider, a))[0]
    eventually(
        lambda: [
            e["reason"]
            for e in api.list("events", "default")
            if e["involvedObject"]["name"] == name
        ],
        ["WouldRefuse"],
    )


def test_denials_become_one_event_on_the_quota(api, plane):
    _, org, a, _ = api.tree({"configmaps": "0"})
    refusal(api.create(m.config_map(), a, dry_run=True))
    assert codes(at_once(lambda _: api.create(m.config_map("wanted"), a), range(40))) == {403: 40}
    eventually(lambda: [event["count"] for event in api.list("events", org)], [40])
    described = plane.must("kubectl", "describe", "hrq", "limits", "-n", org)
    assert f'configmaps "wanted" in namespace "{a}": it can never fit' in described
    assert "requested: configmaps=1" in described
