"""What an HRQ counts, and where it applies."""

from quotatree.core import names
from tests.support import manifests as m
from tests.support.api import codes, eventually, ok, refusal, unique, warnings


def test_one_config_map_for_three_namespaces(api):
    for name, parent in (("team-a", None), ("service-a", "team-a"), ("team-b", "team-a")):
        api.make(m.namespace(name, parent))
    api.enforce(m.hrq({"configmaps": "1"}, "team-a-hrq"), "team-a")
    api.make(m.config_map(), "service-a")
    for name in ("team-a", "service-a", "team-b"):
        assert refusal(api.create(m.config_map(), name)).startswith(
            'exceeded hierarchical quota in namespace "team-a": "team-a-hrq", '
            "requested: configmaps=1, used: configmaps=1, limited: configmaps=1"
        )


def test_the_tightest_ancestor_wins_and_a_refusal_charges_none(api):
    outer, org, a, b = api.tree({"configmaps": "1"})
    inner = api.enforce(m.hrq({"configmaps": "100"}), a)
    api.make(m.config_map(), b)
    for _ in range(10):
        assert f'namespace "{org}"' in refusal(api.create(m.config_map(), a))
    api.used_becomes(outer, {"configmaps": "1"})
    ok(api.set_hard(outer, {"configmaps": "100"}))
    ok(api.set_hard(inner, {"configmaps": "1"}))
    api.ready(outer), api.ready(inner)
    api.make(m.config_map(), a)
    assert f'namespace "{a}"' in refusal(api.create(m.config_map(), api.namespace(parent=a)))


def test_a_limit_below_use_stops_only_growth_of_that_key(api):
    quota, _, a, _ = api.tree({"services.nodeports": "5", "services": "5"})
    wide = m.service("NodePort", 3)
    wide["metadata"]["finalizers"] = ["example.com/keep"]
    wide = api.make(wide, a)
    api.used_becomes(quota, {"services.nodeports": "3", "services": "1"})
    assert (
        "below the 3 already in use"
        in warnings(api.set_hard(quota, {"services.nodeports": "1"}))[0]
    )
    api.ready(quota)
    plain = api.make(m.service(), a)
    ok(api.patch(wide, {"metadata": {"labels": {"edited": "yes"}, "finalizers": None}}))
    ok(api.patch(wide, {"spec": {"ports": wide["spec"]["ports"][:2]}}))
    assert "services.nodeports=1" in refusal(api.patch(plain, {"spec": {"type": "NodePort"}}))
    assert api.condition(quota, "WithinLimits")["status"] == "False"


def test_fractions_add_up_exactly(api):
    _, _, a, b = api.tree({"cpu": 1, "limits.ephemeral-storage": 1.5})
    for _ in range(10):
        api.make(m.pod(requests={"cpu": "100m"}), a)
    assert "requested: cpu=1m, used: cpu=1, limited: cpu=1" in refusal(
        api.create(m.pod(requests={"cpu": "1m"}), b)
    )


def test_gpus_counts_and_long_storage_class_keys(api):
    storage_class = "very-long-" * 12 + "class"
    key = f"{storage_class}.storageclass.storage.k8s.io/requests.storage"
    _, _, a, _ = api.tree({"requests.nvidia.com/gpu": "0", "count/jobs.batch": "0", key: "1Gi"})
    assert "nvidia.com/gpu=1" in refusal(api.create(m.pod(limits={"nvidia.com/gpu": "1"}), a))
    assert "count/jobs.batch=1" in refusal(api.create(m.workload("Job"), a))
    assert f"{key}=2Gi" in refusal(api.create(m.claim("2Gi", storageClassName=storage_class), a))
    api.make(m.claim("2Gi", storageClassName="other"), a)
    api.make(m.pod(), a)


def test_a_custom_kind_is_enforced_from_its_first_object(api):
    group = f"{unique('g')}.example.com"
    quota, _, a, b = api.tree({f"count/widgets.{group}": "1"})
    assert api.condition(quota, "KeysCounted")["status"] == "False"
    api.install_crd(m.crd(group, "Widget"))
    api.make(m.manifest(f"{group}/v1", "Widget"), a)
    assert f"count/widgets.{group}=1" in refusal(api.create(m.manifest(f"{group}/v1", "Widget"), b))
    eventually(lambda: api.condition(quota, "KeysCounted")["status"], "True")
    ok(api.delete(m.crd(group, "Widget")))
    api.used_becomes(quota, {f"count/widgets.{group}": "0"})


