"""Deployments that fill a cap are deleted, while someone else creates pods in their room.

No room may stay kept for a workload that has gone, and finding that out should cost no read.
"""

import asyncio
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.report import Figure
from benchmarks.rig import Rig, Sizes, deployment, each, pod, rig, wait_for
from quotatree.cluster import resources
from quotatree.cluster.errors import ApiError

_RETRY_SECONDS = 0.05


class _Outcome(NamedTuple):
    seconds: float  # From the first delete until all the room is taken again.
    lag: float  # The part of that time which came after the last old pod had gone.
    reads: float  # Of Deployments and ReplicaSets. The garbage collector's are GETs, and left out.


async def run(programs: Path, sizes: Sizes) -> list[Figure]:
    count = sizes.group // 2
    hard = {"pods": str(count)}
    async with rig(programs) as bench:
        await bench.namespace("tree")
        await each(lambda name: bench.namespace(name, "tree"), ("leaving", "sibling"))
        await bench.hrq("tree", {"hard": hard})
        await bench.namespace("native")
        await bench.resource_quota("native", hard)
        bench.start()
        bench.wait_until_enforced()
        for namespace in ("leaving", "native"):
            await _deploy(bench, namespace, count)
        await bench.use_the_default_request_rate()
        ours = await _replace(bench, "leaving", "sibling", count)
        native = await _replace(bench, "native", "native", count)
    return [
        Figure(
            f"Time for a sibling to take the room of {count} deleted Deployments",
            [ours.seconds / native.seconds],
            detail=f"{ours.seconds:.1f} s against {native.seconds:.1f}; its last pod came "
            f"{ours.lag:.2f} s after theirs had gone, against {native.lag:.2f}",
        ),
        Figure("Our reads of workloads meanwhile", [ours.reads]),
    ]


async def _deploy(bench: Rig, namespace: str, count: int) -> None:
    path = resources.DEPLOYMENTS.path(namespace)

    async def settled() -> bool:
        stored = (await bench.client.get(path))["items"]
        return all(obj["status"].get("replicas") for obj in stored)

    await each(lambda n: bench.client.create(path, deployment(f"old-{n}", 1)), range(count))
    await wait_for(settled, 1)


async def _replace(bench: Rig, leaving: str, sibling: str, count: int) -> _Outcome:
    async def create_when_it_fits(_: int) -> None:
        await wait_for(lambda: _is_created(bench, sibling), _RETRY_SECONDS)

    async def old_pods_have_gone() -> bool:
        query = {"labelSelector": "!pod-is-new", "limit": "1"}
        return not (await bench.client.get(resources.PODS.path(leaving), query))["items"]

    async def delete_all() -> float:
        path = resources.DEPLOYMENTS.path(leaving)
        await each(lambda n: bench.client.delete(f"{path}/old-{n}"), range(count))
        await wait_for(old_pods_have_gone, 0.2)
        return time.perf_counter()

    async def create_all() -> float:
        await each(create_when_it_fits, range(count), 4)
        return time.perf_counter()

    reads, began = await _reads(bench), time.perf_counter()
    emptied, filled = await asyncio.gather(delete_all(), create_all())
    return _Outcome(filled - began, max(0, filled - emptied), await _reads(bench) - reads)


async def _is_created(bench: Rig, namespace: str) -> bool:
    obj = pod()
    obj["metadata"]["labels"]["pod-is-new"] = "true"
    try:
        await bench.create("pods", namespace, obj)
    except ApiError as error:
        # A native quota gives a 409 when its status is written by others at the same time.
        if error.code not in (403, 409, 429):
            raise
        return False
    return True


async def _reads(bench: Rig) -> float:
    """We read even a single object by a list, and nobody else lists workloads meanwhile."""
    return sum(
        sample.value
        for sample in await bench.api_server_samples()
        if sample.name == "apiserver_request_total"
        and sample.labels["verb"] == "LIST"
        and sample.labels["resource"] in ("deployments", "replicasets")
    )
