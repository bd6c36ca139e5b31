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
        while True:
            started = time.monotonic()
            await asyncio.sleep(_TICK_SECONDS)
            now = time.monotonic()
            second = int(now)
            if second not in self._longest:
                recent = self._longest.items()
                self._longest = {at: stall for at, stall in recent if at > second - _WINDOW_SECONDS}
            # With the tick itself, since a stall may begin as soon as the sleep does.
            self._longest[second] = max(self._longest.get(second, 0), now - started)
