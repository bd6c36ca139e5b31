"""The tools that leads use every day: Helm, kubectl apply, and the plugin."""

from quotatree.core import names
from tests.support import manifests as m
from tests.support.api import at_once, eventually, ok, refusal, unique
from tests.support.leads import LEVEL, binding, child_of, is_admin, labels_of
from tests.support.plugin import asked


def helm_install(plane, folder, lead, namespace, *flags):
    (folder / "Chart.yaml").write_text("{apiVersion: v2, name: empty, version: 1.0.0}")
    where = "-n", namespace, "--create-namespace", f"--kube-as-user={lead.user}"
    return plane.run("helm", "install", "app", str(folder), *where, *flags)


def test_helm_may_create_the_namespace_of_a_child_that_exists(api, plane, home, lead, tmp_path):
    child = child_of(api, lead, home)
    assert 'may not change "name"' in refusal(lead.label(child, {"name": "kube-system"}))
    done = helm_install(plane, tmp_path, lead, child)
    assert done.returncode == 0, done.stderr
    assert labels_of(api, child)[names.PARENT] == home
    ok(api.label(child, {"name": "fenced"}))
    for value in (child, None):
        assert 'may not change "name"' in refusal(lead.label(child, {"name": value}))


def test_so_may_a_helm_that_creates_and_does_not_apply(api, plane, home, lead, tmp_path):
    child = child_of(api, lead, home)
    done = helm_install(plane, tmp_path, lead, child, "--server-side=false")
    assert done.returncode == 0, done.stderr
    bare, free = (m.namespace(name, labels={"name": name}) for name in (child, unique(home)))
    assert "already exists" in refusal(lead.create(bare), 409)
    assert "only under a parent" in refusal(lead.create(free))
    # A RoleBinding outlives its namespace if an admin removes the namespace's finalizer.
    left = binding(names.DESCENDANT_ROLE, lead.user)
    left["metadata"]["finalizers"] = ["example.com/keep"]
    lead.make(left, child)
    ok(lead.delete(bare))
    eventually(lambda: api.replace(api.get(bare) | {"spec": {}}, "/finalize").is_success)
    eventually(lambda: api.get(bare), None)
    assert api.may(lead.user, "manage", names.SUBTREES, child)
    eventually(lambda: lead.create(bare).status_code, 403)
    assert api.get(bare) is None


def stuck_child(api, lead, home):
    """Return a child, and a Secret whose finalizer will keep it from going."""
    child = child_of(api, lead, home)
    secret = lead.make(m.secret(), child)
    return child, ok(lead.patch(secret, {"metadata": {"finalizers": ["example.com/keep"]}}))


def test_a_lead_sees_their_subtree_with_a_child_that_is_stuck(api, plugin, home, lead):
    (child, _), flag = stuck_child(api, lead, home), f"--as={lead.user}"
    other, viewer = api.namespace(parent=api.namespace()), api.tenant()
    api.grant(viewer, "view", home)
    ok(lead.delete(m.namespace(child)))
    eventually(lambda: is_admin(api, lead.user, child), False)
    line = f"└── {child}  (terminating, still uses secrets=1)"
    said = plugin.run("tree", flag)
    assert (said.startswith(home), line in said, other in said) == (True, True, False)
    assert line in plugin.run("tree", home)
    for name in (home, child):
        assert f"STILL USES {child} secrets=1" in " ".join(
            plugin.run("describe", name, flag).split()
        )
    assert plugin.report("describe", home, f"--as={viewer.user}")["terminating"] == []


def test_create_can_be_run_twice_and_returns_a_ready_child(api, plugin, home, lead):
    first, second, flag = unique(home), unique(home), f"--as={lead.user}"
    assert "created under" in plugin.run("create", first, "--parent", home)
    assert (labels_of(api, first)[LEVEL], is_admin(api, lead.user, first)) == ("baseline", True)
    both = at_once(lambda _: plugin.report("create", second, "--parent", first, flag), range(2))
    assert sorted(report["created"] for report in both) == [False, True]
    assert f"already exists under {home}" in plugin.run("create", first, "--parent", home, flag)
    assert f'exists under "{first}"' in plugin.run("create", second, "--parent", home, flag, code=1)
    assert "is not yours" in plugin.run(
        "create", api.namespace(home), "--parent", home, flag, code=1
    )


