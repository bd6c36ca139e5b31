"""Reads request bodies within limits of size, memory and time."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

MAX_BODY = 8 * 2**20  # A review of an update holds two objects of up to 3 MiB, and can reach 7.
_MAX_LARGE_BODIES = 4 * MAX_BODY  # In memory at once. Others wait, unread, for their turn.
_SMALL = 64 * 2**10  # The server buffers this much for each connection anyway.
_READ_SECONDS = 2.0  # The API server sends a body at once, over the cluster's own network.
_TURN_SECONDS = 5.0


class Bodies:
    def __init__(self) -> None:
        self._in_memory = 0
        self._freed = asyncio.Condition()

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[bytes]:
        size = int(request.headers.get("content-length", MAX_BODY))
        if size > MAX_BODY:
            raise _too_large()
        if size <= _SMALL:
            yield await _read(request)
            return
        try:
            async with asyncio.timeout(_TURN_SECONDS), self._freed:
                await self._freed.wait_for(lambda: self._in_memory + size <= _MAX_LARGE_BODIES)
                self._in_memory += size
        except TimeoutError:
            raise HTTPException(429, "too many large reviews at once") from None
        try:
            yield await _read(request)
        finally:
            self._in_memory -= size
            async with self._freed:
                self._freed.notify_all()


async def _read(request: Request) -> bytes:
    chunks, size = [], 0
    try:
        async with asyncio.timeout(_READ_SECONDS):
            async for chunk in request.stream():
                size += len(chunk)
                if size > MAX_BODY:
                    raise _too_large()
                chunks.append(chunk)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(400, "the body was cut off") from None
    return b"".join(chunks)


def _too_large() -> HTTPException:
    return HTTPException(413, f"a review may take at most {MAX_BODY // 2**20} MiB")
