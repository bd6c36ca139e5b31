"""What a ProjectQuota lets a project hand out."""

from quotatree.core import names
from tests.support import manifests as m
from tests.support.api import at_once, codes, eventually, ok, refusal, unique, warnings

LABEL = names.DEFAULT_PROJECT_LABEL


def test_the_refusal_says_what_to_do(api):
    _, name, a, b = api.project({"cpu": "10", "memory": "8Gi", "pods": "9"})
    api.make(m.resource_quota({"cpu": "6", "memory": "6Gi"}), a)
    quota = api.make(m.resource_quota({"cpu": "3"}), b)
    eventually(lambda: api.status(m.project_quota(name, {})).get("used", {}).get("cpu"), "9")
    assert refusal(api.set_hard(quota, {"cpu": "5", "memory": "3Gi", "pods": "1"})) == (
        f'exceeded project quota in project "{name}": "{name}", requested: cpu=2,memory=3Gi, '
        "allocated: cpu=9,memory=6Gi, limited: cpu=10,memory=8Gi; "
        f"largest allocations of cpu: {a}=6, {b}=3; largest allocations of memory: {a}=6Gi; "
        "to make room, lower another namespace's ResourceQuota or raise the project's cap; "
        f'resourcequotas "{quota["metadata"]["name"]}" is forbidden: exceeded quota: {name}'
    )


def test_no_way_of_writing_passes_the_cap(api):
    _, _, a, _ = api.project({"cpu": "4"})
    quota = api.native(a, {"cpu": "4"}, name="own")
    raised = m.resource_quota({"cpu": "4001m"}, "own")
    tries = [
        api.replace(api.get(quota) | {"spec": raised["spec"]}),
        api.set_hard(quota, {"cpu": "5"}),
        api.apply(raised, a),
    ]
    assert codes(tries) == {403: 3}


def test_the_label_names_the_project_and_children_inherit_it(api):
    name = unique("project")
    quota = m.project_quota(unique("cap"), {"pods": "1"})
    quota["metadata"]["labels"] = {LABEL: name}
    quota = api.enforce(quota)
    child = api.namespace(parent=api.namespace(project=name))
    refusal(api.create(m.resource_quota({"pods": "2"}), api.namespace(parent=child)))
    api.make(m.resource_quota({"pods": "2"}), api.namespace(parent=child, project="another"))
    api.make(m.resource_quota({"pods": "2"}), api.namespace(project=quota["metadata"]["name"]))


def test_aliases_are_one_key_and_the_mirror_is_free(api):
    quota, _, a, b = api.project(
        {"requests.cpu": "10", "pvc": "3", "count/services": "2", "pods": "1"}
    )
    api.enforce(m.hrq({"cpu": "100"}), a)
    eventually(lambda: api.get(m.resource_quota({}, names.MIRROR), a) is not None)
    api.make(m.resource_quota({"cpu": "9", "requests.cpu": "2", "count/pods": "50"}), a)
    api.make(m.resource_quota({"cpu": "500m", "persistentvolumeclaims": "3", "services": "2"}), a)
    api.used_becomes(
        quota, {"requests.cpu": "2500m", "pvc": "3", "count/services": "2", "pods": "0"}
    )
    assert "pvc=1" in refusal(
        api.create(m.resource_quota({"count/persistentvolumeclaims": "1"}), b)
    )


def test_scopes(api):
    high, low = (m.selector("PriorityClass", "In", value) for value in ("high", "low"))
    everything, name, a, _ = api.project({"pods": "10"})
    scoped = m.project_quota(unique("cap"), {"pods": "2"}, scopeSelector=high)
    scoped["metadata"]["labels"] = {LABEL: name}
    scoped = api.enforce(scoped)
    api.make(m.resource_quota({"pods": "2"}, scopeSelector=high), a)
    other = api.make(m.resource_quota({"pods": "3"}, scopeSelector=low), a)
    api.make(m.resource_quota({"pods": "5"}), a)
    api.used_becomes(scoped, {"pods": "2"})
    api.used_becomes(everything, {"pods": "10"})
    assert "requested: pods=3, allocated: pods=2" in refusal(
        api.patch(other, {"spec": {"scopeSelector": high}})
    )
    ok(api.patch(other, {"spec": {"scopeSelector": m.selector("PriorityClass", "In", "other")}}))


def test_racing_quotas_fill_the_cap_exactly(api):
    _, _, *members = api.project({"cpu": "10"}, members=6)
    made = at_once(lambda n: api.create(m.resource_quota({"cpu": "1"}), members[n % 6]), range(24))
    assert codes(made) == {201: 10, 403: 14}


def test_racing_raises_and_joins_never_overshoot(api):
    quota, name, *members = api.project({"cpu": "10"}, members=8)
    inside = [api.make(m.resource_quota({"cpu": "0"}), member) for member in members]
    outside = [api.namespace() for _ in range(16)]
    for namespace in outside:
        api.make(m.resource_quota({"cpu": "1"}), namespace)
    tries = [lambda own=own: api.set_hard(own, {"cpu": "1"}) for own in inside]
    tries += [lambda n=n: api.label(n, {LABEL: name}) for n in outside[:8]]
    tries += [lambda n=n: api.move(n, members[0]) for n in outside[8:]]
    assert codes(at_once(lambda attempt: attempt(), tries)) == {200: 10, 403: 14}
    api.used_becomes(quota, {"cpu": "10"})


