"""The loop that the leader's writers share."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from typing import Generic, TypeVar

from quotatree.cluster.caches import Caches
from quotatree.cluster.errors import ApiError
from quotatree.cluster.lease import Lease
from quotatree.cluster.waiting import paced

log = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)

TICK_SECONDS = 0.05
_WORKERS = 4
_FIRST_RETRY, _LAST_RETRY = 0.2, 10.0


class Reconciler(ABC, Generic[K]):
    """Brings changed items in line, while this replica leads. Failures are tried again later."""

    spacing = 0.1  # The least time between two writes for one item, so that changes coalesce.

    def __init__(self, caches: Caches, lease: Lease, changed: set[K]) -> None:
        self.caches, self._lease, self.changed = caches, lease, changed
        self._resting: dict[K, float] = {}
        self._retry: dict[K, float] = {}

    @abstractmethod
    def everything(self) -> Iterable[K]: ...

    @abstractmethod
    async def reconcile(self, item: K) -> bool:
        """Bring one item in line, and return whether that took any real work."""

    def circumstances(self) -> object:
        """Whatever all items depend on. When it changes, all are looked at again."""
        return None

    async def run(self) -> None:
        last: object = None
        while True:
            await asyncio.sleep(TICK_SECONDS)
            if not self._lease.leading:
                self.changed.clear()
                last = None
                continue
            if not (self.caches.usable and self.caches.settled):
                continue
            if last != (last := (self._lease.term, self.circumstances())):
                self.changed.update(self.everything())
            if not self.changed:
                continue
            now = time.monotonic()
            self._resting = {item: end for item, end in self._resting.items() if end > now}
            due = self.changed - self._resting.keys()
            self.changed -= due
            items = iter(due)
            async with asyncio.TaskGroup() as group:
                for _ in range(min(_WORKERS, len(due))):
                    group.create_task(self._work(items))

    async def _work(self, items: Iterator[K]) -> None:
        async for item in paced(items):
            if not self._lease.leading:
                self.changed.add(item)
                continue
            try:
                if await self.reconcile(item):
                    self._resting[item] = time.monotonic() + self.spacing
                self._retry.pop(item, None)
            except ApiError as error:
                pause = self._retry.get(item, _FIRST_RETRY)
                self._retry[item] = min(pause * 2, _LAST_RETRY)
                self._resting[item] = time.monotonic() + pause
                self.changed.add(item)
                # A first failure is mostly a cache that is a moment behind.
                level = logging.DEBUG if pause == _FIRST_RETRY else logging.WARNING
                fields = {"controller": type(self).__name__, "item": item, "error": str(error)}
                log.log(level, "cannot write; will try again", extra=fields)
