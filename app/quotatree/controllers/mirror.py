"""Keeps the mirror ResourceQuota beside each HRQ, and removes those that mirror nothing.

Only a derived quota is ever changed. The cache says whether there is work. Each write rests on a
live read and names the uid and version that it saw, so it cannot hit a user's quota that has taken
the name meanwhile.
"""

import logging
from collections.abc import Awaitable, Callable, Iterable

from quotatree.cluster import listing, resources
from quotatree.cluster.client import Client
from quotatree.cluster.errors import ApiError
from quotatree.cluster.shell import Shell
from quotatree.controllers.conditions import Trouble
from quotatree.controllers.ownership import owned_metadata, owner_uid
from quotatree.controllers.reconciler import OVERTAKEN, Reconciler
from quotatree.core import Json, names
from quotatree.core.costs import keys
from quotatree.core.costs.charge import Amounts
from quotatree.core.costs.scopes import scope_of
from quotatree.core.derived import is_derived
from quotatree.core.quotas.mirror import is_tighter, mirrored_limits
from quotatree.core.verdicts.native import NativeQuota, read_native
from quotatree.engine.runtime.effects import Changed

log = logging.getLogger(__name__)

# Each create in the namespace rewrites the quota's status, so a write can meet a conflict.
_TRIES = 5
_NAME_TAKEN = (
    "NameTaken",
    f"the ResourceQuota {names.MIRROR} here is a user's own, so there is no mirror; "
    "both quotas are enforced",
)


class _AlteredError(ApiError):
    def __init__(self) -> None:
        super().__init__(0, f"a policy changes the limits of the ResourceQuota {names.MIRROR}")


