"""Virtual time."""

import heapq
import itertools


class Clock:
    def __init__(self):
        self.now = 0.0
        self._queue, self._serial = [], itertools.count()

    def after(self, seconds, work, *args):
        heapq.heappush(self._queue, (self.now + max(0, seconds), next(self._serial), work, args))

    def run(self, seconds):
        end = self.now + seconds
        while self._queue and self._queue[0][0] <= end:
            self.now, _, work, args = heapq.heappop(self._queue)
            work(*args)
        self.now = end
