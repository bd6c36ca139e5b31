"""A tree ten deep, at Kubernetes' own size limits."""

import asyncio
import time
from functools import partial
from pathlib import Path
from statistics import mean, median

from benchmarks import copies, starts
from benchmarks.report import Figure
from benchmarks.rig import (
    DEPLOYMENT_WATCHES,
    FULL,
    GUARANTEED,
    HRQS,
    RAISED,
    ROOMY,
    Rig,
    Sizes,
    deployment,
    each,
    has_listed,
    memory,
    owned,
    pod,
    rig,
    wait_for,
)
from quotatree.cluster import resources
from quotatree.core import names
from quotatree.sandbox.release import Replica

_SPINE = [f"level-{n}" for n in range(8)]  # Below it come groups, and below those the leaves.
_GROUPS = 10
_BLOCKS = 10  # In each group. Only the very first is made through the API server.
# Each leaf runs this many pods of each of three sizes. The first two sizes are Deployments.
_PODS_OF_A_SIZE, _SIZES, _DEPLOYMENTS_EACH = 5, 3, 2
_FIRST_LEAF = "leaf-0-0-0"
_PROJECT = "all"
_PROJECT_QUOTAS = resources.QUOTAS[names.PROJECT_QUOTAS]
_TRIES = 3
_ROUNDS_EACH = 2  # Rounds of decisions are short and noisy, so there are twice as many.
_MOST_WRITES = 25  # Room for every quota's status, but not for a write in each leaf of a group.
_SETTLE_SECONDS = 12  # For the largest tree's status to finish following the changes before.
_STALL_SECONDS = 61  # The service reports its longest stall of the last minute.
# The others would only keep more copies of every pod on this one machine.
_CONTROLLERS = ("serviceaccount-controller",)


