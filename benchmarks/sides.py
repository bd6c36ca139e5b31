"""Our side, the baseline and the two floors, on one control plane."""

import asyncio
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from benchmarks import allower
from benchmarks.report import Figure
from benchmarks.rig import RAISED, ROOMY, Rig, deployment, each, owned, wait_for
from quotatree.cluster import resources

NAMESPACES = 16
ALLOWED = {"allower": "true"}  # The label of the namespaces whose webhook allows at once.
_STATEFUL_SETS = resources.Resource("apps/v1", "statefulsets")
_KEEPER = "keeper"  # The name of a child of our tree, and of the StatefulSet in it.


class Sides(NamedTuple):
    """The namespaces of each side."""

    ours: list[str]
    native: list[str]  # Each has a ResourceQuota.
    bare: list[str]  # These have no quota at all.
    allowed: list[str]  # These have a webhook that allows at once.


async def set_up(bench: Rig) -> Sides:
    native, bare, allowed = (
        [f"{side}-{n}" for n in range(NAMESPACES)] for side in ("native", "bare", "allowed")
    )
    await each(bench.namespace, [*native, *bare])
    await each(lambda name: bench.namespace(name, labels=ALLOWED), allowed)
    await each(lambda name: bench.resource_quota(name, ROOMY), native)
    port, ca = await asyncio.to_thread(allower.start, bench.plane, "127.0.0.1")
    entry = allower.entry("all", {"url": f"https://127.0.0.1:{port}/"}, ca, ["pods", "secrets"])
    entry["namespaceSelector"] = {"matchLabels": ALLOWED}
    config = {"metadata": {"name": "allower"}, "webhooks": [entry]}
    await bench.client.create(resources.WEBHOOKS.path(), config)
    ours = await bench.tree("tree", NAMESPACES, RAISED | {"eachChild": {"hard": ROOMY}})
    await bench.namespace(_KEEPER, "tree")
    await bench.client.create(_STATEFUL_SETS.path(_KEEPER), deployment(_KEEPER, 2))
    await wait_for(lambda: bench.count_pods(_KEEPER))
    return Sides(ours, native, bare, allowed)


async def keep_room(bench: Rig) -> None:
    """Have our tree keep room for a workload, for the next 15 minutes. A replica must be running.

    The StatefulSet's first pod never gets ready, so its controller does not replace the second.
    """
    stateful_set = await bench.client.get(_STATEFUL_SETS.path(_KEEPER, _KEEPER))
    second = stateful_set["spec"]["template"]
    second["metadata"]["name"] = name = f"{_KEEPER}-1"
    await bench.create("pods", _KEEPER, owned(second, stateful_set))
    await bench.client.delete(resources.PODS.path(_KEEPER, name))

    async def is_kept() -> bool:
        return "keptForWorkloads" in await bench.status("tree")

    await wait_for(is_kept)


def in_turn(turn: int) -> list[int]:
    """Return the order of the sides. In four turns, each has every place and follows each other."""
    return [(turn + step) % len(Sides._fields) for step in (0, 1, 3, 2)]


def ratio(measure: str, scores: Sequence[Sequence[float]], unit: str) -> Figure:
    """`scores` has each round's score of each side."""
    ours, _, bare, allowed = zip(*([n / sides[1] for n in sides] for sides in scores), strict=True)
    own, native, _, floor = (float(f"{median(side):.3g}") for side in zip(*scores, strict=True))
    return Figure(
        measure,
        ours,
        detail=f"{own:g} {unit}; native {native:g}; floor {floor:g}",
        to_floor=[mine / floor for mine, floor in zip(ours, allowed, strict=True)],
        floors=(median(bare), median(allowed)),
    )