def test_create_waits_for_the_copies_of_limit_ranges(api, plugin, home, lead):
    source, name = m.limit_range(defaultRequest={"cpu": "1"}), unique(home)
    source["metadata"]["labels"] = {names.INHERIT: "true"}
    create = "create", name, "--parent", home, f"--as={lead.user}"
    api.make(source, home)
    plugin.run(*create)
    assert api.get(source, name)["spec"]["limits"][0]["defaultRequest"] == {"cpu": "1"}
    api.native(name, {"count/limitranges": "1"})
    api.make(source | {"metadata": source["metadata"] | {"name": "more"}}, home)
    said = plugin.run(*create, "--timeout=1s", code=2)
    assert f"it still lacks its copy of LimitRange {home}/more" in said


def test_a_leads_check_knows_what_a_new_child_is_born_with(api, plugin, home, lead):
    source, name = m.limit_range(defaultRequest={"cpu": "1"}), unique(home)
    source["metadata"]["labels"] = {names.INHERIT: "true"}
    api.make(source, home)
    api.enforce(m.hrq({}, "children", eachChild={"hard": {"cpu": "2"}}), home)
    for replicas, code in ((2, 0), (3, 1)):
        files = m.namespace(name, home), m.inside(name, m.workload(replicas=replicas))
        report = plugin.check(None, *files, user=lead.user, code=code)
        assert asked(report) == {"cpu": (str(replicas), bool(code))}


def test_delete_waits_and_can_be_run_twice(api, plugin, home, lead):
    (child, secret), flag = stuck_child(api, lead, home), f"--as={lead.user}"
    assert "is forbidden" in plugin.run("delete", home, flag, code=1)
    stuck = plugin.run("delete", child, "--timeout=1s", flag, code=2)
    assert "has not gone after 1s: it still uses secrets=1" in stuck
    eventually(lambda: is_admin(api, lead.user, child), False)
    assert "is being deleted" in plugin.run("create", child, "--parent", home, flag, code=1)
    assert "still uses" in plugin.run("delete", child, "--timeout=1s", flag, code=2)
    ok(api.patch(secret, {"metadata": {"finalizers": None}}))
    plugin.run("delete", child, flag)
    assert api.get(m.namespace(child)) is None
    for flags in ([flag], []):
        assert "does not exist" in plugin.run("delete", child, *flags)
    assert "is forbidden" in plugin.run("delete", child, f"--as={api.tenant().user}", code=1)


def test_check_knows_that_a_node_selector_keeps_pods_out_of_a_pool(api, plugin, home, lead):
    selector = {"scheduler.alpha.kubernetes.io/node-selector": "pool=team"}
    ok(api.patch(m.namespace(home), {"metadata": {"annotations": selector}}))
    api.enforce(m.hrq({"pods": "0"}, "gpu", nodeSelector={"pool": "gpu"}), home)
    child, new = child_of(api, lead, home), unique(home)
    eventually(lambda: lead.create(m.pod(), child, dry_run=True).is_success)
    for files in (
        [m.inside(child, m.workload())],
        [m.namespace(new, child), m.inside(new, m.workload())],
    ):
        report = plugin.check(None, *files, user=lead.user)
        assert (report["limits"], report["unknown"]) == ([], [])


def test_a_lead_is_told_a_mistyped_namespace_from_anothers(api, plugin, home, lead):
    child, typo, other = child_of(api, lead, home), unique(home), api.namespace()
    flag, missing = f"--as={lead.user}", f'namespace "{typo}" does not exist'
    for args in (["create", unique(typo), "--parent", typo], ["move", child, "--to", typo]):
        assert plugin.run(*args, flag, code=1) == f"{missing}; you lead {home}\n"
    said = plugin.run("create", unique(other), "--parent", other, flag, code=1)
    assert said.startswith(f'you do not lead "{other}"; you lead {home}')
    assert missing in plugin.run("describe", typo, flag, code=2)
    assert plugin.run("describe", flag, code=2).endswith(f"; you lead {home}\n")
    assert "exists neither" in plugin.check(typo, m.secret(), user=lead.user, code=2)
