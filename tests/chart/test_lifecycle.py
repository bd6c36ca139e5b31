"""Installing, upgrading and uninstalling with helm, each on a control plane of its own."""

import base64
import socket
import ssl
import subprocess
import sys

from quotatree.sandbox import release
from quotatree.sandbox.process import fetch_text, free_port
from tests.support import manifests as m
from tests.support.api import Api, eventually, ok, path_of, refusal, warnings
from tests.support.docs import ROOT
from tests.support.fleet import Fleet
from tests.support.releases import LAST_RELEASE


def test_upgrade_and_uninstall(own_plane):
    release.install(own_plane)
    with Fleet(own_plane) as fleet, Api(own_plane) as api:
        replica = fleet.start()
        quota, org, a, _ = api.tree({"secrets": "0"})
        project, *_ = api.project({"pods": "1"})
        own = api.make(m.resource_quota({"pods": "1"}), a)

        before = api.get(m.WEBHOOKS), api.get(m.OUR_SECRET)
        release.install(own_plane, "--server-side=true", "--set=logLevel=debug")
        assert all(
            event["object"]["webhooks"] == before[0]["webhooks"]
            for event in api.history(
                path_of(m.WEBHOOKS, named=False), before[0]["metadata"]["resourceVersion"]
            )
        )
        assert api.get(m.OUR_SECRET)["data"] == before[1]["data"]

        release.install(own_plane, "--server-side=false", "--force-replace")
        eventually(lambda: api.get(m.WEBHOOKS).get("webhooks"), before[0]["webhooks"])
        eventually(lambda: api.get(m.OUR_SECRET).get("data"), before[1]["data"])
        assert "repaired our Secret" in replica.process.log.read_text()
        eventually(lambda: api.create(m.secret(), a, dry_run=True).status_code, 403)

        replica.process.kill()
        release.install(own_plane, "--set=replicas=3")
        own_plane.must("helm", "uninstall", "quotatree", "-n", release.NAMESPACE)
        eventually(lambda: api.list("resourcequotas", org), [])
        eventually(lambda: api.get(m.LEASE), None)
        for name in (org, a):
            eventually(lambda name=name: api.create(m.secret(), name).status_code, 201)
        assert [api.get(obj)["spec"] for obj in (quota, project, own)] == [
            obj["spec"] for obj in (quota, project, own)
        ]

        release.install(own_plane)
        fleet.start()
        api.used_becomes(quota, {"secrets": "2"})


def test_an_upgrade_from_the_last_release_removes_its_priority_class_and_policy(
    own_plane, tmp_path
):
    archive = tmp_path / "quotatree.tgz"
    export = ["git", "archive", f"--output={archive}", f"{LAST_RELEASE}:charts"]
    subprocess.run(export, cwd=ROOT, check=True)
    where = ("--namespace", release.NAMESPACE, "--create-namespace")
    own_plane.must("helm", "install", "quotatree", archive, *where, "--set=replicas=1")

    def leftovers():
        objects = (
            "priorityclass/quotatree",
            "validatingadmissionpolicy/quotatree-priority",
            "validatingadmissionpolicybinding/quotatree-priority",
        )
        return own_plane.must("kubectl", "get", *objects, "--ignore-not-found", "-oname").split()

    with Fleet(own_plane) as fleet, Api(own_plane) as api:

        def classes():
            return {pod["spec"]["priorityClassName"] for pod in api.list("pods", release.NAMESPACE)}

        eventually(classes, {"quotatree"})
        assert len(leftovers()) == 3
        release.install(own_plane, "--reset-then-reuse-values")
        assert leftovers() == []
        eventually(classes, {"quotatree", "system-cluster-critical"}, seconds=60)
        fleet.start()
        _, _, child = api.tree({"secrets": "0"}, children=1)
        assert "exceeded hierarchical quota" in refusal(api.create(m.secret(), child))


def test_the_deployments_own_arguments_start_the_service(own_plane):
    ports = {"webhook": free_port(), "metrics": free_port()}
    narrowed = '--set-json=rbac.countableKinds=[{"apiGroups":[""],"resources":["pods"]}]'
    release.install(
        own_plane, narrowed, *(f"--set=ports.{name}={port}" for name, port in ports.items())
    )
    with Api(own_plane) as api:
        eventually(lambda: len(api.list("pods", release.NAMESPACE)), 2)
        (container,) = api.list("pods", release.NAMESPACE)[0]["spec"]["containers"]
        assert {e["valueFrom"]["fieldRef"]["fieldPath"] for e in container["env"]} == {
            "status.podIP"
        }
        env = {variable["name"]: "127.0.0.1" for variable in container["env"]}
        env["QUOTATREE_HOST"] = "127.0.0.1"
        # All that a pod has besides: its token, and a Service that leads to it.
        env["QUOTATREE_KUBECONFIG"] = str(
            own_plane.write_kubeconfig("pod", release.service_token(own_plane))
        )
        command = [sys.executable, "-m", "quotatree", *container["args"]]

        def start():
            process = own_plane.spawn("pod", command, env)
            probe = container["readinessProbe"]["httpGet"]
            process.wait_until(
                lambda: fetch_text(f"http://127.0.0.1:{ports[probe['port']]}{probe['path']}")
            )
            return process

        env["QUOTATREE_WEBHOOK_URL"] = f"https://127.0.0.1:{ports['webhook']}"
        process = start()
        _, org, a, _ = api.tree({"pods": "0"})
        assert "exceeded hierarchical quota" in refusal(api.create(m.pod(), a))
        unlisted = api.make(m.hrq({"secrets": "1"}, "unlisted"), org)
        eventually(lambda: api.condition(unlisted, "Ready").get("reason"), "KindUnavailable")
        # A quota that is not Ready may not yet have its kinds sent to us.
        eventually(lambda: api.create(m.secret(), a, dry_run=True).status_code, 503)
        assert "rbac.countableKinds" in refusal(api.create(m.secret(), a), 503)
        (said,) = warnings(api.set_hard(unlisted, {"secrets": "2"}))
        assert said.startswith("cannot count secrets, so new ones are refused")
        process.stop()

        # Now with the entries that name the Service. It is deleted first, or the API server would
        # send our probe to its cluster address, which is not on this machine.
        service = m.manifest("v1", "Service", "quotatree", {"namespace": release.NAMESPACE})
        ok(api.delete(service))
        assert api.get(service) is None
        del env["QUOTATREE_WEBHOOK_URL"]
        start()
        eventually(lambda: "service" in api.get(m.WEBHOOKS)["webhooks"][0]["clientConfig"])
        client = api.get(m.WEBHOOKS)["webhooks"][0]["clientConfig"]
        assert (client["service"]["name"], client["service"]["port"]) == ("quotatree", 443)
        tls = ssl.create_default_context(cadata=base64.b64decode(client["caBundle"]).decode())
        with socket.create_connection(("127.0.0.1", ports["webhook"])) as plain:
            tls.wrap_socket(plain, server_hostname=f"quotatree.{release.NAMESPACE}.svc").close()
        assert api.writes_since(api.get(m.WEBHOOKS)) == 0
