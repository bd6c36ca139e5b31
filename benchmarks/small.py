"""A replica's memory on a small cluster, under bursts."""

from pathlib import Path

from benchmarks.contest import KINDS
from benchmarks.report import Figure
from benchmarks.rig import Sizes, each, memory, rig
from benchmarks.sides import NAMESPACES


async def run(programs: Path, sizes: Sizes) -> list[Figure]:
    count = 8 * sizes.group
    async with rig(programs) as bench:
        children = await bench.tree("tree", NAMESPACES)
        replica = bench.start()
        bench.wait_until_enforced()
        creates = (
            (plural, children[number % NAMESPACES], make())
            for number in range(count)
            for plural, make in KINDS.items()
        )
        await each(lambda create: bench.create(*create), creates)
        detail = f"{count:,} pods, and as many Secrets"
        peak = [memory(replica)]
        return [Figure("Peak memory on a small cluster", peak, "MiB", detail=detail)]
