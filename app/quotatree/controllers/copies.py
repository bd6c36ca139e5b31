"""Keeps the copies of inherited LimitRanges.

A change leads to a *survey* of a namespace or a subtree, which reads only the caches. Each copy
that it finds wrong is then repaired by itself, so one that fails holds up no other. A write names
the version that the cache showed, so it cannot hit a LimitRange that a user has taken over since.
Copies have no owner, and so stay after an uninstall.
"""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

from quotatree.cluster import resources
from quotatree.cluster.client import Client
from quotatree.cluster.errors import ApiError
from quotatree.cluster.pacing import paced
from quotatree.cluster.shell import Shell
from quotatree.controllers.events import Events
from quotatree.controllers.reconciler import OVERTAKEN, Reconciler
from quotatree.core import copies
from quotatree.core.copies import MOST_BYTES, MOST_COPIES, Source
from quotatree.core.costs.keys import LIMIT_RANGES
from quotatree.core.ledger.holds import Ref
from quotatree.core.ledger.placement import Placement
from quotatree.engine.runtime.effects import Changed
from quotatree.engine.runtime.objects import LimitRange, Stored

log = logging.getLogger(__name__)

# A subtree's survey waits this many seconds for each namespace in it, so that a source that is
# edited again and again cannot keep the event loop busy.
_GATHERING = 0.0002
_TOO_LARGE = f"it is not copied, because its spec is over {MOST_BYTES} bytes as JSON"
_TOO_MANY = f"it is not copied, because a namespace inherits {MOST_COPIES} LimitRanges at most"


@dataclass(frozen=True, slots=True)
class _Survey:
    namespace: str
    with_descendants: bool = False
    is_new: bool = False  # The namespace may be a new child, whose pods wait for its defaults.


@dataclass(frozen=True, slots=True)
class _Repair:
    namespace: str
    name: str
    is_new: bool


_Item = _Survey | _Repair


