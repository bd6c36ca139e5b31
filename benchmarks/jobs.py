"""Many Jobs come at once, and must get through a small cap: whole, or under a native quota."""

import asyncio
import random
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.report import Figure
from benchmarks.rig import Rig, Sizes, each, rig, wait_for
from quotatree.cluster import listing, resources, shapes
from quotatree.core import Json

_JOBS = resources.Resource("batch/v1", "jobs")
_HARD = {"pods": "32"}
_WORKERS = 1, 1, 2, 2, 4, 8  # Each Job's size is drawn from these.
_WORK_SECONDS = 1
# Workers wait this long for the rest of their Job. The controller makes eight pods in about 2 s.
_GATHERING_SECONDS = 5
_POLL_SECONDS = 0.2
_PATIENCE_SECONDS = 1800


async def run(programs: Path, sizes: Sizes) -> list[Figure]:
    dice = random.Random(1)
    workers = {f"job-{n}": dice.choice(_WORKERS) for n in range(sizes.group // 5)}
    async with rig(programs) as bench:
        await bench.namespace("tree")
        await bench.namespace("ours", "tree")
        await bench.hrq("tree", {"hard": _HARD, "wholeJobs": True})
        await bench.namespace("native")
        await bench.resource_quota("native", _HARD)
        bench.start()
        bench.wait_until_enforced()
        await bench.use_the_default_request_rate()
        seconds, in_part = await _run_all(bench, "ours", workers)
        native_seconds, native_in_part = await _run_all(bench, "native", workers)
    return [
        Figure(
            f"Time for {len(workers)} whole Jobs under a cap of {_HARD['pods']} pods",
            [seconds / native_seconds],
            detail=f"{seconds:.0f} s against {native_seconds:.0f}; {sum(workers.values())} pods",
        ),
        Figure(
            "Jobs of those that ran in part",
            [in_part],
            detail=f"{native_in_part} under a native quota",
        ),
    ]


def _job(name: str, workers: int) -> Json:
    pod = {"restartPolicy": "Never", "containers": [{"name": "worker", "image": "worker"}]}
    spec = {"parallelism": workers, "completions": workers, "template": {"spec": pod}}
    return {"metadata": {"name": name}, "spec": spec}


@dataclass
class _Kubelet:
    """Lets a Job's pods succeed once they have all come and worked, or have given up waiting."""

    workers: dict[str, int]  # By Job, as are the next three.
    first_seen: dict[str, float] = field(default_factory=dict)
    started: dict[str, float] = field(default_factory=dict)
    in_part: set[str] = field(default_factory=set)

    def finished(self, pods: list[Json], now: float) -> list[str]:
        """Return the names of those of these unfinished pods whose work is now done."""
        jobs = {pod["metadata"]["name"]: pod["metadata"]["labels"]["job-name"] for pod in pods}
        for job, present in Counter(jobs.values()).items():
            waited = now - self.first_seen.setdefault(job, now)
            if job in self.started:
                continue
            if present == self.workers[job]:
                self.started[job] = now
            elif waited > _GATHERING_SECONDS:
                self.started[job] = now
                self.in_part.add(job)
        done = {job for job, began in self.started.items() if now >= began + _WORK_SECONDS}
        return [name for name, job in jobs.items() if job in done]


async def _run_all(bench: Rig, namespace: str, workers: dict[str, int]) -> tuple[float, int]:
    """Return the seconds until the last pod has succeeded, and how many Jobs ran in part."""
    client, path, kubelet = bench.client, resources.PODS.path(namespace), _Kubelet(workers)

    async def succeed(name: str) -> None:
        await client.patch(f"{path}/{name}/status", {"status": {"phase": "Succeeded"}})

    async def all_are_complete() -> bool:
        jobs = await listing.list_all(client, _JOBS.path(namespace), shapes.MANIFEST)
        return all("completionTime" in job["status"] for job in jobs)

    began, left = time.perf_counter(), sum(workers.values())
    await each(lambda job: client.create(_JOBS.path(namespace), _job(*job)), workers.items())
    async with asyncio.timeout(_PATIENCE_SECONDS):
        while left:
            await asyncio.sleep(_POLL_SECONDS)
            pending = {"fieldSelector": "status.phase=Pending"}
            pods = await listing.list_all(client, path, shapes.MANIFEST, pending)
            finished = kubelet.finished(pods, time.perf_counter())
            await each(succeed, finished)
            left -= len(finished)
    seconds = time.perf_counter() - began
    print(f"{namespace}: {seconds:.0f} s, {len(kubelet.in_part)} in part", flush=True)
    # The controller's last writes would otherwise use the other side's requests.
    await wait_for(all_are_complete, 1)
    return seconds, len(kubelet.in_part)
