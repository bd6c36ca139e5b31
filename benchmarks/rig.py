"""What the scenarios share: sizes, objects, and a client that loads the API server."""

import asyncio
import itertools
import os
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, cast

import msgspec
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from quotatree.cluster import listing, resources, shapes
from quotatree.cluster.client import Client
from quotatree.cluster.connection import connect
from quotatree.cluster.errors import ApiError
from quotatree.controllers.conditions import is_ready
from quotatree.core import Json, names
from quotatree.sandbox import release
from quotatree.sandbox.control_plane import ControlPlane

T = TypeVar("T")

HRQS = resources.QUOTAS[names.HRQS]
ROOMY = {
    "secrets": "10M",
    "pods": "10M",
    "requests.cpu": "1G",
    "requests.memory": "1Ei",
    "limits.memory": "1Ei",
}
RAISED = {
    "hard": ROOMY,
    "raises": [{"add": {"requests.cpu": "1M"}, "until": "2999-01-01T00:00:00Z"}],
}
GUARANTEED = {"guaranteed": {"requests.cpu": "10M", "pods": "100k"}}
DEPLOYMENT_WATCHES = "workloads:deployments", "workloads:replicasets"
_PATIENCE_SECONDS = 600
_WRITE_SECONDS = 60  # The API server's own limit. A large one pauses to collect garbage.
_serial = itertools.count()


@dataclass(frozen=True)
class Sizes:
    rounds: int
    contest_rounds: int  # In four rounds, each side has each place once.
    group: int  # Namespaces in the small cluster. The large one has ten such groups.
    churn_seconds: int


FULL = Sizes(rounds=7, contest_rounds=20, group=1000, churn_seconds=20 * 60)
QUICK = Sizes(rounds=2, contest_rounds=4, group=50, churn_seconds=30)


def secret() -> Json:
    return {"metadata": {"name": f"secret-{next(_serial)}"}, "stringData": {"password": "x" * 64}}


def pod(cpu: int | None = None) -> Json:
    """A web server with a sidecar, an init container, probes, variables and a volume.

    Unless its CPU is given, no two cost the same.
    """
    cpu = cpu or 100 + next(_serial)

    def container(name: str, millicores: int) -> Json:
        return {
            "name": name,
            "image": f"registry.example.com/shop/{name}:1.42.0",
            "env": [{"name": f"SETTING_{n}", "value": f"value-{n}"} for n in range(6)],
            "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
            "resources": {
                "requests": {"cpu": f"{millicores}m", "memory": "128Mi"},
                "limits": {"memory": "256Mi"},
            },
        }

    probe = {"httpGet": {"path": "/healthz", "port": 8080}}
    served = {"ports": [{"containerPort": 8080}], "readinessProbe": probe, "livenessProbe": probe}
    return {
        "metadata": {
            "name": f"web-7d4b9c6f5d-{next(_serial)}",
            "labels": {"app": "web", "tier": "front", "pod-template-hash": "7d4b9c6f5d"},
            "annotations": {"prometheus.io/scrape": "true"},
        },
        "spec": {
            "initContainers": [container("migrate", 50)],
            "containers": [container("web", cpu) | served, container("proxy", 50)],
            "volumes": [{"name": "scratch", "emptyDir": {}}],
        },
    }


def deployment(name: str, replicas: int, cpu: int | None = None) -> Json:
    """Return a Deployment of such pods. A ReplicaSet or StatefulSet takes the same fields."""
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod(cpu)["spec"]}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return {"metadata": {"name": name}, "spec": spec}


def owned(obj: Json, owner: Json) -> Json:
    """Return an object as the controller of a stored workload would make it."""
    reference = {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": True,
    }
    return obj | {"metadata": obj["metadata"] | {"ownerReferences": [reference]}}


async def each(
    work: Callable[[T], Awaitable[object]], items: Iterable[T], writers: int = 32
) -> None:
    queue = iter(items)

    async def writer() -> None:
        for item in queue:
            await work(item)

    await asyncio.gather(*(writer() for _ in range(writers)))


def count_for(seconds: float) -> Iterable[int]:
    """Count from 0 until this much time has passed."""
    ends = time.perf_counter() + seconds
    return itertools.takewhile(lambda _: time.perf_counter() < ends, itertools.count())


async def wait_for(condition: Callable[[], Awaitable[object]], pause: float = 0.05) -> float:
    """Return how many seconds it took for a condition to hold."""
    started = time.perf_counter()
    while not await condition():
        if time.perf_counter() - started > _PATIENCE_SECONDS:
            raise TimeoutError
        await asyncio.sleep(pause)
    return time.perf_counter() - started


