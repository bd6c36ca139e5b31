"""A native ResourceQuota on the real API server is the oracle for every sum and verdict."""

import random
import re

import pytest

from quotatree.core.costs.quantity import QuantityError, parse
from tests.support import manifests as m
from tests.support.api import eventually, ok, unique

GOLD = "gold.storageclass.storage.k8s.io"
UNSCOPED = {
    "count/pods": "40",
    "pods": "30",
    "requests.ephemeral-storage": "9Gi",
    "limits.ephemeral-storage": "20G",
    "hugepages-2Mi": "40Mi",
    "requests.example.com/gpu": "9",
    "services": "14",
    "services.nodeports": "9",
    "services.loadbalancers": "4",
    "persistentvolumeclaims": "14",
    "requests.storage": "12Gi",
    f"{GOLD}/requests.storage": "4Gi",
    f"{GOLD}/persistentvolumeclaims": "4",
}


def quota_specs(modern):
    compute = {"cpu": "9", "limits.cpu": "30", "requests.memory": "6Gi", "limits.memory": "16Gi"}
    yield UNSCOPED | ({"gpu.deviceclass.resource.k8s.io/devices": "70"} if modern else {}), {}
    yield compute, {"scopes": ["NotBestEffort", "NotTerminating"]}
    yield {"pods": "3"}, {"scopes": ["BestEffort"]}
    yield {"pods": "7"}, {"scopes": ["Terminating"]}
    yield {"pods": "4"}, {"scopes": ["CrossNamespacePodAffinity"]}
    yield (
        {"pods": "6", "memory": "3Gi"},
        {"scopeSelector": m.selector("PriorityClass", "In", "high")},
    )
    yield {"pods": "22"}, {"scopeSelector": m.selector("PriorityClass", "NotIn", "high")}
    yield {"pods": "15"}, {"scopeSelector": m.selector("PriorityClass", "DoesNotExist")}
    yield {"pods": "15"}, {"scopes": ["PriorityClass"]}
    if modern:
        yield (
            {"requests.storage": "3Gi"},
            {"scopeSelector": m.selector("VolumeAttributesClass", "In", "fast")},
        )


def random_container(dice, name, bare):
    if bare or dice.random() < 0.04:
        return m.container(name)
    requests = {
        "cpu": dice.choice(["0", "1500u", "100m", "0.25", "1"]),
        "memory": dice.choice(["64Mi", "100M", "0.1Gi"]),
    }
    limits = {"cpu": dice.choice(["1", "1.5"]), "memory": dice.choice(["256Mi", "1G"])}
    for key, value in (
        ("ephemeral-storage", "1Gi"),
        ("hugepages-2Mi", "4Mi"),
        ("example.com/gpu", "1"),
    ):
        if dice.random() < 0.2:
            limits[key] = value
    return m.container(name, requests if dice.random() < 0.8 else None, limits)


def random_pod(dice, modern):
    bare = dice.random() < 0.2
    spec = {
        "containers": [random_container(dice, f"c{n}", bare) for n in range(dice.randint(1, 2))]
    }
    spec["initContainers"] = [
        random_container(dice, f"i{n}", bare) | dice.choice([{}, {"restartPolicy": "Always"}])
        for n in range(dice.choice([0, 0, 1, 3]))
    ]
    term = {
        "topologyKey": "zone",
        **dice.choice([{}, {"namespaces": ["x"]}, {"namespaceSelector": {}}]),
    }
    optional = {
        "activeDeadlineSeconds": 600,
        "priorityClassName": dice.choice(["high", "low"]),
        "runtimeClassName": "heavy",
        "affinity": {
            "podAntiAffinity": {
                "preferredDuringSchedulingIgnoredDuringExecution": [
                    {"weight": 1, "podAffinityTerm": term}
                ]
            }
        },
    }
    spec |= {field: value for field, value in optional.items() if dice.random() < 0.3}
    if modern and bare and dice.random() < 0.5:
        spec["resources"] = dice.choice(
            [{"limits": {"cpu": "2", "memory": "1Gi"}}, {"requests": {"cpu": "1"}}]
        )
    return m.manifest("v1", "Pod", spec=spec)


