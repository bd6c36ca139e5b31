"""The keys of `spec.hard`: which mean the same, and which kind of object each one counts.

A *kind* is named as in a `count/` key: `pods`, `jobs.batch`.
"""

import re
from functools import lru_cache

from quotatree.core.costs import quantity

PODS = "pods"
SERVICES = "services"
VOLUME_CLAIMS = "persistentvolumeclaims"
DEVICE_CLAIMS = "resourceclaims.resource.k8s.io"
RESOURCE_QUOTAS = "resourcequotas"
NAMESPACES = "namespaces"

STORAGE_CLASS = ".storageclass.storage.k8s.io/"
DEVICE_CLASS = ".deviceclass.resource.k8s.io/devices"
EVENTS = frozenset({"events", "events.events.k8s.io"})
NEVER_COUNTED = EVENTS | {NAMESPACES}

COMPUTE = ("cpu", "memory", "ephemeral-storage")
_BARE_COUNTS = (
    SERVICES,
    VOLUME_CLAIMS,
    RESOURCE_QUOTAS,
    "configmaps",
    "secrets",
    "replicationcontrollers",
)
_SERVICE_KEYS = ("services.nodeports", "services.loadbalancers")
_POD_KEYS = (PODS, *(f"{side}.{name}" for side in ("requests", "limits") for name in COMPUTE))
WHOLE_NUMBERS = frozenset({PODS, *_BARE_COUNTS, *_SERVICE_KEYS})
STANDARD = WHOLE_NUMBERS | {*COMPUTE, *_POD_KEYS, "requests.storage"}

# kubectl's, for suggesting the right key. No key accepts them, but for `pvc` in a ProjectQuota.
SHORT_NAMES = {
    "cm": "configmaps",
    "deploy": "deployments.apps",
    "po": PODS,
    "pvc": VOLUME_CLAIMS,
    "sts": "statefulsets.apps",
    "svc": SERVICES,
}

_NAME = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_DOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")


def is_qualified(key: str) -> bool:
    """Whether the key has the form of a label key, `[DOMAIN/]NAME`."""
    domain, slash, name = key.rpartition("/")
    if slash and not (len(domain) <= 253 and _DOMAIN.fullmatch(domain)):
        return False
    return _NAME.fullmatch(name) is not None


def is_standard(key: str) -> bool:
    return key in STANDARD or key.startswith(("hugepages-", "requests.hugepages-"))


def is_extended(name: str) -> bool:
    """Whether a container's resource is a vendor's, such as `nvidia.com/gpu`."""
    return "/" in name and "kubernetes.io/" not in name and not name.startswith("requests.")


def canonical(key: str) -> str:
    """Return the one spelling that charges use for a key and its aliases."""
    if key in COMPUTE or (key.startswith("hugepages-") and "/" not in key):
        return f"requests.{key}"
    return f"count/{key}" if key in _BARE_COUNTS else key


def allocation(key: str) -> str:
    """Return the key under which a ResourceQuota's `spec.hard[key]` is charged to a project."""
    return f"hard:{canonical(key)}"


@lru_cache(maxsize=4096)
def kind_counted_by(key: str) -> str | None:
    """Return the kind whose objects are charged under a key, or None if none ever is."""
    key = canonical(key)
    if key.startswith("count/"):
        kind = key.removeprefix("count/")
        return None if kind in NEVER_COUNTED else kind
    if key in _SERVICE_KEYS:
        return SERVICES
    if key == "requests.storage" or key.endswith(
        (f"{STORAGE_CLASS}requests.storage", f"{STORAGE_CLASS}{VOLUME_CLAIMS}")
    ):
        return VOLUME_CLAIMS
    if key.endswith(DEVICE_CLASS):
        return DEVICE_CLAIMS
    if key in _POD_KEYS or key.startswith("requests.hugepages-"):
        return PODS
    if key.startswith("requests.") and is_extended(key.removeprefix("requests.")):
        return PODS
    return None


def render(key: str, amount: int) -> str:
    """Write an amount of a key as a person would: bytes may take a binary suffix."""
    in_bytes = key.endswith(("memory", "storage")) or "hugepages-" in key
    return quantity.render(amount, binary=in_bytes)
