"""The webhook configuration: its repair, the off switch, and what an outage touches."""

from datetime import datetime

import pytest

from quotatree.controllers.credentials import from_secret
from quotatree.core import names
from quotatree.sandbox import release
from tests.support import manifests as m
from tests.support.api import at_once, codes, eventually, ok, refusal, unique
from tests.support.fleet import metric


def enforced(api, namespace):
    return "exceeded hierarchical quota" in api.create(m.secret(), namespace, dry_run=True).text


@pytest.mark.parametrize(
    ("target", "patch"),
    [
        (m.WEBHOOKS, [{"op": "remove", "path": "/webhooks"}]),
        (m.WEBHOOKS, [{"op": "replace", "path": "/webhooks/0/failurePolicy", "value": "Ignore"}]),
        (m.OUR_SECRET, [{"op": "remove", "path": "/data"}]),
        (m.OUR_SECRET, [{"op": "replace", "path": "/data/credentials.json", "value": "e30="}]),
        (m.OUR_SECRET, [{"op": "add", "path": "/data/other", "value": "e30="}]),
    ],
)
def test_an_edit_is_undone_each_time(api, target, patch):
    _, _, a, _ = api.tree({"secrets": "0"})

    def content():
        """Leave out the path keys, which may change meanwhile."""
        stored = api.get(target)
        if credentials := from_secret(stored.get("data") or {}):
            return sorted(stored["data"]), credentials.certificates
        return [entry | {"clientConfig": None} for entry in stored.get("webhooks", ())]

    before = content()
    assert before
    for _ in range(2):
        ok(api.patch(target, patch, style="json"))
        eventually(content, before)
    eventually(lambda: enforced(api, a))


def test_a_deleted_configuration_stays_deleted_until_helm_restores_it(api, plane, service):
    quota, org, a, _ = api.tree({"secrets": "0"})
    ok(api.delete(m.WEBHOOKS))
    eventually(lambda: metric(service, "quotatree_webhook_configuration_present"), 0)
    eventually(lambda: api.condition(quota, "Ready")["reason"], "WebhookConfigurationMissing")
    assert api.status(quota)["state"] == "Off"
    eventually(lambda: api.list("resourcequotas", org), [])
    api.make(m.secret(), a)
    assert "the webhook configuration was deleted" in service.process.log.read_text()
    assert api.get(m.WEBHOOKS) is None
    release.install(plane)
    assert api.ready(quota)["status"]["state"] == "OverLimit"
    assert enforced(api, a)


def test_with_no_replica_only_governed_growth_is_refused(fleet, admin):
    fleet.start()
    quota, org, a, b = admin.tree(
        {"pods": "9", "services": "9", "configmaps": "9", "requests.storage": "9Gi"}
    )
    _, _, member, _ = admin.project({"pods": "9"})
    kept = []
    for obj in (
        m.pod(),
        m.service("NodePort"),
        m.config_map(),
        m.claim("1Gi"),
        m.resource_quota({"pods": "5"}),
    ):
        obj["metadata"]["finalizers"] = ["example.com/keep"]
        kept.append(admin.make(obj, a))
    eventually(lambda: names.HAS_CHILDREN in admin.get(m.namespace(org))["metadata"]["labels"])
    fleet.stop_all()

    for refused in (
        admin.create(m.config_map(), a),
        admin.create(m.config_map(), org),
        admin.create(m.resource_quota({"pods": "1"}), member),
        admin.set_hard(quota, {"pods": "99"}),
        admin.move(a, None),
        admin.delete(m.namespace(org)),
    ):
        assert "failed calling webhook" in refusal(refused, 500)

    elsewhere = admin.namespace()
    for namespace in (elsewhere, "kube-system", release.NAMESPACE):
        ok(admin.create(m.pod(), namespace, dry_run=True))
    admin.make(m.resource_quota({"pods": "1"}), elsewhere)
    admin.make(m.secret(), a)
    admin.make(m.workload(replicas=0), a)
    ok(admin.label(a, {"edited": "yes"}))
    for obj in kept:
        ok(admin.delete(obj))
        ok(admin.patch(obj, {"metadata": {"finalizers": None}}))
    ok(admin.patch(quota, {"metadata": {"labels": {"edited": "yes"}}}))
    ok(admin.delete(m.namespace(b)))
    eventually(lambda: admin.get(m.namespace(b)), None, seconds=120)


def test_a_project_is_right_after_its_members_changed_while_we_were_down(fleet, admin):
    fleet.start("--failure-policy=Ignore")
    quota, _, *members = admin.project({"pods": "10"}, members=3)
    for member, pods in zip(members, "124", strict=True):
        admin.make(m.resource_quota({"pods": pods}), member)
    admin.used_becomes(quota, {"pods": "7"})
    fleet.stop_all()
    ok(admin.delete(m.namespace(members[0])))
    ok(admin.label(members[1], {names.DEFAULT_PROJECT_LABEL: None}))
    fleet.start()
    admin.used_becomes(quota, {"pods": "4"}, seconds=120)


def test_an_excluded_namespace_is_outside_every_tree(fleet, admin):
    spared = unique("spared")
    fleet.start(f"--excluded-namespaces={spared},other")
    quota, org = admin.tree({"secrets": "0"}, children=0)
    admin.make(m.namespace(spared, org))
    admin.make(m.secret(), spared)
    assert "is excluded" in refusal(admin.create(m.hrq({}), spared), 422)
    assert admin.status(quota)["used"] == {"secrets": "0"}


def entries(admin):
    return admin.get(m.WEBHOOKS).get("webhooks") or []


def test_a_replica_that_outlives_its_release_registers_nothing_at_first(fleet, admin, plane):
    """Its ServiceAccount is left here, since a real one's token works for up to 10 s more."""
    fleet.start()
    quota, _, a, _ = admin.tree({"secrets": "0"})
    for obj in (m.WEBHOOKS, m.OUR_SECRET):
        ok(admin.delete(obj))
    release.install(plane)
    secret = admin.get(m.OUR_SECRET)
    eventually(lambda: bool(entries(admin)))
    # This is in whole seconds, and by the API server's clock.
    (written,) = (f for f in admin.get(m.WEBHOOKS)["metadata"]["managedFields"] if wrote_entries(f))
    installed_at = datetime.fromisoformat(secret["metadata"]["creationTimestamp"])
    assert (datetime.fromisoformat(written["time"]) - installed_at).total_seconds() > 10
    # A replica that is still here by then belongs to the release.
    admin.ready(quota)
    eventually(lambda: enforced(admin, a))


def wrote_entries(manager):
    return "f:webhooks" in manager["fieldsV1"]


def test_a_connection_from_before_does_not_prove_that_the_service_works(fleet, admin, plane):
    replica = fleet.start()
    quota, _, a, _ = admin.tree({"secrets": "0", "configmaps": "999"})
    ok(admin.delete(m.WEBHOOKS))
    eventually(lambda: admin.condition(quota, "Ready")["reason"], "WebhookConfigurationMissing")
    fleet.take_out(replica)  # Open connections stay, as they do when a Service is made anew.
    release.install(plane)
    settled = ("WebhookUnreachable", "Enforced")
    eventually(lambda: admin.condition(quota, "Ready")["reason"] in settled)
    burst = at_once(lambda _: admin.create(m.config_map(), a), range(64))
    assert codes(burst) == {201: 64}
    fleet.front.backends = [replica.port]
    admin.ready(quota)
    assert enforced(admin, a)
