"""Keeps, in each descendant of a lead's namespace, the one RoleBinding that makes them admin."""

import logging
from collections.abc import Iterable

from quotatree.cluster import resources
from quotatree.cluster.client import Client
from quotatree.cluster.shell import Shell
from quotatree.controllers.ownership import owned_metadata, owner_uid
from quotatree.controllers.reconciler import Reconciler
from quotatree.core import Json, names
from quotatree.engine.effects import Changed, News
from quotatree.engine.objects import Binding, Subject

log = logging.getLogger(__name__)


class Delegation(Reconciler[str]):
    def __init__(self, client: Client, shell: Shell) -> None:
        super().__init__(shell)
        self._client = client
        self._passed_down: dict[str, frozenset[Subject]] = {}

    def changed_by(self, news: News) -> Iterable[str]:
        return news.labels if isinstance(news, Changed) else ()

    def everything(self) -> Iterable[str]:
        return [*self.state.namespaces.marks, *self._passed_down]

    def namespace_of(self, item: str) -> str:
        return item

    def circumstances(self) -> object:
        return owner_uid(self.state)

    async def reconcile(self, item: str) -> bool:
        leads, tree = self.state.leads, self.ledger.tree
        self._pass_down(item, leads.bound_in(tree.lineage(item)))
        owner, placed = owner_uid(self.state), tree.placed.get(item)
        if owner is None or placed is None:
            return False  # Kubernetes removes the binding, with its owner or its namespace.
        wanted, found = (
            Binding(names.DESCENDANT_ROLE, leads.over(item), (owner,)),
            leads.ours_in(item),
        )
        path = resources.ROLE_BINDINGS.path(item, names.LEADS_BINDING)
        if found is None:
            if placed.terminating or not wanted.subjects:
                return False
            await self._client.create(resources.ROLE_BINDINGS.path(item), _manifest(wanted))
        elif found.value and found.value.role != wanted.role:
            if not wanted.subjects:
                return False
            await self._client.delete(path)  # A binding's role cannot be changed.
        elif found.value != wanted:
            # Subjects are removed before the binding is, since a finalizer could keep it in force.
            await self._client.replace(path, _manifest(wanted))
        elif wanted.subjects:
            return False
        else:
            await self._client.delete(path)
        log.info("bound the leads", extra={"namespace": item, "leads": len(wanted.subjects)})
        return True

    def _pass_down(self, name: str, leads: frozenset[Subject]) -> None:
        if self._passed_down.pop(name, frozenset()) != leads:
            for child in self.ledger.tree.children(name):
                self.mark(child)
        if leads:
            self._passed_down[name] = leads


def _manifest(binding: Binding) -> Json:
    group = resources.ROLE_BINDINGS.api_version.partition("/")[0]
    return {
        "metadata": owned_metadata(names.LEADS_BINDING, *binding.owners),
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": binding.role},
        "subjects": [subject._asdict() for subject in sorted(binding.subjects)],
    }
