"""One tree's guarantees are edited in bulk. Creates in another tree must not wait for that."""

import asyncio
import time
from pathlib import Path
from statistics import median

from benchmarks.report import Figure
from benchmarks.rig import HRQS, Rig, Sizes, each, pod, rig

_EDITS = 256
_PAUSE_SECONDS = 0.02  # Between two creates, so that they add little load of their own.


async def run(programs: Path, sizes: Sizes) -> list[Figure]:
    siblings = [f"team-{n}" for n in range(sizes.group)]
    async with rig(programs) as bench:
        await bench.namespace("org")
        await bench.hrq("org")
        await each(lambda name: bench.namespace(name, "org"), siblings)
        await each(lambda name: bench.hrq(name, _guarantee(1)), siblings)
        await bench.tree("other", 1)
        await bench.namespace("bare")
        bench.start()
        await bench.until_all_are_ready()
        await bench.create("pods", "other-0", pod())
        rounds = [await _round(bench, siblings[:_EDITS], 2 + n) for n in range(sizes.rounds)]
    seconds, governed, bare = zip(*rounds, strict=True)
    return [
        Figure(
            f"Slowest create in another tree, while {len(siblings):,} siblings' guarantees "
            "are edited",
            governed,
            "ms",
            detail=f"{median(bare):.0f} ms with no quota; {min(_EDITS, len(siblings))} edits "
            f"take {median(seconds):.1f} s",
        )
    ]


def _guarantee(amount: int) -> dict[str, dict[str, int]]:
    return {"guaranteed": {"requests.cpu": amount, "pods": amount}}


async def _round(bench: Rig, edited: list[str], amount: int) -> tuple[float, float, float]:
    """Return the edits' seconds, and the slowest create's milliseconds with a quota and without."""

    async def edit(name: str) -> None:
        await bench.client.patch(HRQS.path(name, "limits"), {"spec": _guarantee(amount)})

    async def edit_all() -> float:
        began = time.perf_counter()
        await each(edit, edited)
        seconds = time.perf_counter() - began
        await bench.until_all_are_ready()  # The status writes that follow are a part of the cost.
        return seconds

    async def slowest_create(namespace: str) -> float:
        slowest = 0.0
        while not editing.done():
            began = time.perf_counter()
            await bench.create("pods", namespace, pod())
            slowest = max(slowest, time.perf_counter() - began)
            await asyncio.sleep(_PAUSE_SECONDS)
        return 1000 * slowest

    editing = asyncio.create_task(edit_all())
    return await asyncio.gather(editing, slowest_create("other-0"), slowest_create("bare"))
