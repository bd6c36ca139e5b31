"""Counts live objects, for totals that no status reports."""

from collections.abc import Collection

from quotatree.cluster.kubectl import Kubectl, in_parallel
from quotatree.cluster.resources import Resource
from quotatree.core import Json
from quotatree.core.costs.charge import Amounts, add
from quotatree.core.costs.pricing import charge_of
from quotatree.core.quotas.quota import Quota

_LISTED_ONE_BY_ONE = 16  # For more namespaces than this, one list of the whole cluster is quicker.


class Inventory:
    def __init__(self, kubectl: Kubectl) -> None:
        self._kubectl = kubectl
        self._served: dict[str, list[Json]] = {}
        self._lists: dict[tuple[str, str], list[Json] | None] = {}
        self._resources: dict[str, Resource | None] = {}

    def _served_at(self, api_version: str) -> list[Json]:
        if api_version not in self._served:
            found = self._kubectl.get(Resource(api_version, "").path().rstrip("/")) or {}
            self._served[api_version] = [
                r for r in found.get("resources", ()) if "/" not in r["name"]
            ]
        return self._served[api_version]

    def kind_of(self, obj: Json) -> str:
        """Return an object's kind as quota keys name it."""
        group = obj["apiVersion"].rpartition("/")[0]
        plural = next(
            r["name"] for r in self._served_at(obj["apiVersion"]) if r["kind"] == obj["kind"]
        )
        return f"{plural}.{group}".removesuffix(".")

    def _resource(self, kind: str) -> Resource | None:
        if kind not in self._resources:
            plural, _, group = kind.partition(".")
            versions = ["v1"]
            if group:
                versions = [
                    v["groupVersion"]
                    for v in (self._kubectl.get(f"/apis/{group}") or {}).get("versions", ())
                ]
            serving = (v for v in versions if any(r["name"] == plural for r in self._served_at(v)))
            self._resources[kind] = next((Resource(version, plural) for version in serving), None)
        return self._resources[kind]

    def objects(self, kind: str, namespace: str = "") -> list[Json] | None:
        """Return the objects in a namespace, or in all; None if the user may not list them."""
        if (kind, namespace) not in self._lists:
            resource = self._resource(kind)
            self._lists[kind, namespace] = (
                self._kubectl.items(resource.path(namespace)) if resource else []
            )
        return self._lists[kind, namespace]

    def objects_in(self, kind: str, namespaces: Collection[str]) -> list[Json] | None:
        if len(namespaces) > _LISTED_ONE_BY_ONE and (everywhere := self.objects(kind)) is not None:
            return [obj for obj in everywhere if obj["metadata"].get("namespace") in namespaces]
        self._resource(kind)
        lists = in_parallel(lambda namespace: self.objects(kind, namespace), namespaces)
        return None if None in lists else [obj for found in lists for obj in found or ()]

    def usage(self, quota: Quota, namespaces: Collection[str]) -> Amounts | None:
        """Return what these namespaces cost under a quota, or None if something is hidden."""
        total: Amounts = {}
        for kind in sorted(quota.kinds):
            found = self.objects_in(kind, namespaces)
            if found is None:
                return None
            add(total, quota.sum(charge_of(kind, obj) for obj in found))
        return total
