"""`python -m benchmarks.scrape`: what one scrape of the private series costs at 10,000 namespaces.

The ledger is filled in this process, with no cluster. Times are CPU time, so other work on the
machine does not add to them.
"""

import asyncio
import gc
import time
import tracemalloc
from types import SimpleNamespace
from typing import Any

from benchmarks.report import Figure, hardware, table
from benchmarks.rig import ROOMY, pod
from quotatree.core import Json, names
from quotatree.core.costs import keys
from quotatree.core.costs.pods import pod_charge
from quotatree.core.ledger.holds import Ref
from quotatree.core.ledger.placement import Placement
from quotatree.core.ledger.totals import Ledger
from quotatree.core.quotas.reading import read_quota
from quotatree.engine.view import View
from quotatree.monitoring.exposition import Exposition

# This is the tree of benchmarks/scale.py: a spine, groups below it, and leaves below those.
_SPINE, _GROUPS, _LEAVES_EACH = 8, 10, 1000
_MIB = 2**20


def _ledger(of_a_group: Json) -> Ledger:
    ledger, charge = Ledger(), pod_charge(pod())

    def with_an_hrq(name: str, parent: str | None, spec: Json) -> None:
        ledger.observe_namespace(name, name, 1, Placement(parent))
        manifest = {"metadata": {"namespace": name, "name": "limits"}, "spec": spec}
        ledger.put_quota(read_quota(names.HRQS, manifest))

    for level in range(_SPINE):
        with_an_hrq(f"level-{level}", f"level-{level - 1}" if level else None, {"hard": ROOMY})
    for group in range(_GROUPS):
        with_an_hrq(f"group-{group}", f"level-{_SPINE - 1}", of_a_group)
        for leaf in (f"leaf-{group}-{number}" for number in range(_LEAVES_EACH)):
            ledger.observe_namespace(leaf, leaf, 1, Placement(f"group-{group}"))
            ledger.observe(Ref(keys.PODS, leaf, "web"), leaf, 1, charge)
    return ledger


def _exposition(ledger: Ledger) -> Exposition:
    """Stand in for a leader whose caches are loaded. The private series need no more of it."""
    caches = {kind: SimpleNamespace(usable=True) for kind in (keys.PODS, "secrets")}
    replica: Any = SimpleNamespace(
        ledger=ledger,
        caches=caches,
        every_cache=list,
        namespaces=SimpleNamespace(marks=ledger.tree.placed, excluded=(), ignored={}),
        natives=SimpleNamespace(by_namespace={}),
        manifests={},
        leads=None,
        leading=True,
        term=None,
    )
    return Exposition(replica, View(replica, replica, replica), replica, replica, replica, replica)


async def _scrape(exposition: Exposition) -> tuple[float, float, int]:
    """Return its time, the longest that it kept the event loop, and the size of its answer."""
    began = turn = time.process_time()
    task, longest = asyncio.create_task(exposition.text(public=False, private=True)), 0.0
    while not task.done():
        await asyncio.sleep(0)
        now = time.process_time()
        longest, turn = max(longest, now - turn), now
    return turn - began, longest, sum(map(len, task.result()))


async def _figures(title: str, of_a_group: Json) -> list[Figure]:
    exposition = _exposition(_ledger(of_a_group))
    gc.freeze()  # The service does this once it has loaded.
    seconds, stalls, sizes = zip(*[await _scrape(exposition) for _ in range(3)], strict=True)
    tracemalloc.start()
    await _scrape(exposition)
    kept, peak = (size / _MIB for size in tracemalloc.get_traced_memory())
    tracemalloc.stop()
    return [
        Figure(f"A scrape, {title}", seconds, "s", detail=f"{sizes[0] / _MIB:.1f} MiB of text"),
        Figure("Its longest stall", [max(stalls) * 1000], "ms"),
        Figure("Its peak memory", [peak], "MiB", detail=f"{kept:.2f} MiB is kept after it"),
    ]


async def main() -> None:
    figures = await _figures("under nine HRQs", {"hard": ROOMY})
    figures += await _figures("with child caps too", {"hard": ROOMY, "eachChild": {"hard": ROOMY}})
    print(f"{hardware()}\n\n{table(figures)}")


if __name__ == "__main__":
    asyncio.run(main())
