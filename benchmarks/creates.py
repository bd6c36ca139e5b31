"""Creates under an HRQ, against the same creates under a native ResourceQuota."""

import asyncio
from pathlib import Path

from benchmarks import sides
from benchmarks.contest import Contest
from benchmarks.report import Figure
from benchmarks.rig import Rig, Sizes, rig, secret, wait_for
from quotatree.core.costs.quantity import ONE, parse
from quotatree.sandbox.proxy import RoundRobin
from quotatree.sandbox.release import Replica

_TAKEOVERS = 3


async def run(programs: Path, sizes: Sizes) -> list[Figure]:
    parts = _one_replica, _two_replicas
    return [figure for part in parts for figure in await part(programs, sizes)]


async def _one_replica(programs: Path, sizes: Sizes) -> list[Figure]:
    async with rig(programs) as bench:
        contest = Contest(bench, sizes, await sides.set_up(bench))
        bench.start()
        bench.wait_until_enforced()
        await contest.warm_up()
        figures = [
            await contest.latency("secrets", "Secrets, one replica"),
            await contest.latency("pods", "pods, one replica"),
        ]
        lags = [await _status_lag(bench, contest.sides.ours[0]) for _ in range(sizes.rounds)]
        return [
            *figures,
            await contest.throughput("secrets", "Secrets, one replica"),
            await contest.throughput("pods", "pods, one replica"),
            Figure("From a create to the status that shows it", lags, "s"),
        ]


async def _two_replicas(programs: Path, sizes: Sizes) -> list[Figure]:
    async with rig(programs) as bench:
        contest = Contest(bench, sizes, await sides.set_up(bench))
        with RoundRobin() as front:
            replicas = [bench.start(webhook_port=front.port) for _ in range(2)]
            front.backends = [replica.port for replica in replicas]
            bench.wait_until_enforced()
            await contest.warm_up()
            figures = [
                await contest.latency("secrets", "Secrets, two replicas"),
                await contest.latency("pods", "pods, two replicas"),
                await contest.throughput("secrets", "Secrets, two replicas"),
                await contest.throughput("pods", "pods, two replicas"),
            ]
            gaps = [
                await _takeover(bench, front, replicas, contest.sides.ours[0])
                for _ in range(_TAKEOVERS)
            ]
            return [
                *figures,
                Figure("From killing the leader to the next verdict", gaps, "s"),
            ]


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
    replicas[replicas.index(leader)] = bench.start(webhook_port=front.port)
    front.backends = [replica.port for replica in replicas]
    return gap
