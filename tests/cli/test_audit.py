"""`audit` proposes limits that let everything run."""

import pytest
import yaml

from tests.support import manifests as m
from tests.support.api import eventually, ok, warnings
from tests.support.docs import blocks
from tests.support.prometheus import prometheus

pytestmark = pytest.mark.usefixtures("tidy")

NEVER = "0 0 29 2 *"


def words(text):
    return " ".join(text.split())


def test_the_proposal_lets_a_cron_job_run_beside_an_autoscalers_maximum(api, plugin):
    shop, web = api.namespace("shop"), {"cpu": "1", "memory": "512Mi"}
    deployment = api.make(m.workload(replicas=2, requests=web), shop)
    api.make(m.autoscaler(2, 8), shop)
    nightly = {"cpu": "4", "memory": "1Gi"}
    api.make(m.workload("CronJob", 4, nightly, "nightly", schedule=NEVER), shop)
    api.make(m.workload("CronJob", 9, nightly, "suspended", schedule=NEVER, suspend=True), shop)
    eventually(lambda: len(api.list("pods", shop)), 2)
    (shown,) = blocks("docs/audit.md", "From what runs now", "console")
    assert words(plugin.run("audit", shop).replace(shop, "shop")) == words(shown.partition("\n")[2])

    proposed = yaml.safe_load(plugin.run("audit", shop, "-o", "yaml"))
    assert proposed["spec"] == {
        "hard": {"pods": "15", "requests.cpu": "30", "requests.memory": "10Gi"},
        "surge": {"pods": "2", "requests.cpu": "2", "requests.memory": "1Gi"},
    }
    del proposed["metadata"]["annotations"]
    quota = api.enforce(proposed)
    ok(api.patch(deployment, {"spec": {"replicas": 8}}))
    assert warnings(api.create(m.workload("Job", 4, nightly, "run"), shop)) == []
    api.used_becomes(quota, {"pods": "12", "requests.cpu": "24", "requests.memory": "8Gi"})
    # It is said in the manifest, and on stderr for whoever pipes that into kubectl.
    assert plugin.run("audit", shop, "-o", "yaml").count("would make it only warn") == 2


def test_an_update_that_is_under_way_is_allowed_for(api, plugin):
    shop = api.namespace("shop")
    assert "has no children and runs nothing" in plugin.report("audit", shop)["notes"][0]
    deployment = api.make(m.workload(replicas=2, requests={"cpu": "100m"}), shop)
    eventually(lambda: len(api.list("pods", shop)), 2)
    ok(api.patch(deployment, {"spec": m.workload(replicas=2, requests={"cpu": "1"})["spec"]}))
    # No pod becomes ready, so it stays at two old pods and a new one.
    eventually(lambda: api.get(deployment)["status"].get("replicas"), 3)
    api.make(m.pod(), shop)
    report = plugin.report("audit", shop)
    cpu = report["figures"]["requests.cpu"]
    assert [cpu[part] for part in ("now", "updates", "needed")] == ["1200m", "800m", "2"]
    assert [note.partition(" refuses")[0] for note in report["notes"]] == [
        "a limit on requests.memory",
        "a limit on requests.cpu or requests.memory",
    ]


def test_refused_pods_defaults_and_claims_are_allowed_for(api, plugin):
    quota, org, a, _ = api.tree({"pods": "1"})
    api.make(m.limit_range(defaultRequest={"cpu": "500m"}), a)
    api.make(m.workload(replicas=3), a)
    api.used_becomes(quota, {"pods": "1"})
    api.make(
        m.with_pod(
            m.workload("CronJob", 2, name="etl", schedule=NEVER), volumes=m.ephemeral("4Gi")
        ),
        a,
    )
    custom = m.autoscaler(1, 5, "canary")
    custom["spec"]["scaleTargetRef"] |= {"apiVersion": "example.com/v1", "kind": "Rollout"}
    api.make(custom, a)
    report = plugin.report("audit", org)
    cpu, storage = (report["figures"][key] for key in ("requests.cpu", "requests.storage"))
    assert [cpu[part] for part in ("now", "missing", "cronJobs", "hard")] == ["500m", "1", "1", "4"]
    assert (storage["cronJobs"], storage["hard"], storage["surge"]) == ("8Gi", "10Gi", "0")
    assert f"Rollout canary in {a} is not allowed for" in report["notes"][0]


