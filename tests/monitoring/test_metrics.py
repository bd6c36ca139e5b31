import json
import time

import httpx
import yaml
from prometheus_client.parser import text_string_to_metric_families

from quotatree.core.quotas.raises import write_time
from quotatree.metrics import CATALOGUE, ORPHAN, RAISE_END, WAITING
from quotatree.sandbox import binaries, release
from quotatree.sandbox.process import fetch_text, free_port
from tests.support import manifests as m
from tests.support.api import eventually, ok, refusal
from tests.support.docs import blocks
from tests.support.fleet import metric


def test_amounts_are_in_base_units_and_go_with_their_quota(api, service):
    quota, org, a, _ = api.tree({"cpu": "2", "memory": "1Gi"})
    project, name, member, _ = api.project({"memory": "2Gi"})
    api.make(m.pod(requests={"cpu": "250m", "memory": "1Mi"}), a)
    api.make(m.resource_quota({"memory": "1Gi"}), member)
    api.ready(ok(api.set_hard(quota, {"cpu": "100m"})))
    tree = f'quotatree_hierarchical_quota{{namespace="{org}",name="limits",resource='
    cap = f'quotatree_project_quota{{project="{name}",name="{name}",resource='
    expected = {
        tree + '"cpu",type="used"}': 0.25,
        tree + '"cpu",type="held"}': 0,
        tree + '"memory",type="hard"}': 2**30,
        cap + '"memory",type="allocated"}': 2**30,
        f'quotatree_namespace_usage{{namespace="{a}",parent="{org}",resource="memory"}}': 2**20,
    }
    eventually(lambda: {sample: service.metrics().get(sample) for sample in expected}, expected)
    assert metric(service, "quotatree_quota_exceeded", namespace=org, resource="cpu") == 1
    assert metric(service, "quotatree_quota_exceeded", namespace=org, resource="memory") == 0
    families = text_string_to_metric_families(service.get("/metrics"))
    exported = {family.name for family in families if family.name.startswith("quotatree_")}
    rare = {entry.name for entry in (ORPHAN, RAISE_END, WAITING)}  # The next test has these.
    assert exported | rare == {entry.name.removesuffix("_total") for entry in CATALOGUE}
    ok(api.delete(quota))
    ok(api.delete(project))
    eventually(
        lambda: [
            sample
            for sample in service.metrics()
            if any(f'"{n}"' in sample for n in (org, a, name))
        ],
        [],
    )


def test_a_real_prometheus_loads_the_rules_and_answers_every_query(
    fleet, admin, plane, tmp_path, tidy
):
    replicas = [fleet.start(), fleet.start()]
    ending = {"add": {"secrets": 1}, "until": write_time(time.time() + 3600)}
    _, org, a, _ = admin.tree({"secrets": "0", "pods": "0"}, raises=[ending])
    admin.make(m.workload(), a)
    admin.namespace(parent="gone-for-good")
    over, _, b, _ = admin.tree({"configmaps": "1"})
    _, _, member, _ = admin.project({"pods": "1"})
    (
        admin.make(m.secret(), a),
        admin.make(m.config_map(), b),
        admin.make(m.resource_quota({"pods": "1"}), member),
    )
    ok(admin.set_hard(over, {"configmaps": "0"}))

    enabled = [
        f"--set=monitoring.{part}.enabled=true"
        for part in ("serviceMonitor", "prometheusRule", "grafanaDashboard")
    ]
    rendered = plane.must(
        "helm", "template", "quotatree", release.CHART, "-s", "templates/monitoring.yaml", *enabled
    )
    chart = {obj["kind"]: obj for obj in yaml.safe_load_all(rendered) if obj}
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(chart["PrometheusRule"]["spec"]))
    targets = {
        "targets": [f"127.0.0.1:{replica.metrics_port}" for replica in replicas],
        "labels": {"namespace": release.NAMESPACE},
    }
    job = {
        "job_name": "quotatree",
        "honor_labels": chart["ServiceMonitor"]["spec"]["endpoints"][0]["honorLabels"],
        "static_configs": [targets],
    }
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["rules.yaml"],
        "scrape_configs": [job],
    }
    (tmp_path / "prometheus.yaml").write_text(yaml.safe_dump(config))
    address, program = (
        f"127.0.0.1:{free_port()}",
        binaries.fetch("prometheus", ["prometheus==2.34.0"]) / "prometheus",
    )
    flags = [
        f"--config.file={tmp_path}/prometheus.yaml",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address={address}",
    ]
    prometheus = plane.spawn("prometheus", [program, *flags])

    def ask(path, **query):
        return (
            httpx.get(f"http://{address}/api/v1/{path}", params=query, trust_env=False)
            .raise_for_status()
            .json()["data"]
        )

    def values(query):
        query = query.replace("$__rate_interval", "1m").replace("$resource", "secrets")
        return [
            sample["value"][1]
            for sample in ask("query", query=query)["result"]
            if sample["value"][1] != "NaN"
        ]

    def unanswered():
        refusal(admin.create(m.secret(), a))
        panels = json.loads(chart["ConfigMap"]["data"]["quotatree.json"])["panels"]
        return [
            target["expr"]
            for panel in panels
            for target in panel["targets"]
            if not values(target["expr"])
        ]

    def alerts():
        return {alert["labels"]["alertname"] for alert in ask("alerts")["alerts"]}

    try:
        prometheus.wait_until(lambda: fetch_text(f"http://{address}/-/ready"))
        eventually(unanswered, [])
        eventually(lambda: values("sum(up)"), ["2"])
        assert values(f'sum(quotatree_hierarchical_quota{{namespace="{org}",type="used"}})') == [
            "1"
        ]
        waiting = next(r for r in ask("rules")["groups"][0]["rules"] if "Waiting" in r["name"])
        query = waiting["query"].replace("> 900", "> 0")
        eventually(
            lambda: [s["metric"]["namespace"] for s in ask("query", query=query)["result"]], [a]
        )
        (query,) = blocks("docs/monitoring.md", "A month's use by department", "promql")
        eventually(
            lambda: len(
                values(query.replace("30d:1h", "1m:1s").replace("requests.cpu", "secrets"))
            ),
            1,
        )
        assert [rule["health"] for rule in ask("rules")["groups"][0]["rules"]] == ["ok"] * 13
        due = {
            "QuotatreeQuotaNearlyFull",
            "QuotatreeProjectNearlyFull",
            "QuotatreeQuotaExceeded",
            "QuotatreeUnboundedMember",
            "QuotatreeRaiseEnding",
            "QuotatreeOrphanedNamespace",
        }
        eventually(alerts, due)
        fleet.stop_all()
        eventually(alerts, {"QuotatreeNoLeader"})
    finally:
        prometheus.stop()