class Mirror(Reconciler[str, Changed]):
    def __init__(
        self,
        client: Client,
        shell: Shell,
        report: Callable[[str, Trouble], None],
        *,
        enabled: bool,
    ) -> None:
        """`report` is told what is wrong with a namespace's mirror, or that nothing is."""
        super().__init__(shell, Changed)
        self._client, self._report, self._enabled = client, report, enabled

    def changed_by(self, news: Changed) -> Iterable[str]:
        return news.mirrors

    def everything(self) -> Iterable[str]:
        holders = (quota.namespace for quota in self.ledger.budgets if quota.namespace)
        natives = self.view.natives
        return [
            *holders,
            *(n for n, own in natives.items() if any(q.derived for q in own.values())),
        ]

    def namespace_of(self, item: str) -> str:
        return item

    def circumstances(self) -> object:
        return owner_uid(self.view), self._in_force()

    def _in_force(self) -> bool:
        registered = self.coverage.registered.kinds
        return registered is not None and self.view.limited <= registered

    async def reconcile(self, item: str) -> bool:
        owner, placed = owner_uid(self.view), self.ledger.tree.placed.get(item)
        if owner is None or (placed and placed.terminating):
            self._report(item, None)
            return False  # Kubernetes is removing the mirror, with its owner or its namespace.
        hard = {}
        if self._enabled and item not in self.view.excluded:
            hard = mirrored_limits(budget.quota for budget in self.ledger.hrqs_in([item]))
        found = self.view.natives.get(item, {}).get(names.MIRROR)
        taken = found is not None and not found.derived
        outdated = bool(hard) and not taken and not _is_current(found, hard, owner)
        try:
            if outdated:
                await self._update(item, hard, owner)
        finally:
            removed = await self._remove_unwanted(item, hard, owner)
        self._report(item, _NAME_TAKEN if hard and taken else None)
        return outdated or removed

    async def _update(self, namespace: str, hard: Amounts, owner: str) -> None:
        """Write the mirror. If that fails, remove an old one that would refuse too much."""
        try:
            await self._with_live(
                namespace, names.MIRROR, lambda live: self._write(namespace, live, hard, owner)
            )
        except _AlteredError as error:
            # A new one would be changed too. Reviews correct its status before it can refuse.
            self._report(namespace, ("WriteFailed", str(error)))
            raise
        except ApiError as error:
            if error.code in OVERTAKEN:
                raise
            found = self.view.natives.get(namespace, {}).get(names.MIRROR)
            message = f"cannot write the ResourceQuota {names.MIRROR}: {error}"
            try:
                if found and is_tighter(found.specified or {}, hard):
                    await self._with_live(namespace, names.MIRROR, self._remove)
            except ApiError:
                message += "; the old one cannot be removed either, so it shows old limits"
            self._report(namespace, ("WriteFailed", message))
            raise

    async def _remove_unwanted(self, namespace: str, hard: Amounts, owner: str) -> bool:
        worked = False
        for found in list(self.view.natives_in(namespace)):
            name = found.enforced.id.name
            if not found.derived or (hard and name == names.MIRROR):
                continue
            # What an old controller left keeps its limits in force until ours are.
            unlabelled = namespace in self.coverage.unlabelled
            if owner in found.owners or (self._in_force() and not unlabelled):
                try:
                    await self._with_live(namespace, name, self._remove)
                except ApiError as error:
                    if error.code not in OVERTAKEN:
                        message = f"cannot remove the ResourceQuota {name}: {error}"
                        self._report(namespace, ("WriteFailed", message))
                    raise
                worked = True
            elif unlabelled:
                self.mark(namespace)
                worked = True
        return worked

    async def _with_live(
        self, namespace: str, name: str, change: Callable[[Json | None], Awaitable[None]]
    ) -> None:
        """Give `change` the quota as it is now, or None if there is none. Leave a user's alone."""
        path = resources.RESOURCE_QUOTAS.path(namespace)
        for tries_left in reversed(range(_TRIES)):
            found = (await self._client.get(path, listing.by_name(name))).get("items")
            live = found[0] if found else None
            try:
                if live is None or is_derived(live["metadata"]):
                    await change(live)
                return
            except ApiError as error:
                if error.code != 409 or not tries_left:
                    raise

    async def _write(self, namespace: str, live: Json | None, hard: Amounts, owner: str) -> None:
        mirror: Json = {
            "metadata": owned_metadata(names.MIRROR, owner),
            "spec": {"hard": {key: keys.render(key, amount) for key, amount in hard.items()}},
        }
        if live is None:
            stored = await self._client.create(resources.RESOURCE_QUOTAS.path(namespace), mirror)
        elif scope_of(live.get("spec") or {}):
            await self._remove(live)  # Scopes cannot be changed.
            return
        else:
            mirror["metadata"] |= _identity(live)
            stored = await self._client.replace(_path(live), mirror)
        if read_native(stored).specified != hard:
            raise _AlteredError

    async def _remove(self, live: Json | None) -> None:
        """A quota that a finalizer or a policy keeps from going loses its limits instead."""
        if live is None:
            return
        metadata = live["metadata"]
        if metadata.get("deletionTimestamp"):
            await self._empty(live)
            return
        try:
            await self._client.delete(_path(live), _identity(live))
        except ApiError as error:
            if error.code not in OVERTAKEN:
                await self._empty(live)
            raise
        fields = {"quota": f"{metadata['namespace']}/{metadata['name']}"}
        log.info("removed a ResourceQuota that mirrors no HRQ as it is now", extra=fields)

    async def _empty(self, live: Json) -> None:
        spec = live.get("spec") or {}
        if spec.get("hard"):
            await self._client.replace(_path(live), live | {"spec": spec | {"hard": {}}})


def _is_current(mirror: NativeQuota | None, hard: Amounts, owner: str) -> bool:
    if mirror is None or mirror.enforced.scope:
        return False
    return mirror.owners == (owner,) and mirror.specified == hard


def _path(quota: Json) -> str:
    return resources.RESOURCE_QUOTAS.path(quota["metadata"]["namespace"], quota["metadata"]["name"])


def _identity(quota: Json) -> Json:
    return {field: quota["metadata"][field] for field in ("uid", "resourceVersion")}
