"""Keeps the mirror ResourceQuota beside each HRQ, and removes those that mirror nothing."""

import logging
from collections.abc import Iterable

from quotatree.cluster import resources
from quotatree.cluster.caches import Caches
from quotatree.cluster.client import Client
from quotatree.cluster.coverage import Coverage
from quotatree.cluster.lease import Lease
from quotatree.controllers.reconciler import Reconciler
from quotatree.core import Json, names
from quotatree.core.costs import keys
from quotatree.core.costs.quantity import parse
from quotatree.core.costs.scopes import scope_of

log = logging.getLogger(__name__)


class Mirror(Reconciler[str]):
    def __init__(
        self, client: Client, caches: Caches, lease: Lease, coverage: Coverage, *, enabled: bool
    ) -> None:
        super().__init__(caches, lease, caches.natives.changed)
        self._client, self._coverage, self._enabled = client, coverage, enabled

    def everything(self) -> Iterable[str]:
        holders = (quota.namespace for quota in self.caches.ledger.budgets if quota.namespace)
        return [*holders, *(namespace for namespace, _ in self.caches.natives.derived)]

    def circumstances(self) -> object:
        return self._owner(), self._coverage.kinds

    def _owner(self) -> str | None:
        config = self.caches.webhooks.obj
        return config["metadata"]["uid"] if config else None

    async def reconcile(self, item: str) -> bool:
        owner, placed = self._owner(), self.caches.ledger.tree.placed.get(item)
        if owner is None or (placed and placed.terminating):
            return False  # Kubernetes is removing the mirror, with its owner or its namespace.
        hard = self._hard(item)
        wrote = bool(hard) and await self._write(item, hard, owner)
        for name in names.DERIVED_QUOTAS:
            found = self.caches.natives.derived.get((item, name))
            if not found or (hard and name == names.MIRROR):
                continue
            # What an old controller left keeps its limits in force until ours are.
            covered = self._coverage.kinds
            if owner in found["owners"] or (covered is not None and self.caches.limited <= covered):
                await self._client.delete(resources.RESOURCE_QUOTAS.path(item, name))
                log.info(
                    "removed a ResourceQuota that mirrors no HRQ", extra={"quota": f"{item}/{name}"}
                )
                wrote = True
        return wrote

    def _hard(self, namespace: str) -> dict[str, int]:
        hard: dict[str, int] = {}
        if self._enabled and namespace not in self.caches.namespaces.excluded:
            for budget in self.caches.ledger.hrqs_in([namespace]):
                if budget.quota.enforcing and not budget.quota.scope:
                    for limit in budget.quota.limits:
                        hard[limit.written] = min(limit.hard, hard.get(limit.written, limit.hard))
        return hard

    async def _write(self, namespace: str, hard: dict[str, int], owner: str) -> bool:
        found = self.caches.natives.derived.get((namespace, names.MIRROR))
        path = resources.RESOURCE_QUOTAS.path(namespace, names.MIRROR)
        if found and scope_of(found["spec"]):
            await self._client.delete(path)  # Scopes cannot be changed.
            return True
        if found and found["owners"] == [owner]:
            stored = found["spec"].get("hard") or {}
            if {key: parse(value) for key, value in stored.items()} == hard:
                return False
        reference = {
            "apiVersion": resources.WEBHOOKS.api_version,
            "kind": "ValidatingWebhookConfiguration",
            "name": names.APP,
            "uid": owner,
        }
        mirror: Json = {
            "metadata": {
                "name": names.MIRROR,
                "labels": {"app.kubernetes.io/managed-by": names.APP},
                "ownerReferences": [reference],
            },
            "spec": {"hard": {key: keys.render(key, amount) for key, amount in hard.items()}},
        }
        if found:
            await self._client.replace(path, mirror)
        else:
            await self._client.create(resources.RESOURCE_QUOTAS.path(namespace), mirror)
        return True
