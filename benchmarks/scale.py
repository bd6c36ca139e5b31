"""A tree ten deep, first small and then at Kubernetes' own size limits."""

import asyncio
import time
from functools import partial
from pathlib import Path
from statistics import median
from unittest import mock

from benchmarks.report import Figure
from benchmarks.rig import (
    FULL,
    GUARANTEED,
    HRQS,
    RAISED,
    ROOMY,
    Rig,
    Sizes,
    each,
    memory,
    pod,
    rig,
    wait_for,
)
from quotatree.cluster import listing, resources, shapes
from quotatree.core import names
from quotatree.sandbox.release import Replica

_SPINE = [f"level-{n}" for n in range(8)]  # Below it come groups, and below those the leaves.
_GROUPS = 10
_PODS_EACH = 15
_STARTS = 3
_MOST_WRITES = 25  # Room for every quota's status, but not for a write in each leaf of a group.
_SETTLE_SECONDS = 12  # For the largest tree's status to finish following the creates before.
# The others would only keep more copies of every pod on this one machine.
_CONTROLLERS = ("serviceaccount-controller", "resourcequota-controller")


def _leaves(group: int, sizes: Sizes) -> list[str]:
    return [f"leaf-{group}-{n}" for n in range(sizes.group)]


async def run(programs: Path, sizes: Sizes) -> list[Figure]:
    async with rig(programs, _CONTROLLERS) as bench:
        for name, parent in zip(_SPINE, [None, *_SPINE], strict=False):
            await bench.namespace(name, parent)
            await bench.hrq(name)
        few = await bench.tree("other", 10)
        await _load(bench, range(1), sizes)
        replica = bench.start()
        small = await _decision_times(bench, replica, sizes)
        replica.process.stop()
        await _load(bench, range(1, _GROUPS), sizes)
        size = (
            f"{_GROUPS * sizes.group:,} namespaces and {_GROUPS * sizes.group * _PODS_EACH:,} pods"
        )
        starts, lists = [], await _other_lists(bench)
        for _ in range(_STARTS):
            replica.process.stop()
            listed = await _bare_list(bench)
            began = time.perf_counter()
            replica = bench.start()
            starts.append((time.perf_counter() - began, listed))
        large = await _decision_times(bench, replica, sizes)
        await asyncio.sleep(_SETTLE_SECONDS)
        changes = [await _change_limit(bench, "group-0", _leaves(0, sizes)) for _ in range(_STARTS)]
        _, few_writes = await _change_limit(bench, "other", few)
        stalls, reshaping = await _stalls(bench, replica), await _reshaping_stall(bench, replica)
        return [
            Figure(
                "Decision time, large cluster against a tenth of it",
                [sample / median(small) for sample in large],
                at_most=1.2,
                detail=f"{median(large) * 1e6:.0f} µs against {median(small) * 1e6:.0f} µs",
            ),
            Figure(f"Peak memory at {size}", [memory(replica)], "MiB", at_most=220),
            Figure(
                "Start to ready, against a bare paged list",
                [ready / listed for ready, listed in starts],
                at_most=1.2 if sizes == FULL else None,  # Else it is mostly Python's imports.
                detail="{:.1f} s against {:.1f} s".format(*map(median, zip(*starts, strict=True))),
            ),
            *(
                Figure(
                    f"{how}, against that list", [seconds / median(listed for _, listed in starts)]
                )
                for how, seconds in lists.items()
            ),
            Figure(
                "Longest event-loop stall",
                [max(stalls.values())],
                "ms",
                at_most=50,
                detail=", ".join(f"{during} {stall:.0f} ms" for during, stall in stalls.items()),
            ),
            Figure("The same, when a quota over all changes its keys", [reshaping], "ms"),
            Figure(
                f"A changed limit applies in {sizes.group:,} namespaces",
                [seconds * 1000 for seconds, _ in changes],
                "ms",
                at_most=250,
                detail=f"{max(writes for _, writes in changes)} writes; "
                f"{few_writes} for 10 namespaces",
            ),
        ]


async def _load(bench: Rig, groups: range, sizes: Sizes) -> None:
    """Fill the cluster with no webhook in the way."""
    await bench.client.patch(resources.WEBHOOKS.path(name=names.APP), {"webhooks": None})
    await asyncio.sleep(1)
    for group in groups:
        print(f"Loading group {group + 1} of {_GROUPS}", flush=True)
        parent, leaves = f"group-{group}", _leaves(group, sizes)
        await bench.namespace(parent, _SPINE[-1])
        await bench.hrq(parent, RAISED | GUARANTEED)
        await each(partial(bench.namespace, parent=parent), leaves)
        # Each namespace runs three sizes of pod, and no two namespaces of a group the same ones.
        pods = (
            (name, pod(100 + 3 * n + k % 3))
            for k in range(_PODS_EACH)
            for n, name in enumerate(leaves)
        )
        await each(lambda item: bench.create("pods", *item), pods)


