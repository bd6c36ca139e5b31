import json

import pytest
import yaml

from quotatree.core import names
from tests.support import manifests as m
from tests.support.api import ok, unique


def check(plugin, namespace, *objects, code=0, flags=()):
    where = ["-n", namespace] if namespace else []
    return plugin.report(
        "check", *where, *flags, "-f", "-", stdin=yaml.safe_dump_all(objects), code=code
    )


def asked(report):
    return {row["key"]: (row["asked"], row["over"]) for row in report["limits"]}


def test_files_are_read_as_kubectl_reads_them_and_added_up(api, plugin, tmp_path):
    _, _, a, _ = api.tree({"secrets": "5"})
    (tmp_path / "deeper").mkdir()
    (tmp_path / "two.yaml").write_text(
        "---\n# Nothing\n---\n" + yaml.safe_dump_all([m.secret(), m.secret()]), newline="\r\n"
    )
    (tmp_path / "list.json").write_text(
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [m.secret(), m.secret()]})
    )
    (tmp_path / "notes.txt").write_text("not a manifest")
    (tmp_path / "deeper" / "more.yml").write_text(yaml.safe_dump_all([m.secret(), m.secret()]))
    assert asked(plugin.report("check", "-n", a, "-f", tmp_path)) == {"secrets": ("4", False)}
    assert asked(
        plugin.report("check", "-n", a, "-f", tmp_path / "two.yaml", tmp_path / "list.json")
    ) == {"secrets": ("4", False)}
    assert "Does not fit" in plugin.run("check", "-n", a, "-R", "-f", tmp_path, code=1)
    assert api.list("secrets", a) == []


def test_workloads_are_charged_only_what_they_add(api, plugin):
    quota, _, a, _ = api.tree({"cpu": "4", "requests.storage": "5Gi"})
    deployment = api.make(m.workload(replicas=3, requests={"cpu": "1"}), a)
    api.used_becomes(quota, {"cpu": "3", "requests.storage": "0"})
    assert asked(check(plugin, a, m.workload(replicas=3, requests={"cpu": "1"}))) == {}
    assert asked(check(plugin, a, m.workload(replicas=5, requests={"cpu": "1"}), code=1)) == {
        "cpu": ("2", True)
    }
    database = m.workload(
        "StatefulSet", 2, name="db", volumeClaimTemplates=[m.claim("3Gi", "data")]
    )
    assert "must specify cpu" in check(plugin, a, database, code=1)["problems"][0]
    report = check(plugin, a, m.limit_range(default={"cpu": 0.5}), database, code=1)
    assert asked(report) == {"cpu": ("1", False), "requests.storage": ("6Gi", True)}
    ok(api.delete(deployment))


def test_namespaces_and_quotas_in_the_files_count(api, plugin):
    _, org, _, _ = api.tree({"secrets": "1"})
    _, project, _, _ = api.project({"pods": "1"})
    new = unique("new")

    def inside(namespace, obj):
        return obj | {"metadata": obj["metadata"] | {"namespace": namespace}}

    secrets = [m.namespace(new, org), inside(new, m.secret()), inside(new, m.secret())]
    assert asked(check(plugin, None, *secrets, code=1)) == {"secrets": ("2", True)}
    assert check(plugin, None, *secrets, inside(org, m.hrq({"secrets": "2"})))["fits"]
    handout = [m.namespace(new, project=project), inside(new, m.resource_quota({"pods": "2"}))]
    assert asked(check(plugin, None, *handout, code=1)) == {"pods": ("2", True)}
    outsider = api.namespace()
    api.make(m.resource_quota({"pods": "2"}), outsider)
    joining = m.namespace(outsider, labels={names.DEFAULT_PROJECT_LABEL: project})
    assert asked(check(plugin, None, joining, code=1)) == {"pods": ("2", True)}


def test_a_tenant_gets_server_dry_runs_and_is_told_so(api, plugin):
    _, _, a, _ = api.tree({"secrets": "1", "services": "0", "pods": "2"})
    tenant = api.tenant()
    api.grant(tenant, "admin", a)
    flags = [f"--as={tenant.user}"]
    report = check(plugin, a, m.secret(), m.secret(), flags=flags)
    assert report["checked"] == "one by one"
    assert "checked one by one" in report["notes"][0]
    problems = check(plugin, a, m.service(), m.workload(replicas=3), code=1, flags=flags)[
        "problems"
    ]
    assert "exceeded hierarchical quota" in problems[0]
    assert "only 2 of 3 pods will fit" in problems[1]


def test_a_tenant_is_not_told_that_it_fits_when_it_does_not(api, plugin):
    quota, _, a, b = api.tree({"cpu": "2"})
    tenant = api.tenant()
    flags = [f"--as={tenant.user}"]
    for name in (a, b):
        api.grant(tenant, "admin", name)
    api.native(b, {"secrets": "1"})
    assert asked(check(plugin, b, m.secret(), m.secret(), code=1, flags=flags)) == {
        "secrets": ("2", True)
    }
    short = m.workload(replicas=3, requests={"cpu": "1"})
    api.make(short, a)
    api.used_becomes(quota, {"cpu": "2"})
    assert (
        "only 2 of 3 pods will fit" in check(plugin, a, short, code=1, flags=flags)["problems"][0]
    )
    ok(api.delete(short, a))


def test_a_tenant_gets_no_answer_while_the_service_is_down(fleet, admin, plugin):
    fleet.start()
    _, _, a, _ = admin.tree({"pods": "1"})
    tenant = admin.tenant()
    admin.grant(tenant, "admin", a)
    fleet.stop_all()
    text = json.dumps(m.workload(replicas=3))
    assert "got no verdict" in plugin.run(
        "check", "-n", a, f"--as={tenant.user}", "-f", "-", stdin=text, code=2
    )


def test_notes_say_what_the_sums_cannot(api, plugin, plane):
    quota, _, a, _ = api.tree({"cpu": "2"})
    plane.must(
        "kubectl",
        "apply",
        "-n",
        a,
        "-f",
        "-",
        stdin=json.dumps(m.workload(replicas=2, requests={"cpu": "1"})),
    )
    api.used_becomes(quota, {"cpu": "2"})
    assert (
        "it will stall"
        in check(plugin, a, m.workload(replicas=2, requests={"cpu": "900m"}))["notes"][0]
    )
    reset = m.workload(requests={"cpu": "1"})
    del reset["spec"]["replicas"]
    assert "order matters" in check(plugin, a, m.pod(requests={"cpu": "1"}), reset)["notes"][0]
    assert check(plugin, None, m.secret())["notes"] == ['no quota applies in "default"']
    ok(api.delete(reset, a))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "no objects"),
        (json.dumps(m.workload(replicas=-1)), "spec.replicas: Invalid value"),
        (json.dumps(m.workload(replica=6)), "replica"),
        ("kind: [", "error parsing"),
        (json.dumps(m.manifest("example.com/v1", "Unknown")), "no matches for kind"),
        (json.dumps(m.pod("web", {"memory": "1GB"})), '"1GB" must be a quantity'),
        (
            json.dumps(m.manifest("apps/v1", "Deployment", "\x1b[31m", spec={})),
            "has no field 'template'",
        ),
    ],
)
def test_a_bad_manifest_is_an_error_and_not_a_verdict(api, plugin, text, said):
    _, _, a, _ = api.tree({"memory": "1Gi"})
    assert said in plugin.run("check", "-n", a, "-f", "-", stdin=text, code=2)
