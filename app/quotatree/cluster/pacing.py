"""Bulk work that lets reviews in."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# How long bulk work runs before it lets reviews in. Several such jobs may each take a turn first.
_SLICE = 0.0005


async def paced(items: Iterable[T]) -> AsyncIterator[T]:
    """Go through many items without keeping the event loop to itself."""
    turn_ends = time.monotonic() + _SLICE
    for item in items:
        yield item
        if time.monotonic() > turn_ends:
            await asyncio.sleep(0)
            turn_ends = time.monotonic() + _SLICE


async def in_batches(
    items: Iterable[T], read: Callable[[T], R], take: Callable[[list[R]], None]
) -> None:
    """Read many items, and have them taken in batches with a pause after each but the last."""
    batch: list[R] = []
    turn_ends = time.monotonic() + _SLICE
    try:
        for item in items:
            if batch and time.monotonic() > turn_ends:
                full, batch = batch, []
                take(full)
                await asyncio.sleep(0)
                turn_ends = time.monotonic() + _SLICE
            batch.append(read(item))
    finally:
        if batch:
            take(batch)