def test_a_namespace_joins_only_if_its_quotas_fit(api):
    quota, name, a, _ = api.project({"cpu": "10"})
    api.make(m.resource_quota({"cpu": "7"}), a)
    small, large, empty = api.namespace(), api.namespace(), api.namespace()
    api.make(m.resource_quota({"cpu": "2"}), small)
    api.make(m.resource_quota({"cpu": "4"}), large)
    assert "requested: cpu=4, allocated: cpu=7" in refusal(api.label(large, {LABEL: name}))
    ok(api.label(small, {LABEL: name}))
    refusal(api.move(large, a))
    ok(api.move(large, empty))
    refusal(api.label(empty, {LABEL: name}))  # Its child would come along.
    unborn = unique("unborn")
    ok(api.move(large, unborn))
    refusal(api.create(m.namespace(unborn, project=name)))
    api.used_becomes(quota, {"cpu": "9"})


def test_an_over_allocated_project_blocks_only_growth(api):
    quota, _, a, b = api.project({"pods": "10", "secrets": "5"})
    own, other = api.native(a, {"pods": "6"}), api.native(b, {"pods": "4"})
    assert (
        "pods=2 is below the 10 already allocated"
        in warnings(api.set_hard(quota, {"pods": "2"}))[0]
    )
    api.ready(quota)
    api.make(m.pod(), a), api.make(m.pod(), a)
    refusal(api.set_hard(own, {"pods": "7"}))
    ok(api.set_hard(own, {"secrets": "1"}))
    ok(api.patch(own, {"metadata": {"labels": {"edited": "yes"}}}))
    ok(api.patch(other, {"status": {"used": {"pods": "1"}}}, "/status"))
    assert warnings(api.set_hard(own, {"pods": "1"})) == [
        "pods=1 is below the 2 in use: nothing is removed, but new requests for it will be refused"
    ]
    ok(api.delete(m.namespace(b)))
    api.used_becomes(quota, {"pods": "1", "secrets": "1"})


def test_status_and_unbounded_members(api, plane):
    quota, name, a, b = api.project({"cpu": "10", "memory": "4Gi"})
    own = api.make(m.resource_quota({"cpu": "4", "memory": "1Gi"}), a)
    api.make(m.resource_quota({"cpu": "1"}), b)
    api.make(m.resource_quota({"memory": "1Gi"}, scopes=["Terminating"]), b)
    eventually(lambda: api.status(quota)["remaining"], {"cpu": "5", "memory": "2Gi"})
    eventually(
        lambda: api.status(quota)["unboundedNamespaces"], [{"namespace": b, "keys": ["memory"]}]
    )
    assert api.status(quota)["largestAllocations"][0] == {
        "namespace": a,
        "used": {"cpu": "4", "memory": "1Gi"},
    }
    assert api.condition(quota, "MembersBounded")["status"] == "False"
    header, row = plane.must("kubectl", "get", "projectquota", name).splitlines()
    assert header.split() == [
        "NAME",
        "PROJECT",
        "READY",
        "STATE",
        "NAMESPACES",
        "UNBOUNDED",
        "ALLOCATED",
        "AGE",
    ]
    assert " ".join(row.split()[1:-1]) == f"{name} True Enforcing 2 1 cpu: 5/10, memory: 2Gi/4Gi"
    unbounded = f'namespace "{a}" is unbounded in project "{name}": no ResourceQuota there limits '
    assert warnings(api.set_hard(own, {"cpu": None})) == [unbounded + "cpu"]
    assert warnings(api.delete(own)) == [unbounded + "memory"]
    assert "is unbounded" in warnings(api.label(api.namespace(), {LABEL: name}))[0]


def test_the_project_label_is_a_setting(fleet, admin):
    label, name = "field.cattle.io/projectId", unique("p")
    fleet.start(f"--project-label={label}")
    admin.enforce(m.project_quota(name, {"pods": "1"}))
    refusal(admin.create(m.resource_quota({"pods": "2"}), admin.namespace(labels={label: name})))
    admin.make(m.resource_quota({"pods": "2"}), admin.namespace(project=name))


def test_an_enforcing_hrq_within_the_cap_bounds_a_member(api):
    quota, _, root = api.project({"cpu": "10"}, members=1)
    api.namespace(parent=root)

    def unbounded_with(hrq):
        ok(api.apply(hrq, root))
        return lambda: api.status(quota)["unboundedCount"]

    eventually(unbounded_with(m.hrq({"requests.cpu": "11"})), 2)
    eventually(unbounded_with(m.hrq({"requests.cpu": "10"})), 0)
    assert warnings(api.create(m.namespace("bounded-from-birth", root))) == []
    eventually(unbounded_with(m.hrq({"requests.cpu": "10"}, warn=True)), 3)
