"""A tree ten deep, at Kubernetes' own size limits."""

import asyncio
import time
from functools import partial
from pathlib import Path
from statistics import mean, median

from benchmarks import starts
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
from quotatree.cluster import resources
from quotatree.core import names
from quotatree.sandbox.release import Replica

_SPINE = [f"level-{n}" for n in range(8)]  # Below it come groups, and below those the leaves.
_GROUPS = 10
_PODS_EACH = 15
_PROJECT = "all"
_TRIES = 3
_ROUNDS_EACH = 3  # Rounds of decisions are short and noisy, so there are three times as many.
_MOST_WRITES = 25  # Room for every quota's status, but not for a write in each leaf of a group.
_SETTLE_SECONDS = 12  # For the largest tree's status to finish following the creates before.
# The others would only keep more copies of every pod on this one machine.
_CONTROLLERS = ("serviceaccount-controller", "resourcequota-controller")


def _leaves(group: int, sizes: Sizes) -> list[str]:
    return [f"leaf-{group}-{n}" for n in range(sizes.group)]


async def run(programs: Path, sizes: Sizes) -> list[Figure]:
    async with rig(programs, _CONTROLLERS) as bench:
        await _load(bench, _GROUPS, sizes)
        few = await bench.tree("other", 10)
        size = (
            f"{_GROUPS * sizes.group:,} namespaces and {_GROUPS * sizes.group * _PODS_EACH:,} pods"
        )
        replica = bench.start()
        decision_time = await _decision_time(programs, bench, replica, sizes)
        replica, start_figures = await starts.measure(bench, replica, at_full_size=sizes == FULL)
        await asyncio.sleep(_SETTLE_SECONDS)
        changes = [await _change_limit(bench, "group-0", _leaves(0, sizes)) for _ in range(_TRIES)]
        _, few_writes = await _change_limit(bench, "other", few)
        stalls, reshaping = await _stalls(bench, replica), await _reshaping_stall(bench, replica)
        return [
            decision_time,
            Figure(f"Peak memory at {size}", [memory(replica)], "MiB", at_most=220),
            *start_figures,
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


async def _load(bench: Rig, groups: int, sizes: Sizes) -> None:
    """Fill the cluster before any replica has run, so that no webhook is in the way."""
    for name, parent in zip(_SPINE, [None, *_SPINE], strict=False):
        await bench.namespace(name, parent, {names.DEFAULT_PROJECT_LABEL: _PROJECT})
        await bench.hrq(name)
    for group in range(groups):
        print(f"Loading group {group + 1} of {groups}", flush=True)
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


async def _decision_time(programs: Path, bench: Rig, replica: Replica, sizes: Sizes) -> Figure:
    """The machine's speed drifts, so the two sizes take short turns. One runs at a time."""
    async with rig(programs, _CONTROLLERS) as tenth:
        await _load(tenth, 1, sizes)
        clusters = (bench, replica), (tenth, tenth.start())
        for cluster, _ in clusters:
            cluster.wait_until_enforced()
        await asyncio.sleep(_SETTLE_SECONDS)

        async def turn(side: int) -> float:
            with Rig.paused(*clusters[1 - side]):
                return await _mean_decision(*clusters[side], sizes)

        rounds = []
        for _ in range(1 + _ROUNDS_EACH * sizes.rounds):
            turns = [await turn(side) for side in (0, 1, 1, 0)]
            rounds.append((mean(turns[::3]), mean(turns[1:3])))
    del rounds[0]  # It was the warm-up.
    return Figure(
        "Decision time, large cluster against a tenth of it",
        [large / small for large, small in rounds],
        at_most=1.2,
        detail="{:.0f} µs against {:.0f} µs".format(*map(median, zip(*rounds, strict=True))),
    )


async def _mean_decision(bench: Rig, replica: Replica, sizes: Sizes) -> float:
    """Return the microseconds that one pod takes, by the service's own clock."""

    def totals() -> list[float]:
        samples = replica.metrics()
        return [
            samples[f'quotatree_decision_seconds_{part}{{endpoint="usage"}}']
            for part in ("sum", "count")
        ]

    await wait_for(lambda: bench.decides("leaf-0-0"))  # The pause may have outlasted its Lease.
    before = totals()
    await each(lambda name: bench.create("pods", name, pod()), _leaves(0, sizes)[:50], 1)
    seconds, count = (after - start for after, start in zip(totals(), before, strict=True))
    return 1e6 * seconds / count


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

    for _ in range(_TRIES):
        for parent in ("other", _SPINE[-1]):
            await bench.client.patch(
                resources.NAMESPACES.path(name="group-1"),
                {"metadata": {"labels": {names.PARENT: parent}}},
            )
            await asyncio.sleep(1)
            read("moves and scrapes")
    for number in range(_TRIES):
        for top, spec in zip(
            _SPINE, ({"hard": ROOMY | {"count/pods": "10M"}}, GUARANTEED), strict=False
        ):
            await bench.hrq(top, spec, f"new-{number}")
            await asyncio.sleep(1)
            read("then new quotas over all")
    project_quotas = resources.QUOTAS[names.PROJECT_QUOTAS]
    kind = {"apiVersion": project_quotas.api_version, "kind": "ProjectQuota"}
    quota = kind | {"metadata": {"name": _PROJECT}, "spec": {"hard": ROOMY}}
    await bench.client.create(project_quotas.path(), quota)
    await asyncio.sleep(3)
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
    for number in range(_TRIES):
        patch = {"spec": {"hard": {"requests.ephemeral-storage": "1Ei"}}}
        await bench.client.patch(HRQS.path(_SPINE[0], f"new-{number}"), patch)
        await asyncio.sleep(1)
    return replica.metrics()["quotatree_event_loop_stall_seconds"] * 1000
