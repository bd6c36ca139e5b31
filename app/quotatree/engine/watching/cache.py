"""Keeps a store in step with one kind, and knows whether a verdict may rest on it.

A cache is *current* only on evidence: an event, a bookmark, or a watch that ran its full time.
Response headers and errors are none. A list counts too, but only once between two such signs of
life, so a kind whose watches keep failing goes stale however often it is listed.
"""

import math
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, Protocol

from quotatree.engine.runtime.calls import BrokenWatchError, CallError, List, Served, Watch
from quotatree.engine.runtime.events import Page, Seen
from quotatree.engine.runtime.objects import Key, Snapshot, Stored, as_version
from quotatree.engine.runtime.tasks import InterruptedCallError, Signal, Steps, Tasks

# The API server ends each watch after this long. One that outlives it has gone silent.
_WATCH_SECONDS = 15
_SILENT_MARGIN = 3
_PROVING_SECONDS = 3  # A stale cache asks for short watches, to get its evidence soon.
# This is three silent watches in a row. No verdict rests on a cache that is older.
STALE_AFTER = 60.0
# How soon a kind that is missing or failing is tried again, if no request asks for it sooner.
_FIRST_RETRY, _LAST_RETRY = 0.05, 2.0
_LAST_RELIST = 30.0  # Lists are costly, so those that follow broken watches back off this far.
# A watch replays within milliseconds. One that shows nothing for this long is replaced by a list.
_STUCK_SECONDS = 2.0
_SLICE = 200  # Objects looked at in one step of bulk work, in about half a millisecond.


class Store(Protocol):
    def put(self, stored: Stored[Any]) -> None: ...
    def drop(self, key: Key, uid: str) -> None: ...
    def stored(self) -> Iterable[Key]: ...
    def version(self, key: Key) -> int | None: ...


