"""What each change of the path key costs an API server that calls us through a Service."""

import re
import secrets
import time
from pathlib import Path

from benchmarks import allower
from benchmarks.report import Figure
from benchmarks.rig import Rig, Sizes, rig, secret, wait_for
from quotatree.admission.app import ENDPOINTS
from quotatree.cluster import resources
from quotatree.controllers.credentials import issue
from quotatree.settings import Settings

_HOST = "allower.default.svc"
_WARM_UP, _CHANGES = 40, 150  # The warm-up fills the API server's cache of 200 clients.


async def run(programs: Path, sizes: Sizes) -> list[Figure]:
    async with rig(programs) as bench:
        port, ca = allower.start(bench.plane, _HOST)
        bundle = ca + "".join(issue(_HOST, time.time(), 86400).ca for _ in range(2))
        spec = {"type": "ExternalName", "externalName": "localhost"}
        await bench.create("services", "default", {"metadata": {"name": "allower"}, "spec": spec})
        await bench.client.create(resources.WEBHOOKS.path(), {"metadata": {"name": "allower"}})
        readings = []
        for changes in (_WARM_UP, _CHANGES):
            for _ in range(changes):
                await _change_key(bench, port, bundle)
            readings.append(await _heap_and_transports(bench))
        heap, transports = ((b - a) / _CHANGES for a, b in zip(*readings, strict=True))
        period = Settings.model_fields["path_key_seconds"].default
        monthly = heap / 2**20 * 30 * 86400 / period
        return [
            Figure(
                "API server's heap for each change of the path key",
                [heap / 2**10],
                "KiB",
                detail=f"{transports:.0f} transports; {monthly:.0f} MiB a month by default",
            )
        ]


async def _change_key(bench: Rig, port: int, bundle: str) -> None:
    """Give every endpoint a new path, and have the API server call each."""
    key, service = secrets.token_hex(24), {"namespace": "default", "name": "allower", "port": port}
    entries = [
        allower.entry(
            name, {"service": service | {"path": f"/echo/{name}/{key}"}}, bundle, ["secrets"]
        )
        for name in (*ENDPOINTS, "probe")
    ]
    await bench.client.patch(resources.WEBHOOKS.path(name="allower"), {"webhooks": entries})

    async def called() -> bool:
        path, query = resources.SECRETS.path("default"), {"dryRun": "All"}
        async with bench.client.open("POST", path, query, body=secret()) as response:
            return key in response.headers.get("Warning", "")

    await wait_for(called, 0.01)


async def _heap_and_transports(bench: Rig) -> list[float]:
    for _ in range(2):  # The second collection empties the pools that the first only marks.
        await bench.collect_garbage()
    text = (await bench.client.request("GET", "/metrics")).decode()
    wanted = ("go_gc_heap_live_bytes", "rest_client_transport_cache_entries")
    return [float(re.findall(rf"^{name} (\S+)", text, re.M)[0]) for name in wanted]
