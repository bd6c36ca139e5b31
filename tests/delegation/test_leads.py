"""Delegation, tried as the unprivileged users whom it is for."""

import pytest

from quotatree.core import names
from quotatree.sandbox import release
from tests.support import manifests as m
from tests.support.api import Api, eventually, ok, refusal, unique
from tests.support.docs import follow
from tests.support.leads import LEVEL, RBAC, RELABEL, binding, child_of, is_admin


def test_a_lead_runs_a_subtree_with_one_binding(api, plugin, home, lead):
    team, leaf, flag = unique(home), unique(home), f"--as={lead.user}"
    for name, parent in ((team, home), (leaf, team)):
        assert "created under" in plugin.run("create", name, "--parent", parent, flag)
        lead.make(m.pod(), name)
    lead.enforce(m.hrq({"secrets": "1"}), team)
    lead.make(m.resource_quota({"pods": "5"}), leaf)
    ok(lead.delete(lead.make(m.limit_range(default={"cpu": "1"}), leaf)))
    lead.make(m.secret(), leaf)
    assert "exceeded hierarchical quota" in refusal(lead.create(m.secret(), team))
    assert f"└── {leaf}" in plugin.run("tree", home, flag)
    assert plugin.report("audit", home, flag)["used"]["pods"] == "2"
    new = unique(home)
    files = m.namespace(new, home), m.inside(new, m.secret()), m.inside(new, m.secret())
    assert not plugin.check(None, *files, user=lead.user, code=1)["fits"]
    assert "start at the leaves" in refusal(lead.delete(m.namespace(team)))
    assert f"moved under {home}" in plugin.run("move", leaf, "--to", home, flag)
    ok(lead.label(leaf, {"team": "blue"}))
    ok(lead.delete(m.namespace(team)))


def test_a_lead_cannot_change_the_limits_where_they_are_bound(api, home, lead):
    quota = m.inside(home, m.hrq({}))
    for answer in (
        lead.set_hard(quota, {"secrets": "9"}),
        lead.delete(quota),
        lead.create(m.resource_quota({"pods": 1}), home),
        lead.create(m.limit_range(), home),
        lead.create(binding("quotatree-quota-admin", lead.user), home),
        lead.delete(m.namespace(home)),
        lead.move(home, None),
    ):
        assert "is forbidden" in refusal(answer)
    child = child_of(api, lead, home)
    said = refusal(lead.create(m.hrq({}, guaranteed={"secrets": 1}), child))
    assert "such as a cluster admin, to apply it; user" in said
    assert "keep more room" in said


def test_namespaces_are_made_only_under_a_parent_that_one_may_join(api, home, lead):
    other, child = api.namespace(), child_of(api, lead, home)
    assert "only under a parent" in refusal(lead.create(m.namespace(unique("free"))))
    assert "only under a parent" in refusal(lead.move(child, None))
    for answer in (
        lead.create(m.namespace(unique("guest"), other)),
        lead.move(child, other),
        api.tenant().create(m.namespace(unique("guest"), home)),
    ):
        assert 'needs "join"' in refusal(answer)
    assert "it does not exist, or" in refusal(lead.create(m.namespace(unique(home), "mistyped")))
    assert "reserved" in refusal(lead.create(m.namespace("kube-mine", home)))
    assert 'joining project "shop"' in refusal(
        lead.label(child, {names.DEFAULT_PROJECT_LABEL: "shop"})
    )


@pytest.mark.parametrize(
    "metadata",
    [
        {"labels": {"pod-security.kubernetes.io/enforce": "privileged"}},
        {"labels": {names.ACCURATE_PARENT: "default"}},
        {"labels": {"istio-injection": "disabled"}},
        {"annotations": {"scheduler.alpha.kubernetes.io/node-selector": "pool=gpu"}},
        {"finalizers": ["example.com/keep"]},
    ],
)
def test_only_what_the_chart_allows_may_be_set(api, home, lead, metadata):
    child, born = child_of(api, lead, home), m.namespace(unique(home), home)
    born["metadata"] |= metadata | {"labels": {names.PARENT: home} | metadata.get("labels", {})}
    assert "you may not" in refusal(lead.create(born))
    assert "you may not change" in refusal(lead.patch(m.namespace(child), {"metadata": metadata}))
    assert "is forbidden" in refusal(
        lead.patch(m.namespace(child), {"metadata": metadata}, "/status")
    )


def test_a_pod_security_level_cannot_be_taken_off(api, home, lead):
    child, level = child_of(api, lead, home), "pod-security.kubernetes.io/enforce"
    ok(api.label(child, {level: "restricted"}))
    assert level in refusal(lead.label(child, {level: None}))
    ok(lead.label(child, {"team": "red"}))