class Copies(Reconciler[_Item, Changed]):
    writes_a_second = 50  # As many as kube-scheduler allows itself.

    def __init__(self, client: Client, shell: Shell, events: Events) -> None:
        super().__init__(shell, Changed)
        self._client, self._events = client, events
        self._placed: dict[str, Placement] = {}  # Where each namespace was when we last heard.

    def changed_by(self, news: Changed) -> Iterable[_Item]:
        for name in news.labels:
            before, now = self._placed.pop(name, None), self.ledger.tree.placed.get(name)
            if now:
                self._placed[name] = now
            if now != before:
                yield _Survey(name, with_descendants=True, is_new=before is None)
        for name in news.sources:
            yield _Survey(name, with_descendants=True)
        for name in news.limit_ranges - news.sources:
            yield _Survey(name)

    def everything(self) -> Iterable[_Item]:
        self._placed = dict(self.ledger.tree.placed)
        # One with no LimitRange may have been created while no replica led.
        return [_Survey(name, is_new=not self.view.limit_ranges_in(name)) for name in self._placed]

    def namespace_of(self, item: _Item) -> str:
        return item.namespace

    def gathering(self, item: _Item) -> float:
        if isinstance(item, _Survey) and item.with_descendants:
            return _GATHERING * (len(self.ledger.tree.subtree(item.namespace)) - 1)
        return 0

    def turn_of(self, item: _Item) -> list[str]:
        """In each tree, surveys and new children have turns of their own, and pass its backlog."""
        root, *below = super().turn_of(item)
        if isinstance(item, _Survey):
            return [root, "surveys", *below]
        return [root, "new children" if item.is_new else "backlog", *below]

    async def reconcile(self, item: _Item) -> bool:
        while not (self._may_write() and self.view.knows_limit_ranges):
            await self._shell.next_shift(self.spacing)
        if isinstance(item, _Repair):
            return await self._repair(item.namespace, item.name)
        top = item.namespace
        async for name in paced(self.ledger.tree.subtree(top) if item.with_descendants else [top]):
            self._survey(name, is_new=item.is_new and name == top)
        return True

    def _survey(self, namespace: str, *, is_new: bool) -> None:
        if not self._is_live(namespace):
            return
        wanted, stored = self._wanted_in(namespace), self.view.limit_ranges_in(namespace)
        for name in {*wanted, *stored}:
            source, found = wanted.get(name), stored.get(name)
            if _needs_write(source, found):
                self.mark(_Repair(namespace, name, is_new))
            elif source and found and _takes_the_name(found):
                message = (
                    f'namespace "{namespace}" has its own LimitRange of this name, and keeps it'
                )
                self._warn(source.namespace, name, "NameTaken", message)
        self._report_sources_left_out(namespace)

    def _report_sources_left_out(self, namespace: str) -> None:
        sources = self.view.sources_in(namespace)
        if not sources:
            return
        passed = self.view.passed_down(self.ledger.tree.lineage(namespace))
        left_out = [source for source in sources if passed.get(source.name) != source]
        # Only the first few get an Event, or thousands of sources would cost thousands of writes.
        for source in left_out[:MOST_COPIES]:
            why = _TOO_LARGE if source.is_too_large else _TOO_MANY
            self._warn(namespace, source.name, "NotCopied", why)

    async def _repair(self, namespace: str, name: str) -> bool:
        source = self._wanted_in(namespace).get(name)
        found = self.view.limit_ranges_in(namespace).get(name)
        if not self._is_live(namespace) or not _needs_write(source, found):
            return False
        async with self.paced_write():
            try:
                if source:
                    await self._write(source, namespace, found)
                elif found:
                    await self._remove(found)
            except ApiError as error:
                if error.code not in OVERTAKEN:
                    self._report_failure(source, namespace, name, error)
                raise
        return True

    async def _write(self, source: Source, namespace: str, old: Stored[LimitRange] | None) -> None:
        copy = copies.copy_of(source, namespace)
        if old is None:
            stored = await self._client.create(resources.LIMIT_RANGES.path(namespace), copy)
        else:
            # A patch keeps the labels and annotations that other tools have added.
            copy["metadata"]["resourceVersion"] = str(old.version)
            stored = await self._client.patch(_path(old), copy)
        if copies.spec_of(stored) != source.spec:
            raise ApiError(0, "a policy changes the spec of the copy")

    async def _remove(self, copy: Stored[LimitRange]) -> None:
        seen = {"uid": copy.uid, "resourceVersion": str(copy.version)}
        await self._client.delete(_path(copy), seen)
        fields = {"limitrange": f"{copy.namespace}/{copy.name}"}
        log.info("removed a copy that its namespace no longer inherits", extra=fields)

    def _report_failure(
        self, source: Source | None, namespace: str, name: str, error: ApiError
    ) -> None:
        if source:
            message = f'cannot write its copy in namespace "{namespace}": {error}'
            self._warn(source.namespace, name, "CopyFailed", message)
        else:
            message = f"this copy is no longer inherited, but cannot be removed: {error}"
            self._warn(namespace, name, "CopyFailed", message)

    def _warn(self, namespace: str, name: str, reason: str, message: str) -> None:
        self._events.warn(Ref(LIMIT_RANGES, namespace, name), reason, message)

    def _wanted_in(self, namespace: str) -> dict[str, Source]:
        return self.view.passed_down(self.ledger.tree.lineage(namespace)[1:])

    def _is_live(self, namespace: str) -> bool:
        """Kubernetes empties a terminating namespace, and lets nothing new into it."""
        placed = self.ledger.tree.placed.get(namespace)
        return placed is not None and not placed.terminating


def _needs_write(source: Source | None, found: Stored[LimitRange] | None) -> bool:
    if found is None:
        return source is not None
    if found.value is None or not found.value.copied_from:
        return False  # It is a user's own.
    if source is None:
        return not found.value.terminating
    return (found.value.copied_from, found.value.spec) != (source.namespace, source.spec)


def _takes_the_name(found: Stored[LimitRange]) -> bool:
    """A nearer source is meant to replace a copy. Any other LimitRange may do so by accident."""
    return not (found.value and (found.value.copied_from or found.value.is_inherited))


def _path(copy: Stored[LimitRange]) -> str:
    return resources.LIMIT_RANGES.path(copy.namespace, copy.name)
