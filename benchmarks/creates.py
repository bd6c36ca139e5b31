"""Creates under an HRQ, against the same creates under a native ResourceQuota."""

import asyncio
from pathlib import Path

from benchmarks.contest import Contest
from benchmarks.report import Figure
from benchmarks.rig import Rig, Sizes, memory, rig, secret, wait_for
from quotatree.core.costs.quantity import ONE, parse
from quotatree.sandbox.proxy import RoundRobin
from quotatree.sandbox.release import Replica


async def run(programs: Path, sizes: Sizes) -> list[Figure]:
    return [*await _one_replica(programs, sizes), *await _two_replicas(programs, sizes)]


async def _one_replica(programs: Path, sizes: Sizes) -> list[Figure]:
    async with rig(programs) as bench:
        contest = await Contest.set_up(bench, sizes.rounds, "one replica")
        replica = bench.start()
        bench.wait_until_enforced()
        await contest.warm_up()
        latency = await contest.latency(at_most=0.9)
        lags = [await _status_lag(bench, contest.ours[0]) for _ in range(sizes.rounds)]
        used = (await bench.status("tree"))["used"]
        small = Figure(
            "Peak memory on a small cluster",
            [memory(replica)],
            "MiB",
            at_most=125,
            detail=f"{2 * parse(used['pods']) // ONE:,} pods, and as many Secrets",
        )
        return [
            *latency,
            *await contest.throughput(at_least=1.2, profiled=replica),
            small,
            Figure("From a create to the status that shows it", lags, "s", at_most=1),
        ]


async def _two_replicas(programs: Path, sizes: Sizes) -> list[Figure]:
    async with rig(programs) as bench:
        contest = await Contest.set_up(bench, sizes.rounds, "two replicas")
        with RoundRobin() as front:
            replicas = [bench.start(front.port) for _ in range(2)]
            front.backends = [replica.port for replica in replicas]
            bench.wait_until_enforced()
            await contest.warm_up()
            latency = await contest.latency(at_most=1)
            throughput = await contest.throughput(at_least=1)
            gaps = [
                await _takeover(bench, front, replicas, contest.ours[0])
                for _ in range(sizes.rounds)
            ]
            return [
                *latency,
                *throughput,
                Figure("From killing the leader to the next verdict", gaps, "s", at_most=8),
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
    replicas[replicas.index(leader)] = bench.start(front.port)
    front.backends = [replica.port for replica in replicas]
    return gap