def test_those_who_had_rights_of_their_own_keep_them(api):
    maker, editor, own = api.tenant(), api.tenant(), api.namespace()
    api.grant(maker, [{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["create"]}])
    api.grant(editor, RELABEL, own)
    maker.namespace(labels={"anything": "goes"})
    ok(editor.label(own, {"anything": "goes"}))


def test_an_admin_cannot_make_themselves_a_lead(api, plugin, home):
    admin = api.tenant()
    api.grant(admin, "admin", home)
    for role in (names.LEAD_ROLE, names.DESCENDANT_ROLE):
        assert "not currently held" in refusal(admin.create(binding(role, admin.user), home))
    name = unique(home)
    said = plugin.run("create", name, "--parent", home, f"--as={admin.user}", code=1)
    assert f'is no lead of "{home}", and would have no rights in a child' in said
    assert api.get(m.namespace(name)) is None


def test_bindings_follow_a_move_and_end_with_the_leads_own(api, home):
    first, second, other = unique("first"), unique("second"), api.namespace()
    ok(api.label(other, {LEVEL: "baseline"}))
    account = {"kind": "ServiceAccount", "name": "deployer"}
    own = api.make(binding(names.LEAD_ROLE, first, account), home)
    api.make(binding(names.LEAD_ROLE, second), other)
    middle = api.namespace(parent=home)
    leaf = api.namespace(parent=middle)

    def admins():
        users = first, second, *(f"system:serviceaccount:{n}:deployer" for n in (home, leaf))
        return [is_admin(api, user, leaf) for user in users]

    eventually(admins, [True, False, True, False])
    ours = m.inside(leaf, binding("", name=names.LEADS_BINDING))
    ok(api.delete(ours))
    eventually(lambda: api.get(ours) is not None)
    ok(api.move(middle, other))
    eventually(admins, [False, True, False, False])
    ok(api.move(middle, home))
    eventually(admins, [True, False, True, False])
    ok(api.patch(ours, {"metadata": {"finalizers": ["example.com/keep"]}}))
    ok(api.delete(own))
    eventually(admins, [False] * 4)
    eventually(lambda: api.get(ours, middle), None)


def test_nobody_gains_rights_by_a_move_or_by_making_a_missing_parent(api, home, lead):
    victim, missing = api.namespace(), unique(home)
    api.grant(lead, RELABEL, victim)
    api.grant(lead, "admin", victim)
    assert f'leads admin in "{victim}" needs "bind"' in refusal(lead.move(victim, home))
    own = api.namespace()
    below = api.namespace(parent=own)
    api.grant(lead, names.DESCENDANT_ROLE, own)
    assert f'leads admin in "{below}"' in refusal(lead.move(own, home))
    orphan = api.namespace(parent=missing)
    assert f'leads admin in "{orphan}"' in refusal(lead.create(m.namespace(missing, home)))
    api.grant(lead, names.DESCENDANT_ROLE, below)
    ok(lead.move(own, home))
    assert not is_admin(api, lead.user, orphan)


def test_the_service_may_bind_only_its_one_role(api, plane, home):
    with Api(plane, f"system:serviceaccount:{release.NAMESPACE}:{names.APP}") as us:
        for role in ("admin", "cluster-admin", names.LEAD_ROLE, "quotatree-view"):
            refusal(us.create(binding(role, "friend", name=names.LEADS_BINDING), home))
        assert "may bind only" in refusal(us.create(binding(names.DESCENDANT_ROLE, "friend"), home))
        ours = binding(names.DESCENDANT_ROLE, "friend", name=names.LEADS_BINDING)
        assert "where their guard rails are in place" in refusal(us.create(ours, home))
        role = ok(api.http.get(f"/apis/{RBAC}/v1/clusterroles/{names.CREATOR_RULES}"))
        role["rules"].append({"apiGroups": [""], "resources": ["secrets"], "verbs": ["list"]})
        assert "only the right to create namespaces" in refusal(us.replace(role))


def test_a_lead_and_their_pipeline_can_follow_their_page(api, plane, tmp_path):
    follow(plane, tmp_path, "docs/delegation.md", ["Appoint a lead"])
    page, pipeline = "docs/leads.md", "system:serviceaccount:shop-previews:ci"
    tasks = ["Make namespaces", "Let a colleague in", "Cap a child", "When you run out"]
    printed = follow(plane, tmp_path, page, [*tasks, "Let a pipeline make previews"], "lena")
    assert "#platform" in printed
    assert api.may("carl", "create", "deployments.apps", "shop-dev")
    plane.must("helm", "create", tmp_path / "shop")
    assert "STATUS: deployed" in follow(plane, tmp_path, page, ["In the pipeline"], pipeline)
    follow(plane, tmp_path, page, ["Move or delete a namespace"], "lena")
    assert api.get(m.namespace("shop-previews-42")) is None