async def _decision_times(bench: Rig, replica: Replica, sizes: Sizes) -> list[float]:
    """Return each round's mean, by the service's own clock."""

    def totals() -> list[float]:
        samples = replica.metrics()
        return [
            samples[f'quotatree_decision_seconds_{part}{{endpoint="usage"}}']
            for part in ("sum", "count")
        ]

    await wait_for(lambda: _is_reviewed(bench, replica))
    await asyncio.sleep(5)
    means = []
    for _ in range(sizes.rounds):
        before = totals()
        await each(lambda name: bench.create("pods", name, pod()), _leaves(0, sizes)[:50] * 2, 1)
        seconds, count = (after - start for after, start in zip(totals(), before, strict=True))
        means.append(seconds / count)
    return means


async def _is_reviewed(bench: Rig, replica: Replica) -> bool:
    await bench.decides("leaf-0-0")
    return replica.metrics()['quotatree_decision_seconds_count{endpoint="usage"}'] > 0


async def _bare_list(bench: Rig) -> float:
    began = time.perf_counter()
    for resource in (resources.NAMESPACES, resources.PODS):
        async for _ in listing.pages(bench.client, resource.path(), shapes.MANIFEST, {}):
            pass
    return time.perf_counter() - began


async def _other_lists(bench: Rig) -> dict[str, float]:
    """Time the ways in which a start might be quicker than with pages of 500."""
    seconds = {}
    with mock.patch.multiple(listing, PAGE_SIZE=5000, _PAGE_BYTES=2**30):
        seconds["A bare list in pages of 5,000"] = await _bare_list(bench)
    began = time.perf_counter()
    query = {
        "watch": "1",
        "sendInitialEvents": "true",
        "resourceVersionMatch": "NotOlderThan",
        "allowWatchBookmarks": "true",
        "timeoutSeconds": "120",
    }
    for resource in (resources.NAMESPACES, resources.PODS):
        async with bench.client.open("GET", resource.path(), query) as response:
            tail = b""
            async for chunk in response.content.iter_any():
                if b"k8s.io/initial-events-end" in (tail := tail[-64:] + chunk):
                    break
            else:
                return seconds  # Streaming a list takes etcd 3.4.31, 3.5.13 or later.
    return seconds | {"A bare streaming list": time.perf_counter() - began}


async def _change_limit(bench: Rig, root: str, leaves: list[str]) -> tuple[float, int]:
    """Return the time from sending a lower limit to the first refusal, and the writes it caused."""
    client, path = bench.client, HRQS.path(root, "limits")

    async def refused() -> bool:
        return not await bench.admits_pod(leaves[-1])

    async def check(name: str) -> None:
        if await bench.admits_pod(name):
            raise AssertionError(f"the new limit does not apply in {name}")

    async def writes(resource: resources.Resource) -> int:
        query = {"watch": "1", "resourceVersion": version, "timeoutSeconds": "2"}
        return len((await client.request("GET", resource.path(), query)).splitlines())

    await asyncio.sleep(2)
    began = time.perf_counter()
    version = (await client.patch(path, {"spec": {"hard": {"requests.memory": "0"}}}))["metadata"][
        "resourceVersion"
    ]
    await wait_for(refused, 0)
    seconds = time.perf_counter() - began
    await each(check, leaves, 4)
    written = await asyncio.gather(
        *map(writes, (HRQS, resources.RESOURCE_QUOTAS, resources.NAMESPACES))
    )
    if sum(written) > _MOST_WRITES:
        raise AssertionError(f"one changed limit caused {sum(written)} writes")
    await client.patch(path, {"spec": {"hard": ROOMY}})
    await wait_for(lambda: bench.admits_pod(leaves[-1]))
    return seconds, sum(written)


async def _stalls(bench: Rig, replica: Replica) -> dict[str, float]:
    """Each reading is the longest stall of the minute before it."""
    stalls: dict[str, float] = {}

    def read(during: str) -> dict[str, float]:
        samples = replica.metrics()
        stall = samples["quotatree_event_loop_stall_seconds"] * 1000
        stalls[during] = max(stalls.get(during, 0), stall)
        return samples

    for _ in range(_STARTS):
        for parent in ("other", _SPINE[-1]):
            await bench.client.patch(
                resources.NAMESPACES.path(name="group-1"),
                {"metadata": {"labels": {names.PARENT: parent}}},
            )
            await asyncio.sleep(1)
            read("moves and scrapes")
    for number in range(_STARTS):
        for top, spec in zip(
            _SPINE, ({"hard": ROOMY | {"count/pods": "10M"}}, GUARANTEED), strict=False
        ):
            await bench.hrq(top, spec, f"new-{number}")
            await asyncio.sleep(1)
            read("then new quotas over all")

    async def relisted() -> bool:
        return read("then a relist")['quotatree_cache_lists_total{kind="pods"}'] > 1

    bench.plane.api_server.kill()  # A new API server has forgotten where our watches were.
    await asyncio.to_thread(bench.plane.start_api_server)
    await wait_for(relisted, 5)
    read("then a relist")
    return stalls


async def _reshaping_stall(bench: Rig, replica: Replica) -> float:
    await wait_for(lambda: bench.decides("leaf-0-0"))
    for number in range(_STARTS):
        patch = {"spec": {"hard": {"requests.ephemeral-storage": "1Ei"}}}
        await bench.client.patch(HRQS.path(_SPINE[0], f"new-{number}"), patch)
        await asyncio.sleep(1)
    return replica.metrics()["quotatree_event_loop_stall_seconds"] * 1000
