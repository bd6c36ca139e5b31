"""The namespaces and quotas that the user may read, and a record of what they may not."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from urllib.parse import quote

from quotatree.cluster import resources
from quotatree.cluster.errors import ApiError, SetupError
from quotatree.cluster.kubectl import Kubectl, in_parallel
from quotatree.core import Json, names
from quotatree.core.costs import keys, scopes
from quotatree.core.costs.quantity import parse
from quotatree.core.ledger.placement import Placement, is_namespace_name, placement_of
from quotatree.core.ledger.totals import Ledger
from quotatree.core.quotas.quota import Limit, Quota, QuotaId
from quotatree.core.quotas.reading import read_quota

_TREE_KINDS = (names.HRQS, names.HNC_HRQS)


@dataclass(frozen=True)
class Reported:
    """A quota with the totals that its status reports."""

    quota: Quota
    used: Mapping[str, int]  # By the key in charges. Absent while unknown.
    status: Json

    def row(self, limit: Limit) -> Json:
        used = self.used.get(limit.key)
        return {
            "quota": self.quota.label,
            "key": limit.written,
            "hard": limit.show(limit.hard),
            "used": None if used is None else limit.show(used),
            "left": None if used is None else limit.show(max(0, limit.hard - used)),
            "percent": None if used is None else used * 100 // limit.hard if limit.hard else 100,
            "scopes": scopes.describe(self.quota.scope),
            "enforcing": self.quota.enforcing,
        }

    def troubles(self) -> list[str]:
        label = self.quota.label
        if not self.status:
            return [f"{label} has no status yet, so its use is unknown"]
        return [
            f"{label} is not Ready: {condition.get('message')}"
            for condition in self.status.get("conditions") or ()
            if condition.get("type") == "Ready" and condition.get("status") != "True"
        ] + [
            f'"{name}" is excluded from quotatree, so its label does not put it under {label}'
            for name in self.status.get("excludedNamespaces") or ()
        ]


def reported_by(quota: Quota, manifest: Json) -> Reported:
    status = manifest.get("status") or {}
    used = status.get("used") or {}
    return Reported(
        quota, {x.key: parse(used[x.written]) for x in quota.limits if x.written in used}, status
    )


class View:
    """The ledger here holds no objects. It says which quota covers which namespace."""

    def __init__(self, kubectl: Kubectl) -> None:
        self.kubectl = kubectl
        self.ledger = Ledger()
        self.namespaces: dict[str, Json] = {}
        self.reports: dict[QuotaId, Reported] = {}
        self.unreadable: set[str] = set()  # Namespaces that the user may not get.
        self.hidden: set[str] = set()  # Namespaces whose HRQs the user may not list.
        self._looked_at: set[str] = set()
        kinds = [
            resources.NAMESPACES,
            *map(resources.QUOTAS.__getitem__, (names.PROJECT_QUOTAS, *_TREE_KINDS)),
        ]
        namespaces, projects, *trees = in_parallel(lambda kind: kubectl.items(kind.path()), kinds)
        self.sees_all_namespaces, self.sees_projects = namespaces is not None, projects is not None
        self._listed_in_each = [
            kind for kind, found in zip(_TREE_KINDS, trees, strict=True) if found is None
        ]
        labels = ((quota.get("status") or {}).get("projectLabel") for quota in projects or ())
        self.project_label = next(filter(None, labels), names.DEFAULT_PROJECT_LABEL)
        for namespace in namespaces or ():
            self.put_namespace(namespace)
        for kind, found in zip(
            (names.PROJECT_QUOTAS, *_TREE_KINDS), (projects, *trees), strict=True
        ):
            for manifest in found or ():
                self.put_quota(kind, manifest)

    def put_namespace(self, namespace: Json) -> None:
        name = namespace["metadata"]["name"]
        self.namespaces[name] = namespace
        self.ledger.observe_namespace(name, "", 0, placement_of(namespace, self.project_label))

    def put_quota(self, kind: str, manifest: Json) -> None:
        quota = read_quota(kind, manifest, self.project_label)
        self.reports[quota.id] = reported_by(quota, manifest)
        self.ledger.put_quota(quota)
        for name in self.reports[quota.id].status.get("excludedNamespaces") or ():
            self.ledger.observe_namespace(name, "", 0, Placement())

    def read_project(self, name: str) -> bool:
        """Return whether the project's caps can be seen. A tenant may get just its own by name."""
        if self.sees_projects:
            return True
        try:
            found = self.kubectl.get(
                resources.QUOTAS[names.PROJECT_QUOTAS].path(name=quote(name, safe=""))
            )
        except ApiError as error:
            if error.code != 403:
                raise
            return False
        if found:
            self.put_quota(names.PROJECT_QUOTAS, found)
        return found is not None

    def look_up(self, name: str, *, must_exist: bool = True) -> list[str]:
        """Read a namespace, its ancestors and their quotas, if allowed. Return the lineage."""
        tree = self.ledger.tree
        while (
            top := tree.lineage(name)[-1]
        ) not in self.namespaces and not self.sees_all_namespaces:
            if top in self.unreadable or not is_namespace_name(top):
                break
            try:
                found = self.kubectl.get(resources.NAMESPACES.path(name=top))
            except ApiError as error:
                if error.code != 403:
                    raise
                self.unreadable.add(top)
                break
            if found is None:
                break
            self.put_namespace(found)
        if must_exist and name not in self.namespaces and name not in self.unreadable:
            raise SetupError(f'namespace "{name}" does not exist')
        self.read_quotas(tree.lineage(name))
        return tree.lineage(name)

    def read_quotas(self, namespaces: Iterable[str]) -> None:
        fresh = set(filter(is_namespace_name, namespaces)) - self._looked_at
        self._looked_at |= fresh
        asked = [(kind, name) for kind in self._listed_in_each for name in fresh]
        answers = in_parallel(
            lambda ask: self.kubectl.items(resources.QUOTAS[ask[0]].path(ask[1])), asked
        )
        for (kind, name), found in zip(asked, answers, strict=True):
            if found is None and kind == names.HRQS:  # Our roles grant both kinds together.
                self.hidden.add(name)
            for manifest in found or ():
                self.put_quota(kind, manifest)

    def blind_spots(self, namespaces: Iterable[str]) -> list[str]:
        """Say where limits may apply that the user cannot see."""
        notes = []
        for name in namespaces:
            if name in self.hidden:
                notes.append(f'you may not read the quotas in "{name}", so more limits may apply')
            if name in self.unreadable:
                notes.append(
                    f'you may not read namespace "{name}", so it may '
                    "have ancestors with more limits"
                )
        return notes

    def over(self, namespace: str) -> list[Reported]:
        """The HRQs and ProjectQuotas over a namespace, nearest first."""
        return [self.reports[budget.quota.id] for budget in self.ledger.budgets_over(namespace)]

    def natives(self, namespace: str) -> list[Reported] | None:
        """The namespace's own ResourceQuotas, without the mirror, or None if they are hidden."""
        found = self.kubectl.items(resources.RESOURCE_QUOTAS.path(namespace))
        if found is None:
            return None
        own = [obj for obj in found if obj["metadata"]["name"] not in names.DERIVED_QUOTAS]
        return [reported_by(read_quota(keys.RESOURCE_QUOTAS, obj), obj) for obj in own]
