"""Measures how long reviews could be kept waiting by other work in the process."""

import asyncio
import time

_TICK_SECONDS = 0.005
_WINDOW_SECONDS = 60


class Stalls:
    def __init__(self) -> None:
        self._longest: dict[int, float] = {}  # By the second in which it ended.

    @property
    def longest(self) -> float:
        return max(self._longest.values(), default=0.0)

    async def run(self) -> None:
        """A tick is a plain callback, which costs less than waking a task."""
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def tick(started: float) -> None:
            nonlocal timer
            now = time.monotonic()
            # With the tick itself, since a stall may begin as soon as the wait for it does.
            self._note(int(now), now - started)
            timer = loop.call_later(_TICK_SECONDS, tick, now)

        timer = loop.call_later(_TICK_SECONDS, tick, time.monotonic())
        try:
            await loop.create_future()
        finally:
            timer.cancel()

    def _note(self, second: int, seconds: float) -> None:
        if second not in self._longest:
            recent = self._longest.items()
            self._longest = {at: stall for at, stall in recent if at > second - _WINDOW_SECONDS}
        if seconds > self._longest.get(second, 0):
            self._longest[second] = seconds
