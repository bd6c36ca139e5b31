"""The steps of docs/migration.md, followed on a cluster that has each older controller."""

import pytest

from quotatree.core import names
from quotatree.sandbox import release
from quotatree.sandbox.process import free_port
from tests.support import hnc
from tests.support import manifests as m
from tests.support.api import Api, eventually, refusal
from tests.support.docs import run_blocks


@pytest.mark.parametrize("fork", hnc.FORKS, ids=lambda fork: fork.name)
def test_the_migration_steps(own_plane, fork):
    def follow(*headings):
        run_blocks(own_plane, "docs/migration.md", *headings)

    with Api(own_plane) as api:
        for kind in (names.HRQS, names.PROJECT_QUOTAS):
            api.install_crd(m.old_quota_crd(kind))
        api.install_crd(hnc.crd(fork))
        org = api.namespace(labels={m.HNC_INCLUDED: "true"})
        child = api.namespace(labels={m.HNC_INCLUDED: "true", org + names.HNC_DEPTH_SUFFIX: "1"})
        quota = api.make(m.hrq({"secrets": "1"}), org)
        project = api.make(m.project_quota("old", {"pvc": "1"}))
        theirs = api.make(m.hrq({"services": "1"}, kind=names.HNC_HRQS), org)
        api.make(hnc.hierarchy_controllers({"secrets": "0"}), child)
        api.native(child, {"secrets": "9"}, name="own")
        api.make(hnc.leftover({"services": "0"}), child)
        if fork.scoped:
            scope = {"scopeSelector": m.selector("PriorityClass", "DoesNotExist")}
            api.make(m.hrq({"pods": "1"}, "plain", kind=names.HNC_HRQS, **scope), org)
            api.make(hnc.leftover({"pods": "0"}, "-plain", **scope), child)
        api.make(m.namespace(hnc.NAMESPACE))
        for obj in (*hnc.roles(fork), hnc.DEPLOYMENT, hnc.webhooks(free_port())):
            api.make(obj)
        tenant = api.tenant()
        api.grant(tenant, "admin", org)
        eventually(lambda: api.may(tenant.user, "update", names.HNC_HRQS, org))
        install = ("install", "quotatree", release.CHART, "-n", release.NAMESPACE)
        refused = own_plane.run("helm", *install, "--create-namespace")
        assert "exists and cannot be imported" in refused.stderr

        for _ in range(2):  # A reader may repeat a step.
            follow("Stop the old enforcement", fork.roles_heading)
        follow("Start in warn mode", "Install quotatree")

        (manager,) = api.get(hnc.DEPLOYMENT)["spec"]["template"]["spec"]["containers"]
        assert manager["args"] == ["--max-reconciles=10", "--enable-hrq=false"]
        left = api.get(hnc.webhooks(0))["webhooks"]
        assert [entry["name"] for entry in left] == ["subnamespaceanchors.hnc.x-k8s.io"]
        for verb in ("create", "update", "patch", "delete"):
            eventually(lambda verb=verb: api.may(tenant.user, verb, names.HNC_HRQS, org), False)
        for kind in ("subnamespaceanchors", "hierarchyconfigurations"):
            assert api.may(tenant.user, "create", f"{kind}.{names.HNC_GROUP}", org)
        eventually(lambda: api.may(tenant.user, "list", names.HNC_HRQS, org))

        release.Replica(own_plane).wait_until_ready()
        assert api.ready(quota)["spec"] == quota["spec"]
        assert api.ready(project)["status"]["remaining"] == {"pvc": "1"}
        api.used_becomes(theirs, {"services": "0"})
        assert api.get(theirs)["metadata"]["annotations"][names.ENFORCEMENT] == "warn"
        follow("Check, and enforce")
        eventually(
            lambda: [each["metadata"]["name"] for each in api.list("resourcequotas", child)],
            ["own"],
        )
        for make in (m.secret, m.service, *([m.pod] if fork.scoped else [])):
            eventually(lambda make=make: api.create(make(), child).status_code, 201)
            eventually(lambda make=make: api.create(make(), child, dry_run=True).status_code, 403)
            assert "exceeded hierarchical quota" in refusal(api.create(make(), child))
        api.used_becomes(theirs, {"services": "1"})
        api.make(m.hrq({"cpu": 1.5}, "scoped", scopes=["Terminating"]), org)
