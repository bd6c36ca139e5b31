"""Who leads which subtree: the RoleBindings to quotatree-lead, and ours below them."""

from collections.abc import Callable, Iterable

from quotatree.core import names
from quotatree.core.ledger.guarantees import on_a_cycle
from quotatree.core.ledger.tree import Tree
from quotatree.engine.objects import Binding, Key, Stored, Subject


class Leads:
    def __init__(self, tree: Tree, on_change: Callable[[str], None]) -> None:
        """`on_change` is told of each namespace in which such a binding changes."""
        self._tree, self._on_change = tree, on_change
        self._bindings: dict[str, dict[str, Stored[Binding]]] = {}

    def bound_in(self, namespaces: Iterable[str]) -> frozenset[Subject]:
        return frozenset(
            subject
            for namespace in namespaces
            for stored in self._bindings.get(namespace, {}).values()
            if stored.value and stored.value.role == names.LEAD_ROLE
            for subject in stored.value.subjects
        )

    def over(self, namespace: str) -> frozenset[Subject]:
        """On a cycle nobody is above, or a lead could change the limits where they are bound."""
        lineage = self._tree.lineage(namespace)
        return frozenset() if on_a_cycle(self._tree, lineage) else self.bound_in(lineage[1:])

    def ours_in(self, namespace: str) -> Stored[Binding] | None:
        return self._bindings.get(namespace, {}).get(names.LEADS_BINDING)

    def put(self, stored: Stored[Binding]) -> None:
        assert stored.value
        if stored.value.role == names.LEAD_ROLE or stored.name == names.LEADS_BINDING:
            self._bindings.setdefault(stored.namespace, {})[stored.name] = stored
            self._on_change(stored.namespace)
        else:
            self.drop((stored.namespace, stored.name), stored.uid)

    def drop(self, key: Key, uid: str) -> None:
        namespace, name = key
        if self._bindings.get(namespace, {}).pop(name, None):
            if not self._bindings[namespace]:
                del self._bindings[namespace]
            self._on_change(namespace)

    def stored(self) -> Iterable[Key]:
        return [(namespace, name) for namespace, own in self._bindings.items() for name in own]

    def version(self, key: Key) -> int | None:
        stored = self._bindings.get(key[0], {}).get(key[1])
        return stored.version if stored else None