def random_service(dice, modern):
    kind = dice.choice(["ClusterIP", "NodePort", "LoadBalancer"])
    unallocated = (
        {"allocateLoadBalancerNodePorts": False}
        if kind == "LoadBalancer" and dice.random() < 0.5
        else {}
    )
    return m.service(kind, dice.randint(1, 3), **unallocated)


def random_claim(dice, modern):
    claim = m.claim(
        dice.choice(["1Gi", "1.5G", "0.1Gi", "1500m"]),
        storageClassName=dice.choice([None, "gold", "tin"]),
    )
    if modern and dice.random() < 0.4:
        claim["spec"]["volumeAttributesClassName"] = dice.choice(["fast", "slow"])
    if not claim["spec"]["storageClassName"] and dice.random() < 0.5:
        claim["metadata"]["annotations"] = {"volume.beta.kubernetes.io/storage-class": "gold"}
    return claim


def random_device_claim(dice, modern):
    def devices():
        mode = dice.choice([{"allocationMode": "All"}, {}, {"count": 2}, {"count": 5}])
        return {"deviceClassName": dice.choice(["gpu", "gpu", "nic"]), **mode}

    alternatives = {"firstAvailable": [{"name": name, **devices()} for name in "ab"]}
    requests = [
        {"name": name, **dice.choice([{"exactly": devices()}, alternatives])} for name in "xy"
    ]
    return m.manifest(
        "resource.k8s.io/v1", "ResourceClaim", spec={"devices": {"requests": requests}}
    )


def random_update(dice, obj):
    """Return a patch and its subresource."""
    if obj["kind"] == "Service":
        return {"spec": {"type": dice.choice(["NodePort", "LoadBalancer"])}}, ""
    return {"status": {"phase": dice.choice(["Succeeded", "Failed", "Running"])}}, "/status"


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_same_usage_and_verdicts_as_a_native_quota(api, modern, seed):
    dice = random.Random(seed)
    for name, value in (("high", 100), ("low", 1)):
        ok(api.apply(m.manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value)))
    overhead = {"podFixed": {"cpu": "250m", "memory": "120Mi"}}
    ok(
        api.apply(
            m.manifest(
                "node.k8s.io/v1", "RuntimeClass", "heavy", handler="heavy", overhead=overhead
            )
        )
    )
    native, org = api.namespace("native"), api.namespace("org")
    child = api.namespace(parent=org)
    pairs = [
        (
            api.native(native, hard, name=f"q{n}", **scope),
            api.make(m.hrq(hard, f"q{n}", **scope), org),
        )
        for n, (hard, scope) in enumerate(quota_specs(modern))
    ]
    for _, ours in pairs:
        api.ready(ours)

    def differences():
        totals = [
            [{k: parse(v) for k, v in api.status(quota)["used"].items()} for quota in pair]
            for pair in pairs
        ]
        return [(theirs, ours) for theirs, ours in totals if theirs != ours]

    makers = [random_pod] * 4 + [random_service, random_claim] + [random_device_claim] * modern
    existing, refused = [], 0
    for step in range(120):
        if changeable := step % 12 == 11 and [
            obj for obj in existing if obj["kind"] in ("Pod", "Service")
        ]:
            obj = dice.choice(changeable)
            existing.remove(obj)
            twins = [
                obj | {"metadata": obj["metadata"] | {"namespace": name}}
                for name in (native, child)
            ]
            patch = random_update(dice, obj) if dice.random() < 0.7 else None
            theirs, ours = (
                api.patch(twin, *patch) if patch else api.delete(twin) for twin in twins
            )
            eventually(differences, [])
        else:
            obj = dice.choice(makers)(dice, modern)
            theirs, ours = api.create(obj, native), api.create(obj, child)
            existing += [obj] * theirs.is_success
        assert theirs.status_code == ours.status_code, (obj, theirs.text, ours.text)
        assert theirs.status_code in (200, 201, 403), theirs.text
        if theirs.status_code == 403:
            refused += 1
            name, words = re.search(r"quota: (q\d+)[,:] (.*)", theirs.json()["message"]).groups()
            assert (
                f'"{name}", {words.partition("=")[0]}' in ours.json()["message"]
                or "must specify" in ours.text
            )
    eventually(differences, [])
    assert 20 < refused < 100


