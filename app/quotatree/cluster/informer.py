"""Keeps a sink in step with one kind, by listing it and then watching it."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import aclosing
from typing import Protocol

import msgspec

from quotatree.cluster import listing
from quotatree.cluster.client import Client, Query
from quotatree.cluster.errors import ApiError
from quotatree.cluster.resources import Resource
from quotatree.cluster.shapes import MALFORMED, Shape, as_version, version_of
from quotatree.cluster.waiting import paced, rest
from quotatree.core import Json

log = logging.getLogger(__name__)

# The API server ends each watch after this long. One that outlives it has gone silent.
_WATCH_SECONDS = 15
_SILENT_AFTER = _WATCH_SECONDS + 3
# Three silent watches in a row. No verdict rests on a cache that is older.
_STALE_AFTER = 60.0
# What a fresh watch gets to replay the writes that a crashed leader allowed.
_REPLAY_SECONDS = 1.0
# How soon a kind that is missing or failing is tried again, if no request asks for it sooner.
_RETRY_SECONDS = 2.0

Key = tuple[str, str]  # Namespace and name.


class Sink(Protocol):
    def put(self, obj: Json) -> None: ...
    def drop(self, namespace: str, name: str, uid: str) -> None: ...
    def stored(self) -> Iterable[Key]: ...


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Mark(msgspec.Struct):
    """A bookmark, an error, or the version of an object that cannot be read."""

    metadata: listing.ListMeta = msgspec.field(default_factory=listing.ListMeta)
    code: int = 0
    message: str = ""


_EVENT = msgspec.json.Decoder(_Event)


class Informer:
    def __init__(
        self,
        client: Client,
        kind: str,
        locate: Resource | Callable[[str], Awaitable[Resource | None]],
        shape: Shape,
        sink: Sink,
        only: Key | None = None,
    ) -> None:
        """`locate` is where the kind is served, or finds that out. `only` names one object."""
        self._client, self._locate, self._sink = client, locate, sink
        self.kind, self.shape = kind, shape
        self._namespace = only[0] if only else ""
        self._query: Query = listing.by_name(only[1]) if only else {}
        self.resource: Resource | None = None  # None while the cluster has no such kind.
        self.loaded = False
        self.failure: str | None = None
        self.heard_at = time.monotonic()
        self.newest = 0  # The latest write that we have seen, or that the last leader had.
        self.lists = 0
        self._cursor = ""  # Where the next watch starts. Empty when a list is due.
        self._position = 0  # The sink reflects every write up to this version.
        self._ahead: dict[Key, int] = {}  # Objects that were read live before the watch got there.
        self._required = 0
        self._lost = False
        self._trusted_at = 0.0
        self._watch_ends: asyncio.Timeout | None = None
        self._hurry = asyncio.Event()

    @property
    def trusted(self) -> bool:
        return time.monotonic() >= self._trusted_at

    @property
    def current(self) -> bool:
        return self.loaded and time.monotonic() - self.heard_at < _STALE_AFTER

    @property
    def usable(self) -> bool:
        """Whether a verdict may rest on the sink."""
        return self.current and self.trusted and self._position >= self._required

    def hurry(self) -> None:
        """Cut short the pause before the next try."""
        self._hurry.set()

    def reconnect(self) -> None:
        if self._watch_ends and not self._watch_ends.expired():
            self._watch_ends.reschedule(0)
        self.hurry()

    def require(self, version: int) -> None:
        """Be unusable until the watch has reached a write that the last leader had seen."""
        if version > self._position:
            self._required, self.newest = version, max(self.newest, version)
            self.reconnect()

    def distrust(self) -> None:
        """Be unusable until a new watch has connected and had time to replay."""
        self._trusted_at = math.inf
        self.reconnect()

    def start_over(self) -> None:
        """List again, because the versions that we know mean nothing any more."""
        self._lost = True
        self.distrust()

    def feed(self, obj: Json) -> None:
        """Take an object from a live read, unless the watch is already past it."""
        key, version = _key_of(obj), version_of(obj)
        if version > self._ahead.get(key, self._position):
            self._ahead[key], self.newest = version, max(self.newest, version)
            self._sink.put(obj)

    async def run(self) -> None:
        pause = 0.05
        while True:
            self._hurry.clear()
            if self._lost:
                self._lost, self._cursor, self._ahead, self._trusted_at = False, "", {}, math.inf
            try:
                if not self._cursor:
                    await self._list()
                if self._lost:
                    continue
                if self.resource:
                    await self._watch(self.resource)
                    pause = 0.05
                    continue
                pause = _RETRY_SECONDS
            except ApiError as error:
                # 410: our place is forgotten. 404: the kind has gone. 504: it is too new.
                if error.code in (404, 410, 504):
                    self._cursor = ""
                if error.code != 410 and self.failure != str(error):
                    self.failure = str(error)
                    log.warning("cannot watch", extra={"kind": self.kind, "error": self.failure})
                pause = min(pause * 2, _RETRY_SECONDS)
            await rest(pause, self._hurry)

    async def _list(self) -> None:
        locate = self._locate
        resource = locate if isinstance(locate, Resource) else await locate(self.kind)
        listed: dict[str, set[str]] = {}
        cursor, required = "", self._required
        try:
            if resource:
                path = resource.path(self._namespace)
                async with aclosing(
                    listing.pages(self._client, path, self.shape, self._query)
                ) as pages:
                    async for page in pages:
                        cursor, self.heard_at = page.metadata.version, time.monotonic()
                        await self._take_page(page, listed)
        except ApiError as error:
            if error.code != 404:
                raise
            resource, listed, cursor = None, {}, ""
        self._position = as_version(cursor)
        self._ahead = {k: v for k, v in self._ahead.items() if resource and v > self._position}
        async for namespace, name in paced(self._sink.stored()):
            if name not in listed.get(namespace, ()) and (namespace, name) not in self._ahead:
                self._sink.drop(namespace, name, "")
        # The list is later than all that we knew before it, even if a restored etcd says otherwise.
        if self._required == required:
            self._required = 0
        self.newest = max(min(self.newest, self._position), self._required, *self._ahead.values())
        self.resource, self._cursor, self.loaded = resource, cursor, True
        if resource:
            self.lists += 1
        else:
            self._connected(0.0)

    async def _take_page(self, page: listing.Page, listed: dict[str, set[str]]) -> None:
        snapshot = as_version(page.metadata.version)
        async for raw in paced(page.items or ()):
            try:
                obj = self.shape.decode(raw)
                key = _key_of(obj)
                listed.setdefault(key[0], set()).add(key[1])
                if self._ahead.get(key, 0) <= snapshot:
                    self._sink.put(obj)
                self.newest = max(self.newest, version_of(obj))
            except MALFORMED as error:
                self._skipped(error)

    def _connected(self, replay: float) -> None:
        self.heard_at, self.failure = time.monotonic(), None
        self._trusted_at = min(self._trusted_at, self.heard_at + replay)

    async def _watch(self, resource: Resource) -> None:
        query = {
            **self._query,
            "watch": "1",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._cursor,
            "timeoutSeconds": str(_WATCH_SECONDS),
        }
        path, headers = resource.path(self._namespace), listing.accept(self.shape)
        started = time.monotonic()
        try:
            async with (
                asyncio.timeout(_SILENT_AFTER) as self._watch_ends,
                self._client.open("GET", path, query, headers) as response,
            ):
                self._connected(_REPLAY_SECONDS)
                partial = b""
                async for chunk in response.content.iter_any():
                    self.heard_at = time.monotonic()
                    *lines, partial = (partial + chunk).split(b"\n")
                    async for line in paced(lines):
                        self._take_event(line)
        except TimeoutError:
            if time.monotonic() - started > _WATCH_SECONDS:
                log.warning("watch went silent; reconnecting", extra={"kind": self.kind})
            return
        finally:
            self._watch_ends = None
        if time.monotonic() - started < 1:
            await asyncio.sleep(0.2)  # A server that is shutting down ends watches at once.

    def _take_event(self, line: bytes) -> None:
        try:
            event = _EVENT.decode(line)
            if event.type == "ERROR":
                status = msgspec.json.decode(event.object, type=_Mark)
                raise ApiError(status.code, status.message)
            if event.type == "BOOKMARK" or not self._take_object(event):
                mark = msgspec.json.decode(event.object, type=_Mark)
                self._cursor = mark.metadata.version or self._cursor
        except MALFORMED as error:
            raise ApiError(410, "the watch is garbled") from error
        self._position = as_version(self._cursor)

    def _take_object(self, event: _Event) -> bool:
        try:
            obj = self.shape.decode(event.object)
            key, version = _key_of(obj), version_of(obj)
            if self._ahead.get(key, 0) <= version:
                self._ahead.pop(key, None)
                if event.type == "DELETED":
                    self._sink.drop(*key, obj["metadata"].get("uid", ""))
                else:
                    self._sink.put(obj)
        except MALFORMED as error:
            self._skipped(error)
            return False
        self._cursor = obj["metadata"].get("resourceVersion") or self._cursor
        self.newest = max(self.newest, version)
        return True

    def _skipped(self, error: Exception) -> None:
        # Not the error's text, which may quote the object.
        log.error(
            "skipped an unreadable object", extra={"kind": self.kind, "error": type(error).__name__}
        )


def _key_of(obj: Json) -> Key:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]
