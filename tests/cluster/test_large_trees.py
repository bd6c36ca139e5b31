"""Quotas over more namespaces than are linked in one step, and lists of more than one page."""

from quotatree.core.ledger.links import SLICE
from quotatree.sandbox import release
from quotatree.sandbox.control_plane import ControlPlane
from tests.support import manifests as m
from tests.support.api import Api, at_once, codes, warnings
from tests.support.fleet import Fleet

CONTROLLERS = ("serviceaccount-controller",)


def test_new_quotas_over_a_large_tree_are_exact_once_ready(programs):
    with ControlPlane(programs, CONTROLLERS) as plane, Fleet(plane) as fleet, Api(plane) as admin:
        release.install(plane)
        org = admin.namespace(project="shop")
        size = 2 * SLICE + 1

        def fill(_):
            child = admin.namespace(parent=org)
            admin.make(m.config_map(), child)
            admin.make(m.resource_quota({"cpu": "1"}), child)
            return child

        first, *_, last = at_once(fill, range(size), 8)
        fleet.start()
        tree = admin.enforce(m.hrq({"configmaps": str(size + 1)}), org)
        assert tree["status"]["used"] == {"configmaps": str(size)}
        assert codes(admin.create(m.config_map(), name) for name in (first, last))[201] == 1

        answer = admin.create(m.project_quota("shop", {"cpu": "1"}))
        assert any(f"below the {size} already allocated" in each for each in warnings(answer))
        project = admin.ready(answer.json())
        assert project["status"]["used"] == {"cpu": str(size)}
        assert project["status"]["namespaceCount"] == size + 1
        assert admin.create(m.resource_quota({"cpu": "1"}), last).status_code == 403
