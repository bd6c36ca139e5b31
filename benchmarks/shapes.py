"""The shapes that cost more than creates spread over a roomy tree do."""

import asyncio
import random
import time
from dataclasses import replace
from pathlib import Path

from benchmarks import sides
from benchmarks.contest import Contest
from benchmarks.report import Figure
from benchmarks.rig import ROOMY, Rig, Sizes, deployment, each, pod, rig, wait_for
from benchmarks.sides import Sides, in_turn, ratio
from quotatree.cluster import listing, resources, shapes
from quotatree.controllers.status import PERIOD_SECONDS
from quotatree.core import Json, names
from quotatree.sandbox.release import Replica

_CAP = 8
_MOST_DEPLOYMENTS = 12  # For each side. One takes several seconds to come and go.
_ROUTES = "leader", "standby"


async def run(programs: Path, sizes: Sizes) -> list[Figure]:
    return [*await _one_writer(programs, sizes), await _deployments(programs, sizes)]


async def _one_writer(programs: Path, sizes: Sizes) -> list[Figure]:
    async with rig(programs) as bench:
        everyone = await sides.set_up(bench)
        contest = Contest(bench, sizes, everyone, {"pods": pod})
        replica = bench.start()
        bench.wait_until_enforced()
        await contest.warm_up()
        at_home = Sides(["tree"], everyone.native[:1], everyone.bare[:1], everyone.allowed[:1])
        mirrored = await _beside_the_mirror(replace(contest, sides=at_home))
        small_cap = await _small_cap(contest)
        replica.process.stop()
        replicas = [bench.start("--no-mirror", "--no-path-key")]

        async def unmirrored() -> bool:
            path = resources.RESOURCE_QUOTAS.path("tree")
            return not await listing.list_all(bench.client, path, shapes.COUNTED)

        await wait_for(unmirrored)
        await wait_for(lambda: bench.decides("tree"))
        contest_at_home = replace(contest, sides=at_home)
        plain = await contest_at_home.latency("pods", "the same with `mirror: false`")
        replicas.append(bench.start("--no-mirror", "--no-path-key"))
        return [mirrored, plain, small_cap, await _at_random(contest, replicas)]


async def _beside_the_mirror(contest: Contest) -> Figure:
    """The mirror is a ResourceQuota, so the floor has one too."""
    await contest.bench.namespace("both", labels=sides.ALLOWED)
    await contest.bench.resource_quota("both", ROOMY)
    await wait_for(lambda: contest.bench.decides("both"))
    contest = replace(contest, sides=contest.sides._replace(allowed=["both"]))
    return await contest.latency("pods", "pods in the HRQ's own namespace")


async def _deployments(programs: Path, sizes: Sizes) -> Figure:
    print(label := f"Time to the last pod of a Deployment of {sizes.group:,}", flush=True)
    async with rig(programs) as bench:
        everyone = await sides.set_up(bench)
        bench.start()
        bench.wait_until_enforced()
        await sides.keep_room(bench)
        scores = []
        for number in range(1 + min(sizes.contest_rounds, _MOST_DEPLOYMENTS)):
            seconds = {}
            for side in in_turn(number):
                namespace = everyone[side][number]
                seconds[side] = await _deploy(bench, namespace, sizes.group)
                await _undeploy(bench, namespace)
            scores.append([seconds[side] for side in sorted(seconds)])
    return ratio(label, scores[1:], "s")  # The first round was the warm-up.


async def _deploy(bench: Rig, namespace: str, replicas: int) -> float:
    path = resources.REPLICA_SETS.path(namespace)

    async def complete() -> bool:
        return await bench.count_pods(namespace) >= replicas

    async def settled() -> bool:
        sets = await listing.list_all(bench.client, path, shapes.MANIFEST)
        return bool(sets[0]["status"]["replicas"] == replicas)

    await bench.collect_garbage()
    began = time.perf_counter()
    await bench.client.create(
        resources.DEPLOYMENTS.path(namespace), deployment("rollout", replicas)
    )
    await wait_for(complete, 0.05)
    seconds = time.perf_counter() - began
    await wait_for(settled)
    return seconds


