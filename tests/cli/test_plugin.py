import yaml

from quotatree.core import names
from tests.support import manifests as m
from tests.support.api import eventually, ok


def test_tree(api, plugin, plane):
    for name, parent in (
        ("acme", None),
        ("acme-data", "acme"),
        ("acme-web", "acme"),
        ("acme-etl", "acme-data"),
    ):
        api.make(m.namespace(name, parent))
    quotas = [
        api.enforce(m.hrq({"secrets": "4"}), "acme"),
        api.enforce(m.hrq({"secrets": "1"}, "trial", warn=True), "acme-etl"),
    ]
    api.make(m.secret(), "acme-etl")
    for quota in quotas:
        api.used_becomes(quota, {"secrets": "1"})
    drawn = (
        "acme\n"
        "│ secrets          █████░░░░░░░░░░░░░░░   25%  1/4  limits\n"
        "├── acme-data\n"
        "│   └── acme-etl\n"
        "│         secrets  ████████████████████  100%  1/1  trial (warn only)\n"
        "└── acme-web\n"
    )
    assert plugin.run("tree", "acme") == drawn
    assert (
        plugin.run("--context=sandbox", "-n", "acme", "tree", "--kubeconfig", plane.kubeconfig)
        == drawn
    )
    assert drawn in plugin.run("tree", "-A")
    assert "acme-web" not in plugin.run("tree", "acme-etl")
    report = plugin.report("tree", "acme")
    assert report == yaml.safe_load(plugin.run("tree", "acme", "-o", "yaml"))
    assert report["trees"][0]["limits"][0]["left"] == "3"
    assert 'namespace "nowhere" does not exist' in plugin.run("tree", "nowhere", code=2)
    assert "nowhere" in plugin.run("tree", "--context=nowhere", code=2)


def test_describe_finds_the_tightest_and_the_heaviest(api, plugin):
    outer, org, a, b = api.tree({"requests.cpu": "4", "secrets": "9"})
    api.enforce(m.hrq({"cpu": "2", "secrets": "5"}), a)
    api.native(a, {"secrets": "3"}, name="own")
    api.make(m.pod(requests={"cpu": "3"}), b)
    eventually(lambda: len(api.status(outer)["heaviestNamespaces"]), 1)
    report = plugin.report("describe", a)
    assert len(report["limits"]) == 5
    assert {
        (row["quota"], row["key"], row["left"]) for row in report["limits"] if row["tightest"]
    } == {
        (f"HRQ {org}/limits", "requests.cpu", "1"),
        (f"ResourceQuota {a}/own", "secrets", "3"),
    }
    assert f"HRQ {org}/limits {b} requests.cpu=3" in " ".join(plugin.run("describe", a).split())
    assert "No limit applies" in plugin.run("describe", api.namespace())


def test_a_tenant_is_told_what_is_hidden(api, plugin):
    _, org, a, _ = api.tree({"secrets": "1"})
    tenant = api.tenant()
    api.grant(tenant, "admin", a)
    for command in ("describe", "tree"):
        said = plugin.run(command, a, f"--as={tenant.user}")
        assert f'you may not read the quotas in "{org}"' in said
        assert "No limit applies" not in said
    assert "you may not list projectquotas" in plugin.run("project", f"--as={tenant.user}", code=2)
    api.grant(tenant, "view", org)
    report = plugin.report("describe", a, f"--as={tenant.user}")
    assert (report["complete"], report["limits"][0]["left"]) == (True, "1")


def test_an_excluded_namespace_is_not_drawn_as_a_member(api, plugin):
    quota, org = api.tree({"secrets": "0"}, children=0)
    ok(api.move("kube-system", org))
    try:
        eventually(lambda: api.status(quota).get("excludedNamespaces"), ["kube-system"])
        report = plugin.report("tree", org)
    finally:
        ok(api.move("kube-system", None))
    assert report["trees"][0]["children"] == []
    assert '"kube-system" is excluded' in report["notes"][0]


def test_project(api, plugin):
    quota, name, a, b = api.project({"cpu": "10", "memory": "8Gi"})
    api.make(m.resource_quota({"requests.cpu": "4", "memory": "2Gi"}), a)
    api.make(m.resource_quota({"cpu": "1"}), b)
    eventually(
        lambda: api.status(quota)["unboundedNamespaces"], [{"namespace": b, "keys": ["memory"]}]
    )
    api.used_becomes(quota, {"cpu": "5", "memory": "2Gi"})
    tenant = api.tenant()
    own = {
        "apiGroups": [names.PROJECT_GROUP],
        "resources": ["projectquotas"],
        "resourceNames": [name],
    }
    api.grant(tenant, [own | {"verbs": ["get"]}])
    for args in ([name], [], ["-n", a], [name, f"--as={tenant.user}"]):
        said = " ".join(plugin.run("project", *args).split())
        assert "░ 10 5 5" in said
        assert f"{a} 4 2Gi" in said
        assert f"{b} 1 unbounded" in said
    assert "no ProjectQuota governs" in plugin.run("project", "\x1b[31m", code=2)


def test_move(api, plugin):
    source, org, a, b = api.tree({"secrets": "9"})
    target, other = api.tree({"secrets": "1"}, children=0)
    for name in (a, api.namespace(parent=a), b):
        api.make(m.secret(), name)
    api.used_becomes(source, {"secrets": "3"})

    def parent():
        return api.get(m.namespace(a))["metadata"]["labels"].get(names.PARENT)

    said = " ".join(plugin.run("move", a, "--to", other, "--dry-run").split())
    assert f"leaves HRQ {org}/limits secrets 3 1 9" in said
    assert f"joins HRQ {other}/limits secrets 0 2 1 over" in said
    assert parent() == org
    assert "would make a cycle" in plugin.run("move", org, "--to", a, "--dry-run", code=1)
    plugin.run("move", a, "--to", other)
    api.used_becomes(target, {"secrets": "2"})
    plugin.run("move", a, "--to", "")
    assert parent() is None