def test_containers_must_specify_what_is_limited(api):
    _, org, a, _ = api.tree({"cpu": "4", "limits.memory": "4Gi"})
    pod = m.pod(requests={"cpu": "1"}, initContainers=[m.container("setup")])
    assert refusal(api.create(pod, a)) == (
        f'failed hierarchical quota in namespace "{org}": "limits", '
        "must specify cpu for: setup; limits.memory for: app,setup; "
        "add that to the resources of each container named"
    )


def test_a_pod_that_enters_a_scope_is_charged(api):
    quota, _, a, _ = api.tree({"pods": "1"}, scopes=["Terminating"])
    first, second = api.make(m.pod(), a), api.make(m.pod(), a)
    ok(api.patch(first, {"spec": {"activeDeadlineSeconds": 600}}))
    assert "requested: pods=1" in refusal(
        api.patch(second, {"spec": {"activeDeadlineSeconds": 600}})
    )
    api.used_becomes(quota, {"pods": "1"})


def test_a_resize_is_charged_its_growth(api, modern):
    quota, _, a, _ = api.tree({"cpu": "2"})
    pod = api.make(m.pod(requests={"cpu": "1"}), a)

    def resize(cpu):
        patch = {"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": cpu}}}]}}
        return api.patch(pod, patch, "/resize", style="strategic-merge")

    if not modern:
        assert resize("2").status_code == 404
        return
    assert "requested: cpu=2, used: cpu=1" in refusal(resize("3"))
    ok(resize("2"))
    api.used_becomes(quota, {"cpu": "2"})


def test_a_pod_on_a_lost_node_is_freed_by_the_clock(api):
    quota, _, a, _ = api.tree({"pods": "1", "count/pods": "5"})
    stuck = m.pod(nodeName="lost", terminationGracePeriodSeconds=2)
    stuck["metadata"]["finalizers"] = ["example.com/keep"]
    ok(api.delete(api.make(stuck, a)))
    refusal(api.create(m.pod(), a))
    api.used_becomes(quota, {"pods": "0", "count/pods": "1"})
    api.make(m.pod(), a)


def test_resource_quotas_are_counted_like_any_kind(api):
    quota, _, a, _ = api.tree({"resourcequotas": "2"})
    api.used_becomes(quota, {"resourcequotas": "1"})  # The mirror.
    assert codes(api.create(m.resource_quota({"pods": "1"}), a) for _ in range(2)) == {
        201: 1,
        403: 1,
    }


def test_usage_moves_with_a_subtree_even_past_the_cap(api):
    source, _, a, _ = api.tree({"configmaps": "9"})
    target, other = api.tree({"configmaps": "1"}, children=0)
    grandchild = api.namespace(parent=a)
    for name in (a, grandchild):
        api.make(m.config_map(), name)
    ok(api.move(a, other))
    refusal(api.create(m.config_map(), grandchild))
    api.used_becomes(source, {"configmaps": "0"})
    api.used_becomes(target, {"configmaps": "2"})
    ok(api.move(a, None))
    api.used_becomes(target, {"configmaps": "0"})
    api.make(m.config_map(), grandchild)


def test_a_child_with_an_hrq_stays_governed_when_it_becomes_a_root(api):
    _, _, a, _ = api.tree({"secrets": "9"})
    api.enforce(m.hrq({"configmaps": "0"}, scopes=[]), a)
    eventually(lambda: names.GOVERNED in api.get(m.namespace(a))["metadata"]["labels"])
    ok(api.move(a, None))
    assert "exceeded hierarchical quota" in refusal(api.create(m.config_map(), a))


def test_a_cycle_or_a_missing_parent_breaks_nothing(fleet, admin):
    ok(admin.patch(m.WEBHOOKS, {"webhooks": None}))
    one, two, absent = unique("one"), unique("two"), unique("absent")
    eventually(lambda: admin.create(m.namespace(one, two)).status_code, 201)
    admin.make(m.namespace(two, one))
    orphan = admin.namespace(parent=absent)
    fleet.start()
    looped, orphaned = (admin.enforce(m.hrq({"configmaps": "1"}), name) for name in (one, orphan))
    assert admin.condition(looped, "HierarchyValid")["message"].endswith(f"{one} -> {two} -> {one}")
    assert admin.condition(orphaned, "HierarchyValid")["reason"] == "ParentMissing"
    assert codes(admin.create(m.config_map(), name) for name in (two, one, orphan, orphan)) == {
        201: 2,
        403: 2,
    }
    admin.make(m.namespace(absent))
    ok(admin.move(one, None))
    for quota in (looped, orphaned):
        eventually(lambda quota=quota: admin.condition(quota, "HierarchyValid")["status"], "True")
