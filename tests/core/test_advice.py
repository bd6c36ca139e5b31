import pytest

from quotatree.core import names
from quotatree.core.quotas import advice
from quotatree.core.quotas.reading import read_quota
from quotatree.core.quotas.validation import problem_with_limit
from tests.support import manifests as m

COUNTABLE = {
    "pods",
    "deployments.apps",
    "ingresses.networking.k8s.io",
    "persistentvolumeclaims",
    "events",
}


def idle(hard, **spec):
    return list(advice.idle_keys(read_quota(names.HRQS, m.hrq(hard, **spec)), COUNTABLE))


@pytest.mark.parametrize(
    ("key", "better"),
    [
        ("nvidia.com/gpu", "requests.nvidia.com/gpu"),
        ("limits.nvidia.com/gpu", "requests.nvidia.com/gpu"),
        ("requests/cpu", "requests.cpu"),
        ("count/pvc", "count/persistentvolumeclaims"),
        ("counts/pods", "count/pods"),
        ("count/deployments", "count/deployments.apps"),
        ("count/Deployment.apps", "count/deployments.apps"),
        ("count/ingress", "count/ingresses.networking.k8s.io"),
        (
            "gold.storageclass.storage.k8s.io/storage",
            "gold.storageclass.storage.k8s.io/requests.storage",
        ),
        ("gpu.deviceclass.resource.k8s.io/device", "gpu.deviceclass.resource.k8s.io/devices"),
    ],
)
def test_an_idle_key_comes_with_the_right_one(key, better):
    (warning,) = idle({key: "1"})
    assert warning.startswith(key)
    assert warning.endswith(f"did you mean {better}?")


@pytest.mark.parametrize(
    ("key", "better"),
    [
        ("requests.gpu", "requests.nvidia.com/gpu"),
        ("limits.storage", "requests.storage"),
        ("pvc", "persistentvolumeclaims"),
        ("deploy", "count/deployments.apps"),
        ("limits.hugepages-2Mi", "requests.hugepages-SIZE"),
        ("limit.memory", "limits.memory"),
    ],
)
def test_an_invalid_key_comes_with_the_right_one(key, better):
    assert problem_with_limit(key, "1").endswith(f"did you mean {better}?")


def test_events_and_keys_outside_the_scope_are_idle():
    assert "leaves Events out" in idle({"count/events": "1"})[0]
    assert idle({"count/namespaces": "1"}) == []
    assert "under these scopes" in idle({"count/deployments.apps": "1"}, scopes=["BestEffort"])[0]


def test_keys_that_count_get_no_warning():
    keys = ("cpu", "hugepages-2Mi", "requests.nvidia.com/gpu", "count/pods", "requests.storage")
    assert idle(dict.fromkeys(keys, "1")) == []
