"""Reads live objects, and counts them for totals that no status reports."""

from collections.abc import Collection, Iterable
from contextlib import suppress

from quotatree.cli.plugin.kubectl import Kubectl, in_parallel
from quotatree.cluster.errors import SetupError
from quotatree.cluster.resources import Resource
from quotatree.core import Json
from quotatree.core.costs import keys
from quotatree.core.costs.charge import Amounts, add
from quotatree.core.costs.pricing import PRICED, charge_of
from quotatree.core.costs.quantity import ONE
from quotatree.core.costs.rules import Rules
from quotatree.core.quotas.quota import Quota

_LISTED_ONE_BY_ONE = 16  # For more namespaces than this, one list of the whole cluster is quicker.
# Every cluster serves these kinds in these versions, so it need not be asked where they are.
_BUILT_IN = {
    "v1": (
        "limitranges",
        "namespaces",
        "nodes",
        "persistentvolumeclaims",
        "pods",
        "replicationcontrollers",
        "resourcequotas",
        "secrets",
        "services",
    ),
    "apps/v1": ("daemonsets.apps", "deployments.apps", "replicasets.apps", "statefulsets.apps"),
    "autoscaling/v2": ("horizontalpodautoscalers.autoscaling",),
    "batch/v1": ("cronjobs.batch", "jobs.batch"),
}


class MissingRightError(SetupError):
    def __init__(self, verb: str, kind: str, namespace: str = "") -> None:
        where = f'in namespace "{namespace}"' if namespace else "at the cluster scope"
        super().__init__(f'you need "{verb}" on {kind} {where}')


class Inventory:
    def __init__(self, kubectl: Kubectl, rules: Rules) -> None:
        self._kubectl, self._rules = kubectl, rules
        self._served: dict[str, list[Json]] = {}
        self._lists: dict[tuple[str, str, bool], list[Json] | None] = {}
        self._resources: dict[str, Resource | None] = {
            kind: Resource(version, kind.partition(".")[0])
            for version, kinds in _BUILT_IN.items()
            for kind in kinds
        }

    def served_at(self, api_version: str) -> list[Json]:
        if api_version not in self._served:
            found = self._kubectl.get(Resource(api_version, "").path().rstrip("/")) or {}
            resources = found.get("resources", ())
            self._served[api_version] = [each for each in resources if "/" not in each["name"]]
        return self._served[api_version]

    def resource(self, kind: str) -> Resource | None:
        if kind not in self._resources:
            plural, _, group = kind.partition(".")
            versions = ["v1"]
            if group:
                found = (self._kubectl.get(f"/apis/{group}") or {}).get("versions", ())
                versions = [version["groupVersion"] for version in found]
            serving = (v for v in versions if any(r["name"] == plural for r in self.served_at(v)))
            self._resources[kind] = next((Resource(version, plural) for version in serving), None)
        return self._resources[kind]

    def objects(self, kind: str, namespace: str = "", *, brief: bool = False) -> list[Json] | None:
        """Return the objects in a namespace, or in all; None if the user may not list them.

        With `brief`, only their metadata is read.
        """
        if (kind, namespace, brief) not in self._lists:
            resource = self.resource(kind)
            found = resource and self._kubectl.items(resource.path(namespace), metadata_only=brief)
            self._lists[kind, namespace, brief] = found if resource else []
        return self._lists[kind, namespace, brief]

    def needed(self, kind: str, namespace: str) -> list[Json]:
        found = self.objects(kind, namespace)
        if found is None:
            raise MissingRightError("list", kind, namespace)
        return found

    def objects_in(
        self, kind: str, namespaces: Collection[str], *, brief: bool = False
    ) -> list[Json]:
        everywhere = (
            self.objects(kind, brief=brief) if len(namespaces) > _LISTED_ONE_BY_ONE else None
        )
        if everywhere is not None:
            return [obj for obj in everywhere if obj["metadata"].get("namespace") in namespaces]
        self.resource(kind)
        ordered = sorted(namespaces)
        lists = in_parallel(lambda name: self.objects(kind, name, brief=brief), ordered)
        if None in lists:
            raise MissingRightError("list", kind, ordered[lists.index(None)])
        return [obj for found in lists for obj in found or ()]

    def read_ahead(self, kinds: Iterable[str], namespaces: Collection[str]) -> None:
        """Read several kinds at once. A missing right is told when its kind is asked for."""

        def read(kind: str) -> None:
            with suppress(MissingRightError):
                self.objects_in(kind, namespaces)

        in_parallel(read, kinds)

    def by_namespace(self, kind: str, namespaces: Collection[str]) -> dict[str, list[Json]]:
        found: dict[str, list[Json]] = {name: [] for name in namespaces}
        for obj in self.objects_in(kind, found):
            found[obj["metadata"]["namespace"]].append(obj)
        return found

    def usage(self, quota: Quota, namespaces: Collection[str]) -> Amounts:
        """Return what these namespaces cost under a quota."""
        total: Amounts = {}
        kinds = {kind for limit in quota.counted for kind in limit.kinds}
        for kind in sorted(kinds - {keys.NAMESPACES}):
            found = self.objects_in(kind, namespaces, brief=kind not in PRICED)
            add(total, quota.sum(charge_of(kind, obj, self._rules) for obj in found))
        if keys.NAMESPACES in kinds:
            add(total, {keys.NAMESPACE_COUNT: ONE * len(namespaces)})
        return total
