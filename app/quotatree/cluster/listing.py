"""Consistent reads. They all use the verb `list`: `get` on every kind would include `pods/exec`."""

import asyncio
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing

import msgspec

from quotatree.cluster.client import JSON, Client, Query
from quotatree.cluster.errors import ApiError
from quotatree.cluster.pacing import paced
from quotatree.cluster.shapes import COUNTED, LABELLED, Shape
from quotatree.core import Json

PAGE_SIZE = 500  # As client-go's pager.
# For each page etcd counts all the keys that are left, so a long list is quicker in large pages.
# But a page is decoded in one step, so they are only for a replica that answers no review yet.
STARTING_PAGE_SIZE = 5000
_AIMED_BYTES = 8 * 2**20
_PAGE_BYTES = 12 * 2**20  # Larger pages are asked for again in parts, so no tenant sets our memory.
_PAGE_TIMEOUT = 65.0  # The API server's own limit for a request is 60 s.


class ListMeta(msgspec.Struct, rename={"version": "resourceVersion", "token": "continue"}):
    version: str = ""
    token: str = ""


class Page(msgspec.Struct):
    metadata: ListMeta
    items: list[msgspec.Raw] | None = None


_PAGE = msgspec.json.Decoder(Page)


def accept(shape: Shape, suffix: str = "") -> Query:
    """Ask for metadata alone where that is all we read."""
    partial = f"{JSON};as=PartialObjectMetadata{suffix};g=meta.k8s.io;v=v1"
    return {"Accept": partial if shape in (COUNTED, LABELLED) else JSON}


def by_name(name: str) -> Query:
    return {"fieldSelector": "metadata.name=" + re.sub(r"([\\,=])", r"\\\1", name)}


async def pages(
    client: Client, path: str, shape: Shape, query: Query, most: int = PAGE_SIZE
) -> AsyncGenerator[Page, None]:
    """Yield the pages of one snapshot. The next is fetched while the caller reads this one.

    Pages grow to `most` objects, as far as the objects' size allows.
    """
    size = PAGE_SIZE

    async def fetch(token: str) -> Page:
        nonlocal size
        try:
            body = await client.request(
                "GET",
                path,
                {**query, "limit": str(size), "continue": token},
                accept(shape, "List"),
                seconds=_PAGE_TIMEOUT,
                most_bytes=_PAGE_BYTES,
            )
        except ApiError as error:
            if error.code != 413 or size == 1:
                raise
            size = max(1, size // 4)
            return await fetch(token)
        size = min(most, size * 2, size * _AIMED_BYTES // (len(body) + 1)) or 1
        try:
            return _PAGE.decode(body)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ApiError(0, "the answer is not a Kubernetes list") from error

    page = await fetch("")
    while page.metadata.token:
        upcoming = asyncio.create_task(fetch(page.metadata.token))
        try:
            yield page
            page = await upcoming
        finally:
            upcoming.cancel()
    yield page


async def each(
    client: Client, path: str, shape: Shape, query: Query | None = None
) -> AsyncGenerator[Json, None]:
    """Yield the objects of a collection, with no more than two pages of them in memory."""
    async with aclosing(pages(client, path, shape, query or {})) as stream:
        async for page in stream:
            async for raw in paced(page.items or ()):
                yield shape.decode(raw)


async def list_all(
    client: Client, path: str, shape: Shape, query: Query | None = None
) -> list[Json]:
    async with aclosing(each(client, path, shape, query)) as objects:
        return [obj async for obj in objects]


async def read_one(client: Client, path: str, shape: Shape, name: str) -> Json | None:
    """Read one object of the collection at `path`, or None if it does not exist."""
    found = await list_all(client, path, shape, by_name(name))
    return found[0] if found else None
