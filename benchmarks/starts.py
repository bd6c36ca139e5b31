"""How long a replica takes to enforce, against bare lists of what it must read."""

import asyncio
import compileall
import time
from collections.abc import Awaitable, Callable, Sequence
from statistics import median
from typing import NamedTuple
from unittest import mock

import quotatree
from benchmarks.report import Figure
from benchmarks.rig import HRQS, Rig, has_listed, pod, wait_for
from quotatree.cluster import listing, resources, shapes
from quotatree.cluster.errors import ApiError
from quotatree.controllers.conditions import is_ready
from quotatree.core import names
from quotatree.sandbox.release import Replica

_LISTED = resources.NAMESPACES, resources.PODS, resources.DEPLOYMENTS, resources.REPLICA_SETS
_PAGE_SIZE = 5000
_TOO_MUCH_CPU = 10**13  # In millicores. No quota of the benchmarks has room for it.


class Start(NamedTuple):
    """All are seconds. The last two are counted from when the replica was ready."""

    bare_list: float
    ready: float
    first_verdict: float
    quota_ready: float


async def measure(bench: Rig, top: str, leaf: str) -> tuple[Replica, Start]:
    """Start a replica where none runs, and none has seen the quota of `top`."""
    compileall.compile_dir(quotatree.__path__[0], quiet=1)  # The image has its bytecode too.
    bare_list = await _list_every_kind(bench, _in_pages)
    began = time.perf_counter()
    replica = bench.start()
    ready = time.perf_counter() - began

    async def refuses() -> bool:
        path, huge = resources.PODS.path(leaf), pod(_TOO_MUCH_CPU)
        try:
            await bench.client.request("POST", path, {"dryRun": "All"}, body=huge)
        except ApiError as error:
            return "exceeded hierarchical quota" in str(error)
        return False

    async def quota_is_ready() -> bool:
        return is_ready(await bench.client.get(HRQS.path(top, "limits")))

    first_verdict, quota_ready = await asyncio.gather(wait_for(refuses), wait_for(quota_is_ready))
    return replica, Start(bare_list, ready, first_verdict, quota_ready)


async def stop_with_no_quota(bench: Rig, replica: Replica) -> None:
    """Leave a record that says nothing of pods, and no entry that would refuse a new quota."""
    for quota in (await bench.client.get(HRQS.path()))["items"]:
        metadata = quota["metadata"]
        await bench.client.delete(HRQS.path(metadata["namespace"], metadata["name"]))

    async def has_forgotten_the_pods() -> bool:
        return not has_listed(replica, 1, "pods")

    await wait_for(has_forgotten_the_pods, 0.5)
    replica.process.stop()
    await bench.client.patch(resources.WEBHOOKS.path(name=names.APP), {"webhooks": []})

    async def admits_quotas() -> bool:
        kind = {"apiVersion": HRQS.api_version, "kind": "HierarchicalResourceQuota"}
        manifest = kind | {"metadata": {"name": "probe"}, "spec": {"hard": {"pods": "1"}}}
        try:
            await bench.client.request(
                "POST", HRQS.path("default"), {"dryRun": "All"}, body=manifest
            )
        except ApiError:
            return False
        return True

    await wait_for(admits_quotas)


async def figures(bench: Rig, starts: Sequence[Start]) -> list[Figure]:
    bare_list, ready, first_verdict, quota_ready = zip(*starts, strict=True)
    cached = await _list_every_kind(bench, _from_the_cache)
    return [
        Figure(
            "Start to ready, against the fastest consistent bare list",
            [start.ready / start.bare_list for start in starts],
            detail=f"{median(ready):.1f} s against {median(bare_list):.1f} s; "
            f"a list from the API server's cache, which may be out of date, takes {cached:.1f} s",
        ),
        Figure("From there to the first verdict under quotas made meanwhile", first_verdict, "s"),
        Figure("From there until such a quota over everything is Ready", quota_ready, "s"),
    ]


async def _list_every_kind(bench: Rig, fetch: Callable[[Rig, str], Awaitable[None]]) -> float:
    """Return how long it takes to fetch them all at once. No object is decoded."""
    await bench.collect_garbage()
    began = time.perf_counter()
    with mock.patch.multiple(listing, PAGE_SIZE=_PAGE_SIZE, _AIMED_BYTES=2**30, _PAGE_BYTES=2**30):
        await asyncio.gather(*(fetch(bench, resource.path()) for resource in _LISTED))
    seconds = time.perf_counter() - began
    await bench.collect_garbage()
    return seconds


async def _in_pages(bench: Rig, path: str) -> None:
    async for _ in listing.pages(bench.client, path, shapes.MANIFEST, {}, _PAGE_SIZE):
        pass


async def _from_the_cache(bench: Rig, path: str) -> None:
    async with bench.client.open("GET", path, {"resourceVersion": "0"}) as response:
        async for _ in response.content.iter_any():
            pass