async def _undeploy(bench: Rig, namespace: str) -> None:
    """Pods that stayed would lengthen the API server's garbage collections in every later round."""

    async def gone() -> bool:
        return not await bench.count_pods(namespace)

    await bench.client.delete(resources.DEPLOYMENTS.path(namespace, "rollout"))
    await wait_for(gone, 0.2)
    await asyncio.sleep(PERIOD_SECONDS)


async def _small_cap(contest: Contest) -> Figure:
    """With so little room there is no allowance, so each create waits for a write of the Lease."""
    bench, hard = contest.bench, {"pods": str(_CAP)}
    await bench.namespace("small")
    await bench.namespace("small-0", "small")
    await bench.hrq("small", {"hard": hard})
    await bench.namespace("small-native")
    await bench.resource_quota("small-native", hard)
    bench.wait_until_enforced()
    everyone = contest.sides
    small = Sides(["small-0"], ["small-native"], everyone.bare[-1:], everyone.allowed[-1:])

    async def empty(namespace: str) -> None:
        async def counted() -> bool:
            path = resources.RESOURCE_QUOTAS.path(namespace)
            quotas = await listing.list_all(bench.client, path, shapes.MANIFEST)
            return all(quota["status"].get("used") == {"pods": "0"} for quota in quotas)

        await bench.client.delete(resources.PODS.path(namespace))
        await wait_for(counted, 0.01)

    async def empty_all() -> None:
        await each(empty, [namespaces[0] for namespaces in small])
        await asyncio.sleep(0.1)  # Our watch has shown the deletions by then.

    capped = replace(contest, sides=small, creates_a_round=_CAP, before_a_round=empty_all)
    before = await _lease_writes(bench)
    figure = await capped.latency("pods", f"a cap of {_CAP} that is filled and emptied")
    seconds, writes = (b - a for a, b in zip(before, await _lease_writes(bench), strict=True))
    lease = f"; the API server takes {1000 * seconds / writes:.3g} ms to write the Lease"
    return replace(figure, detail=figure.detail + lease)


async def _lease_writes(bench: Rig) -> list[float]:
    """Return the seconds that the API server has spent on updates of Leases, and their number."""
    found = {
        sample.name: sample.value
        for sample in await bench.api_server_samples()
        if (sample.labels.get("resource"), sample.labels.get("verb")) == ("leases", "PUT")
    }
    return [found[f"apiserver_request_duration_seconds_{part}"] for part in ("sum", "count")]


async def _at_random(contest: Contest, replicas: list[Replica]) -> Figure:
    """Give each replica an entry of its own, and each pod a label that picks one of them."""
    client, dice = contest.bench.client, random.Random(1)
    stored = (await client.get(resources.WEBHOOKS.path(name=names.APP)))["webhooks"]
    usage = next(entry for entry in stored if entry["name"] == "child.usage.quotatree.io")
    entries = [
        usage
        | {
            "name": f"replica-{route}.example.com",
            "clientConfig": usage["clientConfig"]
            | {"url": f"https://127.0.0.1:{each.port}/validate/usage"},
            "objectSelector": {"matchLabels": {"route": route}},
        }
        for route, each in zip(_ROUTES, replicas, strict=True)
    ]
    await client.create(
        resources.WEBHOOKS.path(), {"metadata": {"name": "routes"}, "webhooks": entries}
    )
    await client.delete(resources.WEBHOOKS.path(name=names.APP))

    def routed() -> Json:
        obj = pod()
        obj["metadata"]["labels"]["route"] = dice.choice(_ROUTES)
        return obj

    async def unreviewed() -> float:
        name = 'quotatree_decision_seconds_count{endpoint="usage"}'
        stored = [await contest.bench.count_pods(namespace) for namespace in contest.sides.ours]
        return sum(stored) - sum(replica.metrics()[name] for replica in replicas)

    contest = replace(contest, kinds={"pods": routed})
    await contest.warm_up()
    before = await unreviewed()
    figure = await contest.latency("pods", "each review sent to either replica at random")
    if await unreviewed() != before:
        raise AssertionError("not every pod was reviewed once")
    return figure