def _leaves(sizes: Sizes, blocks: int = _BLOCKS) -> list[str]:
    """Return those of the first group."""
    return [f"leaf-0-{block}-{n}" for block in range(blocks) for n in range(sizes.group // _BLOCKS)]


async def run(programs: Path, sizes: Sizes) -> list[Figure]:
    async with rig(programs, _CONTROLLERS) as bench:
        await _load(bench, _GROUPS, sizes)
        replica, first_start = await _start_under_new_quotas(bench)
        decision_time = await _decision_time(programs, bench, replica, sizes)
        measured = [first_start]
        while len(measured) < _TRIES:
            await starts.stop_with_no_quota(bench, replica)
            replica, start = await _start_under_new_quotas(bench)
            measured.append(start)
        start_figures = await starts.figures(bench, measured)
        changes = await _changes(bench, replica, sizes)
        return [decision_time, _peak_memory(replica, sizes), *start_figures, *changes]


def _peak_memory(replica: Replica, sizes: Sizes) -> Figure:
    leaves = _GROUPS * sizes.group
    measure = (
        f"Peak memory at {leaves:,} namespaces with child caps, "
        f"{leaves * _SIZES * _PODS_OF_A_SIZE:,} pods and {leaves * _DEPLOYMENTS_EACH:,} Deployments"
    )
    return Figure(measure, [memory(replica)], "MiB")


async def _load(bench: Rig, groups: int, sizes: Sizes) -> None:
    """Fill the cluster before any replica has run, so that no webhook is in the way."""
    print(f"Loading {groups * sizes.group:,} namespaces", flush=True)
    for name, parent in zip(_SPINE, [None, *_SPINE], strict=False):
        await bench.namespace(name, parent, {names.DEFAULT_PROJECT_LABEL: _PROJECT})
    for group in range(groups):
        await bench.namespace(f"group-{group}", _SPINE[-1])
    first_block = _leaves(sizes, 1)
    await each(partial(bench.namespace, parent="group-0"), first_block)
    await each(lambda leaf: _fill(bench, *leaf), enumerate(first_block))
    # Each block's pods request their own amount of memory.
    _, *renamings = (
        {
            "leaf-0-0-": f"leaf-{group}-{block}-",
            "group-0": f"group-{group}",
            "128Mi": f"{128 + block}Mi",
        }
        for group in range(groups)
        for block in range(_BLOCKS)
    )
    await copies.copy_namespaces(bench.plane, "leaf-0-0-", renamings)


async def _make_quotas(bench: Rig, groups: int) -> None:
    for name in _SPINE:
        await bench.hrq(name)
    for group in range(groups):
        await bench.hrq(f"group-{group}", RAISED | GUARANTEED | {"eachChild": {"hard": ROOMY}})


async def _start_under_new_quotas(bench: Rig) -> tuple[Replica, starts.Start]:
    print("Starting a replica", flush=True)
    await _make_quotas(bench, _GROUPS)
    return await starts.measure(bench, _SPINE[0], _FIRST_LEAF)


async def _fill(bench: Rig, number: int, leaf: str) -> None:
    """No two leaves of a block have pods of the same size."""
    for size in range(_SIZES):
        cpu = 100 + _SIZES * number + size
        pods = [pod(cpu) for _ in range(_PODS_OF_A_SIZE)]
        if size < _DEPLOYMENTS_EACH:
            manifest = deployment(f"web-{number}-{size}", _PODS_OF_A_SIZE, cpu)
            replica_set = await bench.deploy_by_hand(leaf, manifest)
            pods = [owned(obj, replica_set) for obj in pods]
        for obj in pods:
            await bench.create("pods", leaf, obj)


async def _decision_time(programs: Path, bench: Rig, replica: Replica, sizes: Sizes) -> Figure:
    """The machine's speed drifts, so the two sizes take short turns. One runs at a time."""
    async with rig(programs, _CONTROLLERS) as tenth:
        await _load(tenth, 1, sizes)
        await _make_quotas(tenth, 1)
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
        detail="{:.0f} µs against {:.0f} µs".format(*map(median, zip(*rounds, strict=True))),
    )


async def _mean_decision(bench: Rig, replica: Replica, sizes: Sizes) -> float:
    """Return the microseconds that one pod takes, by the service's own clock."""

    def totals() -> list[float]:
        samples = replica.public_metrics()
        return [
            samples[f'quotatree_decision_seconds_{part}{{endpoint="usage"}}']
            for part in ("sum", "count")
        ]

    await wait_for(lambda: bench.decides(_FIRST_LEAF))  # The pause may have outlasted its Lease.
    before = totals()
    await each(lambda name: bench.create("pods", name, pod()), _leaves(sizes)[:50], 1)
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


async def _changes(bench: Rig, replica: Replica, sizes: Sizes) -> list[Figure]:
    """Change quotas and the tree in each way that could stall reviews."""
    print("Changing quotas", flush=True)
    few = await bench.tree("other", 10)
    stalls = {"the start and new quotas over all": await _add_quotas(bench, replica)}
    forgotten_at = time.monotonic() + (_STALL_SECONDS if sizes == FULL else 0)
    await asyncio.sleep(_SETTLE_SECONDS)
    changes = [await _change_limit(bench, "group-0", _leaves(sizes)) for _ in range(_TRIES)]
    _, few_writes = await _change_limit(bench, "other", few)
    await asyncio.sleep(forgotten_at - time.monotonic())
    stalls["changed limits"] = _stall(replica)
    stalls["then deleted quotas"] = deleting = await _delete_quotas(bench, replica)
    stalls["then changed keys"] = changing_keys = await _change_keys(bench, replica)
    stalls["then moves and scrapes"] = await _move_and_scrape(bench, replica)
    stalls["then a relist"] = await _relist(bench, replica)
    return [
        Figure(
            "Longest event-loop stall",
            [max(stalls.values())],
            "ms",
            detail=", ".join(f"{during} {stall:.0f} ms" for during, stall in stalls.items()),
        ),
        Figure("The same, when a quota over all is deleted", [deleting], "ms"),
        Figure("The same, when a quota over all changes its keys", [changing_keys], "ms"),
        Figure(
            f"A changed limit applies in {sizes.group:,} namespaces",
            [seconds * 1000 for seconds, _ in changes],
            "ms",
            detail=f"{max(writes for _, writes in changes)} writes; {few_writes} for 10 namespaces",
        ),
    ]


def _stall(replica: Replica) -> float:
    """Return the longest of the last minute, in milliseconds."""
    return replica.public_metrics()["quotatree_event_loop_stall_seconds"] * 1000


async def _add_quotas(bench: Rig, replica: Replica) -> float:
    for number in range(_TRIES):
        await bench.hrq(_SPINE[0], {"hard": ROOMY | {"count/pods": "10M"}}, f"new-{number}")
        await asyncio.sleep(1)
        await bench.hrq(_SPINE[1], GUARANTEED, f"new-{number}")
        await asyncio.sleep(1)
    kind = {"apiVersion": _PROJECT_QUOTAS.api_version, "kind": "ProjectQuota"}
    quota = kind | {"metadata": {"name": _PROJECT}, "spec": {"hard": ROOMY}}
    await bench.client.create(_PROJECT_QUOTAS.path(), quota)
    await asyncio.sleep(3)
    return _stall(replica)


async def _delete_quotas(bench: Rig, replica: Replica) -> float:
    added = [HRQS.path(top, f"new-{number}") for number in range(_TRIES) for top in _SPINE[:2]]
    for path in (*added, _PROJECT_QUOTAS.path(name=_PROJECT)):
        await bench.client.delete(path)
        await asyncio.sleep(1)
    return _stall(replica)


async def _change_keys(bench: Rig, replica: Replica) -> float:
    for top in _SPINE[:_TRIES]:
        patch = {"spec": {"hard": {"count/pods": "10M"}}}
        await bench.client.patch(HRQS.path(top, "limits"), patch)
        await asyncio.sleep(1)
    return _stall(replica)


async def _move_and_scrape(bench: Rig, replica: Replica) -> float:
    for _ in range(_TRIES):
        for parent in ("other", _SPINE[-1]):
            await bench.client.patch(
                resources.NAMESPACES.path(name="group-1"),
                {"metadata": {"labels": {names.PARENT: parent}}},
            )
            await asyncio.sleep(1)
        replica.private_metrics()
    return _stall(replica)


async def _relist(bench: Rig, replica: Replica) -> float:
    stalls = []

    async def relisted() -> bool:
        is_done = has_listed(replica, 2, "pods", *DEPLOYMENT_WATCHES)
        stalls.append(_stall(replica))
        return is_done

    print("Restarting the API server", flush=True)
    bench.plane.api_server.kill()  # A new API server has forgotten where our watches were.
    await asyncio.to_thread(bench.plane.start_api_server)
    await wait_for(relisted, 5)
    return max(stalls)
