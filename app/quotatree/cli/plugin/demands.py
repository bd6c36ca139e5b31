"""What applying a manifest would add and remove, with what Kubernetes then creates for it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from quotatree.cli.plugin.inventory import Inventory
from quotatree.cluster import resources
from quotatree.cluster.kubectl import Kubectl
from quotatree.core import Json, keys, pods, workloads
from quotatree.core.charge import Charge
from quotatree.core.charges import STORAGE_CLASS_ANNOTATION, charge_of

_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"


class HiddenError(Exception):
    """The user may not read something that the sum depends on."""


class Manifest(NamedTuple):
    kind: str
    obj: Json

    @property
    def namespace(self) -> str:
        return str(self.obj["metadata"].get("namespace", ""))

    @property
    def name(self) -> str:
        return str(self.obj["metadata"].get("name", ""))

    def __str__(self) -> str:
        where = f" in {self.namespace}" if self.namespace else ""
        return f"{self.obj['kind']} {self.name or self.obj['metadata'].get('generateName')}{where}"


class Demand(NamedTuple):
    namespace: str
    charge: Charge
    times: int  # Negative for what the manifest replaces.
    unspecified: Mapping[str, list[str]] = {}


class Demands:
    def __init__(
        self, kubectl: Kubectl, inventory: Inventory, manifests: Sequence[Manifest]
    ) -> None:
        self._kubectl, self._inventory, self._manifests = kubectl, inventory, manifests

    def _live(self, kind: str, namespace: str) -> dict[str, Json]:
        found = self._inventory.objects(kind, namespace)
        if found is None:
            raise HiddenError(f'you may not list {kind} in "{namespace}"')
        return {obj["metadata"]["name"]: obj for obj in found}

    def of(self, manifest: Manifest, limited: frozenset[str]) -> Iterator[Demand]:
        """`limited` holds the kinds that some quota over the manifest's namespace counts."""
        kind, obj, namespace = manifest.kind, manifest.obj, manifest.namespace
        if kind in limited:
            old = self._live(kind, namespace).get(manifest.name)
            if kind == keys.PODS:
                if old is None:  # Applying cannot change what a pod costs.
                    yield self._pods(namespace, obj["spec"], 1)
            else:
                new = self._claim(obj, old) if kind == keys.VOLUME_CLAIMS else obj
                yield Demand(namespace, charge_of(kind, new), 1)
                if old:
                    yield Demand(namespace, charge_of(kind, old), -1)
        if kind in workloads.KINDS and limited & {
            keys.PODS,
            keys.VOLUME_CLAIMS,
            "replicasets.apps",
        }:
            yield from self._workload(manifest, limited)

    def _workload(self, manifest: Manifest, limited: frozenset[str]) -> Iterator[Demand]:
        kind, namespace = manifest.kind, manifest.namespace
        old = self._live(kind, namespace).get(manifest.name)
        # Where a manifest leaves the count to an autoscaler, applying it keeps the live one.
        kept = {"replicas": old["spec"].get("replicas")} if old else {}
        spec = kept | manifest.obj["spec"]
        wanted = workloads.wanted_pods(kind, {"spec": spec, "status": (old or {}).get("status")})
        if keys.PODS in limited:
            yield self._pods(namespace, spec["template"]["spec"], wanted)
            if old:
                path, selector = resources.PODS.path(namespace), workloads.pod_selector(old)
                running = self._kubectl.items(path, labelSelector=selector)
                if running is None:
                    raise HiddenError(f'you may not list pods in "{namespace}"')
                yield from (
                    Demand(namespace, charge, -1) for charge in workloads.live_charges(running)
                )
        if kind == "deployments.apps" and old is None:
            yield Demand(namespace, charge_of("replicasets.apps", {}), 1)
        if keys.VOLUME_CLAIMS in limited:
            first = (spec.get("ordinals") or {}).get("start", 0)
            for template in spec.get("volumeClaimTemplates") or ():
                prefix = f"{template['metadata']['name']}-{manifest.name}-"
                claims = self._live(keys.VOLUME_CLAIMS, namespace)
                ordinals = (name.removeprefix(prefix) for name in claims if name.startswith(prefix))
                existing = sum(n.isdecimal() and first <= int(n) < first + wanted for n in ordinals)
                charge = charge_of(keys.VOLUME_CLAIMS, self._claim(template, None))
                yield Demand(namespace, charge, wanted - existing)

    def _pods(self, namespace: str, spec: Json, times: int) -> Demand:
        ranges = self._live("limitranges", namespace) | {
            manifest.name: manifest.obj
            for manifest in self._manifests
            if (manifest.kind, manifest.namespace) == ("limitranges", namespace)
        }
        pod = workloads.defaulted_pod(spec, ranges.values())
        return Demand(
            namespace, pods.pod_charge(pod), times, pods.unspecified(pod) if times else {}
        )

    def _claim(self, claim: Json, old: Json | None) -> Json:
        """Fill in the storage class that the claim has, or would get by default."""
        spec, annotations = claim["spec"], claim["metadata"].get("annotations") or {}
        if spec.get("storageClassName") is not None or STORAGE_CLASS_ANNOTATION in annotations:
            return claim
        if old:
            return claim | {
                "spec": spec | {"storageClassName": old["spec"].get("storageClassName")}
            }
        classes = (
            found["metadata"]
            for found in self._inventory.objects("storageclasses.storage.k8s.io") or ()
        )
        defaults = [
            found
            for found in classes
            if (found.get("annotations") or {}).get(_DEFAULT_CLASS) == "true"
        ]
        newest: Json = max(defaults, key=lambda found: found["creationTimestamp"], default={})
        return claim | {"spec": spec | {"storageClassName": newest.get("name")}}


def of_new_namespace(name: str) -> list[Demand]:
    """Every namespace gets the ConfigMap kube-root-ca.crt and the ServiceAccount default."""
    return [Demand(name, charge_of(kind, {}), 1) for kind in ("configmaps", "serviceaccounts")]
