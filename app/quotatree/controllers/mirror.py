"""Keeps the mirror ResourceQuota beside each HRQ, and removes those that mirror nothing."""

import logging
from collections.abc import Iterable

from quotatree.cluster import resources
from quotatree.cluster.client import Client
from quotatree.cluster.shell import Shell
from quotatree.controllers.ownership import owned_metadata, owner_uid
from quotatree.controllers.reconciler import Reconciler
from quotatree.core import Json, names
from quotatree.core.costs import keys
from quotatree.core.quotas.mirror import mirrored_limits
from quotatree.engine.effects import Changed, News

log = logging.getLogger(__name__)


class Mirror(Reconciler[str]):
    def __init__(self, client: Client, shell: Shell, *, enabled: bool) -> None:
        super().__init__(shell)
        self._client, self._enabled = client, enabled

    def changed_by(self, news: News) -> Iterable[str]:
        return news.mirrors if isinstance(news, Changed) else ()

    def everything(self) -> Iterable[str]:
        holders = (quota.namespace for quota in self.ledger.budgets if quota.namespace)
        natives = self.state.natives.by_namespace
        return [
            *holders,
            *(n for n, own in natives.items() if any(q.derived for q in own.values())),
        ]

    def namespace_of(self, item: str) -> str:
        return item

    def circumstances(self) -> object:
        return owner_uid(self.state), self._in_force()

    def _in_force(self) -> bool:
        registered = self.coverage.registered.kinds
        return registered is not None and self.state.limited <= registered

    async def reconcile(self, item: str) -> bool:
        owner, placed = owner_uid(self.state), self.ledger.tree.placed.get(item)
        if owner is None or (placed and placed.terminating):
            return False  # Kubernetes is removing the mirror, with its owner or its namespace.
        hard = {}
        if self._enabled and item not in self.state.namespaces.excluded:
            hard = mirrored_limits(budget.quota for budget in self.ledger.hrqs_in([item]))
        wrote = bool(hard) and await self._write(item, hard, owner)
        for found in list(self.state.natives.of(item)):
            name = found.enforced.id.name
            if not found.derived or (hard and name == names.MIRROR):
                continue
            # What an old controller left keeps its limits in force until ours are.
            if owner in found.owners or (self._in_force() and item not in self.coverage.unlabelled):
                await self._client.delete(resources.RESOURCE_QUOTAS.path(item, name))
                fields = {"quota": f"{item}/{name}"}
                log.info("removed a ResourceQuota that mirrors no HRQ", extra=fields)
                wrote = True
            elif item in self.coverage.unlabelled:
                self.mark(item)
                wrote = True
        return wrote

    async def _write(self, namespace: str, hard: dict[str, int], owner: str) -> bool:
        found = self.state.natives.by_namespace.get(namespace, {}).get(names.MIRROR)
        path = resources.RESOURCE_QUOTAS.path(namespace, names.MIRROR)
        if found and found.enforced.scope:
            await self._client.delete(path)  # Scopes cannot be changed.
            return True
        if found and (found.owners, found.specified) == ((owner,), hard):
            return False
        mirror: Json = {
            "metadata": owned_metadata(names.MIRROR, owner),
            "spec": {"hard": {key: keys.render(key, amount) for key, amount in hard.items()}},
        }
        if found:
            await self._client.replace(path, mirror)
        else:
            await self._client.create(resources.RESOURCE_QUOTAS.path(namespace), mirror)
        return True
