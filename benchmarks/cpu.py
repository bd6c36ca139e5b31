"""Where the CPU time of a pod's create goes, as each part of the cost is added."""

import asyncio
import os
import random
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import releases, sides
from benchmarks.report import Figure
from benchmarks.rig import Rig, Sizes, cpu_seconds, each, pod, rig
from quotatree.controllers.status import PERIOD_SECONDS

_TURN_SECONDS = PERIOD_SECONDS  # As in a contest, a turn holds its share of status writes.
_EARLIER_RELEASE = "0.2.0"


async def run(programs: Path, sizes: Sizes) -> list[Figure]:
    return [*await _by_process(programs, sizes), await _beside_an_earlier_release(programs, sizes)]


async def _by_process(programs: Path, sizes: Sizes) -> list[Figure]:
    async with rig(programs) as bench:
        ways = await _set_up(bench)
        pids = {
            "API server": bench.plane.api_server.popen.pid,
            "etcd": bench.plane.etcd.popen.pid,
            "controllers": bench.plane.controller_manager.popen.pid,
            "writers": os.getpid(),
            "quotatree": bench.start().process.popen.pid,
        }
        bench.wait_until_enforced()
        await sides.keep_room(bench)
        for namespaces in ways.values():
            await _turn(bench, namespaces, pids)
        turns: dict[str, list[dict[str, float]]] = {way: [] for way in ways}
        dice = random.Random(1)
        for _ in range(sizes.rounds):
            for way in dice.sample(list(ways), len(ways)):
                turns[way].append(await _turn(bench, ways[way], pids))
        return [_figure(way, costs) for way, costs in turns.items()]


async def _beside_an_earlier_release(programs: Path, sizes: Sizes) -> Figure:
    """Each release has a control plane of its own, with a tree that both understand."""
    async with rig(programs) as ours, rig(programs) as theirs:
        plane = theirs.plane
        plane.env |= releases.check_out(releases.COMMITS[_EARLIER_RELEASE], plane.folder, plane)
        turns = []
        for bench in (ours, theirs):
            namespaces = await bench.tree("tree", sides.NAMESPACES)
            pids = {"quotatree": bench.start().process.popen.pid}
            bench.wait_until_enforced()
            turns.append(partial(_turn, bench, namespaces, pids))
        rounds = []
        for number in range(1 + sizes.contest_rounds):
            costs = {side: await turns[side]() for side in (number % 2, 1 - number % 2)}
            rounds.append((costs[0]["quotatree"], costs[1]["quotatree"]))
    del rounds[0]  # It was the warm-up.
    return Figure(
        f"The service's CPU time for a pod, against {_EARLIER_RELEASE}",
        [now / before for now, before in rounds],
        detail="{:.2f} ms against {:.2f}".format(*map(median, zip(*rounds, strict=True))),
    )


async def _set_up(bench: Rig) -> dict[str, list[str]]:
    everyone = await sides.set_up(bench)
    plain = [f"plain-{n}" for n in range(sides.NAMESPACES)]
    await bench.namespace("plain")
    await bench.hrq("plain")
    await each(lambda name: bench.namespace(name, "plain"), plain)
    return {
        "no quota": everyone.bare,
        "a webhook that allows": everyone.allowed,
        "one HRQ": plain,
        "the whole tree": everyone.ours,
        "a native quota": everyone.native,
    }


async def _turn(bench: Rig, namespaces: list[str], pids: dict[str, int]) -> dict[str, float]:
    """Return each process's milliseconds for one create."""
    await bench.collect_garbage()
    before = {name: cpu_seconds(pid) for name, pid in pids.items()}
    made = await bench.create_for(_TURN_SECONDS, "pods", namespaces, pod)
    spent = {name: 1000 * (cpu_seconds(pid) - before[name]) / made for name, pid in pids.items()}
    await asyncio.sleep(PERIOD_SECONDS)  # The last status writes must not fall in the next turn.
    return spent


def _figure(way: str, costs: list[dict[str, float]]) -> Figure:
    return Figure(
        f"CPU time for a pod, with {way}",
        [sum(cost.values()) for cost in costs],
        "ms",
        detail=", ".join(f"{name} {median(cost[name] for cost in costs):.2f}" for name in costs[0]),
    )
