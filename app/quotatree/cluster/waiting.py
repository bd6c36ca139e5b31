"""Waiting for state that a watch is about to bring."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

# How long bulk work runs before it lets reviews in. Several such jobs may each take a turn first.
_SLICE = 0.0005


async def until(condition: Callable[[], object], seconds: float) -> bool:
    """Wait for a condition, and return whether it came in time. It is true on return, if so."""
    deadline, pause = time.monotonic() + seconds, 0.002
    while not condition():
        if time.monotonic() >= deadline:
            return False
        await asyncio.sleep(pause)
        pause = min(pause * 2, 0.05)
    return True


async def rest(seconds: float, hurry: asyncio.Event) -> None:
    """Sleep, or only briefly if hurried. Python 3.11's `wait_for` could swallow a cancellation."""
    await asyncio.sleep(0.05)
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await hurry.wait()


async def paced(items: Iterable[T]) -> AsyncIterator[T]:
    """Go through many items without keeping the event loop to itself."""
    turn_ends = time.monotonic() + _SLICE
    for item in items:
        yield item
        if time.monotonic() > turn_ends:
            await asyncio.sleep(0)
            turn_ends = time.monotonic() + _SLICE
