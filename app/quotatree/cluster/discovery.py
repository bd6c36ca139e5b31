"""Which kinds the cluster serves."""

import asyncio
import time

import msgspec

from quotatree.cluster.client import Client
from quotatree.cluster.errors import ApiError
from quotatree.cluster.resources import Resource
from quotatree.core import Json

_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
_TIMEOUT = 10.0  # As for any other request.


class Discovery:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.countable: dict[str, Resource] = {}  # Namespaced kinds that can be listed and watched.
        self.uncountable: set[str] = set()
        self._by_name: dict[tuple[str, str], Resource] = {}  # By group and Kind.
        self._stale_groups: set[str] = set()
        self._documents: dict[str, tuple[str, list[Json]]] = {}  # By path: the ETag and groups.
        self._asked_at = 0.0
        self._lock = asyncio.Lock()

    async def locate(self, kind: str) -> Resource | None:
        """Return where a kind is served now, or None if the cluster has nothing to count."""
        await self.refresh()
        if kind not in self.countable and kind.partition(".")[2] in self._stale_groups:
            raise ApiError(503, "its API group is registered, but its server does not answer")
        return self.countable.get(kind)

    async def find(self, api_version: str, name: str) -> Resource | None:
        """Return where the kind in an owner reference is served, if it is namespaced."""
        wanted = api_version.rpartition("/")[0], name
        if wanted not in self._by_name:
            await self.refresh()
        return self._by_name.get(wanted)

    async def refresh(self) -> None:
        called_at = time.monotonic()
        async with self._lock:
            if self._asked_at > called_at:
                return
            asked_at = time.monotonic()
            try:
                async with asyncio.timeout(_TIMEOUT):
                    for path in ("/api", "/apis"):
                        await self._fetch(path)
            except (TimeoutError, msgspec.DecodeError, KeyError) as error:
                raise ApiError(0, "the API server did not list its kinds") from error
            self._asked_at = asked_at

    async def _fetch(self, path: str) -> None:
        headers = {"Accept": _AGGREGATED, "If-None-Match": self._documents.get(path, ("", []))[0]}
        async with self._client.open("GET", path, headers=headers) as response:
            if response.status != 304:
                groups = msgspec.json.decode(await response.read())["items"]
                self._documents[path] = (response.headers.get("ETag", ""), groups)
                self._index()

    def _index(self) -> None:
        self.countable, self.uncountable, self._stale_groups = {}, set(), set()
        self._by_name = {}
        for group in (group for _, groups in self._documents.values() for group in groups):
            name = group["metadata"].get("name", "")
            for version in group.get("versions") or ():  # The preferred version comes first.
                if version.get("freshness") == "Stale":
                    self._stale_groups.add(name)
                for resource in version.get("resources") or ():
                    plural, verbs = resource["resource"], set(resource.get("verbs") or ())
                    kind = f"{plural}.{name}".removesuffix(".")
                    if resource["scope"] == "Namespaced" and {"list", "watch"} <= verbs:
                        api_version = f"{name}/{version['version']}".removeprefix("/")
                        self.countable.setdefault(kind, Resource(api_version, plural))
                        named = name, (resource.get("responseKind") or {}).get("kind", "")
                        self._by_name.setdefault(named, self.countable[kind])
                    else:
                        self.uncountable.add(kind)
