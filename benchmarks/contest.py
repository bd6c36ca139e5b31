"""Creates by one writer or by many, with the sides taking turns."""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from statistics import mean, median

from benchmarks.report import Figure
from benchmarks.rig import Rig, Sizes, pod, secret
from benchmarks.sides import Sides, in_turn, keep_room, ratio
from quotatree.controllers.status import PERIOD_SECONDS
from quotatree.core import Json

KINDS: dict[str, Callable[[], Json]] = {"secrets": secret, "pods": pod}
_TURN_SECONDS = PERIOD_SECONDS  # Our side's turn then holds as many status writes as steady load.

_Latencies = dict[str, list[float]]  # One side's in one round, by the label `route` of the object.


@dataclass(frozen=True)
class Contest:
    bench: Rig
    sizes: Sizes
    sides: Sides
    kinds: Mapping[str, Callable[[], Json]] = field(default_factory=lambda: KINDS)
    creates_a_round: int = 32  # For each side, by one writer.
    before_a_round: Callable[[], Awaitable[None]] | None = None

    async def warm_up(self) -> None:
        await keep_room(self.bench)
        for plural in self.kinds:
            for namespaces in self.sides:
                await self._rate(plural, namespaces)

    async def latency(self, plural: str, shape: str) -> Figure:
        print(label := f"Latency, {shape}", flush=True)
        dice = random.Random(1)
        rounds = [await self._one_by_one(plural, dice) for _ in range(self.sizes.contest_rounds)]
        # One median over two routes would show only one of them.
        scores = [[1000 * mean(map(median, side.values())) for side in r] for r in rounds]
        figure = ratio(label, scores, "ms")
        routes = "".join(
            f"; {1000 * median(median(r[0][route]) for r in rounds):.3g} by the {route}"
            for route in sorted(rounds[0][0])
            if route
        )
        return replace(figure, detail=figure.detail + routes)

    async def throughput(self, plural: str, shape: str) -> Figure:
        print(label := f"Throughput, {shape}", flush=True)
        scores = []
        for number in range(self.sizes.contest_rounds):
            rates = {side: await self._rate(plural, self.sides[side]) for side in in_turn(number)}
            scores.append([rates[side] for side in sorted(rates)])
        return ratio(label, scores, "a second")

    async def _one_by_one(self, plural: str, dice: random.Random) -> list[_Latencies]:
        """The sides take turns create by create, so that they all meet the same machine."""
        if self.before_a_round:
            await self.before_a_round()
        latencies: list[_Latencies] = [defaultdict(list) for _ in self.sides]
        for number in range(self.creates_a_round):
            for side, namespaces in dice.sample(list(enumerate(self.sides)), len(self.sides)):
                obj, began = self.kinds[plural](), time.perf_counter()
                await self.bench.create(plural, namespaces[number % len(namespaces)], obj)
                route = obj["metadata"].get("labels", {}).get("route", "")
                latencies[side][route].append(time.perf_counter() - began)
        return latencies

    async def _rate(self, plural: str, namespaces: list[str]) -> float:
        """Return how many objects 32 writers create in a second."""
        await self.bench.collect_garbage()
        began = time.perf_counter()
        made = await self.bench.create_for(_TURN_SECONDS, plural, namespaces, self.kinds[plural])
        rate = made / (time.perf_counter() - began)
        if namespaces is self.sides.ours:  # Our last status writes must not slow the next side.
            await asyncio.sleep(PERIOD_SECONDS)
        return rate