def memory(replica: release.Replica, field: str = "VmHWM") -> float:
    """Return the process's peak resident memory in MiB, or another field of its status."""
    status = Path(f"/proc/{replica.process.popen.pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024


def has_listed(replica: release.Replica, times: int, *kinds: str) -> bool:
    """Whether a replica has finished this many full lists of each of these watches."""
    samples = replica.metrics()
    lists = (samples.get(f'quotatree_cache_lists_total{{kind="{kind}"}}', 0) for kind in kinds)
    return min(lists) >= times


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Rig:
    plane: ControlPlane
    client: Client

    def start(self, *flags: str, webhook_port: int | None = None) -> release.Replica:
        flags = "--shutdown-seconds=0", *flags
        replica = release.Replica(self.plane, *flags, webhook_port=webhook_port)
        replica.wait_until_ready()
        return replica

    @contextmanager
    def paused(self, replica: release.Replica) -> Iterator[None]:
        """Freeze the control plane and its replica, so that another has the machine to itself."""
        plane = self.plane
        processes = replica.process, plane.controller_manager, plane.api_server, plane.etcd
        for process in processes:
            process.popen.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            for process in reversed(processes):
                process.popen.send_signal(signal.SIGCONT)

    async def use_the_default_request_rate(self) -> None:
        """Start the controller manager again, without the sandbox's higher limit on requests."""
        plane = self.plane
        command = cast(list[str], plane.controller_manager.popen.args)
        plane.controller_manager.kill()
        plane.controller_manager = plane.spawn(
            "kube-controller-manager", [arg for arg in command if not arg.startswith("--kube-api-")]
        )
        # Its controllers are at work once they have made a pod and collected it again.
        await self.namespace("probe")
        await self.client.create(resources.DEPLOYMENTS.path("probe"), deployment("probe", 1))
        await wait_for(lambda: self.count_pods("probe"), 0.5)
        await self.client.delete(resources.DEPLOYMENTS.path("probe", "probe"))

        async def collected() -> bool:
            return not await self.count_pods("probe")

        await wait_for(collected, 0.5)

    async def collect_garbage(self) -> None:
        """Have the API server do so now, since a later collection would slow only one side."""
        await self.client.request("GET", "/debug/pprof/heap", {"gc": "1"}, seconds=_WRITE_SECONDS)

    async def api_server_samples(self) -> list[Sample]:
        text = (await self.client.request("GET", "/metrics")).decode()
        families = text_string_to_metric_families(text)
        return [sample for family in families for sample in family.samples]

    async def create(self, plural: str, namespace: str, obj: Json) -> None:
        await self._post(resources.Resource("v1", plural).path(namespace), obj)

    async def create_for(
        self, seconds: float, plural: str, namespaces: Sequence[str], make: Callable[[], Json]
    ) -> int:
        """Have 32 writers create objects in these namespaces in turn, and return how many."""
        made = 0

        async def create(number: int) -> None:
            nonlocal made
            await self.create(plural, namespaces[number % len(namespaces)], make())
            made += 1

        await each(create, count_for(seconds))
        return made

    async def _post(self, path: str, obj: Json) -> bytes:
        return await self.client.request("POST", path, body=obj, seconds=_WRITE_SECONDS)

    async def deploy_by_hand(self, namespace: str, manifest: Json) -> Json:
        """Store a Deployment and its ReplicaSet where no controller runs. Return the ReplicaSet."""
        stored = await self._post(resources.DEPLOYMENTS.path(namespace), manifest)
        metadata = {
            "name": f"{manifest['metadata']['name']}-7d4b9c6f5d",
            "annotations": {shapes.REVISION: "1"},
        }
        replica_set = owned(manifest | {"metadata": metadata}, msgspec.json.decode(stored))
        stored = await self._post(resources.REPLICA_SETS.path(namespace), replica_set)
        return msgspec.json.decode(stored, type=Json)

    async def count_pods(self, namespace: str) -> int:
        page = await self.client.get(resources.PODS.path(namespace), {"limit": "1"})
        return len(page["items"]) + int(page["metadata"].get("remainingItemCount", 0))

    async def admits_pod(self, namespace: str) -> bool:
        try:
            await self.client.request(
                "POST", resources.PODS.path(namespace), {"dryRun": "All"}, body=pod()
            )
        except ApiError as error:
            if "exceeded hierarchical quota" not in str(error):
                raise
            return False
        return True

    async def decides(self, namespace: str) -> bool:
        """Whether a pod that fits gets through, where the call may well fail."""
        try:
            return await self.admits_pod(namespace)
        except ApiError:
            return False

    async def namespace(
        self, name: str, parent: str | None = None, labels: Json | None = None
    ) -> None:
        labels = {names.PARENT: parent} if parent else labels
        await self.create("namespaces", "", {"metadata": {"name": name, "labels": labels}})
        # Pods need the default ServiceAccount.
        accounts = resources.Resource("v1", "serviceaccounts").path(name)
        await wait_for(lambda: listing.read_one(self.client, accounts, shapes.COUNTED, "default"))

    async def resource_quota(self, namespace: str, hard: Json) -> None:
        quota = {"metadata": {"name": "limits"}, "spec": {"hard": hard}}
        await self.create("resourcequotas", namespace, quota)

    async def hrq(self, namespace: str, spec: Json = RAISED, name: str = "limits") -> None:
        kind = {"apiVersion": HRQS.api_version, "kind": "HierarchicalResourceQuota"}
        await self.client.create(
            HRQS.path(namespace), kind | {"metadata": {"name": name}, "spec": spec}
        )

    async def status(self, namespace: str) -> Json:
        return (await self.client.get(HRQS.path(namespace, "limits"))).get("status") or {}

    def wait_until_enforced(self) -> None:
        self.plane.must(
            "kubectl", "wait", "--for=condition=Ready", "hrq", "--all", "-A", "--timeout=300s"
        )

    async def until_all_are_ready(self) -> None:
        """As `wait_until_enforced`, for many HRQs. kubectl would ask for them one by one."""

        async def all_are_ready() -> bool:
            return all(map(is_ready, (await self.client.get(HRQS.path()))["items"]))

        await wait_for(all_are_ready, 1)

    async def tree(self, root: str, children: int, spec: Json = RAISED) -> list[str]:
        below = [f"{root}-{n}" for n in range(children)]
        await self.namespace(root)
        await self.hrq(root, spec)
        await each(lambda name: self.namespace(name, root), below)
        await each(lambda name: self.hrq(name, GUARANTEED), below[::2])
        return below


@asynccontextmanager
async def rig(programs: Path, controllers: Sequence[str] = ("*",)) -> AsyncIterator[Rig]:
    with ControlPlane(programs, controllers) as plane:
        release.install(plane)
        async with Client(await connect(plane.kubeconfig), connections=0) as client:
            yield Rig(plane, client)
