"""Creates under an HRQ, against the same creates under a native ResourceQuota."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from benchmarks.report import Figure
from benchmarks.rig import ROOMY, Rig, Sizes, each, memory, pod, rig, secret, wait_for
from quotatree.core import Json
from quotatree.core.quantity import ONE, parse
from quotatree.sandbox.proxy import RoundRobin
from quotatree.sandbox.release import Replica

_NAMESPACES = 16
_KINDS: dict[str, Callable[[], Json]] = {"secrets": secret, "pods": pod}
_REST_SECONDS = 0.3  # So that one side's aftermath does not fall on the other.


async def run(programs: Path, sizes: Sizes) -> list[Figure]:
    async with rig(programs) as bench:
        ours = await bench.tree("tree", _NAMESPACES)
        native = [f"native-{n}" for n in range(_NAMESPACES)]
        for name in native:
            await bench.namespace(name)
            await bench.create(
                "resourcequotas", name, {"metadata": {"name": "limits"}, "spec": {"hard": ROOMY}}
            )
        alone = bench.start()
        bench.wait_until_enforced()
        figures = await _compare(bench, ours, native, sizes, "one replica", 0.9, 1.2)
        lags = [await _status_lag(bench, ours[0]) for _ in range(sizes.rounds)]
        figures.append(Figure("From a create to the status that shows it", lags, "s", at_most=1))
        figures.append(
            Figure("Peak memory on that small cluster", [memory(alone)], "MiB", at_most=100)
        )
        alone.process.stop()
        with RoundRobin() as front:
            replicas = [bench.start(front.port) for _ in range(2)]
            front.backends = [replica.port for replica in replicas]
            await wait_for(lambda: bench.decides(ours[0]))
            figures += await _compare(bench, ours, native, sizes, "two replicas", 1, 1)
            gaps = [await _takeover(bench, front, replicas, ours[0]) for _ in range(sizes.rounds)]
        return [
            *figures,
            Figure("From killing the leader to the next verdict", gaps, "s", at_most=8),
        ]


async def _compare(
    bench: Rig,
    ours: list[str],
    native: list[str],
    sizes: Sizes,
    setup: str,
    slowest: float,
    fewest: float,
) -> list[Figure]:
    figures = []
    for plural in _KINDS:
        for writers in (1, 32):
            pairs = []
            for turn in range(-1, sizes.rounds):  # The first only warms up.
                order = [ours, native] if turn % 2 else [native, ours]
                measured = [await _block(bench, plural, side, writers) for side in order]
                pairs.append(measured if turn % 2 else measured[::-1])
            ratios = [mine / theirs for mine, theirs in pairs[1:]]
            mine, theirs = (median(side) for side in zip(*pairs[1:], strict=True))
            label = f"{'Latency' if writers == 1 else 'Throughput'}, {plural}, {setup}"
            if writers == 1:
                detail = f"{mine * 1000:.2f} ms against {theirs * 1000:.2f} ms"
                figures.append(Figure(label, ratios, at_most=slowest, detail=detail, plot_as=label))
            else:
                detail = f"{mine:.0f} a second against {theirs:.0f}"
                figures.append(Figure(label, ratios, at_least=fewest, detail=detail, plot_as=label))
    return sorted(figures, key=lambda figure: figure.at_most is None)


async def _block(bench: Rig, plural: str, namespaces: list[str], writers: int) -> float:
    """Return one writer's median latency, or many writers' creates a second."""
    latencies = []

    async def create(number: int) -> None:
        obj, began = _KINDS[plural](), time.perf_counter()
        await bench.create(plural, namespaces[number % len(namespaces)], obj)
        latencies.append(time.perf_counter() - began)

    await asyncio.sleep(_REST_SECONDS)
    began = time.perf_counter()
    await each(create, range(160 if writers == 1 else 640), writers)
    return median(latencies) if writers == 1 else len(latencies) / (time.perf_counter() - began)


async def _status_lag(bench: Rig, namespace: str) -> float:
    """The worst case: a create that comes just after a status write."""

    async def used() -> int:
        return parse((await bench.status("tree"))["used"]["secrets"]) // ONE

    await asyncio.sleep(1)
    lag = 0.0
    for _ in range(2):
        before = await used()
        await bench.create("secrets", namespace, secret())

        async def shown(before: int = before) -> bool:
            return await used() > before

        lag = await wait_for(shown, 0.01)
    return lag


async def _takeover(
    bench: Rig, front: RoundRobin, replicas: list[Replica], namespace: str
) -> float:
    leader = next(replica for replica in replicas if replica.metrics()["quotatree_leader"])
    leader.process.kill()
    gap = await wait_for(lambda: bench.decides(namespace))
    replicas[replicas.index(leader)] = bench.start(front.port)
    front.backends = [replica.port for replica in replicas]
    return gap