class Cache:
    def __init__(
        self,
        tasks: Tasks,
        kind: str,
        store: Store,
        on_shift: Callable[[], None],
        on_error: Callable[[Exception], None],
    ) -> None:
        """`on_shift` is called when trust may have changed, and `on_error` with our own errors."""
        self.kind, self.store = kind, store
        self._tasks, self._on_shift, self._on_error = tasks, on_shift, on_error
        self.served: Served | None = None  # None until the first list has ended.
        self.failure: str | None = None
        self.heard_at = tasks.now
        self.lists = 0
        self.position = 0  # The store reflects every write up to this version.
        self.newest = 0  # The latest write that we have seen.
        self.mixed = False  # A list is half applied, so the store may show what never coexisted.
        self._cursor = ""  # Where the next watch starts. It is empty while a list is due.
        self._ahead: dict[Key, int] = {}  # The versions at which objects were read live.
        self._required: float = 0
        self._requirements = 0  # How many have been made, so that a list knows if it is later.
        self._rereads = 0
        self._list_began_at = -math.inf  # Of the last list that has ended.
        self._listing = False
        self._list_is_evidence = True
        self._reconnect = False
        self._hurry = Signal()

    @property
    def loaded(self) -> bool:
        return self.served is not None

    @property
    def current(self) -> bool:
        return self.served is not None and self._tasks.now - self.heard_at < STALE_AFTER

    @property
    def usable(self) -> bool:
        """Whether a verdict may rest on the store."""
        return self.position >= self._required and self.current

    @property
    def handed_on(self) -> int | None:
        """The version that a successor must reach, or None if it must list for itself."""
        needed = max(self.newest, self._required)
        return int(needed) if self.loaded and needed < math.inf else None

    def hurry(self) -> None:
        """Cut short the pause before the next try."""
        self._tasks.give(self._hurry)

    def require(self, version: int | None) -> None:
        """Be unusable until the store shows this write. With None, until a new list has ended."""
        if version is not None and version <= self.position:
            return
        self._required = max(self._required, math.inf if version is None else version)
        self._requirements += 1
        self._interrupt(relist=version is None)
        self._tasks.start(self._catch_up())

    def require_list_since(self, moment: float) -> None:
        """Be unusable until the store shows every write that was stored before this time."""
        if self._list_began_at < moment:
            self.require(None)

    def read_again(self) -> None:
        """List again, since objects are now parsed otherwise. Verdicts go on meanwhile."""
        self._rereads += 1
        self._ahead = {}
        self._interrupt(relist=True)

    def start_over(self) -> None:
        """List again, because the versions that we know mean nothing any more."""
        self._ahead, self.newest = {}, 0
        self.require(None)

    def feed(self, snapshot: Snapshot, scope: Iterable[Key] = ()) -> None:
        """Take a live read, for each object that the store shows no later version of.

        `scope` names stored objects that the read would have found, had they still existed.
        """
        version = snapshot.version
        if version <= self.position:
            return
        found = {(item.namespace, item.name): item for item in snapshot.items}
        for key in {**dict.fromkeys(scope), **found}:
            if max(self._ahead.get(key, 0), self.store.version(key) or 0) <= version:
                self._ahead[key] = version
                self._apply(found.get(key) or Stored(*key, "", 0, None, deleted=True))
        self._tasks.note_change()

    def run(self) -> Steps[None]:
        pause = relist_pause = _FIRST_RETRY
        while True:
            self._reconnect = False
            try:
                if not self._cursor:
                    yield from self._list()
                if self._reconnect:
                    continue
                if self._cursor:
                    yield from self._watch()
                    pause = relist_pause = _FIRST_RETRY
                    continue
                pause = _LAST_RETRY
            except CallError as error:
                self._failed(error)
                pause = min(pause * 2, _LAST_RETRY)
                if isinstance(error, BrokenWatchError) and not self._list_is_evidence:
                    relist_pause = min(relist_pause * 4, _LAST_RELIST)
                    yield from self._tasks.sleep(relist_pause)
            yield from self._tasks.sleep(_FIRST_RETRY)
            if not self._reconnect:
                yield from self._tasks.sleep(pause, self._hurry)

    def sweep(self, keep: Callable[[Key], bool]) -> Steps[None]:
        """Drop the stored objects that are not to be kept, a slice at a time."""
        stored = iter(self.store.stored())
        while batch := list(islice(stored, _SLICE)):
            for key in batch:
                if not keep(key):
                    self._apply(Stored(*key, "", 0, None, deleted=True))
            if len(batch) == _SLICE:
                yield from self._tasks.sleep(0)

    def _interrupt(self, *, relist: bool) -> None:
        self._reconnect = True
        if relist:
            self._cursor = ""
        self.hurry()

    def _catch_up(self) -> Steps[None]:
        before = None
        while self.position < self._required:
            if self.position == before and not self._listing:
                self._interrupt(relist=True)
                return
            before = self.position
            yield from self._tasks.sleep(_STUCK_SECONDS)

    def _failed(self, error: CallError) -> None:
        # 410 says that our place is forgotten, 404 that the kind has gone, 504 that it is too new.
        if isinstance(error, BrokenWatchError) or error.code in (404, 410, 504):
            self._cursor = ""
        if error.code != 410 and self.failure != str(error):
            self.failure = str(error)
            self._tasks.log("warning", "cannot watch", kind=self.kind, error=self.failure)
            self._on_shift()

    def _heard(self) -> None:
        recovered = self.failure is not None or not self.current
        self.heard_at, self.failure = self._tasks.now, None
        if recovered:
            self._on_shift()

    def _apply(self, stored: Stored[Any]) -> None:
        self.newest = max(self.newest, stored.version)
        try:
            if stored.deleted:
                self.store.drop((stored.namespace, stored.name), stored.uid)
            elif stored.value is not None:
                self.store.put(stored)
        except Exception as error:  # The object has been parsed, so this is a fault of ours.
            self._on_error(error)

    def _list(self) -> Steps[None]:
        listed: dict[str, set[str]] = {}
        rereads, began_at = self._rereads, self._tasks.now
        requirements, behind = self._requirements, self.position < self._required

        def take(page: Page) -> None:
            self.mixed = True
            if self._list_is_evidence:
                self.heard_at = self._tasks.now
            for stored in page.snapshot.items:
                listed.setdefault(stored.namespace, set()).add(stored.name)
                if self._ahead.get((stored.namespace, stored.name), 0) <= page.snapshot.version:
                    self._apply(stored)
            self._tasks.note_change()

        self._listing = True
        try:
            served, cursor = yield from self._tasks.call(List(self.kind), math.inf, on_part=take)
            self.position = position = as_version(cursor)
            if served is not Served.YES:
                listed, self._ahead = {}, {}
            self._ahead = {key: at for key, at in self._ahead.items() if at > position}
            self.mixed = True
            yield from self.sweep(lambda k: k[1] in listed.get(k[0], ()) or k in self._ahead)
        finally:
            self._listing = False
        # The list is later than all that we knew before it, even if a restored etcd says otherwise.
        if self._requirements == requirements:
            self._required = 0
        if not self._ahead:
            self.newest = min(self.newest, position)
        self._cursor = cursor if self._required < math.inf and self._rereads == rereads else ""
        shifted = served is Served.YES or served is not self.served or behind
        self.served, self.mixed, self._list_began_at = served, False, began_at
        if self._list_is_evidence or served is not Served.YES:
            self._heard()
        self._list_is_evidence = served is not Served.YES
        if served is Served.YES:
            self.lists += 1
        if shifted:
            self._on_shift()

    def _watch(self) -> Steps[None]:
        seconds = _WATCH_SECONDS if self.current else _PROVING_SECONDS
        started = self._tasks.now
        try:
            yield from self._tasks.call(
                Watch(self.kind, self._cursor, seconds),
                seconds + _SILENT_MARGIN,
                on_part=self._take_events,
                unless=(self._hurry, lambda: self._reconnect),
            )
        except InterruptedCallError:
            if not self._reconnect:
                self._tasks.log("warning", "watch went silent; reconnecting", kind=self.kind)
            return
        if self._tasks.now - started > seconds - 1:
            self._list_is_evidence = True
            self._heard()
        else:  # A server that is shutting down ends watches at once.
            yield from self._tasks.sleep(0.2)

    def _take_events(self, seen: Seen) -> None:
        ahead, behind = self._ahead, self.position < self._required
        for stored in seen.items:
            if ahead and stored.version <= ahead.get((stored.namespace, stored.name), -1):
                continue
            self._apply(stored)
        self._cursor, self.position = seen.cursor, as_version(seen.cursor)
        while ahead and next(iter(ahead.values())) <= self.position:
            del ahead[next(iter(ahead))]
        self._list_is_evidence = True
        self._heard()
        self._tasks.note_change()
        if behind and self.position >= self._required:
            self._on_shift()