def random_spec(dice):
    keys = [
        "cpu",
        "pods",
        "count/pods",
        "requests.storage",
        "limits.ephemeral-storage",
        "hugepages-1Gi",
    ]
    odd = [
        "gpu",
        "pvc",
        "a/b/c",
        "Bad_Domain/x",
        "example.com/x",
        "requests.example.com/x",
        "limits.hugepages-1Gi",
        "storage",
    ]
    scopes = [
        "BestEffort",
        "NotBestEffort",
        "Terminating",
        "NotTerminating",
        "PriorityClass",
        "CrossNamespacePodAffinity",
        "Other",
    ]
    values = ["1", "2k", 3, "0", 1.5, "100m", "-1", "1K"]
    spec = {
        "hard": {
            dice.choice(keys * 4 + odd): dice.choice(values[:4] * 2 + values)
            for _ in range(dice.randint(0, 2))
        }
    }
    if dice.random() < 0.3:
        spec["scopes"] = dice.sample(scopes, dice.randint(1, 2))
    if dice.random() < 0.3:
        operator = dice.choice(["Exists", "Exists", "In", "NotIn", "DoesNotExist", "Is"])
        spec["scopeSelector"] = m.selector(
            dice.choice([*scopes, *["PriorityClass"] * 4]), operator, *["x"] * dice.randint(0, 1)
        )
    return spec


def test_the_same_manifests_are_valid(api):
    dice, home, valid = random.Random(1), api.namespace(), 0
    for _ in range(400):
        spec = random_spec(dice)
        theirs, ours = (
            api.create(make(**spec), home, dry_run=True) for make in (m.resource_quota, m.hrq)
        )
        assert theirs.is_success == ours.is_success, (spec, theirs.text, ours.text)
        valid += ours.is_success
    assert 100 < valid < 300


def random_quantity(dice):
    if dice.random() < 0.4:
        return "".join(dice.choices("0123456789...+-eEiinumkKMGTP ", k=dice.randint(0, 4)))
    whole, fraction = (str(dice.getrandbits(dice.choice([1, 8, 40, 80]))) for _ in range(2))
    number = dice.choice(
        [whole, f"{whole}.{fraction}", f".{fraction}", f"00{whole}.", f"+{whole}", ""]
    )
    suffixes = [
        "",
        *"numkMGTPE",
        "Ki",
        "Mi",
        "Gi",
        "Ti",
        "Pi",
        "Ei",
        f"e{dice.randint(-30, 30)}",
        f"E+{dice.randint(0, 9)}",
    ]
    return number + dice.choice(suffixes)


def test_quantities_parse_as_the_api_server_parses_them(admin):
    dice, valid = random.Random(1), 0
    for _ in range(1500):
        text = random_quantity(dice)
        answer = admin.create(
            m.resource_quota({"cpu": text}, unique("q")), "kube-system", dry_run=True
        )
        try:
            ours = parse(text)
        except QuantityError:
            ours = -1
        assert answer.is_success == (ours >= 0), (text, answer.text)
        # From 10^21 up, the API server drops the suffix when it prints what it has parsed.
        if 0 <= ours < 10**24:
            valid += 1
            assert parse(answer.json()["spec"]["hard"]["cpu"]) == ours, text
    assert valid > 500
