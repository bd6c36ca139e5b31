"""How one cluster charges. Kubernetes' arithmetic has changed from version to version.

A feature that an older version lacks needs no rule here: its API server drops the fields. Feature
gates are taken to have their defaults.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from quotatree.core import Json

DEVICE_CLASSES = "deviceclasses.resource.k8s.io"
IMPLICIT_PREFIX = "deviceclass.resource.kubernetes.io/"  # Before a class, it names a resource.


@dataclass(frozen=True)
class Rules:
    """When this changes, every object must be priced again and every quota read again."""

    minor: int = 34
    # Each DeviceClass with its extendedResourceName, or with "" if it has none.
    device_classes: frozenset[tuple[str, str]] = frozenset()

    @property
    def pods_name_classes(self) -> bool:
        """Whether a pod is charged for a resource that names a DeviceClass."""
        return self.minor >= 35

    @property
    def claims_are_requests(self) -> bool:
        """Whether a ResourceClaim's devices also count as extended resources."""
        return self.minor >= 36

    @property
    def resizes_by_sums(self) -> bool:
        """Whether a resizing pod costs its largest sum, not the sum of each container's largest."""
        return self.minor >= 37

    @cached_property
    def keys_of_class(self) -> Mapping[str, tuple[str, ...]]:
        """The `requests.` keys under which a claim is charged for each DeviceClass."""
        return {
            name: tuple(f"requests.{each}" for each in (IMPLICIT_PREFIX + name, extended) if each)
            for name, extended in self.device_classes
            if self.claims_are_requests
        }

    @cached_property
    def claim_keys(self) -> frozenset[str]:
        return frozenset(key for keys in self.keys_of_class.values() for key in keys)


DEFAULT_RULES = Rules()
LATEST_RULES = Rules(37)


def read_rules(version: Json, device_classes: Iterable[Json] = ()) -> Rules:
    """Read the answer of `/version`, and the DeviceClasses if that version's charges use them."""
    # Feature gates follow the emulated version. Managed clusters write their minor as "34+".
    digits = re.match(r"[0-9]+", version.get("emulationMinor") or version.get("minor") or "")
    rules = Rules(int(digits[0])) if digits else DEFAULT_RULES
    if not rules.claims_are_requests:
        return rules
    named = (
        (each["metadata"]["name"], (each.get("spec") or {}).get("extendedResourceName") or "")
        for each in device_classes
    )
    return Rules(rules.minor, frozenset(named))
