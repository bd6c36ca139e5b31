"""Every informer, and the ledger that they feed."""

import asyncio
from collections.abc import Collection, Iterable

from quotatree.cluster import listing, resources, shapes, sinks
from quotatree.cluster.client import Client
from quotatree.cluster.discovery import Discovery
from quotatree.cluster.informer import Informer
from quotatree.cluster.waiting import paced, until
from quotatree.core import Json, names
from quotatree.core.costs import keys
from quotatree.core.ledger.holds import Ref
from quotatree.core.ledger.placement import is_namespace_name
from quotatree.core.ledger.totals import Ledger
from quotatree.core.quotas.quota import QuotaId

_LISTED_ONE_BY_ONE = 20  # For more namespaces than this, one list of the whole cluster is cheaper.


class Caches:
    def __init__(
        self,
        client: Client,
        watcher: Client,
        own_namespace: str,
        project_label: str,
        excluded: Collection[str],
    ) -> None:
        """`client` makes live reads. `watcher` holds a connection open for each informer."""
        self._client, self._watcher = client, watcher
        self.ledger = ledger = Ledger()
        self.discovery = Discovery(client)
        self.namespaces = sinks.Namespaces(ledger, project_label, excluded)
        self.natives = sinks.NativeQuotas(ledger)
        self.manifests: dict[QuotaId, Json] = {}
        self.secret, self.webhooks = sinks.Single(), sinks.Single()
        self._changed_quotas: set[QuotaId] = set()
        whole = shapes.MANIFEST
        self._structure = [
            Informer(watcher, keys.NAMESPACES, resources.NAMESPACES, whole, self.namespaces),
            Informer(watcher, keys.RESOURCE_QUOTAS, resources.RESOURCE_QUOTAS, whole, self.natives),
        ]
        for kind, resource in resources.QUOTAS.items():
            sink = sinks.Quotas(ledger, kind, project_label, self.manifests, self._changed_quotas)
            self._structure.append(Informer(watcher, f"quotas:{kind}", resource, whole, sink))
        self._own = [
            Informer(
                watcher,
                "own:secret",
                resources.SECRETS,
                whole,
                self.secret,
                (own_namespace, names.APP),
            ),
            Informer(
                watcher, "own:webhooks", resources.WEBHOOKS, whole, self.webhooks, ("", names.APP)
            ),
        ]
        # By the kind that they charge. ResourceQuotas are always watched, the rest while limited.
        self.counting = {keys.RESOURCE_QUOTAS: self._structure[1]}
        self.limited: frozenset[str] = frozenset()

    @property
    def informers(self) -> list[Informer]:
        counted = [i for kind, i in self.counting.items() if kind != keys.RESOURCE_QUOTAS]
        return [*self._structure, *self._own, *counted]

    @property
    def loaded(self) -> bool:
        """Whether everything has been listed. A limited kind that fails holds up only itself."""
        return (
            all(informer.loaded for informer in (*self._structure, *self._own))
            and self.settled
            and all(informer.loaded or informer.failure for informer in self.counting.values())
        )

    @property
    def settled(self) -> bool:
        """Whether `limited` and `counting` follow the quotas that are in the ledger."""
        return not self._changed_quotas

    @property
    def current(self) -> bool:
        """False once a watch of namespaces or quotas has been failing for long."""
        return all(informer.current for informer in self._structure)

    @property
    def usable(self) -> bool:
        """Whether namespaces and quotas are current enough for a verdict."""
        return all(informer.usable for informer in self._structure)

    def can_count(self, kind: str) -> bool:
        informer = self.counting.get(kind)
        return informer is not None and informer.usable and informer.resource is not None

    def look_for_quota_kind(self, kind: str) -> None:
        for informer in self._structure:
            if informer.kind == f"quotas:{kind}":
                informer.hurry()

    async def run(self) -> None:
        """Run the informers, starting and stopping those of limited kinds as quotas change."""
        running: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            for informer in (*self._structure, *self._own):
                group.create_task(informer.run())
            while True:
                if not await until(lambda: self._changed_quotas, 60):
                    continue
                homes = {quota.namespace for quota in self._changed_quotas if quota.namespace}
                self._changed_quotas.clear()
                self.namespaces.changed |= homes
                self.natives.changed |= homes
                limited = {k for budget in self.ledger.budgets.values() for k in budget.quota.kinds}
                self.limited = frozenset(limited - {keys.RESOURCE_QUOTAS})
                for kind in self.limited - running.keys():
                    sink, shape = sinks.Charges(self.ledger, kind), shapes.charged_shape(kind)
                    informer = Informer(self._watcher, kind, self.discovery.locate, shape, sink)
                    self.counting[kind], running[kind] = informer, group.create_task(informer.run())
                for kind in running.keys() - self.limited:
                    del self.counting[kind]
                    running.pop(kind).cancel()
                    async for namespace, name in paced(self.ledger.objects(kind)):
                        self.ledger.forget(Ref(kind, namespace, name))

    def informer_of(self, kind: str) -> Informer | None:
        return self._structure[0] if kind == keys.NAMESPACES else self.counting.get(kind)

    async def read(self, ref: Ref) -> Json | None:
        """Read an object of a watched kind live."""
        informer = self.informer_of(ref.kind)
        if informer is None or informer.resource is None:
            return None
        path = informer.resource.path(ref.namespace)
        return await listing.read_one(self._client, path, informer.shape, ref.name)

    async def know_namespace(self, name: str | None) -> None:
        """Read a namespace and its ancestors live, as far as the watch has not shown them."""
        found: dict[str, Json] = {}
        while name and name not in self.ledger.tree.placed and name not in found:
            obj = (
                await self.read(Ref(keys.NAMESPACES, "", name)) if is_namespace_name(name) else None
            )
            if obj is None:
                break
            found[name] = obj
            name = self.namespaces.placement(obj).parent
        for obj in found.values():
            self._structure[0].feed(obj)

    async def read_native_quotas(self, namespaces: Collection[str]) -> list[Json]:
        """List these namespaces' ResourceQuotas live, and put what is new in the ledger."""
        scopes: Iterable[str] = namespaces if len(namespaces) <= _LISTED_ONE_BY_ONE else [""]
        found = []
        for namespace in scopes:
            path = resources.RESOURCE_QUOTAS.path(namespace)
            found += await listing.list_all(self._client, path, shapes.MANIFEST)
        async for obj in paced(found):
            self.counting[keys.RESOURCE_QUOTAS].feed(obj)
        return found
