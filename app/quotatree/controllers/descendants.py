"""Gives each namespace below a lead its guard rails, and only then makes the leads admin there."""

import logging
from collections.abc import Iterable

from quotatree.cluster import resources
from quotatree.cluster.client import Client
from quotatree.cluster.shell import Shell
from quotatree.controllers.creators import Creators
from quotatree.controllers.ownership import owned_metadata, owner_uid
from quotatree.controllers.reconciler import Reconciler
from quotatree.core import Json, guard_rails, names
from quotatree.core.guard_rails import GuardRails
from quotatree.engine.runtime.effects import Changed
from quotatree.engine.runtime.objects import Binding, Subject
from quotatree.engine.view import Leads

log = logging.getLogger(__name__)

_Inheritance = tuple[frozenset[Subject], GuardRails | None]  # What a namespace gives its children.


class Descendants(Reconciler[str, Changed]):
    def __init__(self, client: Client, shell: Shell, leads: Leads, creators: Creators) -> None:
        super().__init__(shell, Changed)
        self._client, self._leads, self._creators = client, leads, creators
        self._passed_down: dict[str, _Inheritance] = {}

    def changed_by(self, news: Changed) -> Iterable[str]:
        return news.labels

    def everything(self) -> Iterable[str]:
        return [*self.view.marks, *self._passed_down]

    def namespace_of(self, item: str) -> str:
        return item

    def circumstances(self) -> object:
        return owner_uid(self.view), self._creators.policy_is_in_force

    async def reconcile(self, item: str) -> bool:
        leads = self._leads
        wanted = leads.wanted_rails(item)
        self._pass_down(item, (leads.bound_in(self.ledger.tree.lineage(item)), wanted))
        owner = owner_uid(self.view)
        if owner is None or wanted is None:
            return False  # Kubernetes removes the binding, with its owner or its namespace.
        stored, subjects = leads.stored_rails[item], leads.over(item)
        version = self.view.namespace_version(item)
        if not leads.delegation.lets_leads_in(wanted.values):
            subjects = frozenset()
        elif stored != wanted or not self._creators.policy_is_in_force:
            found = leads.ours_in(item)  # Leads may lose their rights meanwhile, but none gains.
            subjects &= found.value.subjects if found and found.value else frozenset()
        try:
            if stored != wanted:
                # The version keeps this from overwriting a value that an admin has just given.
                metadata = guard_rails.as_patch(stored, wanted) | {"resourceVersion": str(version)}
                path = resources.NAMESPACES.path(name=item)
                await self._client.patch(path, {"metadata": metadata})
                log.info("set the guard rails", extra={"namespace": item})
        finally:
            bound = await self._bind(item, Binding(names.DESCENDANT_ROLE, subjects, (owner,)))
        return bound

    async def _bind(self, namespace: str, wanted: Binding) -> bool:
        found, placed = self._leads.ours_in(namespace), self.ledger.tree.placed.get(namespace)
        path = resources.ROLE_BINDINGS.path(namespace, names.LEADS_BINDING)
        if found is None:
            if placed is None or placed.terminating or not wanted.subjects:
                return False
            await self._client.create(resources.ROLE_BINDINGS.path(namespace), _manifest(wanted))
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
        log.info("bound the leads", extra={"namespace": namespace, "leads": len(wanted.subjects)})
        return True

    def _pass_down(self, name: str, inheritance: _Inheritance) -> None:
        if self._passed_down.pop(name, None) != inheritance:
            for child in self.ledger.tree.children(name):
                self.mark(child)
        if self.ledger.tree.children(name):
            self._passed_down[name] = inheritance


def _manifest(binding: Binding) -> Json:
    group = resources.ROLE_BINDINGS.api_version.partition("/")[0]
    return {
        "metadata": owned_metadata(names.LEADS_BINDING, *binding.owners),
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": binding.role},
        "subjects": [subject._asdict() for subject in sorted(binding.subjects)],
    }
