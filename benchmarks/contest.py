"""Our side and the baseline, taking turns on one control plane."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import median
from typing import Self

from benchmarks.report import Figure
from benchmarks.rig import ROOMY, Rig, cpu_seconds, each, pod, secret
from quotatree.core import Json
from quotatree.sandbox.release import Replica

_NAMESPACES = 16
_KINDS: dict[str, Callable[[], Json]] = {"secrets": secret, "pods": pod}
_REST_SECONDS = 0.03  # So that one side's last watch events do not fall on the other.
# The API server's garbage collector slows it for seconds at a time. Turns are much shorter than
# that, so that it falls on both sides.
_TURNS = 12
_CREATES_A_TURN = {1: 16, 32: 160}  # By the number of writers.


@dataclass
class _Tally:
    """One side's part in one round."""

    latencies: list[float] = field(default_factory=list)
    seconds: float = 0
    cpu: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # Seconds by process.


_Round = tuple[_Tally, _Tally]  # Ours, then the baseline.


@dataclass(frozen=True)
class Contest:
    bench: Rig
    rounds: int
    setup: str
    ours: list[str]
    native: list[str]

    @classmethod
    async def set_up(cls, bench: Rig, rounds: int, setup: str) -> Self:
        native = [f"native-{n}" for n in range(_NAMESPACES)]
        for name in native:
            await bench.namespace(name)
            await bench.create(
                "resourcequotas", name, {"metadata": {"name": "limits"}, "spec": {"hard": ROOMY}}
            )
        return cls(bench, rounds, setup, await bench.tree("tree", _NAMESPACES), native)

    async def warm_up(self) -> None:
        for plural in _KINDS:
            await self._round(plural, 32, {})

    async def latency(self, at_most: float) -> list[Figure]:
        figures = []
        for plural in _KINDS:
            label = f"Latency, {plural}, {self.setup}"
            print(label, flush=True)
            rounds = [await self._round(plural, 1, {}) for _ in range(self.rounds)]
            ratios, *sides = _compare(rounds, lambda tally: median(tally.latencies) * 1000)
            detail = "{:.2f} ms against {:.2f} ms".format(*sides)
            figures.append(Figure(label, ratios, at_most=at_most, detail=detail, plot_as=label))
        return figures

    async def throughput(self, at_least: float, profiled: Replica | None = None) -> list[Figure]:
        """Given the one replica, also say where the CPU time of a pod's create goes."""
        figures, pids = [], self._processes(profiled) if profiled else {}
        for plural in _KINDS:
            label = f"Throughput, {plural}, {self.setup}"
            print(label, flush=True)
            rounds = [await self._round(plural, 32, pids) for _ in range(self.rounds)]
            ratios, *sides = _compare(rounds, lambda tally: len(tally.latencies) / tally.seconds)
            detail = "{:.0f} a second against {:.0f}".format(*sides)
            figures.append(Figure(label, ratios, at_least=at_least, detail=detail, plot_as=label))
            if profiled and plural == "pods":
                figures.append(_profile("under an HRQ", [ours for ours, _ in rounds]))
                figures.append(_profile("in the baseline", [native for _, native in rounds]))
        return figures

    def _processes(self, replica: Replica) -> dict[str, int]:
        plane = self.bench.plane
        return {
            "API server": plane.api_server.popen.pid,
            "etcd": plane.etcd.popen.pid,
            "controllers": plane.controller_manager.popen.pid,
            "writers": os.getpid(),
            "quotatree": replica.process.popen.pid,
        }

    async def _round(self, plural: str, writers: int, pids: Mapping[str, int]) -> _Round:
        tallies = _Tally(), _Tally()
        sides = list(zip((self.ours, self.native), tallies, strict=True))
        for _ in range(_TURNS):
            for namespaces, tally in sides:
                before = {name: cpu_seconds(pid) for name, pid in pids.items()}
                await self._turn(plural, namespaces, writers, tally)
                await asyncio.sleep(_REST_SECONDS)
                for name, pid in pids.items():
                    tally.cpu[name] += cpu_seconds(pid) - before[name]
            sides.reverse()
        return tallies

    async def _turn(self, plural: str, namespaces: list[str], writers: int, tally: _Tally) -> None:
        async def create(number: int) -> None:
            obj, began = _KINDS[plural](), time.perf_counter()
            await self.bench.create(plural, namespaces[number % len(namespaces)], obj)
            tally.latencies.append(time.perf_counter() - began)

        began = time.perf_counter()
        await each(create, range(_CREATES_A_TURN[writers]), writers)
        tally.seconds += time.perf_counter() - began


def _compare(
    rounds: list[_Round], score: Callable[[_Tally], float]
) -> tuple[list[float], float, float]:
    """Return each round's ratio, and each side's median score."""
    scores = [(score(ours), score(native)) for ours, native in rounds]
    ours, native = map(median, zip(*scores, strict=True))
    return [mine / theirs for mine, theirs in scores], ours, native


def _profile(side: str, tallies: list[_Tally]) -> Figure:
    costs = [
        {name: seconds * 1000 / len(tally.latencies) for name, seconds in tally.cpu.items()}
        for tally in tallies
    ]
    return Figure(
        f"CPU time for one of those pods {side}",
        [sum(cost.values()) for cost in costs],
        "ms",
        detail=", ".join(f"{name} {median(cost[name] for cost in costs):.2f}" for name in costs[0]),
    )
