"""Reads request bodies within limits of size and memory. The listener limits their time."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from starlette.requests import ClientDisconnect
from starlette.types import Receive

T = TypeVar("T")

# A request may have 3 MiB and a stored object half that. A review holds one of each, and the API
# server writes some characters as six bytes.
MAX_BODY = 28 * 2**20
_MAX_LARGE_BODIES = 2 * MAX_BODY  # In memory at once. Others wait, unread, for their turn.
_SMALL = 64 * 2**10  # The server buffers this much for each connection anyway.
_HEAD = 512  # A review's uid stands within this many bytes.
_TURN_SECONDS = 5.0


class UnreadError(Exception):
    """A body was not kept. `head` is how it began, which is enough to deny its request."""

    def __init__(self, code: int, message: str, head: bytes | bytearray) -> None:
        super().__init__(message)
        self.code, self.head = code, head


class Bodies:
    def __init__(self) -> None:
        self._in_memory = 0
        self._freed = asyncio.Event()

    async def read(
        self, receive: Receive, size: int, use: Callable[[bytearray], Awaitable[T]]
    ) -> T:
        """Return what `use` makes of a request's body, which counts as in memory until then."""
        if size <= _SMALL:
            return await use(await _read(receive, size))
        if size > MAX_BODY:
            raise _too_large(await _skip(receive))
        if not await self._take_turn(size):
            raise UnreadError(
                429, "too many large reviews at once; try again", await _skip(receive)
            )
        try:
            return await use(await _read(receive, size))
        finally:
            self._in_memory -= size
            self._freed.set()
            self._freed = asyncio.Event()

    async def _take_turn(self, size: int) -> bool:
        try:
            async with asyncio.timeout(_TURN_SECONDS):
                while self._in_memory + size > _MAX_LARGE_BODIES:
                    await self._freed.wait()
        except TimeoutError:
            return False
        self._in_memory += size
        return True


async def _read(receive: Receive, size: int) -> bytearray:
    """All the room is taken at once, since a buffer that grows leaves its old copies behind."""
    body, filled, has_more = bytearray(size), 0, True
    while has_more:
        chunk, has_more = await _next_chunk(receive)
        body[filled : filled + len(chunk)] = chunk
        filled += len(chunk)
        if filled > MAX_BODY:
            raise _too_large(body[:_HEAD])
    del body[filled:]
    return body


async def _skip(receive: Receive) -> bytes:
    """Return a body's head and drop the rest, so that the caller gets as far as our answer."""
    head, has_more = b"", True
    while has_more:
        chunk, has_more = await _next_chunk(receive)
        head += chunk[: _HEAD - len(head)]
    return head


async def _next_chunk(receive: Receive) -> tuple[bytes, bool]:
    """Also return whether more will come."""
    message = await receive()
    if message["type"] == "http.disconnect":
        raise ClientDisconnect
    return message.get("body", b""), message.get("more_body", False)


def _too_large(head: bytes | bytearray) -> UnreadError:
    return UnreadError(413, f"a review may take at most {MAX_BODY // 2**20} MiB", head)
