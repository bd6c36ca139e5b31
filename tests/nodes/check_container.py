"""The image, as a kubelet runs it: what is in it, and how its first process takes SIGTERM."""

from concurrent.futures import ThreadPoolExecutor

from quotatree.core import names
from quotatree.sandbox.release import NAMESPACE
from tests.nodes.creates import HARD
from tests.support import manifests as m
from tests.support.api import eventually, ok

# Seconds after Python is launched. A start takes about two. Before that, `env` needs a millisecond
# or two to load, in which the kernel drops a signal to any container's first process.
_MOMENTS = (0, 0.05, 0.2, 0.5, 0.8, 1.1, 1.5, 2.5)
# A node sees only its own processes, and in this test only one of them is ours. It is frozen so
# that the Lease can be read at the very moment of the signal.
_FREEZE = """
until pid=$(pgrep --full '^[^ ]+/python[^ ]* [^ ]+ serve '); do :; done
sleep "$1"
kill -STOP "$pid"
echo "$pid"
"""
_STOP_SECONDS = 30  # As the kubelet allows.
_LEASES = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases"


def test_the_image_has_its_own_user_bytecode_and_nothing_to_write(installation, cluster, api):
    installation.install()

    def inside(*command):
        pod = (f"--namespace={NAMESPACE}", f"deployment/{names.APP}")
        return cluster.must("kubectl", "exec", *pod, "--", *command).strip()

    assert inside("id", "-u") == "65532"
    assert inside("cat", "/proc/1/comm") == "quotatree"
    assert inside("find", "/opt/quotatree", "-name", "totals.*.pyc")
    assert inside("find", "/opt", "/usr", "/tmp", "/var/tmp", "-writable", "!", "-type", "l") == ""
    assert inside("find", "/opt", "/usr", "-user", "65532") == ""
    installation.assert_enforcing(api.tree(HARD)[2])


def test_it_works_as_a_user_that_openshift_might_assign_and_on_fargates_port(installation, api):
    # OpenShift's are above a billion, but these nodes have only 65,536 users.
    installation.install("--set=runAsUser=54321", "--set=ports.webhook=10260")
    installation.assert_enforcing(api.tree(HARD)[2])


def test_sigterm_at_any_moment_of_starting_ends_it_cleanly(installation, cluster, api):
    installation.install("--set=replicas=0")
    deployment = api.get(m.manifest("apps/v1", "Deployment", names.APP), NAMESPACE)
    template, node = deployment["spec"]["template"], cluster.nodes["n1"]
    spec = template["spec"] | {"nodeName": node.name, "restartPolicy": "Never"}

    def stop_at(moment):
        """Return the exit code, and whether the replica took the Lease after the signal."""
        with ThreadPoolExecutor(1) as pool:
            frozen = pool.submit(node.run, "timeout", 60, "sh", "-ec", _FREEZE, "-", moment)
            pod = api.make(
                m.manifest("v1", "Pod", None, template["metadata"], spec=spec), NAMESPACE
            )
            pid = frozen.result()
        name = pod["metadata"]["name"]
        led_before = installation.holder().startswith(f"{name}_")
        version = ok(api.http.get(_LEASES))["metadata"]["resourceVersion"]
        node.run("sh", "-ec", f"kill -TERM {pid}; kill -CONT {pid}")

        def exit_code():
            (status,) = api.get(pod)["status"].get("containerStatuses", [{"state": {}}])
            return status["state"].get("terminated", {}).get("exitCode")

        ignored = f"SIGTERM after {moment} s was ignored"
        eventually(lambda: ignored if exit_code() is None else None, None, _STOP_SECONDS)
        writes = (event["object"]["spec"] for event in api.history(_LEASES, version))
        led_after = any(w.get("holderIdentity", "").startswith(f"{name}_") for w in writes)
        return exit_code(), led_after and not led_before

    for moment in _MOMENTS:
        code, took_the_lease = stop_at(moment)
        assert (code, took_the_lease) == (0, False), f"SIGTERM after {moment} s"