def test_a_tenant_is_told_of_overhead_the_limits_now_and_pods_that_state_no_request(api, plugin):
    _, org, a, _ = api.tree({"pods": "20", "secrets": "1"})
    api.enforce(m.hrq({"cpu": "2"}, "trial", warn=True), a)
    api.native(a, {"pods": "9"}, name="own")
    heavy = {"handler": "heavy", "overhead": {"podFixed": {"cpu": "250m"}}}
    runtime = api.make(m.manifest("node.k8s.io/v1", "RuntimeClass", **heavy))["metadata"]["name"]
    nightly = m.workload("CronJob", 2, {"cpu": "1"}, "nightly", schedule=NEVER)
    api.make(m.with_pod(nightly, runtimeClassName=runtime), a)
    api.make(m.workload(replicas=0, name="stopped"), a)
    lone = api.make(m.pod(), a)["metadata"]["name"]
    tenant = api.tenant()
    api.grant(tenant, "view", a)
    said = words(plugin.run("audit", a, f"--as={tenant.user}"))
    refuses = "refuses every pod that does not state it, such as those of"
    for part in (
        "CronJob nightly in a run 2 2.5 0",
        f"ResourceQuota {a}/own 9 - - HRQ {a}/trial (warn only) - 2 - HRQ {org}/limits 20 - -",
        f"on requests.memory {refuses} CronJob nightly in {a}; give",
        f"on requests.cpu or requests.memory {refuses} Pod {lone} in {a}; give",
        f"{a} CronJob nightly in a run, only 1 of 2 pods",
        f"HRQ {a}/trial would apply beside the proposed HRQ",
    ):
        assert part in said


def test_a_peak_raises_a_limit_and_never_lowers_one(api, plugin, tmp_path):
    shop = api.namespace("shop")
    api.make(m.workload("CronJob", 4, {"cpu": "1"}, schedule=NEVER), shop)
    rules = [
        {
            "record": "quotatree_subtree_usage",
            "expr": f"vector({amount})",
            "labels": {"namespace": namespace, "resource": key},
        }
        for namespace, key, amount in ((shop, "cpu", 40), (shop, "pods", 1), ("other", "cpu", 99))
    ]
    rules.append({"record": "quotatree_quotas", "expr": "vector(1)"})
    (tmp_path / "rules.yaml").write_text(
        yaml.safe_dump({"groups": [{"name": "use", "rules": rules}]})
    )
    with prometheus(tmp_path, {"rule_files": [str(tmp_path / "rules.yaml")]}) as ask:
        eventually(lambda: len(ask("query", query='{__name__=~"quotatree_.*"}')["result"]), 4)
        flag = f"--prometheus=http://{ask('status/flags')['web.listen-address']}"
        said = words(plugin.run("audit", shop, flag, "--since=1h"))
    assert "peak in Prometheus 1 40 ? hard: the larger + 25%, rounded up 5 50 1Gi" in said
    assert "Prometheus has no peak of requests.memory, since a key is recorded only" in said
    assert "cannot reach Prometheus" in plugin.run("audit", shop, flag, code=2)
    assert "needs --prometheus" in plugin.run("audit", shop, "--since=1h", code=2)


def test_the_whole_cluster_is_set_beside_its_nodes(api, plugin, nodes):
    for node in nodes:
        ok(
            api.patch(
                node, {"status": {"allocatable": {"cpu": "2", "example.com/gpu": "1"}}}, "/status"
            )
        )
    ok(api.patch(nodes[0], {"spec": {"unschedulable": True}}))
    quota, org, a, b = api.tree({"cpu": "12"})
    api.enforce(m.hrq({"cpu": "9"}, guaranteed={"cpu": "4"}), a)
    api.enforce(m.hrq({}, guaranteed={"cpu": "1"}), api.namespace(parent=a))
    api.enforce(m.hrq({}, guaranteed={"cpu": "3"}), b)
    small, large, native = (api.namespace() for _ in range(3))
    api.make(m.resource_quota({"limits.cpu": "1", "memory": "1Gi"}), native)
    _, counted = api.tree({"secrets": "1"}, children=0)
    _, _, member = api.project({"cpu": "1"}, members=1)
    for name, cpu in ((small, "500m"), (large, "3"), (a, "1"), (counted, "2"), (member, "4")):
        api.make(m.pod(requests={"cpu": cpu}), name)
    api.used_becomes(quota, {"cpu": "1"})

    report = plugin.report("audit", "-A")
    listed = {each["namespace"]: each["used"] for each in report["underNoQuota"]}
    ours = (a, small, large, native, counted, member)
    assert [name for name in listed if name in ours] == [member, large, counted, small, a]
    assert "requests.cpu" not in listed[a]
    assert report["totals"]["requests.example.com/gpu"]["nodes"] == "3"
    said = words(plugin.run("audit", "-A"))
    assert f"GUARANTEED {org} requests.cpu 1 12 7 KEY" in said
    assert f"{a} limited 0 1" in said
    assert "requests.cpu 6 12 (200%) 7 (116%)" in said
    assert "the guarantees of requests.cpu add up to more than the nodes hold" in said
    assert 'you need "list"' in plugin.run("audit", "-A", f"--as={api.tenant().user}", code=2)
    assert "takes neither" in plugin.run("audit", "-A", org, code=2)
