"""What applying a manifest would add and remove, with what Kubernetes then creates for it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from quotatree.cli.plugin.inventory import Inventory
from quotatree.cluster import resources
from quotatree.cluster.kubectl import Kubectl
from quotatree.core import Json
from quotatree.core.costs import keys, pods
from quotatree.core.costs.charge import Charge
from quotatree.core.costs.pricing import charge_of
from quotatree.core.forecasts import workloads

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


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
        # A manifest that leaves the count to an autoscaler keeps the live one, unless the last
        # manifest stated it: then applying resets it.
        annotations = old["metadata"].get("annotations") or {} if old else {}
        stated_before = "replicas" in json.loads(annotations.get(_LAST_APPLIED, "{}")).get(
            "spec", ()
        )
        kept = {"replicas": old["spec"].get("replicas")} if old and not stated_before else {}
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
            existing = self._live(keys.VOLUME_CLAIMS, namespace)
            for template, count in workloads.missing_claims(manifest.name, spec, wanted, existing):
                yield Demand(
                    namespace, charge_of(keys.VOLUME_CLAIMS, self._claim(template, None)), count
                )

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
        if old:
            return workloads.with_class(claim, old["spec"].get("storageClassName"))
        classes = self._inventory.objects("storageclasses.storage.k8s.io") or ()
        return workloads.with_class(claim, workloads.default_class(classes))


def of_new_namespace(name: str) -> list[Demand]:
    """Every namespace gets the ConfigMap kube-root-ca.crt and the ServiceAccount default."""
    return [Demand(name, charge_of(kind, {}), 1) for kind in ("configmaps", "serviceaccounts")]
