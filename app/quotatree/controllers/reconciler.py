"""The loop that the leader's writers share."""

import asyncio
import logging
import math
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Hashable, Iterable
from contextlib import asynccontextmanager
from typing import Generic, TypeVar

from quotatree.cluster.errors import ApiError
from quotatree.cluster.pacing import paced
from quotatree.cluster.shell import Shell
from quotatree.controllers.fair_queue import FairQueue
from quotatree.engine.runtime.effects import News

log = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)
N = TypeVar("N", bound=News)

OVERTAKEN = (404, 409)  # A write gets these when the object changed after we read it.
_WORKERS = 4
_FIRST_RETRY, _LAST_RETRY = 0.2, 10.0
_FAIR_DEPTH = 6  # Turns are taken down to this level of a tree.


class Reconciler(ABC, Generic[K, N]):
    """Brings changed items in line, while this replica leads. Failures are tried again later."""

    spacing = 0.1  # The least time between two writes for one item, so that changes coalesce.
    writes_a_second = math.inf  # The most for all items together, of those made in `paced_write`.

    def __init__(self, shell: Shell, follows: type[N]) -> None:
        """`follows` is the kind of news that `changed_by` is given."""
        self._shell = shell
        self.view, self.ledger = shell.view, shell.view.ledger
        self.coverage = shell.view.coverage
        self._changed: set[K] = set()
        self._arrivals: list[K] = []  # These have changed, and are not in the queue yet.
        self._busy: set[K] = set()  # These are being worked on, or resting after a write.
        self._queue = FairQueue[K]()
        self._arrived, self._queued = asyncio.Event(), asyncio.Event()
        self._retry: dict[K, float] = {}
        shell.subscribe(follows, self._hear)

    @abstractmethod
    def changed_by(self, news: N) -> Iterable[K]: ...

    @abstractmethod
    def everything(self) -> Iterable[K]: ...

    @abstractmethod
    def namespace_of(self, item: K) -> str:
        """Say whose turn an item takes."""

    @abstractmethod
    async def reconcile(self, item: K) -> bool:
        """Bring one item in line, and return whether that took any real work."""

    def circumstances(self) -> object:
        """Whatever all items depend on. When it changes, all are looked at again."""
        return None

    def gathering(self, item: K) -> float:
        """Say how long a changed item waits for more changes before it is looked at."""
        return 0

    def turn_of(self, item: K) -> list[str]:
        """Return an item's path in the FairQueue, which begins with the root of its tree."""
        return self.ledger.tree.lineage(self.namespace_of(item))[: -_FAIR_DEPTH - 1 : -1]

    def mark(self, item: K) -> None:
        """Have an item looked at, or looked at again."""
        if item in self._changed:
            return
        self._changed.add(item)
        if item in self._busy:
            return
        if pause := self.gathering(item):
            asyncio.get_running_loop().call_later(pause, self._arrive, item)
        else:
            self._arrive(item)

    @asynccontextmanager
    async def paced_write(self) -> AsyncIterator[None]:
        """Each worker rests after a write, even a failed one, which bounds the pace of them all."""
        try:
            yield
        finally:
            await asyncio.sleep(_WORKERS / self.writes_a_second)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._follow_circumstances())
            group.create_task(self._enqueue())
            for _ in range(_WORKERS):
                group.create_task(self._work())

    def _hear(self, news: N) -> None:
        if self.view.in_term:
            for item in self.changed_by(news):
                self.mark(item)

    def _may_write(self) -> bool:
        return self.view.leading and self.view.usable

    async def _follow_circumstances(self) -> None:
        last: object = None
        while True:
            await self._shell.until(
                lambda: self._may_write() and last != (self.view.terms, self.circumstances())  # noqa: B023
            )
            last = self.view.terms, self.circumstances()
            async for item in paced(list(self.everything())):
                self.mark(item)

    def _arrive(self, item: K) -> None:
        self._arrivals.append(item)
        self._arrived.set()

    async def _enqueue(self) -> None:
        while await self._arrived.wait():
            self._arrived.clear()
            arrivals, self._arrivals = self._arrivals, []
            async for item in paced(arrivals):
                self._queue.put(item, self.turn_of(item))
                self._queued.set()

    async def _work(self) -> None:
        while True:
            await self._queued.wait()
            await self._shell.until(self._may_write)
            if not self._queue:
                self._queued.clear()
                continue
            item = self._queue.take()
            self._changed.remove(item)
            self._busy.add(item)
            if rest := await self._attempt(item):
                asyncio.get_running_loop().call_later(rest, self._release, item)
            else:
                self._release(item)
            await asyncio.sleep(0)

    async def _attempt(self, item: K) -> float:
        """Return how long the item must rest."""
        pause = self._retry.pop(item, _FIRST_RETRY)
        try:
            return self.spacing if await self.reconcile(item) else 0
        except ApiError as error:
            # A first failure is mostly a cache that is a moment behind.
            level = logging.DEBUG if pause == _FIRST_RETRY else logging.WARNING
            fields = {"controller": type(self).__name__, "item": item, "error": str(error)}
            log.log(level, "cannot write; will try again", extra=fields)
        except Exception:  # One odd object must not end the process, again and again.
            self._shell.report_error(f"{type(self).__name__} {item}")
        self._retry[item] = min(pause * 2, _LAST_RETRY)
        self.mark(item)
        return pause

    def _release(self, item: K) -> None:
        self._busy.remove(item)
        if item in self._changed:
            self._changed.remove(item)
            self.mark(item)
