"""What managed clusters do to us, acted out on a plain API server."""

import threading

from quotatree.core import names
from quotatree.sandbox import release
from quotatree.sandbox.control_plane import ControlPlane
from tests.support import manifests as m
from tests.support.api import Api, eventually, ok, refusal
from tests.support.fleet import Fleet, metric


def test_it_works_under_openshifts_check_of_owner_references(programs):
    with ControlPlane(programs, plugins=["OwnerReferencesPermissionEnforcement"]) as plane:
        release.install(plane)
        with Fleet(plane) as fleet, Api(plane) as admin:
            first = fleet.start()
            org = admin.namespace()
            admin.make(m.resource_quota({"secrets": "9"}, names.MIRROR), org)  # It has no owner.
            child = admin.namespace(parent=org)
            admin.enforce(m.hrq({"secrets": "0"}), org)

            def owners(obj, namespace=None):
                references = admin.get(obj, namespace)["metadata"].get("ownerReferences", ())
                return [reference["kind"] for reference in references]

            mirror = m.resource_quota({}, names.MIRROR)
            eventually(lambda: owners(mirror, org), ["ValidatingWebhookConfiguration"])
            ok(admin.patch(m.LEASE, {"metadata": {"ownerReferences": None}}))
            eventually(lambda: owners(m.LEASE), ["Secret"])
            assert "exceeded hierarchical quota" in refusal(admin.create(m.secret(), child))
            assert "ownerRef" not in first.process.log.read_text()


def test_repairs_back_off_while_something_keeps_rewriting_our_selectors(fleet, admin):
    """AKS does this to a webhook configuration that lacks its annotation."""
    replica, stop = fleet.start(), threading.Event()
    quota, _, child = admin.tree({"secrets": "0"}, children=1)
    exemption = {"key": "control-plane", "operator": "NotIn", "values": ["true"]}
    path = "/webhooks/0/namespaceSelector/matchExpressions/-"

    def enforce():
        while not stop.wait(0.02):
            selector = admin.get(m.WEBHOOKS)["webhooks"][0]["namespaceSelector"]
            if exemption not in selector["matchExpressions"]:
                admin.patch(
                    m.WEBHOOKS, [{"op": "add", "path": path, "value": exemption}], style="json"
                )

    enforcer = threading.Thread(target=enforce)
    enforcer.start()
    try:
        eventually(lambda: admin.condition(quota, "Ready").get("reason"), "WebhookEntriesUndone")
        eventually(lambda: metric(replica, "quotatree_webhook_repairs_total") > 8, seconds=60)
        assert admin.writes_since(admin.get(m.WEBHOOKS), 3) <= 2  # A repair, and its undoing.
        assert "exceeded hierarchical quota" in refusal(admin.create(m.secret(), child))
    finally:
        stop.set()
        enforcer.join()
    eventually(lambda: admin.condition(quota, "Ready").get("status"), "True", seconds=60)
