"""Pods come and go for a long time. Memory must stay flat, and the totals true."""

import asyncio
import itertools
import random
import time
from collections import deque
from pathlib import Path
from statistics import median

from benchmarks.report import Figure
from benchmarks.rig import Sizes, memory, pod, rig
from quotatree.cluster import listing, resources, shapes
from quotatree.core.costs.quantity import parse

_WRITERS = 4
_PODS_PER_WRITER = 250
_SAMPLES = 120


async def run(programs: Path, sizes: Sizes) -> list[Figure]:
    async with rig(programs) as bench:
        namespaces = await bench.tree("tree", 16)
        replica = bench.start()
        bench.wait_until_enforced()
        dice, created, began = random.Random(1), itertools.count(), time.monotonic()
        series: list[tuple[float, float]] = []

        async def write() -> None:
            alive: deque[str] = deque()
            while len(series) < _SAMPLES:
                namespace, obj = dice.choice(namespaces), pod(dice.randint(100, 100_000))
                await bench.create("pods", namespace, obj)
                next(created)
                alive.append(resources.PODS.path(namespace, obj["metadata"]["name"]))
                if len(alive) > _PODS_PER_WRITER:
                    await bench.client.delete(alive.popleft())
                await asyncio.sleep(0.02)

        async def sample() -> None:
            while len(series) < _SAMPLES:
                await asyncio.sleep(sizes.churn_seconds / _SAMPLES)
                # Not all resident memory: libraries that the kernel drops would hide a leak.
                series.append(((time.monotonic() - began) / 60, memory(replica, "RssAnon")))

        await asyncio.gather(sample(), *(write() for _ in range(_WRITERS)))
        await asyncio.sleep(2)
        specs = [
            found["spec"]
            for name in namespaces
            for found in await listing.list_all(
                bench.client, resources.PODS.path(name), shapes.MANIFEST
            )
        ]
        cpu = sum(
            parse(c["resources"]["requests"]["cpu"]) for spec in specs for c in spec["containers"]
        )
        used = (await bench.status("tree"))["used"]
        wrong = (parse(used["pods"]) != parse(len(specs))) + (parse(used["requests.cpu"]) != cpu)
        quarter = _SAMPLES // 4
        early, late = (
            median(mib for _, mib in part)
            for part in (series[quarter : 2 * quarter], series[-quarter:])
        )
        return [
            Figure(
                f"Heap growth late in {sizes.churn_seconds / 60:g} minutes of pod churn",
                [late - early],
                "MiB",
                detail=f"{next(created):,} pods; {early:.1f} MiB in the "
                f"second quarter, {late:.1f} in the last",
                series=series,
            ),
            Figure("Holds left after it", [replica.metrics()["quotatree_holds"]]),
            Figure("Totals that differ from a fresh count", [wrong]),
        ]
