import pytest

from tests.support import manifests as m
from tests.support.api import eventually, ok, refusal, warnings
from tests.support.workloads import count, failed_creates, play_kubelet

pytestmark = pytest.mark.usefixtures("tidy")

CAREFUL = {"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 3}}


def full_tree(api, in_root=False):
    quota, org, a, _ = api.tree({"cpu": "3"}, surge={"cpu": "1"})
    namespace = org if in_root else a
    deployment = api.make(
        m.workload(replicas=3, requests={"cpu": "1"}, strategy=CAREFUL), namespace
    )
    eventually(lambda: len(play_kubelet(api, namespace)), 3)
    api.used_becomes(quota, {"cpu": "3"})
    return quota, namespace, deployment


def update(api, deployment, cpu="1"):
    containers = [m.container(requests={"cpu": cpu}) | {"image": "next"}]
    return api.patch(deployment, {"spec": {"template": {"spec": {"containers": containers}}}})


@pytest.mark.parametrize("in_root", [False, True], ids=["in a child", "beside the mirror"])
def test_a_deployment_rolls_in_a_full_tree_within_the_surge(api, in_root):
    _, namespace, deployment = full_tree(api, in_root)
    answer = update(api, deployment)
    assert "stall" not in " ".join(warnings(answer))

    def images():
        return [pod["spec"]["containers"][0]["image"] for pod in play_kubelet(api, namespace)]

    eventually(images, ["next"] * 3, seconds=90)
    total = peak = 3
    version = answer.json()["metadata"]["resourceVersion"]
    for event in api.history(f"/api/v1/namespaces/{namespace}/pods", version):
        total += {"ADDED": 1, "DELETED": -1}.get(event["type"], 0)
        peak = max(peak, total)
    assert peak == 4


def test_use_within_the_surge_is_not_over_the_limit(api):
    quota, _, deployment = full_tree(api)
    ok(update(api, deployment))
    api.used_becomes(quota, {"cpu": "4"})
    assert api.status(quota)["state"] == "Enforcing"
    api.ready(ok(api.set_hard(quota, {"cpu": "2"})))
    assert api.status(quota)["state"] == "OverLimit"


def test_nothing_else_gets_that_room(api):
    _, namespace, deployment = full_tree(api)
    forged = m.pod(requests={"cpu": "1"})
    forged["metadata"]["ownerReferences"] = api.list("pods", namespace)[0]["metadata"][
        "ownerReferences"
    ]
    for pod in (m.pod(requests={"cpu": "1"}), forged):
        refusal(api.create(pod, namespace))
    api.make(m.workload("Job", requests={"cpu": "1"}, name="job"), namespace)
    ok(api.patch(deployment, {"spec": {"replicas": 4}}))
    for name in ('"job-', '"web-'):
        eventually(lambda n=name: any(n in said for said in failed_creates(api, namespace)))
    ok(update(api, deployment))
    over = "the finished rollout would be cpu=1 over"
    eventually(lambda: any(over in said for said in failed_creates(api, namespace)))
    refusal(api.create(forged, namespace))
    assert count(api, "pods", namespace) == 3
