"""What is kept of each watched kind."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from quotatree.cluster.informer import Key
from quotatree.cluster.shapes import version_of
from quotatree.core import Json, names
from quotatree.core.costs import keys, pods
from quotatree.core.costs.pricing import charge_of
from quotatree.core.ledger.holds import Ref
from quotatree.core.ledger.placement import Placement, placement_of, selecting_labels
from quotatree.core.ledger.totals import Ledger
from quotatree.core.quotas.quota import QuotaId, read_quota
from quotatree.core.verdicts.native import NativeQuota, read_native


class Charges:
    """Puts the objects of one limited kind in the ledger."""

    def __init__(self, ledger: Ledger, kind: str) -> None:
        self._ledger, self._kind = ledger, kind

    def put(self, obj: Json) -> None:
        metadata, kind = obj["metadata"], self._kind
        self._ledger.observe(
            Ref(kind, metadata["namespace"], metadata["name"]),
            metadata.get("uid", ""),
            version_of(obj),
            charge_of(kind, obj),
            pods.ends_at(obj) if kind == keys.PODS else None,
        )

    def drop(self, namespace: str, name: str, uid: str) -> None:
        self._ledger.forget(Ref(self._kind, namespace, name), uid)

    def stored(self) -> Iterable[Key]:
        return self._ledger.objects(self._kind)


class NativeQuotas(Charges):
    """ResourceQuotas: charged like any object, and kept so that their refusals can be foreseen."""

    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger, keys.RESOURCE_QUOTAS)
        self._by_namespace: dict[str, dict[str, NativeQuota]] = {}
        self.derived: dict[Key, Json] = {}  # Mirrors and leftovers: their spec and owners.
        self.changed: set[str] = set()  # Namespaces where one of those changed.

    def of(self, namespace: str) -> Collection[NativeQuota]:
        return self._by_namespace.get(namespace, {}).values()

    def put(self, obj: Json) -> None:
        super().put(obj)
        metadata = obj["metadata"]
        namespace, name = metadata["namespace"], metadata["name"]
        self._by_namespace.setdefault(namespace, {})[name] = read_native(obj)
        if name in names.DERIVED_QUOTAS:
            owners = [owner.get("uid") for owner in metadata.get("ownerReferences") or ()]
            self.derived[namespace, name] = {"spec": obj.get("spec") or {}, "owners": owners}
            self.changed.add(namespace)

    def drop(self, namespace: str, name: str, uid: str) -> None:
        super().drop(namespace, name, uid)
        siblings = self._by_namespace.get(namespace, {})
        siblings.pop(name, None)
        if not siblings:
            self._by_namespace.pop(namespace, None)
        if self.derived.pop((namespace, name), None):
            self.changed.add(namespace)


class Marks(NamedTuple):
    """A namespace's labels, as far as the webhook configuration selects by them."""

    selected_anyway: bool  # By a label that we do not manage.
    governed: bool
    has_children: bool

    @property
    def selected(self) -> bool:
        return self.selected_anyway or self.governed


class Namespaces:
    def __init__(self, ledger: Ledger, project_label: str, excluded: Collection[str]) -> None:
        self._ledger, self._project_label, self.excluded = ledger, project_label, excluded
        self.marks: dict[str, Marks] = {}
        self.ignored: dict[str, Placement] = {}  # Where excluded namespaces claim to belong.
        self.unselected: set[str] = set()  # Children whose requests do not reach us yet.
        self.changed: set[str] = set()  # Whose labels may need a change.

    def placement(self, obj: Json) -> Placement:
        placed = placement_of(obj, self._project_label)
        excluded = obj["metadata"]["name"] in self.excluded
        return Placement(terminating=placed.terminating) if excluded else placed

    def put(self, obj: Json) -> None:
        metadata, placed = obj["metadata"], self.placement(obj)
        name, labels = metadata["name"], metadata.get("labels") or {}
        self._touch(name)
        if name in self.excluded:
            self.ignored[name] = placement_of(obj, self._project_label)
        self._ledger.observe_namespace(name, metadata.get("uid", ""), version_of(obj), placed)
        marks = self.marks[name] = Marks(
            bool(selecting_labels(obj) - {names.GOVERNED}),
            names.GOVERNED in labels,
            names.HAS_CHILDREN in labels,
        )
        self._touch(name)
        if placed.parent and not marks.selected and not placed.terminating:
            self.unselected.add(name)

    def drop(self, namespace: str, name: str, uid: str) -> None:
        self._touch(name)
        self._ledger.forget(Ref(keys.NAMESPACES, namespace, name), uid)
        self.marks.pop(name, None)
        self.ignored.pop(name, None)

    def stored(self) -> Iterable[Key]:
        return [("", name) for name in self.marks]

    def _touch(self, name: str) -> None:
        placed = self._ledger.tree.placed.get(name)
        self.changed.update([name, placed.parent] if placed and placed.parent else [name])
        self.unselected.discard(name)
        self._ledger.changed.update(budget.quota.id for budget in self._ledger.budgets_over(name))


class Quotas:
    """One kind of quota. `manifests` and `changed` are shared among the kinds."""

    def __init__(
        self,
        ledger: Ledger,
        kind: str,
        project_label: str,
        manifests: dict[QuotaId, Json],
        changed: set[QuotaId],
    ) -> None:
        self._ledger, self._kind, self._project_label = ledger, kind, project_label
        self._manifests, self._changed = manifests, changed

    def put(self, obj: Json) -> None:
        quota = read_quota(self._kind, obj, self._project_label)
        old = self._ledger.budgets.get(quota.id)
        if old is None or old.quota != quota:
            self._changed.add(quota.id)
        self._manifests[quota.id] = obj
        self._ledger.put_quota(quota)

    def drop(self, namespace: str, name: str, uid: str) -> None:
        quota_id = QuotaId(self._kind, namespace, name)
        self._manifests.pop(quota_id, None)
        self._ledger.drop_quota(quota_id)
        self._ledger.changed.add(quota_id)
        self._changed.add(quota_id)

    def stored(self) -> Iterable[Key]:
        return [
            (namespace, name) for kind, namespace, name in self._manifests if kind == self._kind
        ]


class Single:
    """One object of our own, kept whole."""

    def __init__(self) -> None:
        self.obj: Json | None = None

    def put(self, obj: Json) -> None:
        self.obj = obj

    def drop(self, namespace: str, name: str, uid: str) -> None:
        self.obj = None

    def stored(self) -> Iterable[Key]:
        metadata = self.obj and self.obj["metadata"]
        return [(metadata.get("namespace", ""), metadata["name"])] if metadata else []
